//! Renders a `Report` as Markdown, for a change ticket. Unlike the terminal form, it is never shortened.

use linode_migrate_core::base::one_line;

use super::Report;
use super::groups::{Group, by_steps, groups};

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

fn list(lines: impl IntoIterator<Item = String>) -> String {
    lines.into_iter().map(|line| format!("- {}", escaped(&line))).collect::<Vec<_>>().join("\n")
}

impl Report {
    /// `subject` names the cluster or the backup.
    pub fn to_markdown(&self, subject: &str) -> String {
        let mut blocks = vec![format!("# {}: {}", escaped(&self.pack), escaped(subject))];
        blocks.push(list(self.totals().into_iter().chain(self.notes.clone())));
        blocks.extend(["Next:".to_owned(), verbatim(&one_line(&self.next))]);
        let mut section = |title: &str, content: Vec<String>| {
            if !content.is_empty() {
                blocks.push(format!("## {title}"));
                blocks.extend(content);
            }
        };

        let failures =
            self.objects.iter().filter_map(|entry| Some(format!("{}: {}", entry.key, entry.error.as_ref()?)));
        let problems = list(self.problems.iter().cloned().chain(failures));
        if !problems.is_empty() {
            section("Problems", vec![problems]);
        }

        let row = |((state, steps), objects): ((_, &[String]), super::groups::Objects<'_>)| {
            format!(
                "\n| {state} | {} | {} |",
                escaped(&objects.listed(usize::MAX)),
                escaped(&steps.join("; "))
            )
        };
        let rows: String = by_steps(self).into_iter().map(row).collect();
        if !rows.is_empty() {
            section("Objects", vec![format!("| State | Objects | Steps |\n|---|---|---|{rows}")]);
        }

        let mut findings = Vec::new();
        for alike in groups(self, |_| false)
            .chunk_by(|a, b| (a.finding.severity, &a.finding.rule) == (b.finding.severity, &b.finding.rule))
        {
            findings.push(format!("### {}: {}", alike[0].finding.severity, escaped(&alike[0].finding.rule)));
            for Group { finding, objects, .. } in alike {
                findings.push(escaped(&objects.listed(usize::MAX)));
                findings.push(verbatim(&format!(
                    "{}\n{}",
                    one_line(&finding.message),
                    one_line(&finding.fix)
                )));
            }
        }
        section("Findings", findings);

        let diffs = self
            .objects
            .iter()
            .filter_map(|entry| Some([escaped(&entry.key.to_string()), verbatim(entry.diff.as_ref()?)]));
        section("Before and after", diffs.flatten().collect());
        blocks.join("\n\n") + "\n"
    }
}
