//! Checks the planned edits by rendering each renderable (a Helm chart or a kustomization), and updates the outcomes of
//! the files accordingly. An outcome holds one file's planned edit and its findings (`Remark`s).

use std::collections::HashMap;
use std::path::Path;

use linode_migrate_core::documents::Remark;
use linode_migrate_core::documents::kustomize::Disk;
use linode_migrate_core::findings::registry::UNCHECKED_VALUE;
use rayon::prelude::*;

use super::chart::HelmOptions;
use super::file_remark::outcomes_of;
use super::held_back::{files_to_hold_back, hold_back};
use super::new_remarks::{EditStatus, new_remarks};
use super::renderable::{Edits, Renderable};
use super::verify_one::{Verification, Verifier};
use crate::kustomize_disk::Repository;
use crate::outcome::{ExaminedFile, Goal, Outcome};

/// The files that could be read, by real path.
type ExaminedFiles<'o> = HashMap<&'o Path, &'o mut ExaminedFile>;

/// 1. Renders each renderable that has edits or mentions the rule pack's kinds, before and after its edits.
/// 2. Drops the edits of each one that fails, and of those that share an edited file with it.
/// 3. Adds to `outcomes` the findings that only rendering has shown.
pub fn verify_and_drop_failed_edits(
    repository: &Repository<'_, '_>,
    helm: &HelmOptions,
    goal: Goal,
    renderables: &[Renderable],
    outcomes: &mut Vec<Outcome>,
) {
    let edits = planned_edits(outcomes);
    let verifier = Verifier { repository, helm, edits: &edits };
    let verifications: Vec<_> =
        renderables.par_iter().filter_map(|renderable| verifier.verify(renderable)).collect();

    let mut examined_files = examined_by_path(outcomes);
    let failure_by_dropped_file = files_to_hold_back(&verifications);
    for (file, failed_renderable) in &failure_by_dropped_file {
        if let Some(examined) = examined_files.get_mut(*file) {
            hold_back(examined, &repository.name(&failed_renderable.root_file));
        }
    }

    let mut added_remarks = Vec::new();
    for verification in &verifications {
        mark_written_in_group(verification.renderable, &mut examined_files);
        drop_findings_that_rendering_settled(verification, &mut examined_files);
        let edit_status = edit_status(verification, &failure_by_dropped_file);
        let reported_remarks = remarks_in_files_of(verification.renderable, &examined_files);
        added_remarks.extend(new_remarks(verification, edit_status, goal, &reported_remarks));
    }
    outcomes.extend(outcomes_of(repository, added_remarks));
}

fn planned_edits(outcomes: &[Outcome]) -> Edits<'_> {
    let mut edits = Edits::new();
    for outcome in outcomes {
        if let Some(rewrite) = outcome.rewrite() {
            edits.insert(outcome.input_file.real_path(), rewrite.new.as_str());
        }
    }
    edits
}

fn examined_by_path(outcomes: &mut [Outcome]) -> ExaminedFiles<'_> {
    let mut examined_files = HashMap::new();
    for Outcome { input_file, result } in outcomes {
        if let Ok(examined) = result {
            examined_files.insert(input_file.real_path(), examined);
        }
    }
    examined_files
}

fn edit_status(
    verification: &Verification<'_>,
    failure_by_dropped_file: &HashMap<&Path, &Renderable>,
) -> EditStatus {
    let changed_files = &verification.changed_files;
    if changed_files.is_empty() {
        EditStatus::NoEdits
    } else if changed_files.iter().any(|file| failure_by_dropped_file.contains_key(file.as_path())) {
        EditStatus::HeldBack
    } else {
        EditStatus::ToBeWritten
    }
}

/// Has the renderable's files written together, so that it does not end up half converted.
fn mark_written_in_group(renderable: &Renderable, examined_files: &mut ExaminedFiles<'_>) {
    for file in renderable.files() {
        if let Some(examined) = examined_files.get_mut(file) {
            examined.is_written_in_group = true;
        }
    }
}

/// An `unchecked-value` finding says that a value is known only after rendering. In a template that has produced
/// output, that value has now been checked.
fn drop_findings_that_rendering_settled(
    verification: &Verification<'_>,
    examined_files: &mut ExaminedFiles<'_>,
) {
    for template in &verification.rendered_templates {
        if let Some(examined) = examined_files.get_mut(template.as_path()) {
            examined.remarks.retain(|located| located.remark.finding.rule != UNCHECKED_VALUE.id);
        }
    }
}

fn remarks_in_files_of<'e>(
    renderable: &Renderable,
    examined_files: &'e ExaminedFiles<'_>,
) -> Vec<&'e Remark> {
    let mut remarks = Vec::new();
    for file in renderable.files() {
        if let Some(examined) = examined_files.get(file) {
            remarks.extend(examined.remarks.iter().map(|located| &located.remark));
        }
    }
    remarks
}
