//! Where each part of a value stands in its text.

use std::ops::Range;

use super::column;
use crate::base::Part;

pub type AnchorId = usize;

pub struct Node {
    /// A block collection runs to the end of its last line, comment included.
    pub range: Range<usize>,
    pub form: Form,
    pub anchor: Option<AnchorId>,
}

pub enum Form {
    Scalar,
    /// A YAML `|` block, from its indicator on. Its lines are the string's lines.
    Literal,
    Alias(AnchorId),
    Map(Layout, Vec<Entry>),
    List(Layout, Vec<Entry>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Layout {
    Block,
    Bracketed,
}

pub struct Entry {
    /// From the key or the dash on.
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
        let key = self.key.as_ref().filter(|_| matches!(self.value.form, Form::List(Layout::Block, _)))?;
        Some(column(text, self.value.range.start) > column(text, key.range.start))
    }

    pub fn name(&self) -> Option<&str> {
        self.key.as_ref().map(|key| key.name.as_str())
    }
}

impl Node {
    pub fn entries(&self) -> &[Entry] {
        match &self.form {
            Form::Map(_, entries) | Form::List(_, entries) => entries,
            _ => &[],
        }
    }

    pub fn is_block(&self) -> bool {
        matches!(self.form, Form::Map(Layout::Block, _) | Form::List(Layout::Block, _))
    }

    /// The text that stands for `path`, or for as much of it as is written here, and its node.
    pub fn locate(&self, path: &[Part]) -> (Range<usize>, &Self) {
        let mut found = (self.range.clone(), self);
        for part in path {
            let entries = found.1.entries();
            let entry = match part {
                Part::Key(key) => entries.iter().find(|entry| entry.name() == Some(key)),
                Part::Index(index) => entries.get(*index),
            };
            let Some(Entry { key, value, .. }) = entry else { break };
            found = (key.as_ref().map_or(value.range.start, |key| key.range.start)..value.range.end, value);
        }
        found
    }
}
