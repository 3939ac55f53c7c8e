//! What one node of a CRD's schema says.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::base::{FieldPath, items, text};

pub const PRESERVE: &str = "x-kubernetes-preserve-unknown-fields";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Form {
    /// It has fixed properties.
    Object,
    /// It takes any key.
    Map,
    List,
    String,
    Number,
    Integer,
    Boolean,
    Any,
}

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

    pub fn is_scalar(self) -> bool {
        matches!(self, Self::String | Self::Number | Self::Integer | Self::Boolean)
    }

    pub fn takes(self, value: &Value) -> bool {
        match self {
            Self::Object | Self::Map => value.is_object(),
            Self::List => value.is_array(),
            Self::String => value.is_string(),
            Self::Number => value.is_number(),
            Self::Integer => value.is_i64() || value.is_u64(),
            Self::Boolean => value.is_boolean(),
            Self::Any => true,
        }
    }
}

impl fmt::Display for Form {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(text(&json!(self)))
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

/// Upjet demands a field with a CEL rule, whose message names it.
pub fn required_parameter(validation: &Value) -> Option<FieldPath> {
    text(&validation["message"]).strip_suffix(" is a required parameter")?.parse().ok()
}
