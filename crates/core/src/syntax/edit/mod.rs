//! Edits a YAML, JSON or HCL text so that it parses to a new value. Comments and unchanged parts keep their text.
//!
//! `splice` walks the syntax tree (`Node`) together with the old and the new value. It copies the text of an unchanged
//! node, and prints a changed scalar anew. For a changed map or list:
//! 1. `plan` decides which entries to keep, drop and add;
//! 2. a kept entry is edited recursively, and `print` prints an added one;
//! 3. `punctuation` joins the entries with the original commas and comments.
//!
//! A collection is a block (indented YAML) or bracketed (`{a: 1}`, `[1]`). Anchor and alias have their YAML meanings.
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
pub use self::node::{Entry, Key, Layout, Node, NodeKind};
use self::plan::EntryEdit;
pub use self::print::{Style, Syntax};
use self::punctuation::Punctuation;

/// What an entry of a block list starts with.
const DASH: &str = "- ";

/// Replacement text for a byte range of the original text.
pub struct Splice {
    pub range: Range<usize>,
    pub text: String,
}

/// Applies splices in the order of their ranges. A splice that starts inside an earlier one is skipped.
pub fn apply(text: &str, mut splices: Vec<Splice>) -> String {
    splices.sort_by_key(|splice| splice.range.start);
    let mut result = String::new();
    let mut copied_to = 0;
    for splice in splices {
        if let Some(unchanged) = text.get(copied_to..splice.range.start) {
            result.push_str(unchanged);
            result.push_str(&splice.text);
            copied_to = splice.range.end;
        }
    }
    result.push_str(&text[copied_to..]);
    result
}

