//! A value that becomes a list of one object with typed members, and the inverse.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};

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
        let shape = &*self.shape;
        if self.was == OldShape::Map && decodes_as_list(shape, &old) && pass.is_stored(&old) {
            return;
        }
        let limits = if pass.path().in_status() { Limits::Ignored } else { Limits::Enforced };
        let extra = pass.schema_members;
        let members = match members::sole_entry(&old) {
            Ok(None) => return,
            Ok(Some(entry)) => members::read(shape, entry, extra, limits),
            Err(problem) => Err(problem),
        };
        let members = match members {
            Ok(members) => members,
            Err(problem) => return report_inconvertible(pass, &old, invalid(pass, at, &problem)),
        };
        if let Some(decision) = members.decisions.iter().find(|decision| !(pass.accepts)(&decision.id)) {
            return report_inconvertible(pass, &old, undecided(at, decision));
        }
        let new = (old.is_array() || !members.entry.is_empty()).then(|| vec![members.entry.clone()].into());
        if new.as_ref() != Some(&old) {
            let why = if old.is_array() && self.was == OldShape::Map {
                "its members are typed"
            } else {
                &pass.change.rule.why
            };
            rewrite(pass, &at, &old, new, why);
            for finding in warnings(pass, shape, &at, &members) {
                pass.report(&old, finding);
            }
        }
    }

    fn backward(&self, pass: &mut Pass<'_>) {
        let Some((at, current)) = pass.matches().pop() else { return };
        let shape = &*self.shape;
        let earlier = members::sole_entry(&current).and_then(|entry| match (entry, self.was) {
            (None, _) => Ok(None),
            // The old schema took any key, so only the values' type matters.
            (Some(entry), OldShape::Map) if current.is_object() => string_map(entry).map(Some),
            (Some(entry), was) => {
                let members = members::read(shape, entry, &[], Limits::Ignored)?.entry;
                match was {
                    OldShape::Map => string_map(&with_old_keys(shape, members)).map(Some),
                    OldShape::List => Ok(Some(json!([with_names(shape, members)]))),
                }
            }
        });
        match earlier {
            Ok(earlier) if earlier.as_ref() == Some(&current) => {}
            Ok(earlier) => {
                rewrite(pass, &at, &current, earlier, "the installed provider has the earlier form");
            }
            Err(problem) => report_inconvertible(pass, &current, invalid(pass, at, &problem)),
        }
    }

    fn schema_effect(&self) -> SchemaEffect<'_> {
        match self.was {
            OldShape::Map => SchemaEffect::Type { from: Form::Map, to: Form::List },
            OldShape::List => SchemaEffect::Members,
        }
    }

    fn keeps_old_value(&self, pass: &Pass<'_>) -> bool {
        pass.parked || (pass.side == Side::After && !pass.path().in_status())
    }
}

fn rewrite(pass: &mut Pass<'_>, at: &Location, old: &Value, new: Option<Value>, why: &str) {
    let key = pass.path().leaf();
    let fix = match &new {
        Some(new) => format!("Write `{key}: {}`.", pass.show(new)),
        None => format!("Delete the empty `{key}`."),
    };
    at.assign(pass.object, new);
    let message = format!("{at} is written differently: {why}.");
    pass.report(old, pass.finding(Severity::Note, at.clone(), message, fix));
}

/// Also parks the value if it is stored: one object that the provider fails to decode stops the provider.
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

fn decodes_as_list(shape: &Shape, value: &Value) -> bool {
    let member_decodes =
        |(key, value): (&String, &Value)| match shape.members.get(key).map(|member| member.value_type) {
            Some(MemberType::Number) => value.is_number(),
            Some(MemberType::String) => value.is_string(),
            None => shape.member(key).is_none(),
        };
    let entry_decodes =
        |entry: &Value| entry.as_object().is_some_and(|entry| entry.iter().all(member_decodes));
    value.as_array().is_some_and(|entries| entries.iter().all(entry_decodes))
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

fn with_names(shape: &Shape, mut entry: Entry) -> Entry {
    for (key, value) in &mut entry {
        if let Some((name, _)) = shape.members[key].names.iter().find(|(_, number)| *value == **number) {
            *value = name.clone().into();
        }
    }
    entry
}
