//! Builds the Crossplane patch transforms that convert a value at run time, as the engine converts a literal.
//! `forward` is for a patch that writes a changed field, and `backward` is for a patch that reads one.

use indexmap::IndexMap;
use serde_json::{Map, Value, json};

use super::Context;
use super::effect::{Effect, Impact};
use crate::base::{join, text};
use crate::change::values::{Check, MemberType, OldShape, Stops, Table};
use crate::change::{Form, Section, ValueConversion};
use crate::rules::Kind;

/// From the old form to the new. None where no transform can do that.
///
/// A `map` transform fails on a value that it does not list. That is intended: the engine rejects such values too.
pub fn forward(context: &Context<'_>, effect: &Effect<'_>) -> Option<Vec<Value>> {
    // This transform also turns a number into the string that a `map` transform needs.
    let lower_case = json!({"type": "string", "string": {"type": "Convert", "convert": "ToLower"}});
    Some(match effect.impact {
        Impact::Moved => Vec::new(),
        Impact::Retyped(retype) => vec![convert_to(retype.to)],
        Impact::Mapped(mapping) => {
            let as_key = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
            if mapping.pairs.iter().any(|pair| pair.from.is_array() || pair.from.is_object()) {
                return None;
            }
            let mut transforms = Vec::new();
            if mapping.pairs.iter().any(|pair| !pair.from.is_string()) {
                transforms.push(convert("string"));
            }
            transforms.push(map(mapping.pairs.iter().map(|pair| (as_key(&pair.from), pair.to.clone()))));
            transforms
        }
        Impact::Renamed(table) => {
            // Also map each new value to itself, so that a composite that already has it still renders.
            let pairs = table
                .iter()
                .chain(table.values().filter(|new| !table.contains_key(*new)).map(|new| (new, new)));
            vec![map(pairs.map(|(old, new)| (old.clone(), json!(new))))]
        }
        Impact::Rewritten(rewrite) => {
            // A `Regexp` transform can only extract one group, so the replacement must be exactly `${N}`.
            let group: u8 = rewrite.to.strip_prefix("${")?.strip_suffix('}')?.parse().ok()?;
            let regexp = json!({"match": rewrite.pattern.0.as_str(), "group": group});
            vec![json!({"type": "string", "string": {"type": "Regexp", "regexp": regexp}})]
        }
        Impact::Member { member, .. } if !member.names.is_empty() => {
            let digits = member.names.values().map(|number| (number.to_string(), json!(number)));
            vec![
                lower_case,
                map(member.names.iter().map(|(name, number)| (name.clone(), json!(number))).chain(digits)),
            ]
        }
        Impact::Member { member, .. } if member.value_type == MemberType::Number => vec![convert("int64")],
        Impact::Member { member, .. } if member.values.is_empty() => Vec::new(),
        Impact::Member { name, member, shape, .. } => {
            let accepted = shape
                .decisions
                .iter()
                .filter(|decision| decision.member == name && context.accepts(&decision.id));
            let mut pairs: Vec<_> =
                accepted.map(|decision| (decision.value.clone(), json!(decision.becomes))).collect();
            if pairs.is_empty() {
                return Some(vec![lower_case]);
            }
            pairs.extend(member.values.iter().map(|value| (value.clone(), json!(value))));
            vec![lower_case, map(pairs)]
        }
        _ => return None,
    })
}

/// A warning about composite values that the `forward` transforms may not handle.
pub fn forward_risk(context: &Context<'_>, kind: &Kind, effect: &Effect<'_>) -> Option<String> {
    match effect.impact {
        Impact::Renamed(_) | Impact::Mapped(_) => {
            Some("A composite whose value the map lacks fails to render.".to_owned())
        }
        Impact::Member { name, shape, .. } => {
            let undecided = shape
                .decisions
                .iter()
                .find(|decision| decision.member == name && !context.accepts(&decision.id))?;
            Some(format!("Check that no composite says {}: {}.", undecided.value, undecided.why))
        }
        _ => context.pack.fields_of(kind).find_map(|other| match other.conversion {
            ValueConversion::Check(Check { stops: Stops::Matching(pattern), .. })
                if other.old_in(Section::Root) == effect.change.old_in(Section::Root) =>
            {
                Some(format!("Check that no composite's value matches `{}`: {}.", pattern.0, other.rule.why))
            }
            _ => None,
        }),
    }
}

