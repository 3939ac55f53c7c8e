//! Tells a template, which only becomes YAML when it runs, from YAML that is broken.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::position::Unreadable;
use super::{pattern, yaml};

/// Of Go, Jinja, ERB, Terraform and the shell.
static ACTION: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?s)\$?\{\{.*?\}\}|\{%.*?%\}|\{#.*?#\}|<%.*?%>|[$%]\{[^}\n]*\}"));

/// Whether a template action caused the parse error: false if the same error remains with the actions masked.
pub fn explains(text: &str, problem: &Unreadable) -> bool {
    let masked = ACTION.replace_all(text, |action: &Captures<'_>| {
        format!("\0{}", "\n".repeat(action[0].matches('\n').count()))
    });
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
