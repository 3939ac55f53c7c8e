//! Applies a `retype` rule: converts a value between a list of one and its entry (`[{a: 1}]` and `{a: 1}`), or between
//! two scalar types (`"3"` and `3`). Each edit or failure is reported as a finding (a message to the user).
//! The same code serves the upgrade and the downgrade, with `from` and `to` swapped. A `JsonType` is a schema type.

use serde_json::{Number, Value, json};

use super::{Converter, Pass, SchemaEffect};
use crate::base::{Location, Part};
use crate::change::JsonType;
use crate::findings::Severity;

#[derive(Clone, Debug)]
pub struct Retype {
    pub from: JsonType,
    pub to: JsonType,
    /// If set, nothing is converted: a spec value of the wrong type is an error, with this sentence as its fix.
    pub manual_fix: Option<String>,
}

impl Retype {
    /// Whether the value is converted between a list of one entry and that entry alone.
    pub fn wraps_or_unwraps_list(&self) -> bool {
        self.manual_fix.is_none() && (self.from == JsonType::List || self.to == JsonType::List)
    }
}

impl Converter for Retype {
    fn forward(&self, pass: &mut Pass<'_>) {
        change_type(pass, self);
    }

    fn backward(&self, pass: &mut Pass<'_>) {
        change_type(pass, self);
    }

    fn schema_effect(&self) -> SchemaEffect<'_> {
        SchemaEffect::Type { from: self.from, to: self.to }
    }

    fn keeps_old_value(&self, pass: &Pass<'_>) -> bool {
        pass.is_upgrade() && pass.lossy
    }
}

/// What a value is in the other type.
enum Outcome {
    Converted(Value),
    /// The value is `""`, `[]` or `[null]`.
    Empty,
    Inconvertible,
}

/// Converts each value of the field that has the wrong type, and reports it.
fn change_type(pass: &mut Pass<'_>, retype: &Retype) {
    let (_, to) = pass.target_side.from_and_to(retype.from, retype.to);
    // Iterate in reverse, because removing a list entry shifts the indices after it.
    for (at, value) in pass.field_values().into_iter().rev() {
        if value.is_null() || to.matches_value(&value) {
            continue;
        }
        let (severity, fix) = change_one_value(pass, retype, &at, &value);
        let why = if pass.is_upgrade() {
            &pass.change.rule.why
        } else {
            "the installed provider has the earlier form"
        };
        let message = format!("{at} is written differently: {why}.");
        pass.add_finding(&value, pass.new_finding(severity, at, message, fix));
    }
}

/// Replaces, drops or leaves the `value` at `at`. Returns the finding's severity and its suggested fix.
fn change_one_value(
    pass: &mut Pass<'_>,
    retype: &Retype,
    at: &Location,
    value: &Value,
) -> (Severity, String) {
    let (from, to) = pass.target_side.from_and_to(retype.from, retype.to);
    let is_list_entry = at.parent().get(pass.object).is_some_and(Value::is_array);
    let outcome = if retype.manual_fix.is_some() { Outcome::Inconvertible } else { convert(value, from, to) };
    match outcome {
        Outcome::Converted(new) => {
            let converts_back =
                matches!(convert(&new, to, from), Outcome::Converted(original) if original == *value);
            // A rollback could not recompute the original (`"1.50"` -> `1.5`), so have the engine save it.
            if !converts_back {
                pass.lossy = true;
            }
            let fix = match (from, to) {
                (JsonType::List, _) => "Write its one entry without the list.".to_owned(),
                (_, JsonType::List) => "Write it as a list of one.".to_owned(),
                _ => format!("Write {}.", pass.quote_value(&new)),
            };
            at.set(pass.object, new);
            (Severity::Note, fix)
        }
        Outcome::Empty if !is_list_entry => {
            drop_value(pass, at);
            (Severity::Note, "Delete it: it is empty.".to_owned())
        }
        Outcome::Empty | Outcome::Inconvertible if at.in_status() => {
            drop_value(pass, at);
            (Severity::Note, "Delete it: the provider observes it again.".to_owned())
        }
        // Leave a spec value in place: removing it could make the provider change the live resource.
        Outcome::Empty | Outcome::Inconvertible => (Severity::Error, manual_fix(pass, retype, value, to)),
    }
}

/// Removes the value at `at` from its list or its map, and marks the pass as lossy.
fn drop_value(pass: &mut Pass<'_>, at: &Location) {
    match (at.parent().get_mut(pass.object), at.parts().last()) {
        (Some(Value::Array(entries)), Some(Part::Index(index))) => {
            entries.remove(*index);
        }
        _ => {
            at.remove(pass.object);
        }
    }
    pass.lossy = true;
}

/// The fix to suggest for a spec value that cannot be converted.
fn manual_fix(pass: &Pass<'_>, retype: &Retype, value: &Value, to: JsonType) -> String {
    let fix = match (&retype.manual_fix, value) {
        (Some(instead), _) => instead.clone(),
        (None, Value::Array(entries)) if entries.len() > 1 => {
            format!("It has {} entries: choose one, and write it without the list.", entries.len())
        }
        (None, _) => format!("Write a value of type {to} in place of {}.", pass.quote_value(value)),
    };
    if pass.is_already_stored(value) {
        format!("{fix} A provider that cannot decode this one object stops altogether.")
    } else {
        fix
    }
}

fn convert(value: &Value, from: JsonType, to: JsonType) -> Outcome {
    if to.matches_value(value) {
        return Outcome::Converted(value.clone());
    }
    if to == JsonType::List {
        return if from.matches_value(value) {
            Outcome::Converted(json!([value]))
        } else {
            Outcome::Inconvertible
        };
    }
    match value {
        Value::Array(entries) if from == JsonType::List => match &entries[..] {
            [] | [Value::Null] => Outcome::Empty,
            [entry] if to.matches_value(entry) => Outcome::Converted(entry.clone()),
            _ => Outcome::Inconvertible,
        },
        Value::String(text) if text.is_empty() => Outcome::Empty,
        _ => convert_scalar(value, to).map_or(Outcome::Inconvertible, Outcome::Converted),
    }
}

/// Converts a string, number or boolean to the scalar type `to`. None if it has no exact counterpart of that type.
fn convert_scalar(value: &Value, to: JsonType) -> Option<Value> {
    match (value, to) {
        (Value::String(text), JsonType::Boolean) => text.parse::<bool>().ok().map(Value::from),
        (Value::String(text), JsonType::Number | JsonType::Integer) => exact_number(text, to),
        (Value::Number(number), JsonType::Integer) => exact_number(&number.to_string(), to),
        (Value::Number(number), JsonType::String) => Some(without_trailing_zeros(&number.to_string()).into()),
        (Value::Bool(flag), JsonType::String) => Some(flag.to_string().into()),
        _ => None,
    }
}

/// Parses a number of the type `to`. None if it would not print as the same digits, for example because of rounding.
fn exact_number(text: &str, to: JsonType) -> Option<Value> {
    let digits = without_trailing_zeros(text);
    let number = digits.parse::<Number>().ok()?;
    if number.to_string() != digits {
        return None;
    }
    let value = Value::Number(number);
    to.matches_value(&value).then_some(value)
}

/// Trims the zeros at the end of a fraction: `1.50` becomes `1.5`, and `2.0` becomes `2`.
fn without_trailing_zeros(digits: &str) -> &str {
    let has_fraction = digits.contains('.') && !digits.contains(['e', 'E']);
    if has_fraction { digits.trim_end_matches('0').trim_end_matches('.') } else { digits }
}
