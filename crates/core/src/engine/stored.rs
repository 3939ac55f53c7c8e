//! Converts objects that are stored in a cluster, and undoes that for a rollback. Every value that conversion removes
//! or changes is saved in the `kept` annotation. A parked value could not be converted, and was moved into that
//! annotation so that the provider can decode the object.

use std::borrow::Cow;

use serde_json::Value;

use super::kept::{Kept, KeptValue};
use super::recover::{Recovery, recover};
use super::{Conversion, Outcome, Run, Target, apply_as_stored};
use crate::base::names::KEPT;
use crate::base::{
    FieldPath, Unreadable, Versioned, annotate, annotation_at, annotation_excess, inline_or_hidden,
    is_sensitive_at,
};
use crate::change::{FieldChange, Side, ValueConversion};
use crate::findings::registry::CANNOT_KEEP;
use crate::findings::{Finding, Severity};
use crate::rules::Pack;

/// Converts `object`, which is being written over `stored` (None for a create). Saves the stored values that
/// conversion changes in the `kept` annotation. If they cannot be saved, returns `object` unchanged, with a finding.
pub fn convert_write(pack: &Pack, object: &Value, stored: Option<&Value>, target: &Target) -> Conversion {
    let Some(stored) = stored else {
        let run = Run { pack, input: object, stored: None, target, accepted: &[] };
        return run.apply().conversion;
    };
    let annotation = Kept::on(object).map(Option::unwrap_or_default);
    let kept_before = annotation.clone().unwrap_or_default();
    let mut kept = kept_before.clone();

    let mut input = Cow::Borrowed(object);
    let mut stored = Cow::Borrowed(stored);
    // Give `stored` the write's metadata, so that the write's accept annotation also covers the stored values.
    if !same(&stored["metadata"], &object["metadata"]) {
        stored.to_mut()["metadata"] = object["metadata"].clone();
    }
    let parked_warnings = retry_parked(&mut kept, &mut input, &mut stored);
    // Recover pruned values only if the write leaves the spec unchanged. Otherwise its spec takes precedence.
    let keeps_spec = same(&input["spec"], &stored["spec"]);
    let recovery =
        if keeps_spec { recover(pack, &stored, &kept_before, target) } else { Recovery::default() };
    for (at, value) in recovery.values {
        at.set(input.to_mut(), value.clone());
        at.set(stored.to_mut(), value);
    }

    let Outcome { mut conversion, records } = apply_over(pack, &input, &stored, target);
    conversion.findings.extend(parked_warnings);
    conversion.findings.extend(recovery.lost);
    // The annotation records only stored values. If the write differs from them, convert `stored` separately.
    if same(&input, &stored) {
        kept.add(pack, &conversion.object, records);
    } else {
        let stored_outcome = apply_over(pack, &stored, &stored, target);
        kept.add(pack, &stored_outcome.conversion.object, stored_outcome.records);
    }
    let has_same_records = kept.changes.len() == kept_before.changes.len()
        && kept.changes.iter().all(|record| kept_before.changes.contains(record));
    if has_same_records {
        return conversion;
    }

    kept.write_to(&mut conversion.object);
    // Give up the conversion if its old values cannot be saved, because a rollback could not restore them.
    if let Some(finding) = cannot_keep(pack, object, &conversion.object, annotation.err()) {
        conversion.findings.push(finding);
        conversion.object = object.clone();
    }
    conversion
}

/// Applies all rules to `input`, which is being written over `stored`.
fn apply_over(pack: &Pack, input: &Value, stored: &Value, target: &Target) -> Outcome {
    Run { pack, input, stored: Some(stored), target, accepted: &[] }.apply()
}

