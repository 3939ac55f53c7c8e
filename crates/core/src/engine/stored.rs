//! Converting objects that a cluster holds, where nothing may be lost.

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

/// What a write of `object` becomes. Whatever it takes from `stored` goes into the kept annotation.
pub fn convert_write(pack: &Pack, object: &Value, stored: Option<&Value>, target: &Target) -> Conversion {
    let run = |input, stored| Run { pack, input, stored, target, accepted: &[] }.apply();
    let Some(stored) = stored else { return run(object, None).0 };

    let readable = Kept::on(object).map(Option::unwrap_or_default);
    let earlier = readable.clone().unwrap_or_default();
    let (mut input, mut stored, mut kept) = (Cow::Borrowed(object), Cow::Borrowed(stored), earlier.clone());
    // The stored values are judged by the decisions that this write accepts.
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
    let mut swept = None;
    if !same(&input, &stored) {
        let (conversion, stored_changes) = run(&stored, Some(&stored));
        (swept, changes) = (Some(conversion.object), stored_changes);
    }
    conversion.findings.extend(superseded.into_iter().chain(recovery.lost));
    kept.add(pack, swept.as_ref().unwrap_or(&conversion.object), changes);
    if kept.changes.len() == earlier.changes.len()
        && kept.changes.iter().all(|change| earlier.changes.contains(change))
    {
        return conversion;
    }

    kept.write_to(&mut conversion.object);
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

fn reshaped_between<'a>(pack: &'a Pack, object: &Value, converted: &Value) -> Option<&'a FieldPath> {
    let mut paths =
        pack.fields_of(pack.kind_of(object)?).filter(|change| change.changes_type()).map(|change| change.old);
    paths.find(|path| path.anchor().get(object) != path.anchor().get(converted))
}

/// Whether a provider on `target` cannot decode the object. One such object keeps it from starting.
pub fn stops_provider(pack: &Pack, object: &Value, target: &Target) -> bool {
    pack.kind_of(object).is_some_and(|kind| pack.changes_a_type(kind))
        && reshaped_between(pack, object, &convert_stored(pack, object, target).object).is_some()
}

/// Whether an upgrade has taken something from the object that [`restore`] would put back.
pub fn has_kept_values(object: &Value) -> bool {
    Kept::on(object).is_ok_and(|kept| kept.is_some_and(|kept| !kept.changes.is_empty()))
}

/// What an empty write makes of a stored object.
pub fn convert_stored(pack: &Pack, object: &Value, target: &Target) -> Conversion {
    convert_write(pack, object, Some(object), target)
}

/// A sweep passes one object as both, which need not be compared with itself.
fn same(left: &Value, right: &Value) -> bool {
    std::ptr::eq(left, right) || left == right
}

/// Puts parked values back for another try. Reports those whose place has been taken since.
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

/// Undoes [`convert_write`] for the earlier provider: old shapes, kept values, and no annotation.
/// A field that was edited since stays as it is, with a finding that shows the kept value.
pub fn restore(pack: &Pack, object: &Value) -> Result<Conversion, Unreadable> {
    let kept = Kept::on(object)?.unwrap_or_default();

    // The object may be partly downgraded already, so detect edits on its upgraded form.
    let forward = apply_as_stored(pack, object, Side::After);
    let edited = |change: &KeptValue| {
        let (at, downgraded) = (change.path.anchor(), change.downgraded(pack, object));
        let is_ours = change.is_now(at.get(object))
            || [&change.was, &downgraded].iter().any(|value| value.as_ref() == at.get(object));
        // Two values in the earlier shape can have the same forward form.
        !change.is_now(at.get(&forward)) || (downgraded != change.now && !is_ours)
    };
    let (mut restored, mut findings) = (object.clone(), Vec::new());
    for change in &kept.changes {
        let at = change.path.anchor();
        if let Some(FieldChange {
            old, new: Some(new), conversion: ValueConversion::Mapping(mapping), ..
        }) = change.reversible_move(pack, object)
        {
            // The value at the new path goes back below. It is only missing if no bridge has held it.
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
