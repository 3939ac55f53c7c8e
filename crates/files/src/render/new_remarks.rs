//! Chooses which findings to add after a renderable (a Helm chart or a kustomization) has been rendered. Its files have
//! already been checked one by one, and what that reported must not be repeated.
//!
//! An old form is a field or kind that needs conversion. A `Remark` wraps a finding, which has a rule id and a
//! severity. It is "fixable" if `convert --write` makes the change. An edit is "proved" if rendering has shown it to be
//! correct.

use std::cell::LazyCell;
use std::collections::{HashMap, HashSet};
use std::path::Path;

use linode_migrate_core::base::Location;
use linode_migrate_core::documents::{Remark, is_rule_silenced_in};
use linode_migrate_core::findings::registry::NOT_PROVED;
use linode_migrate_core::findings::{Finding, Severity};

use super::file_remark::FileRemark;
use super::renderable::{Renderable, text_of};
use super::verify_one::Verification;
use crate::chart_layout::chart_of_template;
use crate::outcome::Goal;

/// What becomes of the edits to a renderable's files.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum EditStatus {
    NoEdits,
    /// They are not written, because this renderable has failed, or one that shares an edited file with it.
    HeldBack,
    ToBeWritten,
}

/// The remarks to add for one renderable: the old forms that only its output shows, its failure, and warnings for edits
/// without proof. `reported_remarks` are those that its files have already.
pub fn new_remarks(
    verification: &Verification<'_>,
    edit_status: EditStatus,
    goal: Goal,
    reported_remarks: &[&Remark],
) -> Vec<FileRemark> {
    let renderable = verification.renderable;
    let will_be_written = edit_status == EditStatus::ToBeWritten;
    // Report on the output of the files as they will be on disk after this run.
    let old_forms =
        if will_be_written { &verification.old_forms_after } else { &verification.old_forms_before };
    let reported_rules = ReportedRules::new(reported_remarks);
    // Edits that the rendering lacks may well fix its warnings, so then only its errors are reported.
    let reports_warnings = !has_unapplied_edits(edit_status, goal, reported_remarks);
    let unreported = old_forms.iter().filter(|old_form| {
        let finding = &old_form.remark.finding;
        (finding.is_error() || reports_warnings) && !reported_rules.cover(finding)
    });

    let mut remarks: Vec<_> =
        without_silenced(renderable, unreported).into_iter().map(as_unfixable_error).collect();
    if let Some(failure) = &verification.failure {
        remarks.push(FileRemark::at_top(&renderable.root_file, failure.clone()));
    }
    if will_be_written && !renderable.is_base_or_subchart {
        remarks.extend(unproved_edit_warnings(verification));
    }
    remarks
}

fn has_unapplied_edits(edit_status: EditStatus, goal: Goal, reported_remarks: &[&Remark]) -> bool {
    // `check` plans no edits, so there each fixable remark stands for one.
    let is_check_with_fixes =
        goal == Goal::ReportOnly && reported_remarks.iter().any(|remark| remark.fixable);
    edit_status == EditStatus::HeldBack || is_check_with_fixes
}

/// Leaves out the old forms whose rule a `# linode-migrate/ignore` comment silences. Rendering can drop comments, so
/// they are looked for in all of the renderable's files.
fn without_silenced<'o>(
    renderable: &Renderable,
    old_forms: impl Iterator<Item = &'o FileRemark>,
) -> Vec<&'o FileRemark> {
    let texts = LazyCell::new(|| renderable.files().filter_map(text_of).collect::<Vec<_>>());
    let mut is_silenced_by_rule: HashMap<&str, bool> = HashMap::new();
    let mut kept = Vec::new();
    for old_form in old_forms {
        let rule = &old_form.remark.finding.rule;
        let is_silenced = *is_silenced_by_rule
            .entry(rule.as_str())
            .or_insert_with(|| texts.iter().any(|text| is_rule_silenced_in(text, rule)));
        if !is_silenced {
            kept.push(old_form);
        }
    }
    kept
}

/// `convert` cannot fix an old form that only shows in the output, so the user has to.
fn as_unfixable_error(old_form: &FileRemark) -> FileRemark {
    let mut error = old_form.clone();
    error.remark.finding = error.remark.finding.with_severity(Severity::Error);
    error.remark.fixable = false;
    error
}

/// The ids of the rules that already have an unfixable finding in the renderable's own files. The user has to act on
/// those anyway, so the same rule's findings in the output are not repeated.
struct ReportedRules<'r> {
    of_any_severity: HashSet<&'r str>,
    of_errors: HashSet<&'r str>,
}

impl<'r> ReportedRules<'r> {
    fn new(reported_remarks: &[&'r Remark]) -> Self {
        let mut of_any_severity = HashSet::new();
        let mut of_errors = HashSet::new();
        for &remark in reported_remarks.iter().filter(|remark| !remark.fixable) {
            of_any_severity.insert(remark.finding.rule.as_str());
            if remark.finding.is_error() {
                of_errors.insert(remark.finding.rule.as_str());
            }
        }
        Self { of_any_severity, of_errors }
    }

    /// Whether the finding would be a repeat. A reported warning does not cover an error.
    fn cover(&self, finding: &Finding) -> bool {
        let rules = if finding.is_error() { &self.of_errors } else { &self.of_any_severity };
        rules.contains(finding.rule.as_str())
    }
}

/// Warnings for edits that are written without proof: in a renderable that cannot be rendered, which the user has
/// accepted, or in a template that no values file turns on.
fn unproved_edit_warnings(verification: &Verification<'_>) -> Vec<FileRemark> {
    let renderable = verification.renderable;
    if verification.is_render_failure_accepted {
        let finding = NOT_PROVED.finding(
            Location::default(),
            "This source cannot be rendered here, so its edits are not proved.",
            "Render it yourself, and compare the result with the earlier one.",
        );
        return vec![FileRemark::at_top(&renderable.root_file, finding)];
    }
    if !renderable.is_helm_chart() {
        return Vec::new();
    }
    let mut warnings = Vec::new();
    for file in &verification.changed_files {
        if is_output_template(file) && !verification.rendered_templates.contains(file) {
            let finding = NOT_PROVED.finding(
                Location::default(),
                "No values file renders this template, so its edit is not proved.",
                "Run `check` with `--values` and a file that turns it on.",
            );
            warnings.push(FileRemark::at_top(file, finding));
        }
    }
    warnings
}

/// Whether the file is a chart's template with output of its own. A partial, whose name starts with `_`, has none.
fn is_output_template(file: &Path) -> bool {
    let is_partial = file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"_"));
    chart_of_template(file).is_some() && !is_partial
}
