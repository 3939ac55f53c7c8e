//! Builds pieces of CEL source text for the match conditions of our admission webhooks.
//!
//! Each comment says when the returned expression is true. A `root` is the CEL variable that a path starts from:
//! `object`, `oldObject` (null for a create), or the `entry` of a list.

use serde_json::{Value, json};

use crate::base::{FieldPath, Segment};

pub const IS_STATUS: &str = "has(request.subResource) && request.subResource == 'status'";
pub const WRITES_SPEC: &str = "oldObject == null || object.spec != oldObject.spec";

pub fn or(terms: impl IntoIterator<Item = String>) -> String {
    let terms: Vec<_> = terms.into_iter().map(|term| format!("({term})")).collect();
    if terms.is_empty() { "false".to_owned() } else { terms.join(" || ") }
}

pub fn field_manager_in(managers: &[&str]) -> String {
    format!(
        "has(request.options) && has(request.options.fieldManager) && request.options.fieldManager in {}",
        json!(managers)
    )
}

/// A CEL optional for the path up to its first list: `spec.rules[].name` -> `object[?'spec'][?'rules']`. It uses
/// indexing, because a key may be a reserved word of CEL.
pub fn optional_at(root: &str, segments: &[Segment]) -> String {
    let keys = segments.iter().map_while(|segment| match segment {
        Segment::Key(key) => Some(format!("[?'{key}']")),
        Segment::Each => None,
    });
    format!("{root}{}", keys.collect::<String>())
}

/// A CEL optional for the annotation's value.
pub fn annotation(root: &str, key: &str) -> String {
    optional_at(root, FieldPath::from_keys(&["metadata", "annotations", key]).segments())
}

pub fn changes_annotation(key: &str) -> String {
    format!("{} != {}", annotation("object", key), annotation("oldObject", key))
}

/// The request sets the field, or changes it.
pub fn sets_or_changes(path: &FieldPath) -> String {
    let new = optional_at("object", path.segments());
    let old = optional_at("oldObject", path.segments());
    format!("{new}.hasValue() && (oldObject == null || {new} != {old})")
}

/// The field is set. Inside a list, any entry counts.
pub fn has_field(root: &str, segments: &[Segment]) -> String {
    match segments.iter().position(|segment| *segment == Segment::Each) {
        Some(list_index) => {
            format!(
                "{}.orValue([]).exists(entry, {})",
                optional_at(root, segments),
                has_field("entry", &segments[list_index + 1..])
            )
        }
        None => format!("{}.hasValue()", optional_at(root, segments)),
    }
}

/// The field has one of `values`. Inside a list, any entry counts.
pub fn holds_one_of(root: &str, segments: &[Segment], values: &Value) -> String {
    match segments.iter().position(|segment| *segment == Segment::Each) {
        Some(list_index) => {
            let inner = holds_one_of("entry", &segments[list_index + 1..], values);
            format!("{}.orValue([]).exists(entry, {inner})", optional_at(root, segments))
        }
        None => format!("{}.orValue('') in {values}", optional_at(root, segments)),
    }
}

/// The field may hold the old provider's map of strings, such as `{day_of_week: "7"}`. So it is set, and is neither a
/// list nor an object with a non-string value, which are the new provider's forms.
pub fn is_old_map(root: &str, path: &FieldPath) -> String {
    // A missing field counts as a list. CEL has no `let`, so `[value].all(field, ..)` binds the value to a name.
    let value = format!("{}.orValue(dyn([]))", optional_at(root, path.segments()));
    format!(
        "(type({value}) != list && [{value}].all(field, type(field) != map || field.all(key, type(field[key]) == string)))"
    )
}
