//! Builds the Crossplane patch transforms that convert a changed field's value at run time. `forward` (old to new) is
//! for a patch that writes the field, and `backward` (new to old) is for a patch that reads it.
//!
//! An `Effect` says what the conversion rules do to the field. A "member" is a key of a field that becomes a typed
//! object, such as `dayOfWeek` in `updates`. Its `names` map words to numbers, as `monday` to 1.

use indexmap::{IndexMap, IndexSet};
use serde_json::{Map, Value, json};

use super::Context;
use super::effect::{Effect, Impact};
use crate::base::{join, text};
use crate::change::values::{Check, FailsOn, Mapping, Member, MemberType, OldShape, Rewrite, Shape, Table};
use crate::change::{JsonType, Section, ValueConversion};
use crate::rules::Kind;

/// The transforms that turn the old form of a value into the new. None where no transform can do that.
///
/// A `map` transform fails on a value that it does not list. That is intended: the engine rejects such values too.
pub fn forward(context: &Context<'_>, effect: &Effect<'_>) -> Option<Vec<Value>> {
    match effect.impact {
        Impact::Moved => Some(Vec::new()),
        Impact::Retyped(retype) => Some(vec![convert_to(retype.to)]),
        Impact::MovedWithNewValues(mapping) => forward_mapping(mapping),
        Impact::RenamedWithTable(table) => Some(vec![forward_table(table)]),
        Impact::Rewritten(rewrite) => forward_rewrite(rewrite).map(|transform| vec![transform]),
        Impact::MemberChanged { name, member, shape, .. } => {
            Some(forward_member(context, name, member, shape))
        }
        _ => None,
    }
}

/// A `map` transform only takes strings. So other scalars are converted first, and a list or an object gives None.
fn forward_mapping(mapping: &Mapping) -> Option<Vec<Value>> {
    if mapping.pairs.iter().any(|pair| pair.from.is_array() || pair.from.is_object()) {
        return None;
    }
    let mut transforms = Vec::new();
    if mapping.pairs.iter().any(|pair| !pair.from.is_string()) {
        transforms.push(convert_transform("string"));
    }
    transforms
        .push(map_transform(mapping.pairs.iter().map(|pair| (as_map_key(&pair.from), pair.to.clone()))));
    Some(transforms)
}

fn as_map_key(scalar: &Value) -> String {
    match scalar {
        Value::String(key) => key.clone(),
        other => other.to_string(),
    }
}

fn forward_table(table: &Table) -> Value {
    let mut pairs: Vec<_> = table.iter().map(|(old, new)| (old.clone(), json!(new))).collect();
    // Also map each new value to itself, so that a composite that already has it still renders.
    for new in table.values() {
        if !table.contains_key(new) {
            pairs.push((new.clone(), json!(new)));
        }
    }
    map_transform(pairs)
}

/// A `Regexp` transform can only extract one group. So this is None unless the replacement is exactly `${N}`.
fn forward_rewrite(rewrite: &Rewrite) -> Option<Value> {
    let group: u8 = rewrite.to.strip_prefix("${")?.strip_suffix('}')?.parse().ok()?;
    let regexp = json!({"match": rewrite.pattern.0.as_str(), "group": group});
    Some(json!({"type": "string", "string": {"type": "Regexp", "regexp": regexp}}))
}

/// The transforms for `member`, which is called `name` in the reshaped field `shape`.
fn forward_member(context: &Context<'_>, name: &str, member: &Member, shape: &Shape) -> Vec<Value> {
    // This transform also turns a number into the string that a `map` transform needs.
    let lower_case = json!({"type": "string", "string": {"type": "Convert", "convert": "ToLower"}});
    // The member is a number, which a composite may give as a word or as digits.
    if !member.names.is_empty() {
        let words = member.names.iter().map(|(word, number)| (word.clone(), json!(number)));
        let digits = member.names.values().map(|number| (number.to_string(), json!(number)));
        return vec![lower_case, map_transform(words.chain(digits))];
    }
    if member.value_type == MemberType::Number {
        return vec![convert_transform("int64")];
    }
    // The member takes any string.
    if member.values.is_empty() {
        return Vec::new();
    }
    // The member takes only some strings. An accepted decision replaces a string that it no longer takes.
    let mut pairs = Vec::new();
    for decision in &shape.decisions {
        if decision.member == name && context.accepts(&decision.id) {
            pairs.push((decision.value.clone(), json!(decision.becomes)));
        }
    }
    if pairs.is_empty() {
        return vec![lower_case];
    }
    pairs.extend(member.values.iter().map(|value| (value.clone(), json!(value))));
    vec![lower_case, map_transform(pairs)]
}