/// The finding if the `kept` annotation in `converted` would overwrite an `unreadable` one, or exceed the size limit.
fn cannot_keep(
    pack: &Pack,
    object: &Value,
    converted: &Value,
    unreadable: Option<Unreadable>,
) -> Option<Finding> {
    let (mut message, fix) = match (unreadable, annotation_excess(converted, 0)) {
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
    if let Some(path) = reshaped_between(pack, object, converted) {
        message = format!(
            "{message} So {path} keeps a shape that the provider cannot decode, and one such object stops the whole provider."
        );
    }
    let finding = CANNOT_KEEP.finding(annotation_at(KEPT), message, fix);
    Some(Finding { preexisting: true, ..finding })
}

/// The first field whose type the upgrade changes, and whose value differs between `object` and `converted`.
fn reshaped_between<'a>(pack: &'a Pack, object: &Value, converted: &Value) -> Option<&'a FieldPath> {
    let mut paths =
        pack.fields_of(pack.kind_of(object)?).filter(|change| change.changes_type()).map(|change| change.old);
    paths.find(|path| path.fixed_prefix().get(object) != path.fixed_prefix().get(converted))
}

/// Whether a provider with the schema `target` cannot decode the object. One such object keeps it from starting.
pub fn stops_provider(pack: &Pack, object: &Value, target: &Target) -> bool {
    pack.kind_of(object).is_some_and(|kind| pack.changes_a_type(kind))
        && reshaped_between(pack, object, &convert_stored(pack, object, target).object).is_some()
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
fn same(left: &Value, right: &Value) -> bool {
    std::ptr::eq(left, right) || left == right
}

/// Moves parked spec values back into both objects, so that their conversion is retried. If a field has been set
/// again since, its value stays parked and a warning is returned.
fn retry_parked(kept: &mut Kept, input: &mut Cow<'_, Value>, stored: &mut Cow<'_, Value>) -> Vec<Finding> {
    let mut warnings = Vec::new();
    for record in std::mem::take(&mut kept.changes) {
        let at = record.path.fixed_prefix();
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

/// Undoes [`convert_write`] for a rollback: restores the old forms and the kept values, and removes the annotation.
/// A field that was edited since stays as it is, with a finding that shows the kept value.
pub fn restore(pack: &Pack, object: &Value) -> Result<Conversion, Unreadable> {
    let kept = Kept::on(object)?.unwrap_or_default();
    // The object may be partly downgraded already, so detect edits on its upgraded form.
    let upgraded = apply_as_stored(pack, object, Side::After);
    let mut restored = object.clone();
    let mut findings = Vec::new();
    for record in &kept.changes {
        let at = record.path.fixed_prefix();
        let current = at.get(object);
        if let Some(FieldChange {
            old, new: Some(new), conversion: ValueConversion::Mapping(mapping), ..
        }) = record.reversible_move(pack, object)
        {
            // `convert_stored` below moves the value back from the new path. Use the record only if the API server
            // has pruned that path, which happens when the old CRD was installed without our widening.
            let is_unset = current.is_none_or(|value| mapping.default.as_ref() == Some(value));
            if *old == record.path && is_unset && new.fixed_prefix().get(object).is_none() {
                at.assign(&mut restored, record.was.clone());
            }
            continue;
        }
        let is_removed_and_set_again = record.now.is_none() && current.is_some();
        let has_original_value = current == record.was.as_ref();
        if is_removed_and_set_again || has_original_value {
            continue;
        }
        // Restore the records of one rule and section together, and only if none of their fields was edited.
        let mut group = kept.changes.iter().filter(|other| other.goes_with(record));
        if !group.any(|member| was_edited(pack, member, object, &upgraded)) {
            at.assign(&mut restored, record.was.clone());
        } else if let Some(was) = &record.was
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
    annotate(&mut restored, KEPT, None);
    let mut conversion = convert_stored(pack, &restored, &Target::All(Side::Before));
    conversion.findings.extend(findings);
    Ok(conversion)
}

/// Whether someone has edited the field since `record` was made. `upgraded` is `object` converted to the new form.
fn was_edited(pack: &Pack, record: &KeptValue, object: &Value, upgraded: &Value) -> bool {
    let at = record.path.fixed_prefix();
    if !record.is_now(at.get(upgraded)) {
        return true;
    }
    // Two old-form values can upgrade to the same value, so the test above misses some edits. If the field has an old
    // form of its own, its value has to be the original, or the result of our own upgrade or downgrade.
    let downgraded = record.downgraded(pack, object);
    let has_old_form = downgraded != record.now;
    let current = at.get(object);
    let is_known_value =
        current == record.was.as_ref() || record.is_now(current) || current == downgraded.as_ref();
    has_old_form && !is_known_value
}
