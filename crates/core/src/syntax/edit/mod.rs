//! Edits a YAML, JSON or HCL text so that it parses to a new value. Comments and unchanged parts keep their text.
//!
//! `splice` walks the syntax tree (`Node`) together with the old and the new value. It copies the text of an unchanged
//! node, and prints a changed scalar anew. For a changed map or list:
//! 1. `plan` decides which entries to keep, drop and add;
//! 2. a kept entry is edited recursively, with `indentation` to repair its whitespace, and `print` prints an added one;
//! 3. `punctuation` joins the entries with the original commas and comments.
//!
//! A collection is a block (indented YAML) or bracketed (`{a: 1}`, `[1]`). Anchor and alias have their YAML meanings.
//! Not every layout is handled, so callers must parse the result and compare it with the value they wanted.

mod indentation;
mod literal;
mod node;
mod plan;
mod print;
mod punctuation;

use std::collections::HashMap;
use std::ops::Range;

use serde_json::Value;

use self::indentation::EntryText;
use self::node::AnchorId;
pub use self::node::{Entry, Key, Layout, Node, NodeKind};
use self::plan::EntryEdit;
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

impl Editor<'_> {
    /// The new text for `node`, whose value changes from `old` to `new`. `parent_layout` affects only whether a string
    /// needs quotes.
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
            // A map becomes a list of one. For a block, `edit_entry` then has the later lines reindented.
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
                let mut entry_text = self.edit_value(only_entry, &items[0], new, parent_layout);
                if *layout == Layout::Block {
                    entry_text.push_str(&self.text[only_entry.range.end..node.range.end]);
                }
                entry_text
            }
            (NodeKind::LiteralBlock, Value::String(old), Value::String(new)) => {
                literal::edit_block(old_text, old, new, self.style.line_end)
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
        let layout = if parent.is_block() { Layout::Block } else { Layout::Bracketed };
        let outer_style = self.style;
        // A file may indent some of its lists and not others. New lists follow the nearest list around them.
        self.style.indents_lists = entry.indents_list(self.text).unwrap_or(outer_style.indents_lists);
        let new_value_text = self.edit_value(&entry.value, old, new, layout);
        self.style = outer_style;

        let mut entry_text = EntryText::new(self.text, self.style, entry, new_value_text);
        if let Some(name) = name
            && entry.name() != Some(name)
        {
            entry_text.rename_key(name, parent);
        }
        if entry.value.is_block() && old != new {
            entry_text.reindent_block(old, new);
        }
        entry_text.join()
    }
}
