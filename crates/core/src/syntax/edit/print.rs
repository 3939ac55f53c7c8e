//! Prints new keys and values as YAML, JSON or HCL, in the style of the text that is being edited.

use serde_json::Value;

use super::node::Layout;
use crate::base::{is_keyword, join, one_line};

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

    pub fn new_line(self, column: usize) -> String {
        format!("{}{}", self.line_end, " ".repeat(column))
    }

    /// A map's or a list's entry that starts at `column`.
    pub fn entry(self, key: Option<&str>, value: &Value, layout: Layout, column: usize) -> String {
        match (key, layout) {
            (None, Layout::Bracketed) => self.inline(value),
            (None, Layout::Block) => format!("- {}", self.block(value, column + 2)),
            (Some(key), Layout::Block) if has_entries(value) => {
                let column = if value.is_array() && !self.indents_lists { column } else { column + 2 };
                format!("{}:{}{}", self.key(key), self.new_line(column), self.block(value, column))
            }
            (Some(key), Layout::Block) => format!("{}: {}", self.key(key), self.block(value, column)),
            (Some(key), Layout::Bracketed) => {
                let sign = if self.syntax == Syntax::Hcl { " =" } else { ":" };
                format!("{}{sign} {}", self.key(key), self.inline(value))
            }
        }
    }

    fn block(self, value: &Value, column: usize) -> String {
        let entry = |key, value| self.entry(key, value, Layout::Block, column);
        let is_flat = |item: &Value| item.as_object().is_some_and(|map| !map.values().any(has_entries));
        let lines: Vec<_> = match value {
            Value::String(text) => return self.string(text, Layout::Block),
            _ if !has_entries(value) => return self.inline(value),
            Value::Array(items) if items.len() >= LONG_LIST_ENTRIES && items.iter().all(is_flat) => {
                items.iter().map(|item| format!("- {}", self.inline(item))).collect()
            }
            Value::Array(items) => items.iter().map(|item| entry(None, item)).collect(),
            _ => value.as_object().into_iter().flatten().map(|(key, item)| entry(Some(key), item)).collect(),
        };
        lines.join(&self.new_line(column))
    }

    pub fn inline(self, value: &Value) -> String {
        match value {
            Value::String(text) => self.string(text, Layout::Bracketed),
            Value::Array(items) => format!("[{}]", join(items.iter().map(|item| self.inline(item)))),
            Value::Object(members) => {
                let entries =
                    members.iter().map(|(key, item)| self.entry(Some(key), item, Layout::Bracketed, 0));
                format!("{{{}}}", join(entries))
            }
            other => other.to_string(),
        }
    }

    /// Prints `text` with the same kind of quotes as `written`, the text that it replaces.
    pub fn string_like(self, written: &str, text: &str, layout: Layout) -> String {
        match written.chars().next() {
            Some('\'') if one_line(text) == text => format!("'{}'", text.replace('\'', "''")),
            Some('\'' | '"') => self.quoted(text),
            _ => self.string(text, layout),
        }
    }

    pub fn key_like(self, written: &str, key: &str) -> String {
        if written.starts_with(['\'', '"']) {
            self.string_like(written, key, Layout::Bracketed)
        } else {
            self.key(key)
        }
    }

    fn key(self, key: &str) -> String {
        let is_name = key.starts_with(|c: char| c.is_ascii_alphabetic())
            && key.chars().all(|c| c.is_ascii_alphanumeric());
        if self.syntax == Syntax::Hcl && is_name {
            key.to_owned()
        } else {
            self.string(key, Layout::Bracketed)
        }
    }

    fn string(self, text: &str, layout: Layout) -> String {
        if self.syntax == Syntax::Yaml && needs_no_quotes(text, layout) {
            text.to_owned()
        } else {
            self.quoted(text)
        }
    }

    fn quoted(self, text: &str) -> String {
        let quoted = one_line(&Value::from(text).to_string());
        if self.syntax == Syntax::Hcl { quoted.replace("${", "$${").replace("%{", "%%{") } else { quoted }
    }
}

fn has_entries(value: &Value) -> bool {
    value.as_array().is_some_and(|items| !items.is_empty())
        || value.as_object().is_some_and(|map| !map.is_empty())
}

fn needs_no_quotes(text: &str, layout: Layout) -> bool {
    let punctuation = if layout == Layout::Block { "-_./[]*" } else { "-_./" };
    text.starts_with(|c: char| c.is_ascii_alphabetic() || (c.is_ascii_digit() && text.contains('/')))
        && text.chars().all(|c| c.is_ascii_alphanumeric() || punctuation.contains(c))
        && !is_keyword(text)
}