/// From the new form to the old, so that a composite's status keeps its schema and its values.
pub fn backward(effect: &Effect<'_>) -> Vec<Value> {
    match effect.impact {
        Impact::Renamed(table) => {
            let pattern = |(new, old)| json!({"type": "literal", "literal": new, "result": old});
            let patterns: Vec<_> = inverse(table).into_iter().map(pattern).collect();
            vec![json!({"type": "match", "match": {"patterns": patterns, "fallbackTo": "Input"}})]
        }
        Impact::Retyped(retype) => vec![convert_to(retype.from)],
        Impact::Member { member, was: OldShape::List, .. } if !member.names.is_empty() => {
            vec![
                convert("string"),
                map(member.names.iter().map(|(name, number)| (number.to_string(), json!(name)))),
            ]
        }
        Impact::Member { member, was: OldShape::Map, .. } if member.value_type == MemberType::Number => {
            vec![convert("string")]
        }
        _ => Vec::new(),
    }
}

/// A warning about values that the `backward` transforms cannot restore.
pub fn backward_risk(effect: &Effect<'_>) -> Option<String> {
    match effect.impact {
        Impact::Renamed(table) => {
            let inverse = inverse(table);
            let shared = table.iter().filter(|(old, new)| old != new && !inverse.contains_key(new.as_str()));
            let shared: IndexMap<_, _> = shared.map(|(_, new)| (new, ())).collect();
            let examples =
                if shared.is_empty() { String::new() } else { format!(" ({})", join(shared.keys())) };
            Some(format!("A value without exactly one old name{examples} is passed on as it is."))
        }
        Impact::Rewritten(_) => {
            Some("Its readers get the new form: the old one cannot be brought back.".to_owned())
        }
        _ => None,
    }
}

/// Maps each new value back to its old value, if it has exactly one.
pub fn inverse(table: &Table) -> IndexMap<&str, &str> {
    let is_sole = |new: &String| table.values().filter(|other| *other == new).count() == 1;
    table
        .iter()
        .filter(|(old, new)| old != new && is_sole(new))
        .map(|(old, new)| (new.as_str(), old.as_str()))
        .collect()
}

/// The rest of a sentence that tells where the added transforms go.
pub fn describe(added: &[Value], position: &str) -> String {
    if added.is_empty() {
        return String::new();
    }
    let types = added.iter().map(|transform| format!("`{}`", text(&transform["type"])));
    format!(
        ", with {} as the {position} of its transforms (`convert --diff` shows them)",
        types.collect::<Vec<_>>().join(" and ")
    )
}

fn map(pairs: impl IntoIterator<Item = (String, Value)>) -> Value {
    json!({"type": "map", "map": pairs.into_iter().collect::<Map<_, _>>()})
}

/// Whether a transform already gives values of this type. Where the path does not change, this is the only
/// sign that a patch is converted.
pub fn outputs_type(transform: Option<&Value>, form: Form) -> bool {
    transform.is_some_and(|transform| {
        transform["convert"]["toType"] == convert_to(form)["convert"]["toType"]
            || transform["map"].as_object().is_some_and(|pairs| pairs.values().all(|value| form.takes(value)))
    })
}

fn convert_to(form: Form) -> Value {
    convert(match form {
        Form::Number => "float64",
        Form::Integer => "int64",
        Form::Boolean => "bool",
        _ => "string",
    })
}

fn convert(to_type: &str) -> Value {
    json!({"type": "convert", "convert": {"toType": to_type}})
}
