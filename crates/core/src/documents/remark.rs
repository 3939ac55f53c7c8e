//! Defines `Remark`: a finding (one problem or change that is reported to the user), plus the object and the place in
//! a document that it is about, and whether `convert` fixes it.

use std::ops::Range;

use super::paths::joined;
use crate::base::{Location, ObjectKey};
use crate::findings::registry::{SIGNED_FILE, UNSAFE_EDIT};
use crate::findings::{Finding, Severity};

#[derive(Clone, Debug)]
pub struct Remark {
    /// The finding's path starts at the document's root.
    pub finding: Finding,
    /// None where the text has no objects.
    pub object: Option<ObjectKey>,
    /// For a remark about part of a string, the bytes in that string: the code or YAML at the finding's path, or a whole
    /// text that was searched.
    pub byte_range: Option<Range<usize>>,
    /// Whether `convert` fixes the finding automatically.
    pub fixable: bool,
    /// Whether the remark is only reported: conversion neither fixes it nor is blocked by it, even if it is an error.
    /// An example is an old value that someone has put into a new field by hand.
    pub is_report_only: bool,
}

/// A remark, with the bytes to highlight for it.
pub struct PlacedRemark {
    pub remark: Remark,
    /// The range in the whole text.
    pub range: Range<usize>,
}

impl PlacedRemark {
    /// For a hit of a search through a whole text. Its `byte_range` already counts from the start of that text.
    pub fn from_search_hit(hit: Remark) -> Self {
        Self { range: hit.byte_range.clone().unwrap_or_default(), remark: hit }
    }
}

impl From<Finding> for Remark {
    fn from(finding: Finding) -> Self {
        Self { finding, object: None, byte_range: None, fixable: false, is_report_only: false }
    }
}

impl Remark {
    pub fn headline(&self) -> String {
        let message = &self.finding.message;
        match &self.object {
            Some(object) => format!("{object}: {message}"),
            None => message.clone(),
        }
    }

    /// Whether the remark stops the conversion of its object.
    pub fn blocks_conversion(&self) -> bool {
        self.finding.is_error() && !self.is_report_only
    }

    /// Whether the remark describes a change that conversion makes, provided that nothing else stops it.
    pub(super) fn is_automatic_change(&self) -> bool {
        !self.finding.is_error() && !self.is_report_only
    }

    pub(super) fn is_under(&self, at: &Location) -> bool {
        self.finding.path.parts().starts_with(at.parts())
    }

    /// Turns an automatic change into an error that the user has to fix, and appends `why` to its fix.
    pub(super) fn make_manual(&mut self, why: &str) {
        self.finding.severity = Severity::Error;
        self.fixable = false;
        self.finding.fix = format!("{} {why}", self.finding.fix);
    }

    pub(super) fn report_only(self) -> Self {
        Self { is_report_only: true, ..self }
    }

    /// The remark for a file or a string whose edited text would not read as the converted objects.
    pub fn cannot_edit_in_place(what: &str) -> Self {
        let message = format!(
            "This {what} cannot be edited in place: the result would not read as the converted objects. The usual \
             cause is an anchor whose uses need different changes, or a ytt or kpt comment on a line that changes."
        );
        let fix = "Make the listed changes by hand, or write the aliases out and run again.";
        UNSAFE_EDIT.finding(Location::default(), message, fix).into()
    }

    pub fn signed_file() -> Self {
        let message = "sops has signed this file, and could no longer decrypt it after an edit from outside.";
        let fix = "Open it with `sops edit`, and make the listed changes there.";
        SIGNED_FILE.finding(Location::default(), message, fix).into()
    }

    pub(super) fn into_error(mut self) -> Self {
        self.finding.severity = Severity::Error;
        self
    }

    pub(super) fn at(mut self, path: Location) -> Self {
        self.finding.path = path;
        self
    }

    /// Locates the remark by a byte range in a string, and clears its path.
    pub(super) fn at_byte_range(self, range: Range<usize>) -> Self {
        Self { byte_range: Some(range), ..self.at(Location::default()) }
    }

    pub(super) fn with_message_prefix(mut self, part: &str) -> Self {
        self.finding.message = format!("{part}: {}", self.finding.message);
        self
    }
}

/// Prefixes the paths of remarks about an embedded value with that value's location.
pub fn prefix_paths(place: &Location, remarks: impl IntoIterator<Item = impl Into<Remark>>) -> Vec<Remark> {
    let mut remarks: Vec<Remark> = remarks.into_iter().map(Into::into).collect();
    for Remark { finding, .. } in &mut remarks {
        finding.path = joined(place, &finding.path);
    }
    remarks
}

pub fn prefix_messages(title: &str, remarks: Vec<Remark>) -> Vec<Remark> {
    remarks.into_iter().map(|remark| remark.with_message_prefix(title)).collect()
}

/// Sets `fixable` on each remark. Returns whether the conversion may be kept, which is when none blocks it.
pub fn mark_fixable(remarks: &mut [Remark]) -> bool {
    let converts = !remarks.iter().any(Remark::blocks_conversion);
    for remark in remarks {
        remark.fixable = converts && !remark.is_report_only;
    }
    converts
}
