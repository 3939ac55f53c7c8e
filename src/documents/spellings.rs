//! A path through fields that gain or lose a list, in the old spelling and in the new.

use super::paths::is_list_entry;
use crate::base::Part;
use crate::rules::{Form, Kind, Pack, Rule};

#[derive(Default)]
pub struct Spellings<'a> {
    pub old: Vec<Part>,
    pub new: Vec<Part>,
    /// The first rule by which the path as it was written is not the new one.
    pub respelled_by: Option<&'a Rule>,
    /// A rule that leaves one entry, where the path leads to a later one.
    pub surplus: Option<&'a Rule>,
}

impl<'a> Spellings<'a> {
    pub fn of(pack: &'a Pack, kind: &Kind, path: &[Part]) -> Self {
        let (mut spellings, mut keys, mut parts) = (Self::default(), Vec::new(), path.iter().peekable());
        while let Some(part) = parts.next() {
            spellings.old.push(part.clone());
            spellings.new.push(part.clone());
            let (Part::Key(name), false) = (part, is_list_entry(part) || pack.rewrapped(kind).is_empty())
            else {
                continue;
            };
            keys.push(name.as_str());
            let here = pack.rules_for(kind).find_map(|rule| {
                let retype = rule.action.retyped().filter(|it| it.rewraps())?;
                rule.paths
                    .iter()
                    .any(|(_, field)| field.keys().eq(keys.iter().copied()))
                    .then_some((rule, retype))
            });
            // A path that ends at the field is the same in both.
            let Some((rule, retype)) = here.filter(|_| parts.peek().is_some()) else { continue };
            let (entry, was_list) = (parts.next_if(|it| is_list_entry(it)), retype.from == Form::List);
            if was_list { &mut spellings.old } else { &mut spellings.new }
                .push(entry.cloned().unwrap_or(Part::Index(0)));
            if entry.is_some() == was_list {
                spellings.respelled_by.get_or_insert(rule);
            }
            if was_list && matches!(entry, Some(Part::Index(1..))) {
                spellings.surplus.get_or_insert(rule);
            }
        }
        spellings
    }
}
