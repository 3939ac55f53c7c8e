//! Decides whether the pack (the rules for one provider upgrade) covers a breaking schema change, a `Break`. It does if
//! a rule describes that change, or if it has a waiver: a statement that the change needs no rule.

use super::{Break, CEL_RESTRICTION_PREFIX, SchemaChange};
use crate::base::FieldPath;
use crate::change::{FieldChange, JsonType, KindChange, Rule, SchemaEffect};
use crate::rules::{Fate, Kind, Pack};

/// The pack's entry for this version of this CRD.
pub fn pack_entry_for<'a>(pack: &'a Pack, kind: &'a Kind) -> Option<&'a Kind> {
    pack.versions_of(kind).find(|entry| entry.version == kind.version)
}

/// Whether a rule, a new version or a waiver in the pack deals with the change.
pub fn is_covered(pack: &Pack, schema_break: &Break) -> bool {
    is_covered_by_rule(pack, schema_break) || is_waived(pack, schema_break)
}

/// Whether a rule or a new version in the pack deals with the change. Waivers do not count.
pub fn is_covered_by_rule(pack: &Pack, schema_break: &Break) -> bool {
    let Some(kind) = pack_entry_for(pack, &schema_break.kind) else { return false };
    let moves_to_new_version =
        schema_break.change == SchemaChange::RemovedVersion && matches!(pack.fate(kind), Fate::NewVersion(_));
    moves_to_new_version || pack.rules_for(kind).any(|rule| rule_describes_break(rule, schema_break))
}

/// Whether a rule or a waiver says what becomes of a value that the change would prune. A rule that only blocks the
/// object until the user decides does not count.
pub fn is_converted_or_waived(pack: &Pack, schema_break: &Break) -> bool {
    let has_rule = pack_entry_for(pack, &schema_break.kind).is_some_and(|kind| {
        pack.rules_for(kind).any(|rule| !only_asks_user(rule) && rule_describes_break(rule, schema_break))
    });
    has_rule || is_waived(pack, schema_break)
}

fn only_asks_user(rule: &Rule) -> bool {
    rule.field_changes().any(FieldChange::only_asks_for_acceptance)
        || matches!(rule.kind_change(), Some(KindChange::Stop { .. }))
}

fn is_waived(pack: &Pack, schema_break: &Break) -> bool {
    pack.waivers.iter().any(|waiver| waiver.covers(&schema_break.kind.crd_name(), schema_break.path.as_ref()))
}

/// Whether the rule describes the break. A `stop` rule leaves a whole kind to the user, so it covers all of its breaks.
pub fn rule_describes_break(rule: &Rule, schema_break: &Break) -> bool {
    match (rule.kind_change(), &schema_break.path) {
        (Some(KindChange::Stop { .. }), _) => true,
        (Some(KindChange::Replace(_) | KindChange::Rebuild(_)), _) => {
            schema_break.change == SchemaChange::RemovedKind
        }
        (None, Some(path)) => {
            rule.field_changes().any(|field| field_rule_describes(field, path, &schema_break.change))
        }
        (None, None) => false,
    }
}

/// Whether what a rule does to `field` accounts for `change`, the difference between the two schemas at `path`.
fn field_rule_describes(field: FieldChange<'_>, path: &FieldPath, change: &SchemaChange) -> bool {
    let is_the_field = path == field.old;
    match (field.schema_effect(), change) {
        // The rule makes the field hold one object, and accepts both `[{..}]` and `{..}` as the result.
        (_, SchemaChange::Reshaped { from, to })
            if field.single_object_form().is_some() && is_the_field && is_list_or_object(*to) =>
        {
            is_list_or_object(*from) || expects_old_type(field, *from)
        }
        // The rule removes or moves the field, with everything inside it.
        (_, SchemaChange::RemovedProperty { .. }) if field.removes_old_field() => path.is_within(field.old),
        // A field that moves may be required at its new path.
        (_, SchemaChange::NewlyRequired) if field.removes_old_field() => Some(path) == field.new,
        // The rule expects exactly this change of type.
        (SchemaEffect::Type { from, to }, _) => {
            is_the_field
                && [SchemaChange::Reshaped { from, to }, SchemaChange::Retyped { from, to }].contains(change)
        }
        // The rule converts the field's members, so it covers any change inside the field.
        (SchemaEffect::Members, _) => path.below(field.old).is_some(),
        (SchemaEffect::Required, SchemaChange::NewlyRequired)
        | (SchemaEffect::FewerValues, SchemaChange::Restricted { .. }) => is_the_field,
        // The rule names schema keywords such as `maxLength`, which do not account for a new CEL rule.
        (SchemaEffect::Limits(_), SchemaChange::Restricted { by }) => {
            is_the_field && !by.starts_with(CEL_RESTRICTION_PREFIX)
        }
        // The rule has the user check the field, whatever changed in it.
        (SchemaEffect::Anything, _) => path.is_within(field.old),
        _ => false,
    }
}

fn is_list_or_object(form: JsonType) -> bool {
    matches!(form, JsonType::List | JsonType::Object)
}

fn expects_old_type(field: FieldChange<'_>, old_type: JsonType) -> bool {
    matches!(field.schema_effect(), SchemaEffect::Type { from, .. } if from == old_type)
}
