//! Reading the metadata of a Kubernetes object held as JSON.

use std::fmt;

use serde::Serialize;
use serde_json::{Value, json};

use super::path::{FieldPath, Location, Segment};
use super::text::inline_str;

pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// Which object is meant. Messages show it as `Bucket "logs"`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ObjectKey {
    pub api_version: String,
    pub kind: String,
    pub name: String,
}

impl fmt::Display for ObjectKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {:?}", inline_str(&self.kind), self.name)
    }
}

/// Accessors that give an empty answer for whatever is missing or of the wrong type.
pub trait Object {
    fn json(&self) -> &Value;

    fn kind(&self) -> &str {
        text(&self.json()["kind"])
    }

    fn group(&self) -> &str {
        text(&self.json()["apiVersion"]).rsplit_once('/').map_or("", |(group, _)| group)
    }

    fn name(&self) -> &str {
        text(&self.json()["metadata"]["name"])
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

    fn owners(&self) -> &[Value] {
        items(&self.json()["metadata"]["ownerReferences"])
    }

    fn controller(&self) -> Option<&Value> {
        self.owners().iter().find(|owner| owner["controller"] == true)
    }

    /// An owner reference to this object.
    fn reference(&self) -> Value {
        json!({"apiVersion": self.json()["apiVersion"], "kind": self.kind(), "name": self.name(), "uid": self.uid()})
    }

    /// The manifest that client-side apply last sent, or null.
    fn last_applied(&self) -> Value {
        self.annotation(LAST_APPLIED)
            .and_then(|manifest| serde_json::from_str(manifest).ok())
            .unwrap_or_default()
    }

    fn managed_fields(&self) -> &[Value] {
        items(&self.json()["metadata"]["managedFields"])
    }

    /// The `managedFields` entries that own `path` or something below it. None for a path inside a list.
    fn managers_of(&self, path: &FieldPath) -> impl Iterator<Item = &Value> {
        self.managed_fields().iter().filter(move |entry| owned_below(entry, path).is_some())
    }

    /// Also of a reference to an object, which has its name at the top.
    fn key(&self) -> ObjectKey {
        let name = self.json()["metadata"].get("name").unwrap_or(&self.json()["name"]);
        let [api_version, kind, name] =
            [text(&self.json()["apiVersion"]), self.kind(), text(name)].map(str::to_owned);
        ObjectKey { api_version, kind, name }
    }
}

impl Object for Value {
    fn json(&self) -> &Value {
        self
    }
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn filled(value: &Value) -> Option<&str> {
    value.as_str().filter(|text| !text.is_empty())
}

pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// What a `managedFields` entry owns at `path`.
pub fn owned_below<'a>(entry: &'a Value, path: &FieldPath) -> Option<&'a Value> {
    path.segments().iter().try_fold(&entry["fieldsV1"], |fields, step| match step {
        Segment::Key(key) => fields.get(format!("f:{key}")),
        Segment::Each => None,
    })
}

pub fn annotation_at(key: &str) -> Location {
    Location::from_keys(&["metadata", "annotations", key])
}

/// Sets an annotation, or removes it when there is no `value`.
pub fn annotate(object: &mut Value, key: &str, value: Option<&str>) {
    annotation_at(key).assign(object, value.map(Value::from));
}
