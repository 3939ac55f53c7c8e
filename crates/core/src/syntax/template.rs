//! Decides whether a text fails to parse as YAML because it is a template, or because it is broken.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::position::Unreadable;
use super::{compile_regex, yaml};

/// A template action, such as `{{ ... }}`, in the syntax of Go, Jinja, ERB, Terraform or the shell.
static ACTION: LazyLock<Regex> =
    LazyLock::new(|| compile_regex(r"(?s)\$?\{\{.*?\}\}|\{%.*?%\}|\{#.*?#\}|<%.*?%>|[$%]\{[^}\n]*\}"));

/// Whether a template action caused the parse error: false if the same error remains with the actions masked.
pub fn action_caused_error(text: &str, problem: &Unreadable) -> bool {
    // Mask each action with a NUL, which `fill_masks` then replaces. Keep its line breaks, so that the two errors'
    // line numbers stay comparable.
    let masked = ACTION.replace_all(text, |action: &Captures<'_>| {
        format!("\0{}", "\n".repeat(action[0].matches('\n').count()))
    });
    if masked == text {
        return false;
    }
    let without_actions: String = masked.split_inclusive('\n').map(fill_masks).collect();
    match yaml::parse(&without_actions) {
        Ok(_) => true,
        Err(remaining) => line_of(&remaining) != line_of(problem) || remaining.cause != problem.cause,
    }
}

/// Makes a line blank if it has only masked actions. On any other line, each action becomes the scalar `x`.
fn fill_masks(line: &str) -> String {
    let is_only_actions = line.chars().all(|c| c == '\0' || c.is_whitespace());
    line.replace('\0', if is_only_actions { "" } else { "x" })
}

fn line_of(problem: &Unreadable) -> Option<usize> {
    problem.position.map(|position| position.line)
}
