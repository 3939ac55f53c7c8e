//! Undoes the conversion of a stored object, for a rollback. Our `kept` annotation has a record for each converted
//! field: its `path`, what it `was` before the conversion, and what the conversion made of it (`now`).

use serde_json::Value;

use super::kept::{Kept, KeptValue};
use super::{Conversion, Target, convert_best_effort, convert_stored};
use crate::base::names::KEPT;
use crate::base::{UnreadableMark, Versioned, annotate, inline_or_hidden, is_sensitive_at};
use crate::change::{FieldChange, Side, ValueConversion};
use crate::findings::{Finding, Severity};
use crate::rules::Pack;

/// Writes the saved values back, removes the annotation, and converts the remaining fields to their old form. A field
/// that was edited since stays as it is, with a warning.
pub fn restore(pack: &Pack, object: &Value) -> Result<Conversion, UnreadableMark> {
    let kept = Kept::on(object)?.unwrap_or_default();
    // The object may be partly downgraded already, so detect edits on its upgraded form.
    let upgraded = convert_best_effort(pack, object, Side::After);
    let mut restored = object.clone();
    let mut warnings = Vec::new();
    for record in &kept.changes {
        match undo_for(pack, &kept, record, object, &upgraded) {
            Undo::Nothing => {}
            Undo::WriteOldValue => {
                record.path.location_before_list().assign(&mut restored, record.was.clone());
            }
            Undo::KeepEdit => warnings.extend(kept_edit_warning(record)),
        }
    }
    annotate(&mut restored, KEPT, None);
    let mut conversion = convert_stored(pack, &restored, &Target::All(Side::Before));
    conversion.findings.extend(warnings);
    Ok(conversion)
}

/// None for a status field, and for a field that had no value before the upgrade.
fn kept_edit_warning(record: &KeptValue) -> Option<Finding> {
    let was = record.was.as_ref()?;
    let at = record.path.location_before_list();
    if at.in_status() {
        return None;
    }
    let message = format!(
        "{at} was {} before the upgrade, and the object was edited since.",
        inline_or_hidden(is_sensitive_at(&at), was)
    );
    Some(Finding::new(Severity::Warning, &record.rule, at, message, "The edit stays; check it."))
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
        let is_record_of_old_path = *old == record.path;
        let is_unset_or_default = current.is_none_or(|value| mapping.default.as_ref() == Some(value));
        let is_new_path_pruned = new.location_before_list().get(object).is_none();
        let is_lost = is_record_of_old_path && is_unset_or_default && is_new_path_pruned;
        return if is_lost { Undo::WriteOldValue } else { Undo::Nothing };
    }
    let is_removed_and_set_again = record.now.is_none() && current.is_some();
    let has_original_value = current == record.was.as_ref();
    if is_removed_and_set_again || has_original_value {
        return Undo::Nothing;
    }
    // One rule can change several fields, such as `cluster` and `region`. Restore them only if none was edited.
    let mut restored_together = kept.changes.iter().filter(|other| other.has_same_rule_and_section(record));
    if restored_together.any(|other| was_edited(pack, other, object, upgraded)) {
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
    let has_distinct_old_form = downgraded != record.now;
    let current = at.get(object);
    let is_known_value =
        current == record.was.as_ref() || record.equals_now(current) || current == downgraded.as_ref();
    has_distinct_old_form && !is_known_value
}
