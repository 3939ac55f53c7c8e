//! Runs `check` or `convert` over all inputs, in memory, and keeps the files with findings or output. An overlay is a
//! file with Kustomize settings that can change a kind or a field. An anchor is a file that defines something to
//! render, such as `Chart.yaml`. The pack is the set of conversion rules.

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

use super::chart_layout::{CHART_FILE, chart_around, helpers_of};
use super::examine::{self, ExaminedFile, FileText, Goal, Outcome, Rewrite};
use super::input_file::{Content, InputFile, Language, shown_name};
use super::inputs::{Inputs, OnSkip};
use super::kustomize_disk::Repository;
use super::render::{self, HelmOptions};
use super::skipped::{Reason, Skipped};

pub struct Survey {
    /// How many files were examined.
    pub file_count: usize,
    pub skipped: Skipped,
    /// In the order of the inputs, and by name within each.
    pub outcomes: Vec<Outcome>,
}

/// The state shared by the threads that examine single files.
struct SharedState<'n, 'a> {
    context: &'n Context<'a>,
    goal: Goal,
    file_count: AtomicUsize,
    skipped: Arc<Mutex<Skipped>>,
    /// The overlays found so far.
    overlays: Mutex<Vec<PathBuf>>,
    /// Every `Chart.yaml` and kustomization file.
    anchors: Mutex<Vec<PathBuf>>,
    /// Whether any input file may hold or patch an object of the pack's kinds. If not, Kustomize planning is skipped.
    needs_trees: AtomicBool,
    /// The text of standard input, if it is an overlay.
    stdin: Mutex<Option<String>>,
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Examines each file alone, in parallel. Then converts the files of each Kustomize tree together. Last, unless the
/// goal is a stream, renders the charts and kustomizations and drops the edits that fail verification.
pub fn survey(context: &Context<'_>, inputs: &Inputs, helm: &HelmOptions, goal: Goal) -> Survey {
    let state = SharedState::new(context, goal);
    let mut outcomes = state.examine_each(inputs);

    let repository = Repository { context, inputs, stdin: locked(&state.stdin).take() };
    if state.needs_trees.load(Relaxed) {
        state.look_outside_inputs(&repository);
        let tree_outcomes = state.plan_trees(&repository, &outcomes);
        outcomes.retain(|outcome| !tree_outcomes.contains_key(outcome.input_file.real_path()));
        outcomes.extend(tree_outcomes.into_values());
    }

    if goal != Goal::Stream {
        outcomes.extend(helper_files(&outcomes));
        let anchors = state.take_anchors_to_render(inputs, &outcomes);
        let sources = render::find_sources(&repository, anchors);
        render::judge(&repository, helm, goal, &sources, &mut outcomes);
    }

    outcomes.par_sort_by_cached_key(|outcome| {
        let real = outcome.input_file.real_path();
        (inputs.input_index(real), sort_key(real))
    });
    let skipped = std::mem::take(&mut *locked(&state.skipped));
    Survey { file_count: state.file_count.into_inner(), skipped, outcomes }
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

/// For each chart, an outcome for `_linode-migrate.tpl`, with the named templates that its rewritten templates call.
fn helper_files(outcomes: &[Outcome]) -> Vec<Outcome> {
    let mut rewritten: Vec<_> = outcomes.iter().filter(|outcome| outcome.rewrite().is_some()).collect();
    rewritten.sort_by_key(|outcome| outcome.input_file.real_path());

    let mut by_chart: BTreeMap<&Path, ChartHelpers<'_>> = BTreeMap::new();
    for Outcome { input_file, result } in rewritten {
        if let Ok(examined) = result
            && !examined.helpers.is_empty()
            && let Some(real_directory) = chart_around(input_file.real_path())
        {
            let given_directory = input_file.given_path().and_then(chart_around).unwrap_or(real_directory);
            let chart = by_chart
                .entry(real_directory)
                .or_insert_with(|| ChartHelpers { given_directory, helpers: Helpers::default() });
            chart.helpers.extend(examined.helpers.clone());
        }
    }

    let mut helper_outcomes = Vec::new();
    for (real_directory, ChartHelpers { given_directory, helpers }) in by_chart {
        let input_file = InputFile::outside(helpers_of(given_directory), &helpers_of(real_directory));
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
    Ok(ExaminedFile { rewrite, is_tied: true, ..ExaminedFile::default() })
}

impl<'n, 'a> SharedState<'n, 'a> {
    fn new(context: &'n Context<'a>, goal: Goal) -> Self {
        Self {
            context,
            goal,
            file_count: AtomicUsize::default(),
            skipped: Arc::default(),
            overlays: Mutex::default(),
            anchors: Mutex::default(),
            needs_trees: AtomicBool::default(),
            stdin: Mutex::default(),
        }
    }

    /// Examines each file of the inputs alone, in parallel. Returns the outcomes with something to report or print.
    fn examine_each(&self, inputs: &Inputs) -> Vec<Outcome> {
        let skipped = Arc::clone(&self.skipped);
        let on_skip: OnSkip = Arc::new(move |reason, given| locked(&skipped).add(reason, shown_name(given)));
        inputs
            .files(&on_skip)
            .par_bridge()
            .filter_map(|input_file| self.examine_and_count(input_file))
            .collect()
    }

    /// Examines one file, and counts it as examined or skipped. Returns None if there is nothing to report or print.
    fn examine_and_count(&self, input_file: InputFile) -> Option<Outcome> {
        let result = self.examine(&input_file);
        let skip_reason = result.as_ref().ok().and_then(|examined| examined.skipped);
        if let Some(reason) = skip_reason {
            locked(&self.skipped).add(reason, input_file.name());
        }
        // A `NotYaml` file counts as both: it was examined, and only its printing is skipped.
        if matches!(skip_reason, None | Some(Reason::NotYaml)) {
            self.file_count.fetch_add(1, Relaxed);
        }
        let is_clean =
            result.as_ref().is_ok_and(|examined| examined.remarks.is_empty() && examined.printed.is_none());
        if is_clean { None } else { Some(Outcome { input_file, result }) }
    }

    /// Reads one file, and examines it alone.
    fn examine(&self, input_file: &InputFile) -> Result<ExaminedFile, Unreadable> {
        let pack = self.context.pack;
        let skips_backups = examine::skips_own(self.goal, input_file);
        match input_file.content(skips_backups, |text| mentions::is_relevant(pack, text))? {
            Content::Text(raw_text) => self.examine_text(input_file, &raw_text),
            Content::Skipped(reason) => Ok(ExaminedFile { skipped: Some(reason), ..ExaminedFile::default() }),
            Content::Unrelated(problem) => {
                // The stream must hold every manifest, so even an unrelated one may not be dropped silently.
                let belongs_in_stream = self.goal == Goal::Stream && input_file.language() == Language::Yaml;
                if belongs_in_stream { Err(problem) } else { Ok(ExaminedFile::default()) }
            }
        }
    }

    /// Examines one file's text, and records what the later passes need: anchors, overlays and `needs_trees`.
    fn examine_text(&self, input_file: &InputFile, raw_text: &str) -> Result<ExaminedFile, Unreadable> {
        let pack = self.context.pack;
        let path = input_file.real_path();
        if render::is_anchor(path) {
            locked(&self.anchors).push(path.to_owned());
        }
        let is_overlay = input_file.language() == Language::Yaml && overlay::may_be_in(path, raw_text);
        if is_overlay {
            locked(&self.overlays).push(path.to_owned());
            if input_file.is_stdin() {
                *locked(&self.stdin) = Some(raw_text.to_owned());
            }
        }

        // A kustomization can patch one of the pack's kinds without naming its API group.
        let may_patch_pack_kinds = || is_overlay && overlay::may_concern(pack, raw_text);
        let is_relevant = mentions::is_relevant(pack, raw_text)
            || (is_overlay && overlay::has_kustomization_name(path) && may_patch_pack_kinds());
        // Once one file has set the flag, the others skip these searches.
        if !self.needs_trees.load(Relaxed)
            && (is_relevant || mentions::may_have_resource_section(raw_text) || may_patch_pack_kinds())
        {
            self.needs_trees.store(true, Relaxed);
        }

        let file = FileText { context: self.context, goal: self.goal, input_file, raw_text };
        if is_relevant { file.examine() } else { file.pass_through() }
    }

    /// Records the anchors and overlays in the rest of the repository, since they can use an input file.
    fn look_outside_inputs(&self, repository: &Repository<'_, '_>) {
        let is_yaml = |input_file: &InputFile| input_file.language() == Language::Yaml;
        repository.inputs.files_outside_inputs().par_bridge().filter(is_yaml).for_each(|input_file| {
            let path = input_file.real_path();
            if render::is_anchor(path) {
                locked(&self.anchors).push(path.to_owned());
            }
            if repository.text(path).is_some_and(|text| overlay::may_be_in(path, &text)) {
                locked(&self.overlays).push(path.to_owned());
            }
        });
    }

    /// Converts resources together with the overlays that patch them. Returns new outcomes, by real path, that replace
    /// the single-file ones.
    fn plan_trees(
        &self,
        repository: &Repository<'_, '_>,
        outcomes: &[Outcome],
    ) -> BTreeMap<PathBuf, Outcome> {
        let mut overlays = locked(&self.overlays).clone();
        overlays.sort();
        overlays.dedup();
        let mut files_with_old_forms: Vec<_> = outcomes
            .iter()
            .filter(|outcome| outcome.result.as_ref().is_ok_and(ExaminedFile::has_fixable_remark))
            .map(|outcome| outcome.input_file.real_path())
            .collect();
        files_with_old_forms.sort_by_key(|path| path.as_os_str());

        let planned_files = kustomize::plan(self.context, repository, &overlays, &files_with_old_forms);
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
                && !mentions::is_relevant(self.context.pack, &raw_text);
            let mut result =
                if is_unrelated { file.pass_through() } else { file.examine_draft(&parsed, &draft) };
            if let Ok(examined) = &mut result {
                examined.is_tied = true;
            }
            tree_outcomes.insert(path, Outcome { input_file, result });
        }
        tree_outcomes
    }

    /// Takes the recorded anchors and overlays, and adds the `Chart.yaml` of each changed template.
    fn take_anchors_to_render(&self, inputs: &Inputs, outcomes: &[Outcome]) -> Vec<PathBuf> {
        let mut anchors = std::mem::take(&mut *locked(&self.anchors));
        // An overlay from standard input has no absolute path, and cannot be rendered.
        anchors.extend(locked(&self.overlays).drain(..).filter(|path| path.is_absolute()));
        for outcome in outcomes {
            if outcome.rewrite().is_some()
                && let Some(chart) = chart_around(outcome.input_file.real_path())
            {
                anchors.push(chart.join(CHART_FILE));
            }
        }
        // `check` has no edits to verify, so it renders only the anchors among its inputs.
        if self.goal != Goal::Edits {
            anchors.retain(|anchor| inputs.input_file_of(anchor).is_some());
        }
        anchors
    }
}
