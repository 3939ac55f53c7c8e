//! Edits a value in a Go template to pipe it through a helper: a named template that converts it during rendering.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::actions::{Action, Role};
use super::helpers::go_string;
use crate::syntax::edit::Splice;
use crate::syntax::pattern;

static INDENTATION: LazyLock<Regex> = LazyLock::new(|| pattern(r"\s*\|\s*n?indent\s+(\d+)$"));
static QUOTING: LazyLock<Regex> = LazyLock::new(|| pattern(r"\s*\|\s*s?quote$"));

/// Where a pipeline's last step starts, and its column, if that step indents.
pub fn indentation(pipeline: &str) -> Option<(usize, usize)> {
    let found = INDENTATION.captures(pipeline)?;
    Some((found.get_match().start(), found[1].parse().ok()?))
}

/// What becomes of the quotes around a value.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Quotes {
    Stay,
    /// The quotes are removed, because the helper prints a number.
    Go,
}

/// The splice that pipes `value` through `helper`. None if it holds an action that cannot be part of a pipeline.
pub fn through(
    text: &str,
    value: &Range<usize>,
    actions: &[Action],
    helper: &str,
    quotes: Quotes,
) -> Option<Splice> {
    if actions.iter().any(|action| action.role != Role::Pipeline) {
        return None;
    }
    let is_quoted_by = |quote| text[value.clone()].starts_with(quote) && text[value.clone()].ends_with(quote);
    let inner =
        if is_quoted_by('"') || is_quoted_by('\'') { value.start + 1..value.end - 1 } else { value.clone() };
    let call = format!(" | include {}", go_string(helper));
    let piped = match actions {
        // One action is the whole value. Insert the call before a final `quote` or `indent`.
        [action] if action.range == inner => {
            let pipeline = &text[action.body.clone()];
            let quoting = QUOTING.find(pipeline).map(|found| found.start());
            let at = action.body.start
                + quoting.or(indentation(pipeline).map(|(at, _)| at)).unwrap_or(pipeline.len());
            let resume = if quotes == Quotes::Go && quoting.is_some() { action.body.end } else { at };
            [&text[inner.start..at], &call, &text[resume..inner.end]].concat()
        }
        // The value mixes text and actions. Join them with `printf`, and pipe the result.
        _ => {
            let (mut format, mut arguments, mut done) = (String::new(), String::new(), inner.start);
            for action in actions {
                format += &(text[done..action.range.start].replace('%', "%%") + "%v");
                arguments.extend([" (", &text[action.body.clone()], ")"]);
                done = action.range.end;
            }
            format += &text[done..inner.end].replace('%', "%%");
            ["{{ printf ", &go_string(&format), &arguments, &call, " }}"].concat()
        }
    };
    Some(Splice { range: if quotes == Quotes::Go { value.clone() } else { inner }, text: piped })
}
