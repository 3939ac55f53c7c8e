//! Converts objects that are stored in a cluster ([`convert_write`]). `rollback.rs` undoes that.
//!
//! For each stored value that conversion removes or changes, our `kept` annotation gets a record: the field's `path`,
//! what it `was`, and what it is `now`. A parked value could not be converted, and was moved into that annotation so
//! that the provider can decode the object.

use std::borrow::Cow;

use serde_json::Value;

use super::kept::Kept;
use super::recover::recover;
use super::{Conversion, ConversionJob, Outcome, Target};
use crate::base::names::KEPT;
use crate::base::{
    FieldPath, Location, UnreadableMark, Versioned, annotation_bytes_over_limit, annotation_location,
    inline_or_hidden, is_sensitive_at,
};
use crate::findings::registry::CANNOT_KEEP;
use crate::findings::{Finding, Severity};
use crate::rules::Pack;

/// Converts `object`, which is being written over `stored` (None for a create, which is simply converted). If the
/// stored values that this changes cannot be saved for a rollback, returns `object` unchanged, with a finding.
pub fn convert_write(pack: &Pack, object: &Value, stored: Option<&Value>, target: &Target) -> Conversion {
    let Some(stored) = stored else {
        let job = ConversionJob { pack, input: object, stored: None, target, accepted: &[] };
        return job.apply().conversion;
    };
    // An unreadable annotation counts as empty. Its error matters only if we have to overwrite it.
    let read_annotation = Kept::on(object).map(Option::unwrap_or_default);
    let kept_before = read_annotation.clone().unwrap_or_default();
    let mut kept = kept_before.clone();

    let mut update = Update::new(object, stored);
    let parked_warnings = update.put_back_parked_values(&mut kept);
    let lost_values = update.put_back_pruned_values(pack, &kept_before, target);
    let mut conversion = update.convert_and_record(pack, target, &mut kept);
    conversion.findings.extend(parked_warnings);
    conversion.findings.extend(lost_values);
    if kept.has_same_records(&kept_before) {
        return conversion;
    }

    kept.write_to(&mut conversion.object);
    if let Some(finding) = why_values_cannot_be_saved(pack, object, &conversion.object, read_annotation.err())
    {
        conversion.findings.push(finding);
        conversion.object = object.clone();
    }
    conversion
}

/// Working copies of the two objects of an update.
struct Update<'a> {
    proposed: Cow<'a, Value>,
    stored: Cow<'a, Value>,
}

impl<'a> Update<'a> {
    /// Gives `stored` the proposed metadata. The user accepts lossy changes in an annotation, and that has to cover
    /// the stored values too.
    fn new(proposed: &'a Value, stored: &'a Value) -> Self {
        let mut stored = Cow::Borrowed(stored);
        if !is_equal(&stored["metadata"], &proposed["metadata"]) {
            stored.to_mut()["metadata"] = proposed["metadata"].clone();
        }
        Self { proposed: Cow::Borrowed(proposed), stored }
    }

    /// Writes into both objects, so that the rules take the value for stored and not for newly written.
    fn put_back(&mut self, at: &Location, value: Value) {
        at.set(self.proposed.to_mut(), value.clone());
        at.set(self.stored.to_mut(), value);
    }

    /// Moves parked spec values out of `kept`, so that their conversion is retried. If a field has been set again
    /// since, its value stays parked and a warning is returned.
    fn put_back_parked_values(&mut self, kept: &mut Kept) -> Vec<Finding> {
        let mut warnings = Vec::new();
        kept.changes.retain(|record| {
            let at = record.path.location_before_list();
            let parked_value = match &record.was {
                Some(was) if record.parked && !at.in_status() => was,
                _ => return true,
            };
            let is_set_again = at.get(&self.proposed).is_some() || at.get(&self.stored).is_some();
            if is_set_again {
                warnings.push(set_again_warning(&record.rule, at, parked_value));
            } else {
                self.put_back(&at, parked_value.clone());
            }
            is_set_again
        });
        warnings
    }

