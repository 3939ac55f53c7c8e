//! Applies a `reshape` rule: converts a field to one object with typed members (keys), and back. The rule's `Shape`
//! lists the members. The new object is in a list of one if the CRD says so. The old form is one of these two:
//! - a map of strings: `{day_of_week: "1"}` -> `[{dayOfWeek: 1}]`
//! - a list of one object, with words for numbers: `[{dayOfWeek: monday}]` -> `[{dayOfWeek: 1}]`
//!
//! Each edit or problem is reported as a finding (a message to the user). A value that cannot be converted is an error.
//! If the cluster already stores that value, it is also parked: removed from the object and saved in our `kept`
//! annotation, because one object that the provider cannot decode stops the whole provider. A value that is parked
//! from status gets only a warning.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};

use super::block::{in_form, reason_for_form, replace_value, without_list_of_one, write_in_form};
use super::members::{self, Entry, ParsedMembers, Problem, ValueLimits};
use super::shape::{Decision, MemberType, Shape};
use super::{Converter, Pass, SchemaEffect};
use crate::base::names::{ACCEPT, KEPT};
use crate::base::{Location, escaped_scalar, inline_or_hidden, is_sensitive, join};
use crate::change::JsonType;
use crate::findings::{Finding, Severity, Topic};

#[derive(Clone, Debug)]
pub struct Reshape {
    pub was: OldShape,
    pub shape: Arc<Shape>,
    /// `List` or `Object`. A cluster's own schema overrides it.
    pub becomes: JsonType,
}

