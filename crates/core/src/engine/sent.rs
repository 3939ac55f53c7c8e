//! Tracks whether a field manager still sends a removed or moved field inside a list, such as `bucketAccess[].cluster`.
//!
//! `managedFields` names only the owner of the whole list, and the stored list is already converted. So we assume that
//! the manager sends the old field if the unconverted list, which our `kept` annotation saves, has it. Where that is
//! wrong, as after the manifest was fixed, the webhook adds a `Sent` note to the annotation, which overrides it.

use serde_json::{Value, json};

use super::kept::{Kept, Sent};

use crate::base::{FieldPath, Versioned, annotation_bytes_over_limit};

/// Whether `manager`, which owns the list, last sent it with the old field at `path`.
pub fn sends_old_field(object: &Value, manager: &str, path: &FieldPath) -> bool {
    if has_field(object, path) {
        return true;
    }
    // An unreadable annotation counts as empty.
    let kept = Kept::on(object).ok().flatten().unwrap_or_default();
    match kept.sent.iter().find(|note| note.manager == manager && note.path == *path) {
        Some(note) => note.is_old_form,
        None => saved_list_has_field(&kept, path),
    }
}

/// Records which form `request` sent, if [`sends_old_field`] would get it wrong from `converted` alone.
pub fn record_sent_form(converted: &mut Value, request: &Value, manager: &str, path: &FieldPath) {
    // Do not overwrite an unreadable annotation: another release may have written it.
    let Ok(kept_before) = Kept::on(converted).map(Option::unwrap_or_default) else { return };
    let mut kept = kept_before.clone();
    let sent_old_field = has_field(request, path);
    let inferred_without_note = has_field(converted, path) || saved_list_has_field(&kept, path);
    let needs_note = sent_old_field != inferred_without_note;
    let note = Sent { manager: manager.to_owned(), path: path.clone(), is_old_form: sent_old_field };
    // Remove this manager's earlier note for the path, unless it is still needed and unchanged.
    kept.sent.retain(|earlier| {
        let is_unrelated = earlier.manager != manager || earlier.path != *path;
        is_unrelated || (needs_note && *earlier == note)
    });
    if needs_note && !kept.sent.contains(&note) {
        kept.sent.push(note);
    }
    if kept != kept_before {
        kept.write_to(converted);
        // Drop the note if it exceeds the annotation limit. The API server would refuse the write.
        if annotation_bytes_over_limit(converted, 0).is_some() {
            kept_before.write_to(converted);
        }
    }
}

fn has_field(object: &Value, path: &FieldPath) -> bool {
    !path.find(object).is_empty()
}

/// Whether a list that `kept` saved from before its conversion has the field at `path`.
fn saved_list_has_field(kept: &Kept, path: &FieldPath) -> bool {
    kept.changes.iter().filter(|record| record.path == path.before_list()).any(|record| {
        let mut unconverted = json!({});
        record.path.location_before_list().assign(&mut unconverted, record.was.clone());
        has_field(&unconverted, path)
    })
}
