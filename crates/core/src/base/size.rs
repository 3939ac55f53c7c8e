//! Estimates the size of a JSON value, and checks an object's annotations against the API server's size limit.

use serde_json::Value;

use super::object::text;

/// The API server's limit on the annotations of one object, keys included.
const MAX_ANNOTATION_BYTES: usize = 256 * 1024;

/// About the length of the value as JSON text.
pub fn json_bytes(value: &Value) -> usize {
    match value {
        Value::String(text) => text.len() + 3,
        Value::Array(entries) => 3 + entries.iter().map(json_bytes).sum::<usize>(),
        Value::Object(members) => {
            3 + members.iter().map(|(key, member)| key.len() + 3 + json_bytes(member)).sum::<usize>()
        }
        Value::Null | Value::Bool(_) | Value::Number(_) => 5,
    }
}

/// By how many bytes the object's annotations, plus `more` bytes, would be over the limit. None if they fit.
pub fn annotation_excess(object: &Value, more: usize) -> Option<usize> {
    let annotations = object["metadata"]["annotations"].as_object().into_iter().flatten();
    let bytes: usize = annotations.map(|(key, value)| key.len() + text(value).len()).sum();
    (bytes + more).checked_sub(MAX_ANNOTATION_BYTES).filter(|excess| *excess > 0)
}
