//! Parses the members (keys and values) of a field that a `reshape` rule turns into one typed object. The rule's
//! `Shape` lists the valid members. Example: `{day_of_week: "monday", duration: "3"}` -> `{dayOfWeek: 1, duration: 3}`.
//!
//! A shape's decision is a lossy substitution that the user has to accept. Example: `frequency: monthly` becomes
//! `weekly`, and `weekOfMonth`, which only makes sense with `monthly`, is dropped.

use std::borrow::Cow;

use serde_json::{Map, Value};

use super::shape::{Decision, Member, MemberType, Shape};
use crate::base::{escaped_scalar, inline, inline_or_hidden, is_sensitive, join};

/// The object that holds the members.
pub type Entry = Map<String, Value>;
/// Members under the keys that the user wrote. A `Vec` is enough, because there are only a few.
type RawMembers<'a> = Vec<(&'a str, Cow<'a, Value>)>;

pub struct Problem {
    /// The rest of a sentence that starts with the field's path: `spec.forProvider.updates has 2 entries.`
    pub what: String,
    pub fix: String,
}

/// Whether ranges and allowed values are checked, and decisions applied. A value in status only needs the right type.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ValueLimits {
    Enforced,
    Ignored,
}

pub struct ParsedMembers<'a> {
    /// The typed members under their new names, in the shape's order.
    pub entry: Entry,
    /// The decisions that were applied to `entry`. The caller checks that the user has accepted them.
    pub decisions: Vec<&'a Decision>,
    /// Keys that were set, and that a decision dropped without substituting a value. The caller warns of them.
    pub dropped_keys: Vec<String>,
}

/// The one object in `value`, which is a map or a list of one. An empty list has none.
pub fn sole_entry(value: &Value) -> Result<Option<&Entry>, Problem> {
    let problem = |what| Err(Problem { what, fix: "Write one object, or a list of one.".to_owned() });
    match value {
        Value::Null => Ok(None),
        Value::Object(entry) => Ok(Some(entry)),
        Value::Array(entries) => match &entries[..] {
            [] => Ok(None),
            [Value::Object(entry)] => Ok(Some(entry)),
            [other] => problem(format!("holds {}, which is not an object", inline(other))),
            _ => problem(format!("has {} entries", entries.len())),
        },
        other => problem(format!("is {}, which is neither a list nor a map", inline(other))),
    }
}

/// Leaves out the empty members of `entry`, applies the shape's decisions, and converts the remaining members.
/// The members in `extra_keys`, which the cluster's CRD has and `shape` lacks, are copied unchanged.
pub fn parse<'a>(
    shape: &'a Shape,
    entry: &Entry,
    extra_keys: &[String],
    limits: ValueLimits,
) -> Result<ParsedMembers<'a>, Problem> {
    let mut raw_members: RawMembers<'_> = entry
        .iter()
        .filter(|(_, value)| !value.is_null() && *value != "")
        .map(|(key, value)| (key.as_str(), Cow::Borrowed(value)))
        .collect();
    let mut decisions = Vec::new();
    let mut dropped_keys = Vec::new();
    for decision in &shape.decisions {
        // These keys go whether or not the decision applies.
        let removed_keys = remove_keys(&mut raw_members, &decision.drops);
        if limits == ValueLimits::Ignored {
            continue;
        }
        if decision_applies(decision, &raw_members, &removed_keys) {
            raw_members.retain(|(key, _)| *key != decision.member);
            raw_members.push((decision.member.as_str(), Cow::Owned(decision.becomes.clone().into())));
            decisions.push(decision);
        } else {
            dropped_keys.extend(removed_keys);
        }
    }
    let entry = to_typed_entry(shape, raw_members, extra_keys, limits)?;
    Ok(ParsedMembers { entry, decisions, dropped_keys })
}

/// Removes `keys` from `raw_members`, and returns those that were set. Terraform writes zero for an unset number.
fn remove_keys(raw_members: &mut RawMembers<'_>, keys: &[String]) -> Vec<String> {
    let mut set_keys = Vec::new();
    for key in keys {
        if let Some(position) = raw_members.iter().position(|(raw_key, _)| *raw_key == key.as_str()) {
            let (_, value) = raw_members.remove(position);
            if whole_number(&value) != Some(0) {
                set_keys.push(key.clone());
            }
        }
    }
    set_keys
}

/// Whether the decision's member has the value to substitute (`frequency: monthly`), or is absent while one of the
/// `removed_keys` (`weekOfMonth`) implies that value.
fn decision_applies(decision: &Decision, raw_members: &RawMembers<'_>, removed_keys: &[String]) -> bool {
    match raw_members.iter().find(|(key, _)| *key == decision.member) {
        Some((_, value)) => equals_word(value, &decision.value),
        None => !removed_keys.is_empty(),
    }
}

