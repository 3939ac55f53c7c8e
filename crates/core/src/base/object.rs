//! Reads the metadata of a Kubernetes object held as JSON, and writes its annotations. Also has helpers that read any
//! JSON value as a string or a list. A [`Location`] is one place in an object, and a [`FieldPath`] is a pattern that
//! can match every entry of a list.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::metadata::{ManagedFields, Owner};
use super::path::{FieldPath, Location};
use super::text::escaped_scalar;

pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// An object's type and name, without a namespace even if the object has one. It serializes as an object reference,
/// and messages show it as `Bucket "logs"`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ObjectKey {
    pub api_version: String,
    pub kind: String,
    pub name: String,
}

impl ObjectKey {
    pub fn group(&self) -> &str {
        group_of(&self.api_version)
    }
}

impl From<Owner<'_>> for ObjectKey {
    fn from(owner: Owner<'_>) -> Self {
        Self {
            api_version: owner.api_version.to_owned(),
            kind: owner.kind.to_owned(),
            name: owner.name.to_owned(),
        }
    }
}

/// Empty for the core group.
pub fn group_of(api_version: &str) -> &str {
    api_version.rsplit_once('/').map_or("", |(group, _)| group)
}

impl fmt::Display for ObjectKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {:?}", escaped_scalar(&self.kind), self.name)
    }
}

/// Accessors that give an empty answer for whatever is missing or of the wrong type.
pub trait Object {
    fn json(&self) -> &Value;

    fn kind(&self) -> &str {
        text(&self.json()["kind"])
    }

    fn group(&self) -> &str {
        group_of(self.api_version())
    }

    fn api_version(&self) -> &str {
        text(&self.json()["apiVersion"])
    }

    fn name(&self) -> &str {
        text(&self.json()["metadata"]["name"])
    }

    /// Empty for a cluster-scoped object.
    fn namespace(&self) -> &str {
        text(&self.json()["metadata"]["namespace"])
    }

    fn label(&self, key: &str) -> Option<&str> {
        self.json()["metadata"]["labels"][key].as_str()
    }

    fn uid(&self) -> &str {
        text(&self.json()["metadata"]["uid"])
    }

    fn annotation(&self, key: &str) -> Option<&str> {
        self.json()["metadata"]["annotations"][key].as_str()
    }

    fn is_deleting(&self) -> bool {
        !self.json()["metadata"]["deletionTimestamp"].is_null()
    }

    fn owners(&self) -> Vec<Owner<'_>> {
        let references = items(&self.json()["metadata"]["ownerReferences"]);
        references.iter().filter_map(|reference| Owner::deserialize(reference).ok()).collect()
    }

    fn controller(&self) -> Option<Owner<'_>> {
        self.owners().into_iter().find(Owner::is_controller)
    }

    /// An owner reference to this object.
    fn as_owner(&self) -> Owner<'_> {
        Owner {
            api_version: self.api_version(),
            kind: self.kind(),
            name: self.name(),
            uid: self.uid(),
            ..Owner::default()
        }
    }

    /// The manifest that client-side apply last sent, or null.
    fn last_applied(&self) -> Value {
        self.annotation(LAST_APPLIED)
            .and_then(|manifest| serde_json::from_str(manifest).ok())
            .unwrap_or_default()
    }

    fn managed_fields(&self) -> impl Iterator<Item = ManagedFields<'_>> {
        items(&self.json()["metadata"]["managedFields"]).iter().map(ManagedFields::read)
    }

    /// The entries that own `path` or something inside it.
    fn managers_of(&self, path: &FieldPath) -> impl Iterator<Item = ManagedFields<'_>> {
        self.managed_fields().filter(move |entry| entry.owns(path))
    }

    /// Also works on an object reference, whose `name` is not under `metadata`.
    fn key(&self) -> ObjectKey {
        let name = self.json()["metadata"].get("name").unwrap_or(&self.json()["name"]);
        ObjectKey {
            api_version: self.api_version().to_owned(),
            kind: self.kind().to_owned(),
            name: text(name).to_owned(),
        }
    }
}

impl Object for Value {
    fn json(&self) -> &Value {
        self
    }
}

/// The string, or `""` for any other value.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The string, unless it is empty.
pub fn non_empty_text(value: &Value) -> Option<&str> {
    value.as_str().filter(|text| !text.is_empty())
}

/// The list's entries, or none for any other value.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub fn annotation_location(key: &str) -> Location {
    Location::from_keys(&["metadata", "annotations", key])
}

/// Sets an annotation, or removes it when there is no `value`.
pub fn annotate(object: &mut Value, key: &str, value: Option<&str>) {
    annotation_location(key).assign(object, value.map(Value::from));
}
