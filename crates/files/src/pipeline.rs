//! Runs `check` or `convert` over all inputs (the paths on the command line), in memory. Writes nothing.
//!
//! 1. Convert each file alone, in parallel, with the rules of the rule pack.
//! 2. Convert Kustomize resources again, together with the patches that apply to them, since both must change in step.
//! 3. Plan each chart's `_linode-migrate.tpl`, which defines the named templates that its converted templates call.
//! 4. Render the charts and kustomizations, and drop the edits that change the rendered output wrongly.
//!
//! `convert` without `--write` or `--diff` only prints YAML, and skips steps 3 and 4. A finding (`Remark` in the code)
//! is one reported problem or change.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use linode_migrate_core::documents::kustomize::{self, PlannedFile};
use linode_migrate_core::documents::template::Helpers;
use linode_migrate_core::documents::{Context, mentions, overlay};
use linode_migrate_core::syntax::Unreadable;
use rayon::prelude::*;

use super::chart_layout::{CHART_FILE, chart_of_template, helpers_path};
use super::examine::{self, ExaminedFile, FileText, Goal, Outcome, Rewrite};
use super::input_file::{Content, InputFile, Language, shown_name};
use super::inputs::{Inputs, OnSkip};
use super::kustomize_disk::Repository;
use super::render::{self, HelmOptions};
use super::skipped::{Reason, Skipped};

pub struct ExaminedInputs {
    /// How many files were examined.
    pub file_count: usize,
    pub skipped: Skipped,
    /// In the order of the inputs, and by name within each.
    pub outcomes: Vec<Outcome>,
}

/// What the threads of step 1 collect for the later steps.
struct SharedState<'n, 'a> {
    context: &'n Context<'a>,
    goal: Goal,
    file_count: AtomicUsize,
    skipped: Arc<Mutex<Skipped>>,
    /// The files that may have Kustomize patches, or similar settings such as `replacements` or `components`:
    /// kustomization files, but also Flux Kustomizations and Argo CD Applications.
    patch_files: Mutex<Vec<PathBuf>>,
    /// The root file of each chart and kustomization: `Chart.yaml` or `kustomization.yaml`.
    root_files: Mutex<Vec<PathBuf>>,
    /// Whether any input file may hold or patch an object of the pack's kinds. If not, step 2 is skipped.
    needs_kustomize_step: AtomicBool,
    /// The text of standard input, if it may have patches. Step 2 needs it, and it cannot be read twice.
    stdin: Mutex<Option<String>>,
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs the four steps above.
pub fn examine_inputs(
    context: &Context<'_>,
    inputs: &Inputs,
    helm: &HelmOptions,
    goal: Goal,
) -> ExaminedInputs {
    let state = SharedState::new(context, goal);
    let mut outcomes = state.convert_each_file(inputs);

    let repository = Repository { context, inputs, stdin: locked(&state.stdin).take() };
    if state.needs_kustomize_step.load(Relaxed) {
        state.record_files_outside_inputs(&repository);
        let tree_outcomes = state.convert_kustomize_trees(&repository, &outcomes);
        // These replace the outcomes that step 1 gave for the same files.
        outcomes.retain(|outcome| !tree_outcomes.contains_key(outcome.input_file.real_path()));
        outcomes.extend(tree_outcomes.into_values());
    }

    if goal != Goal::PrintYaml {
        outcomes.extend(plan_helpers_files(&outcomes));
        let root_files = state.take_root_files_to_render(inputs, &outcomes);
        let renderables = render::find_renderables(&repository, root_files);
        render::verify_and_drop_failed_edits(&repository, helm, goal, &renderables, &mut outcomes);
    }

    outcomes.par_sort_by_cached_key(|outcome| {
        let real = outcome.input_file.real_path();
        (inputs.input_index(real), sort_key(real))
    });
    let skipped = std::mem::take(&mut *locked(&state.skipped));
    ExaminedInputs { file_count: state.file_count.into_inner(), skipped, outcomes }
}

/// The path's bytes, with the lowest byte in place of `/`, so that paths sort component by component.
fn sort_key(path: &Path) -> Vec<u8> {
    path.as_os_str().as_encoded_bytes().iter().map(|&byte| if byte == b'/' { 0 } else { byte }).collect()
}

/// The named templates that one chart's rewritten templates call.
struct ChartHelpers<'o> {
    /// The chart's directory as the user wrote it.
    given_directory: &'o Path,
    helpers: Helpers,
}

