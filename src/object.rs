//! Reading the metadata of a Kubernetes object held as JSON.

use serde_json::Value;

use crate::path::Location;
use crate::text::inline_str;

pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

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

    /// How messages name the object: `Bucket "logs"`.
    fn title(&self) -> String {
        format!("{} {:?}", inline_str(self.kind()), self.name())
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

pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub fn annotation_at(key: &str) -> Location {
    Location::from_keys(&["metadata", "annotations", key])
}

/// Sets an annotation, or removes it when there is no `value`.
pub fn annotate(object: &mut Value, key: &str, value: Option<&str>) {
    annotation_at(key).assign(object, value.map(Value::from));
}
