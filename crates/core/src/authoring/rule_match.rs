//! Checks, for `rules verify`, that a conversion rule matches what a kind's old and new schema show.
//!
//! A break is a difference between the two schemas that can invalidate an object. A field rule has one change for each
//! section of the object that repeats the field, such as `spec.forProvider` and `status.atProvider`.

use serde_json::Value;

use crate::base::join;
use crate::change::{FieldChange, Rule, SchemaEffect};
use crate::openapi::{Break, rule_describes_break, schema_at, schema_at_loosely};
use crate::rules::{Fate, Kind, Pack};

pub struct KindUpgrade<'a> {
    pub pack: &'a Pack,
    pub kind: &'a Kind,
    pub old_schema: &'a Value,
    pub new_schema: &'a Value,
    pub breaks: &'a [Break],
}

impl KindUpgrade<'_> {
    /// The error says how the rule differs from what the schemas show.
    pub fn check_rule(&self, rule: &Rule) -> Result<(), String> {
        let matches_nothing = || Err(format!("the rule {} matches nothing", rule.id));
        // A rule that declares a new field has no break to match. The new schema only has to have that field.
        let added_field = rule
            .field_changes()
            .find(|change| matches!(change.schema_effect(), SchemaEffect::AddedSingleObject));
        if let Some(added_field) = added_field {
            let is_in_new_schema = !schema_at(self.new_schema, added_field.old).is_null();
            return if is_in_new_schema { Ok(()) } else { matches_nothing() };
        }

        let (with_field, without_field): (Vec<_>, Vec<_>) =
            rule.field_changes().partition(|change| self.has_field_to_change(*change));
        let is_justified = with_field.iter().any(|change| self.needs_no_break(*change))
            || matches_a_break(rule, self.breaks);
        if !is_justified {
            return matches_nothing();
        }
        self.check_sections(rule, &with_field, &without_field)?;
        self.check_limits(rule, &with_field)
    }

    /// Whether the change's field is in the old schema, is filled by a preceding rule, or is one that the change
    /// itself requires.
    fn has_field_to_change(&self, change: FieldChange<'_>) -> bool {
        !schema_at(self.old_schema, change.old).is_null()
            || self.is_filled_by_preceding_move(change)
            || matches!(change.schema_effect(), SchemaEffect::Required)
    }

    /// Whether `change` can be right although comparing the schemas finds no break for it.
    fn needs_no_break(&self, change: FieldChange<'_>) -> bool {
        let changes_only_values = !change.removes_old_field()
            && matches!(change.schema_effect(), SchemaEffect::Nothing | SchemaEffect::FewerValues);
        // The only break of a replaced kind is its removal, and the only break of a moved field is its old path's.
        let is_kind_replaced = self.pack.succession_from(self.kind).is_some();
        changes_only_values
            || is_kind_replaced
            || self.is_filled_by_preceding_move(change)
            || self.is_moved_by_another_rule(change)
    }

    /// Whether a rule that runs before `change` moves a value to the change's field, or to a parent of that field.
    fn is_filled_by_preceding_move(&self, change: FieldChange<'_>) -> bool {
        let preceding_changes =
            self.pack.field_changes(self.kind).take_while(|other| other.rule.id != change.rule.id);
        preceding_changes
            .filter_map(FieldChange::destination)
            .any(|destination| change.old.is_within(destination))
    }

    /// Whether another rule moves the change's field away, or a parent of that field.
    fn is_moved_by_another_rule(&self, change: FieldChange<'_>) -> bool {
        self.pack.field_changes(self.kind).any(|other| {
            other.rule.id != change.rule.id
                && other.destination().is_some()
                && change.old.is_within(other.old)
        })
    }

    /// For a kind that keeps its name and API version, we conclude that a cluster's provider is upgraded when its CRD
    /// lacks the rule's field. So a section that never had the field would make the old provider look upgraded.
    fn check_sections(
        &self,
        rule: &Rule,
        with_field: &[FieldChange<'_>],
        without_field: &[FieldChange<'_>],
    ) -> Result<(), String> {
        if let (Some(missing), Fate::InPlace) = (without_field.first(), self.pack.fate(self.kind)) {
            let id = &rule.id;
            let sections = join(with_field.iter().map(|change| change.section.name()));
            return Err(format!(
                "the rule {id} matches nothing at {}; give it `in: [{sections}]`",
                missing.old
            ));
        }
        Ok(())
    }

    /// The limits in a `stop` rule's `unless`, such as `maximum`, have to equal those of the new schema.
    fn check_limits(&self, rule: &Rule, changes: &[FieldChange<'_>]) -> Result<(), String> {
        let id = &rule.id;
        for change in changes {
            let path = change.old;
            if let SchemaEffect::Limits(limits) = change.schema_effect()
                && !limits.equal_limits_in_schema(schema_at_loosely(self.new_schema, path))
            {
                return Err(format!(
                    "the rule {id} has other limits in `unless` than the new schema has at {path}"
                ));
            }
        }
        Ok(())
    }
}

pub fn matches_a_break(rule: &Rule, breaks: &[Break]) -> bool {
    breaks.iter().any(|breakage| rule_describes_break(rule, breakage))
}
