//! Converts the field paths in a composed resource's connection details and readiness checks. Unlike patches, these
//! have no transforms to convert a value. An `Effect` says what the conversion rules do to one path, and its `Impact`
//! is the type of change. An effect is "cosmetic" if the old value still works.

use serde_json::Value;

use super::entries::{Outcome, convert_list, finding_for_uncertain_kind};
use crate::base::{Location, inline_or_hidden, is_sensitive_at, text};
use crate::change::values::OldShape;
use crate::documents::composed::ComposedResource;
use crate::documents::effect::{Effect, Impact, finding_if_left_unconverted};
use crate::documents::{Context, Remark, managed, paths};
use crate::findings::{Finding, Severity};

pub fn convert<'a>(
    context: &Context<'a>,
    composed: &ComposedResource<'a>,
    resource: &mut Value,
) -> Vec<Remark> {
    let mut remarks = convert_list(resource, "connectionDetails", |detail| {
        convert_connection_detail(context, composed, detail)
    });
    remarks.extend(convert_list(resource, "readinessChecks", |check| {
        Outcome::kept(convert_readiness_check(context, composed, check))
    }));
    remarks
}

fn convert_connection_detail<'a>(
    context: &Context<'a>,
    composed: &ComposedResource<'a>,
    detail: &mut Value,
) -> Outcome {
    let at = Location::from_keys(&["fromFieldPath"]);
    let Some(effect) = composed.effect(context, text(&detail["fromFieldPath"])) else {
        return Outcome::UNCHANGED;
    };
    if composed.kind.is_none() {
        return Outcome::kept(finding_for_uncertain_kind(context, composed, &effect, at));
    }
    if effect.changes_only_spelling() {
        return Outcome::UNCHANGED;
    }
    // Whether the Secret's text changes. A change of type alone does not count: 7 and "7" give the same text.
    let value_differs = match effect.impact {
        // The field is gone. If status still had it, the path would have moved there.
        Impact::Removed(_) | Impact::MemberDropped(_) if !effect.changes_path() => {
            let fix = "Delete this connection detail: it has nothing to read.";
            return Outcome::Dropped(effect.finding(Severity::Warning, at, fix));
        }
        // The key does not exist, a whole map or list is read, or a person has to decide.
        Impact::UnknownMember(_) | Impact::ContainsChange | Impact::NeedsDecision => {
            return Outcome::kept(finding_if_left_unconverted(context, &effect, at));
        }
        Impact::Retyped(_) if !effect.changes_path() => return Outcome::UNCHANGED,
        // The text changes where a word became a number, as `monday` became 1.
        Impact::MemberChanged { member, was, .. } => was == OldShape::List && !member.names.is_empty(),
        Impact::RenamedWithTable(_) | Impact::Rewritten(_) | Impact::MovedWithNewValues(_) => true,
        Impact::Removed(_) | Impact::MemberDropped(_) | Impact::Moved | Impact::Retyped(_) => false,
    };
    let fix = update_path(&effect, detail, &at);
    if value_differs {
        let fix = format!("{fix} The Secret then holds the new form, so check its readers.");
        return Outcome::kept(effect.finding(Severity::Warning, at, fix));
    }
    Outcome::kept(effect.finding(Severity::Note, at, fix))
}

/// Rewrites a check's path and its `matchString`. Returns `None` if the check needs no change.
fn convert_readiness_check<'a>(
    context: &Context<'a>,
    composed: &ComposedResource<'a>,
    check: &mut Value,
) -> Option<Finding> {
    let at = Location::from_keys(&["fieldPath"]);
    let effect = composed.effect(context, text(&check["fieldPath"]))?;
    let Some(kind) = composed.kind else { return finding_for_uncertain_kind(context, composed, &effect, at) };
    if effect.changes_only_spelling() {
        return None;
    }
    match effect.impact {
        Impact::Removed(_) | Impact::MemberDropped(_) | Impact::UnknownMember(_) | Impact::NeedsDecision
            if !effect.changes_path() =>
        {
            let fix = "The resource would never be ready. Check another field, or delete this check.";
            return Some(effect.finding(Severity::Error, at, fix));
        }
        // The path ends at a map or a list. Only `NonEmpty` can check those, and it passes for either form.
        Impact::ContainsChange if !effect.changes_path() => return None,
        // The value changes, and only the operand of `MatchString` can be converted. `NonEmpty` has none.
        Impact::Retyped(_) | Impact::MovedWithNewValues(_)
            if !["MatchString", "NonEmpty"].contains(&text(&check["type"])) =>
        {
            return Some(effect.manual_change_error(at));
        }
        _ => {}
    }
    let fix = update_path(&effect, check, &at);
    // A removed field that is now read from status has the same value there.
    let may_match_old_value = check["type"] == "MatchString" && !matches!(effect.impact, Impact::Removed(_));
    if may_match_old_value && let Some((_, path)) = composed.split_at_managed(&effect.old_path) {
        return match managed::convert_value(context, kind, path, &check["matchString"]) {
            Ok(new_value) => update_match_string(&effect, check, new_value, at, &fix),
            Err(error) => Some(Finding { path: at, ..error }),
        };
    }
    effect.changes_path().then(|| effect.finding(Severity::Note, at, fix))
}

/// Makes a `MatchString` check compare with `new_value`. `path_fix` is the start of the fix, such as "Read a.b.".
/// Returns `None` if the check needs no change.
fn update_match_string(
    effect: &Effect<'_>,
    check: &mut Value,
    new_value: Value,
    at: Location,
    path_fix: &str,
) -> Option<Finding> {
    let only_type_changes = matches!(effect.impact, Impact::Retyped(_)) && !effect.changes_path();
    if only_type_changes && new_value == check["matchString"] {
        return None;
    }
    if !new_value.is_string() {
        // A composition function gets every number as a float, which `MatchInteger` may refuse.
        let fix =
            format!("{path_fix} It is the number {new_value} now, so use `NonEmpty`, or try `MatchInteger`.");
        return Some(effect.finding(Severity::Error, at, fix));
    }
    let shown_value = inline_or_hidden(is_sensitive_at(&paths::location(&effect.new_path)), &new_value);
    check["matchString"] = new_value;
    Some(effect.finding(Severity::Note, at, format!("{path_fix} Compare it with {shown_value}.")))
}

/// Replaces the path stored at `at` in `entry` with the field's new path. Returns the text of the fix.
fn update_path(effect: &Effect<'_>, entry: &mut Value, at: &Location) -> String {
    let path = paths::show(&effect.new_path);
    if effect.changes_path() {
        at.set(entry, path.as_str().into());
    }
    format!("Read {path}.")
}
