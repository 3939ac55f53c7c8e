//! Turns byte offsets into lines and columns, and cuts out lines for messages, with sensitive values hidden.

use std::cell::RefCell;
use std::ops::Range;

use serde::Serialize;

use crate::base::sensitive::{self, HIDDEN};

/// How many bytes of a long line are shown on each side of a place.
const CONTEXT_BYTES: usize = 120;

/// Both count from 1, and columns count characters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Position {
    pub line: usize,
    pub column: usize,
}

/// Why a text cannot be used.
#[derive(Debug)]
pub struct Unreadable {
    pub position: Option<Position>,
    pub cause: String,
}

impl Unreadable {
    pub fn because(cause: String) -> Self {
        Self { position: None, cause }
    }
}

impl From<std::io::Error> for Unreadable {
    fn from(error: std::io::Error) -> Self {
        Self::because(error.to_string())
    }
}

/// A position and its line, with sensitive values hidden.
#[derive(Clone)]
pub struct Excerpt {
    pub position: Position,
    pub line: String,
    /// The bytes of `line` to highlight.
    pub marked: Range<usize>,
}

impl Excerpt {
    /// Hides the whole line. Use it inside a sensitive field, whose name may be on an earlier line.
    pub fn hidden(self) -> Self {
        Self { line: HIDDEN.to_owned(), marked: 0..HIDDEN.len(), ..self }
    }
}

pub struct Lines<'t> {
    text: &'t str,
    /// The byte offset at which each line starts.
    starts: Vec<usize>,
    /// The number of the last excerpted line, and the ranges of its sensitive values. Cached, as one line
    /// may be the whole file.
    sensitive: RefCell<(usize, Vec<Range<usize>>)>,
}

impl<'t> Lines<'t> {
    pub fn of(text: &'t str) -> Self {
        let breaks =
            memchr::memchr2_iter(b'\r', b'\n', text.as_bytes()).filter(|at| !text[*at..].starts_with("\r\n"));
        Self {
            text,
            starts: [0].into_iter().chain(breaks.map(|at| at + 1)).collect(),
            sensitive: RefCell::default(),
        }
    }

    /// The number of the line that contains `offset`, counted from 1.
    pub fn number_at(&self, offset: usize) -> usize {
        self.starts.partition_point(|start| *start <= offset)
    }

    /// The range of a line, without its line break. It is empty past the end.
    pub fn range(&self, number: usize) -> Range<usize> {
        let start = |index: usize| self.starts.get(index).copied().unwrap_or(self.text.len());
        let (from, to) = (start(number.saturating_sub(1)), start(number));
        from..from + self.text[from..to].trim_end_matches(['\r', '\n']).len()
    }

    /// The line on which `range` starts, cut to `CONTEXT_BYTES` on each side of that start.
    pub fn excerpt(&self, range: &Range<usize>) -> Excerpt {
        let start = self.text.floor_char_boundary(range.start);
        let number = self.number_at(start);
        let line = self.range(number);
        let start = start.min(line.end);
        let from = self.text.floor_char_boundary(start.saturating_sub(CONTEXT_BYTES).max(line.start));
        let to = self.text.floor_char_boundary((start + CONTEXT_BYTES).min(line.end));
        let end = self.text.floor_char_boundary(range.end.clamp(start, to));
        let text = &self.text[line.clone()];
        let mut sensitive = self.sensitive.borrow_mut();
        if sensitive.0 != number {
            *sensitive = (number, sensitive::values_in(text));
        }
        let up_to = |end: usize| sensitive::hide(text, from - line.start..end - line.start, &sensitive.1);
        Excerpt {
            position: Position { line: number, column: self.text[line.start..start].chars().count() + 1 },
            line: up_to(to),
            marked: up_to(start).len()..up_to(end).len(),
        }
    }
}
