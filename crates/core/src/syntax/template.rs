//! Decides whether a text fails to parse as YAML because it is a template, or because it is broken.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::position::Unreadable;
use super::{pattern, yaml};

/// A template action, such as `{{ ... }}`, in the syntax of Go, Jinja, ERB, Terraform or the shell.
static ACTION: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?s)\$?\{\{.*?\}\}|\{%.*?%\}|\{#.*?#\}|<%.*?%>|[$%]\{[^}\n]*\}"));

/// Whether a template action caused the parse error: false if the same error remains with the actions masked.
pub fn explains(text: &str, problem: &Unreadable) -> bool {
    // Replace each action with a NUL. Keep its line breaks, so that line numbers stay comparable.
    let masked = ACTION.replace_all(text, |action: &Captures<'_>| {
        format!("\0{}", "\n".repeat(action[0].matches('\n').count()))
    });
    // A line with only actions becomes blank. On other lines, each action becomes the scalar `x`.
    let plain = |line: &str| {
        let is_only_actions = line.chars().all(|c| c == '\0' || c.is_whitespace());
        line.replace('\0', if is_only_actions { "" } else { "x" })
    };
    let line = |problem: &Unreadable| problem.position.map(|position| position.line);
    if masked == text {
        return false;
    }
    match yaml::parse(&masked.split_inclusive('\n').map(plain).collect::<String>()) {
        Ok(_) => true,
        Err(remaining) => line(&remaining) != line(problem) || remaining.cause != problem.cause,
    }
}
