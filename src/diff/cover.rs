//! Which rule answers which change.

use super::{Break, Change};
use crate::rules::{Action, OldShape, Pack, Rule};
use crate::schema::node::Form;

/// Whether a rule, a new version or a waiver in the pack deals with the change.
pub fn is_covered(pack: &Pack, found: &Break) -> bool {
    let crd = found.kind.crd_name();
    let by_kind =
        pack.kind_of_crd(&crd).filter(|kind| kind.version == found.kind.version).is_some_and(|kind| {
            (found.change == Change::RemovedVersion && kind.new_version.is_some())
                || pack.rules_for(kind).any(|rule| answers(rule, found))
        });
    by_kind || pack.waivers.iter().any(|waiver| waiver.covers(&crd, found.path.as_ref()))
}

pub fn answers(rule: &Rule, found: &Break) -> bool {
    let Some(path) = &found.path else {
        return found.change == Change::RemovedKind
            && matches!(rule.action, Action::Replace(_) | Action::Rebuild(_));
    };
    rule.paths.iter().any(|(_, field)| match (&rule.action, &found.change) {
        (Action::Remove(_) | Action::Rename(_), Change::RemovedProperty { .. }) => path.is_within(field),
        (Action::Rename(rename), Change::NewlyRequired) => *path == field.sibling(&rename.to),
        (Action::Reshape(reshape), Change::Reshaped { from: Form::Map, to: Form::List }) => {
            reshape.was == OldShape::Map && path == field
        }
        (Action::Reshape(reshape), _) => reshape.was == OldShape::List && path.below(field).is_some(),
        (Action::Rewrite(_) | Action::Refuse(_), Change::Restricted { .. }) => path == field,
        _ => false,
    })
}
