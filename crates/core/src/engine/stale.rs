//! Finds stale values, which a conversion by hand leaves behind: an old value in a new field (`region: us-east-1`, a
//! cluster's name, for `us-east`), or a removed field on the kind that replaces the old kind.
//!
//! They are reported as findings and never corrected, because the live resource may already match what the user wrote.

use std::collections::HashSet;

use serde_json::Value;

use crate::base::{FieldPath, Location, inline_or_hidden, is_sensitive_at};
use crate::change::values::{Check, FailsOn, Table};
use crate::change::{FieldChange, ValueConversion};
use crate::findings::Finding;
use crate::rules::{Kind, Pack};

/// A field in a kind's spec that can hold a stale value.
pub struct StaleValueCheck<'a> {
    pub path: &'a FieldPath,
    change: FieldChange<'a>,
}

/// The fields to check: those whose value a rule of this kind translates by a table (a lookup), and those that a rule
/// changes on the kind that this one replaces.
pub fn stale_value_checks<'a>(pack: &'a Pack, kind: &'a Kind) -> Vec<StaleValueCheck<'a>> {
    let mut changes: Vec<_> = pack.field_changes(kind).filter(|change| change.lookup().is_some()).collect();
    if let Some(succession) = pack.succession_to(kind) {
        let changes_of_old_kind = pack.field_changes(succession.old);
        changes.extend(
            changes_of_old_kind.filter(|change| change.rule.since.is_none() && can_be_stale(*change)),
        );
    }
    changes
        .into_iter()
        .filter(|change| !change.old.in_status())
        .map(|change| StaleValueCheck { path: change.new.unwrap_or(change.old), change })
        .collect()
}

/// Whether a value that was copied by hand from the old kind to the new one can be told to be wrong there.
fn can_be_stale(change: FieldChange<'_>) -> bool {
    match change.conversion {
        // A regex replacement. `expected` is set only if the new kind requires the new spelling.
        ValueConversion::Rewrite(rewrite) => rewrite.expected.is_some(),
        // A table lookup, a removed field, or values that a pattern refuses.
        ValueConversion::Lookup(_)
        | ValueConversion::Discard(_)
        | ValueConversion::Check(Check { fails_on: FailsOn::Matching(_), .. }) => true,
        _ => false,
    }
}

/// Reports the stale values in `object`, with at most one finding for each location.
pub fn stale_values(pack: &Pack, object: &Value) -> Vec<Finding> {
    let Some(kind) = pack.kind_of(object) else { return Vec::new() };
    let mut findings = Vec::new();
    let mut reported = HashSet::new();
    for check in stale_value_checks(pack, kind) {
        for (at, value) in check.path.find(object) {
            let Some(finding) = check.finding_if_stale(at, value) else { continue };
            let is_first_at_location = reported.insert(finding.path.clone());
            if is_first_at_location {
                findings.push(finding);
            }
        }
    }
    findings
}

impl<'a> StaleValueCheck<'a> {
    /// Every stale value, if the rule is a table lookup. Other rules have no finite list.
    pub fn old_values(&self) -> Option<Vec<&'a String>> {
        let table = &self.change.lookup()?.table;
        Some(table.keys().filter(|name| is_not_a_new_value(table, name)).collect())
    }

    /// Whether the field is wrong whatever it holds.
    pub fn is_removed_field(&self) -> bool {
        self.change.new.is_none()
    }

    /// An error if `value` is stale, and otherwise None.
    pub fn finding_if_stale(&self, at: Location, value: &Value) -> Option<Finding> {
        let show = |value: &Value| inline_or_hidden(is_sensitive_at(&at), value);
        let field = self.path.leaf();
        let why = &self.change.rule.why;
        let (message, fix) = match self.change.conversion {
            ValueConversion::Lookup(_) | ValueConversion::Rewrite(_) => {
                // A value that needs no replacement is not stale.
                let replacement = self.replacement_for(value)?;
                (
                    format!("{at} holds the old value {}: {why}.", show(value)),
                    format!("Write `{field}: {}`.", show(&replacement)),
                )
            }
            ValueConversion::Check(Check { fails_on: FailsOn::Matching(pattern), instead })
                if value.as_str().is_some_and(|text| pattern.is_match(text)) =>
            {
                (format!("{at} is {}: {why}.", show(value)), instead.clone())
            }
            ValueConversion::Discard(discard) => (
                format!("{at} is a field of the old kind: {why}."),
                format!("Delete it. {}", discard.instead),
            ),
            _ => return None,
        };
        Some(Finding::error(&self.change.rule.id, at, message, fix))
    }

    /// What to write in place of `value`, if the rule's table or rewrite shows it to be an old value.
    fn replacement_for(&self, value: &Value) -> Option<Value> {
        match (self.change.conversion, value) {
            (ValueConversion::Lookup(lookup), Value::String(name))
                if is_not_a_new_value(&lookup.table, name) =>
            {
                lookup.table.get(name).map(|new| Value::from(new.as_str()))
            }
            (ValueConversion::Rewrite(rewrite), _) => rewrite.respell(value).filter(|new| new != value),
            _ => None,
        }
    }
}

/// Whether `name` is not among the table's new values.
fn is_not_a_new_value(table: &Table, name: &str) -> bool {
    table.values().all(|new| new != name)
}
