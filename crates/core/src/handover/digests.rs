//! Replaces long values with their SHA-256 in our record of what was last copied to the new-kind object. The record is
//! an annotation, so its size is limited, and the object's own fields hold the full values.

use base64::prelude::{BASE64_STANDARD, Engine};
use ring::digest::{SHA256, digest};
use serde_json::Value;

use crate::base::{json_bytes, text};

/// Longer strings and lists are stored as their digest.
const MAX_VERBATIM_BYTES: usize = 128;
const PREFIX: &str = "sha256:";

/// These digests are stored in clusters, so the algorithm must never change.
fn digest_of(value: &Value) -> Value {
    let mut sorted = value.clone();
    sorted.sort_all_objects();
    let hash = digest(&SHA256, sorted.to_string().as_bytes());
    format!("{PREFIX}{}", BASE64_STANDARD.encode(hash)).into()
}

pub fn with_digests(value: &Value) -> Value {
    match value {
        Value::Object(members) => {
            members.iter().map(|(key, member)| (key.clone(), with_digests(member))).collect()
        }
        _ if json_bytes(value) > MAX_VERBATIM_BYTES => digest_of(value),
        _ => value.clone(),
    }
}

/// Replaces each digest in `recorded` with the value in `current`, if it is the digest of that value.
pub fn resolve_digests(recorded: &Value, current: &Value) -> Value {
    match recorded {
        Value::Object(members) => members
            .iter()
            .map(|(key, member)| (key.clone(), resolve_digests(member, &current[key])))
            .collect(),
        _ if text(recorded).starts_with(PREFIX) && *recorded == digest_of(current) => current.clone(),
        _ => recorded.clone(),
    }
}
