//! Repairs the whitespace in one entry of a map or a list, after an edit has renamed its key or changed its value.
//! A block is an indented YAML map or list, without brackets.

use serde_json::Value;

use super::column;
use super::node::{Entry, Node};
use super::print::Style;

/// What an entry of a block list starts with.
const DASH: &str = "- ";

/// The new text of one entry, in pieces. For `a: 1` they are `a`, `: ` and `1`. For `- 1` they are empty, `- ` and `1`.
pub struct EntryText<'a> {
    /// The whole original text, which the ranges in `entry` refer to.
    original: &'a str,
    style: Style,
    entry: &'a Entry,
    key: String,
    /// Before a block, this includes the line break and the indentation of the block's first line.
    separator: String,
    value: String,
}

impl<'a> EntryText<'a> {
    /// The entry's original key and separator, with the edited `value`.
    pub fn new(original: &'a str, style: Style, entry: &'a Entry, value: String) -> Self {
        let key_end = entry.key.as_ref().map_or(entry.range.start, |key| key.range.end);
        let key = original[entry.range.start..key_end].to_owned();
        let separator = original[key_end..entry.value.range.start].to_owned();
        Self { original, style, entry, key, separator, value }
    }

    pub fn join(&self) -> String {
        let line_rest = &self.original[self.entry.value.range.end..self.entry.range.end];
        [self.key.as_str(), self.separator.as_str(), self.value.as_str(), line_rest].concat()
    }

    /// In HCL, if the `=` lines up with that of another entry of `parent`, it stays in its column.
    pub fn rename_key(&mut self, name: &str, parent: &Node) {
        self.key = self.style.key_quoted_like(&self.key, name);
        let value_offset = |entry: &Entry| entry.value.range.start - entry.range.start;
        let own_offset = value_offset(self.entry);
        // The count includes this entry.
        let aligned_count = parent.entries().iter().filter(|other| value_offset(other) == own_offset).count();
        let equals_and_space = self.separator.trim_start();
        if aligned_count >= 2 && equals_and_space.starts_with('=') {
            let padding = own_offset.saturating_sub(self.key.len() + equals_and_space.len()).max(1);
            self.separator = " ".repeat(padding) + equals_and_space;
        }
    }

    /// For an entry whose `old` value was written as a block.
    pub fn reindent_block(&mut self, old: &Value, new: &Value) {
        let is_still_block = (new.is_object() || new.is_array()) && !self.value.starts_with(['{', '[']);
        if !is_still_block {
            self.place_inline_value();
        } else if old.is_object() && new.is_array() {
            self.make_room_for_dash();
        } else if old.is_array() && new.is_object() {
            self.close_gap_of_dash();
        }
    }

    /// Moves the value to the key's line. If a comment or an anchor follows the `:`, leaves the value on its own line,
    /// and indents it so that it still belongs to the key.
    fn place_inline_value(&mut self) {
        if self.separator.trim() == ":" {
            ": ".clone_into(&mut self.separator);
        } else {
            self.separator.push_str("  ");
        }
    }

    /// A map became a list of one, so `value` now starts with a dash.
    fn make_room_for_dash(&mut self) {
        let has_room = self.block_column() >= self.key_column() + DASH.len();
        if has_room && !self.style.indents_lists {
            // The dash replaces two spaces: `a:\n  b: 1` -> `a:\n- b: 1`.
            self.separator.truncate(self.separator.len() - DASH.len());
        } else {
            // The map moves right: `a:\n  b: 1` -> `a:\n  - b: 1`.
            self.value = indent_later_lines(&self.value, self.style.line_end);
        }
    }

    /// A list of one became a map, so `value` has lost its dash.
    fn close_gap_of_dash(&mut self) {
        let [only_item] = self.entry.value.entries() else { return };
        let dash_column = self.block_column();
        let dash_width = column(self.original, only_item.value.range.start).saturating_sub(dash_column);
        if dash_column > self.key_column() {
            // The map moves left: `a:\n  - b: 1` -> `a:\n  b: 1`.
            self.value = self.value.replace(&self.style.new_line(dash_width), self.style.line_end);
        } else {
            // Spaces replace the dash: `a:\n- b: 1` -> `a:\n  b: 1`.
            self.separator.push_str(&" ".repeat(dash_width));
        }
    }

    fn key_column(&self) -> usize {
        column(self.original, self.entry.range.start)
    }

    fn block_column(&self) -> usize {
        column(self.original, self.entry.value.range.start)
    }
}

/// Indents every line after the first by two columns. Empty lines stay empty.
fn indent_later_lines(text: &str, line_end: &str) -> String {
    let mut lines = Vec::new();
    for (index, line) in text.split(line_end).enumerate() {
        lines.push(if index == 0 || line.is_empty() { line.to_owned() } else { format!("  {line}") });
    }
    lines.join(line_end)
}
