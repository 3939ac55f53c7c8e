//! Moves a value to another field, unchanged or translated by a list of old and new values. The same code serves the
//! upgrade and the downgrade. A side is the provider release before or after the upgrade.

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
            self.move_to(pass, new);
        }
    }

    fn backward(&self, pass: &mut Pass<'_>) {
        if pass.change.moves_back() {
            self.move_to(pass, pass.change.old);
        }
    }

    fn keeps_old_value(&self, pass: &Pass<'_>) -> bool {
        pass.side == Side::After
    }
}

impl Mapping {
    /// Translates `value` from the other side to `side`. If several pairs match, uses the first.
    pub fn value_on<'a>(&'a self, side: Side, value: &'a Value) -> Option<&'a Value> {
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

    /// The values that `value_on` can translate to `side`, as a list for a message.
    fn translatable_values(&self, side: Side) -> String {
        join(self.pairs.iter().map(|pair| {
            let (from, _) = side.from_and_to(&pair.from, &pair.to);
            inline(from)
        }))
    }

    /// The old field's default, as it is written on `side`.
    pub fn default_on(&self, side: Side) -> Option<&Value> {
        let old = self.default.as_ref()?;
        if side == Side::Before { Some(old) } else { self.value_on(side, old) }
    }

    /// Moves each matched value to the path `to`, within the same list entry. A value that cannot be moved is an
    /// error in the spec, and is dropped from status.
    fn move_to(&self, pass: &mut Pass<'_>, to: &FieldPath) {
        let from = pass.path();
        let shared_key_count = from.shared_with(to).keys().count();
        for (at, value) in pass.matches() {
            // The destination keeps the list indices of `at`, and then follows the rest of `to`.
            let common_parent = above_key(&at, shared_key_count);
            let mut place = common_parent.clone();
            for key in to.keys().skip(shared_key_count) {
                place = place.key(key);
            }
            let (severity, fix) = match self.resolve(pass, &value, to, &place) {
                Err(fix) if !at.in_status() => (Severity::Error, fix),
                Ok(Some(new)) => {
                    let line = format!("`{}: {}`", to.leaf(), pass.show(&new));
                    let fix = if at.parent() == place.parent() {
                        format!("Replace `{}: {}` with {line}.", from.leaf(), pass.show(&value))
                    } else {
                        format!("Delete it, and write {line} under {}.", place.parent())
                    };
                    put(pass.object, &at, &place, new);
                    (Severity::Note, fix)
                }
                Ok(None) | Err(_) => (Severity::Note, format!("Delete it: {place} takes its place.")),
            };
            if severity != Severity::Error {
                remove_with_empty_parents(pass.object, &at, &common_parent);
            }
            let message = match pass.side {
                Side::After => pass.removal_message(&at),
                Side::Before => {
                    format!("{at} is not known yet: the installed provider has the earlier form.")
                }
            };
            pass.report(&value, pass.finding(severity, at, message, fix));
        }
    }

    /// The value to write at `place`, or None to leave `place` unchanged. The error is the fix to show the user.
    /// `place` is the match of the path `to` that `value` moves to.
    fn resolve(
        &self,
        pass: &Pass<'_>,
        value: &Value,
        to: &FieldPath,
        place: &Location,
    ) -> Result<Option<Value>, String> {
        if value.is_null() {
            return Ok(None);
        }
        let Some(new) = self.value_on(pass.side, value) else {
            let known = self.translatable_values(pass.side);
            return Err(format!("Write {place} by hand: {} is none of {known}.", pass.show(value)));
        };
        if is_below_non_object(pass.object, place) {
            return Err(format!("Write it at {place} by hand: what should hold it is not an object."));
        }
        let Some(existing) = place.get(pass.object).filter(|existing| !existing.is_null() && *existing != "")
        else {
            return Ok(Some(new.clone()));
        };
        // Both fields are set. If the destination is as stored and this write brings `value`, then a manifest that
        // still uses the other field has changed since the last conversion, and its value takes precedence.
        let is_update = !pass.is_stored(value) && is_stored_at(pass, to, place, existing);
        // Otherwise a default gives way, because the API server may have filled it in.
        let default = self.default_on(pass.side);
        if existing == new || is_update || default == Some(existing) {
            Ok(Some(new.clone()))
        } else if default == Some(new) || new == "" {
            Ok(None)
        } else {
            Err(format!(
                "It means `{0}: {1}`, which contradicts `{0}: {2}`. Delete it, and set {place} to what is right.",
                to.leaf(),
                pass.show(new),
                pass.show(existing)
            ))
        }
    }
}

/// Whether a parent of `place`, within its list entry, is set to something that cannot hold keys.
fn is_below_non_object(object: &Value, place: &Location) -> bool {
    let mut at = place.clone();
    while matches!(at.parts().last(), Some(Part::Key(_))) {
        at = at.parent();
        if at.get(object).is_some_and(|parent| !parent.is_object() && !parent.is_null()) {
            return true;
        }
    }
    false
}

/// Whether the stored object has `value` at `place`, which is a match of `path`.
fn is_stored_at(pass: &Pass<'_>, path: &FieldPath, place: &Location, value: &Value) -> bool {
    let Some(stored) = pass.stored else { return false };
    pass.find(path, stored).iter().any(|(at, stored_value)| at == place && *stored_value == value)
}

/// The prefix of `at` before its key number `position`, counted from zero. For `a[1].b.c` and 1, that is `a[1]`.
fn above_key(at: &Location, position: usize) -> Location {
    let mut prefix = at.parent();
    while key_count(&prefix) > position {
        prefix = prefix.parent();
    }
    prefix
}

fn key_count(at: &Location) -> usize {
    at.parts().iter().filter(|part| matches!(part, Part::Key(_))).count()
}

/// Writes `new` at `place`. If that is beside the old field at `at`, the new key replaces the old one in its position.
fn put(object: &mut Value, at: &Location, place: &Location, new: Value) {
    match at.parent().get_mut(object).and_then(Value::as_object_mut) {
        Some(entry) if at.parent() == place.parent() => {
            swap_key(entry, at.pattern().leaf(), place.pattern().leaf(), Some(new));
        }
        _ => place.set(object, new),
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
