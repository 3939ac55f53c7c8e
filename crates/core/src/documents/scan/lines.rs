//! Splits unparsed code into lines, and infers their nesting from indentation. Also tells which API group and kind the
//! map around a line declares. An action is a template directive such as `{{ ... }}`. Our helpers are the named Go
//! templates that `convert` adds to convert values during rendering.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use crate::base::names::HELPER_PREFIX;
use crate::documents::mentions::names_group;
use crate::rules::Kind;
use crate::syntax::compile_regex;

/// How many lines to search in each direction for other keys of the same map.
const MAX_SIBLING_DISTANCE: usize = 40;

/// An `apiVersion` key. Group 1 is its API group, and group 2 the start of its version.
static API_VERSION: LazyLock<Regex> =
    LazyLock::new(|| compile_regex(r#"\bapiVersion["']?\s*[:=]\s*["']?(?:([\w.-]+)/)?(v\d)?"#));

static KIND_KEY: LazyLock<Regex> =
    LazyLock::new(|| compile_regex(r#"^["']?kind["']?\s*[:=]\s*["']?([A-Z]\w*)["',]*$"#));

static GROUP_KEY: LazyLock<Regex> =
    LazyLock::new(|| compile_regex(r#"(?i)\b(?:api_?version|api_?groups?|group)["']?\s*[:=]"#));
static DOMAIN: LazyLock<Regex> =
    LazyLock::new(|| compile_regex(r"[a-z0-9]\.(?:io|com|org|net|dev|sh|run|cloud)(?:$|[^a-zA-Z])"));

pub struct Line<'t> {
    pub number: usize,
    /// Where `code` starts in the whole text.
    pub offset: usize,
    /// A list's dash counts as indentation.
    pub indent: usize,
    /// Whether the line starts with a list's dash.
    pub starts_entry: bool,
    /// The line without its indentation, list dashes and comment. Never empty.
    pub code: &'t str,
    /// The index of the line that this line is nested in.
    pub parent: Option<usize>,
}

impl Line<'_> {
    /// Whether the line starts with an action. That can have any indentation, so it says nothing about nesting.
    pub fn is_action(&self) -> bool {
        self.code.starts_with("{{") || self.code.starts_with("{%") || self.code.starts_with("<%")
    }

    /// Whether the line pipes a value through one of our helpers, which gives the value its new form.
    pub fn calls_helper(&self) -> bool {
        self.code.split("include \"").skip(1).any(|name| name.starts_with(HELPER_PREFIX))
    }

    /// Converts a byte range in `code` to a range in the whole text.
    pub fn range_in_text(&self, range: &Range<usize>) -> Range<usize> {
        self.offset + range.start..self.offset + range.end
    }

    pub fn is_document_separator(&self) -> bool {
        self.code.starts_with("---")
    }

    /// Whether this line is past the end of a map whose keys stand at `indent`. A dash starts the next map of a list.
    pub fn is_past_map(&self, indent: usize) -> bool {
        self.is_document_separator() || self.indent < indent || (self.indent == indent && self.starts_entry)
    }
}

/// Reads the lines of `text`, except blank lines, comments and the definitions of our helpers.
pub fn read(text: &str) -> Vec<Line<'_>> {
    let mut lines = split(text);
    remove_helper_definitions(&mut lines);
    lines.retain(|line| !line.code.is_empty() && !line.code.starts_with('#') && !line.code.starts_with("//"));
    set_parents(&mut lines);
    lines
}

/// Every line of `text`, without a parent.
fn split(text: &str) -> Vec<Line<'_>> {
    let mut lines = Vec::new();
    let mut line_start = 0;
    let line_end = if text.contains('\n') { '\n' } else { '\r' };
    for (raw_line, number) in text.split_inclusive(line_end).zip(1..) {
        let starts_entry = raw_line.trim_start().starts_with("- ");
        let unindented = raw_line.trim_start().trim_start_matches("- ").trim_start();
        let indent = raw_line.len() - unindented.len();
        let code = without_comment(unindented).trim_end();
        lines.push(Line { number, offset: line_start + indent, indent, starts_entry, code, parent: None });
        line_start += raw_line.len();
    }
    lines
}

/// Our helpers name the old fields on purpose. Each reaches from its `define` to the `end` with the same indentation.
fn remove_helper_definitions(lines: &mut Vec<Line<'_>>) {
    let mut open_define_indent = None;
    lines.retain(|line| {
        if line.code.strip_prefix("{{- define \"").is_some_and(|name| name.starts_with(HELPER_PREFIX)) {
            open_define_indent = Some(line.indent);
        }
        let is_outside_helper = open_define_indent.is_none();
        if open_define_indent == Some(line.indent) && line.code == "{{- end }}" {
            open_define_indent = None;
        }
        is_outside_helper
    });
}

/// Nests each line in the nearest line above it that is indented less. An action keeps the nesting as it is.
fn set_parents(lines: &mut [Line<'_>]) {
    // The index and indentation of each line that the next one can be nested in, outermost first.
    let mut open_lines: Vec<(usize, usize)> = Vec::new();
    for (index, line) in lines.iter_mut().enumerate() {
        if !line.is_action() {
            open_lines.retain(|(_, indent)| *indent < line.indent);
        }
        line.parent = open_lines.last().map(|(parent, _)| *parent);
        // A line of only punctuation, such as `{`, names nothing. Its content belongs to the line around it.
        if !line.is_action() && line.code.contains(char::is_alphabetic) {
            open_lines.push((index, line.indent));
        }
    }
}

/// Removes a trailing `#` comment. Keeps `#@`, which starts code in ytt.
fn without_comment(code: &str) -> &str {
    let mut in_quotes = false;
    for (at, symbol) in code.match_indices(['"', '#']) {
        if symbol == "\"" {
            in_quotes = !in_quotes;
        } else if !in_quotes && code[..at].ends_with(' ') && !code[at..].starts_with("#@") {
            return &code[..at];
        }
    }
    code
}

/// `index`, and then the indices of the lines that its line is nested in, innermost first.
pub fn ancestors(lines: &[Line<'_>], index: usize) -> impl Iterator<Item = usize> {
    std::iter::successors(Some(index), |at| lines[*at].parent)
}

/// `index`, and then the indices of the other lines of the same map: first upwards, then downwards.
fn siblings(lines: &[Line<'_>], index: usize) -> impl Iterator<Item = usize> {
    let this_line = &lines[index];
    let later = (index + 1..lines.len())
        .take(MAX_SIBLING_DISTANCE)
        .filter(|at| !lines[*at].is_action())
        .take_while(|at| !lines[*at].is_past_map(this_line.indent));
    let lines_of_map = [index].into_iter().chain(earlier_lines_of_map(lines, index)).chain(later);
    lines_of_map.filter(|at| lines[*at].indent == this_line.indent)
}

/// The indices above `index`, upwards to the start of its map. A map in a list starts at the line with its dash.
fn earlier_lines_of_map(lines: &[Line<'_>], index: usize) -> impl Iterator<Item = usize> {
    let indent = lines[index].indent;
    let mut has_reached_dash = lines[index].starts_entry;
    let above = (0..index).rev().take(MAX_SIBLING_DISTANCE).filter(|at| !lines[*at].is_action());
    above.take_while(move |at| {
        let line = &lines[*at];
        let is_in_map = !has_reached_dash && !line.is_document_separator() && line.indent >= indent;
        has_reached_dash = line.indent == indent && line.starts_entry;
        is_in_map
    })
}

/// The group in the `apiVersion` of the same map as line `index`. Empty for the core group, `None` if none is written.
pub fn sibling_api_group<'t>(lines: &[Line<'t>], index: usize) -> Option<&'t str> {
    let captures = siblings(lines, index).find_map(|at| API_VERSION.captures(lines[at].code))?;
    let has_version = captures.get(2).is_some();
    match captures.get(1) {
        Some(group) => Some(group.as_str()),
        None if has_version => Some(""),
        None => None,
    }
}

/// Whether the map that the line belongs to spells out another kind.
pub fn is_in_other_kind(lines: &[Line<'_>], index: usize, kind: &Kind) -> bool {
    let names: Vec<_> = siblings(lines, index).filter_map(|at| KIND_KEY.captures(lines[at].code)).collect();
    !names.is_empty() && names.iter().all(|name| name[1] != kind.name)
}

pub fn has_dns_domain(text: &str) -> bool {
    DOMAIN.is_match(text)
}

/// Whether the map that the line belongs to names an API group, and not that of `kind`.
pub fn is_in_other_api_group(lines: &[Line<'_>], index: usize, kind: &Kind) -> bool {
    let this_line = &lines[index];
    let is_bare_entry = !this_line.code.contains([':', '='])
        && (this_line.starts_entry || this_line.code.starts_with(['"', '\'']));
    // A plain list entry, such as one under `kinds:`, belongs to the map that holds the list.
    let line_in_map = if is_bare_entry { this_line.parent.unwrap_or(index) } else { index };
    // The lines that can name a group: each key such as `apiVersion` or `apiGroups`, and the list entries below it.
    let mut group_lines = Vec::new();
    for key in siblings(lines, line_in_map).filter(|at| GROUP_KEY.is_match(lines[*at].code)) {
        group_lines.push(lines[key].code);
        let entries = lines[key + 1..].iter().take_while(|line| line.parent == Some(key));
        group_lines.extend(entries.map(|line| line.code));
    }
    if !group_lines.iter().any(|code| has_dns_domain(code)) {
        return false;
    }
    let names_group_of_kind =
        group_lines.iter().any(|code| names_group(code, kind)) || names_group(this_line.code, kind);
    !names_group_of_kind
}
