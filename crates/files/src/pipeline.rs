//! Runs `check` or `convert` over all inputs (the paths on the command line), in memory. Writes nothing.
//!
//! 1. Convert each file alone, in parallel, with the rules of the rule pack.
//! 2. Convert Kustomize resources again, together with the patches that apply to them, since both must change in step.
//! 3. Plan each chart's `_linode-migrate.tpl`, which defines the named templates that its converted templates call.
//! 4. Render the charts and kustomizations, and drop the edits that change the rendered output wrongly.
//!
//! `convert` without `--write` or `--diff` only prints YAML, and skips steps 3 and 4. An `Outcome` holds one file's
//! findings and its new text.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use linode_migrate_core::documents::kustomize::{self, PlannedFile};
use linode_migrate_core::documents::{Context, mentions, overlay};
use rayon::prelude::*;

use super::chart_helpers::plan_helpers_files;
use super::chart_layout::{CHART_FILE, chart_of_template};
use super::examine::FileText;
use super::first_pass::{BuildFiles, FirstPass, convert_each_file, locked};
use super::input_file::{InputFile, Language};
use super::inputs::Inputs;
use super::kustomize_disk::Repository;
use super::outcome::{ExaminedFile, Goal, Outcome};
use super::render::{self, HelmOptions};
use super::skipped::Skipped;

pub struct ExaminedInputs {
    /// How many files were examined.
    pub file_count: usize,
    pub skipped: Skipped,
    /// In the order of the inputs, and by name within each.
    pub outcomes: Vec<Outcome>,
}

pub fn examine_inputs(
    context: &Context<'_>,
    inputs: &Inputs,
    helm: &HelmOptions,
    goal: Goal,
) -> ExaminedInputs {
    // Step 1.
    let FirstPass { mut outcomes, file_count, skipped, mut build_files, needs_kustomize_step, stdin } =
        convert_each_file(context, inputs, goal);
    let repository = Repository { context, inputs, stdin };

    // Step 2. Its outcomes replace those that step 1 gave for the same files.
    if needs_kustomize_step {
        add_build_files_outside_inputs(&repository, &mut build_files);
        let tree_outcomes = convert_kustomize_trees(&repository, goal, &build_files, &outcomes);
        outcomes.retain(|outcome| !tree_outcomes.contains_key(outcome.input_file.real_path()));
        outcomes.extend(tree_outcomes.into_values());
    }

    // Steps 3 and 4.
    if goal != Goal::PrintYaml {
        outcomes.extend(plan_helpers_files(&outcomes));
        let files = files_to_render(inputs, goal, build_files, &outcomes);
        let renderables = render::find_renderables(&repository, files);
        render::verify_and_drop_failed_edits(&repository, helm, goal, &renderables, &mut outcomes);
    }

    outcomes.par_sort_by_cached_key(|outcome| {
        let real = outcome.input_file.real_path();
        (inputs.input_index(real), sort_key(real))
    });
    ExaminedInputs { file_count, skipped, outcomes }
}

/// Searches the rest of the repository, since a chart or kustomization there can use an input file.
fn add_build_files_outside_inputs(repository: &Repository<'_, '_>, build_files: &mut BuildFiles) {
    let build_files = Mutex::new(build_files);
    let is_yaml = |input_file: &InputFile| input_file.language() == Language::Yaml;
    repository.inputs.files_outside_inputs().par_bridge().filter(is_yaml).for_each(|input_file| {
        let path = input_file.real_path();
        if render::is_root_file(path) {
            locked(&build_files).root_files.push(path.to_owned());
        }
        if repository.text(path).is_some_and(|text| overlay::may_have_kustomize_settings(path, &text)) {
            locked(&build_files).with_kustomize_settings.push(path.to_owned());
        }
    });
}

/// Converts resources together with the patches that apply to them. Returns outcomes by canonical path.
fn convert_kustomize_trees(
    repository: &Repository<'_, '_>,
    goal: Goal,
    build_files: &BuildFiles,
    first_outcomes: &[Outcome],
) -> BTreeMap<PathBuf, Outcome> {
    let mut settings_files = build_files.with_kustomize_settings.clone();
    settings_files.sort();
    settings_files.dedup();
    let mut fixable_files: Vec<_> = first_outcomes
        .iter()
        .filter(|outcome| outcome.result.as_ref().is_ok_and(ExaminedFile::has_fixable_remark))
        .map(|outcome| outcome.input_file.real_path())
        .collect();
    fixable_files.sort_by_key(|path| path.as_os_str());

    let mut tree_outcomes = BTreeMap::new();
    for planned in kustomize::plan(repository.context, repository, &settings_files, &fixable_files) {
        if let Some(outcome) = outcome_of_planned_file(repository, goal, &planned) {
            tree_outcomes.insert(planned.file, outcome);
        }
    }
    tree_outcomes
}

/// Turns the converted documents of one file in a Kustomize tree into its new text and findings. None if the file is
/// not among the inputs, or cannot be read.
fn outcome_of_planned_file(
    repository: &Repository<'_, '_>,
    goal: Goal,
    PlannedFile { file: path, parsed, draft }: &PlannedFile,
) -> Option<Outcome> {
    let context = repository.context;
    let input_file = repository.inputs.input_file_of(path)?;
    let raw_text = repository.text(path)?;
    let file = FileText { context, goal, input_file: &input_file, raw_text: &raw_text };
    let has_no_findings = draft.remarks.iter().all(Vec::is_empty);
    let is_unrelated = has_no_findings && !mentions::may_need_conversion(context.pack, &raw_text);
    let result = if is_unrelated { file.pass_through() } else { file.apply_draft(parsed, draft) };
    // A resource that is written without its patches, or the reverse, would no longer match them.
    let result = result.map(|examined| ExaminedFile { is_written_in_group: true, ..examined });
    Some(Outcome { input_file, result })
}

fn files_to_render(
    inputs: &Inputs,
    goal: Goal,
    build_files: BuildFiles,
    outcomes: &[Outcome],
) -> Vec<PathBuf> {
    // Standard input has no absolute path, and cannot be rendered.
    let settings_files = build_files.with_kustomize_settings.into_iter().filter(|path| path.is_absolute());
    let changed_charts = outcomes
        .iter()
        .filter(|outcome| outcome.rewrite().is_some())
        .filter_map(|outcome| chart_of_template(outcome.input_file.real_path()))
        .map(|chart| chart.join(CHART_FILE));
    let files = build_files.root_files.into_iter().chain(settings_files).chain(changed_charts);
    // `check` has no edits to verify, so it renders only what is among its inputs.
    files.filter(|file| goal != Goal::ReportOnly || inputs.input_file_of(file).is_some()).collect()
}

/// The path's bytes, with the lowest byte in place of `/`, so that paths sort component by component.
fn sort_key(path: &Path) -> Vec<u8> {
    path.as_os_str().as_encoded_bytes().iter().map(|&byte| if byte == b'/' { 0 } else { byte }).collect()
}
