//! Converts a map of strings, or a list of one object, to one object with typed members (keys), and back. The new
//! object is in a list if the CRD says so. A stored value that cannot be converted is parked: moved to the `kept`
//! annotation, so that the provider can still decode the object.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};

use super::block::{rewrap, rewrite, unwrapped, why_wrapped, wrapped};
use super::members::{self, Entry, Limits, Members, Problem};
use super::shape::{Decision, MemberType, Shape};
use super::{Converter, Pass, SchemaEffect};
use crate::base::names::{ACCEPT, KEPT};
use crate::base::{Location, inline_or_hidden, inline_str, is_sensitive, join};
use crate::change::{Form, Side};
use crate::findings::{Finding, Severity, Topic};

#[derive(Clone, Debug)]
pub struct Reshape {
    pub was: OldShape,
    pub shape: Arc<Shape>,
    /// `List` or `Object`. A cluster's own schema overrides it.
    pub becomes: Form,
}

impl Reshape {
    /// The location of the object that holds the members, once the field at `at` is converted.
    pub fn entry_at(&self, at: &Location) -> Location {
        if self.becomes == Form::List { at.index(0) } else { at.clone() }
    }

    /// Handles a stored value whose members are already typed: only adds or removes the list around it, and checks
    /// no limits. Returns false, and does nothing, for any other value.
    fn rewrap_stored(&self, pass: &mut Pass<'_>, at: &Location, old: &Value, form: Form) -> bool {
        if self.was == OldShape::List || !is_typed(&self.shape, old) || !pass.is_stored(old) {
            return false;
        }
        if form.takes(old) {
            return true;
        }
        let Ok(entry) = members::sole_entry(old) else { return false };
        let finding = rewrap(pass, at.clone(), entry.map(|entry| wrapped(form, entry)), form);
        pass.report(old, finding);
        true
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
        let Some((at, old)) = pass.matches().pop() else { return };
        let (shape, form) = (&*self.shape, pass.form.unwrap_or(self.becomes));
        if self.rewrap_stored(pass, &at, &old, form) {
            return;
        }
        // Parse the members. An invalid member, or a lossy substitution that is not accepted, ends the conversion.
        let limits = if pass.path().in_status() { Limits::Ignored } else { Limits::Enforced };
        let members = match members::sole_entry(&old) {
            Ok(None) if old.is_null() || form.takes(&old) => return,
            Ok(entry) => {
                let written = entry.map(|entry| as_written(pass, shape, entry)).unwrap_or_default();
                members::read(shape, &written, pass.schema_members, limits)
            }
            Err(problem) => Err(problem),
        };
        let members = match members {
            Ok(members) => members,
            Err(problem) => return report_inconvertible(pass, &old, invalid(pass, at, &problem)),
        };
        if let Some(decision) = members.decisions.iter().find(|decision| !(pass.accepts)(&decision.id)) {
            return report_inconvertible(pass, &old, undecided(at, decision));
        }
        // A value without members is removed, unless it is a list and stays one.
        let is_empty = members.entry.is_empty() && !(old.is_array() && form == Form::List);
        let new = (!is_empty).then(|| wrapped(form, &members.entry));
        if new.as_ref() == Some(&old) {
            return;
        }
        let why = match self.was {
            OldShape::Map if old.is_array() && form == Form::List => "its members are typed",
            OldShape::Map if form == Form::Object => why_wrapped(form),
            _ => &pass.change.rule.why,
        };
        pass.lossy = true;
        let note = rewrite(pass, at.clone(), new, why);
        for finding in [note].into_iter().chain(warnings(pass, shape, &at, &members)) {
            pass.report(&old, finding);
        }
    }

    fn backward(&self, pass: &mut Pass<'_>) {
        let Some((at, current)) = pass.matches().pop() else { return };
        let shape = &*self.shape;
        let earlier = members::sole_entry(&current).and_then(|entry| {
            let Some(entry) = entry else { return Ok(None) };
            let read = members::read(shape, &as_written(pass, shape, entry), &[], Limits::Ignored);
            // An object is already the old map if it has only strings, or if it does not parse as the new shape.
            let is_old_map = current.is_object() && (read.is_err() || entry.values().all(Value::is_string));
            match self.was {
                // The old schema took any key, so only the values' type matters.
                OldShape::Map if is_old_map => string_map(entry).map(Some),
                OldShape::Map => string_map(&with_old_keys(shape, read?.entry)).map(Some),
                OldShape::List => Ok(Some(json!([with_names(shape, read?.entry)]))),
            }
        });
        match earlier {
            Ok(earlier) if earlier.as_ref() == Some(&current) => {}
            Ok(earlier) => {
                let note = rewrite(pass, at, earlier, "the installed provider has the earlier form");
                pass.report(&current, note);
            }
            Err(problem) => report_inconvertible(pass, &current, invalid(pass, at, &problem)),
        }
    }

    fn schema_effect(&self) -> SchemaEffect<'_> {
        match self.was {
            OldShape::Map => SchemaEffect::Type { from: Form::Map, to: self.becomes },
            OldShape::List => SchemaEffect::Members,
        }
    }

    fn keeps_old_value(&self, pass: &Pass<'_>) -> bool {
        pass.parked || (pass.side == Side::After && pass.lossy && !pass.path().in_status())
    }
}

