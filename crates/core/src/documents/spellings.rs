//! Computes how a field path is spelled in the old and in the new schema, when a field along it changes between a
//! one-entry list and that entry alone. If `a` loses its list, both `a[0].b` and `a.b` give old `a[0].b` and new `a.b`.

use super::paths::is_list_entry;
use crate::base::Part;
use crate::change::{FieldChange, Form};
use crate::rules::{Kind, Pack};

#[derive(Default)]
pub struct Spellings<'a> {
    pub old: Vec<Part>,
    pub new: Vec<Part>,
    /// The first change that makes the new spelling differ from the given path.
    pub respelled_by: Option<FieldChange<'a>>,
    /// A change that keeps only the first entry of a list, while the path leads to a later entry.
    pub entry_dropped_by: Option<FieldChange<'a>>,
}

impl<'a> Spellings<'a> {
    /// Computes both spellings of `path`, which may use either spelling at each field.
    pub fn of(pack: &'a Pack, kind: &Kind, path: &[Part]) -> Self {
        let mut spellings = Self::default();
        // The path so far, without its list indices.
        let mut keys = Vec::new();
        let mut parts = path.iter().peekable();
        while let Some(part) = parts.next() {
            spellings.old.push(part.clone());
            spellings.new.push(part.clone());
            let Part::Key(name) = part else { continue };
            // Skip the wildcard `*`, which is stored as a key. Skip every key if no field gains or loses a list.
            if is_list_entry(part) || pack.rewrapped_fields(kind).is_empty() {
                continue;
            }
            keys.push(name.as_str());
            // A path that ends at the field is the same in both spellings.
            if parts.peek().is_none() {
                break;
            }
            let Some(change) = list_change_at(pack, kind, &keys) else { continue };
            // Consume the list index, if the path has one. Only the spelling with the list gets an index.
            let entry = parts.next_if(|part| is_list_entry(part));
            let was_list = change.retype().is_some_and(|retype| retype.from == Form::List);
            let spelling_with_list = if was_list { &mut spellings.old } else { &mut spellings.new };
            spelling_with_list.push(entry.cloned().unwrap_or(Part::Index(0)));
            let uses_old_spelling = entry.is_some() == was_list;
            if uses_old_spelling {
                spellings.respelled_by.get_or_insert(change);
            }
            let leads_to_later_entry = matches!(entry, Some(Part::Index(1..)));
            if was_list && leads_to_later_entry {
                spellings.entry_dropped_by.get_or_insert(change);
            }
        }
        spellings
    }
}

/// The change by which the field at `keys` gains or loses a list.
fn list_change_at<'a>(pack: &'a Pack, kind: &Kind, keys: &[&str]) -> Option<FieldChange<'a>> {
    pack.field_changes(kind)
        .find(|change| change.wraps_or_unwraps_list() && change.old.keys().eq(keys.iter().copied()))
}
