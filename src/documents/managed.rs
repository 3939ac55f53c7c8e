//! Runs the engine on objects that are only partly known.

use serde_json::Value;

use super::effect::{self, Impact, overlaps};
use super::paths::{self, is_list_entry, key};
use super::{Context, Remark};
use crate::base::{FieldPath, Location, Object, Part, inline_str};
use crate::engine::{self, Finding, Severity, Topic};
use crate::rules::{Footprint, Kind, Rule, Values};

const MISSPELLED_KIND: &str = "misspelled-kind";

/// Stands in a value for an expression, which the engine cannot judge.
pub fn expression(source: &str) -> Value {
    format!("${{{source}}}").into()
}

pub fn as_expression(text: &str) -> Option<&str> {
    text.strip_prefix("${")?.strip_suffix('}')
}

pub fn convert(context: &Context<'_>, kind: &Kind, object: &mut Value) -> Vec<Remark> {
    let (mut findings, set_aside) = if context.has_expressions {
        set_expressions_aside(context, kind, object)
    } else {
        Default::default()
    };
    let conversion = engine::convert(context.pack, object, &context.accepted);
    findings.extend(conversion.findings);
    *object = conversion.object;
    let mut remarks = findings.into_iter().map(Remark::from).collect();
    let supplied: Vec<_> = set_aside.iter().map(|(at, _)| at.parts().to_vec()).collect();
    forgive_supplied(context, kind, object, &supplied, &mut remarks);
    for (at, value) in set_aside {
        at.set(object, value);
    }
    remarks
}

/// No rule matches a kind such as `Mysql`, which must not pass for a clean one.
pub fn misspelled_kind(context: &Context<'_>, object: &Value) -> Option<Finding> {
    let written = object.kind().trim_matches(|c: char| !c.is_alphanumeric());
    let is_meant = |kind: &&Kind| kind.group == object.group() && kind.name.eq_ignore_ascii_case(written);
    let Some(meant) = context.pack.kinds().find(is_meant) else {
        return context.unknown_kind(object.group(), object.kind());
    };
    let message = format!("{} has no kind {}.", meant.group, inline_str(object.kind()));
    let fix = format!("Write `kind: {}`, and run again.", meant.name);
    Some(Finding::error(MISSPELLED_KIND, Location::from_keys(&["kind"]), message, fix))
}

/// Takes out the expressions that the engine would read as bad values, and judges each by its path.
fn set_expressions_aside(
    context: &Context<'_>,
    kind: &Kind,
    object: &mut Value,
) -> (Vec<Finding>, Vec<(Location, Value)>) {
    let strings = paths::strings(object, &Location::default()).into_iter();
    let expressions: Vec<_> =
        strings.filter_map(|(at, text)| Some((at, inline_str(as_expression(text)?)))).collect();
    let (mut findings, mut set_aside) = (Vec::new(), Vec::new());
    for (at, source) in expressions {
        match effect::of(context.pack, kind, at.parts()) {
            Some(effect) if matches!(effect.impact, Impact::Removed(_)) => continue,
            Some(effect) if effect.is_cosmetic() => {
                findings.push(effect.finding(Severity::Warning, at, effect.advice()));
                continue;
            }
            Some(effect) => {
                let message = format!("{} Its value is computed by {source}.", effect.message());
                if effect.moves() || matches!(effect.impact, Impact::Dropped(_) | Impact::Unknown(_)) {
                    findings.push(Finding { message, ..effect.refusal(at.clone()) });
                } else {
                    findings.extend(context.unchecked(at.clone(), message, &effect.advice()));
                }
            }
            None => {}
        }
        let is_read = |rule: &Rule| {
            let reaches =
                |field: &FieldPath| field.segments().len() <= at.parts().len() && overlaps(field, at.parts());
            !matches!(rule.action.footprint(), Footprint::Values(Values::Filled(_)))
                && rule.paths.iter().any(|(_, field)| reaches(field))
        };
        if context.pack.rules_for(kind).any(is_read) {
            let whole = if at.parts().last().is_some_and(is_list_entry) { at.parent() } else { at };
            set_aside.extend(whole.remove(object).map(|value| (whole, value)));
        }
    }
    (findings, set_aside)
}

/// Drops the warnings about missing members that patches or expressions fill in at `supplied`.
pub fn forgive_supplied(
    context: &Context<'_>,
    kind: &Kind,
    converted: &Value,
    supplied: &[Vec<Part>],
    remarks: &mut Vec<Remark>,
) {
    for rule in context.pack.rules_for(kind) {
        let Some(shape) = rule.action.reshaped().map(|reshape| context.pack.shape(reshape)) else { continue };
        for (_, field) in &rule.paths {
            let has = |name: &String| {
                let at = field.anchor().index(0).key(name);
                at.get(converted).is_some() || supplied.iter().any(|path| path.ends_with(at.parts()))
            };
            if shape.members.keys().all(has) {
                let is_about_it = |finding: &Finding| finding.path.parts().ends_with(field.anchor().parts());
                remarks.retain(|remark| {
                    !(is_about_it(&remark.finding) && remark.finding.topic == Topic::Incomplete)
                });
            }
        }
    }
}

/// Converts an object that holds nothing but `value` at `path`. Findings about the kind are left out,
/// as are those about what such an object lacks.
pub fn probe(context: &Context<'_>, kind: &Kind, path: &[Part], value: Value) -> (Value, Vec<Finding>) {
    let mut object = paths::nest(path, value);
    if !object.is_object() {
        return (object, Vec::new());
    }
    object["apiVersion"] = kind.api_version().into();
    object["kind"] = kind.name.clone().into();
    let mut conversion = engine::convert(context.pack, &object, &context.accepted);
    conversion.findings.retain(|finding| {
        finding.path.parts() != [key("kind")]
            && finding.path.parts() != [key("apiVersion")]
            && finding.topic != Topic::NoIdentity
            && finding.topic != Topic::Incomplete
    });
    (conversion.object, conversion.findings)
}

/// What `value` becomes at the end of an effect's path, or the finding that stops it.
pub fn convert_value(
    context: &Context<'_>,
    kind: &Kind,
    path: &[Part],
    value: &Value,
) -> Result<Value, Finding> {
    let (object, findings) = probe(context, kind, path, value.clone());
    if let Some(error) = findings.into_iter().find(Finding::is_error) {
        return Err(error);
    }
    let new_path =
        effect::of(context.pack, kind, path).map_or_else(|| path.to_vec(), |effect| effect.new_path);
    Ok(Some(paths::unnest(&new_path, &object)).filter(|new| !new.is_null()).unwrap_or(value).clone())
}
