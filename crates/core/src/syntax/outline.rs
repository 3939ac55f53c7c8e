//! Builds a tree of `Node`s from the YAML parser's events, with the byte range of each value and key in the text, so
//! that the text can be edited in place. Also detects the text's formatting style.
//!
//! The parser's spans leave out some syntax that an edit needs, such as a list entry's dash and a block scalar's `|`.
//! So `Reader` keeps its own offset in the text, and scans from there for those. A block collection has no brackets.

use std::ops::Range;

use serde_saphyr::granit_parser::{Event, Options, Parser, ScalarStyle, Span, StructureStyle};

use super::edit::{Entry, Key, Layout, Node, NodeKind, Style, Syntax};

/// The root of each document that is a map or a list. `text` must have passed [`super::yaml::parse`],
/// whose limits bound the recursion here.
pub fn roots(text: &str) -> Vec<Node> {
    let mut options = Options::default();
    options.emit_comments = false;
    // `text` has been parsed before, so no error is expected. One would only end the events early.
    let events = Parser::new_from_str_with_options(text, options).map_while(Result::ok);
    let mut reader =
        Reader { text, events: events.filter(|(event, _)| starts_or_ends_node(event)), offset: 0 };
    let mut collections = Vec::new();
    while let Some(root) = reader.read_node() {
        if matches!(root.kind, NodeKind::Map(..) | NodeKind::List(..)) {
            collections.push(root);
        }
    }
    collections
}

fn starts_or_ends_node(event: &Event<'_>) -> bool {
    event.is_node()
        || event.is_alias()
        || matches!(event, Event::MappingEnd { .. } | Event::SequenceEnd { .. })
}

/// The style of one document. `file` is the style of the whole text.
pub fn document_style(text: &str, root: &Node, file: Style) -> Style {
    // A document counts as JSON if it is in brackets and its first key or string is in double quotes.
    let first_key =
        text[root.range.clone()].trim_start_matches(|c: char| c.is_whitespace() || "[{".contains(c));
    let syntax = if !root.is_block() && first_key.starts_with('"') { Syntax::Json } else { Syntax::Yaml };
    Style { syntax, ..file }
}

/// The style of the whole text. Its first block list under a key decides whether lists are indented.
pub fn file_style<'n>(text: &str, mut roots: impl Iterator<Item = &'n Node>) -> Style {
    let indents_lists = roots.find_map(|root| first_list_is_indented(text, root)).unwrap_or(false);
    Style { indents_lists, ..Style::new(Syntax::Yaml, text) }
}

fn first_list_is_indented(text: &str, node: &Node) -> Option<bool> {
    node.entries()
        .iter()
        .find_map(|entry| entry.indents_list(text).or_else(|| first_list_is_indented(text, &entry.value)))
}

#[derive(Clone, Copy)]
enum CollectionKind {
    Map,
    List,
}

struct Reader<'t, E> {
    text: &'t str,
    events: E,
    /// The byte offset up to which the text has been consumed.
    offset: usize,
}

