//! Builds a tree of `Node`s from the YAML parser's events, with the byte range of each value and key in the text.

use std::ops::Range;

use serde_saphyr::granit_parser::{Event, Options, Parser, ScalarStyle, Span, StructureStyle};

use super::edit::{Entry, Form, Key, Layout, Node, Style, Syntax};

/// The root of each document that is a map or a list. `text` must have passed [`super::yaml::parse`],
/// whose limits bound the recursion here.
pub fn roots(text: &str) -> Vec<Node> {
    let mut options = Options::default();
    options.emit_comments = false;
    let events = Parser::new_from_str_with_options(text, options).map_while(Result::ok);
    let wanted = |(event, _): &(Event<'_>, Span)| {
        event.is_node()
            || event.is_alias()
            || matches!(event, Event::MappingEnd { .. } | Event::SequenceEnd { .. })
    };
    let mut reader = Reader { text, events: events.filter(wanted), read_to: 0 };
    let nodes = std::iter::from_fn(|| reader.node());
    nodes.filter(|node| matches!(node.form, Form::Map(..) | Form::List(..))).collect()
}

/// The style of one document. `file` is the style of the whole text.
pub fn style(text: &str, root: &Node, file: Style) -> Style {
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

struct Reader<'t, E> {
    text: &'t str,
    events: E,
    /// The byte offset up to which the text has been consumed.
    read_to: usize,
}

impl<'t, E: Iterator<Item = (Event<'t>, Span)>> Reader<'t, E> {
    fn node(&mut self) -> Option<Node> {
        self.named_node().map(|(_, node)| node)
    }

    /// The next node, with its text if it is a scalar. None at the end of a collection.
    fn named_node(&mut self) -> Option<(String, Node)> {
        let (event, span) = self.events.next()?;
        let span = span.byte_range()?;
        let anchor = event.anchor_id();
        let name = event.scalar().map(|(text, _)| text.to_owned()).unwrap_or_default();
        let (range, form) = match event {
            Event::Scalar { style, .. } => self.scalar(span, style),
            Event::Alias { anchor_id, .. } => (span, Form::Alias(anchor_id)),
            Event::MappingStart { style, .. } => self.collection(span, style, true),
            Event::SequenceStart { style, .. } => self.collection(span, style, false),
            _ => {
                if self.text[span.clone()].starts_with(['}', ']']) {
                    self.read_to = span.start + 1;
                }
                return None;
            }
        };
        self.read_to = range.end;
        Some((name, Node { range, form, anchor }))
    }

    /// The range of a scalar, without trailing whitespace. A block scalar's range starts at its `|` or `>`.
    fn scalar(&self, span: Range<usize>, style: ScalarStyle) -> (Range<usize>, Form) {
        let end = self.text[..span.end].trim_end().len();
        match style {
            ScalarStyle::Literal { .. } | ScalarStyle::Folded { .. } => {
                let start = self.word(|word| word.starts_with(['|', '>'])).unwrap_or(span.start);
                let form = if self.text[start..].starts_with('|') { Form::Literal } else { Form::Scalar };
                (start..end.max(start), form)
            }
            // An omitted value, as in `key:`, gets an empty range just after the colon.
            ScalarStyle::Plain { implicit: true, .. } => {
                let rest = &self.text[self.read_to..];
                let after_colon = rest.trim_start_matches(' ').strip_prefix(':').unwrap_or(rest);
                let at = self.text.len() - after_colon.len();
                (at..at, Form::Scalar)
            }
            _ => (span.start..end.max(span.start), Form::Scalar),
        }
    }

    fn collection(
        &mut self,
        span: Range<usize>,
        style: StructureStyle,
        is_map: bool,
    ) -> (Range<usize>, Form) {
        let layout = if style == StructureStyle::Block { Layout::Block } else { Layout::Bracketed };
        let mut entries = Vec::new();
        while let Some(entry) = if is_map { self.member(layout) } else { self.item(layout) } {
            entries.push(entry);
        }
        let written =
            entries.first().zip(entries.last()).map(|(first, last)| first.range.start..last.range.end);
        let opens = self.text[span.start..].starts_with(if is_map { '{' } else { '[' });
        let range = match (layout, written) {
            (Layout::Block, Some(written)) => written,
            (Layout::Bracketed, _) if opens => span.start..self.read_to,
            // A pair without braces, as in `[a: b]`, can only be replaced whole.
            (_, written) => return (written.unwrap_or(span), Form::Scalar),
        };
        (range, if is_map { Form::Map(layout, entries) } else { Form::List(layout, entries) })
    }

    fn member(&mut self, layout: Layout) -> Option<Entry> {
        let (name, Node { range, .. }) = self.named_node()?;
        let value = self.node()?;
        Some(self.entry(range.start, Some(Key { name, range }), value, layout))
    }

    /// The next list entry, including its dash. None at the end of the list.
    fn item(&mut self, layout: Layout) -> Option<Entry> {
        let before = self.read_to;
        let dash = if layout == Layout::Block { self.word(|word| word == "-") } else { None };
        self.read_to = dash.map_or(before, |dash| dash + 1);
        let Some(value) = self.node() else {
            // The block list has ended, so any dash found above belongs to an outer list.
            self.read_to = if layout == Layout::Block { before } else { self.read_to };
            return None;
        };
        Some(self.entry(dash.unwrap_or(value.range.start).min(value.range.start), None, value, layout))
    }

    fn entry(&mut self, start: usize, key: Option<Key>, value: Node, layout: Layout) -> Entry {
        let rest = &self.text[value.range.end..];
        let tail = if layout == Layout::Block { rest.find(['\r', '\n']).unwrap_or(rest.len()) } else { 0 };
        self.read_to = value.range.end + tail;
        Entry { range: start..self.read_to, key, value }
    }

    /// The offset of the next word, if it is `wanted`. Skips comments, anchors, tags, `:`, `---` and `...`.
    fn word(&self, wanted: impl Fn(&str) -> bool) -> Option<usize> {
        let mut rest = &self.text[self.read_to..];
        loop {
            rest = rest.trim_start();
            let length =
                if rest.starts_with('#') { rest.find(['\r', '\n']) } else { rest.find(char::is_whitespace) };
            let word = &rest[..length.unwrap_or(rest.len())];
            if !(word.starts_with(['#', '&', '!']) || [":", "---", "..."].contains(&word)) {
                return wanted(word).then_some(self.text.len() - rest.len());
            }
            rest = &rest[word.len()..];
        }
    }
}
