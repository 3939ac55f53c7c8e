//! Decides whether the rule pack covers a breaking schema change (a `Break`). A rule answers a change if it describes
//! that change. A waiver is a pack's statement that a change needs no rule.

use super::{BY_CEL, Break, SchemaChange};
use crate::base::FieldPath;
use crate::change::{FieldChange, Form, KindChange, Rule, SchemaEffect};
use crate::rules::{Fate, Kind, Pack};

/// The pack's entry for this version of this CRD.
pub fn listed<'a>(pack: &'a Pack, kind: &'a Kind) -> Option<&'a Kind> {
    pack.versions_of(kind).find(|entry| entry.version == kind.version)
}

/// Whether a rule, a new version or a waiver in the pack deals with the change.
pub fn is_covered(pack: &Pack, found: &Break) -> bool {
    is_ruled(pack, found) || is_waived(pack, found)
}

/// Whether a rule or a new version in the pack deals with the change. Waivers do not count.
pub fn is_ruled(pack: &Pack, found: &Break) -> bool {
    listed(pack, &found.kind).is_some_and(|kind| {
        (found.change == SchemaChange::RemovedVersion && matches!(pack.fate(kind), Fate::NewVersion(_)))
            || pack.rules_for(kind).any(|rule| answers(rule, found))
    })
}

/// Whether a rule or a waiver says what becomes of a value that the change would prune. A rule that only stops the
/// object for the user's decision does not count.
pub fn is_held_by_a_rule(pack: &Pack, found: &Break) -> bool {
    let mut rules = listed(pack, &found.kind).into_iter().flat_map(|kind| pack.rules_for(kind));
    let only_stops = |rule: &Rule| {
        rule.fields().any(FieldChange::only_stops)
            || matches!(rule.kind_change(), Some(KindChange::Stop { .. }))
    };
    rules.any(|rule| !only_stops(rule) && answers(rule, found)) || is_waived(pack, found)
}

fn is_waived(pack: &Pack, found: &Break) -> bool {
    pack.waivers.iter().any(|waiver| waiver.covers(&found.kind.crd_name(), found.path.as_ref()))
}

pub fn answers(rule: &Rule, found: &Break) -> bool {
    match (rule.kind_change(), &found.path) {
        (Some(KindChange::Stop { .. }), _) => true,
        (Some(KindChange::Replace(_) | KindChange::Rebuild(_)), _) => {
            found.change == SchemaChange::RemovedKind
        }
        (None, Some(path)) => rule.fields().any(|field| answers_at(field, path, &found.change)),
        (None, None) => false,
    }
}

/// Whether a rule's change of `field` describes the schema change `found` at `path`. A block is a field that holds one
/// object, as a list of one or as a plain object.
fn answers_at(field: FieldChange<'_>, path: &FieldPath, found: &SchemaChange) -> bool {
    let is_the_field = path == field.old;
    let is_block = |form: &Form| matches!(form, Form::List | Form::Object);
    match (field.schema_effect(), found) {
        (_, SchemaChange::Reshaped { from, to })
            if field.wrapping().is_some() && is_the_field && is_block(to) =>
        {
            is_block(from)
                || matches!(field.schema_effect(), SchemaEffect::Type { from: was, .. } if was == *from)
        }
        (_, SchemaChange::RemovedProperty { .. }) if field.removes_old_field() => path.is_within(field.old),
        (_, SchemaChange::NewlyRequired) if field.removes_old_field() => Some(path) == field.new,
        (SchemaEffect::Type { from, to }, _) => {
            is_the_field
                && [SchemaChange::Reshaped { from, to }, SchemaChange::Retyped { from, to }].contains(found)
        }
        (SchemaEffect::Members, _) => path.below(field.old).is_some(),
        (SchemaEffect::Required, SchemaChange::NewlyRequired)
        | (SchemaEffect::FewerValues, SchemaChange::Restricted { .. }) => is_the_field,
        (SchemaEffect::Limits(_), SchemaChange::Restricted { by }) => is_the_field && !by.starts_with(BY_CEL),
        (SchemaEffect::Anything, _) => path.is_within(field.old),
        _ => false,
    }
}