/// A warning about composite values that the `forward` transforms may not handle.
pub fn forward_risk(context: &Context<'_>, kind: &Kind, effect: &Effect<'_>) -> Option<String> {
    match effect.impact {
        Impact::RenamedWithTable(_) | Impact::MovedWithNewValues(_) => {
            Some("A composite whose value the map lacks fails to render.".to_owned())
        }
        Impact::MemberChanged { name, shape, .. } => {
            let open_decision = shape
                .decisions
                .iter()
                .find(|decision| decision.member == name && !context.accepts(&decision.id));
            open_decision
                .map(|decision| format!("Check that no composite says {}: {}.", decision.value, decision.why))
        }
        _ => risk_of_rejected_value(context, kind, effect),
    }
}

/// A warning if another rule rejects some values of the same field. No transform makes that check at run time.
fn risk_of_rejected_value(context: &Context<'_>, kind: &Kind, effect: &Effect<'_>) -> Option<String> {
    for other in context.pack.field_changes(kind) {
        if let ValueConversion::Check(Check { fails_on: FailsOn::Matching(pattern), .. }) = other.conversion
            && other.old_path_in(Section::Root) == effect.change.old_path_in(Section::Root)
        {
            return Some(format!(
                "Check that no composite's value matches `{}`: {}.",
                pattern.0, other.rule.why
            ));
        }
    }
    None
}

/// The transforms that turn the new form back into the old, so that a composite's status keeps its schema and values.
pub fn backward(effect: &Effect<'_>) -> Vec<Value> {
    match effect.impact {
        Impact::RenamedWithTable(table) => {
            // Unlike `map`, a `match` can pass on a value that it does not list.
            let pattern = |(new, old)| json!({"type": "literal", "literal": new, "result": old});
            let patterns: Vec<_> = inverse(table).into_iter().map(pattern).collect();
            vec![json!({"type": "match", "match": {"patterns": patterns, "fallbackTo": "Input"}})]
        }
        Impact::Retyped(retype) => vec![convert_to(retype.from)],
        // The old list had words where the new field has numbers: 1 becomes `monday`.
        Impact::MemberChanged { member, was: OldShape::List, .. } if !member.names.is_empty() => {
            vec![
                convert_transform("string"),
                map_transform(member.names.iter().map(|(name, number)| (number.to_string(), json!(name)))),
            ]
        }
        // The old map held its numbers as strings.
        Impact::MemberChanged { member, was: OldShape::Map, .. }
            if member.value_type == MemberType::Number =>
        {
            vec![convert_transform("string")]
        }
        _ => Vec::new(),
    }
}

/// A warning about values that the `backward` transforms cannot restore.
pub fn backward_risk(effect: &Effect<'_>) -> Option<String> {
    match effect.impact {
        Impact::RenamedWithTable(table) => {
            let sole_old_names = inverse(table);
            let mut ambiguous = IndexSet::new();
            for (old, new) in table {
                if old != new && !sole_old_names.contains_key(new.as_str()) {
                    ambiguous.insert(new);
                }
            }
            let examples =
                if ambiguous.is_empty() { String::new() } else { format!(" ({})", join(ambiguous)) };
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

/// The clause of a fix that names the added transforms, or nothing if there are none. `position` is "first" or "last":
/// "Patch PATH, with `map` as the last of its transforms (`convert --diff` shows them)."
pub fn describe_added(added: &[Value], position: &str) -> String {
    if added.is_empty() {
        return String::new();
    }
    let types = added.iter().map(|transform| format!("`{}`", text(&transform["type"])));
    format!(
        ", with {} as the {position} of its transforms (`convert --diff` shows them)",
        types.collect::<Vec<_>>().join(" and ")
    )
}

fn map_transform(pairs: impl IntoIterator<Item = (String, Value)>) -> Value {
    json!({"type": "map", "map": pairs.into_iter().collect::<Map<_, _>>()})
}

/// Whether a transform already gives values of this type. Where the path does not change, this is the only
/// sign that a patch is converted.
pub fn outputs_type(transform: Option<&Value>, form: JsonType) -> bool {
    let Some(transform) = transform else { return false };
    let converts_to_type = transform["convert"]["toType"] == type_name(form);
    converts_to_type
        || transform["map"]
            .as_object()
            .is_some_and(|pairs| pairs.values().all(|value| form.matches_value(value)))
}

fn convert_to(form: JsonType) -> Value {
    convert_transform(type_name(form))
}

fn type_name(form: JsonType) -> &'static str {
    match form {
        JsonType::Number => "float64",
        JsonType::Integer => "int64",
        JsonType::Boolean => "bool",
        _ => "string",
    }
}

fn convert_transform(to_type: &str) -> Value {
    json!({"type": "convert", "convert": {"toType": to_type}})
}
