//! Finds mentions of a changed field in a text that names the field's kind, outside any recognised object.
//! Text is "understood" if conversion has already checked it.

use std::ops::Range;

use super::keys::{self, is_distinctive, same_name, words};
use super::lines::{ancestors, has_other_kind, is_foreign};
use super::text::{Found, Text};
use crate::base::Location;
use crate::change::Section;
use crate::documents::effect;
use crate::documents::mentions::{has_word, names_group};
use crate::findings::Finding;
use crate::rules::{Kind, Pack};

/// How many nested lines, counting a field's own, to search for the enclosing `spec`.
const DEEPEST_FIELD: usize = 4;

pub struct FieldNames<'a> {
    distinctive: Vec<RemovedField<'a>>,
    pub found: Vec<Found>,
}

/// A removed field whose name is unlikely to belong to another kind.
struct RemovedField<'a> {
    kind: &'a Kind,
    name: &'a str,
    stays_in_status: bool,
    finding: Finding,
}

impl<'a> FieldNames<'a> {
    pub fn in_text(text: &Text<'_, 'a>) -> Self {
        let with_group = text.kinds.iter().filter(|kind| names_group(text.content, kind));
        Self {
            distinctive: with_group.flat_map(|kind| removed_fields(text.context.pack, kind)).collect(),
            found: Vec::new(),
        }
    }

    /// Searches a line for old fields as keys, as paths and as bare words. Call it for each line in order.
    pub fn read_line(&mut self, text: &Text<'_, 'a>, index: usize) {
        let (lines, line) = (&text.lines, &text.lines[index]);
        let is_understood = |range: &Range<usize>| text.known.fields.touches(&line.place(range));
        let is_all_understood =
            is_understood(&(0..1)) && is_understood(&(line.code.len() - 1..line.code.len()));
        // A line with inline maps or lists can be understood at both ends and not in between.
        if is_all_understood && !line.code.contains(['{', '[']) {
            return;
        }
        let spec = ancestors(lines, index).take(DEEPEST_FIELD).find(|at| has_word(lines[*at].code, "spec"));
        let is_owned_by_other = |kind: &Kind| {
            spec.is_some_and(|spec| is_foreign(lines, spec, kind) || has_other_kind(lines, spec, kind))
        };
        let parent_is_reported = line.parent.is_some_and(|parent| {
            text.is_reported[parent]
                || self.found.last().is_some_and(|(range, _)| range.start >= lines[parent].offset)
        });

        let mut on_line = Vec::new();
        for kind in &text.kinds {
            let as_keys = keys::judge(&text.context, kind, lines, index, parent_is_reported, false);
            if !as_keys.is_empty() && !is_owned_by_other(kind) {
                on_line.extend(as_keys);
            }
        }
        on_line.extend(text.paths.judge(&text.context, &text.readable_kinds, lines, index));
        for (range, word) in words(line.code) {
            let Some(field) = self.distinctive.iter().find(|field| same_name(field.name, word)) else {
                continue;
            };
            let in_status = has_word(&line.code[..range.start], Section::Observed.path().leaf());
            let is_setting = line.parent.is_some_and(|parent| lines[parent].code.contains("Provider"));
            let is_harmless =
                (in_status && field.stays_in_status) || (is_setting && is_owned_by_other(field.kind));
            if !is_harmless {
                on_line.push((range, field.finding.clone()));
            }
        }

        // The three searches, and several kinds, can match the same text. Keep only the first finding for each range.
        for (range, finding) in on_line.into_iter().filter(|(range, _)| !is_understood(range)) {
            let place = line.place(&range);
            let mut earlier = self.found.iter().rev().take_while(|(other, _)| other.start >= line.offset);
            if !earlier.any(|(other, _)| other.start < place.end && place.start < other.end) {
                self.found.push((place, finding));
            }
        }
    }
}

fn removed_fields<'a>(pack: &'a Pack, kind: &'a Kind) -> impl Iterator<Item = RemovedField<'a>> {
    // Skip rules from earlier releases (`since`). Their fields, such as `providerRef`, exist in every provider.
    pack.rules_for(kind).filter(|rule| rule.since.is_none()).filter_map(move |rule| {
        let field = rule
            .fields()
            .next()
            .filter(|change| change.removes_old_field() && is_distinctive(change.old.leaf()))?
            .old;
        let finding =
            effect::of(pack, kind, &keys::first_entries(field.segments()))?.refusal(Location::default());
        let stays_in_status = rule.fields().all(|change| change.section != Section::Observed);
        let message = format!("This may be a {}'s field, and {}", kind.name, finding.message);
        Some(RemovedField {
            kind,
            name: field.leaf(),
            stays_in_status,
            finding: Finding { message, ..finding },
        })
    })
}
