//! The syntax tree that the editor works on: the byte range of each value and key in a text.

use std::ops::Range;

use super::column;
use crate::base::Part;

/// Identifies a YAML anchor (`&name`), to which an alias (`*name`) refers.
pub type AnchorId = usize;

pub struct Node {
    /// A block collection runs to the end of its last line, comment included.
    pub range: Range<usize>,
    pub kind: NodeKind,
    pub anchor: Option<AnchorId>,
}

pub enum NodeKind {
    Scalar,
    /// A YAML `|` block, from its indicator on. Its lines are the string's lines.
    LiteralBlock,
    Alias(AnchorId),
    Map(Layout, Vec<Entry>),
    List(Layout, Vec<Entry>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Layout {
    /// Indented YAML.
    Block,
    /// Between `{}` or `[]`: JSON, HCL, or YAML's flow style.
    Bracketed,
}

/// One key and value of a map, or one item of a list, which has no key.
pub struct Entry {
    /// Starts at the key, or at the dash of a block list entry.
    pub range: Range<usize>,
    pub key: Option<Key>,
    pub value: Node,
}

pub struct Key {
    pub name: String,
    pub range: Range<usize>,
}

impl Entry {
    /// Whether the dashes stand to the right of the key. None unless the value is a block list.
    pub fn indents_list(&self, text: &str) -> Option<bool> {
        if !matches!(self.value.kind, NodeKind::List(Layout::Block, _)) {
            return None;
        }
        let key = self.key.as_ref()?;
        Some(column(text, self.value.range.start) > column(text, key.range.start))
    }

    /// The range from the key, if there is one, to the end of the value. It leaves out a list entry's dash.
    fn key_and_value_range(&self) -> Range<usize> {
        let start = self.key.as_ref().map_or(self.value.range.start, |key| key.range.start);
        start..self.value.range.end
    }

    pub fn name(&self) -> Option<&str> {
        self.key.as_ref().map(|key| key.name.as_str())
    }
}

impl Node {
    pub fn entries(&self) -> &[Entry] {
        match &self.kind {
            NodeKind::Map(_, entries) | NodeKind::List(_, entries) => entries,
            _ => &[],
        }
    }

    pub fn is_block(&self) -> bool {
        matches!(self.kind, NodeKind::Map(Layout::Block, _) | NodeKind::List(Layout::Block, _))
    }

    /// The range, key included, and the node at `path`. If `path` is not in the text, those of its nearest ancestor.
    pub fn find_or_nearest_ancestor(&self, path: &[Part]) -> (Range<usize>, &Self) {
        let mut range = self.range.clone();
        let mut node = self;
        for part in path {
            let Some(entry) = node.entry_at(part) else { break };
            range = entry.key_and_value_range();
            node = &entry.value;
        }
        (range, node)
    }

    /// The range, key included, of the value at `path`. None if `path` is not in the text.
    pub fn find(&self, path: &[Part]) -> Option<Range<usize>> {
        let mut range = self.range.clone();
        let mut node = self;
        for part in path {
            let entry = node.entry_at(part)?;
            range = entry.key_and_value_range();
            node = &entry.value;
        }
        Some(range)
    }

    fn entry_at(&self, part: &Part) -> Option<&Entry> {
        match part {
            Part::Key(key) => self.entries().iter().find(|entry| entry.name() == Some(key.as_str())),
            Part::Index(index) => self.entries().get(*index),
        }
    }
}