/// Gives each member its new name and type, and sorts the members.
fn to_typed_entry(
    shape: &Shape,
    raw_members: RawMembers<'_>,
    extra_keys: &[String],
    limits: ValueLimits,
) -> Result<Entry, Problem> {
    let mut typed_members: Vec<(&str, Value)> = Vec::new();
    for (key, raw_value) in raw_members {
        let (name, value) = match shape.member(key) {
            Some((name, member)) => (name.as_str(), to_member_type(key, member, &raw_value, limits)?),
            None if extra_keys.iter().any(|extra_key| extra_key == key) => (key, raw_value.into_owned()),
            None => {
                let fix = format!("Use only {}.", join(shape.members.keys()));
                return Err(Problem { what: format!("has the unknown key {}", escaped_scalar(key)), fix });
            }
        };
        ensure_no_conflict(&typed_members, name, &value)?;
        typed_members.push((name, value));
    }
    // Sort into the shape's order, with the extra members last.
    typed_members.sort_by_key(|(name, _)| shape.members.get_index_of(*name).unwrap_or(usize::MAX));
    Ok(typed_members.into_iter().map(|(name, value)| (name.to_owned(), value)).collect())
}

/// Fails if the member `name` is written under both its old key and its new one, with different values.
fn ensure_no_conflict(earlier_members: &[(&str, Value)], name: &str, value: &Value) -> Result<(), Problem> {
    for (earlier_name, earlier_value) in earlier_members {
        if *earlier_name == name && earlier_value != value {
            let first = inline_or_hidden(is_sensitive(name), earlier_value);
            let second = inline_or_hidden(is_sensitive(name), value);
            return Err(Problem {
                what: format!("spells {name} twice, as {first} and as {second}"),
                fix: format!("Keep only `{name}`, with the right value."),
            });
        }
    }
    Ok(())
}

/// Converts `value` to the member's type, such as `"3"` or `"wednesday"` to `3`.
fn to_member_type(key: &str, member: &Member, value: &Value, limits: ValueLimits) -> Result<Value, Problem> {
    let converted = match member.value_type {
        MemberType::String => valid_string(member, value, limits),
        MemberType::Number => valid_number(member, value, limits).map(Value::from),
    };
    converted.ok_or_else(|| Problem {
        what: format!("has `{key}: {}`, which is not allowed", inline_or_hidden(is_sensitive(key), value)),
        fix: format!("Write {}.", describe_allowed(member)),
    })
}

/// `value` as a string that the member allows. A listed word gets the spelling that the list has.
fn valid_string(member: &Member, value: &Value, limits: ValueLimits) -> Option<Value> {
    let takes_any_string = limits == ValueLimits::Ignored || member.values.is_empty();
    if takes_any_string {
        value.is_string().then(|| value.clone())
    } else {
        member.values.iter().find(|word| equals_word(value, word)).cloned().map(Value::from)
    }
}

/// `value` as a number that the member allows. It may be written in digits, or as a word such as `monday`.
fn valid_number(member: &Member, value: &Value, limits: ValueLimits) -> Option<i64> {
    let number = match member.names.iter().find(|(name, _)| equals_word(value, name)) {
        Some((_, number)) => *number,
        None => whole_number(value)?,
    };
    let range = member.min.unwrap_or(i64::MIN)..=member.max.unwrap_or(i64::MAX);
    let is_allowed = limits == ValueLimits::Ignored || range.contains(&number);
    is_allowed.then_some(number)
}

/// Whether `value` is the string `word`, apart from letter case and surrounding spaces.
fn equals_word(value: &Value, word: &str) -> bool {
    value.as_str().is_some_and(|text| text.trim().eq_ignore_ascii_case(word))
}

/// Reads an integer from a number or a string, such as `3`, `3.0` or `"3"`.
fn whole_number(value: &Value) -> Option<i64> {
    let digits = match value {
        Value::String(text) => Cow::Borrowed(text.trim()),
        Value::Number(number) => number.to_string().into(),
        _ => return None,
    };
    digits.strip_suffix(".0").unwrap_or(&digits).parse().ok()
}

fn describe_allowed(member: &Member) -> String {
    let description = match (member.value_type, member.min, member.max) {
        (MemberType::String, ..) if member.values.is_empty() => "a string".to_owned(),
        (MemberType::String, ..) => member.values.join(" or "),
        (_, Some(min), Some(max)) => format!("a whole number from {min} to {max}"),
        (_, Some(min), None) => format!("a whole number of at least {min}"),
        (_, None, Some(max)) => format!("a whole number of at most {max}"),
        (_, None, None) => "a whole number".to_owned(),
    };
    match member.names.first() {
        Some((name, number)) => format!("{description} ({name} is {number})"),
        None => description,
    }
}
