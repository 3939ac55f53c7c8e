//! Splits unparsed code into lines, and infers their nesting from indentation. An action is a template directive such
//! as `{{ ... }}`. Our helpers are the named Go templates that `convert` adds to convert values during rendering.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use crate::base::names::HELPER_PREFIX;
use crate::documents::mentions::names_group;
use crate::rules::Kind;
use crate::syntax::pattern;

/// How many lines to search in each direction for other keys of the same map.
const MAX_SIBLING_DISTANCE: usize = 40;

static API_VERSION: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"\bapiVersion["']?\s*[:=]\s*["']?(?:([\w.-]+)/)?(v\d)?"#));

static KIND_KEY: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"^["']?kind["']?\s*[:=]\s*["']?([A-Z]\w*)["',]*$"#));

static GROUP_KEY: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"(?i)\b(?:api_?version|api_?groups?|group)["']?\s*[:=]"#));
static DOMAIN: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"[a-z0-9]\.(?:io|com|org|net|dev|sh|run|cloud)(?:$|[^a-zA-Z])"));

pub struct Line<'t> {
    pub number: usize,
    /// Where `code` starts in the whole text.
    pub offset: usize,
    /// A list's dash counts as indentation.
    pub indent: usize,
    /// Whether the line starts with a list's dash.
    pub starts_entry: bool,
    pub code: &'t str,
    /// The index of the line that this line is nested in.
    pub parent: Option<usize>,
}

impl Line<'_> {
    /// Template actions can have any indentation, so they say nothing about nesting.
    pub fn is_action(&self) -> bool {
        self.code.starts_with("{{") || self.code.starts_with("{%") || self.code.starts_with("<%")
    }

    /// Whether it pipes a value through one of our helpers, which gives it the new form.
    pub fn calls_helper(&self) -> bool {
        self.code.split("include \"").skip(1).any(|name| name.starts_with(HELPER_PREFIX))
    }

    /// Converts a byte range in `code` to a range in the whole text.
    pub fn place(&self, range: &Range<usize>) -> Range<usize> {
        self.offset + range.start..self.offset + range.end
    }

    pub fn ends_document(&self) -> bool {
        self.code.starts_with("---")
    }

    /// Whether this line comes after the end of a map whose keys stand at `indent`.
    pub fn closes(&self, indent: usize) -> bool {
        self.ends_document() || self.indent < indent || (self.indent == indent && self.starts_entry)
    }
}

/// Reads the lines of `text`, except blank lines, comments and the definitions of our helpers.
pub fn read(text: &str) -> Vec<Line<'_>> {
    let (mut lines, mut open): (Vec<Line<'_>>, Vec<usize>) = Default::default();
    let line_end = if text.contains('\n') { '\n' } else { '\r' };
    let (mut start, mut helper_indent) = (0, None);
    for (whole, number) in text.split_inclusive(line_end).zip(1..) {
        let starts_entry = whole.trim_start().starts_with("- ");
        let rest = whole.trim_start().trim_start_matches("- ").trim_start();
        let (indent, code) = (whole.len() - rest.len(), without_comment(rest).trim_end());
        let mut line = Line { number, offset: start + indent, indent, starts_entry, code, parent: None };
        start += whole.len();
        // Our helpers name the old fields on purpose.
        if code.strip_prefix("{{- define \"").is_some_and(|name| name.starts_with(HELPER_PREFIX)) {
            helper_indent = Some(indent);
        }
        let is_in_helper = helper_indent.is_some();
        if helper_indent == Some(indent) && code == "{{- end }}" {
            helper_indent = None;
        }
        if is_in_helper || code.is_empty() || code.starts_with('#') || code.starts_with("//") {
            continue;
        }
        if !line.is_action() {
            open.retain(|at| lines[*at].indent < indent);
        }
        line.parent = open.last().copied();
        if !line.is_action() && code.contains(char::is_alphabetic) {
            open.push(lines.len());
        }
        lines.push(line);
    }
    lines
}

/// Removes a trailing `#` comment. Keeps `#@`, which starts code in ytt.
fn without_comment(code: &str) -> &str {
    let mut in_quotes = false;
    for (at, symbol) in code.match_indices(['"', '#']) {
        in_quotes ^= symbol == "\"";
        if symbol == "#" && !in_quotes && code[..at].ends_with(' ') && !code[at..].starts_with("#@") {
            return &code[..at];
        }
    }
    code
}

/// The line at `index`, and then those that it is nested in.
pub fn ancestors(lines: &[Line<'_>], index: usize) -> impl Iterator<Item = usize> {
    std::iter::successors(Some(index), |at| lines[*at].parent)
}

/// The line at `index`, and then the others of the same map.
fn siblings(lines: &[Line<'_>], index: usize) -> impl Iterator<Item = usize> {
    let own = &lines[index];
    let is_written = |at: &usize| !lines[*at].is_action();
    let mut entry_started = own.starts_entry;
    let earlier = (0..index).rev().take(MAX_SIBLING_DISTANCE).filter(is_written).take_while(move |at| {
        let line = &lines[*at];
        let is_inside = !entry_started && !line.ends_document() && line.indent >= own.indent;
        entry_started |= line.indent == own.indent && line.starts_entry;
        is_inside
    });
    let later = (index + 1..lines.len())
        .take(MAX_SIBLING_DISTANCE)
        .filter(is_written)
        .take_while(|at| !lines[*at].closes(own.indent));
    [index].into_iter().chain(earlier).chain(later).filter(|at| lines[*at].indent == own.indent)
}

/// The group in the `apiVersion` of the same map as line `index`. Empty for the core group, `None` if none is written.
pub fn group_beside<'t>(lines: &[Line<'t>], index: usize) -> Option<&'t str> {
    let found = siblings(lines, index).find_map(|at| API_VERSION.captures(lines[at].code))?;
    found.get(1).map(|group| group.as_str()).or(found.get(2).map(|_| ""))
}

/// Whether the map that the line belongs to spells out another kind.
pub fn has_other_kind(lines: &[Line<'_>], index: usize, kind: &Kind) -> bool {
    let names: Vec<_> = siblings(lines, index).filter_map(|at| KIND_KEY.captures(lines[at].code)).collect();
    !names.is_empty() && names.iter().all(|name| name[1] != kind.name)
}

pub fn has_domain(text: &str) -> bool {
    DOMAIN.is_match(text)
}

/// Whether the map that the line belongs to names an API group, and not that of `kind`.
pub fn is_foreign(lines: &[Line<'_>], index: usize, kind: &Kind) -> bool {
    let own = &lines[index];
    let is_bare_entry =
        !own.code.contains([':', '=']) && (own.starts_entry || own.code.starts_with(['"', '\'']));
    // A plain list entry, such as one under `kinds:`, belongs to the map that holds the list.
    let member = if is_bare_entry { own.parent.unwrap_or(index) } else { index };
    let keys = siblings(lines, member).filter(|at| GROUP_KEY.is_match(lines[*at].code));
    let with_entries =
        |at: usize| (at..lines.len()).take_while(move |next| *next == at || lines[*next].parent == Some(at));
    let written: Vec<_> = keys.flat_map(with_entries).map(|at| lines[at].code).collect();
    written.iter().any(|code| has_domain(code))
        && !written.iter().chain([&own.code]).any(|code| names_group(code, kind))
}
