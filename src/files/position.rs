//! Lines and columns.

use std::ops::Range;

use serde::Serialize;

/// How many bytes of a long line are shown on each side of a place.
const CONTEXT: usize = 120;

/// Both count from 1, and columns count characters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Position {
    pub line: usize,
    pub column: usize,
}

/// A place, with the line around it.
#[derive(Clone)]
pub struct Excerpt {
    pub position: Position,
    pub line: String,
    /// Within `line`.
    pub marked: Range<usize>,
}

pub struct Lines<'t> {
    text: &'t str,
    starts: Vec<usize>,
}

impl<'t> Lines<'t> {
    pub fn of(text: &'t str) -> Self {
        let breaks = text.match_indices(['\r', '\n']).filter(|(at, _)| !text[*at..].starts_with("\r\n"));
        Self { text, starts: [0].into_iter().chain(breaks.map(|(at, _)| at + 1)).collect() }
    }

    /// From 1.
    pub fn number_at(&self, offset: usize) -> usize {
        self.starts.partition_point(|start| *start <= offset)
    }

    /// The range of a line, without its line break. It is empty past the end.
    pub fn range(&self, number: usize) -> Range<usize> {
        let start = |index: usize| self.starts.get(index).copied().unwrap_or(self.text.len());
        let (from, to) = (start(number.saturating_sub(1)), start(number));
        from..from + self.text[from..to].trim_end_matches(['\r', '\n']).len()
    }

    pub fn excerpt(&self, range: &Range<usize>) -> Excerpt {
        let start = self.text.floor_char_boundary(range.start);
        let number = self.number_at(start);
        let line = self.range(number);
        let start = start.min(line.end);
        let from = self.text.floor_char_boundary(start.saturating_sub(CONTEXT).max(line.start));
        let to = self.text.floor_char_boundary((start + CONTEXT).min(line.end));
        Excerpt {
            position: Position { line: number, column: self.text[line.start..start].chars().count() + 1 },
            line: self.text[from..to].to_owned(),
            marked: start - from..range.end.clamp(start, to) - from,
        }
    }
}
