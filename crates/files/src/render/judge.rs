//! Checks the planned edits by rendering, and applies the results to the files' outcomes. A source is a chart or a
//! kustomization, and its anchor is the file that defines it. A verdict is the result of rendering one source.

use std::collections::HashMap;
use std::path::Path;

use linode_migrate_core::documents::Remark;
use linode_migrate_core::documents::kustomize::Disk;
use linode_migrate_core::findings::registry::UNCHECKED_VALUE;
use rayon::prelude::*;

use super::chart::HelmOptions;
use super::held_back::{held_files, hold_back};
use super::new_remarks::{EditStatus, new_remarks, outcomes_of};
use super::source::{Edits, Source};
use super::verdict::{Prover, Verdict};
use crate::examine::{ExaminedFile, Goal, Outcome};
use crate::kustomize_disk::Repository;

/// The files that could be read, by real path.
type ExaminedFiles<'o> = HashMap<&'o Path, &'o mut ExaminedFile>;

/// Renders the sources that have edits or mention the rule pack's kinds. Adds the resulting findings to `outcomes`, and
/// removes the edits that are not proved.
pub fn judge(
    repository: &Repository<'_, '_>,
    helm: &HelmOptions,
    goal: Goal,
    sources: &[Source],
    outcomes: &mut Vec<Outcome>,
) {
    let edits = planned_edits(outcomes);
    let prover = Prover { repository, helm, edits: &edits };
    let verdicts: Vec<_> = sources.par_iter().filter_map(|source| prover.verdict_on(source)).collect();

    let mut examined_files = examined_by_path(outcomes);
    let causes_by_held_file = held_files(&verdicts);
    for (file, failed_source) in &causes_by_held_file {
        if let Some(examined) = examined_files.get_mut(*file) {
            hold_back(examined, &repository.name(&failed_source.anchor));
        }
    }

    let mut added_remarks = Vec::new();
    for verdict in &verdicts {
        update_files_of_source(verdict, &mut examined_files);
        let edit_status = if verdict.changed_files.is_empty() {
            EditStatus::NoEdits
        } else if verdict.changed_files.iter().any(|file| causes_by_held_file.contains_key(file.as_path())) {
            EditStatus::HeldBack
        } else {
            EditStatus::ToBeWritten
        };
        let known_remarks = remarks_in_files_of(verdict.source, &examined_files);
        added_remarks.extend(new_remarks(verdict, edit_status, goal, &known_remarks));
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

/// Marks the source's files as tied, so that they are written together, and drops the remarks that rendering settled.
fn update_files_of_source(verdict: &Verdict<'_>, examined_files: &mut ExaminedFiles<'_>) {
    for file in verdict.source.files() {
        let Some(examined) = examined_files.get_mut(file) else { continue };
        examined.is_tied = true;
        // The rendered values were checked, so `unchecked-value` no longer applies to this template.
        if verdict.rendered_templates.contains(file) {
            examined.remarks.retain(|located| located.remark.finding.rule != UNCHECKED_VALUE.id);
        }
    }
}

fn remarks_in_files_of<'e>(source: &Source, examined_files: &'e ExaminedFiles<'_>) -> Vec<&'e Remark> {
    let mut remarks = Vec::new();
    for file in source.files() {
        if let Some(examined) = examined_files.get(file) {
            remarks.extend(examined.remarks.iter().map(|located| &located.remark));
        }
    }
    remarks
}
