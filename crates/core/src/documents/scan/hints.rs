//! The byte ranges of a text that the parser-based conversion has already checked or reported. The scanner, which
//! searches the same text for old kind and field names, skips them so that nothing is reported twice.

use std::ops::Range;

/// How completely conversion has checked a range.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Coverage {
    Whole,
    /// Only its fields were checked. The scanner still searches it for the names of replaced kinds.
    FieldNamesOnly,
}

#[derive(Default)]
pub struct ScanHints {
    /// Not searched for kind names.
    pub(super) checked_for_kinds: Ranges,
    /// Not searched for field names. Includes `checked_for_kinds`.
    pub(super) checked_for_fields: Ranges,
    pub(super) reported: Ranges,
}

impl ScanHints {
    pub fn new(checked: Vec<(Range<usize>, Coverage)>, reported: impl Iterator<Item = Range<usize>>) -> Self {
        let wholly_checked = checked.iter().filter(|(_, coverage)| *coverage == Coverage::Whole);
        Self {
            checked_for_kinds: wholly_checked.map(|(range, _)| range.clone()).collect(),
            checked_for_fields: checked.into_iter().map(|(range, _)| range).collect(),
            reported: reported.collect(),
        }
    }
}

/// Byte ranges, sorted and not overlapping.
#[derive(Default)]
pub struct Ranges(Vec<Range<usize>>);

impl FromIterator<Range<usize>> for Ranges {
    fn from_iter<I: IntoIterator<Item = Range<usize>>>(ranges: I) -> Self {
        let mut sorted: Vec<_> = ranges.into_iter().collect();
        sorted.sort_by_key(|range| range.start);
        let mut merged: Vec<Range<usize>> = Vec::new();
        for range in sorted {
            match merged.last_mut() {
                Some(last) if range.start <= last.end => last.end = last.end.max(range.end),
                _ => merged.push(range),
            }
        }
        Self(merged)
    }
}

impl Ranges {
    /// Whether any of the ranges overlaps `range`.
    pub fn overlaps(&self, range: &Range<usize>) -> bool {
        let Self(ranges) = self;
        let first_not_before = ranges.partition_point(|other| other.end <= range.start);
        ranges.get(first_not_before).is_some_and(|other| other.start < range.end)
    }
}
