//! Detects whether an edit would stop sops from decrypting a partly encrypted document.

use serde_json::Value;

pub fn is_signed(document: &Value) -> bool {
    document["sops"]["mac"].is_string()
}

/// Whether changing `old` to `new` breaks decryption. The MAC covers the plain values too, unless
/// `mac_only_encrypted` is set. Even then, an encrypted value can only be decrypted at its original path.
pub fn edit_breaks_decryption(old: &Value, new: &Value) -> bool {
    if !is_signed(old) || old == new {
        return false;
    }
    let mac_covers_plain_values = old["sops"]["mac_only_encrypted"] != true;
    mac_covers_plain_values || !keeps_encrypted_values(old, new)
}

/// Whether each encrypted value of `old` is in `new`, at the same path.
fn keeps_encrypted_values(old: &Value, new: &Value) -> bool {
    match old {
        Value::Object(members) => {
            members.iter().all(|(key, member)| keeps_encrypted_values(member, &new[key]))
        }
        Value::Array(entries) => {
            entries.iter().enumerate().all(|(index, entry)| keeps_encrypted_values(entry, &new[index]))
        }
        Value::String(text) if text.starts_with("ENC[") => old == new,
        _ => true,
    }
}
