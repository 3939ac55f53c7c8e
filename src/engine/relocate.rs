//! Fields with another name or another parent. Both ways are the same code.

use serde_json::{Value, json};

use super::rename::swap_key;
use super::{Finding, Pass, Severity, Side};
use crate::base::{FieldPath, Location, Part, inline, join};
use crate::rules::Move;

pub fn toward(pass: &mut Pass<'_>, action: &Move, side: Side) {
    if side == Side::Before && action.in_both {
        return;
    }
    let new_path = action.destination(pass.path);
    let (from, to) = side.towards(pass.path, &new_path);
    let pass = &mut Pass { path: from, object: &mut *pass.object, findings: &mut *pass.findings, ..*pass };
    let shared = from.shared_with(to).keys().count();
    for (at, value) in pass.matches() {
        let holder = above_key(&at, shared);
        let place = to.keys().skip(shared).fold(holder.clone(), |place, key| place.key(key));
        let (severity, fix) = match resolve(pass, action, side, &value, (to, &place)) {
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
            take_out(pass.object, &at, &holder);
        }
        let message = match side {
            Side::After => format!("{at} was removed: {}.", pass.rule.why),
            Side::Before => format!("{at} is not known yet: the installed provider has the earlier form."),
        };
        pass.report(&value, Finding::new(severity, &pass.rule.id, at, message, fix));
    }
}

/// What to write at `place`, none if what stands there stays, or what a person has to do.
fn resolve(
    pass: &Pass<'_>,
    action: &Move,
    side: Side,
    value: &Value,
    (to, place): (&FieldPath, &Location),
) -> Result<Option<Value>, String> {
    if value.is_null() {
        return Ok(None);
    }
    let Some(new) = action.value_on(side, value) else {
        let known = join(action.values.iter().map(|pair| inline(side.towards(&pair.from, &pair.to).0)));
        return Err(format!("Write {place} by hand: {} is none of {known}.", pass.show(value)));
    };
    let is_blocked =
        |above: Location| above.get(pass.object).is_some_and(|it| !it.is_object() && !it.is_null());
    let keys = place.parts().iter().rev().take_while(|part| matches!(part, Part::Key(_))).count();
    if std::iter::successors(Some(place.parent()), |at| Some(at.parent())).take(keys).any(is_blocked) {
        return Err(format!("Write it at {place} by hand: what should hold it is not an object."));
    }
    let Some(present) = place.get(pass.object).filter(|it| !it.is_null()) else {
        return Ok(Some(new.clone()));
    };
    let is_held = |stored| pass.find(to, stored).iter().any(|(at, held)| at == place && *held == present);
    // A source that still sends the other form has changed its value since the last conversion.
    let is_update = !pass.is_stored(value) && pass.run.stored.is_some_and(is_held);
    if present == new || is_update || action.default_on(side) == Some(present) {
        Ok(Some(new.clone()))
    } else if action.default_on(side) == Some(new) {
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

/// The place that holds the path's key with this position.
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

/// With the parents that held nothing else.
fn take_out(object: &mut Value, at: &Location, holder: &Location) {
    at.remove(object);
    let mut above = at.parent();
    while above != *holder && above.get(object) == Some(&json!({})) && above.remove(object).is_some() {
        above = above.parent();
    }
}
