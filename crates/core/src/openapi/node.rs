//! Reads one node of a CRD's schema: its type, properties, required fields and CEL rules.

use serde_json::Value;

use crate::base::{FieldPath, items, text};
use crate::change::{Form, Section};

pub const PRESERVE: &str = "x-kubernetes-preserve-unknown-fields";

impl Form {
    /// None where there is no schema.
    pub fn of(schema: &Value) -> Option<Self> {
        Some(match text(schema.as_object()?.get("type").unwrap_or(&Value::Null)) {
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
pub fn requirements(schema: &Value, at: &FieldPath) -> Vec<FieldPath> {
    let listed = items(&schema["required"]).iter().map(text);
    let listed = listed.filter(|key| schema["properties"][key]["default"].is_null()).map(|key| at.key(key));
    listed.chain(validations(schema).iter().filter_map(required_parameter)).collect()
}

pub fn validations(schema: &Value) -> &[Value] {
    items(&schema["x-kubernetes-validations"])
}

/// The field that an Upjet "is a required parameter" CEL rule requires, read from the rule's message. Early releases
/// give only the field's name, without `spec.forProvider`.
pub fn required_parameter(validation: &Value) -> Option<FieldPath> {
    let named: FieldPath =
        text(&validation["message"]).strip_suffix(" is a required parameter")?.parse().ok()?;
    Some(if named.segments().len() == 1 { Section::Desired.path().join(&named) } else { named })
}