impl Reshape {
    /// The location of the object that holds the members, once the field at `at` is converted.
    pub fn members_location(&self, at: &Location) -> Location {
        if self.becomes == JsonType::List { at.index(0) } else { at.clone() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub enum OldShape {
    /// A map of strings.
    Map,
    /// Already a list of one object, with names where numbers go now.
    List,
}

impl Converter for Reshape {
    fn forward(&self, pass: &mut Pass<'_>) {
        // The field is never inside a list, so it has at most one value.
        let Some((at, old)) = pass.field_values().pop() else { return };
        let form = pass.form_in_crd.unwrap_or(self.becomes);
        let has_right_form = form.matches_value(&old);
        let is_empty_list = old.as_array().is_some_and(Vec::is_empty);
        if old.is_null() || (is_empty_list && has_right_form) {
            return;
        }
        // A stored value whose members are already converted only gains or loses its list. Its members' ranges and
        // allowed values are not checked.
        let is_stored_with_new_members =
            self.was == OldShape::Map && has_new_members(&self.shape, &old) && pass.is_already_stored(&old);
        if is_stored_with_new_members && has_right_form {
            return;
        }
        if is_stored_with_new_members && let Ok(entry) = members::sole_entry(&old) {
            let note = write_in_form(pass, at, entry, form);
            pass.add_finding(&old, note);
        } else {
            self.convert_members(pass, at, &old, form);
        }
    }

    fn backward(&self, pass: &mut Pass<'_>) {
        let Some((at, current)) = pass.field_values().pop() else { return };
        match self.convert_to_old_form(pass, &current) {
            Ok(Some(old)) if old == current => {}
            Ok(old) => {
                let note = replace_value(pass, at, old, "the installed provider has the earlier form");
                pass.add_finding(&current, note);
            }
            Err(problem) => report_inconvertible(pass, &current, parse_error(pass, at, &problem)),
        }
    }

    fn schema_effect(&self) -> SchemaEffect<'_> {
        match self.was {
            OldShape::Map => SchemaEffect::Type { from: JsonType::Map, to: self.becomes },
            OldShape::List => SchemaEffect::Members,
        }
    }

    fn keeps_old_value(&self, pass: &Pass<'_>) -> bool {
        // Status needs no copy for a rollback, because the provider observes it again.
        let is_lossy_upgrade_of_spec = pass.is_upgrade() && pass.lossy && !pass.source_path().in_status();
        pass.parked || is_lossy_upgrade_of_spec
    }
}

impl Reshape {
    /// Gives the members of `old` their new names and types. Gives up if one is invalid, or needs a decision (a lossy
    /// substitution, such as `weekly` for `monthly`) that the user has not accepted.
    fn convert_members(&self, pass: &mut Pass<'_>, at: Location, old: &Value, form: JsonType) {
        let parsed = match self.parse_members(pass, old) {
            Ok(parsed) => parsed,
            Err(problem) => return report_inconvertible(pass, old, parse_error(pass, at, &problem)),
        };
        match parsed.decisions.iter().find(|decision| !(pass.accepts)(&decision.id)) {
            None => self.write_members(pass, &at, old, &parsed, form),
            Some(decision) => report_inconvertible(pass, old, unaccepted_decision_error(at, decision)),
        }
    }

    fn parse_members(&self, pass: &Pass<'_>, old: &Value) -> Result<ParsedMembers<'_>, Problem> {
        let entry = match members::sole_entry(old)? {
            Some(entry) => without_overridden_keys(pass, &self.shape, entry),
            None => Entry::new(),
        };
        let limits =
            if pass.source_path().in_status() { ValueLimits::Ignored } else { ValueLimits::Enforced };
        members::parse(&self.shape, &entry, pass.keys_in_crd, limits)
    }

    /// Replaces `old` by the parsed members. A value without members is removed, unless it is a list and stays one.
    fn write_members(
        &self,
        pass: &mut Pass<'_>,
        at: &Location,
        old: &Value,
        parsed: &ParsedMembers<'_>,
        form: JsonType,
    ) {
        let stays_a_list = old.is_array() && form == JsonType::List;
        let is_removed = parsed.entry.is_empty() && !stays_a_list;
        let new = if is_removed { None } else { Some(in_form(form, &parsed.entry)) };
        if new.as_ref() == Some(old) {
            return;
        }
        // The original spelling is gone. See `keeps_old_value`.
        pass.lossy = true;
        let rule = pass.change.rule;
        let note = replace_value(pass, at.clone(), new, self.reason_for_message(old, form, &rule.why));
        pass.add_finding(old, note);
        for warning in member_warnings(pass, &self.shape, at, parsed) {
            pass.add_finding(old, warning);
        }
    }

    /// The reason to give for converting `old` to `form`. That is `rule_reason`, unless a more exact one applies.
    fn reason_for_message<'a>(&self, old: &Value, form: JsonType, rule_reason: &'a str) -> &'a str {
        match self.was {
            OldShape::Map if old.is_array() && form == JsonType::List => "its members are typed",
            OldShape::Map if form == JsonType::Object => reason_for_form(form),
            _ => rule_reason,
        }
    }

    /// Converts `current` to the form that the old release has. None if `current` is null or an empty list.
    fn convert_to_old_form(&self, pass: &Pass<'_>, current: &Value) -> Result<Option<Value>, Problem> {
        let Some(entry) = members::sole_entry(current)? else { return Ok(None) };
        let shape = &*self.shape;
        let typed_entry =
            members::parse(shape, &without_overridden_keys(pass, shape, entry), &[], ValueLimits::Ignored)
                .map(|parsed| parsed.entry);
        // An object is already the old map if it has only strings, or if it does not parse as the new shape.
        let is_old_map =
            current.is_object() && (typed_entry.is_err() || entry.values().all(Value::is_string));
        let old = match self.was {
            // The old schema took any key, so only the values' type matters.
            OldShape::Map if is_old_map => to_string_map(entry)?,
            OldShape::Map => to_string_map(&with_old_keys(shape, typed_entry?))?,
            OldShape::List => {
                let old_entry = with_words_for_numbers(shape, typed_entry?);
                json!([old_entry])
            }
        };
        Ok(Some(old))
    }
}

/// `entry` without the stored keys that this write overrides under another spelling. `kubectl apply` merges a
/// manifest's `day_of_week: "2"` into the stored `dayOfWeek: 1`, so that the write has both.
/// The unchanged `dayOfWeek` is left out.
fn without_overridden_keys(pass: &Pass<'_>, shape: &Shape, entry: &Entry) -> Entry {
    let stored_entry = pass
        .stored
        .and_then(|stored| pass.source_path().location_before_list().get(stored))
        .map(without_list_of_one);
    let equals_stored = |key: &str| stored_entry.is_some_and(|stored| stored.get(key) == entry.get(key));
    let mut remaining = Entry::new();
    for (key, value) in entry {
        let is_overridden = equals_stored(key)
            && entry.keys().any(|other| is_same_member(shape, key, other) && !equals_stored(other));
        if !is_overridden {
            remaining.insert(key.clone(), value.clone());
        }
    }
    remaining
}

/// Whether both keys name the same member of `shape`, by its old key or by its new one.
fn is_same_member(shape: &Shape, key: &str, other_key: &str) -> bool {
    match (shape.member(key), shape.member(other_key)) {
        (Some((name, _)), Some((other_name, _))) => name == other_name,
        _ => false,
    }
}

/// Reports `finding`. If the cluster already stores the value, also parks it: the engine saves it on seeing `parked`.
fn report_inconvertible(pass: &mut Pass<'_>, value: &Value, mut finding: Finding) {
    if pass.is_already_stored(value) {
        finding.path.remove(pass.object);
        pass.parked = true;
        finding.message = format!("{} The stored value is kept in the annotation {KEPT}.", finding.message);
        if pass.source_path().in_status() {
            finding.severity = Severity::Warning;
            "Nothing to do: the provider observes it again.".clone_into(&mut finding.fix);
        }
    }
    pass.add_finding(value, finding);
}

/// The error for a value that does not parse. A problem may quote the value, so a sensitive field gets no details.
fn parse_error(pass: &Pass<'_>, at: Location, problem: &Problem) -> Finding {
    let what = if pass.is_sensitive() { "cannot be converted" } else { &problem.what };
    let message = format!("{at} {what}.");
    pass.new_finding(Severity::Error, at, message, &problem.fix)
}

fn unaccepted_decision_error(at: Location, decision: &Decision) -> Finding {
    let Decision { id, why, member, value, becomes, .. } = decision;
    let message = format!("{at} is {value}: {why}.");
    let fix = format!(
        "Write `{member}: {becomes}`, or accept that change with `--accept {id}` (in a cluster, the annotation \
         `{ACCEPT}: {id}`)."
    );
    Finding::error(id, at, message, fix)
}

/// Warns of accepted lossy substitutions, of dropped keys, and of missing members.
fn member_warnings(
    pass: &Pass<'_>,
    shape: &Shape,
    at: &Location,
    members: &ParsedMembers<'_>,
) -> Vec<Finding> {
    let rule_id = &pass.change.rule.id;
    let mut findings = Vec::new();
    for Decision { id, member, value, becomes, .. } in members.decisions.iter().copied() {
        let message = format!("{at} goes from {value} to {becomes}, as accepted.");
        let fix = format!("Write `{member}: {becomes}`.");
        findings.push(Finding::new(Severity::Warning, id, at.clone(), message, fix));
    }
    for key in &members.dropped_keys {
        let message = format!("{at} has {key}, which no longer exists.");
        let fix = format!("Delete `{key}`.");
        findings.push(Finding::new(Severity::Warning, rule_id, at.clone(), message, fix));
    }
    let missing_names = join(shape.members.keys().filter(|name| !members.entry.contains_key(*name)));
    let is_incomplete = !members.entry.is_empty() && !missing_names.is_empty();
    if is_incomplete
        && !pass.source_path().in_status()
        && let Some(risk) = &shape.when_incomplete
    {
        let message = format!("{at} is incomplete: {risk}.");
        let fix = format!("Add {missing_names}.");
        findings.push(
            Finding::new(Severity::Warning, rule_id, at.clone(), message, fix)
                .with_topic(Topic::MissingMembers),
        );
    }
    findings
}

/// Whether the members have their new names and types. A plain object must also hold a number, because one with
/// only strings may be the old map.
fn has_new_members(shape: &Shape, value: &Value) -> bool {
    match value {
        Value::Array(entries) => entries.iter().all(|entry| entry_has_new_members(shape, entry)),
        Value::Object(members) => {
            entry_has_new_members(shape, value) && members.values().any(Value::is_number)
        }
        _ => false,
    }
}

/// Whether `entry` is an object in which each member that `shape` knows has its new name and type.
fn entry_has_new_members(shape: &Shape, entry: &Value) -> bool {
    let Some(members) = entry.as_object() else { return false };
    members.iter().all(|(key, value)| match shape.members.get(key).map(|member| member.value_type) {
        Some(MemberType::Number) => value.is_number(),
        Some(MemberType::String) => value.is_string(),
        // The key is no new name. An unknown key passes, and a member's old key does not.
        None => shape.member(key).is_none(),
    })
}

/// Converts `entry` to a map of strings, without its nulls. Fails if a member is a list or an object.
fn to_string_map(entry: &Entry) -> Result<Value, Problem> {
    let mut map = Entry::new();
    for (key, value) in entry {
        let text = match value {
            Value::Null => continue,
            Value::String(text) => text.clone(),
            Value::Number(_) | Value::Bool(_) => value.to_string(),
            Value::Array(_) | Value::Object(_) => {
                let shown_value = inline_or_hidden(is_sensitive(key), value);
                return Err(Problem {
                    what: format!("has `{}: {shown_value}`, which is not a string", escaped_scalar(key)),
                    fix: "Write a map of strings.".to_owned(),
                });
            }
        };
        map.insert(key.clone(), Value::String(text));
    }
    Ok(Value::Object(map))
}

/// Gives each member the key that the old release uses, such as `day_of_week` for `dayOfWeek`.
fn with_old_keys(shape: &Shape, entry: Entry) -> Entry {
    entry
        .into_iter()
        .map(|(name, value)| (shape.members[&name].old_key.clone().unwrap_or(name), value))
        .collect()
}

/// Replaces numbers by the words that the old release uses, such as `1` by `monday`.
fn with_words_for_numbers(shape: &Shape, mut entry: Entry) -> Entry {
    for (key, value) in &mut entry {
        if let Some((name, _)) = shape.members[key].names.iter().find(|(_, number)| *value == **number) {
            *value = name.clone().into();
        }
    }
    entry
}
