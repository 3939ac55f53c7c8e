//! `plan --diff`: a unified diff of one object's YAML before and after its conversion, with sensitive values hidden.

use linode_migrate_core::base::{Object, one_line, with_sensitive_hidden, without_removals};
use linode_migrate_core::engine::{Target, convert, convert_stored};
use linode_migrate_core::handover::is_handed_over;
use linode_migrate_core::rules::{Kind, Pack};
use linode_migrate_core::syntax::yaml;
use serde_json::{Value, json};
use similar::TextDiff;

/// The diff of the object's conversion, or None if it does not change. An object of a replaced kind is compared with
/// its successor, the new-kind object that `migrate` would create.
pub fn conversion_diff(pack: &Pack, kind: &Kind, object: &Value, target: &Target) -> Option<String> {
    let is_replaced = pack.succession_from(kind).is_some();
    if is_replaced && is_handed_over(object) {
        return None;
    }
    let conversion =
        if is_replaced { convert(pack, object, &[]) } else { convert_stored(pack, object, target) };
    // Status is not copied to a successor.
    let shows_status = !is_replaced;
    let before = compared_yaml(object, shows_status)?;
    let after = compared_yaml(&conversion.object, shows_status)?;
    if before == after {
        return None;
    }
    let hunks = TextDiff::from_lines(&before, &after).unified_diff().to_string();
    Some(hunks.lines().map(|line| one_line(line) + "\n").collect())
}

/// Prints the parts of the object that the diff compares, with sorted keys. None if they cannot be printed.
fn compared_yaml(object: &Value, shows_status: bool) -> Option<String> {
    let status = match object["status"].get("atProvider") {
        Some(at_provider) if shows_status => Some(json!({"atProvider": at_provider})),
        _ => None,
    };
    let parts = json!({
        "apiVersion": object["apiVersion"],
        "kind": object.kind(),
        "spec": object["spec"],
        "status": status,
    });
    let mut redacted = with_sensitive_hidden(&without_removals(&parts));
    redacted.sort_all_objects();
    yaml::print(&[redacted]).ok()
}
