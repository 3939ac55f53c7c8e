//! Chooses which findings to add after a renderable (a Helm chart or a kustomization) has been rendered. Its files have
//! already been checked one by one, and what that reported must not be repeated.
//!
//! An old form is a field or kind that needs conversion. A `Remark` wraps a finding, which has a rule id and a
//! severity. It is "fixable" if `convert --write` makes the change. An edit is "proved" if rendering has shown it to be
//! correct.

use std::cell::LazyCell;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};

use linode_migrate_core::base::Location;
use linode_migrate_core::documents::kustomize::Disk;
use linode_migrate_core::documents::{PlacedRemark, Remark, is_rule_silenced_in};
use linode_migrate_core::findings::registry::NOT_PROVED;
use linode_migrate_core::findings::{Finding, Severity};
use linode_migrate_core::syntax::Lines;

use super::old_forms::FileRemark;
use super::renderable::{Renderable, text_of};
use super::verify_one::Verification;
use crate::chart_layout::chart_of_template;
use crate::examine::{ExaminedFile, Goal, LocatedRemark, Outcome};
use crate::input_file::InputFile;
use crate::kustomize_disk::Repository;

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
    let reported_rules = ReportedRules::new(reported_remarks, goal, edit_status);

    let mut remarks = unreported_old_forms(renderable, old_forms, &reported_rules);
    if let Some(failure) = &verification.failure {
        remarks.push(FileRemark::at_top(&renderable.root_file, failure.clone()));
    }
    if will_be_written && !renderable.is_base_or_subchart {
        remarks.extend(unproved_edit_warnings(verification));
    }
    remarks
}

/// The old forms that are neither known nor silenced, as unfixable errors: `convert` cannot fix an old form that only
/// shows in the output, so the user has to.
fn unreported_old_forms(
    renderable: &Renderable,
    old_forms: &[FileRemark],
    reported_rules: &ReportedRules<'_>,
) -> Vec<FileRemark> {
    // A `# linode-migrate/ignore` comment silences a rule. Rendering can drop comments, so look for them in the
    // renderable's files.
    let texts = LazyCell::new(|| renderable.files().filter_map(text_of).collect::<Vec<_>>());
    let mut is_silenced_by_rule: HashMap<&str, bool> = HashMap::new();

    let mut errors = Vec::new();
    for old_form in old_forms {
        let finding = &old_form.remark.finding;
        if !reported_rules.should_report(finding) {
            continue;
        }
        let is_silenced = *is_silenced_by_rule
            .entry(finding.rule.as_str())
            .or_insert_with(|| texts.iter().any(|text| is_rule_silenced_in(text, &finding.rule)));
        if is_silenced {
            continue;
        }
        let mut error = old_form.clone();
        error.remark.finding = error.remark.finding.with_severity(Severity::Error);
        error.remark.fixable = false;
        errors.push(error);
    }
    errors
}

/// The ids of the rules that already have an unfixable finding in the renderable's own files. The user has to act on
/// those anyway, so the same rule's findings in the output are not repeated.
struct ReportedRules<'r> {
    of_any_severity: HashSet<&'r str>,
    of_errors: HashSet<&'r str>,
    /// The output was rendered without edits that `convert` would make. Those may fix the warnings, so only errors
    /// count as new.
    has_pending_edits: bool,
}

impl<'r> ReportedRules<'r> {
    fn new(reported_remarks: &[&'r Remark], goal: Goal, edit_status: EditStatus) -> Self {
        let mut of_any_severity = HashSet::new();
        let mut of_errors = HashSet::new();
        for &remark in reported_remarks {
            if remark.fixable {
                continue;
            }
            of_any_severity.insert(remark.finding.rule.as_str());
            if remark.finding.is_error() {
                of_errors.insert(remark.finding.rule.as_str());
            }
        }
        // `check` plans no edits, so there each fixable remark stands for an edit that is not made.
        let is_check_with_fixes =
            goal == Goal::ReportOnly && reported_remarks.iter().any(|remark| remark.fixable);
        let has_pending_edits = edit_status == EditStatus::HeldBack || is_check_with_fixes;
        Self { of_any_severity, of_errors, has_pending_edits }
    }

    /// Whether to report a finding from the rendered output. An earlier warning does not suppress an error.
    fn should_report(&self, finding: &Finding) -> bool {
        let rule = finding.rule.as_str();
        if finding.is_error() {
            !self.of_errors.contains(rule)
        } else {
            !self.has_pending_edits && !self.of_any_severity.contains(rule)
        }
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

/// Groups the remarks into one outcome for each file.
pub fn outcomes_of(repository: &Repository<'_, '_>, remarks: Vec<FileRemark>) -> Vec<Outcome> {
    let mut remarks_by_file: BTreeMap<PathBuf, Vec<PlacedRemark>> = BTreeMap::new();
    for FileRemark { file, range, remark } in remarks {
        remarks_by_file.entry(file).or_default().push(PlacedRemark { remark, range });
    }

    let mut outcomes = Vec::new();
    for (file, remarks_in_file) in remarks_by_file {
        let examined = ExaminedFile {
            remarks: distinct_with_excerpts(&file, remarks_in_file),
            ..ExaminedFile::default()
        };
        let input_file = repository
            .inputs
            .input_file_of(&file)
            .unwrap_or_else(|| InputFile::outside_inputs(repository.name(&file), &file));
        outcomes.push(Outcome { input_file, result: Ok(examined) });
    }
    outcomes
}

/// Adds an excerpt of the file to each remark, and drops duplicates: several values files can give the same finding.
fn distinct_with_excerpts(file: &Path, remarks: Vec<PlacedRemark>) -> Vec<LocatedRemark> {
    let text = text_of(file).unwrap_or_default();
    let lines = Lines::of(&text);
    let mut seen_keys = HashSet::new();
    let mut located_remarks = Vec::new();
    for PlacedRemark { remark, range } in remarks {
        // The message is no part of the key, because it names the values files.
        let Finding { rule, path, fix, .. } = &remark.finding;
        let is_first = seen_keys.insert((range.start, rule.clone(), path.clone(), fix.clone()));
        if is_first {
            located_remarks.push(LocatedRemark { excerpt: lines.excerpt(&range), remark });
        }
    }
    located_remarks
}
