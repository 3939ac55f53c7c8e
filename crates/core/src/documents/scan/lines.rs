//! Splits a text that cannot be parsed, such as a template or a script, into lines, and infers their nesting from their
//! indentation. An action is a template directive such as `{{ ... }}`. Our helpers are the named Go templates that
//! `convert` adds to a chart, to convert values during rendering.

use std::ops::Range;

use crate::base::names::HELPER_PREFIX;

pub struct Line<'t> {
    pub number: usize,
    /// Where `code` starts in the whole text.
    pub offset: usize,
    /// A list's dash counts as indentation.
    pub indent: usize,
    /// Whether the line starts with a list's dash.
    pub starts_entry: bool,
    /// The line without its indentation, list dashes and comment. Never empty.
    pub code: &'t str,
    /// The index of the line that this line is nested in.
    pub parent: Option<usize>,
}

impl Line<'_> {
    /// Whether the line starts with an action. That can have any indentation, so it says nothing about nesting.
    pub fn is_action(&self) -> bool {
        self.code.starts_with("{{") || self.code.starts_with("{%") || self.code.starts_with("<%")
    }

    /// Whether the line pipes a value through one of our helpers, which gives the value its new form.
    pub fn calls_helper(&self) -> bool {
        self.code.split("include \"").skip(1).any(|name| name.starts_with(HELPER_PREFIX))
    }

    /// Converts a byte range in `code` to a range in the whole text.
    pub fn range_in_text(&self, range: &Range<usize>) -> Range<usize> {
        self.offset + range.start..self.offset + range.end
    }

    pub fn is_document_separator(&self) -> bool {
        self.code.starts_with("---")
    }

    /// Whether this line is past the end of a map whose keys stand at `indent`. A dash starts the next map of a list.
    pub fn is_past_map(&self, indent: usize) -> bool {
        self.is_document_separator() || self.indent < indent || (self.indent == indent && self.starts_entry)
    }
}

/// Reads the lines of `text`, except blank lines, comments and the definitions of our helpers.
pub fn read(text: &str) -> Vec<Line<'_>> {
    let mut lines = split(text);
    remove_helper_definitions(&mut lines);
    lines.retain(|line| !line.code.is_empty() && !line.code.starts_with('#') && !line.code.starts_with("//"));
    set_parents(&mut lines);
    lines
}

/// Every line of `text`, without a parent.
fn split(text: &str) -> Vec<Line<'_>> {
    let mut lines = Vec::new();
    let mut line_start = 0;
    let line_end = if text.contains('\n') { '\n' } else { '\r' };
    for (raw_line, number) in text.split_inclusive(line_end).zip(1..) {
        let starts_entry = raw_line.trim_start().starts_with("- ");
        let unindented = raw_line.trim_start().trim_start_matches("- ").trim_start();
        let indent = raw_line.len() - unindented.len();
        let code = without_comment(unindented).trim_end();
        lines.push(Line { number, offset: line_start + indent, indent, starts_entry, code, parent: None });
        line_start += raw_line.len();
    }
    lines
}

/// Our helpers name the old fields on purpose. Each reaches from its `define` to the `end` with the same indentation.
fn remove_helper_definitions(lines: &mut Vec<Line<'_>>) {
    let mut open_define_indent = None;
    lines.retain(|line| {
        if line.code.strip_prefix("{{- define \"").is_some_and(|name| name.starts_with(HELPER_PREFIX)) {
            open_define_indent = Some(line.indent);
        }
        let is_outside_helper = open_define_indent.is_none();
        if open_define_indent == Some(line.indent) && line.code == "{{- end }}" {
            open_define_indent = None;
        }
        is_outside_helper
    });
}

/// Nests each line in the nearest line above it that is indented less. An action keeps the nesting as it is.
fn set_parents(lines: &mut [Line<'_>]) {
    // The index and indentation of each line that the next one can be nested in, outermost first.
    let mut open_lines: Vec<(usize, usize)> = Vec::new();
    for (index, line) in lines.iter_mut().enumerate() {
        if !line.is_action() {
            open_lines.retain(|(_, indent)| *indent < line.indent);
        }
        line.parent = open_lines.last().map(|(parent, _)| *parent);
        // A line of only punctuation, such as `{`, names nothing. Its content belongs to the line around it.
        if !line.is_action() && line.code.contains(char::is_alphabetic) {
            open_lines.push((index, line.indent));
        }
    }
}

/// Removes a trailing `#` comment. Keeps `#@`, because in ytt that gives the key on this line its value.
fn without_comment(code: &str) -> &str {
    let mut in_quotes = false;
    for (at, symbol) in code.match_indices(['"', '#']) {
        if symbol == "\"" {
            in_quotes = !in_quotes;
        } else if !in_quotes && code[..at].ends_with(' ') && !code[at..].starts_with("#@") {
            return &code[..at];
        }
    }
    code
}

/// `index`, and then the indices of the lines that its line is nested in, innermost first.
pub fn ancestors(lines: &[Line<'_>], index: usize) -> impl Iterator<Item = usize> {
    std::iter::successors(Some(index), |at| lines[*at].parent)
}
