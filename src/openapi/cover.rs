//! Which rule answers which change.

use super::node::Form;
use super::{Break, Change};
use crate::base::FieldPath;
use crate::rules::{Fate, Footprint, OldShape, Pack, Rule, Values};

/// Whether a rule, a new version or a waiver in the pack deals with the change.
pub fn is_covered(pack: &Pack, found: &Break) -> bool {
    let crd = found.kind.crd_name();
    let by_kind =
        pack.kind_of_crd(&crd).filter(|kind| kind.version == found.kind.version).is_some_and(|kind| {
            (found.change == Change::RemovedVersion && matches!(pack.fate(kind), Fate::NewVersion(_)))
                || pack.rules_for(kind).any(|rule| answers(rule, found))
        });
    by_kind || pack.waivers.iter().any(|waiver| waiver.covers(&crd, found.path.as_ref()))
}

pub fn answers(rule: &Rule, found: &Break) -> bool {
    let at = |holds: &dyn Fn(&FieldPath, &FieldPath) -> bool| {
        found.path.as_ref().is_some_and(|path| rule.paths.iter().any(|(_, field)| holds(path, field)))
    };
    let change = &found.change;
    let removes = matches!(change, Change::RemovedProperty { .. }) && at(&FieldPath::is_within);
    match rule.action.footprint() {
        Footprint::Removed => removes,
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