/// `entry` without the stored members that this write overrides. An apply merges into the stored object, so a new
/// `day_of_week` arrives beside the stored `dayOfWeek`. The stored key is then left out.
fn as_written(pass: &Pass<'_>, shape: &Shape, entry: &Entry) -> Entry {
    let stored = pass.stored.and_then(|stored| pass.path().anchor().get(stored)).map(unwrapped);
    let is_stored = |key: &String| stored.is_some_and(|stored| stored.get(key) == entry.get(key));
    let name = |key: &String| shape.member(key).map(|(name, _)| name);
    let is_superseded = |key: &String| {
        is_stored(key)
            && name(key).is_some()
            && entry.keys().any(|other| name(other) == name(key) && !is_stored(other))
    };
    entry
        .iter()
        .filter(|(key, _)| !is_superseded(key))
        .map(|(key, value)| (key.clone(), value.clone()))
        .collect()
}

/// Reports `finding`, and parks the value if it is stored. One object that fails to decode stops the whole provider.
fn report_inconvertible(pass: &mut Pass<'_>, value: &Value, mut finding: Finding) {
    if pass.is_stored(value) {
        finding.path.remove(pass.object);
        pass.parked = true;
        finding.message = format!("{} The stored value is kept in the annotation {KEPT}.", finding.message);
        if pass.path().in_status() {
            finding.severity = Severity::Warning;
            "Nothing to do: the provider observes it again.".clone_into(&mut finding.fix);
        }
    }
    pass.report(value, finding);
}

fn invalid(pass: &Pass<'_>, at: Location, problem: &Problem) -> Finding {
    let message =
        format!("{at} {}.", if pass.is_sensitive() { "cannot be converted" } else { &problem.what });
    pass.finding(Severity::Error, at, message, &problem.fix)
}

fn undecided(at: Location, decision: &Decision) -> Finding {
    let Decision { id, why, member, value, becomes, .. } = decision;
    let message = format!("{at} is {value}: {why}.");
    let fix = format!(
        "Write `{member}: {becomes}`, or accept that change with `--accept {id}` (in a cluster, the annotation \
         `{ACCEPT}: {id}`)."
    );
    Finding::error(id, at, message, fix)
}

/// Warns of accepted lossy substitutions, of dropped keys, and of missing members.
fn warnings(pass: &Pass<'_>, shape: &Shape, at: &Location, members: &Members<'_>) -> Vec<Finding> {
    let warn = |id: &str, message: String, fix: String| {
        Finding::new(Severity::Warning, id, at.clone(), message, fix)
    };
    let accepted = members.decisions.iter().map(|Decision { id, member, value, becomes, .. }| {
        warn(
            id,
            format!("{at} goes from {value} to {becomes}, as accepted."),
            format!("Write `{member}: {becomes}`."),
        )
    });
    let ignored = members.ignored.iter().map(|key| {
        warn(
            &pass.change.rule.id,
            format!("{at} has {key}, which no longer exists."),
            format!("Delete `{key}`."),
        )
    });
    let missing = join(shape.members.keys().filter(|name| !members.entry.contains_key(*name)));
    let partial = !pass.path().in_status() && !members.entry.is_empty() && !missing.is_empty();
    let risk = if partial { shape.when_incomplete.as_ref() } else { None };
    let incomplete = risk.map(|risk| {
        warn(&pass.change.rule.id, format!("{at} is incomplete: {risk}."), format!("Add {missing}."))
            .on(Topic::Incomplete)
    });
    accepted.chain(ignored).chain(incomplete).collect()
}

/// Whether the members have their new names and types. A plain object must also hold a number, because one with
/// only strings may be the old map.
fn is_typed(shape: &Shape, value: &Value) -> bool {
    let member_decodes =
        |(key, value): (&String, &Value)| match shape.members.get(key).map(|member| member.value_type) {
            Some(MemberType::Number) => value.is_number(),
            Some(MemberType::String) => value.is_string(),
            None => shape.member(key).is_none(),
        };
    let entry_decodes =
        |entry: &Value| entry.as_object().is_some_and(|entry| entry.iter().all(member_decodes));
    match value {
        Value::Array(entries) => entries.iter().all(entry_decodes),
        Value::Object(members) => entry_decodes(value) && members.values().any(Value::is_number),
        _ => false,
    }
}

fn string_map(entry: &Entry) -> Result<Value, Problem> {
    let as_string = |(key, value): (&String, &Value)| match value {
        Value::String(_) => Ok((key.clone(), value.clone())),
        Value::Number(_) | Value::Bool(_) => Ok((key.clone(), value.to_string().into())),
        _ => Err(Problem {
            what: format!(
                "has `{}: {}`, which is not a string",
                inline_str(key),
                inline_or_hidden(is_sensitive(key), value)
            ),
            fix: "Write a map of strings.".to_owned(),
        }),
    };
    entry.iter().filter(|(_, value)| !value.is_null()).map(as_string).collect()
}

fn with_old_keys(shape: &Shape, entry: Entry) -> Entry {
    entry
        .into_iter()
        .map(|(name, value)| (shape.members[&name].old_key.clone().unwrap_or(name), value))
        .collect()
}

/// Replaces numbers by the words that the old release uses, such as `1` by `monday`.
fn with_names(shape: &Shape, mut entry: Entry) -> Entry {
    for (key, value) in &mut entry {
        if let Some((name, _)) = shape.members[key].names.iter().find(|(_, number)| *value == **number) {
            *value = name.clone().into();
        }
    }
    entry
}
