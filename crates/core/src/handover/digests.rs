//! Replaces long values with their SHA-256 in our record of what was last copied to the new-kind object. The record is
//! an annotation, so its size is limited, and the object's own fields hold the full values.

use base64::prelude::{BASE64_STANDARD, Engine};
use ring::digest::{SHA256, digest};
use serde_json::Value;

use crate::base::{json_bytes, text};

/// Longer strings and lists are stored as their digest.
const MAX_VERBATIM_BYTES: usize = 128;
const PREFIX: &str = "sha256:";

/// The value's SHA-256, as a JSON string. These digests are stored in clusters, so the algorithm must never change.
fn digest_of(value: &Value) -> Value {
    let mut sorted = value.clone();
    sorted.sort_all_objects();
    let hash = digest(&SHA256, sorted.to_string().as_bytes());
    format!("{PREFIX}{}", BASE64_STANDARD.encode(hash)).into()
}

/// The value with a digest in place of each long string or list.
pub fn with_digests(value: &Value) -> Value {
    if let Value::Object(members) = value {
        return members.iter().map(|(key, member)| (key.clone(), with_digests(member))).collect();
    }
    if json_bytes(value) > MAX_VERBATIM_BYTES { digest_of(value) } else { value.clone() }
}

/// Replaces each digest in `recorded` with the value in `current`, if it is the digest of that value.
pub fn resolve_digests(recorded: &Value, current: &Value) -> Value {
    if let Value::Object(members) = recorded {
        return members
            .iter()
            .map(|(key, member)| (key.clone(), resolve_digests(member, &current[key])))
            .collect();
    }
    let is_digest_of_current = text(recorded).starts_with(PREFIX) && *recorded == digest_of(current);
    if is_digest_of_current { current.clone() } else { recorded.clone() }
}
