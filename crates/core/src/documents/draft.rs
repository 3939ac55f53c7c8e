//! Converts the parsed documents of one YAML text in memory, and finds the byte range of each remark in that text.
//! A remark is a finding with its location. The scanner (`scan`) searches the text that conversion did not read.

use std::ops::Range;

use serde_json::Value;

use super::context::Context;
use super::remark::Remark;
use super::scan::{self, Extent, ScanHints};
use super::{nested, silence, understood};
use crate::base::Location;
use crate::syntax::{ParsedYaml, is_collection};

/// The converted documents, not yet written as text. `documents` and `remarks` have one entry for each document.
#[derive(Clone, Default)]
pub struct Draft {
    pub documents: Vec<Value>,
    pub remarks: Vec<Vec<Remark>>,
    /// Parts that the scanner can skip, by document index, in addition to those that [`super::convert`] reads.
    pub understood: Vec<(usize, Location)>,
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
        let mut documents = parsed.documents.clone();
        let remarks = documents
            .iter_mut()
            .map(|document| if is_collection(document) { convert(document) } else { Vec::new() });
        let mut draft = Self { remarks: remarks.collect(), documents, ..Self::default() };
        for (index, written) in parsed.documents.iter().enumerate() {
            let remarks = &mut draft.remarks[index];
            for silenced in
                silence::take(remarks, parsed, index).into_iter().filter(|remark| !remark.is_aside)
            {
                // An object is converted whole or not at all. Restore it, and leave its other changes to the user.
                let at = nested::object_around(written, &silenced.finding.path);
                at.set(&mut draft.documents[index], at.get(written).cloned().unwrap_or_default());
                remarks.iter_mut().filter(|remark| remark.is_under(&at)).for_each(silence::make_manual);
                draft.silenced_changes.push((index, silenced));
            }
        }
        draft
    }

    /// Edits `text`, a string that `parsed` was read from, and places the remarks inside it.
    pub(super) fn edit_string(
        &self,
        context: &Context<'_>,
        parsed: &ParsedYaml,
        text: &mut String,
    ) -> Vec<Remark> {
        let placed = self.placed(context, parsed).into_iter();
        let mut remarks: Vec<_> = placed.map(|placed| placed.remark.in_code(placed.range)).collect();
        if self.documents != parsed.documents {
            match parsed.edited(&self.documents) {
                Some(edited) => *text = edited,
                None => remarks.push(Remark::unsafe_edit("text")),
            }
        }
        remarks
    }

    /// The draft's remarks and the scanner's, each with its range in the text.
    pub fn placed(&self, context: &Context<'_>, parsed: &ParsedYaml) -> Vec<PlacedRemark> {
        let mut placed = Vec::new();
        for (index, remarks) in self.remarks.iter().enumerate() {
            placed.extend(remarks.iter().map(|remark| {
                let range = parsed.place(index, &remark.finding.path, remark.within.as_ref());
                PlacedRemark { remark: remark.clone(), range }
            }));
        }
        let parts: Vec<_> =
            parsed.documents.iter().map(|document| understood::parts(context, document)).collect();
        // Conversion has read every document in full, so there is nothing to scan.
        if parts.iter().all(|parts| parts[..] == [(Location::default(), Extent::Whole)]) {
            return placed;
        }
        let converted_parts = parts
            .iter()
            .enumerate()
            .flat_map(|(index, parts)| parts.iter().map(move |(at, extent)| (index, at, *extent)));
        let parts =
            converted_parts.chain(self.understood.iter().map(|(index, at)| (*index, at, Extent::Whole)));
        let ranges = parts.filter_map(|(index, at, extent)| Some((parsed.range(index, at)?, extent)));
        let in_strings =
            placed.iter().filter(|placed| placed.remark.within.is_some()).map(|placed| placed.range.clone());
        let mut found =
            scan::in_manifests(context, &parsed.text, &ScanHints::new(ranges.collect(), in_strings));
        silence::take_from_code(&mut found, &parsed.text);
        placed.extend(found.into_iter().map(PlacedRemark::from));
        placed
    }
}

impl From<Remark> for PlacedRemark {
    /// For a remark about a whole text, and not about one of its documents.
    fn from(remark: Remark) -> Self {
        Self { range: remark.within.clone().unwrap_or_default(), remark }
    }
}