/// The splice that changes the text of `node` from the value `old` to the value `new`.
pub fn splice(text: &str, style: Style, node: &Node, old: &Value, new: &Value) -> Splice {
    let mut editor = Editor { text, style, changed_anchors: HashMap::new() };
    Splice { range: node.range.clone(), text: editor.edit_value(node, old, new, Layout::Bracketed) }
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

/// The text of one entry, in pieces. For `a: 1` they are `a`, `: ` and `1`. For `- 1` they are empty, `- ` and `1`.
/// Before a block value, the separator includes the line break and the indentation of the block's first line.
struct EntryText {
    key: String,
    separator: String,
    value: String,
}

impl Editor<'_> {
    /// The new text for `node`, whose value changes from `old` to `new`.
    fn edit_value(&mut self, node: &Node, old: &Value, new: &Value, parent_layout: Layout) -> String {
        let old_text = &self.text[node.range.clone()];
        if old == new {
            return old_text.to_owned();
        }
        let new_text = match (&node.kind, old, new) {
            // The alias's anchor was edited to this same value, so the alias is still right.
            (NodeKind::Alias(id), ..) if self.changed_anchors.get(id) == Some(new) => old_text.to_owned(),
            // Never expand an alias into a collection. The caller's comparison then rejects the edit.
            (NodeKind::Alias(_), _, Value::Array(_) | Value::Object(_)) => old_text.to_owned(),
            (NodeKind::Map(layout, entries), Value::Object(old), Value::Object(new)) => {
                let edits = plan::for_map(entries, old, new, |key, value| {
                    self.is_supplied_by_merge_key(entries, key, value)
                });
                self.edit_collection(node, *layout, edits)
            }
            (NodeKind::List(layout, entries), Value::Array(old), Value::Array(new))
                if entries.len() == old.len() =>
            {
                self.edit_collection(node, *layout, plan::for_list(old, new))
            }
            // A map becomes a list of one. For a block, `reindent_block` then lines up the later lines.
            (NodeKind::Map(layout, _), _, Value::Array(items)) if items.len() == 1 => {
                let map = self.edit_value(node, old, &items[0], parent_layout);
                if *layout == Layout::Block { format!("- {map}") } else { format!("[{map}]") }
            }
            // A list of one becomes its entry. A block list's range includes the comment on its last line, and the
            // entry's value does not, so copy that comment.
            (NodeKind::List(layout, entries), Value::Array(items), _)
                if items.len() == 1 && entries.len() == 1 && !new.is_array() =>
            {
                let only_entry = &entries[0].value;
                let comment =
                    if *layout == Layout::Block { only_entry.range.end..node.range.end } else { 0..0 };
                self.edit_value(only_entry, &items[0], new, parent_layout) + &self.text[comment]
            }
            (NodeKind::LiteralBlock, Value::String(old), Value::String(new)) => {
                self.edit_literal_block(old_text, old, new)
            }
            (_, _, Value::String(new)) => self.style.string_quoted_like(old_text, new, parent_layout),
            _ => self.style.inline(new),
        };
        if let Some(id) = node.anchor {
            self.changed_anchors.insert(id, new.clone());
        }
        // An omitted value, as in `key:`, has no space before it yet.
        if old_text.is_empty() { format!(" {new_text}") } else { new_text }
    }

    /// Whether a `<<` merge key supplies this member, from an anchor that was already edited.
    fn is_supplied_by_merge_key(&self, entries: &[Entry], key: &str, value: &Value) -> bool {
        let supplies_member = |node: &Node| match node.kind {
            NodeKind::Alias(id) => {
                self.changed_anchors.get(&id).is_some_and(|map| map.get(key) == Some(value))
            }
            _ => false,
        };
        // The value of `<<` is one alias, or a list of aliases.
        entries.iter().filter(|entry| entry.name() == Some("<<")).any(|merge| {
            supplies_member(&merge.value)
                || merge.value.entries().iter().any(|item| supplies_member(&item.value))
        })
    }

    /// The new text for a map or a list. `edits` says which entries to keep, drop and add.
    fn edit_collection(&mut self, node: &Node, layout: Layout, edits: Vec<EntryEdit<'_>>) -> String {
        let indent = if layout == Layout::Block { column(self.text, node.range.start) } else { 0 };
        let is_emptied = edits.iter().all(|edit| matches!(edit, EntryEdit::Drop { .. }));
        let mut entries = Vec::with_capacity(edits.len());
        for edit in edits {
            let entry_text = match edit {
                EntryEdit::Keep { index, key, old, new } => self.edit_entry(node, index, key, old, new),
                EntryEdit::Add { key, value } => self.style.entry(key, value, layout, indent),
                EntryEdit::Drop { .. } => String::new(),
            };
            entries.push((edit, entry_text));
        }
        let text = Punctuation::of(self.text, node, layout, self.style, indent).join(&entries);
        // A block without entries would read as null, so it needs brackets.
        match node.kind {
            NodeKind::Map(Layout::Block, _) if is_emptied => format!("{{}}{text}"),
            NodeKind::List(Layout::Block, _) if is_emptied => format!("[]{text}"),
            _ => text,
        }
    }

    /// The new text for an existing entry of `parent`, with its key renamed to `name` if that differs.
    fn edit_entry(
        &mut self,
        parent: &Node,
        index: usize,
        name: Option<&str>,
        old: &Value,
        new: &Value,
    ) -> String {
        let entry = &parent.entries()[index];
        let node = &entry.value;
        let layout = if parent.is_block() { Layout::Block } else { Layout::Bracketed };
        let outer_style = self.style;
        // A file may indent some of its lists and not others. New lists follow the nearest list around them.
        self.style.indents_lists = entry.indents_list(self.text).unwrap_or(outer_style.indents_lists);
        let value = self.edit_value(node, old, new, layout);
        self.style = outer_style;
        let key_end = entry.key.as_ref().map_or(entry.range.start, |key| key.range.end);
        let mut pieces = EntryText {
            key: self.text[entry.range.start..key_end].to_owned(),
            separator: self.text[key_end..node.range.start].to_owned(),
            value,
        };
        if let Some(name) = name
            && entry.name() != Some(name)
        {
            pieces.key = self.style.key_quoted_like(&pieces.key, name);
            if let Some(separator) = self.realigned_separator(parent, entry, &pieces.key) {
                pieces.separator = separator;
            }
        }
        if node.is_block() && old != new {
            self.reindent_block(entry, old, new, &mut pieces);
        }
        let line_rest = &self.text[node.range.end..entry.range.end];
        [pieces.key.as_str(), pieces.separator.as_str(), pieces.value.as_str(), line_rest].concat()
    }

    /// Adjusts the whitespace in `pieces`, for an entry whose value was a block and may have another shape now.
    fn reindent_block(&self, entry: &Entry, old: &Value, new: &Value, pieces: &mut EntryText) {
        let block = &entry.value;
        let is_still_block = (new.is_object() || new.is_array()) && !pieces.value.starts_with(['{', '[']);
        if !is_still_block {
            // Move the value to the key's line. If a comment or an anchor follows the `:`, leave the value on its own
            // line, and indent it so that it still belongs to the key.
            if pieces.separator.trim() == ":" {
                ": ".clone_into(&mut pieces.separator);
            } else {
                pieces.separator.push_str("  ");
            }
        } else if old.is_object() && new.is_array() {
            // A map became a list of one, and `value` now starts with a dash. Either the dash takes the place of two
            // spaces (`a:\n  b: 1` -> `a:\n- b: 1`), or the map's later lines move right (-> `a:\n  - b: 1`).
            let key_column = column(self.text, entry.range.start);
            let has_room = column(self.text, block.range.start) >= key_column + DASH.len();
            if has_room && !self.style.indents_lists {
                let shorter = pieces.separator.len() - DASH.len();
                pieces.separator.truncate(shorter);
            } else {
                pieces.value = self.indented(&pieces.value);
            }
        } else if old.is_array()
            && new.is_object()
            && let [only_entry] = block.entries()
        {
            // A list of one became a map, and `value` has lost its dash. Either the map's later lines move left
            // (`a:\n  - b: 1` -> `a:\n  b: 1`), or spaces take the dash's place (`a:\n- b: 1` -> `a:\n  b: 1`).
            let key_column = column(self.text, entry.range.start);
            let dash_column = column(self.text, block.range.start);
            let dash_width = column(self.text, only_entry.value.range.start).saturating_sub(dash_column);
            if dash_column > key_column {
                pieces.value = self.outdented(&pieces.value, dash_width);
            } else {
                pieces.separator.push_str(&" ".repeat(dash_width));
            }
        }
    }

    /// The padding and `=` that keep a renamed HCL key's `=` in its column. None if no other entry's is there.
    fn realigned_separator(&self, parent: &Node, entry: &Entry, new_key: &str) -> Option<String> {
        let old_key = entry.key.as_ref()?;
        let equals_and_space = self.text[old_key.range.end..entry.value.range.start].trim_start();
        let value_offset = |entry: &Entry| entry.value.range.start - entry.range.start;
        // The count includes `entry` itself.
        let aligned_count =
            parent.entries().iter().filter(|other| value_offset(other) == value_offset(entry)).count();
        if aligned_count < 2 || !equals_and_space.starts_with('=') {
            return None;
        }
        let padding = value_offset(entry).saturating_sub(new_key.len() + equals_and_space.len()).max(1);
        Some(" ".repeat(padding) + equals_and_space)
    }

    /// Indents every line after the first by two columns. Empty lines stay empty.
    fn indented(&self, text: &str) -> String {
        let mut lines = Vec::new();
        for (index, line) in text.split(self.style.line_end).enumerate() {
            lines.push(if index == 0 || line.is_empty() { line.to_owned() } else { format!("  {line}") });
        }
        lines.join(self.style.line_end)
    }

    /// Moves every line after the first to the left.
    fn outdented(&self, text: &str, columns: usize) -> String {
        text.replace(&self.style.new_line(columns), self.style.line_end)
    }

    /// The new text for a `|` block. Unchanged lines are copied, and new lines get the block's indentation.
    fn edit_literal_block(&self, block_text: &str, old: &str, new: &str) -> String {
        let mut block_lines = block_text.split(self.style.line_end);
        let header = block_lines.next().unwrap_or_default();
        // These are the lines of `old`, each with the block's indentation before it.
        let indented_lines: Vec<_> = block_lines.collect();
        let old_lines: Vec<_> = old.trim_end().lines().collect();
        let new_lines: Vec<_> = new.trim_end().lines().collect();
        let first_nonblank = indented_lines.iter().zip(&old_lines).find(|(_, line)| !line.trim().is_empty());
        let indent = match first_nonblank {
            Some((indented_line, line)) => " ".repeat(indented_line.len().saturating_sub(line.len())),
            None => String::new(),
        };
        let mut lines = vec![header.to_owned()];
        for change in capture_diff_slices(Algorithm::Myers, &old_lines, &new_lines) {
            let (tag, old_range, new_range) = change.as_tag_tuple();
            if tag == DiffTag::Equal
                && let Some(unchanged) = indented_lines.get(old_range)
            {
                lines.extend(unchanged.iter().map(|line| (*line).to_owned()));
            } else {
                lines.extend(new_lines[new_range].iter().map(|line| format!("{indent}{line}")));
            }
        }
        lines.join(self.style.line_end)
    }
}
