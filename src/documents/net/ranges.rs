//! A set of places in a text.

use std::ops::Range;

/// In order, and apart from each other.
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
