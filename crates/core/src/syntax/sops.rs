//! Documents that sops has encrypted in part.

use serde_json::Value;

pub fn is_signed(document: &Value) -> bool {
    document["sops"]["mac"].is_string()
}

/// The MAC covers the plain values too, unless `mac_only_encrypted` is set. An encrypted value is bound to its path.
pub fn breaks(old: &Value, new: &Value) -> bool {
    is_signed(old) && old != new && (old["sops"]["mac_only_encrypted"] != true || !keeps_encrypted(old, new))
}

fn keeps_encrypted(old: &Value, new: &Value) -> bool {
    match old {
        Value::Object(members) => members.iter().all(|(key, member)| keeps_encrypted(member, &new[key])),
        Value::Array(entries) => {
            entries.iter().enumerate().all(|(index, entry)| keeps_encrypted(entry, &new[index]))
        }
        _ => old == new || !old.as_str().is_some_and(|text| text.starts_with("ENC[")),
    }
}
