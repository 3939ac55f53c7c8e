//! Which rule answers which change.

use super::node::Form;
use super::{BY_CEL, Break, Change};
use crate::base::FieldPath;
use crate::rules::{Fate, Footprint, Kind, OldShape, Pack, Rule, Values};

/// The pack's entry for this version of this CRD.
pub fn listed<'a>(pack: &'a Pack, kind: &'a Kind) -> Option<&'a Kind> {
    pack.versions_of(kind).find(|it| it.version == kind.version)
}

/// Whether a rule, a new version or a waiver in the pack deals with the change.
pub fn is_covered(pack: &Pack, found: &Break) -> bool {
    is_ruled(pack, found) || is_waived(pack, found)
}

/// The same, without the waivers.
pub fn is_ruled(pack: &Pack, found: &Break) -> bool {
    listed(pack, &found.kind).is_some_and(|kind| {
        (found.change == Change::RemovedVersion && matches!(pack.fate(kind), Fate::NewVersion(_)))
            || pack.rules_for(kind).any(|rule| answers(rule, found))
    })
}

/// Whether the pack says what becomes of a value that the change would prune. A `stop` leaves that open.
pub fn is_held_by_a_rule(pack: &Pack, found: &Break) -> bool {
    let mut rules = listed(pack, &found.kind).into_iter().flat_map(|kind| pack.rules_for(kind));
    rules.any(|rule| rule.action.stopped().is_none() && answers(rule, found)) || is_waived(pack, found)
}

fn is_waived(pack: &Pack, found: &Break) -> bool {
    pack.waivers.iter().any(|waiver| waiver.covers(&found.kind.crd_name(), found.path.as_ref()))
}

pub fn answers(rule: &Rule, found: &Break) -> bool {
    let at = |holds: &dyn Fn(&FieldPath, &FieldPath) -> bool| {
        found.path.as_ref().is_some_and(|path| rule.paths.iter().any(|(_, field)| holds(path, field)))
    };
    let change = &found.change;
    let removes = matches!(change, Change::RemovedProperty { .. }) && at(&FieldPath::is_within);
    match rule.action.footprint() {
        Footprint::Removed | Footprint::Hidden(_) => removes,
        Footprint::Relocated(it) => {
            removes || (*change == Change::NewlyRequired && at(&|path, field| *path == it.destination(field)))
        }
        Footprint::Retyped(it) => {
            let (from, to) = (it.from, it.to);
            [Change::Reshaped { from, to }, Change::Retyped { from, to }].contains(change)
                && at(&FieldPath::eq)
        }
        Footprint::Required(_) => *change == Change::NewlyRequired && at(&FieldPath::eq),
        Footprint::Stopped(it) if it.unless.is_some() => {
            matches!(change, Change::Restricted { by } if !by.starts_with(BY_CEL)) && at(&FieldPath::eq)
        }
        Footprint::Stopped(it) => it.field.is_none() || at(&FieldPath::is_within),
        Footprint::Moved(it) => {
            removes || (*change == Change::NewlyRequired && at(&|path, field| *path == field.sibling(&it.to)))
        }
        Footprint::Reshaped(it) if *change == (Change::Reshaped { from: Form::Map, to: Form::List }) => {
            it.was == OldShape::Map && at(&FieldPath::eq)
        }
        Footprint::Reshaped(it) => it.was == OldShape::List && at(&|path, field| path.below(field).is_some()),
        Footprint::Values(Values::Respelled | Values::Refused(_)) => {
            matches!(change, Change::Restricted { .. }) && at(&FieldPath::eq)
        }
        Footprint::Values(Values::Filled(_)) => false,
        Footprint::Replaced(_) | Footprint::Rebuilt(_) => *change == Change::RemovedKind,
    }
}
