//! Infers the YAML tree of a Go template from its indentation, without rendering it. An action is a `{{ ... }}`.
//! The actions are first overwritten with filler bytes (masked), and the result is then read line by line:
//!
//! ```text
//! disks:                        MapMember
//! {{- if .large }}              no node, because the action prints nothing
//! - size: {{ .size }}             ListEntry, which holds the MapMember `size`
//!   {{ toYaml .more }}              BareText
//! ```
//!
//! All ranges are byte offsets in the template.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::actions::{Action, Actions};
use super::pipeline;
use crate::syntax::compile_regex;

/// Each byte of an action is replaced by a mask, so that it is not read as YAML and all offsets stay the same.
/// This one is for an action that prints, and reads as part of a value.
const PRINTING_MASK: &str = "\u{1}";
/// For an action that prints nothing, such as `if`. It reads as whitespace.
const SILENT_MASK: &str = "\u{2}";
const BLANK: [char; 5] = [' ', '\t', '\r', '\n', '\u{2}'];

/// A key and its colon. The name is group 1 in double quotes, group 2 in single quotes, and otherwise group 3.
static KEY: LazyLock<Regex> =
    LazyLock::new(|| compile_regex(r#"^(?:"([^"]*)"|'([^']*)'|([^\s"'\[{][^:]*)):(?:[\s\x01\x02]|$)"#));
/// A line up to its `#` comment. A `#` in quotes, or directly after other text, starts no comment.
static BEFORE_COMMENT: LazyLock<Regex> = LazyLock::new(|| compile_regex(r#"^(?:"[^"]*"|'[^']*'|[^#]|\S#)*"#));

pub type NodeId = usize;

#[derive(Clone, PartialEq, Eq)]
pub enum Role {
    Document,
    /// A member of a map, with the range of its key's name.
    MapMember(Range<usize>),
    ListEntry,
    /// Text without a key or a dash, such as an action that prints further members.
    BareText,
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

/// A place in a masked line.
struct Cursor<'m> {
    /// The rest of the line, without its comment and its trailing blanks. It ends at the template offset `code_end`.
    unread: &'m str,
    column: usize,
    code_end: usize,
    line: Range<usize>,
}

impl Cursor<'_> {
    /// The range in the template of a suffix of `unread`.
    fn range_of(&self, suffix: &str) -> Range<usize> {
        self.code_end - suffix.len()..self.code_end
    }

    /// A node that starts here, and whose `value` is a suffix of `unread`. `Outline::add` sets its parent.
    fn node(&self, role: Role, value: &str) -> Node {
        Node {
            role,
            start: self.range_of(self.unread).start,
            column: self.column,
            value: self.range_of(value),
            line: self.line.clone(),
            parent: 0,
            children: Vec::new(),
        }
    }
}

pub struct Outline<'t> {
    pub text: &'t str,
    pub nodes: Vec<Node>,
    /// The nodes that the next line can be nested in, outermost first.
    open_nodes: Vec<NodeId>,
}

impl<'t> Outline<'t> {
    pub fn read(text: &'t str, actions: &Actions<'_>) -> Self {
        let mut outline = Self { text, nodes: Vec::new(), open_nodes: Vec::new() };
        outline.start_document();
        let mut offset = 0;
        for line in mask_actions(text, actions).split_inclusive('\n') {
            outline.read_line(line, offset, actions);
            offset += line.len();
        }
        outline
    }

    fn start_document(&mut self) {
        let id = self.nodes.len();
        self.nodes.push(Node {
            role: Role::Document,
            start: 0,
            column: 0,
            value: 0..0,
            line: 0..0,
            parent: id,
            children: Vec::new(),
        });
        self.open_nodes = vec![id];
    }

    /// Adds the nodes of one masked line: an entry for each dash, and then a member or text. So `- name: a` gives an
    /// entry that holds the member `name`, while `- a` gives only an entry, with the value `a`.
    fn read_line(&mut self, masked: &str, offset: usize, actions: &Actions<'_>) {
        let code = BEFORE_COMMENT.find(masked).map_or("", |code| code.as_str()).trim_end_matches(BLANK);
        let mut cursor = Cursor {
            unread: code.trim_start_matches(BLANK),
            column: masked.len() - masked.trim_start_matches(' ').len(),
            code_end: offset + code.len(),
            line: offset..offset + masked.len(),
        };
        // A `define` starts a named template, whose content is not nested in the lines above it.
        let is_definition = |action: &Action| self.text[action.body.clone()].starts_with("define ");
        if cursor.unread.starts_with("---") || actions.starting_in(&cursor.line).iter().any(is_definition) {
            self.start_document();
            cursor.unread = cursor.unread.trim_start_matches("---");
        }
        while cursor.unread == "-" || cursor.unread.starts_with("- ") {
            self.read_list_entry(&mut cursor);
        }
        if let Some(name) = key_name(cursor.unread) {
            self.read_member(&cursor, &name);
        } else if !cursor.unread.is_empty() {
            self.read_bare_text(&cursor, actions);
        }
    }

    /// Reads the dash at the cursor. A key or another dash after it is left unread. Anything else is the entry's value.
    fn read_list_entry(&mut self, cursor: &mut Cursor<'_>) {
        let after_dash = cursor.unread[1..].trim_start_matches(BLANK);
        let opens_map_or_list = KEY.is_match(after_dash) || after_dash.starts_with("- ");
        let value = if opens_map_or_list { "" } else { after_dash };
        self.add(cursor.node(Role::ListEntry, value));
        cursor.column += cursor.unread.len() - after_dash.len();
        cursor.unread = if opens_map_or_list { after_dash } else { "" };
    }

    /// Reads `key: value`. `name` is the range of the key's name in the unread text.
    fn read_member(&mut self, cursor: &Cursor<'_>, name: &Range<usize>) {
        let start = cursor.range_of(cursor.unread).start;
        let role = Role::MapMember(start + name.start..start + name.end);
        let after_colon = cursor.unread[name.end..].split_once(':').map_or("", |(_, value)| value);
        self.add(cursor.node(role, after_colon.trim_start_matches(BLANK)));
    }

    fn read_bare_text(&mut self, cursor: &Cursor<'_>, actions: &Actions<'_>) {
        let mut node = cursor.node(Role::BareText, cursor.unread);
        // An action that ends in `nindent 6` prints at column 6, wherever it is written.
        if let Some(action) = actions.starting_in(&node.value).first()
            && let Some(indent) = pipeline::final_indent(&self.text[action.body.clone()])
        {
            node.column = indent.column;
        }
        self.add(node);
    }

    /// Adds `node` as a child of the innermost open node that can contain it.
    fn add(&mut self, mut node: Node) {
        let depth = self
            .open_nodes
            .iter()
            .rposition(|outer| self.can_contain(&self.nodes[*outer], &node))
            .unwrap_or_default();
        let id = self.nodes.len();
        node.parent = self.open_nodes[depth];
        self.nodes[node.parent].children.push(id);
        // Bare text is usually an action, whose own indentation may mean nothing. So it closes no open node.
        if node.role != Role::BareText {
            self.open_nodes.truncate(depth + 1);
            self.open_nodes.push(id);
        }
        self.nodes.push(node);
    }

    /// Whether `node` can be a child of `outer`, judging by their columns.
    fn can_contain(&self, outer: &Node, node: &Node) -> bool {
        if outer.role == Role::Document || outer.column < node.column {
            return true;
        }
        // YAML lets a list stand at the column of its key. An action at that column may print such a list.
        let is_key_without_value = matches!(outer.role, Role::MapMember(_)) && outer.value.is_empty();
        if outer.column != node.column || !is_key_without_value {
            return false;
        }
        // At the same column, the first child may be anything but another key. Later ones must continue a list.
        match self.children(outer).next() {
            None => !matches!(node.role, Role::MapMember(_)),
            Some(first_child) => first_child.role == Role::ListEntry && node.role == Role::ListEntry,
        }
    }

    pub fn key(&self, node: &Node) -> Option<&'t str> {
        let Role::MapMember(name) = &node.role else { return None };
        Some(&self.text[name.clone()])
    }

    pub fn children<'o>(&'o self, node: &'o Node) -> impl Iterator<Item = &'o Node> {
        node.children.iter().map(|id| &self.nodes[*id])
    }

    /// The members with this key. There can be several, in different branches of an `if`.
    pub fn members<'o>(&'o self, node: &'o Node, key: &'o str) -> impl Iterator<Item = &'o Node> {
        self.children(node).filter(move |child| self.key(child) == Some(key))
    }

    pub fn has_member(&self, node: &Node, key: &str) -> bool {
        self.members(node, key).next().is_some()
    }

    /// The node itself if it has no children.
    pub fn last_descendant<'o>(&'o self, node: &'o Node) -> &'o Node {
        node.children.last().map_or(node, |last| self.last_descendant(&self.nodes[*last]))
    }

    /// The range from the node's key or dash to the end of its last value.
    pub fn full_range(&self, node: &Node) -> Range<usize> {
        node.start..self.last_descendant(node).value.end
    }
}

fn mask_actions(text: &str, actions: &Actions<'_>) -> String {
    let mut masked = String::with_capacity(text.len());
    for action in &actions.all {
        masked.push_str(&text[masked.len()..action.range.start]);
        let mask = if action.prints() { PRINTING_MASK } else { SILENT_MASK };
        masked.push_str(&mask.repeat(action.range.len()));
    }
    masked.push_str(&text[masked.len()..]);
    masked
}

/// The range of the key's name, without its quotes, if `code` starts with a key.
fn key_name(code: &str) -> Option<Range<usize>> {
    let captures = KEY.captures(code)?;
    captures.iter().skip(1).flatten().next().map(|name| name.range())
}
