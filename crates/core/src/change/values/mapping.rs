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

enum Plan {
    /// Write this at the destination, and delete the source field.
    Write(Value),
    /// Delete the source field, and leave the destination as it is.
    OnlyDelete,
    /// The user has to make the edit that `fix` describes.
    CannotMove { fix: String },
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

    /// Moves each value of the field to the path `to`, within the same list entry, and reports it. A value that cannot
    /// be moved is an error in the spec, and is dropped from status.
    fn move_values(&self, pass: &mut Pass<'_>, to: &FieldPath) {
        let from = pass.source_path();
        for (at, value) in pass.field_values() {
            let (common_parent, destination) = common_parent_and_destination(&at, from, to);
            // `fix` tells the user how to make the same edit in their manifest.
            let (severity, fix) = match self.plan_move(pass, &value, to, &destination) {
                Plan::Write(new) => {
                    let new_line = format!("`{}: {}`", to.leaf(), pass.quote_value(&new));
                    let fix = if at.parent() == destination.parent() {
                        format!("Replace `{}: {}` with {new_line}.", from.leaf(), pass.quote_value(&value))
                    } else {
                        format!("Delete it, and write {new_line} under {}.", destination.parent())
                    };
                    write_destination(pass.object, &at, &destination, new);
                    remove_with_empty_parents(pass.object, &at, &common_parent);
                    (Severity::Note, fix)
                }
                Plan::CannotMove { fix } if !at.in_status() => (Severity::Error, fix),
                Plan::OnlyDelete | Plan::CannotMove { .. } => {
                    remove_with_empty_parents(pass.object, &at, &common_parent);
                    (Severity::Note, format!("Delete it: {destination} takes its place."))
                }
            };
            let message = match pass.target_side {
                Side::After => pass.removal_message(&at),
                Side::Before => {
                    format!("{at} is not known yet: the installed provider has the earlier form.")
                }
            };
            pass.add_finding(&value, pass.new_finding(severity, at, message, fix));
        }
    }

    /// Plans the move of `value` to `destination`, which is the path `to` with its list indices filled in.
    fn plan_move(&self, pass: &Pass<'_>, value: &Value, to: &FieldPath, destination: &Location) -> Plan {
        if value.is_null() {
            return Plan::OnlyDelete;
        }
        let Some(translated) = self.translate_to(pass.target_side, value) else {
            let known = self.translatable_values(pass.target_side);
            let fix = format!("Write {destination} by hand: {} is none of {known}.", pass.quote_value(value));
            return Plan::CannotMove { fix };
        };
        if is_below_non_object(pass.object, destination) {
            let fix = format!("Write it at {destination} by hand: what should hold it is not an object.");
            return Plan::CannotMove { fix };
        }
        let Some(existing) =
            destination.get(pass.object).filter(|existing| !existing.is_null() && *existing != "")
        else {
            return Plan::Write(translated.clone());
        };
        // Both fields are set. If the cluster already stores `existing` and only `value` is new, then `existing` is
        // left from an earlier conversion, and the user has since edited a manifest that still uses the other field.
        let existing_is_outdated =
            !pass.is_already_stored(value) && is_stored_at(pass, to, destination, existing);
        if existing == translated || existing_is_outdated {
            return Plan::Write(translated.clone());
        }
        // Whichever of the two is the default gives way, because the API server may have filled it in.
        let default = self.default_translated_to(pass.target_side);
        if default == Some(existing) {
            return Plan::Write(translated.clone());
        }
        if default == Some(translated) || translated == "" {
            return Plan::OnlyDelete;
        }
        let fix = format!(
            "It means `{0}: {1}`, which contradicts `{0}: {2}`. Delete it, and set {destination} to what is right.",
            to.leaf(),
            pass.quote_value(translated),
            pass.quote_value(existing)
        );
        Plan::CannotMove { fix }
    }
}

/// Where the value at `at` goes when the field `from` moves to `to`. For a move from `a[].b` to `a[].c.d`, the value at
/// `a[1].b` has the common parent `a[1]` and the destination `a[1].c.d`.
fn common_parent_and_destination(at: &Location, from: &FieldPath, to: &FieldPath) -> (Location, Location) {
    let shared_key_count = from.common_prefix(to).keys().count();
    let mut common_parent = at.parent();
    while key_count(&common_parent) > shared_key_count {
        common_parent = common_parent.parent();
    }
    let mut destination = common_parent.clone();
    for key in to.keys().skip(shared_key_count) {
        destination = destination.key(key);
    }
    (common_parent, destination)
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

/// Whether the stored object has `value` at `destination`, which is `path` with its list indices filled in.
fn is_stored_at(pass: &Pass<'_>, path: &FieldPath, destination: &Location, value: &Value) -> bool {
    let Some(stored) = pass.stored else { return false };
    pass.find_values(path, stored)
        .iter()
        .any(|(at, stored_value)| at == destination && *stored_value == value)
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
