//! Converts the parsed documents of one YAML text in memory, and finds the byte range of each remark (a finding with
//! its location) in that text. There are three steps:
//! 1. `Draft::of` converts the documents, and undoes the changes that `linode-migrate/ignore` comments silence.
//! 2. The scanner (`scan`) searches the raw text that conversion did not check, and adds its own remarks.
//! 3. The caller writes the documents back as text. `edit_string` does steps 2 and 3 for YAML inside a string.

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
    /// The places that the Kustomize conversion has checked, by document index. The scanner skips them.
    pub checked_places: Vec<(usize, Location)>,
    /// The changes that an ignore comment turns off, by document index. Their objects are not converted.
    pub silenced_changes: Vec<(usize, Remark)>,
}

pub struct PlacedRemark {
    pub remark: Remark,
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

    /// Writes the converted documents into `text`, which `parsed` was read from. Returns the remarks, with byte ranges.
    pub(super) fn edit_string(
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
            match parsed.edited_text(&self.documents) {
                Some(edited) => *text = edited,
                None => remarks.push(Remark::unsafe_edit("text")),
            }
        }
        remarks
    }

    /// The draft's remarks and the scanner's, each with its range in the text.
    pub fn remarks_with_ranges(&self, context: &Context<'_>, parsed: &ParsedYaml) -> Vec<PlacedRemark> {
        let mut placed = Vec::new();
        for (index, remarks) in self.remarks.iter().enumerate() {
            for remark in remarks {
                let range = parsed.highlight_range(index, &remark.finding.path, remark.byte_range.as_ref());
                placed.push(PlacedRemark { remark: remark.clone(), range });
            }
        }
        let scanner_remarks = self.scan_unchecked_text(context, parsed, &placed);
        placed.extend(scanner_remarks.into_iter().map(PlacedRemark::from));
        placed
    }

    /// Searches the text that conversion has not checked for the names of old kinds and fields.
    fn scan_unchecked_text(
        &self,
        context: &Context<'_>,
        parsed: &ParsedYaml,
        conversion_remarks: &[PlacedRemark],
    ) -> Vec<Remark> {
        let parts_by_document: Vec<_> =
            parsed.documents.iter().map(|document| checked::parts(context, document)).collect();
        let whole_document = [(Location::default(), Coverage::Whole)];
        let is_all_checked = parts_by_document.iter().all(|parts| parts[..] == whole_document);
        if is_all_checked {
            return Vec::new();
        }
        // A remark with a `byte_range` is about code or YAML inside a string, which conversion has scanned already.
        let reported_in_strings = conversion_remarks
            .iter()
            .filter(|placed| placed.remark.byte_range.is_some())
            .map(|placed| placed.range.clone());
        let hints = ScanHints::new(self.checked_ranges(parsed, &parts_by_document), reported_in_strings);
        let mut remarks = scan::in_manifests(context, &parsed.text, &hints);
        silence::take_silenced_in_code(&mut remarks, &parsed.text);
        remarks
    }

    fn checked_ranges(
        &self,
        parsed: &ParsedYaml,
        parts_by_document: &[checked::Parts],
    ) -> Vec<(Range<usize>, Coverage)> {
        let mut ranges = Vec::new();
        for (index, parts) in parts_by_document.iter().enumerate() {
            for (at, coverage) in parts {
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
    /// For a remark about a whole text, and not about one of its documents.
    fn from(remark: Remark) -> Self {
        Self { range: remark.byte_range.clone().unwrap_or_default(), remark }
    }
}
