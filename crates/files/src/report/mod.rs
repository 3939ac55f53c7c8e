//! What the file commands found, for people and for CI.

mod github;
mod json;
mod sarif;
mod text;

use clap::ValueEnum;
use linode_migrate_core::syntax::Unreadable;

use super::examine::LocatedRemark;
use super::skipped::Skipped;
use super::survey::{Outcome, Survey};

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

/// The rule under which CI formats list a file that could not be read.
const UNREADABLE: &str = "unreadable";

pub struct Report {
    files: usize,
    skipped: Skipped,
    findings: Vec<(String, LocatedRemark)>,
    unreadable: Vec<(String, Unreadable)>,
}

impl From<Survey> for Report {
    fn from(Survey { files, skipped, outcomes }: Survey) -> Self {
        let mut report = Self { files, skipped, findings: Vec::new(), unreadable: Vec::new() };
        for Outcome { input_file, result } in outcomes {
            let name = input_file.name();
            match result {
                Ok(file) => {
                    report.findings.extend(file.findings.into_iter().map(|found| (name.clone(), found)));
                }
                Err(problem) => report.unreadable.push((name, problem)),
            }
        }
        report
    }
}

impl Report {
    pub fn has_findings(&self) -> bool {
        !self.findings.is_empty()
    }

    pub fn needs_decision(&self) -> bool {
        self.findings.iter().any(|(_, found)| found.remark.finding.is_error())
    }

    pub fn has_unreadable(&self) -> bool {
        !self.unreadable.is_empty()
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

pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
