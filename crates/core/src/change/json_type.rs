//! `JsonType`: the type that a schema gives a field, such as list, map or string.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::base::text;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub enum JsonType {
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

impl JsonType {
    pub fn is_scalar(self) -> bool {
        matches!(self, Self::String | Self::Number | Self::Integer | Self::Boolean)
    }

    /// Whether `value` has this type. `Object` and `Map` both match any JSON object.
    pub fn matches_value(self, value: &Value) -> bool {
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

impl fmt::Display for JsonType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(text(&json!(self)))
    }
}
