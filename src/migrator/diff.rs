//! `plan --diff`: one object before and after.

use serde_json::{Value, json};
use similar::TextDiff;

use crate::base::{Object, hiding_sensitive, one_line, without_removals};
use crate::engine::{Target, convert, convert_stored};
use crate::handover::is_handed_over;
use crate::rules::{Kind, Pack};
use crate::syntax::yaml;

/// None for an object that stays as it is. An old object is compared with the successor that it will get.
pub fn diff(pack: &Pack, kind: &Kind, object: &Value, target: &Target) -> Option<String> {
    let is_replaced = pack.succession_from(kind).is_some();
    let after = match is_replaced {
        true if is_handed_over(object) => return None,
        true => convert(pack, object, &[]),
        false => convert_stored(pack, object, target),
    };
    let shown = |object: &Value| {
        // A successor observes for itself.
        let observed =
            object["status"].get("atProvider").filter(|_| !is_replaced).map(|it| json!({"atProvider": it}));
        let parts = json!({"apiVersion": object["apiVersion"], "kind": object.kind(), "spec": object["spec"], "status": observed});
        let mut parts = hiding_sensitive(&without_removals(&parts));
        parts.sort_all_objects();
        yaml::print(&[parts]).ok()
    };
    let (before, after) = (shown(object)?, shown(&after.object)?);
    let hunks = TextDiff::from_lines(&before, &after).unified_diff().to_string();
    (before != after).then(|| hunks.lines().map(|line| one_line(line) + "\n").collect())
}