/// Step 3: for each chart, an outcome that adds the needed named templates to its `_linode-migrate.tpl`.
fn plan_helpers_files(outcomes: &[Outcome]) -> Vec<Outcome> {
    let mut rewritten: Vec<_> = outcomes.iter().filter(|outcome| outcome.rewrite().is_some()).collect();
    rewritten.sort_by_key(|outcome| outcome.input_file.real_path());

    let mut by_chart: BTreeMap<&Path, ChartHelpers<'_>> = BTreeMap::new();
    for Outcome { input_file, result } in rewritten {
        if let Ok(examined) = result
            && !examined.helpers.is_empty()
            && let Some(real_directory) = chart_of_template(input_file.real_path())
        {
            let given_directory =
                input_file.given_path().and_then(chart_of_template).unwrap_or(real_directory);
            let chart = by_chart
                .entry(real_directory)
                .or_insert_with(|| ChartHelpers { given_directory, helpers: Helpers::default() });
            chart.helpers.extend(examined.helpers.clone());
        }
    }

    let mut helper_outcomes = Vec::new();
    for (real_directory, ChartHelpers { given_directory, helpers }) in by_chart {
        let input_file =
            InputFile::outside_inputs(helpers_path(given_directory), &helpers_path(real_directory));
        let result = with_helpers_appended(&input_file, &helpers);
        helper_outcomes.push(Outcome { input_file, result });
    }
    helper_outcomes
}

/// Plans the edit that adds the missing `helpers` to a chart's helpers file, which may not exist yet.
fn with_helpers_appended(helpers_file: &InputFile, helpers: &Helpers) -> Result<ExaminedFile, Unreadable> {
    let old = if helpers_file.real_path().exists() { Some(helpers_file.read()?) } else { None };
    let new = helpers.appended_to(old.as_deref().unwrap_or_default());
    let rewrite = if old.as_ref() == Some(&new) { None } else { Some(Rewrite { old, new }) };
    Ok(ExaminedFile { rewrite, is_written_in_group: true, ..ExaminedFile::default() })
}

impl<'n, 'a> SharedState<'n, 'a> {
    fn new(context: &'n Context<'a>, goal: Goal) -> Self {
        Self {
            context,
            goal,
            file_count: AtomicUsize::default(),
            skipped: Arc::default(),
            patch_files: Mutex::default(),
            root_files: Mutex::default(),
            needs_kustomize_step: AtomicBool::default(),
            stdin: Mutex::default(),
        }
    }

    /// Step 1. Returns the outcomes with something to report or print.
    fn convert_each_file(&self, inputs: &Inputs) -> Vec<Outcome> {
        let skipped = Arc::clone(&self.skipped);
        let on_skip: OnSkip = Arc::new(move |reason, given| locked(&skipped).add(reason, shown_name(given)));
        inputs
            .files(&on_skip)
            .par_bridge()
            .filter_map(|input_file| self.convert_and_count(input_file))
            .collect()
    }

    /// Converts one file, and counts it as examined or skipped. Returns None if there is nothing to report or print.
    fn convert_and_count(&self, input_file: InputFile) -> Option<Outcome> {
        let result = self.read_and_convert(&input_file);
        let skip_reason = result.as_ref().ok().and_then(|examined| examined.skipped);
        if let Some(reason) = skip_reason {
            locked(&self.skipped).add(reason, input_file.name());
        }
        // A `NotYaml` file counts as both: it was examined, and only its printing is skipped.
        if matches!(skip_reason, None | Some(Reason::NotYaml)) {
            self.file_count.fetch_add(1, Relaxed);
        }
        let is_clean = result
            .as_ref()
            .is_ok_and(|examined| examined.remarks.is_empty() && examined.stdout_text.is_none());
        if is_clean { None } else { Some(Outcome { input_file, result }) }
    }

    fn read_and_convert(&self, input_file: &InputFile) -> Result<ExaminedFile, Unreadable> {
        let pack = self.context.pack;
        let skips_backups = examine::skips_backups_and_reports(self.goal, input_file);
        match input_file.content(skips_backups, |text| mentions::may_need_conversion(pack, text))? {
            Content::Text(raw_text) => self.record_and_convert(input_file, &raw_text),
            Content::Skipped(reason) => Ok(ExaminedFile { skipped: Some(reason), ..ExaminedFile::default() }),
            Content::UnreadableButIrrelevant(problem) => {
                // Printed YAML must include every manifest, or `kubectl apply --prune` would delete the missing
                // objects. So there an unreadable manifest is an error, even if it needs no conversion.
                let must_be_printed = self.goal == Goal::PrintYaml && input_file.language() == Language::Yaml;
                if must_be_printed { Err(problem) } else { Ok(ExaminedFile::default()) }
            }
        }
    }

