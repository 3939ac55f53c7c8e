//! Edits a value in a Go template to pipe it through a helper: a named template that converts it during rendering.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::actions::{Action, Role};
use super::helpers::{Helper, go_string};
use crate::syntax::compile_regex;
use crate::syntax::edit::Splice;

static INDENTATION: LazyLock<Regex> = LazyLock::new(|| compile_regex(r"\s*\|\s*n?indent\s+(\d+)$"));
static QUOTING: LazyLock<Regex> = LazyLock::new(|| compile_regex(r"\s*\|\s*s?quote$"));

/// An `indent` or `nindent` at the end of a pipeline.
pub struct IndentStep {
    /// Where the step starts in the pipeline, counting the `|` and the spaces before it.
    pub start: usize,
    /// The column that the step indents to.
    pub column: usize,
}

/// The pipeline's last step, if that step indents.
pub fn final_indent(pipeline: &str) -> Option<IndentStep> {
    let captures = INDENTATION.captures(pipeline)?;
    Some(IndentStep { start: captures.get_match().start(), column: captures[1].parse().ok()? })
}

/// The text replacement that pipes the range `value` of `text` through `helper`. `actions` are the `{{ ... }}` in that
/// range. `None` if one of them, such as an `if`, cannot be part of a pipeline.
pub fn add_helper_call(
    text: &str,
    value: &Range<usize>,
    actions: &[Action],
    helper: &Helper,
) -> Option<Splice> {
    if actions.iter().any(|action| action.role != Role::Pipeline) {
        return None;
    }
    let value_text = &text[value.clone()];
    let is_quoted_by = |quote: char| value_text.starts_with(quote) && value_text.ends_with(quote);
    let is_quoted = is_quoted_by('"') || is_quoted_by('\'');
    let unquoted = if is_quoted { value.start + 1..value.end - 1 } else { value.clone() };

    let call = format!(" | include {}", go_string(&helper.name));
    // Quotes would turn a number into a string.
    let drops_quotes = helper.prints_number;
    let new_text = match actions {
        [action] if action.range == unquoted => insert_call(text, action, &call, drops_quotes),
        _ => join_with_printf(text, &unquoted, actions, &call),
    };
    let range = if drops_quotes { value.clone() } else { unquoted };
    Some(Splice { range, text: new_text })
}

/// The text of `action`, with `call` at the end of its pipeline, but before a final `quote` or `indent`:
/// `{{ .site | quote }}` becomes `{{ .site | include "HELPER" | quote }}`.
fn insert_call(text: &str, action: &Action, call: &str, drops_quotes: bool) -> String {
    let pipeline = &text[action.body.clone()];
    let quote_start = QUOTING.find(pipeline).map(|step| step.start());
    let indent_start = final_indent(pipeline).map(|step| step.start);
    let call_start = action.body.start + quote_start.or(indent_start).unwrap_or(pipeline.len());
    let rest_start = if drops_quotes && quote_start.is_some() { action.body.end } else { call_start };
    [&text[action.range.start..call_start], call, &text[rest_start..action.range.end]].concat()
}

/// One action for a `value` that mixes text and actions, with `call` at its end:
/// `{{ .site }}-1` becomes `{{ printf "%v-1" (.site) | include "HELPER" }}`.
fn join_with_printf(text: &str, value: &Range<usize>, actions: &[Action], call: &str) -> String {
    let mut format_string = String::new();
    let mut arguments = String::new();
    let mut literal_start = value.start;
    for action in actions {
        format_string.push_str(&text[literal_start..action.range.start].replace('%', "%%"));
        format_string.push_str("%v");
        arguments.extend([" (", &text[action.body.clone()], ")"]);
        literal_start = action.range.end;
    }
    format_string.push_str(&text[literal_start..value.end].replace('%', "%%"));
    ["{{ printf ", &go_string(&format_string), &arguments, call, " }}"].concat()
}
