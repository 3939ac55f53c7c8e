//! Computes how a field path is spelled in the old and in the new schema, when a field along it changes between a
//! one-entry list and that entry alone. If `a` loses its list, both `a[0].b` and `a.b` give old `a[0].b` and new `a.b`.

use super::paths::is_list_entry;
use crate::base::Part;
use crate::change::{FieldChange, JsonType};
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
        let has_list_changes = !pack.list_wrapping_fields(kind).is_empty();
        let mut keys_so_far = Vec::new();
        let mut parts = path.iter().peekable();
        while let Some(part) = parts.next() {
            spellings.old.push(part.clone());
            spellings.new.push(part.clone());
            // The wildcard `*` is stored as a key, but stands for a list entry.
            if has_list_changes
                && let Part::Key(name) = part
                && !is_list_entry(part)
            {
                keys_so_far.push(name.as_str());
                // A path that ends at the field is the same in both spellings.
                let continues_into_field = parts.peek().is_some();
                if continues_into_field && let Some(change) = list_change_at(pack, kind, &keys_so_far) {
                    let index = parts.next_if(|part| is_list_entry(part));
                    spellings.push_index(change, index);
                }
            }
        }
        spellings
    }

    /// Appends a list index to the one spelling in which the field of `change` is a list. `given_index` is the index
    /// that the path has after that field, if any.
    fn push_index(&mut self, change: FieldChange<'a>, given_index: Option<&Part>) {
        let index = given_index.cloned().unwrap_or(Part::Index(0));
        let loses_list = change.retype().is_some_and(|retype| retype.from == JsonType::List);
        if loses_list {
            if given_index.is_some() {
                self.respelled_by.get_or_insert(change);
            }
            if matches!(index, Part::Index(1..)) {
                self.entry_dropped_by.get_or_insert(change);
            }
            self.old.push(index);
        } else {
            if given_index.is_none() {
                self.respelled_by.get_or_insert(change);
            }
            self.new.push(index);
        }
    }
}

fn list_change_at<'a>(pack: &'a Pack, kind: &Kind, keys: &[&str]) -> Option<FieldChange<'a>> {
    pack.field_changes(kind)
        .find(|change| change.wraps_or_unwraps_list() && change.old.keys().eq(keys.iter().copied()))
}
