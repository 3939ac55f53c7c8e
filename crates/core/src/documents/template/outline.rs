//! Infers the YAML structure of a Go template from its indentation, without rendering it.
//! An action is a `{{ ... }}`. A silent action prints nothing. All ranges are byte offsets in the template.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::actions::{Action, Actions};
use super::pipeline;
use crate::syntax::pattern;

/// Each byte of an action is masked by one of these, so that it is not read as YAML and all offsets stay the same.
const PRINTING: &str = "\u{1}";
const SILENT: &str = "\u{2}";
const BLANK: [char; 5] = [' ', '\t', '\r', '\n', '\u{2}'];

static KEY: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"^(?:"([^"]*)"|'([^']*)'|([^\s"'\[{][^:]*)):(?:[\s\x01\x02]|$)"#));
static BEFORE_COMMENT: LazyLock<Regex> = LazyLock::new(|| pattern(r#"^(?:"[^"]*"|'[^']*'|[^#]|\S#)*"#));

pub type NodeId = usize;

#[derive(Clone, PartialEq, Eq)]
pub enum Role {
    Document,
    /// A member of a map, with the range of its key's name.
    Member(Range<usize>),
    /// An entry of a list.
    Entry,
    /// Text without a key or a dash, such as an action that prints further members.
    Text,
}

pub struct Node {
    pub role: Role,
    /// Where its key, its dash or its text starts.
    pub start: usize,
    pub column: usize,
    /// What follows the key or the dash, without a comment and without the silent actions around it.
    pub value: Range<usize>,
    /// The whole line that the node starts on, with its line break.
    pub line: Range<usize>,
    pub parent: NodeId,
    pub children: Vec<NodeId>,
}

pub struct Outline<'t> {
    pub text: &'t str,
    pub nodes: Vec<Node>,
    /// The nodes that the next line can be nested in, outermost first.
    open: Vec<NodeId>,
}

impl<'t> Outline<'t> {
    pub fn read(text: &'t str, actions: &Actions<'_>) -> Self {
        let mut masked = String::with_capacity(text.len());
        for action in &actions.all {
            masked.push_str(&text[masked.len()..action.range.start]);
            masked.push_str(&if action.prints() { PRINTING } else { SILENT }.repeat(action.range.len()));
        }
        masked.push_str(&text[masked.len()..]);

        let (mut outline, mut offset) = (Self { text, nodes: Vec::new(), open: Vec::new() }, 0);
        outline.start_document();
        for line in masked.split_inclusive('\n') {
            outline.read_line(line, offset, actions);
            offset += line.len();
        }
        outline
    }

    fn start_document(&mut self) {
        let (id, role) = (self.nodes.len(), Role::Document);
        self.nodes.push(Node {
            role,
            start: 0,
            column: 0,
            value: 0..0,
            line: 0..0,
            parent: id,
            children: Vec::new(),
        });
        self.open = vec![id];
    }

    /// Adds the nodes of one masked line: an entry for each dash, and then a member or text.
    fn read_line(&mut self, masked: &str, offset: usize, actions: &Actions<'_>) {
        let line = offset..offset + masked.len();
        let mut code = BEFORE_COMMENT.find(masked).map_or("", |found| found.as_str()).trim_end_matches(BLANK);
        let end = offset + code.len();
        code = code.trim_start_matches(BLANK);
        let is_definition = |action: &Action| self.text[action.body.clone()].starts_with("define ");
        if code.starts_with("---") || actions.within(&line).iter().any(is_definition) {
            self.start_document();
            code = code.trim_start_matches("---");
        }
        let mut column = masked.len() - masked.trim_start_matches(' ').len();
        let node = |role, code: &str, value: &str, column| {
            let (start, value) = (end - code.len(), end - value.len()..end);
            Node { role, start, column, value, line: line.clone(), parent: 0, children: Vec::new() }
        };
        while code == "-" || code.starts_with("- ") {
            let rest = code[1..].trim_start_matches(BLANK);
            let has_value = !KEY.is_match(rest) && !rest.starts_with("- ");
            self.add(node(Role::Entry, code, if has_value { rest } else { "" }, column));
            if has_value {
                return;
            }
            (column, code) = (column + code.len() - rest.len(), rest);
        }
        let key = KEY.captures(code).and_then(|found| found.iter().skip(1).flatten().next());
        if let Some(key) = key {
            let start = end - code.len();
            let value =
                code[key.end()..].split_once(':').map_or("", |(_, value)| value.trim_start_matches(BLANK));
            self.add(node(Role::Member(start + key.start()..start + key.end()), code, value, column));
        } else if !code.is_empty() {
            let first = actions.within(&(end - code.len()..end)).first();
            let printed_column =
                first.and_then(|action| pipeline::indentation(&self.text[action.body.clone()]));
            self.add(node(Role::Text, code, code, printed_column.map_or(column, |(_, column)| column)));
        }
    }

    /// Adds `node` as a child of the innermost open node that can contain it, judging by their columns.
    fn add(&mut self, mut node: Node) {
        let holds = |outer: &Node| {
            // A list may stand at the column of its key.
            let takes_list = || {
                let is_list =
                    |first: &NodeId| self.nodes[*first].role == Role::Entry && node.role == Role::Entry;
                let is_member = |node: &Node| matches!(node.role, Role::Member(_));
                is_member(outer)
                    && !is_member(&node)
                    && outer.value.is_empty()
                    && outer.children.first().is_none_or(is_list)
            };
            outer.role == Role::Document
                || outer.column < node.column
                || (outer.column == node.column && takes_list())
        };
        let depth = self.open.iter().rposition(|outer| holds(&self.nodes[*outer])).unwrap_or_default();
        let id = self.nodes.len();
        node.parent = self.open[depth];
        self.nodes[node.parent].children.push(id);
        // An action can print with any indentation, so it ends no map.
        if node.role != Role::Text {
            self.open.truncate(depth + 1);
            self.open.push(id);
        }
        self.nodes.push(node);
    }

    pub fn key(&self, node: &Node) -> Option<&'t str> {
        let Role::Member(name) = &node.role else { return None };
        Some(&self.text[name.clone()])
    }

    pub fn children<'o>(&'o self, node: &'o Node) -> impl Iterator<Item = &'o Node> {
        node.children.iter().map(|id| &self.nodes[*id])
    }

    /// The members with this key. There can be several, in different branches of an `if`.
    pub fn members<'o>(&'o self, node: &'o Node, key: &'o str) -> impl Iterator<Item = &'o Node> {
        self.children(node).filter(move |child| self.key(child) == Some(key))
    }

    /// The node's last descendant, or the node itself if it has no children.
    pub fn last_in<'o>(&'o self, node: &'o Node) -> &'o Node {
        node.children.last().map_or(node, |last| self.last_in(&self.nodes[*last]))
    }

    /// From its key or dash to the end of its last value.
    pub fn extent(&self, node: &Node) -> Range<usize> {
        node.start..self.last_in(node).value.end
    }
}
