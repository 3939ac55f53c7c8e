//! Finds and classifies the actions (`{{ ... }}`) of a Go template. All ranges are byte offsets in the template.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use crate::syntax::compile_regex;

/// An action. Group 1 is its body, in which a comment or a string may contain `}}`.
static ACTION: LazyLock<Regex> = LazyLock::new(|| {
    compile_regex(r#"(?s)\{\{(?:-\s)?\s*(/\*.*?\*/|(?:"(?:[^"\\\n]|\\.)*"|`[^`]*`|[^"`])*?)\s*(?:\s-)?\}\}"#)
});
static ASSIGNMENT: LazyLock<Regex> = LazyLock::new(|| compile_regex(r"^\$\w*\s*:?="));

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

impl Role {
    fn of(body: &str) -> Self {
        let first_word = body.split([' ', '\t', '\r', '\n', '(']).next().unwrap_or_default();
        match first_word {
            "if" | "with" => Self::Condition,
            "range" | "define" | "block" => Self::OtherBlock,
            "else" => Self::Else,
            "end" => Self::End,
            "template" => Self::Call,
            "break" | "continue" => Self::Statement,
            word if word.starts_with("/*") => Self::Comment,
            _ => {
                if ASSIGNMENT.is_match(body) {
                    Self::Statement
                } else {
                    Self::Pipeline
                }
            }
        }
    }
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
        let mut all = Vec::new();
        for captures in ACTION.captures_iter(text) {
            let Some(body) = captures.get(1) else { continue };
            let range = captures.get_match().range();
            all.push(Action { range, body: body.range(), role: Role::of(body.as_str()) });
        }
        Self { text, all }
    }

    /// The actions that start in `range`.
    pub fn starting_in(&self, range: &Range<usize>) -> &[Action] {
        let first_from = |offset| self.all.partition_point(|action| action.range.start < offset);
        &self.all[first_from(range.start)..first_from(range.end)]
    }

    /// Extends `lines`, which are to be deleted, over the `end`s of the blocks that they open. For example, deleting
    /// `size: {{ if .large }}9` also takes the `{{ end }}` on the next line. Each added line must follow directly and
    /// hold only one action. `None` if the blocks do not balance, or if other lines may depend on an `else` or a
    /// statement in `lines`.
    pub fn extend_to_whole_blocks(&self, mut lines: Range<usize>) -> Option<Range<usize>> {
        let mut depth = 0_usize;
        for action in self.starting_in(&(lines.start..self.text.len())) {
            if action.range.start >= lines.end {
                if depth == 0 {
                    break;
                }
                match self.line_if_alone(action) {
                    Some(line) if line.start == lines.end => lines.end = line.end,
                    _ => return None,
                }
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
    pub fn extend_over_condition(&self, lines: &Range<usize>) -> Option<Range<usize>> {
        let opening = self.starting_in(&(0..lines.start)).last()?;
        let closing = self.starting_in(&(lines.end..self.text.len())).first()?;
        if opening.role != Role::Condition || closing.role != Role::End {
            return None;
        }
        let opening_line = self.line_if_alone(opening)?;
        let closing_line = self.line_if_alone(closing)?;
        let are_adjacent = opening_line.end == lines.start && closing_line.start == lines.end;
        are_adjacent.then_some(opening_line.start..closing_line.end)
    }

    /// The action's line, with the line break. `None` unless the action stands alone on that line.
    fn line_if_alone(&self, action: &Action) -> Option<Range<usize>> {
        let before = self.text[..action.range.start].trim_end_matches([' ', '\t']);
        let after = self.text[action.range.end..].trim_start_matches([' ', '\t', '\r']);
        let starts_line = before.is_empty() || before.ends_with('\n');
        let ends_line = after.is_empty() || after.starts_with('\n');
        let later_lines = after.strip_prefix('\n').unwrap_or(after);
        (starts_line && ends_line).then_some(before.len()..self.text.len() - later_lines.len())
    }
}
