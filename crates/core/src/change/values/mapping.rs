//! Applies a `move` rule, or a `rename` without a table: moves a value to another field, unchanged or translated by a
//! list of pairs. Example: `managementPolicy: ObserveOnly` -> `managementPolicies: [Observe]`. Each move or conflict is
//! reported as a finding (a message to the user).
//!
//! The same code serves both directions. `Side::After` is the new provider release, and `Side::Before` the old one.

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{Converter, Pass};
use crate::base::{FieldPath, Location, Part, inline, join};
use crate::change::Side;
use crate::findings::Severity;

#[derive(Clone, Debug, Default)]
pub struct Mapping {
    /// What each old value becomes. Empty takes any value as it is.
    pub pairs: Vec<Pair>,
    /// The old field's schema default. If both fields are set, a value other than the default takes precedence.
    pub default: Option<Value>,
}

/// An old value, and what it becomes.
#[derive(Clone, Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Pair {
    pub from: Value,
    pub to: Value,
}

impl Converter for Mapping {
    fn forward(&self, pass: &mut Pass<'_>) {
        if let Some(new) = pass.change.new {
            self.move_values(pass, new);
        }
    }

    fn backward(&self, pass: &mut Pass<'_>) {
        if pass.change.is_reversible_move() {
            self.move_values(pass, pass.change.old);
        }
    }

    fn keeps_old_value(&self, pass: &Pass<'_>) -> bool {
        pass.is_upgrade()
    }
}

impl Mapping {
    /// Translates `value` from the other side to `side`. If several pairs match, uses the first.
    pub fn translate_to<'a>(&'a self, side: Side, value: &'a Value) -> Option<&'a Value> {
        if self.pairs.is_empty() {
            return Some(value);
        }
        for pair in &self.pairs {
            let (from, to) = side.from_and_to(&pair.from, &pair.to);
            if from == value {
                return Some(to);
            }
        }
        None
    }

    /// The values that `translate_to` can translate to `side`, as a list for a message.
    fn translatable_values(&self, side: Side) -> String {
        join(self.pairs.iter().map(|pair| {
            let (from, _) = side.from_and_to(&pair.from, &pair.to);
            inline(from)
        }))
    }

    /// The old field's default, as it is written on `side`.
    pub fn default_translated_to(&self, side: Side) -> Option<&Value> {
        let old = self.default.as_ref()?;
        if side == Side::Before { Some(old) } else { self.translate_to(side, old) }
    }

    /// Moves each matched value to the path `to`, within the same list entry. A value that cannot be moved is an
    /// error in the spec, and is dropped from status.
    fn move_values(&self, pass: &mut Pass<'_>, to: &FieldPath) {
        let from = pass.source_path();
        let shared_key_count = from.common_prefix(to).keys().count();
        for (at, value) in pass.field_values() {
            // The destination keeps the list indices of `at`, and then follows the rest of `to`. For `at` = `a[1].b`
            // and `to` = `a[].c.d`, the common parent is `a[1]` and the destination is `a[1].c.d`.
            let common_parent = prefix_before_key(&at, shared_key_count);
            let mut destination = common_parent.clone();
            for key in to.keys().skip(shared_key_count) {
                destination = destination.key(key);
            }
            // `fix` tells the user how to make the same edit in their manifest.
            let (severity, fix) = match self.value_to_write(pass, &value, to, &destination) {
                Err(fix) if !at.in_status() => (Severity::Error, fix),
                Ok(Some(new)) => {
                    let line = format!("`{}: {}`", to.leaf(), pass.quote_value(&new));
                    let fix = if at.parent() == destination.parent() {
                        format!("Replace `{}: {}` with {line}.", from.leaf(), pass.quote_value(&value))
                    } else {
                        format!("Delete it, and write {line} under {}.", destination.parent())
                    };
                    write_destination(pass.object, &at, &destination, new);
                    (Severity::Note, fix)
                }
                // Nothing to write, or a status value that cannot be moved. The value is only removed, below.
                Ok(None) | Err(_) => (Severity::Note, format!("Delete it: {destination} takes its place.")),
            };
            if severity != Severity::Error {
                remove_with_empty_parents(pass.object, &at, &common_parent);
            }
            let message = match pass.target_side {
                Side::After => pass.removal_message(&at),
                Side::Before => {
                    format!("{at} is not known yet: the installed provider has the earlier form.")
                }
            };
            pass.add_finding(&value, pass.new_finding(severity, at, message, fix));
        }
    }

