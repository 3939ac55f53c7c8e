//! Estimates the size of a JSON value, and checks an object's annotations against the API server's size limit.

use serde_json::Value;

use super::object::text;

/// The API server's limit on the annotations of one object, keys included.
const MAX_ANNOTATION_BYTES: usize = 256 * 1024;

/// Two quotes or brackets, and the comma or colon after them.
const PUNCTUATION_BYTES: usize = 3;
/// The assumed length of a number, a boolean or null.
const SCALAR_BYTES: usize = 5;

/// Estimates the length of the value as JSON text.
pub fn json_bytes(value: &Value) -> usize {
    match value {
        Value::String(text) => PUNCTUATION_BYTES + text.len(),
        Value::Array(entries) => PUNCTUATION_BYTES + entries.iter().map(json_bytes).sum::<usize>(),
        Value::Object(members) => {
            let mut bytes = PUNCTUATION_BYTES;
            for (key, member) in members {
                bytes += PUNCTUATION_BYTES + key.len() + json_bytes(member);
            }
            bytes
        }
        Value::Null | Value::Bool(_) | Value::Number(_) => SCALAR_BYTES,
    }
}

/// By how many bytes the object's annotations, plus `extra_bytes`, would be over the limit. None if they fit.
pub fn annotation_bytes_over_limit(object: &Value, extra_bytes: usize) -> Option<usize> {
    let annotations = object["metadata"]["annotations"].as_object().into_iter().flatten();
    let stored_bytes: usize = annotations.map(|(key, value)| key.len() + text(value).len()).sum();
    let total_bytes = stored_bytes + extra_bytes;
    if total_bytes > MAX_ANNOTATION_BYTES { Some(total_bytes - MAX_ANNOTATION_BYTES) } else { None }
}
