//! `plan --diff`: a unified diff of one object's YAML before and after its conversion, with sensitive values hidden.

use linode_migrate_core::base::{Object, hiding_sensitive, one_line, without_removals};
use linode_migrate_core::engine::{Target, convert, convert_stored};
use linode_migrate_core::handover::is_handed_over;
use linode_migrate_core::rules::{Kind, Pack};
use linode_migrate_core::syntax::yaml;
use serde_json::{Value, json};
use similar::TextDiff;

/// None if the object does not change. An object of a replaced kind is compared with its successor, the new-kind
/// object that `migrate` would create.
pub fn diff(pack: &Pack, kind: &Kind, object: &Value, target: &Target) -> Option<String> {
    let is_replaced = pack.succession_from(kind).is_some();
    let after = match is_replaced {
        true if is_handed_over(object) => return None,
        true => convert(pack, object, &[]),
        false => convert_stored(pack, object, target),
    };
    let shown = |object: &Value| {
        // Status is not copied to a successor.
        let observed = match object["status"].get("atProvider") {
            Some(at_provider) if !is_replaced => Some(json!({"atProvider": at_provider})),
            _ => None,
        };
        let parts = json!({"apiVersion": object["apiVersion"], "kind": object.kind(), "spec": object["spec"], "status": observed});
        let mut parts = hiding_sensitive(&without_removals(&parts));
        parts.sort_all_objects();
        yaml::print(&[parts]).ok()
    };
    let (before, after) = (shown(object)?, shown(&after.object)?);
    let hunks = TextDiff::from_lines(&before, &after).unified_diff().to_string();
    (before != after).then(|| hunks.lines().map(|line| one_line(line) + "\n").collect())
}
