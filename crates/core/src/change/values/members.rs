//! Parses the members (keys and values) of a field that becomes one typed object. Accepts old and new key names,
//! numbers written as strings, and words for numbers. A `Shape` lists the valid members, and its decisions are lossy
//! substitutions that the user has to accept.

use std::borrow::Cow;

use serde_json::{Map, Value};

use super::shape::{Decision, Member, MemberType, Shape};
use crate::base::{inline, inline_or_hidden, inline_str, is_sensitive, join};

pub type Entry = Map<String, Value>;
/// Members under the keys that the user wrote. A `Vec` is enough, because there are only a few.
type Written<'a> = Vec<(&'a str, Cow<'a, Value>)>;

/// What is wrong with a value, as the rest of a sentence that starts with the field's path.
pub struct Problem {
    pub what: String,
    pub fix: String,
}

/// Whether ranges and allowed values are checked. A value in status only needs the right type.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Limits {
    Enforced,
    Ignored,
}

pub struct Members<'a> {
    /// The typed members under their new names, in the shape's order.
    pub entry: Entry,
    /// The decisions that were applied to `entry`. The caller checks that the user has accepted them.
    pub decisions: Vec<&'a Decision>,
    /// Keys that were set and have been dropped, although the decision that drops them did not apply.
    pub ignored: Vec<String>,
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

/// Renames, types and checks each member of `written`. The members in `extra`, which the cluster's CRD has and
/// `shape` lacks, are copied unchanged.
pub fn read<'a>(
    shape: &'a Shape,
    written: &Entry,
    extra: &[String],
    limits: Limits,
) -> Result<Members<'a>, Problem> {
    let given = written.iter().filter(|(_, value)| !value.is_null() && *value != "");
    let mut written: Written<'_> = given.map(|(key, value)| (key.as_str(), Cow::Borrowed(value))).collect();
    let mut members = Members { entry: Entry::new(), decisions: Vec::new(), ignored: Vec::new() };
    for decision in &shape.decisions {
        apply_decision(decision, &mut written, limits, &mut members);
    }
    let mut found: Vec<(&str, Value)> = Vec::new();
    for (key, value) in written {
        let (name, value) = match shape.member(key) {
            Some((name, member)) => (name.as_str(), typed(key, member, &value, limits)?),
            None if extra.iter().any(|name| name == key) => (key, value.into_owned()),
            None => {
                let fix = format!("Use only {}.", join(shape.members.keys()));
                return Err(Problem { what: format!("has the unknown key {}", inline_str(key)), fix });
            }
        };
        if let Some((_, earlier)) = found.iter().find(|(seen, earlier)| *seen == name && *earlier != value) {
            let [first, second] = [earlier, &value].map(|value| inline_or_hidden(is_sensitive(name), value));
            let what = format!("spells {name} twice, as {first} and as {second}");
            return Err(Problem { what, fix: format!("Keep only `{name}`, with the right value.") });
        }
        found.push((name, value));
    }
    found.sort_by_key(|(name, _)| shape.members.keys().take_while(|known| known != name).count());
    members.entry = found.into_iter().map(|(name, value)| (name.to_owned(), value)).collect();
    Ok(members)
}

/// Removes the keys that `decision` drops. If limits are enforced, also substitutes the decision's new value when
/// the member has the old value, or when the member is absent and a dropped key was set.
fn apply_decision<'a: 'w, 'w>(
    decision: &'a Decision,
    written: &mut Written<'w>,
    limits: Limits,
    members: &mut Members<'a>,
) {
    let mut dropped_keys = Vec::new();
    for key in &decision.drops {
        // Terraform writes zero for a number that is not set.
        let was_set = written
            .extract_if(.., |(written_key, _)| written_key == key)
            .any(|(_, value)| whole_number(&value) != Some(0));
        if was_set {
            dropped_keys.push(key.clone());
        }
    }
    if limits == Limits::Ignored {
        return;
    }
    let applies = match written.iter().find(|(key, _)| *key == decision.member) {
        Some((_, value)) => {
            value.as_str().is_some_and(|text| text.trim().eq_ignore_ascii_case(&decision.value))
        }
        None => !dropped_keys.is_empty(),
    };
    if applies {
        written.retain(|(key, _)| *key != decision.member);
        written.push((&decision.member, Cow::Owned(decision.becomes.clone().into())));
        members.decisions.push(decision);
    } else {
        members.ignored.extend(dropped_keys);
    }
}

/// Converts `value` to the member's type, such as `"3"` or `"wednesday"` to `3`.
fn typed(key: &str, member: &Member, value: &Value, limits: Limits) -> Result<Value, Problem> {
    let text = value.as_str().map(str::trim);
    let same_word = |word: &str| text.is_some_and(|text| text.eq_ignore_ascii_case(word));
    let unchecked = limits == Limits::Ignored;
    let typed = match member.value_type {
        MemberType::String if unchecked || member.values.is_empty() => text.map(|_| value.clone()),
        MemberType::String => member.values.iter().find(|word| same_word(word)).cloned().map(Value::from),
        MemberType::Number => {
            let named = member.names.iter().find(|(name, _)| same_word(name)).map(|(_, number)| *number);
            let range = member.min.unwrap_or(i64::MIN)..=member.max.unwrap_or(i64::MAX);
            named
                .or_else(|| whole_number(value))
                .filter(|number| unchecked || range.contains(number))
                .map(Value::from)
        }
    };
    typed.ok_or_else(|| Problem {
        what: format!("has `{key}: {}`, which is not allowed", inline_or_hidden(is_sensitive(key), value)),
        fix: format!("Write {}.", allowed(member)),
    })
}

fn whole_number(value: &Value) -> Option<i64> {
    let digits = match value {
        Value::String(text) => Cow::Borrowed(text.trim()),
        Value::Number(number) => number.to_string().into(),
        _ => return None,
    };
    digits.strip_suffix(".0").unwrap_or(&digits).parse().ok()
}

/// Describes the member's valid values, for a message.
fn allowed(member: &Member) -> String {
    let plain = match (member.value_type, member.min, member.max) {
        (MemberType::String, ..) if member.values.is_empty() => "a string".to_owned(),
        (MemberType::String, ..) => member.values.join(" or "),
        (_, Some(min), Some(max)) => format!("a whole number from {min} to {max}"),
        (_, Some(min), None) => format!("a whole number of at least {min}"),
        (_, None, Some(max)) => format!("a whole number of at most {max}"),
        (_, None, None) => "a whole number".to_owned(),
    };
    match member.names.first() {
        Some((name, number)) => format!("{plain} ({name} is {number})"),
        None => plain,
    }
}
