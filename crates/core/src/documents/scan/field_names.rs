//! Finds mentions of a changed field in a text that names the field's kind, outside any recognised object. A field can
//! be mentioned as a key (`sslConnection: true`), in a path (`.forProvider.sslConnection`) or as a bare word. Text that
//! the parser-based conversion has already checked is skipped.

use std::ops::Range;

use super::enclosing_map::{is_in_other_api_group, is_in_other_kind};
use super::keys::{self, is_multi_word, same_name, words};
use super::lines::{Line, ancestors};
use super::text::{PlacedFinding, Text};
use crate::base::Location;
use crate::change::Section;
use crate::documents::effect;
use crate::documents::mentions::{has_word, names_group};
use crate::findings::Finding;
use crate::rules::{Kind, Pack};

/// How many nested lines, counting a field's own, to search for the enclosing `spec`.
const MAX_DEPTH_BELOW_SPEC: usize = 4;

pub struct FieldNameScanner<'a> {
    /// The fields to search for as bare words.
    removed_fields: Vec<RemovedField<'a>>,
    pub findings: Vec<PlacedFinding>,
}

/// A removed or renamed field whose name has several words, and so is unlikely to belong to another kind.
struct RemovedField<'a> {
    kind: &'a Kind,
    name: &'a str,
    stays_in_status: bool,
    finding: Finding,
}

impl<'a> FieldNameScanner<'a> {
    pub fn in_text(text: &Text<'_, 'a>) -> Self {
        let mut removed_fields = Vec::new();
        for kind in text.named_kinds.iter().copied().filter(|kind| names_group(text.content, kind)) {
            removed_fields.extend(removed_fields_of(text.context.pack, kind));
        }
        Self { removed_fields, findings: Vec::new() }
    }

    /// Searches a line for old fields as keys, as paths and as bare words. Call this for each line in order.
    pub fn scan_line(&mut self, text: &Text<'_, 'a>, index: usize) {
        let line = &text.lines[index];
        if is_wholly_checked(text, line) {
            return;
        }
        let mut candidates = self.search_keys(text, index);
        candidates.extend(text.path_findings(index));
        candidates.extend(self.search_words(&text.lines, index));
        // The three searches, and several kinds, can match the same text. Keep only the first finding for each range.
        for (range, finding) in candidates {
            let place = line.range_in_text(&range);
            if !text.hints.checked_for_fields.overlaps(&place) && !self.has_finding_at(line, &place) {
                self.findings.push((place, finding));
            }
        }
    }

    /// The findings for the keys on line `index`, with their ranges in that line.
    fn search_keys(&self, text: &Text<'_, 'a>, index: usize) -> Vec<(Range<usize>, Finding)> {
        let lines = &text.lines;
        let parent_is_reported = lines[index]
            .parent
            .is_some_and(|parent| text.is_reported[parent] || self.has_finding_since(&lines[parent]));
        let options = keys::Options { parent_is_reported, reports_containers: false };
        let mut findings = Vec::new();
        for kind in &text.named_kinds {
            let findings_for_kind = keys::findings_on_line(&text.context, kind, lines, index, options);
            if !findings_for_kind.is_empty() && !is_in_spec_of_other_kind(lines, index, kind) {
                findings.extend(findings_for_kind);
            }
        }
        findings
    }

    /// The findings for the words on line `index` that name a removed field, with their ranges in that line.
    fn search_words(&self, lines: &[Line<'_>], index: usize) -> Vec<(Range<usize>, Finding)> {
        let line = &lines[index];
        let mut findings = Vec::new();
        for (range, word) in words(line.code) {
            let Some(field) = self.removed_fields.iter().find(|field| same_name(field.name, word)) else {
                continue;
            };
            let is_read_from_status = has_word(&line.code[..range.start], Section::AtProvider.path().leaf());
            if is_read_from_status && field.stays_in_status {
                continue;
            }
            // A key under `forProvider`, `initProvider` or `atProvider` may be another kind's own field.
            let is_under_provider_key =
                line.parent.is_some_and(|parent| lines[parent].code.contains("Provider"));
            if is_under_provider_key && is_in_spec_of_other_kind(lines, index, field.kind) {
                continue;
            }
            findings.push((range, field.finding.clone()));
        }
        findings
    }

    /// Whether `line` or a later one has a finding. This relies on `findings` being in the order of the lines.
    fn has_finding_since(&self, line: &Line<'_>) -> bool {
        self.findings.last().is_some_and(|(range, _)| range.start >= line.offset)
    }

    /// Whether a finding on `line`, which is the line scanned last, overlaps `place`.
    fn has_finding_at(&self, line: &Line<'_>, place: &Range<usize>) -> bool {
        let mut on_line = self.findings.iter().rev().take_while(|(other, _)| other.start >= line.offset);
        on_line.any(|(other, _)| other.start < place.end && place.start < other.end)
    }
}

/// Whether the parser-based conversion has checked the whole line. Testing its first and last byte is enough, unless it
/// has inline maps or lists, of which only some may be checked.
fn is_wholly_checked(text: &Text<'_, '_>, line: &Line<'_>) -> bool {
    let is_checked = |at: usize| text.hints.checked_for_fields.overlaps(&line.range_in_text(&(at..at + 1)));
    is_checked(0) && is_checked(line.code.len() - 1) && !line.code.contains(['{', '['])
}

/// Whether line `index` is in the `spec` of an object that names another API group or another kind than `kind`.
fn is_in_spec_of_other_kind(lines: &[Line<'_>], index: usize, kind: &Kind) -> bool {
    let spec =
        ancestors(lines, index).take(MAX_DEPTH_BELOW_SPEC).find(|at| has_word(lines[*at].code, "spec"));
    spec.is_some_and(|spec| is_in_other_api_group(lines, spec, kind) || is_in_other_kind(lines, spec, kind))
}

fn removed_fields_of<'a>(pack: &'a Pack, kind: &'a Kind) -> Vec<RemovedField<'a>> {
    let mut removed_fields = Vec::new();
    // A rule with `since` is about an earlier upgrade. Its field, such as `providerRef`, may be in any provider.
    for rule in pack.rules_for(kind).filter(|rule| rule.since.is_none()) {
        let Some(change) = rule.field_changes().next() else { continue };
        let name = change.old.leaf();
        if !change.removes_old_field() || !is_multi_word(name) {
            continue;
        }
        let path = keys::concrete_path(change.old.segments());
        let Some(effect) = effect::on_path(pack, kind, &path) else { continue };
        let mut finding = effect.manual_change_error(Location::default());
        finding.message = format!("This may be a {}'s field, and {}", kind.name, finding.message);
        let stays_in_status = rule.field_changes().all(|change| change.section != Section::AtProvider);
        removed_fields.push(RemovedField { kind, name, stays_in_status, finding });
    }
    removed_fields
}
