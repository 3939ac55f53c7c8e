//! The byte ranges of a text that conversion has already read or reported, so that the scanner can skip them.

use std::ops::Range;

/// How completely conversion has checked a range.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Extent {
    Whole,
    /// Only its fields were checked. The scanner still searches it for the names of replaced kinds.
    Fields,
}

#[derive(Default)]
pub struct ScanHints {
    /// Not searched for kind names.
    pub(super) whole: Ranges,
    /// Not searched for field names. Includes `whole`.
    pub(super) fields: Ranges,
    pub(super) reported: Ranges,
}

impl ScanHints {
    pub fn new(
        understood: Vec<(Range<usize>, Extent)>,
        reported: impl Iterator<Item = Range<usize>>,
    ) -> Self {
        let whole = understood.iter().filter(|(_, extent)| *extent == Extent::Whole);
        Self {
            whole: whole.map(|(range, _)| range.clone()).collect(),
            fields: understood.into_iter().map(|(range, _)| range).collect(),
            reported: reported.collect(),
        }
    }
}

/// Byte ranges, sorted and not overlapping.
#[derive(Default)]
pub struct Ranges(Vec<Range<usize>>);

impl FromIterator<Range<usize>> for Ranges {
    fn from_iter<I: IntoIterator<Item = Range<usize>>>(ranges: I) -> Self {
        let mut ranges: Vec<_> = ranges.into_iter().collect();
        ranges.sort_by_key(|range| range.start);
        ranges.dedup_by(|later, earlier| {
            let joins = later.start <= earlier.end;
            if joins {
                earlier.end = earlier.end.max(later.end);
            }
            joins
        });
        Self(ranges)
    }
}

impl Ranges {
    pub fn touches(&self, range: &Range<usize>) -> bool {
        let next = self.0.get(self.0.partition_point(|known| known.end <= range.start));
        next.is_some_and(|known| known.start < range.end)
    }
}
