//! Remembering what was forwarded without repeating it. Annotations are limited, and the successor has its own copy.

use base64::prelude::{BASE64_STANDARD, Engine};
use ring::digest::{SHA256, digest};
use serde_json::Value;

use crate::base::{json_bytes, text};

/// Longer strings and lists are remembered by their digest.
const LONGEST: usize = 128;
const PREFIX: &str = "sha256:";

/// Links in clusters hold these, so how one is made never changes.
fn digest_of(value: &Value) -> Value {
    let mut sorted = value.clone();
    sorted.sort_all_objects();
    let hash = digest(&SHA256, sorted.to_string().as_bytes());
    format!("{PREFIX}{}", BASE64_STANDARD.encode(hash)).into()
}

pub fn abridged(value: &Value) -> Value {
    match value {
        Value::Object(members) => {
            members.iter().map(|(key, member)| (key.clone(), abridged(member))).collect()
        }
        _ if json_bytes(value) > LONGEST => digest_of(value),
        _ => value.clone(),
    }
}

/// `remembered` with each digest that still stands for the value in `current` replaced by that value.
pub fn expanded(remembered: &Value, current: &Value) -> Value {
    match remembered {
        Value::Object(members) => {
            members.iter().map(|(key, member)| (key.clone(), expanded(member, &current[key]))).collect()
        }
        _ if text(remembered).starts_with(PREFIX) && *remembered == digest_of(current) => current.clone(),
        _ => remembered.clone(),
    }
}
