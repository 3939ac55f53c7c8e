//! Renders a `Report` as Markdown, for a change ticket. Unlike the terminal form, it is never shortened.

use linode_migrate_core::base::one_line;
use linode_migrate_core::findings::Finding;

use super::Report;
use super::groups::{Group, group_by_state_and_steps, group_findings};

/// Escapes Markdown, so that users' names and values cannot turn into links, tags or table cells.
pub(super) fn escaped(text: &str) -> String {
    let mut escaped = String::new();
    for c in one_line(text).chars() {
        if "\\`*_[]<>|&#~@!".contains(c) {
            escaped.push('\\');
        }
        escaped.push(c);
    }
    escaped
}

/// An indented code block. Unlike a fenced block, it cannot be ended by its content.
fn verbatim(text: &str) -> String {
    text.lines().map(|line| format!("    {line}")).collect::<Vec<_>>().join("\n")
}

fn bullet_list(lines: impl IntoIterator<Item = String>) -> String {
    lines.into_iter().map(|line| format!("- {}", escaped(&line))).collect::<Vec<_>>().join("\n")
}

impl Report {
    /// `subject` names the cluster or the backup.
    pub fn to_markdown(&self, subject: &str) -> String {
        let mut blocks = vec![format!("# {}: {}", escaped(&self.pack), escaped(subject))];
        blocks.push(bullet_list(self.totals().into_iter().chain(self.notes.clone())));
        blocks.extend(["Next:".to_owned(), verbatim(&one_line(&self.next))]);
        let sections = [
            ("Problems", self.problem_blocks()),
            ("Objects", self.object_blocks()),
            ("Findings", self.finding_blocks()),
            ("Before and after", self.diff_blocks()),
        ];
        for (title, content) in sections {
            if !content.is_empty() {
                blocks.push(format!("## {title}"));
                blocks.extend(content);
            }
        }
        blocks.join("\n\n") + "\n"
    }

    fn problem_blocks(&self) -> Vec<String> {
        let mut problems = self.problems.clone();
        problems.extend(self.failures().map(|(key, error)| format!("{key}: {error}")));
        if problems.is_empty() { Vec::new() } else { vec![bullet_list(problems)] }
    }

    /// A table of the objects that change, if there are any.
    fn object_blocks(&self) -> Vec<String> {
        let mut rows = Vec::new();
        for ((state, steps), objects) in group_by_state_and_steps(self) {
            let names = escaped(&objects.names_up_to(usize::MAX));
            rows.push(format!("| {state} | {names} | {} |", escaped(&steps.join("; "))));
        }
        if rows.is_empty() {
            return Vec::new();
        }
        vec![format!("| State | Objects | Steps |\n|---|---|---|\n{}", rows.join("\n"))]
    }

    /// A heading for each severity and rule, and below it each distinct finding with its objects.
    fn finding_blocks(&self) -> Vec<String> {
        let never_merge = |_: &Finding| false;
        let finding_groups = group_findings(self, never_merge);
        let mut blocks = Vec::new();
        for same_rule in finding_groups
            .chunk_by(|a, b| a.finding.severity == b.finding.severity && a.finding.rule == b.finding.rule)
        {
            let first = same_rule[0].finding;
            blocks.push(format!("### {}: {}", first.severity, escaped(&first.rule)));
            for Group { finding, objects, .. } in same_rule {
                blocks.push(escaped(&objects.names_up_to(usize::MAX)));
                blocks.push(verbatim(&format!("{}\n{}", one_line(&finding.message), one_line(&finding.fix))));
            }
        }
        blocks
    }

    fn diff_blocks(&self) -> Vec<String> {
        let mut blocks = Vec::new();
        for entry in &self.objects {
            if let Some(diff) = &entry.diff {
                blocks.push(escaped(&entry.key.to_string()));
                blocks.push(verbatim(diff));
            }
        }
        blocks
    }
}
