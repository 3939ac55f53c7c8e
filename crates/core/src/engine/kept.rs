//! The `kept` annotation. It records each field of a stored object before and after conversion, so that a rollback can
//! restore it. Converting `cluster: us-east-1` to `region: us-east` gives two records:
//!
//! ```text
//! {"rule": "storage-cluster", "path": "spec.forProvider.cluster", "was": "us-east-1"}
//! {"rule": "storage-cluster", "path": "spec.forProvider.region", "now": "us-east"}
//! ```
//!
//! The engine lists a `TouchedField` for each field that a rule acts on. After all rules, `records_for` adds the
//! values, and `Kept::merge` combines the records with those already in the annotation. An inconvertible value is
//! either parked (moved into the annotation) or stuck (left in the object).

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{ConversionJob, convert_best_effort, secrets};
use crate::base::names::KEPT;
use crate::base::{FieldPath, Versioned, annotate};
use crate::change::values::{Pass, stable_ancestor, without_list_of_one};
use crate::change::{FieldChange, Section, Side};
use crate::rules::{Kind, Pack};

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct Kept {
    pub changes: Vec<KeptValue>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sent: Vec<Sent>,
}

impl Versioned for Kept {
    const NAME: &'static str = KEPT;
}

/// Whether `manager` last sent the old form of the field at `path`, which is inside a list. See `sent.rs`.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Sent {
    pub manager: String,
    pub path: FieldPath,
    #[serde(rename = "old")]
    pub is_old_form: bool,
}

/// One field before and after a rule. A change inside a list records the whole list.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct KeptValue {
    pub rule: String,
    pub path: FieldPath,
    /// The value before conversion. None if the field was absent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub was: Option<Value>,
    /// The value right after conversion. If the object has another one later, someone has edited it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub now: Option<Value>,
    /// `was` could not be converted and was removed from the object. Later writes retry it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub parked: bool,
}

/// A field that a rule has changed or failed to convert. `records_for` turns it into a `KeptValue`.
pub struct TouchedField {
    rule: String,
    path: FieldPath,
    parked: bool,
    stuck: bool,
}

impl TouchedField {
    /// The fields to record after `pass` (one rule applied to one field) has changed a value or failed to convert it.
    pub(super) fn from_pass(pass: &Pass<'_>) -> Vec<Self> {
        let change = pass.change;
        if !change.conversion.converter().keeps_old_value(pass) {
            return Vec::new();
        }
        // A lossy change of type has converted some values, even if it failed on another.
        let has_converted_some = pass.lossy;
        let stuck = pass.failed_and_left_value() && !has_converted_some;
        // Record the old path and, for a move that a downgrade cannot reverse by itself, the new one. `stable_ancestor`
        // cuts a path at its first list, because entries can be reordered.
        let mut paths = vec![stable_ancestor(change.old, pass.list_wrapping_fields)];
        if !stuck && !change.is_reversible_move() {
            paths.extend(change.destination().map(|new| stable_ancestor(new, pass.list_wrapping_fields)));
        }
        // A move within a list, such as `bucketAccess[].cluster` to `bucketAccess[].region`, gives that list twice.
        paths.dedup();
        paths
            .into_iter()
            .map(|path| Self { rule: change.rule.id.clone(), path, parked: pass.parked, stuck })
            .collect()
    }
}

/// Records each touched field's value in the input and after all rules. Leaves out secrets and unchanged fields.
pub(super) fn records_for(
    job: &ConversionJob<'_>,
    kind: &Kind,
    touched: Vec<TouchedField>,
    converted: &Value,
) -> Vec<KeptValue> {
    let has_secrets = !touched.is_empty() && job.pack.field_changes(kind).any(FieldChange::is_secret);
    let mut input = Cow::Borrowed(job.input);
    let mut converted = Cow::Borrowed(converted);
    if has_secrets {
        secrets::remove(job.pack, kind, input.to_mut());
        secrets::remove(job.pack, kind, converted.to_mut());
    }
    let mut records: Vec<KeptValue> = Vec::new();
    for TouchedField { rule, path, parked, stuck } in touched {
        let was = path.location_before_list().get(&input).cloned();
        // Record a stuck value as if it were removed, because the provider's next write will drop it.
        let now = if stuck { None } else { path.location_before_list().get(&converted).cloned() };
        if was == now {
            continue;
        }
        // Several rules can touch the same field, and one record is enough.
        let is_recorded =
            records.iter().any(|record| record.path == path && record.now == now && record.parked == parked);
        if !is_recorded {
            records.push(KeptValue { rule, path, was, now, parked });
        }
    }
    records
}