    /// Notes what the later steps need to know about one file. Then converts it, if it can have a finding.
    fn record_and_convert(&self, input_file: &InputFile, raw_text: &str) -> Result<ExaminedFile, Unreadable> {
        let pack = self.context.pack;
        let path = input_file.real_path();
        if render::is_root_file(path) {
            locked(&self.root_files).push(path.to_owned());
        }
        let has_patches =
            input_file.language() == Language::Yaml && overlay::may_have_kustomize_settings(path, raw_text);
        if has_patches {
            locked(&self.patch_files).push(path.to_owned());
            if input_file.is_stdin() {
                *locked(&self.stdin) = Some(raw_text.to_owned());
            }
        }

        // The tests below are text searches, which spare most files from being parsed. A patch needs a test of its own,
        // because it can target one of the pack's kinds without naming its API group.
        let patches_pack_kinds = || has_patches && overlay::may_affect_pack_kinds(pack, raw_text);
        let is_kustomization = has_patches && overlay::has_kustomization_name(path);
        let can_have_findings =
            mentions::may_need_conversion(pack, raw_text) || (is_kustomization && patches_pack_kinds());

        // Step 2 also covers files that give no finding alone, such as a patch file that sets `forProvider` fields.
        // Once one file has set the flag, the others skip the search.
        let matters_to_kustomize =
            || can_have_findings || mentions::may_have_resource_section(raw_text) || patches_pack_kinds();
        if !self.needs_kustomize_step.load(Relaxed) && matters_to_kustomize() {
            self.needs_kustomize_step.store(true, Relaxed);
        }

        let file = FileText { context: self.context, goal: self.goal, input_file, raw_text };
        if can_have_findings { file.convert() } else { file.pass_through() }
    }

    /// Records the root files and patch files in the rest of the repository, since they can use an input file.
    fn record_files_outside_inputs(&self, repository: &Repository<'_, '_>) {
        let is_yaml = |input_file: &InputFile| input_file.language() == Language::Yaml;
        repository.inputs.files_outside_inputs().par_bridge().filter(is_yaml).for_each(|input_file| {
            let path = input_file.real_path();
            if render::is_root_file(path) {
                locked(&self.root_files).push(path.to_owned());
            }
            if repository.text(path).is_some_and(|text| overlay::may_have_kustomize_settings(path, &text)) {
                locked(&self.patch_files).push(path.to_owned());
            }
        });
    }

    /// Step 2: converts resources together with the patches that apply to them. Returns outcomes by canonical path.
    fn convert_kustomize_trees(
        &self,
        repository: &Repository<'_, '_>,
        outcomes: &[Outcome],
    ) -> BTreeMap<PathBuf, Outcome> {
        let mut patch_files = locked(&self.patch_files).clone();
        patch_files.sort();
        patch_files.dedup();
        let mut files_with_old_forms: Vec<_> = outcomes
            .iter()
            .filter(|outcome| outcome.result.as_ref().is_ok_and(ExaminedFile::has_fixable_remark))
            .map(|outcome| outcome.input_file.real_path())
            .collect();
        files_with_old_forms.sort_by_key(|path| path.as_os_str());

        let planned_files = kustomize::plan(self.context, repository, &patch_files, &files_with_old_forms);
        let mut tree_outcomes = BTreeMap::new();
        for PlannedFile { file: path, parsed, draft } in planned_files {
            let Some(input_file) = repository.inputs.input_file_of(&path) else { continue };
            let Some(raw_text) = repository.text(&path) else { continue };
            let file = FileText {
                context: self.context,
                goal: self.goal,
                input_file: &input_file,
                raw_text: &raw_text,
            };
            let is_unrelated = draft.remarks.iter().all(Vec::is_empty)
                && !mentions::may_need_conversion(self.context.pack, &raw_text);
            let mut result =
                if is_unrelated { file.pass_through() } else { file.result_from_draft(&parsed, &draft) };
            // A resource that is written without its patches, or the reverse, would no longer match them.
            if let Ok(examined) = &mut result {
                examined.is_written_in_group = true;
            }
            tree_outcomes.insert(path, Outcome { input_file, result });
        }
        tree_outcomes
    }

    /// The files that may define something to render: the recorded root files and patch files, and the `Chart.yaml` of
    /// each changed template.
    fn take_root_files_to_render(&self, inputs: &Inputs, outcomes: &[Outcome]) -> Vec<PathBuf> {
        let mut root_files = std::mem::take(&mut *locked(&self.root_files));
        // Standard input has no absolute path, and cannot be rendered.
        root_files.extend(locked(&self.patch_files).drain(..).filter(|path| path.is_absolute()));
        for outcome in outcomes {
            if outcome.rewrite().is_some()
                && let Some(chart) = chart_of_template(outcome.input_file.real_path())
            {
                root_files.push(chart.join(CHART_FILE));
            }
        }
        // `check` has no edits to verify, so it renders only what is among its inputs.
        if self.goal == Goal::ReportOnly {
            root_files.retain(|root_file| inputs.input_file_of(root_file).is_some());
        }
        root_files
    }
}
