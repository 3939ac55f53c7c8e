//! Converts the parsed documents of one YAML text in memory, and collects the remarks: the messages for the user, each
//! about one change or problem. There are three steps:
//! 1. `Draft::of` converts the documents, and undoes the changes that `linode-migrate/ignore` comments turn off.
//! 2. `remarks_with_ranges` finds where each remark is in the text. Conversion understands only some parts of a
//!    document, so this step also searches the other parts for the names of old kinds and fields, as grep would.
//! 3. The caller writes the documents back as text. For YAML that is embedded in a string, such as a ConfigMap's value,
//!    `rewrite_embedded_yaml` does steps 2 and 3.

use std::ops::Range;

use serde_json::Value;

use super::context::Context;
use super::remark::Remark;
use super::scan::{self, Coverage, ScanHints};
use super::{checked, nested, silence};
use crate::base::Location;
use crate::syntax::{ParsedYaml, is_collection};

/// The converted documents, not yet written as text. `documents` and `remarks` have one entry for each document.
#[derive(Clone, Default)]
pub struct Draft {
    pub documents: Vec<Value>,
    pub remarks: Vec<Vec<Remark>>,
    /// Further places that the text search skips, by document index. Empty unless the caller adds to it: the Kustomize
    /// converter adds the patches that it has converted itself.
    pub checked_places: Vec<(usize, Location)>,
    /// The changes that an ignore comment turns off, by document index. Their objects are not converted.
    pub silenced_changes: Vec<(usize, Remark)>,
}

/// A remark, with the bytes to highlight for it.
pub struct PlacedRemark {
    pub remark: Remark,
    /// The range in the whole text.
    pub range: Range<usize>,
}

impl Draft {
    /// Runs `convert` on a copy of each document, and then applies the `linode-migrate/ignore` comments.
    pub fn of(parsed: &ParsedYaml, mut convert: impl FnMut(&mut Value) -> Vec<Remark>) -> Self {
        let mut draft = Self { documents: parsed.documents.clone(), ..Self::default() };
        for document in &mut draft.documents {
            let remarks = if is_collection(document) { convert(document) } else { Vec::new() };
            draft.remarks.push(remarks);
        }
        for index in 0..parsed.documents.len() {
            draft.apply_ignore_comments(parsed, index);
        }
        draft
    }

    /// Removes the remarks that comments silence in the document at `index`, and undoes the changes behind them.
    fn apply_ignore_comments(&mut self, parsed: &ParsedYaml, index: usize) {
        let original = &parsed.documents[index];
        let remarks = &mut self.remarks[index];
        for silenced in silence::take_silenced(remarks, parsed, index) {
            // Conversion made no change for a remark that is only reported, so there is nothing to undo.
            if silenced.is_report_only {
                continue;
            }
            // An object is converted whole or not at all. Restore it, and leave its other changes to the user.
            let object_at = nested::object_around(original, &silenced.finding.path);
            let original_object = object_at.get(original).cloned().unwrap_or_default();
            object_at.set(&mut self.documents[index], original_object);
            for remark in remarks.iter_mut().filter(|remark| remark.is_under(&object_at)) {
                silence::make_manual(remark);
            }
            self.silenced_changes.push((index, silenced));
        }
    }

    /// Writes the converted documents into `text`, a string value that `parsed` was read from. Returns the remarks, each
    /// with its `byte_range` in that string.
    pub(super) fn rewrite_embedded_yaml(
        &self,
        context: &Context<'_>,
        parsed: &ParsedYaml,
        text: &mut String,
    ) -> Vec<Remark> {
        let mut remarks = Vec::new();
        for PlacedRemark { remark, range } in self.remarks_with_ranges(context, parsed) {
            remarks.push(remark.at_byte_range(range));
        }
        if self.documents != parsed.documents {
            if let Some(edited) = parsed.edited_text(&self.documents) {
                *text = edited;
            } else {
                let noun_in_message = "text";
                remarks.push(Remark::unsafe_edit(noun_in_message));
            }
        }
        remarks
    }

    /// The remarks from conversion and then those from the text search, each with its range in the text.
    pub fn remarks_with_ranges(&self, context: &Context<'_>, parsed: &ParsedYaml) -> Vec<PlacedRemark> {
        let mut placed = Vec::new();
        for (index, remarks) in self.remarks.iter().enumerate() {
            for remark in remarks {
                let range = parsed.highlight_range(index, &remark.finding.path, remark.byte_range.as_ref());
                placed.push(PlacedRemark { remark: remark.clone(), range });
            }
        }
        let search_hits = self.search_unchecked_text(context, parsed, &placed);
        placed.extend(search_hits);
        placed
    }

    /// Searches the text that conversion has not looked at for the names of old kinds and fields.
    fn search_unchecked_text(
        &self,
        context: &Context<'_>,
        parsed: &ParsedYaml,
        conversion_remarks: &[PlacedRemark],
    ) -> Vec<PlacedRemark> {
        // For each document, the subtrees that conversion understands, such as a Usage's `spec.of`.
        let checked_by_document: Vec<_> =
            parsed.documents.iter().map(|document| checked::subtrees(context, document)).collect();
        if checked_by_document.iter().all(checked::is_whole_document) {
            return Vec::new();
        }
        // Conversion has already searched inside some string values. Do not report the same bytes again.
        let is_inside_string = |placed: &&PlacedRemark| placed.remark.byte_range.is_some();
        let reported_ranges =
            conversion_remarks.iter().filter(is_inside_string).map(|placed| placed.range.clone());
        let hints = ScanHints::new(self.checked_ranges(parsed, &checked_by_document), reported_ranges);

        let mut hits = scan::in_manifests(context, &parsed.text, &hints);
        silence::take_silenced_in_text(&mut hits, &parsed.text);
        hits.into_iter().map(PlacedRemark::from).collect()
    }

    /// The byte ranges of the checked subtrees and of `checked_places`. `Coverage` says how much of each was checked.
    fn checked_ranges(
        &self,
        parsed: &ParsedYaml,
        checked_by_document: &[checked::Subtrees],
    ) -> Vec<(Range<usize>, Coverage)> {
        let mut ranges = Vec::new();
        for (index, subtrees) in checked_by_document.iter().enumerate() {
            for (at, coverage) in subtrees {
                if let Some(range) = parsed.range(index, at) {
                    ranges.push((range, *coverage));
                }
            }
        }
        for (index, at) in &self.checked_places {
            if let Some(range) = parsed.range(*index, at) {
                ranges.push((range, Coverage::Whole));
            }
        }
        ranges
    }
}

impl From<Remark> for PlacedRemark {
    /// For a hit of the text search. The string that was searched is the whole text, so the two ranges are the same.
    fn from(remark: Remark) -> Self {
        Self { range: remark.byte_range.clone().unwrap_or_default(), remark }
    }
}
