//! Prints new keys and values as YAML, JSON or HCL, in the style of the text that is being edited.
//! `Layout::Block` is indented YAML, and `Layout::Bracketed` is the inside of `{}` or `[]`.

use serde_json::Value;

use super::node::Layout;
use crate::base::{is_yaml_keyword, join, one_line};

/// A block list of at least this many maps, none with nested entries, is printed with one `- {...}` line for each.
const LONG_LIST_ENTRIES: usize = 5;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Syntax {
    Yaml,
    Json,
    Hcl,
}

/// The formatting conventions of the text that is being edited.
#[derive(Clone, Copy)]
pub struct Style {
    pub syntax: Syntax,
    pub line_end: &'static str,
    /// Whether the dashes of a block list stand to the right of its key.
    pub indents_lists: bool,
}

impl Style {
    pub fn new(syntax: Syntax, text: &str) -> Self {
        let line_end = match text.find(['\r', '\n']).map(|at| &text[at..]) {
            Some(rest) if rest.starts_with("\r\n") => "\r\n",
            Some(rest) if rest.starts_with('\r') => "\r",
            _ => "\n",
        };
        Self { syntax, line_end, indents_lists: false }
    }

    /// A line break, and the spaces up to `column`.
    pub fn new_line(self, column: usize) -> String {
        format!("{}{}", self.line_end, " ".repeat(column))
    }

    /// Prints an entry that starts at `column`. It is a map's entry if it has a `key`, and otherwise a list's.
    pub fn entry(self, key: Option<&str>, value: &Value, layout: Layout, column: usize) -> String {
        match (key, layout) {
            (None, Layout::Bracketed) => self.inline(value),
            (None, Layout::Block) => format!("- {}", self.block_value(value, column + 2)),
            (Some(key), Layout::Block) if has_entries(value) => {
                let column = if value.is_array() && !self.indents_lists { column } else { column + 2 };
                format!(
                    "{}:{}{}",
                    self.print_key(key),
                    self.new_line(column),
                    self.block_value(value, column)
                )
            }
            (Some(key), Layout::Block) => {
                format!("{}: {}", self.print_key(key), self.block_value(value, column))
            }
            (Some(key), Layout::Bracketed) => {
                let sign = if self.syntax == Syntax::Hcl { " =" } else { ":" };
                format!("{}{sign} {}", self.print_key(key), self.inline(value))
            }
        }
    }

    /// Prints `value` as block YAML, with every line after the first at `column`.
    fn block_value(self, value: &Value, column: usize) -> String {
        let lines: Vec<_> = match value {
            Value::String(text) => return self.print_string(text, Layout::Block),
            Value::Array(items) if items.len() >= LONG_LIST_ENTRIES && items.iter().all(is_flat_map) => {
                items.iter().map(|item| format!("- {}", self.inline(item))).collect()
            }
            Value::Array(items) if !items.is_empty() => {
                items.iter().map(|item| self.entry(None, item, Layout::Block, column)).collect()
            }
            Value::Object(members) if !members.is_empty() => {
                members.iter().map(|(key, item)| self.entry(Some(key), item, Layout::Block, column)).collect()
            }
            _ => return self.inline(value),
        };
        lines.join(&self.new_line(column))
    }

    /// Prints `value` on one line.
    pub fn inline(self, value: &Value) -> String {
        match value {
            Value::String(text) => self.print_string(text, Layout::Bracketed),
            Value::Array(items) => format!("[{}]", join(items.iter().map(|item| self.inline(item)))),
            Value::Object(members) => {
                let entries =
                    members.iter().map(|(key, item)| self.entry(Some(key), item, Layout::Bracketed, 0));
                format!("{{{}}}", join(entries))
            }
            other => other.to_string(),
        }
    }

    /// Prints `text` with the same kind of quotes as `replaced`, the text whose place it takes.
    pub fn string_quoted_like(self, replaced: &str, text: &str, layout: Layout) -> String {
        match replaced.chars().next() {
            // Single quotes have no escapes for line breaks and the like.
            Some('\'') if one_line(text) == text => format!("'{}'", text.replace('\'', "''")),
            Some('\'' | '"') => self.quoted(text),
            _ => self.print_string(text, layout),
        }
    }

    /// [`Self::string_quoted_like`] for a key.
    pub fn key_quoted_like(self, replaced: &str, key: &str) -> String {
        if replaced.starts_with(['\'', '"']) {
            self.string_quoted_like(replaced, key, Layout::Bracketed)
        } else {
            self.print_key(key)
        }
    }

    fn print_key(self, key: &str) -> String {
        let is_name = key.starts_with(|c: char| c.is_ascii_alphabetic())
            && key.chars().all(|c| c.is_ascii_alphanumeric());
        if self.syntax == Syntax::Hcl && is_name {
            key.to_owned()
        } else {
            self.print_string(key, Layout::Bracketed)
        }
    }

    fn print_string(self, text: &str, layout: Layout) -> String {
        if self.syntax == Syntax::Yaml && needs_no_quotes(text, layout) {
            text.to_owned()
        } else {
            self.quoted(text)
        }
    }

    fn quoted(self, text: &str) -> String {
        let quoted = one_line(&Value::from(text).to_string());
        // In HCL, `${` and `%{` would start a template. Doubling the first character escapes them.
        if self.syntax == Syntax::Hcl { quoted.replace("${", "$${").replace("%{", "%%{") } else { quoted }
    }
}

fn has_entries(value: &Value) -> bool {
    value.as_array().is_some_and(|items| !items.is_empty())
        || value.as_object().is_some_and(|map| !map.is_empty())
}

fn is_flat_map(value: &Value) -> bool {
    value.as_object().is_some_and(|map| !map.values().any(has_entries))
}

/// Whether YAML surely reads `text` as a string without quotes.
fn needs_no_quotes(text: &str, layout: Layout) -> bool {
    // A leading digit could start a number or a date, but not if the text has a slash, as `10.0.0.0/8` does.
    let has_safe_start =
        text.starts_with(|c: char| c.is_ascii_alphabetic() || (c.is_ascii_digit() && text.contains('/')));
    let safe_punctuation = if layout == Layout::Block { "-_./[]*" } else { "-_./" };
    has_safe_start
        && text.chars().all(|c| c.is_ascii_alphanumeric() || safe_punctuation.contains(c))
        && !is_yaml_keyword(text)
}
