//! Handles variables: values that another tool fills in later, such as `${NAME}` or an HCL expression.
//! The engine cannot convert a variable, so each is checked by its path and hidden from the engine.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::context::Context;
use super::effect::{self, Effect, Impact, overlaps};
use super::paths::{self, is_list_entry};
use crate::base::{Location, inline_or_hidden, is_sensitive_at};
use crate::change::FieldChange;
use crate::engine;
use crate::findings::{Finding, Severity};
use crate::rules::Kind;
use crate::syntax::{MARKER, is_variable, pattern};

/// `${NAME:=value}`, as Flux and the shell write it.
static WITH_DEFAULT: LazyLock<Regex> = LazyLock::new(|| pattern(r#"\$\{\w+:?[=-]"?([^}"]*)"?\}"#));

/// The placeholder value for an HCL expression.
pub fn expression(code: &str) -> Value {
    format!("${{{code}}}").into()
}

pub fn as_expression(text: &str) -> Option<&str> {
    text.strip_prefix("${")?.strip_suffix('}')
}

fn has_variables(value: &Value) -> bool {
    match value {
        Value::String(text) => is_variable(text),
        Value::Array(items) => items.iter().any(has_variables),
        Value::Object(members) => members.values().any(has_variables),
        _ => false,
    }
}

/// The value of the text when no variable is set.
fn default_of(text: &str) -> Option<Value> {
    let written = MARKER.replace(text, "");
    let filled = WITH_DEFAULT.replace_all(&written, "$1");
    (!filled.is_empty() && !is_variable(&filled)).then(|| filled.as_ref().into())
}

/// The variables that are taken out of an object while the engine runs, and the findings about them.
#[derive(Default)]
pub struct SetAside {
    pub findings: Vec<Finding>,
    pub values: Vec<(Location, Value)>,
    /// The object with each variable replaced by its default, where it has one. None if there are no variables.
    pub with_defaults: Option<Value>,
}

/// Checks each variable, and removes from `object` those that the engine would read as invalid values.
pub fn set_aside(context: &Context<'_>, kind: &Kind, object: &mut Value) -> SetAside {
    if !has_variables(object) {
        return SetAside::default();
    }
    let (written, mut with_defaults) = (object.clone(), object.clone());
    let mut aside = SetAside::default();
    let strings = paths::strings(&written, &Location::default());
    for (at, text) in strings.into_iter().filter(|(_, text)| is_variable(text)) {
        if let Some(default) = default_of(text) {
            at.set(&mut with_defaults, default);
        }
        match effect::of(context.pack, kind, at.parts()) {
            // Let the engine delete an HCL expression with its field. Other variables are also defined elsewhere.
            Some(effect) if context.in_hcl && matches!(effect.impact, Impact::Removed(_)) => continue,
            // Only a parent field gains or loses a list, and the engine moves the value with that parent.
            Some(Effect { impact: Impact::Moved, change, .. }) if change.changes_type() => continue,
            Some(effect) if effect.is_cosmetic() => {
                aside.findings.push(effect.finding(Severity::Warning, at, effect.advice()));
                continue;
            }
            Some(effect) => aside.findings.extend(finding_for_variable(context, kind, &effect, &at, text)),
            None => {}
        }
        let reads_value = |change: FieldChange<'_>| {
            let is_inside =
                change.old.segments().len() <= at.parts().len() && overlaps(change.old, at.parts());
            is_inside && change.conversion.converter().reads_value()
        };
        if context.pack.fields_of(kind).any(reads_value) {
            let to_remove = if at.parts().last().is_some_and(is_list_entry) { at.parent() } else { at };
            aside.values.extend(to_remove.remove(object).map(|value| (to_remove, value)));
        }
    }
    SetAside { with_defaults: Some(with_defaults), ..aside }
}

/// The finding for a variable in a field that a rule changes. If the field is removed or moved, or the variable's
/// default has the old form, the error cannot be accepted. Otherwise the user can accept it as `unchecked-value`.
fn finding_for_variable(
    context: &Context<'_>,
    kind: &Kind,
    effect: &Effect<'_>,
    at: &Location,
    text: &str,
) -> Option<Finding> {
    let shown = |text: &str| inline_or_hidden(is_sensitive_at(at), &text.into());
    let origin = match as_expression(text) {
        Some(code) if context.in_hcl => format!("computed by {}", shown(code)),
        _ => format!("a variable, {}", shown(text)),
    };
    let message = format!("{} Its value is {origin}.", effect.message());
    let is_gone = matches!(effect.impact, Impact::Removed(_) | Impact::Dropped(_) | Impact::Unknown(_));
    let fix = match effect.impact {
        _ if context.in_hcl || is_gone => effect.advice(),
        Impact::Moved | Impact::Holds => effect.advice(),
        _ => format!("{} From now on the variable must hold that form, wherever it is set.", effect.advice()),
    };
    let is_old = |default: Value| {
        let object = paths::of_kind(kind, at.parts(), default);
        let findings = engine::convert(context.pack, &object, &context.accepted).findings;
        findings
            .iter()
            .any(|finding| !finding.path.parts().is_empty() && at.parts().starts_with(finding.path.parts()))
    };
    if is_gone || effect.moves() || default_of(text).is_some_and(is_old) {
        return Some(Finding { message, fix, ..effect.refusal(at.clone()) });
    }
    context.unchecked(at.clone(), message, &fix)
}
