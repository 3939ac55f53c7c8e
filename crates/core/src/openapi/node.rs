//! What one node of a CRD's schema says.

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

/// What the node at `at` demands, as paths from the root. A field with a default demands nothing of users.
pub fn requirements(schema: &Value, at: &FieldPath) -> Vec<FieldPath> {
    let listed = items(&schema["required"]).iter().map(text);
    let listed = listed.filter(|key| schema["properties"][key]["default"].is_null()).map(|key| at.key(key));
    listed.chain(validations(schema).iter().filter_map(required_parameter)).collect()
}

pub fn validations(schema: &Value) -> &[Value] {
    items(&schema["x-kubernetes-validations"])
}

/// Upjet demands a field with a CEL rule, whose message names it. Early releases give only its last name.
pub fn required_parameter(validation: &Value) -> Option<FieldPath> {
    let named: FieldPath =
        text(&validation["message"]).strip_suffix(" is a required parameter")?.parse().ok()?;
    Some(if named.segments().len() == 1 { Section::Desired.path().join(&named) } else { named })
}
