//! Reads one node of a CRD's schema: its type, properties, required fields and CEL rules.

use serde_json::Value;

use crate::base::{FieldPath, items, text};
use crate::change::{JsonType, Section};

pub const PRESERVE_UNKNOWN: &str = "x-kubernetes-preserve-unknown-fields";

impl JsonType {
    /// The type that the schema gives its field. None where there is no schema.
    pub fn of(schema: &Value) -> Option<Self> {
        if !schema.is_object() {
            return None;
        }
        Some(match text(&schema["type"]) {
            "object" if schema["additionalProperties"].is_object() => Self::Map,
            "object" => Self::Object,
            "array" => Self::List,
            "string" => Self::String,
            "number" => Self::Number,
            "integer" => Self::Integer,
            "boolean" => Self::Boolean,
            _ => Self::Any,
        })
    }
}

pub fn properties(schema: &Value) -> impl Iterator<Item = (&String, &Value)> {
    schema["properties"].as_object().into_iter().flatten()
}

/// The fields that the node at `at` requires, as paths from the root. A `required` field with a default is left out.
pub fn required_fields(schema: &Value, at: &FieldPath) -> Vec<FieldPath> {
    let required_keys = items(&schema["required"]).iter().map(text);
    let without_default = required_keys.filter(|key| schema["properties"][key]["default"].is_null());
    let required_by_cel = cel_rules(schema).iter().filter_map(required_parameter);
    without_default.map(|key| at.key(key)).chain(required_by_cel).collect()
}

pub fn cel_rules(schema: &Value) -> &[Value] {
    items(&schema["x-kubernetes-validations"])
}

/// The field that an Upjet "is a required parameter" CEL rule requires, read from the rule's message. Early releases
/// give only the field's name, without `spec.forProvider`.
pub fn required_parameter(validation: &Value) -> Option<FieldPath> {
    let name = text(&validation["message"]).strip_suffix(" is a required parameter")?;
    let path: FieldPath = name.parse().ok()?;
    Some(if path.segments().len() == 1 { Section::ForProvider.path().join(&path) } else { path })
}
