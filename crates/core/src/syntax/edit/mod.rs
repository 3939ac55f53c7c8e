//! Edits a YAML, JSON or HCL text so that it parses to a new value. Comments and unchanged parts keep their text.
//!
//! Not every layout is handled, so callers must parse the result and compare it with the value they wanted.

mod node;
mod plan;
mod print;
mod punctuation;

use std::collections::HashMap;
use std::ops::Range;

use serde_json::Value;
use similar::{Algorithm, DiffTag, capture_diff_slices};

use self::node::AnchorId;
pub use self::node::{Entry, Form, Key, Layout, Node};
use self::plan::Pairing;
pub use self::print::{Style, Syntax};
use self::punctuation::Punctuation;

/// Replacement text for a byte range of the original text.
pub struct Splice {
    pub range: Range<usize>,
    pub text: String,
}

/// Applies splices in the order of their ranges. A splice that starts inside an earlier one is skipped.
pub fn apply(text: &str, mut splices: Vec<Splice>) -> String {
    splices.sort_by_key(|splice| splice.range.start);
    let (mut result, mut done) = (String::new(), 0);
    for splice in splices {
        if let Some(kept) = text.get(done..splice.range.start) {
            result.extend([kept, &splice.text]);
            done = splice.range.end;
        }
    }
    result + &text[done..]
}

/// The splice that changes the text of `node` from the value `old` to the value `new`.
pub fn splice(text: &str, style: Style, node: &Node, old: &Value, new: &Value) -> Splice {
    let mut editor = Editor { text, style, changed_anchors: HashMap::new() };
    Splice { range: node.range.clone(), text: editor.value(node, old, new, Layout::Bracketed) }
}

/// The column of `offset`, in characters from zero.
fn column(text: &str, offset: usize) -> usize {
    text[..offset].chars().rev().take_while(|c| !matches!(c, '\r' | '\n')).count()
}

struct Editor<'t> {
    text: &'t str,
    style: Style,
    /// The new value of each YAML anchor that has been edited so far.
    changed_anchors: HashMap<AnchorId, Value>,
}

