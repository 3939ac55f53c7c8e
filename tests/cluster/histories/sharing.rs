//! An exception to the rule: a value that a server-side apply owns together with another field manager.
//!
//! When the manifest drops it, Kubernetes keeps it on the control. A successor does not inherit the other owner, so
//! there it goes.

use serde_json::Value;

/// Whether `patch` takes such a value out of the manifest of `live`.
pub fn drops_shared_value(patch: &Value, live: &Value) -> bool {
    let entries = live["metadata"]["managedFields"].as_array().unwrap();
    entries.iter().filter(|entry| entry["operation"] == "Apply").any(|applier| {
        let mut others = entries.iter().filter(|other| *other != applier);
        others.any(|other| drops_common_field(patch, &applier["fieldsV1"], &other["fieldsV1"]))
    })
}

/// `applied` and `other` are the parts of two `fieldsV1` trees at the place of `patch`.
fn drops_common_field(patch: &Value, applied: &Value, other: &Value) -> bool {
    let applied = applied.as_object().unwrap();
    let mut common = applied.iter().filter(|(key, _)| *key != "." && other.get(key).is_some());
    match patch {
        Value::Null => {
            applied.is_empty() || common.any(|(key, below)| drops_common_field(patch, below, &other[key]))
        }
        Value::Array(kept) => common.any(|(key, _)| kept.iter().all(|member| format!("v:{member}") != *key)),
        Value::Object(members) => common.any(|(key, below)| {
            let member = key.strip_prefix("f:").and_then(|name| members.get(name));
            member.is_some_and(|member| drops_common_field(member, below, &other[key]))
        }),
        _ => false,
    }
}
