//! Mentions of a changed field near its kind, where no object is seen to own it.

use std::ops::Range;

use super::{Found, Section};
use crate::base::Location;
use crate::documents::effect;
use crate::documents::mentions::{has_word, names_group};
use crate::documents::templates::field_paths::{Certainty, FieldPaths};
use crate::documents::templates::keys::{self, is_distinctive, same_name, words};
use crate::documents::templates::lines::{ancestors, has_other_kind, is_foreign};
use crate::engine::Finding;
use crate::rules::{self, Kind};

/// From a member of a list's entry up to `spec`.
const DEEPEST_FIELD: usize = 4;

pub(super) fn search(section: &Section<'_, '_>) -> Vec<Found> {
    let (context, lines) = (&section.context, &section.lines);
    let named = context.kinds_named_in(section.text);
    let certainty = if section.is_code { Certainty::OfWrites } else { Certainty::OfSpec };
    let paths = FieldPaths::in_lines(lines, certainty, false);
    let distinctive: Vec<_> = named.iter().filter(|kind| names_group(section.text, kind)).collect();
    let distinctive: Vec<_> =
        distinctive.into_iter().flat_map(|kind| removed_fields(section, kind)).collect();
    let mut found = Vec::new();
    for (index, line) in lines.iter().enumerate() {
        let is_open = |range: &Range<usize>| !section.known.fields.touches(&line.place(range));
        let is_inside_one = !is_open(&(0..1)) && !is_open(&(line.code.len() - 1..line.code.len()));
        if (is_inside_one && !line.code.contains(['{', '['])) || section.is_reported(line) {
            continue;
        }
        let spec = ancestors(lines, index).take(DEEPEST_FIELD).find(|at| has_word(lines[*at].code, "spec"));
        let is_owned_by_other = |kind: &Kind| {
            spec.is_some_and(|spec| is_foreign(lines, spec, kind) || has_other_kind(lines, spec, kind))
        };
        let holder_is_reported = line.parent.is_some_and(|parent| {
            section.is_reported(&lines[parent])
                || found.last().is_some_and(|(range, _): &Found| range.start >= lines[parent].offset)
        });
        let as_keys = named.iter().flat_map(|kind| {
            let found = keys::judge(context, kind, lines, index, holder_is_reported, false);
            found.into_iter().filter(|_| !is_owned_by_other(kind))
        });
        let as_words = words(line.code).filter_map(|(range, word)| {
            let it = distinctive.iter().find(|it| same_name(it.name, word))?;
            let in_status = has_word(&line.code[..range.start], rules::Section::Observed.path().leaf());
            let is_setting = line.parent.is_some_and(|parent| lines[parent].code.contains("Provider"));
            let is_other = (in_status && it.stays_in_status) || (is_setting && is_owned_by_other(it.kind));
            (!is_other).then(|| (range, it.finding.clone()))
        });
        let mut on_line: Vec<_> =
            as_keys.chain(paths.judge(context, &named, lines, index)).chain(as_words).collect();
        on_line.retain(|(range, _)| is_open(range));
        // The same place can be seen as a key, as a path and as a word, and for several kinds.
        for (range, finding) in on_line {
            let place = line.place(&range);
            let mut earlier = found.iter().rev().take_while(|(other, _)| other.start >= line.offset);
            if !earlier.any(|(other, _)| other.start < place.end && place.start < other.end) {
                found.push((place, finding));
            }
        }
    }
    found
}

/// A field whose name alone tells it from anybody else's.
struct Removed<'a> {
    kind: &'a Kind,
    name: &'a str,
    stays_in_status: bool,
    finding: Finding,
}

fn removed_fields<'a>(section: &Section<'_, 'a>, kind: &'a Kind) -> Vec<Removed<'a>> {
    let pack = section.context.pack;
    // Crossplane's own earlier fields, such as `providerRef`, are every provider's.
    let rules = pack.rules_for(kind).filter(|rule| rule.action.vacates() && rule.since.is_none());
    let removed = rules.filter_map(|rule| {
        let (_, field) = rule.paths.first().filter(|(_, field)| is_distinctive(field.leaf()))?;
        let finding =
            effect::of(pack, kind, &keys::first_entries(field.segments()))?.refusal(Location::default());
        let stays_in_status = rule.paths.iter().all(|(section, _)| *section != rules::Section::Observed);
        let message = format!("This may be a {}'s field, and {}", kind.name, finding.message);
        Some(Removed { kind, name: field.leaf(), stays_in_status, finding: Finding { message, ..finding } })
    });
    removed.collect()
}
