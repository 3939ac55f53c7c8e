//! Finds stale values, which a conversion by hand leaves behind: an old value in a new field, or a removed field on
//! the kind that replaces the old kind.
//!
//! They are reported and never corrected, because the live resource may already match what the user wrote.

use std::collections::HashSet;

use serde_json::Value;

use crate::base::{FieldPath, Location, inline_or_hidden, is_sensitive_at};
use crate::change::values::{Check, Stops, Table};
use crate::change::{FieldChange, ValueConversion};
use crate::findings::Finding;
use crate::rules::{Kind, Pack};

/// A field in a kind's spec that can hold a stale value.
pub struct StaleValueCheck<'a> {
    pub path: &'a FieldPath,
    change: FieldChange<'a>,
}

/// The fields to check: the kind's own table lookups, and the fields changed by rules of the kind that it replaces.
pub fn stale_value_checks<'a>(pack: &'a Pack, kind: &'a Kind) -> Vec<StaleValueCheck<'a>> {
    let own = pack.fields_of(kind).filter(|change| change.lookup().is_some());
    let of_predecessor =
        pack.succession_to(kind).into_iter().flat_map(|succession| pack.fields_of(succession.old));
    let can_be_stale = |change: &FieldChange<'_>| match change.conversion {
        // Without `expected`, the old spelling still works.
        ValueConversion::Rewrite(rewrite) => rewrite.expected.is_some(),
        ValueConversion::Lookup(_)
        | ValueConversion::Discard(_)
        | ValueConversion::Check(Check { stops: Stops::Matching(_), .. }) => true,
        _ => false,
    };
    let changes = own.chain(of_predecessor.filter(|change| change.rule.since.is_none()).filter(can_be_stale));
    let in_spec = changes.filter(|change| !change.old.in_status());
    in_spec.map(|change| StaleValueCheck { path: change.new.unwrap_or(change.old), change }).collect()
}

/// Reports the stale values in `object`, with at most one finding for each location.
pub fn stale_values(pack: &Pack, object: &Value) -> Vec<Finding> {
    let checks = pack.kind_of(object).into_iter().flat_map(|kind| stale_value_checks(pack, kind));
    let judge_all = |check: StaleValueCheck<'_>| -> Vec<_> {
        check.path.find(object).into_iter().filter_map(|(at, value)| check.judge(at, value)).collect()
    };
    let mut reported = HashSet::new();
    checks.flat_map(judge_all).filter(|finding| reported.insert(finding.path.clone())).collect()
}

impl<'a> StaleValueCheck<'a> {
    /// Every stale value, if the rule is a table lookup. Other rules have no finite list.
    pub fn old_values(&self) -> Option<Vec<&'a String>> {
        let table = &self.change.lookup()?.table;
        Some(table.keys().filter(|name| is_only_old(table, name)).collect())
    }

    /// Whether the field is wrong whatever it holds.
    pub fn is_removed(&self) -> bool {
        self.change.new.is_none()
    }

    /// An error if `value` is stale, and otherwise None.
    pub fn judge(&self, at: Location, value: &Value) -> Option<Finding> {
        let show = |value: &Value| inline_or_hidden(is_sensitive_at(&at), value);
        let (field, why) = (self.path.leaf(), &self.change.rule.why);
        let replace_with = |new: Value| {
            (
                format!("{at} holds the old value {}: {why}.", show(value)),
                format!("Write `{field}: {}`.", show(&new)),
            )
        };
        let (message, fix) = match self.change.conversion {
            ValueConversion::Lookup(lookup) if is_only_old(&lookup.table, value.as_str()?) => {
                replace_with(lookup.table.get(value.as_str()?)?.as_str().into())
            }
            ValueConversion::Rewrite(rewrite) => {
                replace_with(rewrite.respell(value).filter(|new| new != value)?)
            }
            ValueConversion::Check(Check { stops: Stops::Matching(pattern), instead })
                if pattern.0.is_match(value.as_str()?) =>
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
}

/// Whether `name` is not among the table's new values.
fn is_only_old(table: &Table, name: &str) -> bool {
    table.values().all(|new| new != name)
}
