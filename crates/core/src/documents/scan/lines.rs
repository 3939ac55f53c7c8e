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
    let mut lines: Vec<Line<'_>> = Vec::new();
    // The indices of the lines that the next line can be nested in, outermost first.
    let mut open_lines: Vec<usize> = Vec::new();
    // While inside one of our helpers, the indentation of its `define`.
    let mut helper_indent = None;
    let mut line_start = 0;
    let line_end = if text.contains('\n') { '\n' } else { '\r' };
    for (raw_line, number) in text.split_inclusive(line_end).zip(1..) {
        let starts_entry = raw_line.trim_start().starts_with("- ");
        let unindented = raw_line.trim_start().trim_start_matches("- ").trim_start();
        let indent = raw_line.len() - unindented.len();
        let code = without_comment(unindented).trim_end();
        let mut line = Line { number, offset: line_start + indent, indent, starts_entry, code, parent: None };
        line_start += raw_line.len();

        // Our helpers name the old fields on purpose.
        if code.strip_prefix("{{- define \"").is_some_and(|name| name.starts_with(HELPER_PREFIX)) {
            helper_indent = Some(indent);
        }
        let is_in_helper = helper_indent.is_some();
        if helper_indent == Some(indent) && code == "{{- end }}" {
            helper_indent = None;
        }
        let is_comment = code.starts_with('#') || code.starts_with("//");
        if is_in_helper || code.is_empty() || is_comment {
            continue;
        }

        if !line.is_action() {
            open_lines.retain(|open| lines[*open].indent < indent);
        }
        line.parent = open_lines.last().copied();
        // A line of only punctuation, such as `{`, names nothing. Its content belongs to the line around it.
        if !line.is_action() && code.contains(char::is_alphabetic) {
            open_lines.push(lines.len());
        }
        lines.push(line);
    }
    lines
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
    let is_not_action = |at: &usize| !lines[*at].is_action();
    // A map in a list starts at the line with its dash. That line is a sibling, and no line above it is.
    let mut has_passed_dash = this_line.starts_entry;
    let earlier = (0..index).rev().take(MAX_SIBLING_DISTANCE).filter(is_not_action).take_while(move |at| {
        let line = &lines[*at];
        if has_passed_dash || line.is_document_separator() || line.indent < this_line.indent {
            return false;
        }
        has_passed_dash = line.indent == this_line.indent && line.starts_entry;
        true
    });
    let later = (index + 1..lines.len())
        .take(MAX_SIBLING_DISTANCE)
        .filter(is_not_action)
        .take_while(|at| !lines[*at].is_past_map(this_line.indent));
    [index].into_iter().chain(earlier).chain(later).filter(|at| lines[*at].indent == this_line.indent)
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
