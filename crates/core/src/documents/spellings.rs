//! Computes the old and the new spelling of a path through fields that gain or lose a list, as `a[0].b` and `a.b`.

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
    pub surplus: Option<FieldChange<'a>>,
}

impl<'a> Spellings<'a> {
    /// `path` may use either spelling at each field.
    pub fn of(pack: &'a Pack, kind: &Kind, path: &[Part]) -> Self {
        let mut spellings = Self::default();
        let mut keys = Vec::new();
        let mut parts = path.iter().peekable();
        while let Some(part) = parts.next() {
            spellings.old.push(part.clone());
            spellings.new.push(part.clone());
            let Part::Key(name) = part else { continue };
            if is_list_entry(part) || pack.rewrapped(kind).is_empty() {
                continue;
            }
            keys.push(name.as_str());
            // A path that ends at the field is the same in both spellings.
            if parts.peek().is_none() {
                break;
            }
            let is_here =
                |change: &FieldChange<'_>| change.rewraps() && change.old.keys().eq(keys.iter().copied());
            let Some(change) = pack.fields_of(kind).find(is_here) else { continue };
            // Consume the list index, if the path has one. Only the spelling with the list gets an index.
            let entry = parts.next_if(|part| is_list_entry(part));
            let was_list = change.retype().is_some_and(|retype| retype.from == Form::List);
            let with_list = if was_list { &mut spellings.old } else { &mut spellings.new };
            with_list.push(entry.cloned().unwrap_or(Part::Index(0)));
            // The given path uses the old spelling at this field.
            if entry.is_some() == was_list {
                spellings.respelled_by.get_or_insert(change);
            }
            if was_list && matches!(entry, Some(Part::Index(1..))) {
                spellings.surplus.get_or_insert(change);
            }
        }
        spellings
    }
}
