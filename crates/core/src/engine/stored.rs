//! Converts objects that are stored in a cluster, and undoes that for a rollback. Every value that conversion removes
//! or changes is saved in the `kept` annotation. A parked value could not be converted, and was moved into that
//! annotation so that the provider can decode the object.

use std::borrow::Cow;

use serde_json::Value;

use super::kept::{Kept, KeptValue};
use super::recover::{Recovery, recover};
use super::{Conversion, Run, Target, apply_as_stored};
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
    let run = |input, stored| Run { pack, input, stored, target, accepted: &[] }.apply();
    let Some(stored) = stored else { return run(object, None).0 };

    let readable = Kept::on(object).map(Option::unwrap_or_default);
    let earlier = readable.clone().unwrap_or_default();
    let mut input = Cow::Borrowed(object);
    let mut stored = Cow::Borrowed(stored);
    let mut kept = earlier.clone();
    // Give `stored` the write's metadata, so that the write's accept annotation also covers the stored values.
    if !same(&stored["metadata"], &object["metadata"]) {
        stored.to_mut()["metadata"] = object["metadata"].clone();
    }
    let superseded = retry_parked(&mut kept, &mut input, &mut stored);
    // Recover pruned values only if the write leaves the spec unchanged. Otherwise its spec takes precedence.
    let untouched = same(&input["spec"], &stored["spec"]);
    let recovery = if untouched { recover(pack, &stored, &earlier, target) } else { Recovery::default() };
    for (at, value) in recovery.values {
        at.set(input.to_mut(), value.clone());
        at.set(stored.to_mut(), value);
    }
    let (mut conversion, mut changes) = run(&input, Some(&stored));
    // The annotation records only stored values. If the write differs from them, convert `stored` separately.
    let mut stored_result = None;
    if !same(&input, &stored) {
        let (conversion, stored_changes) = run(&stored, Some(&stored));
        (stored_result, changes) = (Some(conversion.object), stored_changes);
    }
    conversion.findings.extend(superseded.into_iter().chain(recovery.lost));
    kept.add(pack, stored_result.as_ref().unwrap_or(&conversion.object), changes);
    // If the records are unchanged, the annotation needs no update.
    if kept.changes.len() == earlier.changes.len()
        && kept.changes.iter().all(|change| earlier.changes.contains(change))
    {
        return conversion;
    }

    kept.write_to(&mut conversion.object);
    // Give up the conversion if it would overwrite an unreadable annotation, or exceed the size limit.
    let (mut message, fix) = match (readable, annotation_excess(&conversion.object, 0)) {
        (Err(unreadable), _) => (
            format!("The annotation {unreadable}."),
            "Use the release that wrote it, or save and remove it.".to_owned(),
        ),
        (Ok(_), Some(excess)) => (
            format!("The old values do not fit into {KEPT}: annotations are limited to 256 KiB."),
            format!("Shorten the object's other annotations by {excess} bytes or more."),
        ),
        (Ok(_), None) => return conversion,
    };
    if let Some(path) = reshaped_between(pack, object, &conversion.object) {
        message = format!(
            "{message} So {path} keeps a shape that the provider cannot decode, and one such object stops the whole provider."
        );
    }
    let finding = CANNOT_KEEP.finding(annotation_at(KEPT), message, fix);
    conversion.findings.push(Finding { preexisting: true, ..finding });
    Conversion { object: object.clone(), ..conversion }
}

/// The first field whose type the upgrade changes, and whose value differs between `object` and `converted`.
fn reshaped_between<'a>(pack: &'a Pack, object: &Value, converted: &Value) -> Option<&'a FieldPath> {
    let mut paths =
        pack.fields_of(pack.kind_of(object)?).filter(|change| change.changes_type()).map(|change| change.old);
    paths.find(|path| path.anchor().get(object) != path.anchor().get(converted))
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
    let mut superseded = Vec::new();
    kept.changes.retain(|change| {
        let at = change.path.anchor();
        if !change.parked || at.in_status() {
            return true;
        }
        let Some(was) = &change.was else { return true };
        if at.get(input).is_none() && at.get(stored).is_none() {
            at.set(input.to_mut(), was.clone());
            at.set(stored.to_mut(), was.clone());
            return false;
        }
        let message = format!(
            "{at} was {}, which could not be converted, and has been set anew.",
            inline_or_hidden(is_sensitive_at(&at), was)
        );
        let finding = Finding::new(Severity::Warning, &change.rule, at, message, "Check its value.");
        superseded.push(Finding { preexisting: true, ..finding });
        true
    });
    superseded
}

/// Undoes [`convert_write`] for a rollback: restores the old forms and the kept values, and removes the annotation.
/// A field that was edited since stays as it is, with a finding that shows the kept value.
pub fn restore(pack: &Pack, object: &Value) -> Result<Conversion, Unreadable> {
    let kept = Kept::on(object)?.unwrap_or_default();

    // The object may be partly downgraded already, so detect edits on its upgraded form.
    let forward = apply_as_stored(pack, object, Side::After);
    let edited = |change: &KeptValue| {
        let (at, downgraded) = (change.path.anchor(), change.downgraded(pack, object));
        // Whether the current value is the original, or the result of our own upgrade or downgrade.
        let is_ours = change.is_now(at.get(object))
            || [&change.was, &downgraded].iter().any(|value| value.as_ref() == at.get(object));
        // Two old-form values can upgrade to the same value, so the first test alone would miss some edits.
        !change.is_now(at.get(&forward)) || (downgraded != change.now && !is_ours)
    };
    let (mut restored, mut findings) = (object.clone(), Vec::new());
    for change in &kept.changes {
        let at = change.path.anchor();
        if let Some(FieldChange {
            old, new: Some(new), conversion: ValueConversion::Mapping(mapping), ..
        }) = change.reversible_move(pack, object)
        {
            // `convert_stored` below moves the value back from the new path. Use the record only if the API server
            // has pruned that path, which happens when the old CRD was installed without our widening.
            let is_unset = at.get(object).is_none_or(|value| mapping.default.as_ref() == Some(value));
            if *old == change.path && is_unset && new.anchor().get(object).is_none() {
                at.assign(&mut restored, change.was.clone());
            }
            continue;
        }
        let declared_again = change.now.is_none() && at.get(object).is_some();
        if declared_again || at.get(object) == change.was.as_ref() {
            continue;
        }
        // Restore the records of one rule and section together, and only if none of their fields was edited.
        if !kept.changes.iter().filter(|other| other.goes_with(change)).any(edited) {
            at.assign(&mut restored, change.was.clone());
        } else if let Some(was) = &change.was
            && !at.in_status()
        {
            let message = format!(
                "{at} was {} before the upgrade, and the object was edited since.",
                inline_or_hidden(is_sensitive_at(&at), was)
            );
            findings.push(Finding::new(
                Severity::Warning,
                &change.rule,
                at,
                message,
                "The edit stays; check it.",
            ));
        }
    }
    annotate(&mut restored, KEPT, None);
    let mut conversion = convert_stored(pack, &restored, &Target::All(Side::Before));
    conversion.findings.extend(findings);
    Ok(conversion)
}
