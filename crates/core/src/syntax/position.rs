//! Turns byte offsets into lines and columns, and cuts out lines for messages, with sensitive values hidden.

use std::cell::{RefCell, RefMut};
use std::ops::Range;

use serde::Serialize;

use crate::base::sensitive::{self, HIDDEN};

/// How many bytes of a long line are shown on each side of the highlight's start.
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
    /// The sensitive values of the last excerpted line. Cached, as one line may be the whole file.
    cache: RefCell<SensitiveValues>,
}

#[derive(Default)]
struct SensitiveValues {
    /// Zero until a line is excerpted.
    line_number: usize,
    /// The byte ranges of the values within that line.
    ranges: Vec<Range<usize>>,
}

impl<'t> Lines<'t> {
    pub fn of(text: &'t str) -> Self {
        let mut starts = vec![0];
        for offset in memchr::memchr2_iter(b'\r', b'\n', text.as_bytes()) {
            // `\r\n` is one line break, which is counted at its `\n`.
            if !text[offset..].starts_with("\r\n") {
                starts.push(offset + 1);
            }
        }
        Self { text, starts, cache: RefCell::default() }
    }

    /// The number of the line that contains `offset`, counted from 1.
    pub fn number_at(&self, offset: usize) -> usize {
        self.starts.partition_point(|start| *start <= offset)
    }

    /// The range of a line, without its line break. It is empty past the end.
    pub fn range(&self, number: usize) -> Range<usize> {
        let start = |index: usize| self.starts.get(index).copied().unwrap_or(self.text.len());
        let from = start(number.saturating_sub(1));
        let to = start(number);
        from..from + self.text[from..to].trim_end_matches(['\r', '\n']).len()
    }

    /// The line on which `range` starts, cut to `CONTEXT_BYTES` on each side of that start.
    pub fn excerpt(&self, range: &Range<usize>) -> Excerpt {
        let range_start = self.text.floor_char_boundary(range.start);
        let line_number = self.number_at(range_start);
        let line = self.range(line_number);
        let line_text = &self.text[line.clone()];

        // From here on, offsets count from the start of the line.
        let marked_start = range_start.min(line.end) - line.start;
        let shown = context_around(line_text, marked_start);
        let marked_end = range.end.saturating_sub(line.start).clamp(marked_start, shown.end);
        let marked_end = line_text.floor_char_boundary(marked_end);

        // Hiding a value changes the length, so the marked range is measured in the redacted text.
        let sensitive_values = self.sensitive_values(line_number, line_text);
        let redacted_up_to =
            |end: usize| sensitive::redacted_excerpt(line_text, shown.start..end, &sensitive_values.ranges);
        Excerpt {
            position: Position { line: line_number, column: line_text[..marked_start].chars().count() + 1 },
            line: redacted_up_to(shown.end),
            marked: redacted_up_to(marked_start).len()..redacted_up_to(marked_end).len(),
        }
    }

    fn sensitive_values(&self, line_number: usize, line_text: &str) -> RefMut<'_, SensitiveValues> {
        let mut cache = self.cache.borrow_mut();
        if cache.line_number != line_number {
            *cache = SensitiveValues { line_number, ranges: sensitive::sensitive_value_ranges(line_text) };
        }
        cache
    }
}

/// The part of `line` within `CONTEXT_BYTES` of `offset`.
fn context_around(line: &str, offset: usize) -> Range<usize> {
    let start = line.floor_char_boundary(offset.saturating_sub(CONTEXT_BYTES));
    let end = line.floor_char_boundary((offset + CONTEXT_BYTES).min(line.len()));
    start..end
}