    /// Puts back the values that the API server has pruned, and returns a finding for each that may be lost. Does
    /// nothing if the update changes the spec, because the new spec takes precedence.
    fn put_back_pruned_values(&mut self, pack: &Pack, kept: &Kept, target: &Target) -> Vec<Finding> {
        if !is_equal(&self.proposed["spec"], &self.stored["spec"]) {
            return Vec::new();
        }
        let recovery = recover(pack, &self.stored, kept, target);
        for (at, value) in recovery.values {
            self.put_back(&at, value);
        }
        recovery.lost
    }

    /// Converts the proposed object, and records in `kept` what the rules change in the stored one.
    fn convert_and_record(&self, pack: &Pack, target: &Target, kept: &mut Kept) -> Conversion {
        let Outcome { conversion, records } = apply_rules(pack, &self.proposed, &self.stored, target);
        if is_equal(&self.proposed, &self.stored) {
            kept.merge(pack, &conversion.object, records);
        } else {
            let of_stored = apply_rules(pack, &self.stored, &self.stored, target);
            kept.merge(pack, &of_stored.conversion.object, of_stored.records);
        }
        conversion
    }
}

fn set_again_warning(rule: &str, at: Location, parked_value: &Value) -> Finding {
    let message = format!(
        "{at} was {}, which could not be converted, and has been set anew.",
        inline_or_hidden(is_sensitive_at(&at), parked_value)
    );
    Finding { preexisting: true, ..Finding::new(Severity::Warning, rule, at, message, "Check its value.") }
}

/// Applies all rules to `input`, which is being written over `stored`.
fn apply_rules(pack: &Pack, input: &Value, stored: &Value, target: &Target) -> Outcome {
    ConversionJob { pack, input, stored: Some(stored), target, accepted: &[] }.apply()
}

/// The finding if the `kept` annotation in `converted` would overwrite an `unreadable` one, or exceed the size limit.
fn why_values_cannot_be_saved(
    pack: &Pack,
    object: &Value,
    converted: &Value,
    unreadable: Option<UnreadableMark>,
) -> Option<Finding> {
    let (mut message, fix) = match (unreadable, annotation_bytes_over_limit(converted, 0)) {
        (Some(unreadable), _) => (
            format!("The annotation {unreadable}."),
            "Use the release that wrote it, or save and remove it.".to_owned(),
        ),
        (None, Some(excess)) => (
            format!("The old values do not fit into {KEPT}: annotations are limited to 256 KiB."),
            format!("Shorten the object's other annotations by {excess} bytes or more."),
        ),
        (None, None) => return None,
    };
    if let Some(path) = first_retyped_difference(pack, object, converted) {
        message = format!(
            "{message} So {path} keeps a shape that the provider cannot decode, and one such object stops the whole provider."
        );
    }
    let finding = CANNOT_KEEP.finding(annotation_location(KEPT), message, fix);
    Some(Finding { preexisting: true, ..finding })
}

/// The first field whose type the upgrade changes, and whose value differs between `object` and `converted`.
fn first_retyped_difference<'a>(pack: &'a Pack, object: &Value, converted: &Value) -> Option<&'a FieldPath> {
    let mut paths = pack
        .field_changes(pack.kind_of(object)?)
        .filter(|change| change.changes_type())
        .map(|change| change.old);
    paths.find(|path| path.location_before_list().get(object) != path.location_before_list().get(converted))
}

/// Whether a provider with the schema `target` cannot decode the object. One such object keeps it from starting.
pub fn blocks_provider_startup(pack: &Pack, object: &Value, target: &Target) -> bool {
    pack.kind_of(object).is_some_and(|kind| pack.changes_a_type(kind))
        && first_retyped_difference(pack, object, &convert_stored(pack, object, target).object).is_some()
}

/// Whether an upgrade has taken something from the object that a rollback would put back.
pub fn has_kept_values(object: &Value) -> bool {
    Kept::on(object).is_ok_and(|kept| kept.is_some_and(|kept| !kept.changes.is_empty()))
}

/// Converts a stored object as an empty patch to it would.
pub fn convert_stored(pack: &Pack, object: &Value, target: &Target) -> Conversion {
    convert_write(pack, object, Some(object), target)
}

/// Equality, with a shortcut for `convert_stored`, which passes the same reference as both objects.
fn is_equal(left: &Value, right: &Value) -> bool {
    std::ptr::eq(left, right) || left == right
}
