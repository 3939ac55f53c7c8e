//! Handles variables: values that another tool fills in later, such as `${NAME}` or an HCL expression.
//! The conversion engine cannot convert a variable, so each is checked by its path alone, and hidden from the engine.
//! An `Effect` says what the conversion rules do to the field at one path.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::context::Context;
use super::effect::{self, Effect, Impact, overlaps};
use super::paths::{self, is_list_entry};
use crate::base::{Location, inline_or_hidden, is_sensitive_at};
use crate::engine;
use crate::findings::{Finding, Severity};
use crate::rules::Kind;
use crate::syntax::{MARKER, compile_regex, is_variable};

/// `${NAME:=value}`, as Flux and the shell write it.
static WITH_DEFAULT: LazyLock<Regex> = LazyLock::new(|| compile_regex(r#"\$\{\w+:?[=-]"?([^}"]*)"?\}"#));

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

/// The value of the text when no variable is set: `${REGION:=us-east}-1` gives `us-east-1`. None if that is empty, or
/// if a variable has no default.
fn default_of(text: &str) -> Option<Value> {
    // The parser appends a marker comment, such as `# kpt-set: ${x}`, to the value that a tool will overwrite.
    let without_marker = MARKER.replace(text, "");
    let default = WITH_DEFAULT.replace_all(&without_marker, "$1");
    if default.is_empty() || is_variable(&default) {
        return None;
    }
    Some(Value::String(default.into_owned()))
}

/// The variables that are taken out of an object while the engine runs, and the findings about them.
#[derive(Default)]
pub struct SetAside {
    pub findings: Vec<Finding>,
    /// The removed values, for the caller to put back.
    pub values: Vec<(Location, Value)>,
    /// The object with each variable replaced by its default, where it has one. None if there are no variables.
    pub with_defaults: Option<Value>,
}

/// Checks each variable, and removes from `object` those that the engine would read as invalid values.
pub fn set_aside(context: &Context<'_>, kind: &Kind, object: &mut Value) -> SetAside {
    if !has_variables(object) {
        return SetAside::default();
    }
    let original = object.clone();
    let mut with_defaults = object.clone();
    let mut findings = Vec::new();
    let mut values = Vec::new();
    for (at, text) in paths::strings(&original, &Location::default()) {
        if !is_variable(text) {
            continue;
        }
        if let Some(default) = default_of(text) {
            at.set(&mut with_defaults, default);
        }
        let stays_in_object = match effect::on_path(context.pack, kind, at.parts()) {
            Some(effect) if engine_can_convert(context, &effect) => true,
            // The old form of the value still works, so a warning is enough.
            Some(effect) if effect.changes_only_spelling() => {
                findings.push(effect.finding(Severity::Warning, at.clone(), effect.advice()));
                true
            }
            Some(effect) => {
                findings.extend(finding_for_variable(context, kind, &effect, &at, text));
                !is_read_by_rule(context, kind, &at)
            }
            None => !is_read_by_rule(context, kind, &at),
        };
        if !stays_in_object {
            values.extend(take_out(object, at));
        }
    }
    SetAside { findings, values, with_defaults: Some(with_defaults) }
}

/// Whether the engine can make this change without knowing the variable's value.
fn engine_can_convert(context: &Context<'_>, effect: &Effect<'_>) -> bool {
    match effect.impact {
        // An HCL expression is deleted with its field. Any other variable has a definition for the user to remove.
        Impact::Removed(_) => context.in_hcl,
        // Only a parent field gains or loses a list, and the value moves with that parent.
        Impact::Moved => effect.change.changes_type(),
        _ => false,
    }
}

/// Removes the value at `at`. Only a member of a map can be put back, so a list entry takes its whole list with it.
fn take_out(object: &mut Value, at: Location) -> Option<(Location, Value)> {
    let member_at = if at.parts().last().is_some_and(is_list_entry) { at.parent() } else { at };
    let value = member_at.remove(object)?;
    Some((member_at, value))
}

/// Whether a rule reads the value of a field that is at `at`, or that contains `at`.
fn is_read_by_rule(context: &Context<'_>, kind: &Kind, at: &Location) -> bool {
    context.pack.field_changes(kind).any(|change| {
        let is_in_field = change.old.segments().len() <= at.parts().len() && overlaps(change.old, at.parts());
        is_in_field && change.conversion.converter().reads_value()
    })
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
    let message = format!("{} {}", effect.message(), describe_value(context, at, text));
    let is_gone =
        matches!(effect.impact, Impact::Removed(_) | Impact::MemberDropped(_) | Impact::UnknownMember(_));
    let needs_new_form = !is_gone && !matches!(effect.impact, Impact::Moved | Impact::ContainsChange);
    // An HCL expression is edited where it stands. Any other variable gets its value somewhere else.
    let fix = if needs_new_form && !context.in_hcl {
        format!("{} From now on the variable must hold that form, wherever it is set.", effect.advice())
    } else {
        effect.advice()
    };
    if is_gone || effect.changes_path() || has_old_default(context, kind, at, text) {
        return Some(Finding { message, fix, ..effect.manual_change_error(at.clone()) });
    }
    context.unchecked_value_error(at.clone(), message, &fix)
}

fn describe_value(context: &Context<'_>, at: &Location, text: &str) -> String {
    let show = |text: &str| inline_or_hidden(is_sensitive_at(at), &text.into());
    match as_expression(text) {
        Some(code) if context.in_hcl => format!("Its value is computed by {}.", show(code)),
        _ => format!("Its value is a variable, {}.", show(text)),
    }
}

/// Whether the variable in `text` has a default that the engine would report as the value at `at`.
fn has_old_default(context: &Context<'_>, kind: &Kind, at: &Location, text: &str) -> bool {
    let Some(default) = default_of(text) else { return false };
    let object = paths::minimal_object(kind, at.parts(), default);
    let findings = engine::convert(context.pack, &object, &context.accepted).findings;
    findings.iter().any(|finding| {
        let is_about_whole_object = finding.path.parts().is_empty();
        !is_about_whole_object && at.parts().starts_with(finding.path.parts())
    })
}
