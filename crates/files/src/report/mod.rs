//! Formats the findings of `check` and `convert` as text, JSON, SARIF or GitHub annotations.

mod github;
mod json;
mod sarif;
mod text;

use std::cmp::Reverse;

use clap::ValueEnum;
use linode_migrate_core::documents::Remark;
use linode_migrate_core::findings::{Finding, Severity};
use linode_migrate_core::syntax::{Excerpt, Position, Unreadable};

use super::outcome::{LocatedRemark, Outcome};
use super::pipeline::ExaminedInputs;
use super::skipped::Skipped;

#[derive(Clone, Copy, ValueEnum)]
pub enum Format {
    /// Each finding with its source line and its fix
    Text,
    Json,
    /// SARIF 2.1.0, for code scanning
    Sarif,
    /// Annotations for GitHub Actions
    Github,
}

/// The rule ID of an unreadable file, in SARIF and GitHub output.
const UNREADABLE: &str = "unreadable";

pub struct Report {
    file_count: usize,
    skipped: Skipped,
    findings: Vec<FileFinding>,
    unreadable: Vec<UnreadableFile>,
}

struct FileFinding {
    file: String,
    remark: Remark,
    excerpt: Excerpt,
}

impl FileFinding {
    /// The rule, the severity, the message and the fix.
    fn finding(&self) -> &Finding {
        &self.remark.finding
    }

    fn headline(&self) -> String {
        self.remark.headline()
    }

    fn is_fixable(&self) -> bool {
        self.remark.fixable
    }
}

struct UnreadableFile {
    file: String,
    problem: Unreadable,
}

/// A finding or an unreadable file, as the formats for CI list it.
struct Item<'r> {
    severity: Severity,
    rule: &'r str,
    message: String,
    file: &'r str,
    position: Option<Position>,
}

impl From<ExaminedInputs> for Report {
    fn from(ExaminedInputs { file_count, skipped, outcomes }: ExaminedInputs) -> Self {
        let mut findings = Vec::new();
        let mut unreadable = Vec::new();
        for Outcome { input_file, result } in outcomes {
            let file = input_file.name();
            match result {
                Ok(examined) => {
                    for LocatedRemark { remark, excerpt } in examined.remarks {
                        findings.push(FileFinding { file: file.clone(), remark, excerpt });
                    }
                }
                Err(problem) => unreadable.push(UnreadableFile { file, problem }),
            }
        }
        Self { file_count, skipped, findings, unreadable }
    }
}

impl Report {
    pub fn has_findings(&self) -> bool {
        !self.findings.is_empty()
    }

    /// Whether any finding is an error, which only the user can settle.
    pub fn needs_decision(&self) -> bool {
        self.findings.iter().any(|finding| finding.finding().is_error())
    }

    /// Whether `convert --write` makes every edit that the findings ask for.
    pub fn is_all_fixable(&self) -> bool {
        self.findings.iter().all(FileFinding::is_fixable)
    }

    pub fn has_unreadable(&self) -> bool {
        !self.unreadable.is_empty()
    }

    /// All items, most severe first, because CI systems show only a limited number.
    fn errors_first(&self) -> Vec<Item<'_>> {
        let unreadable = self.unreadable.iter().map(|UnreadableFile { file, problem }| Item {
            severity: Severity::Error,
            rule: UNREADABLE,
            message: problem.cause.clone(),
            file,
            position: problem.position,
        });
        let findings = self.findings.iter().map(|finding| Item {
            severity: finding.finding().severity,
            rule: &finding.finding().rule,
            message: format!("{} {}", finding.headline(), finding.finding().fix),
            file: &finding.file,
            position: Some(finding.excerpt.position),
        });
        let mut items: Vec<_> = unreadable.chain(findings).collect();
        items.sort_by_key(|item| Reverse(item.severity));
        items
    }

    pub fn render(&self, format: Format, colour: bool) -> String {
        match format {
            Format::Text => text::with_excerpts(self, colour),
            Format::Json => format!("{:#}\n", json::document(self)),
            Format::Sarif => format!("{:#}\n", sarif::log(self)),
            Format::Github => github::annotations(self),
        }
    }

    /// One line for each finding.
    pub fn brief(&self) -> String {
        text::brief(self)
    }
}

/// The number with its noun, such as `1 file` or `2 files`.
pub fn pluralize(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
