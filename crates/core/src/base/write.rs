//! A write to one object, described as data. Code without I/O returns these, and the `cluster` crate sends them.

use serde_json::{Map, Value, json};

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
    JsonPatch(Value, Vec<Value>),
    Delete(Value),
}

impl Write {
    pub fn patch(object: &Value, patch: Value) -> Self {
        Self::Patch(object.clone(), patch)
    }

    pub fn object(&self) -> &Value {
        match self {
            Self::Create(object)
            | Self::Patch(object, _)
            | Self::PatchStatus(object, _)
            | Self::JsonPatch(object, _)
            | Self::Delete(object) => object,
        }
    }

    /// The patch that removes our `managedFields` entries, so that no later apply conflicts with us. None if there is
    /// nothing to remove.
    pub fn give_up_field_ownership(object: &Value) -> Option<Self> {
        let own_entry = object.managed_fields().find(|entry| is_ours_to_remove(object, entry))?.json;
        let mut entries: Vec<_> = object
            .managed_fields()
            .filter(|entry| !is_ours_to_remove(object, entry))
            .map(|entry| entry.json.clone())
            .collect();
        if entries.is_empty() {
            // Keep one entry, which owns only an unused annotation. With no entry at all, the API server would at the
            // next apply assign every field to the manager `before-first-apply`, and the apply could conflict with
            // that.
            let mut placeholder = own_entry.clone();
            placeholder["fieldsV1"] =
                json!({"f:metadata": {"f:annotations": {".": {}, format!("f:{TOOL}/token"): {}}}});
            entries.push(placeholder);
        }
        // The object's only entry may be the placeholder already.
        let is_unchanged = entries.iter().eq(object.managed_fields().map(|entry| entry.json));
        if is_unchanged {
            return None;
        }
        Some(Self::patch(object, json!({"metadata": {"managedFields": entries}})))
    }
}

/// Whether the `managedFields` entry is ours and should be removed. Our status entry on an old-kind object stays: we
/// keep copying the new object's status to that object, so the next status write would add the entry again.
fn is_ours_to_remove(object: &Value, entry: &ManagedFields<'_>) -> bool {
    if entry.manager != TOOL {
        return false;
    }
    let is_for_copied_status = entry.subresource == Some("status") && object.annotation(HANDOVER).is_some();
    !is_for_copied_status
}

/// The JSON merge patch that turns `from` into `to`.
pub fn merge_patch(from: &Value, to: &Value) -> Value {
    let (Some(old_members), Some(new_members)) = (from.as_object(), to.as_object()) else {
        return to.clone();
    };
    let mut patch = Map::new();
    for key in old_members.keys() {
        if !new_members.contains_key(key) {
            patch.insert(key.clone(), Value::Null);
        }
    }
    for (key, new_value) in new_members {
        let old_value = old_members.get(key);
        if old_value != Some(new_value) {
            patch.insert(key.clone(), merge_patch(old_value.unwrap_or(&Value::Null), new_value));
        }
    }
    Value::Object(patch)
}

/// The merge patch without its null members, so that it only adds and changes.
pub fn without_removals(patch: &Value) -> Value {
    let mut additions = json!({});
    json_patch::merge(&mut additions, patch);
    additions
}
