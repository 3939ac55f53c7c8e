//! Plain values that give way to a reference to a Secret. They are never shown, and never copied.

use serde_json::Value;

use super::{Finding, Pass, Severity};
use crate::base::Location;
use crate::rules::{Kind, Pack, Secret};

pub fn forward(pass: &mut Pass<'_>, action: &Secret) {
    for (at, value) in pass.matches() {
        let (leaf, to) = (action.field.leaf(), &action.to);
        let is_replaced = at.parent().key(to).get(pass.object).is_some_and(|it| !it.is_null());
        let (severity, fix) = if value.is_null() || value == "" || at.in_status() {
            (Severity::Note, format!("Delete `{leaf}`."))
        } else if is_replaced {
            (
                Severity::Warning,
                format!("Delete `{leaf}`, and check that the Secret in `{to}` holds its value."),
            )
        } else {
            (Severity::Error, action.fix())
        };
        if severity != Severity::Error {
            at.remove(pass.object);
        }
        let message = format!("{at} was removed: {}.", pass.rule.why);
        pass.report(&value, Finding::new(severity, &pass.rule.id, at, message, fix));
    }
}

/// Takes those values out of what is about to be copied into an annotation.
pub fn scrub(pack: &Pack, kind: &Kind, object: &mut Value) {
    let paths =
        pack.rules_for(kind).filter(|rule| rule.action.hidden().is_some()).flat_map(|rule| &rule.paths);
    let places: Vec<Location> =
        paths.flat_map(|(_, path)| path.find_loosely(object)).map(|(at, _)| at).collect();
    for at in places {
        at.remove(object);
    }
}
