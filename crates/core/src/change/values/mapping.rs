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
        let mut pairs = self.pairs.iter().map(|pair| side.start_and_end(&pair.from, &pair.to));
        pairs.find(|(from, _)| *from == value).map(|(_, to)| to)
    }

    pub fn default_on(&self, side: Side) -> Option<&Value> {
        let old = self.default.as_ref()?;
        if side == Side::Before { Some(old) } else { self.value_on(side, old) }
    }

    /// Moves each matched value to the path `to`, within the same list entry. A value that cannot be moved is an
    /// error in the spec, and is dropped from status.
    fn move_to(&self, pass: &mut Pass<'_>, to: &FieldPath) {
        let from = pass.path();
        let shared_keys = from.shared_with(to).keys().count();
        for (at, value) in pass.matches() {
            let common_parent = above_key(&at, shared_keys);
            let place = to.keys().skip(shared_keys).fold(common_parent.clone(), |place, key| place.key(key));
            let (severity, fix) = match self.resolve(pass, &value, (to, &place)) {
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
    fn resolve(
        &self,
        pass: &Pass<'_>,
        value: &Value,
        (to, place): (&FieldPath, &Location),
    ) -> Result<Option<Value>, String> {
        if value.is_null() {
            return Ok(None);
        }
        let Some(new) = self.value_on(pass.side, value) else {
            let known =
                join(self.pairs.iter().map(|pair| inline(pass.side.start_and_end(&pair.from, &pair.to).0)));
            return Err(format!("Write {place} by hand: {} is none of {known}.", pass.show(value)));
        };
        let cannot_hold_keys =
            |at: Location| at.get(pass.object).is_some_and(|parent| !parent.is_object() && !parent.is_null());
        let keys = place.parts().iter().rev().take_while(|part| matches!(part, Part::Key(_))).count();
        if std::iter::successors(Some(place.parent()), |at| Some(at.parent()))
            .take(keys)
            .any(cannot_hold_keys)
        {
            return Err(format!("Write it at {place} by hand: what should hold it is not an object."));
        }
        let Some(present) = place.get(pass.object).filter(|present| !present.is_null() && *present != "")
        else {
            return Ok(Some(new.clone()));
        };
        let has_present =
            |stored| pass.find(to, stored).iter().any(|(at, value)| at == place && *value == present);
        // Both fields are set. If the destination is as stored and this write brings `value`, then a manifest that
        // still uses the other field has changed since the last conversion, and its value takes precedence.
        let is_update = !pass.is_stored(value) && pass.stored.is_some_and(has_present);
        let default = self.default_on(pass.side);
        if present == new || is_update || default == Some(present) {
            Ok(Some(new.clone()))
        } else if default == Some(new) || new == "" {
            Ok(None)
        } else {
            Err(format!(
                "It means `{0}: {1}`, which contradicts `{0}: {2}`. Delete it, and set {place} to what is right.",
                to.leaf(),
                pass.show(new),
                pass.show(present)
            ))
        }
    }
}

/// The prefix of `at` before its key number `position`, counted from zero. For `a[1].b.c` and 1, that is `a[1]`.
fn above_key(at: &Location, position: usize) -> Location {
    let keys = |at: &Location| at.parts().iter().filter(|part| matches!(part, Part::Key(_))).count();
    let mut below = at.clone();
    while keys(&below.parent()) > position {
        below = below.parent();
    }
    below.parent()
}

fn put(object: &mut Value, at: &Location, place: &Location, new: Value) {
    let (old_path, new_path) = (at.pattern(), place.pattern());
    match at.parent().get_mut(object).and_then(Value::as_object_mut) {
        Some(entry) if at.parent() == place.parent() => {
            swap_key(entry, old_path.leaf(), new_path.leaf(), Some(new));
        }
        _ => place.set(object, new),
    }
}

/// Removes the value, and those of its parents below `common_parent` that held nothing else.
fn remove_with_empty_parents(object: &mut Value, at: &Location, common_parent: &Location) {
    at.remove(object);
    let mut above = at.parent();
    while above != *common_parent && above.get(object) == Some(&json!({})) && above.remove(object).is_some() {
        above = above.parent();
    }
}

/// Removes the key `from`, and sets `to` if there is a `new` value. An added key takes the old key's position,
/// which keeps diffs small.
pub(super) fn swap_key(entry: &mut Map<String, Value>, from: &str, to: &str, new: Option<Value>) {
    let position = entry.keys().position(|key| key == from).unwrap_or_default();
    entry.shift_remove(from);
    match new {
        Some(new) if entry.contains_key(to) => drop(entry.insert(to.to_owned(), new)),
        Some(new) => drop(entry.shift_insert(position, to.to_owned(), new)),
        None => {}
    }
}