impl KeptValue {
    /// Whether `value` equals `now`. `[{..}]` equals `{..}`, because a provider release may use either for one object.
    pub(super) fn equals_now(&self, value: Option<&Value>) -> bool {
        value.map(without_list_of_one) == self.now.as_ref().map(without_list_of_one)
    }

    /// The field move that this record belongs to, if converting to the old form moves the value back without the
    /// record.
    pub(super) fn reversible_move<'a>(&self, pack: &'a Pack, object: &Value) -> Option<FieldChange<'a>> {
        pack.field_changes(pack.kind_of(object)?).find(|change| {
            change.rule.id == self.rule
                && change.is_reversible_move()
                && (*change.old == self.path || change.new == Some(&self.path))
        })
    }

    /// `now` converted to the old release's form. `object` supplies only the kind.
    pub(super) fn now_in_old_form(&self, pack: &Pack, object: &Value) -> Option<Value> {
        let mut input = json!({"apiVersion": object["apiVersion"], "kind": object["kind"]});
        self.path.location_before_list().assign(&mut input, self.now.clone());
        self.path.location_before_list().get(&convert_best_effort(pack, &input, Side::Before)).cloned()
    }

    /// Whether both records are of the same rule and section, such as `forProvider`. They are restored together.
    pub(super) fn has_same_rule_and_section(&self, other: &Self) -> bool {
        self.rule == other.rule && self.section() == other.section()
    }

    fn section(&self) -> Option<Section> {
        Section::MANAGED.into_iter().find(|section| self.path.is_within(&section.path()))
    }
}

impl Kept {
    pub fn is_empty(&self) -> bool {
        self.changes.is_empty() && self.sent.is_empty()
    }

    /// Whether both have the same `changes`, in any order.
    pub(super) fn has_same_records(&self, other: &Self) -> bool {
        self.changes.len() == other.changes.len()
            && self.changes.iter().all(|record| other.changes.contains(record))
    }

    /// Writes the annotation, or removes it if there is nothing to keep.
    pub(super) fn write_to(&self, object: &mut Value) {
        let encoded = if self.is_empty() { None } else { Some(self.encode()) };
        annotate(object, KEPT, encoded.as_deref());
    }

    /// Merges in the `new_records` of the conversion that produced `converted`. Each replaces the record with the same
    /// rule and path.
    pub fn merge(&mut self, pack: &Pack, converted: &Value, new_records: Vec<KeptValue>) {
        self.changes.retain(|earlier| !blocks_rollback_of(earlier, &new_records, converted));
        for new in new_records {
            let same_field =
                self.changes.iter_mut().find(|earlier| earlier.path == new.path && earlier.rule == new.rule);
            match same_field {
                None => self.changes.push(new),
                Some(earlier) if only_reverses_our_downgrade(pack, converted, earlier, &new) => {}
                Some(earlier) => *earlier = new,
            }
        }
    }
}

/// A rollback restores the records of one rule and section together, and only if none of their fields was edited. So an
/// `earlier` record whose field was edited since would block the rollback of the new ones, unless one replaces it.
fn blocks_rollback_of(earlier: &KeptValue, new_records: &[KeptValue], converted: &Value) -> bool {
    let is_restored_with_new = new_records.iter().any(|new| new.has_same_rule_and_section(earlier));
    let is_recorded_again = new_records.iter().any(|new| new.path == earlier.path);
    let was_edited = || !earlier.equals_now(earlier.path.location_before_list().get(converted));
    is_restored_with_new && !is_recorded_again && was_edited()
}

/// Whether `new.was` is only what our own downgrade wrote, so that `earlier` has the user's original value. Example: an
/// upgrade turns `"sunday"` into `7`, a downgrade writes `"7"`, and a second upgrade gives `7` again.
fn only_reverses_our_downgrade(pack: &Pack, converted: &Value, earlier: &KeptValue, new: &KeptValue) -> bool {
    earlier.equals_now(new.now.as_ref()) && earlier.now_in_old_form(pack, converted) == new.was
}
