//! A write to one object, described as data. Code without I/O returns these, and the `cluster` crate sends them.

use serde_json::{Value, json};

use super::metadata::ManagedFields;
use super::names::{HANDOVER, TOOL};
use super::object::Object;

/// Each variant holds the object as it was read. A write succeeds only if the object is still that version.
#[derive(Clone, Debug, PartialEq)]
pub enum Write {
    Create(Value),
    /// The object, and a JSON merge patch.
    Patch(Value, Value),
    PatchStatus(Value, Value),
    /// JSON Patch operations, for an object that changes too often for a version check. Only its UID has to match.
    Amend(Value, Vec<Value>),
    Delete(Value),
}

impl Write {
    pub fn patch(object: &Value, patch: Value) -> Self {
        Self::Patch(object.clone(), patch)
    }

    pub fn object(&self) -> &Value {
        let (Self::Create(object)
        | Self::Patch(object, _)
        | Self::PatchStatus(object, _)
        | Self::Amend(object, _)
        | Self::Delete(object)) = self;
        object
    }

    /// The patch that removes our `managedFields` entries, so that no later apply conflicts with us. None if there is
    /// nothing to remove.
    pub fn give_up_field_ownership(object: &Value) -> Option<Self> {
        // Keep our status entry on an old-kind object, to which we copy the new object's status. The next status write
        // would add the entry again.
        let is_mirror = |entry: &ManagedFields<'_>| {
            entry.subresource == Some("status") && object.annotation(HANDOVER).is_some()
        };
        let is_ours = |entry: &ManagedFields<'_>| entry.manager == TOOL && !is_mirror(entry);
        let own_entry = object.managed_fields().find(is_ours)?.json;
        let mut entries: Vec<_> =
            object.managed_fields().filter(|entry| !is_ours(entry)).map(|entry| entry.json.clone()).collect();
        if entries.is_empty() {
            // Keep one entry, which owns only an unused annotation. With no entry at all, the first apply would find
            // every field owned by `before-first-apply`.
            let mut placeholder = own_entry.clone();
            placeholder["fieldsV1"] =
                json!({"f:metadata": {"f:annotations": {".": {}, format!("f:{TOOL}/token"): {}}}});
            entries.push(placeholder);
        }
        if entries.iter().eq(object.managed_fields().map(|entry| entry.json)) {
            return None;
        }
        Some(Self::patch(object, json!({"metadata": {"managedFields": entries}})))
    }
}

/// The JSON merge patch that turns `from` into `to`.
pub fn merge_patch(from: &Value, to: &Value) -> Value {
    let (Value::Object(from), Value::Object(to)) = (from, to) else { return to.clone() };
    let removed = from.keys().filter(|key| !to.contains_key(*key)).map(|key| (key.clone(), Value::Null));
    let changed = to.iter().filter(|(key, value)| from.get(*key) != Some(value));
    let changed =
        changed.map(|(key, value)| (key.clone(), merge_patch(from.get(key).unwrap_or(&Value::Null), value)));
    removed.chain(changed).collect()
}

/// A merge patch that only adds and changes.
pub fn without_removals(patch: &Value) -> Value {
    let mut additions = json!({});
    json_patch::merge(&mut additions, patch);
    additions
}
