//! Checks an object against a CRD schema's properties, types, enums and required fields. A misfit is one violation.

use std::fmt;

use serde_json::Value;

use super::node::{PRESERVE_UNKNOWN, required_fields};
use crate::base::{FieldPath, Location, items};
use crate::change::JsonType;
use crate::change::Section;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Misfit {
    Unknown,
    /// The value does not have this type.
    NotA(JsonType),
    /// The value is not in the schema's `enum`.
    NotListed,
    Missing,
}

impl fmt::Display for Misfit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unknown => f.write_str("is not in the schema"),
            Self::NotA(form) => write!(f, "is not of type {form}"),
            Self::NotListed => f.write_str("has a value that the schema does not list"),
            Self::Missing => f.write_str("is required, and missing"),
        }
    }
}

pub fn misfits(schema: &Value, object: &Value) -> Vec<(Location, Misfit)> {
    let mut violations = Vec::new();
    collect_misfits(schema, object, &Location::default(), &mut violations);
    violations
}

/// Removes unknown fields and values of the wrong type.
pub fn prune(schema: &Value, object: &mut Value) {
    for (mut at, misfit) in misfits(schema, object) {
        if matches!(misfit, Misfit::Unknown | Misfit::NotA(_)) {
            // A list with an entry of the wrong type is removed as a whole.
            while at.parent().get(object).is_some_and(Value::is_array) {
                at = at.parent();
            }
            at.remove(object);
        }
    }
}

/// Adds the misfits of `value`, which is at `at` in the object, and of everything inside it.
fn collect_misfits(schema: &Value, value: &Value, at: &Location, violations: &mut Vec<(Location, Misfit)>) {
    if value.is_null() {
        return;
    }
    let Some(form) = JsonType::of(schema) else { return };
    if !form.matches_value(value) {
        violations.push((at.clone(), Misfit::NotA(form)));
        return;
    }
    if schema["enum"].is_array() && !items(&schema["enum"]).contains(value) {
        violations.push((at.clone(), Misfit::NotListed));
    }
    for (index, entry) in items(value).iter().enumerate() {
        collect_misfits(&schema["items"], entry, &at.index(index), violations);
    }
    let Some(members) = value.as_object() else { return };
    let is_resource = at.parts().is_empty() || schema["x-kubernetes-embedded-resource"] == true;
    for (key, member) in members {
        // The API server handles these itself, whatever the schema says.
        if is_resource && ["apiVersion", "kind", "metadata"].contains(&key.as_str()) {
            continue;
        }
        match schema["properties"].get(key).or_else(|| schema.get("additionalProperties")) {
            Some(member_schema) => collect_misfits(member_schema, member, &at.key(key), violations),
            None if schema[PRESERVE_UNKNOWN] == true => {}
            None => violations.push((at.key(key), Misfit::Unknown)),
        }
    }
    add_missing(schema, value, at, violations);
}

/// Adds a misfit for each field that `schema` requires and `value` lacks.
fn add_missing(schema: &Value, value: &Value, at: &Location, violations: &mut Vec<(Location, Misfit)>) {
    let here = at.pattern();
    let is_set = |path: &FieldPath| path.below(&here).is_some_and(|rest| !rest.find(value).is_empty());
    for path in required_fields(schema, &here) {
        // A required `forProvider` field may be set in `initProvider` instead.
        let initial =
            path.below(&Section::ForProvider.path()).map(|field| Section::InitProvider.path().join(&field));
        if !is_set(&path) && !initial.as_ref().is_some_and(is_set) {
            // `path` has no list indices, so build a direct member's location from `at`, which does.
            let place = if path.parent() == here { at.key(path.leaf()) } else { path.location_before_list() };
            violations.push((place, Misfit::Missing));
        }
    }
}
