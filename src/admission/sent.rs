//! An object in a review. Its `managedFields` are about half of it and seldom matter, so they stay unparsed.

use std::fmt;
use std::ops::Deref;

use serde::de::{DeserializeSeed, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use crate::path::Location;

const MANAGED_FIELDS: [&str; 2] = ["metadata", "managedFields"];

/// Dereferences to the object without its `managedFields`, or to null when the review has none.
#[derive(Debug, Default)]
pub struct Sent {
    rest: Value,
    managed_fields: Option<Box<RawValue>>,
}

impl Sent {
    /// The object with its `managedFields`. Whatever asks who manages a field needs this.
    pub fn whole(&self) -> Value {
        let parsed = self.managed_fields.as_ref().and_then(|text| serde_json::from_str(text.get()).ok());
        let mut object = self.rest.clone();
        Location::from_keys(&MANAGED_FIELDS).assign(&mut object, parsed);
        object
    }
}

impl Deref for Sent {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.rest
    }
}

impl<'de> Deserialize<'de> for Sent {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut managed_fields = None;
        let rest = SetAside { path: &MANAGED_FIELDS, text: &mut managed_fields }.deserialize(deserializer)?;
        Ok(Self { rest, managed_fields })
    }
}

/// Reads a map, but for the value at `path`, which goes to `text`.
struct SetAside<'a> {
    path: &'a [&'a str],
    text: &'a mut Option<Box<RawValue>>,
}

impl<'de> DeserializeSeed<'de> for SetAside<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for SetAside<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Value, A::Error> {
        let mut map = Map::new();
        while let Some(key) = members.next_key::<String>()? {
            let value = match self.path {
                [last] if key == *last => {
                    *self.text = Some(members.next_value()?);
                    continue;
                }
                [next, path @ ..] if key == *next => {
                    members.next_value_seed(SetAside { path, text: self.text })?
                }
                _ => members.next_value()?,
            };
            map.insert(key, value);
        }
        Ok(map.into())
    }
}
