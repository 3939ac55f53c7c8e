//! Finds and classifies the actions (`{{ ... }}`) of a Go template. All ranges are byte offsets in the template.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use crate::syntax::pattern;

static ACTION: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r#"(?s)\{\{(?:-\s)?\s*(/\*.*?\*/|(?:"(?:[^"\\\n]|\\.)*"|`[^`]*`|[^"`])*?)\s*(?:\s-)?\}\}"#)
});
static ASSIGNMENT: LazyLock<Regex> = LazyLock::new(|| pattern(r"^\$\w*\s*:?="));

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// `if` or `with`.
    Condition,
    /// `range`, `define` or `block`.
    OtherBlock,
    Else,
    End,
    Comment,
    /// An assignment, `break` or `continue`. It prints nothing, but later actions may depend on it.
    Statement,
    /// It prints the result of a pipeline.
    Pipeline,
    /// `template` prints too, but its result cannot be piped.
    Call,
}

pub struct Action {
    pub range: Range<usize>,
    /// Without the braces, the trim markers and the spaces beside them.
    pub body: Range<usize>,
    pub role: Role,
}

impl Action {
    pub fn prints(&self) -> bool {
        matches!(self.role, Role::Pipeline | Role::Call)
    }
}

pub struct Actions<'t> {
    text: &'t str,
    /// In the order of the text.
    pub all: Vec<Action>,
}

impl<'t> Actions<'t> {
    pub fn read(text: &'t str) -> Self {
        let action = |found: regex::Captures<'_>| {
            let body = found.get(1)?;
            let role = match body.as_str().split([' ', '\t', '\r', '\n', '(']).next()? {
                "if" | "with" => Role::Condition,
                "range" | "define" | "block" => Role::OtherBlock,
                "else" => Role::Else,
                "end" => Role::End,
                "template" => Role::Call,
                "break" | "continue" => Role::Statement,
                word if word.starts_with("/*") => Role::Comment,
                _ if ASSIGNMENT.is_match(body.as_str()) => Role::Statement,
                _ => Role::Pipeline,
            };
            Some(Action { range: found.get_match().range(), body: body.range(), role })
        };
        Self { text, all: ACTION.captures_iter(text).filter_map(action).collect() }
    }

    /// The actions that start in `range`.
    pub fn within(&self, range: &Range<usize>) -> &[Action] {
        let index = |offset| self.all.partition_point(|action| action.range.start < offset);
        &self.all[index(range.start)..index(range.end)]
    }

    /// Extends `lines`, which are to be deleted, over the directly following action-only lines that close the blocks
    /// opened in them. `None` if the blocks do not balance, or an `else` or a statement affects other lines.
    pub fn whole_blocks(&self, mut lines: Range<usize>) -> Option<Range<usize>> {
        let mut depth = 0_usize;
        for action in self.within(&(lines.start..self.text.len())) {
            if action.range.start >= lines.end {
                if depth == 0 {
                    break;
                }
                lines.end = self.own_line(action).filter(|line| line.start == lines.end)?.end;
            }
            match action.role {
                Role::Condition | Role::OtherBlock => depth += 1,
                Role::End => depth = depth.checked_sub(1)?,
                Role::Else | Role::Statement if depth == 0 => return None,
                _ => {}
            }
        }
        (depth == 0).then_some(lines)
    }

    /// Extends `lines` over an `if` or `with` line directly before and an `end` line directly after, if both exist.
    pub fn with_condition_around(&self, lines: &Range<usize>) -> Option<Range<usize>> {
        let line_of =
            |action: Option<&Action>, role| self.own_line(action.filter(|action| action.role == role)?);
        let before = line_of(self.within(&(0..lines.start)).last(), Role::Condition)?;
        let after = line_of(self.within(&(lines.end..self.text.len())).first(), Role::End)?;
        (before.end == lines.start && after.start == lines.end).then_some(before.start..after.end)
    }

    /// The line of an action that stands alone on it, with the line break.
    fn own_line(&self, action: &Action) -> Option<Range<usize>> {
        let before = self.text[..action.range.start].trim_end_matches([' ', '\t']);
        let after = self.text[action.range.end..].trim_start_matches([' ', '\t', '\r']);
        let after = if after.is_empty() { after } else { after.strip_prefix('\n')? };
        (before.is_empty() || before.ends_with('\n')).then(|| before.len()..self.text.len() - after.len())
    }
}
