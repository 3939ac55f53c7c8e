//! Converts the field paths in a composed resource's connection details and readiness checks. Unlike patches, these
//! have no transforms to convert a value. An `Effect` says what the conversion rules do to one path.

use serde_json::Value;

use super::patches::{Outcome, convert_list, unknown_kind};
use crate::base::{Location, inline_or_hidden, is_sensitive_at, text};
use crate::change::values::OldShape;
use crate::documents::composed::Composed;
use crate::documents::effect::{Effect, Impact, without_transform};
use crate::documents::{Context, Remark, managed, paths};
use crate::findings::{Finding, Severity};

pub fn convert<'a>(context: &Context<'a>, composed: &Composed<'a>, resource: &mut Value) -> Vec<Remark> {
    // Calls `convert` if the rules affect the path under `key`, and the resource's kind is known.
    let with_effect = |entry: &mut Value,
                       key: &str,
                       convert: &dyn Fn(&Effect<'a>, &mut Value, Location) -> Outcome| {
        let at = Location::from_keys(&[key]);
        match composed.effect(context, text(&entry[key])) {
            Some(effect) if composed.kind.is_none() => unknown_kind(context, composed, &effect, at).into(),
            Some(effect) if !effect.is_cosmetic() => convert(&effect, entry, at),
            _ => None.into(),
        }
    };
    let mut remarks = convert_list(resource, "connectionDetails", |entry| {
        with_effect(entry, "fromFieldPath", &|effect, detail, at| {
            connection_detail(context, effect, detail, at)
        })
    });
    remarks.extend(convert_list(resource, "readinessChecks", |entry| {
        with_effect(entry, "fieldPath", &|effect, check, at| {
            readiness_check(context, composed, effect, check, at).into()
        })
    }));
    remarks
}

/// Rewrites or drops a connection detail. Warns if the value in the Secret will change.
fn connection_detail(
    context: &Context<'_>,
    effect: &Effect<'_>,
    detail: &mut Value,
    at: Location,
) -> Outcome {
    // A Secret holds text, in which the number 7 and the string "7" are the same.
    let value_differs = match effect.impact {
        Impact::Removed(_) | Impact::Dropped(_) if !effect.moves() => {
            let fix = "Delete this connection detail: it has nothing to read.";
            return Outcome::Dropped(effect.finding(Severity::Warning, at, fix));
        }
        Impact::Unknown(_) | Impact::Holds | Impact::Stopped => {
            return without_transform(context, effect, at).into();
        }
        Impact::Retyped(_) if !effect.moves() => return None.into(),
        Impact::Member { member, was, .. } => was == OldShape::List && !member.names.is_empty(),
        Impact::Renamed(_) | Impact::Rewritten(_) | Impact::Mapped(_) => true,
        Impact::Removed(_) | Impact::Dropped(_) | Impact::Moved | Impact::Retyped(_) => false,
    };
    let fix = update_path(effect, detail, &at);
    if value_differs {
        let fix = format!("{fix} The Secret then holds the new form, so check its readers.");
        return [effect.finding(Severity::Warning, at, fix)].into();
    }
    [effect.finding(Severity::Note, at, fix)].into()
}

/// Rewrites a check's path and its `matchString`. Returns `None` if the check needs no change.
fn readiness_check(
    context: &Context<'_>,
    composed: &Composed<'_>,
    effect: &Effect<'_>,
    check: &mut Value,
    at: Location,
) -> Option<Finding> {
    match effect.impact {
        Impact::Removed(_) | Impact::Dropped(_) | Impact::Unknown(_) | Impact::Stopped if !effect.moves() => {
            let fix = "The resource would never be ready. Check another field, or delete this check.";
            return Some(effect.finding(Severity::Error, at, fix));
        }
        // The path ends at a map or a list. Only `NonEmpty` can check those, and it passes for either form.
        Impact::Holds if !effect.moves() => return None,
        Impact::Retyped(_) | Impact::Mapped(_)
            if !["MatchString", "NonEmpty"].contains(&text(&check["type"])) =>
        {
            return Some(effect.refusal(at));
        }
        _ => {}
    }
    let mut fix = update_path(effect, check, &at);
    let compares = check["type"] == "MatchString" && !matches!(effect.impact, Impact::Removed(_));
    if compares
        && let Some(kind) = composed.kind
        && let Some((_, path)) = composed.split(&effect.old_path)
    {
        match managed::convert_value(context, kind, path, &check["matchString"]) {
            Ok(new)
                if new == check["matchString"]
                    && matches!(effect.impact, Impact::Retyped(_))
                    && !effect.moves() =>
            {
                return None;
            }
            Ok(new) if new.is_string() => {
                let shown = inline_or_hidden(is_sensitive_at(&paths::location(&effect.new_path)), &new);
                fix = format!("{fix} Compare it with {shown}.");
                check["matchString"] = new;
            }
            // A function gets every number as a float, which `MatchInteger` may refuse.
            Ok(new) => {
                let fix =
                    format!("{fix} It is the number {new} now, so use `NonEmpty`, or try `MatchInteger`.");
                return Some(effect.finding(Severity::Error, at, fix));
            }
            Err(error) => return Some(Finding { path: at, ..error }),
        }
    } else if !effect.moves() {
        return None;
    }
    Some(effect.finding(Severity::Note, at, fix))
}

/// Replaces the path stored at `at` in `entry` with the field's new path. Returns the text of the fix.
fn update_path(effect: &Effect<'_>, entry: &mut Value, at: &Location) -> String {
    let path = paths::show(&effect.new_path);
    if effect.moves() {
        at.set(entry, path.as_str().into());
    }
    format!("Read {path}.")
}