impl<'t, E: Iterator<Item = (Event<'t>, Span)>> Reader<'t, E> {
    fn read_node(&mut self) -> Option<Node> {
        self.read_node_with_key_name().map(|(_, node)| node)
    }

    /// The next node, with the name that it has as a map key: its text if it is a scalar. None at a collection's end.
    fn read_node_with_key_name(&mut self) -> Option<(String, Node)> {
        let (event, span) = self.events.next()?;
        let span = span.byte_range()?;
        let anchor = event.anchor_id();
        let name = event.scalar().map(|(text, _)| text.to_owned()).unwrap_or_default();
        let (range, kind) = match event {
            Event::Scalar { style, .. } => self.locate_scalar(span, style),
            Event::Alias { anchor_id, .. } => (span, NodeKind::Alias(anchor_id)),
            Event::MappingStart { style, .. } => self.read_collection(span, style, CollectionKind::Map),
            Event::SequenceStart { style, .. } => self.read_collection(span, style, CollectionKind::List),
            // A collection ends. Consume its closing bracket, if it has one.
            _ => {
                if self.text[span.clone()].starts_with(['}', ']']) {
                    self.offset = span.start + 1;
                }
                return None;
            }
        };
        self.offset = range.end;
        Some((name, Node { range, kind, anchor }))
    }

    /// The range of a scalar, without trailing whitespace. A block scalar's range starts at its `|` or `>`.
    fn locate_scalar(&self, span: Range<usize>, style: ScalarStyle) -> (Range<usize>, NodeKind) {
        let end = self.text[..span.end].trim_end().len();
        match style {
            ScalarStyle::Literal { .. } | ScalarStyle::Folded { .. } => {
                let start = self.peek_word_if(|word| word.starts_with(['|', '>'])).unwrap_or(span.start);
                let is_literal = self.text[start..].starts_with('|');
                let kind = if is_literal { NodeKind::LiteralBlock } else { NodeKind::Scalar };
                (start..end.max(start), kind)
            }
            // An omitted value, as in `key:`, gets an empty range just after the colon.
            ScalarStyle::Plain { implicit: true, .. } => {
                let rest = &self.text[self.offset..];
                let after_colon = rest.trim_start_matches(' ').strip_prefix(':').unwrap_or(rest);
                let at = self.text.len() - after_colon.len();
                (at..at, NodeKind::Scalar)
            }
            _ => (span.start..end.max(span.start), NodeKind::Scalar),
        }
    }

    /// Reads the entries of the collection whose start event has `span`, and returns its range and its entries.
    fn read_collection(
        &mut self,
        span: Range<usize>,
        style: StructureStyle,
        collection: CollectionKind,
    ) -> (Range<usize>, NodeKind) {
        let layout = if style == StructureStyle::Block { Layout::Block } else { Layout::Bracketed };
        let mut entries = Vec::new();
        while let Some(entry) = self.read_entry(collection, layout) {
            entries.push(entry);
        }
        let entries_range =
            entries.first().zip(entries.last()).map(|(first, last)| first.range.start..last.range.end);
        let (opening_bracket, kind) = match collection {
            CollectionKind::Map => ('{', NodeKind::Map(layout, entries)),
            CollectionKind::List => ('[', NodeKind::List(layout, entries)),
        };
        let has_brackets = self.text[span.start..].starts_with(opening_bracket);
        match (layout, entries_range) {
            (Layout::Block, Some(range)) => (range, kind),
            // Reading the end event has moved `offset` past the closing bracket.
            (Layout::Bracketed, _) if has_brackets => (span.start..self.offset, kind),
            // A pair without braces, as in `[a: b]`, can only be replaced whole, so the editor sees it as a scalar.
            (_, range) => (range.unwrap_or(span), NodeKind::Scalar),
        }
    }

    fn read_entry(&mut self, collection: CollectionKind, layout: Layout) -> Option<Entry> {
        match collection {
            CollectionKind::Map => self.read_map_entry(layout),
            CollectionKind::List => self.read_list_entry(layout),
        }
    }

    /// The next map entry. None at the end of the map.
    fn read_map_entry(&mut self, layout: Layout) -> Option<Entry> {
        let (name, Node { range, .. }) = self.read_node_with_key_name()?;
        let value = self.read_node()?;
        Some(self.finish_entry(range.start, Some(Key { name, range }), value, layout))
    }

    /// The next list entry, including its dash. None at the end of the list.
    fn read_list_entry(&mut self, layout: Layout) -> Option<Entry> {
        // Step over the dash first, because reading the value scans the text from `offset`.
        let offset_before_dash = self.offset;
        let dash = if layout == Layout::Block { self.peek_word_if(|word| word == "-") } else { None };
        if let Some(dash) = dash {
            self.offset = dash + 1;
        }
        let Some(value) = self.read_node() else {
            // The list has ended. If it is a block, any dash found above belongs to an outer list.
            if layout == Layout::Block {
                self.offset = offset_before_dash;
            }
            return None;
        };
        let start = dash.map_or(value.range.start, |dash| dash.min(value.range.start));
        Some(self.finish_entry(start, None, value, layout))
    }

    /// Builds an entry, and consumes its text. In a block, that text runs to the end of the value's last line.
    fn finish_entry(&mut self, start: usize, key: Option<Key>, value: Node, layout: Layout) -> Entry {
        let rest = &self.text[value.range.end..];
        let line_rest_len =
            if layout == Layout::Block { rest.find(['\r', '\n']).unwrap_or(rest.len()) } else { 0 };
        self.offset = value.range.end + line_rest_len;
        Entry { range: start..self.offset, key, value }
    }

    /// The offset of the next word, if `is_wanted` takes it. Skips comments, anchors, tags, `:`, `---` and `...`.
    fn peek_word_if(&self, is_wanted: impl Fn(&str) -> bool) -> Option<usize> {
        let mut rest = &self.text[self.offset..];
        loop {
            rest = rest.trim_start();
            let length =
                if rest.starts_with('#') { rest.find(['\r', '\n']) } else { rest.find(char::is_whitespace) };
            let word = &rest[..length.unwrap_or(rest.len())];
            let is_skipped = word.starts_with(['#', '&', '!']) || [":", "---", "..."].contains(&word);
            if !is_skipped {
                return is_wanted(word).then_some(self.text.len() - rest.len());
            }
            rest = &rest[word.len()..];
        }
    }
}
