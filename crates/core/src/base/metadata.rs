//! Typed access to the entries of `metadata.ownerReferences` and `metadata.managedFields`.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::path::{FieldPath, Segment};

/// An entry of `ownerReferences`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Owner<'a> {
    pub api_version: &'a str,
    pub kind: &'a str,
    pub name: &'a str,
    pub uid: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub controller: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub block_owner_deletion: Option<bool>,
}

impl Owner<'_> {
    pub fn is_controller(&self) -> bool {
        self.controller == Some(true)
    }
}

/// An entry of `managedFields`: the fields that one field manager owns.
#[derive(Clone, Copy, PartialEq)]
pub struct ManagedFields<'a> {
    pub manager: &'a str,
    /// True for a server-side apply, false for an update or another kind of patch.
    pub is_apply: bool,
    /// Such as `status`. None for a write to the object itself.
    pub subresource: Option<&'a str>,
    pub time: Option<&'a str>,
    /// The tree `fieldsV1`.
    pub fields: &'a Value,
    /// The entry as the API server has it, for writing it back.
    pub json: &'a Value,
}

impl<'a> ManagedFields<'a> {
    pub fn read(json: &'a Value) -> Self {
        Self {
            manager: json["manager"].as_str().unwrap_or_default(),
            is_apply: json["operation"] == "Apply",
            subresource: json["subresource"].as_str(),
            time: json["time"].as_str(),
            fields: &json["fieldsV1"],
            json,
        }
    }

    /// The part of `fields` at `path`. None for a path inside a list.
    pub fn below(self, path: &FieldPath) -> Option<&'a Value> {
        path.segments().iter().try_fold(self.fields, |fields, step| match step {
            Segment::Key(key) => fields.get(format!("f:{key}")),
            Segment::Each => None,
        })
    }

    /// Whether the manager owns the field at `path`, or something inside it.
    pub fn owns(self, path: &FieldPath) -> bool {
        self.below(path).is_some()
    }
}
