//! What converting one file gives: its findings, and the text that the command wants. A finding (`Remark` in the code)
//! is one reported problem or change. It is "fixable" if `convert --write` makes the change.

use linode_migrate_core::documents::Remark;
use linode_migrate_core::documents::template::Helpers;
use linode_migrate_core::syntax::{Excerpt, Unreadable};

use super::input_file::InputFile;
use super::skipped::Reason;

/// What a command wants beside the findings.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Goal {
    /// Nothing more: `check`.
    ReportOnly,
    /// The new text of each changed file: `convert --write` and `convert --diff`.
    EditFiles,
    /// Every manifest, converted or not, for standard output: plain `convert`, without `--write` or `--diff`.
    PrintYaml,
}

pub struct LocatedRemark {
    pub remark: Remark,
    pub excerpt: Excerpt,
}

pub struct Outcome {
    pub input_file: InputFile,
    pub result: Result<ExaminedFile, Unreadable>,
}

impl Outcome {
    pub fn rewrite(&self) -> Option<&Rewrite> {
        self.result.as_ref().ok()?.rewrite.as_ref()
    }
}

/// A whole file, before and after.
pub struct Rewrite {
    /// None for a new file.
    pub old: Option<String>,
    pub new: String,
}

#[derive(Default)]
pub struct ExaminedFile {
    /// In the order of their lines.
    pub remarks: Vec<LocatedRemark>,
    /// For [`Goal::EditFiles`].
    pub rewrite: Option<Rewrite>,
    /// For [`Goal::PrintYaml`].
    pub stdout_text: Option<String>,
    pub skipped: Option<Reason>,
    /// The file was parsed as YAML, not just searched or converted as text.
    pub is_parsed: bool,
    /// The file belongs to a chart or a Kustomize tree. Such files are written as one group, so that none of those ends
    /// up half converted.
    pub is_written_in_group: bool,
    /// The named Helm templates that this file calls once it is rewritten.
    pub helpers: Helpers,
}

impl ExaminedFile {
    pub fn has_fixable_remark(&self) -> bool {
        self.remarks.iter().any(|located| located.remark.fixable)
    }
}
