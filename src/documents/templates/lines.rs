//! The outline of code that cannot be parsed, taken from its indentation.

use std::sync::LazyLock;

use regex::Regex;

/// How far from a `kind` its `apiVersion` is looked for.
const NEARBY: usize = 40;

pub fn pattern(text: &str) -> Regex {
    #[expect(clippy::expect_used, reason = "the patterns are constants, and the tests use each")]
    Regex::new(text).expect("a valid pattern")
}

static API_VERSION: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"\bapiVersion["']?\s*[:=]\s*["']?(?:([\w.-]+)/)?(v\d)?"#));

pub struct Line<'t> {
    pub number: usize,
    /// Where `code` starts in the whole text.
    pub offset: usize,
    /// A list's dash counts as indentation.
    pub indent: usize,
    pub starts_entry: bool,
    pub code: &'t str,
}

impl Line<'_> {
    /// Template actions are indented at will, so they say nothing about nesting.
    pub fn is_action(&self) -> bool {
        self.code.starts_with("{{")
    }

    pub fn ends_document(&self) -> bool {
        self.code.starts_with("---")
    }

    /// Whether this line comes after the end of a map whose keys stand at `indent`.
    pub fn closes(&self, indent: usize) -> bool {
        self.ends_document() || self.indent < indent || (self.indent == indent && self.starts_entry)
    }
}

/// The lines that are neither blank nor comments.
pub fn read(text: &str) -> Vec<Line<'_>> {
    let mut start = 0;
    let line = |(whole, number): (&'_ str, usize)| {
        let mut code = whole.trim_start();
        let starts_entry = code.starts_with("- ");
        code = code.trim_start_matches("- ").trim_start();
        let indent = whole.len() - code.len();
        let offset = start + indent;
        start += whole.len();
        let code = &text[offset..offset + code.split(" #").next().unwrap_or(code).trim_end().len()];
        Line { number, offset, indent, starts_entry, code }
    };
    let lines = text.split_inclusive('\n').zip(1..).map(line);
    lines
        .filter(|line| !line.code.is_empty() && !line.code.starts_with('#') && !line.code.starts_with("//"))
        .collect()
}

/// The API group that is written out in the same map as the line at `index`.
pub fn group_beside<'t>(lines: &[Line<'t>], index: usize) -> Option<&'t str> {
    let own = &lines[index];
    let is_written = |line: &&Line<'t>| !line.is_action();
    let mut entry_started = own.starts_entry;
    let earlier = lines[..index].iter().rev().take(NEARBY).filter(is_written).take_while(|line| {
        let is_inside = !entry_started && !line.ends_document() && line.indent >= own.indent;
        entry_started |= line.indent == own.indent && line.starts_entry;
        is_inside
    });
    let later =
        lines[index + 1..].iter().take(NEARBY).filter(is_written).take_while(|line| !line.closes(own.indent));
    let mut siblings = [own].into_iter().chain(earlier).chain(later).filter(|line| line.indent == own.indent);
    let found = siblings.find_map(|line| API_VERSION.captures(line.code))?;
    found.get(1).map(|group| group.as_str()).or(found.get(2).map(|_| ""))
}
