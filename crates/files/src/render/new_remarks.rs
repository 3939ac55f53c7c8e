//! Chooses what to report after a source (a chart or kustomization) has been rendered, beyond what its files showed by
//! themselves. An old form is a field or kind that needs conversion. A remark is a finding in a document.

use std::cell::LazyCell;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};

use linode_migrate_core::base::Location;
use linode_migrate_core::documents::kustomize::Disk;
use linode_migrate_core::documents::{PlacedRemark, Remark, names_rule};
use linode_migrate_core::findings::registry::NOT_PROVED;
use linode_migrate_core::findings::{Finding, Severity};
use linode_migrate_core::syntax::Lines;

use super::old_forms::FileRemark;
use super::source::{Source, text_of};
use super::verdict::Verdict;
use crate::chart_layout::chart_around;
use crate::examine::{ExaminedFile, Goal, LocatedRemark, Outcome};
use crate::input_file::InputFile;
use crate::kustomize_disk::Repository;

/// What becomes of the edits to a source's files.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum EditStatus {
    NoEdits,
    /// They are not written, because this source has failed, or one that it is tied to.
    HeldBack,
    ToBeWritten,
}

/// The remarks to add for one source: the old forms that only its output shows, its failure, and warnings for edits
/// without proof. `known_remarks` are those that its files have already.
pub fn new_remarks(
    verdict: &Verdict<'_>,
    edit_status: EditStatus,
    goal: Goal,
    known_remarks: &[&Remark],
) -> Vec<FileRemark> {
    let source = verdict.source;
    let is_written = edit_status == EditStatus::ToBeWritten;
    let old_forms = if is_written { &verdict.old_forms_after } else { &verdict.old_forms_before };
    let known_rules = KnownRules::new(known_remarks, goal, edit_status);

    let mut remarks = unreported_old_forms(source, old_forms, &known_rules);
    if let Some(failure) = &verdict.failure {
        remarks.push(FileRemark::at_top(&source.anchor, failure.clone()));
    }
    if is_written && !source.is_part_of_another {
        remarks.extend(unproved_edit_warnings(verdict));
    }
    remarks
}

/// The old forms that are neither known nor silenced, as unfixable errors: `convert` cannot fix an old form that only
/// shows in the output, so the user has to.
fn unreported_old_forms(
    source: &Source,
    old_forms: &[FileRemark],
    known_rules: &KnownRules<'_>,
) -> Vec<FileRemark> {
    // Rendering drops the ignore comments, so look for them in the source's files.
    let texts = LazyCell::new(|| source.files().filter_map(text_of).collect::<Vec<_>>());
    let mut is_silenced_by_rule: HashMap<&str, bool> = HashMap::new();

    let mut errors = Vec::new();
    for old_form in old_forms {
        let finding = &old_form.remark.finding;
        if !known_rules.is_new(finding) {
            continue;
        }
        let is_silenced = *is_silenced_by_rule
            .entry(finding.rule.as_str())
            .or_insert_with(|| texts.iter().any(|text| names_rule(text, &finding.rule)));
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

/// The rules with an unfixable finding in a source's own files. Their findings in the output are not repeated.
struct KnownRules<'r> {
    of_any_severity: HashSet<&'r str>,
    of_errors: HashSet<&'r str>,
    /// The output was rendered without edits that `convert` would make. Those may fix the warnings, so only errors
    /// count as new.
    has_pending_edits: bool,
}

impl<'r> KnownRules<'r> {
    fn new(known_remarks: &[&'r Remark], goal: Goal, edit_status: EditStatus) -> Self {
        let mut of_any_severity = HashSet::new();
        let mut of_errors = HashSet::new();
        for &remark in known_remarks {
            if remark.fixable {
                continue;
            }
            of_any_severity.insert(remark.finding.rule.as_str());
            if remark.finding.is_error() {
                of_errors.insert(remark.finding.rule.as_str());
            }
        }
        // `check` plans no edits, so there each fixable remark stands for an edit that is not made.
        let is_check_with_fixes = goal == Goal::Findings && known_remarks.iter().any(|remark| remark.fixable);
        let has_pending_edits = edit_status == EditStatus::HeldBack || is_check_with_fixes;
        Self { of_any_severity, of_errors, has_pending_edits }
    }

    fn is_new(&self, finding: &Finding) -> bool {
        let rule = finding.rule.as_str();
        if finding.is_error() {
            !self.of_errors.contains(rule)
        } else {
            !self.has_pending_edits && !self.of_any_severity.contains(rule)
        }
    }
}

/// Warnings for edits that are written without proof: in a source that cannot be rendered, which the user has accepted,
/// or in a template that no values file turns on.
fn unproved_edit_warnings(verdict: &Verdict<'_>) -> Vec<FileRemark> {
    let source = verdict.source;
    if verdict.is_waived {
        let finding = NOT_PROVED.finding(
            Location::default(),
            "This source cannot be rendered here, so its edits are not proved.",
            "Render it yourself, and compare the result with the earlier one.",
        );
        return vec![FileRemark::at_top(&source.anchor, finding)];
    }
    if !source.takes_values() {
        return Vec::new();
    }
    let mut warnings = Vec::new();
    for file in &verdict.changed_files {
        if is_output_template(file) && !verdict.rendered_templates.contains(file) {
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
    chart_around(file).is_some() && !is_partial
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
            .unwrap_or_else(|| InputFile::outside(repository.name(&file), &file));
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
