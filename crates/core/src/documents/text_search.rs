//! Searches a YAML text for the names of old kinds and fields, wherever conversion has not dealt with them.
//!
//! Conversion understands only some subtrees of a document. For example it converts a Usage's `spec.of`, and ignores its
//! `spec.reason`. This module works out which bytes those subtrees take up, and has `scan` search the rest.

use std::ops::Range;

use super::context::Context;
use super::remark::PlacedRemark;
use super::scan::{self, Coverage, ScanHints};
use super::{checked, silence};
use crate::base::Location;
use crate::syntax::ParsedYaml;

/// Returns a remark for each hit. `places_to_skip` are further subtrees to leave out, each with its document's index.
pub fn search_remaining_text(
    context: &Context<'_>,
    parsed: &ParsedYaml,
    places_to_skip: &[(usize, Location)],
    conversion_remarks: &[PlacedRemark],
) -> Vec<PlacedRemark> {
    let understood_by_document: Vec<_> =
        parsed.documents.iter().map(|document| checked::subtrees(context, document)).collect();
    if understood_by_document.iter().all(checked::is_whole_document) {
        return Vec::new();
    }
    // Conversion has itself searched inside some string values. Do not report the same bytes again.
    let reported_ranges = conversion_remarks
        .iter()
        .filter(|placed| placed.remark.byte_range.is_some())
        .map(|placed| placed.range.clone());
    let ranges_to_skip = ranges_to_skip(parsed, &understood_by_document, places_to_skip);
    let hints = ScanHints::new(ranges_to_skip, reported_ranges);

    let mut hits = scan::in_manifests(context, &parsed.text, &hints);
    silence::take_silenced_in_text(&mut hits, &parsed.text);
    hits.into_iter().map(PlacedRemark::from_search_hit).collect()
}

/// The byte range of each subtree. Its `Coverage` says whether to skip all names there, or only those of fields.
fn ranges_to_skip(
    parsed: &ParsedYaml,
    understood_by_document: &[checked::Subtrees],
    places_to_skip: &[(usize, Location)],
) -> Vec<(Range<usize>, Coverage)> {
    let mut ranges = Vec::new();
    for (index, subtrees) in understood_by_document.iter().enumerate() {
        for (at, coverage) in subtrees {
            if let Some(range) = parsed.range(index, at) {
                ranges.push((range, *coverage));
            }
        }
    }
    for (index, at) in places_to_skip {
        if let Some(range) = parsed.range(*index, at) {
            ranges.push((range, Coverage::Whole));
        }
    }
    ranges
}