    /// The value to write at `destination`, or None to leave `destination` unchanged. The error is the fix to show the
    /// user. `destination` is the match of the path `to` that `value` moves to.
    fn value_to_write(
        &self,
        pass: &Pass<'_>,
        value: &Value,
        to: &FieldPath,
        destination: &Location,
    ) -> Result<Option<Value>, String> {
        if value.is_null() {
            return Ok(None);
        }
        let Some(new) = self.translate_to(pass.target_side, value) else {
            let known = self.translatable_values(pass.target_side);
            return Err(format!(
                "Write {destination} by hand: {} is none of {known}.",
                pass.quote_value(value)
            ));
        };
        if is_below_non_object(pass.object, destination) {
            return Err(format!("Write it at {destination} by hand: what should hold it is not an object."));
        }
        let Some(existing) =
            destination.get(pass.object).filter(|existing| !existing.is_null() && *existing != "")
        else {
            return Ok(Some(new.clone()));
        };
        // Both fields are set. If the cluster already stores `existing` and only `value` is new, then `existing` is
        // left from an earlier conversion, and the user has since edited a manifest that still uses the other field.
        let is_newer_than_existing =
            !pass.is_already_stored(value) && is_stored_at(pass, to, destination, existing);
        // Otherwise, whichever of the two is the default gives way, because the API server may have filled it in.
        let default = self.default_translated_to(pass.target_side);
        if existing == new || is_newer_than_existing || default == Some(existing) {
            Ok(Some(new.clone()))
        } else if default == Some(new) || new == "" {
            Ok(None)
        } else {
            Err(format!(
                "It means `{0}: {1}`, which contradicts `{0}: {2}`. Delete it, and set {destination} to what is right.",
                to.leaf(),
                pass.quote_value(new),
                pass.quote_value(existing)
            ))
        }
    }
}

/// Whether a parent of `destination`, within its list entry, is set to something that cannot hold keys.
fn is_below_non_object(object: &Value, destination: &Location) -> bool {
    let mut at = destination.clone();
    while matches!(at.parts().last(), Some(Part::Key(_))) {
        at = at.parent();
        if at.get(object).is_some_and(|parent| !parent.is_object() && !parent.is_null()) {
            return true;
        }
    }
    false
}

/// Whether the stored object has `value` at `destination`, which is a match of `path`.
fn is_stored_at(pass: &Pass<'_>, path: &FieldPath, destination: &Location, value: &Value) -> bool {
    let Some(stored) = pass.stored else { return false };
    pass.find_values(path, stored)
        .iter()
        .any(|(at, stored_value)| at == destination && *stored_value == value)
}

/// The prefix of `at` before its key number `position`, counted from zero. For `a[1].b.c` and 1, that is `a[1]`.
fn prefix_before_key(at: &Location, position: usize) -> Location {
    let mut prefix = at.parent();
    while key_count(&prefix) > position {
        prefix = prefix.parent();
    }
    prefix
}

fn key_count(at: &Location) -> usize {
    at.parts().iter().filter(|part| matches!(part, Part::Key(_))).count()
}

/// Writes `new` at `destination`. If that is beside the old field at `at`, the new key takes the old key's position.
fn write_destination(object: &mut Value, at: &Location, destination: &Location, new: Value) {
    match at.parent().get_mut(object).and_then(Value::as_object_mut) {
        Some(entry) if at.parent() == destination.parent() => {
            swap_key(entry, at.pattern().leaf(), destination.pattern().leaf(), Some(new));
        }
        _ => destination.set(object, new),
    }
}

/// Removes the value, and those of its parents below `common_parent` that held nothing else.
fn remove_with_empty_parents(object: &mut Value, at: &Location, common_parent: &Location) {
    at.remove(object);
    let mut parent = at.parent();
    while parent != *common_parent && parent.get(object) == Some(&json!({})) {
        let removed_value = parent.remove(object);
        // `remove` takes only map entries, so an empty list entry stays.
        if removed_value.is_none() {
            break;
        }
        parent = parent.parent();
    }
}

/// Removes the key `from`, and sets `to` if there is a `new` value. An added key takes the old key's position,
/// which keeps diffs small.
pub(super) fn swap_key(entry: &mut Map<String, Value>, from: &str, to: &str, new: Option<Value>) {
    let position = entry.keys().position(|key| key == from).unwrap_or_default();
    entry.shift_remove(from);
    let Some(new) = new else { return };
    if entry.contains_key(to) {
        entry.insert(to.to_owned(), new);
    } else {
        entry.shift_insert(position, to.to_owned(), new);
    }
}
