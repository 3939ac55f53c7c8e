//! Tracks whether a field manager still sends the old form of a field inside a list.
//!
//! `managedFields` names only the owner of the whole list, and the stored list is already converted. So the answer is
//! inferred from the old values in the `kept` annotation. Where that would be wrong, the webhook adds a `Sent` note.

use serde_json::{Value, json};

use super::kept::{Kept, Sent};

use crate::base::{FieldPath, Versioned, annotation_excess};

/// Whether `manager`, which owns the list, last sent it with the old field at `path`.
pub fn sends_old_field(object: &Value, manager: &str, path: &FieldPath) -> bool {
    // An unreadable annotation counts as empty.
    let kept = Kept::on(object).ok().flatten().unwrap_or_default();
    let noted = kept.sent.iter().find(|sent| sent.manager == manager && sent.path == *path);
    is_in(object, path) || noted.map_or_else(|| was_in(&kept, path), |sent| sent.old)
}

/// Records which form `request` sent, if [`sends_old_field`] would get it wrong from `converted` alone.
pub fn note_sent(converted: &mut Value, request: &Value, manager: &str, path: &FieldPath) {
    // Do not overwrite an unreadable annotation: another release may have written it.
    let Ok(earlier) = Kept::on(converted).map(Option::unwrap_or_default) else { return };
    let mut kept = earlier.clone();
    let old = is_in(request, path);
    let note = Sent { manager: manager.to_owned(), path: path.clone(), old };
    let is_needed = old != (is_in(converted, path) || was_in(&kept, path));
    // Remove this manager's earlier note for the path, unless it is still needed and unchanged.
    kept.sent.retain(|sent| sent.manager != manager || sent.path != *path || (is_needed && *sent == note));
    if is_needed && !kept.sent.contains(&note) {
        kept.sent.push(note);
    }
    if kept != earlier {
        kept.write_to(converted);
        // Drop the note if it exceeds the annotation limit, or the API server refuses the write.
        if annotation_excess(converted, 0).is_some() {
            earlier.write_to(converted);
        }
    }
}

fn is_in(object: &Value, path: &FieldPath) -> bool {
    !path.find(object).is_empty()
}

/// Whether a list that `kept` saved from before its conversion has the field at `path`.
fn was_in(kept: &Kept, path: &FieldPath) -> bool {
    kept.changes.iter().filter(|change| change.path == path.before_list()).any(|change| {
        let mut earlier = json!({});
        change.path.anchor().assign(&mut earlier, change.was.clone());
        is_in(&earlier, path)
    })
}
