//! Checks the `key: value` and `key = value` pairs on a line of code against the changed fields of one kind.
//! A holder is a map or a list that contains a changed field. A reshaped field is one whose structure changes, such
//! as a map that becomes a list of one object. Its members are the keys of that object.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::lines::Line;
use super::value_text::ValueText;
use crate::base::{FieldPath, Location, Part, Segment, join};
use crate::change::values::OldShape;
use crate::change::{FieldChange, Form, Section};
use crate::documents::context::CHECK_RENDERED;
use crate::documents::effect::{self, Impact, without_transform};
use crate::documents::{Context, managed, paths};
use crate::engine::{StaleValueCheck, stale_value_checks};
use crate::findings::Finding;
use crate::rules::Kind;
use crate::syntax::pattern;

static KEY: LazyLock<Regex> = LazyLock::new(|| pattern(r#"(?:^|[\s{},(]|\bspec\.)["']?(\w+)(["'])?\s*[:=]"#));
static WORD: LazyLock<Regex> = LazyLock::new(|| pattern("[A-Za-z0-9_]+"));

/// How far back on a key's line to search for the name of its parent map. A minified file can be one line.
const LOOKBEHIND_BYTES: usize = 2000;

pub fn words(code: &str) -> impl Iterator<Item = (Range<usize>, &str)> {
    WORD.find_iter(code).map(|word| (word.range(), word.as_str()))
}

/// Go writes `forProvider` as `ForProvider`, and Python as `for_provider`.
pub fn same_name(left: &str, right: &str) -> bool {
    fn letters(name: &str) -> impl Iterator<Item = u8> {
        name.bytes().filter(|byte| *byte != b'_').map(|byte| byte.to_ascii_lowercase())
    }
    letters(left).eq(letters(right))
}

/// Whether the name has several words. Unlike `cluster` or `group`, such a name is unlikely to be another kind's field.
pub fn is_distinctive(name: &str) -> bool {
    name.contains(|c: char| c.is_ascii_uppercase() || c == '_')
}

/// The findings for the keys on line `index`, assuming that they are fields of `kind`. `holder_is_reported` skips
/// the members of a field that already has a finding. `with_holders` also reports holders whose value is computed.
pub fn judge(
    context: &Context<'_>,
    kind: &Kind,
    lines: &[Line<'_>],
    index: usize,
    holder_is_reported: bool,
    with_holders: bool,
) -> Vec<(Range<usize>, Finding)> {
    let line = &lines[index];
    let parent = line.parent.map_or("", |parent| lines[parent].code);
    let changes: Vec<_> = context.pack.fields_of(kind).collect();
    let stale_checks = stale_value_checks(context.pack, kind);
    let mut found: Vec<(Range<usize>, Finding)> = Vec::new();
    for key in KEY.captures_iter(line.code) {
        let Some(name) = key.get(1) else { continue };
        let before = &line.code
            [line.code.floor_char_boundary(name.start().saturating_sub(LOOKBEHIND_BYTES))..name.start()];
        let value = ValueText {
            rest: line.code[key.get_match().end()..].trim_start(),
            line,
            next: &lines[index + 1..],
            has_quoted_key: key.get(2).is_some(),
        };
        if value.is_converted() {
            continue;
        }
        let is_in = |holder: &FieldPath| {
            words(parent).chain(words(before)).any(|(_, word)| same_name(word, holder.leaf()))
        };
        let is_here = |field: &FieldPath| same_name(field.leaf(), name.as_str()) && is_in(&field.parent());
        let list = changes.iter().find(|change| change.reshape().is_some() && is_in(change.old));
        let checks_here: Vec<_> = stale_checks.iter().filter(|check| is_here(check.path)).collect();
        let findings = match (changes.iter().find(|change| is_here(change.old)), list) {
            (Some(change), _) => field(context, kind, *change, &value),
            _ if !checks_here.is_empty() => {
                checks_here.iter().find_map(|check| stale_value(check, &value)).into_iter().collect()
            }
            (None, Some(list)) if !holder_is_reported && found.is_empty() => {
                member(context, kind, *list, name.as_str(), &value)
            }
            _ if with_holders => computed_holder(context, kind, name.as_str(), &value).into_iter().collect(),
            _ => Vec::new(),
        };
        found.extend(findings.into_iter().map(|finding| (name.range(), finding)));
    }
    found
}

/// Checks whether the key still has an old value. Tries each value that the text may have, and then null.
fn stale_value(check: &StaleValueCheck<'_>, value: &ValueText<'_>) -> Option<Finding> {
    let at = paths::location(&first_entries(check.path.segments()));
    let mut values = value.possible_values().into_iter().chain([Value::Null]);
    values.find_map(|value| check.judge(at.clone(), &value))
}

/// The findings from converting an object that has only `literal` at `path`.
fn probe(context: &Context<'_>, kind: &Kind, path: &[Part], literal: Value) -> Vec<Finding> {
    managed::probe(context, kind, path, literal).1.into_iter().map(|remark| remark.finding).collect()
}

/// The findings for a key that names the changed field itself.
fn field(context: &Context<'_>, kind: &Kind, change: FieldChange<'_>, value: &ValueText<'_>) -> Vec<Finding> {
    let field = change.old;
    let path = first_entries(field.segments());
    let Some(effect) = effect::of(context.pack, kind, &path) else { return Vec::new() };
    match (change.reshape(), value.literal()) {
        _ if effect.is_cosmetic() => Vec::new(),
        // The value already has the new structure. `member` checks its keys separately.
        (Some(reshape), _) if reshape.was == OldShape::Map && value.has_form(reshape.becomes) => Vec::new(),
        (Some(reshape), _) if reshape.was == OldShape::List || !value.is_computed() => {
            let members = reshape
                .shape
                .members
                .iter()
                .map(|(name, member)| format!("{name}: <{}>", effect::describe(member)));
            let (open, close) = if reshape.becomes == Form::List { ("[{", "}]") } else { ("{", "}") };
            let fix = format!("Write `{}: {open}{}{close}`.", field.leaf(), join(members));
            let message = format!("{field} is written differently: {}.", change.rule.why);
            vec![Finding { message, fix, ..effect.refusal(Location::default()) }]
        }
        (_, Some(literal)) => probe(context, kind, &path, literal),
        (_, None) => without_transform(context, &effect, Location::default()).into_iter().collect(),
    }
}

/// Reports a holder whose value is computed, because that value may contain any old form.
fn computed_holder(context: &Context<'_>, kind: &Kind, name: &str, value: &ValueText<'_>) -> Option<Finding> {
    let in_spec = context.pack.fields_of(kind).filter(|change| change.section != Section::Observed);
    let steps = in_spec.map(|change| change.old.segments()).find_map(|steps| {
        Some(&steps[..=steps.iter().position(|step| *step == Segment::Key(name.to_owned()))?])
    })?;
    let effect = effect::of(context.pack, kind, &first_entries(steps))?;
    if !matches!(effect.impact, Impact::Holds) || !value.is_computed() {
        return None;
    }
    context.unchecked(Location::default(), effect.message(), CHECK_RENDERED)
}

/// The findings for a member of a reshaped field. The member may still have its old name or type.
fn member(
    context: &Context<'_>,
    kind: &Kind,
    list: FieldChange<'_>,
    name: &str,
    value: &ValueText<'_>,
) -> Vec<Finding> {
    let Some(reshape) = list.reshape() else { return Vec::new() };
    let at = reshape.entry_at(&list.old.anchor()).key(name);
    match (effect::of(context.pack, kind, at.parts()), value.literal()) {
        (Some(effect), _) if effect.moves() => vec![effect.refusal(at)],
        (_, Some(literal)) => probe(context, kind, at.parts(), literal),
        (_, None) => Vec::new(),
    }
}

/// Turns a field pattern into a concrete path, with index 0 for each list.
pub fn first_entries(steps: &[Segment]) -> Vec<Part> {
    let part = |step: &Segment| match step {
        Segment::Key(name) => paths::key(name),
        Segment::Each => Part::Index(0),
    };
    steps.iter().map(part).collect()
}
