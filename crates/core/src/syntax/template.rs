//! Tells a template, which only becomes YAML when it runs, from YAML that is broken.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::position::Unreadable;
use super::{pattern, yaml};

/// Of Go, Jinja, ERB, Terraform and the shell.
static ACTION: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?s)\$?\{\{.*?\}\}|\{%.*?%\}|\{#.*?#\}|<%.*?%>|[$%]\{[^}\n]*\}"));

/// Whether an action is what stopped the parser. A fault that is still there without them is the author's.
pub fn explains(text: &str, problem: &Unreadable) -> bool {
    let marked = ACTION.replace_all(text, |action: &Captures<'_>| {
        format!("\0{}", "\n".repeat(action[0].matches('\n').count()))
    });
    let plain = |line: &str| {
        let is_only_actions = line.chars().all(|c| c == '\0' || c.is_whitespace());
        line.replace('\0', if is_only_actions { "" } else { "x" })
    };
    let line = |problem: &Unreadable| problem.position.map(|position| position.line);
    marked != text
        && yaml::parse(&marked.split_inclusive('\n').map(plain).collect::<String>())
            .err()
            .is_none_or(|left| line(&left) != line(problem) || left.cause != problem.cause)
}