impl Editor<'_> {
    /// The new text for `node`. `within` is the layout of the collection around the node.
    fn value(&mut self, node: &Node, old: &Value, new: &Value, within: Layout) -> String {
        let written = &self.text[node.range.clone()];
        if old == new {
            return written.to_owned();
        }
        let text = match (&node.form, old, new) {
            // Keep an alias if its anchor got the same new value. Otherwise only a scalar is written in its place.
            (Form::Alias(id), ..) if self.changed_anchors.get(id) == Some(new) => written.to_owned(),
            (Form::Alias(_), _, Value::Array(_) | Value::Object(_)) => written.to_owned(),
            (Form::Map(layout, entries), Value::Object(old), Value::Object(new)) => {
                let steps =
                    plan::for_map(entries, old, new, |key, value| self.is_merged_in(entries, key, value));
                self.collection(node, *layout, steps)
            }
            (Form::List(layout, entries), Value::Array(old), Value::Array(new))
                if entries.len() == old.len() =>
            {
                self.collection(node, *layout, plan::for_list(old, new))
            }
            (Form::Map(layout, _), _, Value::Array(items)) if items.len() == 1 => {
                let map = self.value(node, old, &items[0], within);
                if *layout == Layout::Block { format!("- {map}") } else { format!("[{map}]") }
            }
            (Form::List(layout, entries), Value::Array(items), _)
                if (items.len(), entries.len()) == (1, 1) && !new.is_array() =>
            {
                let sole = &entries[0].value;
                let comment = if *layout == Layout::Block { sole.range.end..node.range.end } else { 0..0 };
                self.value(sole, &items[0], new, within) + &self.text[comment]
            }
            (Form::Literal, Value::String(old), Value::String(new)) => self.literal(written, old, new),
            (_, _, Value::String(new)) => self.style.string_like(written, new, within),
            _ => self.style.inline(new),
        };
        if let Some(id) = node.anchor {
            self.changed_anchors.insert(id, new.clone());
        }
        if written.is_empty() { format!(" {text}") } else { text }
    }

    /// Whether a `<<` merge key supplies this member, from an anchor that was already edited.
    fn is_merged_in(&self, entries: &[Entry], key: &str, value: &Value) -> bool {
        let merges = entries.iter().filter(|entry| entry.name() == Some("<<")).map(|entry| &entry.value);
        let mut merged =
            merges.flat_map(|merge| merge.entries().iter().map(|entry| &entry.value).chain([merge]));
        merged.any(|node| match node.form {
            Form::Alias(id) => self.changed_anchors.get(&id).is_some_and(|map| map.get(key) == Some(value)),
            _ => false,
        })
    }

    /// The new text for a map or a list. `steps` says which entries to keep, drop and add.
    fn collection(&mut self, node: &Node, layout: Layout, steps: Vec<Pairing<'_>>) -> String {
        let column = if layout == Layout::Block { column(self.text, node.range.start) } else { 0 };
        let emptied = steps.iter().all(|step| matches!(step, Pairing::Drop { .. }));
        let with_text = |step| {
            let text = match step {
                Pairing::Keep { index, key, old, new } => self.entry(node, index, key, old, new),
                Pairing::Add { key, value } => self.style.entry(key, value, layout, column),
                Pairing::Drop { .. } => String::new(),
            };
            (step, text)
        };
        let steps: Vec<_> = steps.into_iter().map(with_text).collect();
        let text = Punctuation::of(self.text, node, layout, self.style, column).join(&steps);
        match node.form {
            Form::Map(Layout::Block, _) if emptied => format!("{{}}{text}"),
            Form::List(Layout::Block, _) if emptied => format!("[]{text}"),
            _ => text,
        }
    }

    /// The new text for an existing entry of `parent`, with its key renamed to `name` if that differs.
    fn entry(&mut self, parent: &Node, index: usize, name: Option<&str>, old: &Value, new: &Value) -> String {
        let Entry { range, key, value: node } = &parent.entries()[index];
        let layout = if parent.is_block() { Layout::Block } else { Layout::Bracketed };
        let outer_style = self.style;
        // In a file that mixes both styles, the nearest list decides.
        self.style.indents_lists =
            parent.entries()[index].indents_list(self.text).unwrap_or(outer_style.indents_lists);
        let mut value = self.value(node, old, new, layout);
        self.style = outer_style;
        let key_end = key.as_ref().map_or(range.start, |key| key.range.end);
        let mut head = self.text[range.start..key_end].to_owned();
        let mut between = self.text[key_end..node.range.start].to_owned();
        if let Some(name) = name.filter(|name| parent.entries()[index].name() != Some(name)) {
            head = self.style.key_like(&head, name);
            between = self.realigned(parent, index, &head).unwrap_or(between);
        }
        if node.is_block() && old != new {
            // A block became a scalar or got brackets. Move it to the key's line, unless more than `:` is between.
            if value.starts_with(['{', '[']) || !(new.is_object() || new.is_array()) {
                between = if between.trim() == ":" { ": ".to_owned() } else { between + "  " };
            } else if old.is_object() && new.is_array() {
                // A map became a list of one. Fit the dash into the existing indentation, or else indent the map.
                let has_room = column(self.text, node.range.start) >= column(self.text, range.start) + 2;
                if has_room && !self.style.indents_lists {
                    between.truncate(between.len() - 2);
                } else {
                    value = self.indented(&value);
                }
            } else if old.is_array()
                && new.is_object()
                && let [sole] = node.entries()
            {
                // A list of one became a map. Move it to the dash's column, if that is to the right of the key.
                let [own, dash, inner] =
                    [range, &node.range, &sole.value.range].map(|range| column(self.text, range.start));
                if dash > own {
                    value = self.outdented(&value, inner.saturating_sub(dash));
                } else {
                    between += &" ".repeat(inner.saturating_sub(dash));
                }
            }
        }
        [&head, &between, &value, &self.text[node.range.end..range.end]].concat()
    }

    /// The padding and `=` after a renamed HCL key. None unless the `=` was aligned with another entry's.
    fn realigned(&self, parent: &Node, index: usize, key: &str) -> Option<String> {
        let width = |entry: &Entry| entry.value.range.start - entry.range.start;
        let entry = &parent.entries()[index];
        let sign = self.text[entry.key.as_ref()?.range.end..entry.value.range.start].trim_start();
        let aligned = parent.entries().iter().filter(|other| width(other) == width(entry)).count() > 1;
        let padding = width(entry).saturating_sub(key.len() + sign.len()).max(1);
        (aligned && sign.starts_with('=')).then(|| " ".repeat(padding) + sign)
    }

    /// Moves every line but the first two columns to the right.
    fn indented(&self, text: &str) -> String {
        let indent = |(index, line): (usize, &str)| {
            if index == 0 || line.is_empty() { line.to_owned() } else { format!("  {line}") }
        };
        text.split(self.style.line_end).enumerate().map(indent).collect::<Vec<_>>().join(self.style.line_end)
    }

    /// Moves every line but the first to the left.
    fn outdented(&self, text: &str, columns: usize) -> String {
        text.replace(&self.style.new_line(columns), self.style.line_end)
    }

    /// The new text for a `|` block. Unchanged lines are copied, and new lines get the block's indentation.
    fn literal(&self, written: &str, old: &str, new: &str) -> String {
        let mut written = written.split(self.style.line_end);
        let mut lines = vec![written.next().unwrap_or_default().to_owned()];
        let written: Vec<_> = written.collect();
        let [old, new] = [old, new].map(|text| text.trim_end().lines().collect::<Vec<_>>());
        let filled = written.iter().zip(&old).find(|(_, line)| !line.trim().is_empty());
        let indent = " ".repeat(filled.map_or(0, |(written, line)| written.len().saturating_sub(line.len())));
        for change in capture_diff_slices(Algorithm::Myers, &old, &new) {
            let (tag, from, to) = change.as_tag_tuple();
            match written.get(from) {
                Some(same) if tag == DiffTag::Equal => {
                    lines.extend(same.iter().map(|line| (*line).to_owned()));
                }
                _ => lines.extend(new[to].iter().map(|line| format!("{indent}{line}"))),
            }
        }
        lines.join(self.style.line_end)
    }
}
