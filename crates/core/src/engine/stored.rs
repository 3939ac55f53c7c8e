//! Converts objects that are stored in a cluster ([`convert_write`]), and undoes that for a rollback ([`restore`]).
//!
//! For each stored value that conversion removes or changes, our `kept` annotation gets a record: the field's `path`,
//! what it `was`, and what it is `now`. A parked value could not be converted, and was moved into that annotation so
//! that the provider can decode the object. A finding is one problem to report to the user.

use std::borrow::Cow;

use serde_json::Value;

use super::kept::{Kept, KeptValue};
use super::recover::{Recovery, recover};
use super::{Conversion, ConversionJob, Outcome, Target, convert_best_effort};
use crate::base::names::KEPT;
use crate::base::{
    FieldPath, UnreadableMark, Versioned, annotate, annotation_bytes_over_limit, annotation_location,
    inline_or_hidden, is_sensitive_at,
};
use crate::change::{FieldChange, Side, ValueConversion};
use crate::findings::registry::CANNOT_KEEP;
use crate::findings::{Finding, Severity};
use crate::rules::Pack;

/// Converts `object`, which is being written over `stored` (None for a create, which is simply converted).
///
/// 1. Puts parked values back, to try them again.
/// 2. Puts back values that the API server has pruned, if a copy can be found.
/// 3. Applies the rules.
/// 4. Saves the stored values that the rules changed in the `kept` annotation. If they cannot be saved, returns
///    `object` unchanged, with a finding.
pub fn convert_write(pack: &Pack, object: &Value, stored: Option<&Value>, target: &Target) -> Conversion {
    let Some(stored) = stored else {
        let job = ConversionJob { pack, input: object, stored: None, target, accepted: &[] };
        return job.apply().conversion;
    };
    // An unreadable annotation counts as empty. Its error matters only if we have to overwrite it.
    let read_annotation = Kept::on(object).map(Option::unwrap_or_default);
    let kept_before = read_annotation.clone().unwrap_or_default();
    let mut kept = kept_before.clone();

    // A value that is put back goes into both objects, so that the rules take it for stored and not for newly written.
    let mut input = Cow::Borrowed(object);
    let mut stored = Cow::Borrowed(stored);
    // The user accepts lossy changes in an annotation. Copy the write's metadata, so that this also covers stored
    // values.
    if !is_equal(&stored["metadata"], &object["metadata"]) {
        stored.to_mut()["metadata"] = object["metadata"].clone();
    }
    let parked_warnings = unpark_values(&mut kept, &mut input, &mut stored);
    // Recover pruned values only if the write leaves the spec unchanged. Otherwise its spec takes precedence.
    let keeps_spec = is_equal(&input["spec"], &stored["spec"]);
    let recovery =
        if keeps_spec { recover(pack, &stored, &kept_before, target) } else { Recovery::default() };
    for (at, value) in recovery.values {
        at.set(input.to_mut(), value.clone());
        at.set(stored.to_mut(), value);
    }

    let Outcome { mut conversion, records } = apply_rules(pack, &input, &stored, target);
    conversion.findings.extend(parked_warnings);
    conversion.findings.extend(recovery.lost);
    // The annotation records only stored values. If the write differs from them, convert `stored` separately.
    if is_equal(&input, &stored) {
        kept.merge(pack, &conversion.object, records);
    } else {
        let stored_outcome = apply_rules(pack, &stored, &stored, target);
        kept.merge(pack, &stored_outcome.conversion.object, stored_outcome.records);
    }
    let has_same_records = kept.changes.len() == kept_before.changes.len()
        && kept.changes.iter().all(|record| kept_before.changes.contains(record));
    if has_same_records {
        return conversion;
    }

    kept.write_to(&mut conversion.object);
    // Give up the conversion if its old values cannot be saved, because a rollback could not restore them.
    if let Some(finding) = why_values_cannot_be_saved(pack, object, &conversion.object, read_annotation.err())
    {
        conversion.findings.push(finding);
        conversion.object = object.clone();
    }
    conversion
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

/// Whether an upgrade has taken something from the object that [`restore`] would put back.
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

/// Moves parked spec values out of `kept` and back into both objects, so that their conversion is retried. If a field
/// has been set again since, its value stays parked and a warning is returned.
fn unpark_values(kept: &mut Kept, input: &mut Cow<'_, Value>, stored: &mut Cow<'_, Value>) -> Vec<Finding> {
    let mut warnings = Vec::new();
    for record in std::mem::take(&mut kept.changes) {
        let at = record.path.location_before_list();
        if record.parked
            && !at.in_status()
            && let Some(was) = &record.was
        {
            if at.get(input).is_none() && at.get(stored).is_none() {
                at.set(input.to_mut(), was.clone());
                at.set(stored.to_mut(), was.clone());
                // The value is back in the object, so its record is dropped.
                continue;
            }
            let message = format!(
                "{at} was {}, which could not be converted, and has been set anew.",
                inline_or_hidden(is_sensitive_at(&at), was)
            );
            let finding = Finding::new(Severity::Warning, &record.rule, at, message, "Check its value.");
            warnings.push(Finding { preexisting: true, ..finding });
        }
        kept.changes.push(record);
    }
    warnings
}

/// Undoes [`convert_write`] for a rollback: writes the saved values back, removes the annotation, and converts the
/// remaining fields to their old form. A field that was edited since stays as it is, with a warning.
pub fn restore(pack: &Pack, object: &Value) -> Result<Conversion, UnreadableMark> {
    let kept = Kept::on(object)?.unwrap_or_default();
    // The object may be partly downgraded already, so detect edits on its upgraded form.
    let upgraded = convert_best_effort(pack, object, Side::After);
    let mut restored = object.clone();
    let mut findings = Vec::new();
    for record in &kept.changes {
        let at = record.path.location_before_list();
        match undo_for(pack, &kept, record, object, &upgraded) {
            Undo::Nothing => {}
            Undo::WriteOldValue => at.assign(&mut restored, record.was.clone()),
            Undo::KeepEdit => {
                if let Some(was) = &record.was
                    && !at.in_status()
                {
                    let message = format!(
                        "{at} was {} before the upgrade, and the object was edited since.",
                        inline_or_hidden(is_sensitive_at(&at), was)
                    );
                    let fix = "The edit stays; check it.";
                    findings.push(Finding::new(Severity::Warning, &record.rule, at, message, fix));
                }
            }
        }
    }
    annotate(&mut restored, KEPT, None);
    let mut conversion = convert_stored(pack, &restored, &Target::All(Side::Before));
    conversion.findings.extend(findings);
    Ok(conversion)
}

/// What [`restore`] does with one record.
enum Undo {
    Nothing,
    WriteOldValue,
    KeepEdit,
}

/// Decides about one `record` of `kept`. `upgraded` is `object` converted to the new form.
fn undo_for(pack: &Pack, kept: &Kept, record: &KeptValue, object: &Value, upgraded: &Value) -> Undo {
    let current = record.path.location_before_list().get(object);
    if let Some(FieldChange { old, new: Some(new), conversion: ValueConversion::Mapping(mapping), .. }) =
        record.reversible_move(pack, object)
    {
        // The rule moved the field, and the conversion to the old form moves it back. Use the record only if the API
        // server has pruned the new path, which happens when the old CRD was installed without our widening.
        let is_unset = current.is_none_or(|value| mapping.default.as_ref() == Some(value));
        let is_lost = *old == record.path && is_unset && new.location_before_list().get(object).is_none();
        return if is_lost { Undo::WriteOldValue } else { Undo::Nothing };
    }
    let is_removed_and_set_again = record.now.is_none() && current.is_some();
    let has_original_value = current == record.was.as_ref();
    if is_removed_and_set_again || has_original_value {
        return Undo::Nothing;
    }
    // One rule can change several fields, such as `cluster` and `region`. Restore them only if none was edited.
    let mut group = kept.changes.iter().filter(|other| other.has_same_rule_and_section(record));
    if group.any(|member| was_edited(pack, member, object, upgraded)) {
        Undo::KeepEdit
    } else {
        Undo::WriteOldValue
    }
}

/// Whether someone has edited the field since `record` was made. `upgraded` is `object` converted to the new form.
fn was_edited(pack: &Pack, record: &KeptValue, object: &Value, upgraded: &Value) -> bool {
    let at = record.path.location_before_list();
    if !record.equals_now(at.get(upgraded)) {
        return true;
    }
    // Two old-form values can upgrade to the same value (`"sunday"` and `"7"` to `7`), so the test above misses some
    // edits. If the field has a distinct old form, any value but the original and our own conversions is an edit.
    let downgraded = record.now_in_old_form(pack, object);
    let has_old_form = downgraded != record.now;
    let current = at.get(object);
    let is_known_value =
        current == record.was.as_ref() || record.equals_now(current) || current == downgraded.as_ref();
    has_old_form && !is_known_value
}
