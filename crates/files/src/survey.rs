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
use super::examine::{self, ExaminedFile, File, Goal, Outcome, Rewrite};
use super::input_file::{Content, InputFile, Language};
use super::inputs::{Inputs, OnSkip};
use super::kustomize_disk::Repository;
use super::render::{self, HelmOptions};
use super::skipped::{Reason, Skipped};

pub struct Survey {
    /// How many files were examined.
    pub files: usize,
    pub skipped: Skipped,
    /// In the order of the inputs, and by name within each.
    pub outcomes: Vec<Outcome>,
}

/// The state shared by the threads that examine single files.
struct SharedState<'n, 'a> {
    context: &'n Context<'a>,
    goal: Goal,
    files: AtomicUsize,
    skipped: Arc<Mutex<Skipped>>,
    /// The overlays found so far.
    overlays: Mutex<Vec<PathBuf>>,
    /// Every `Chart.yaml` and kustomization file.
    anchors: Mutex<Vec<PathBuf>>,
    /// Whether any input may hold or patch an object of the pack's kinds. If not, Kustomize planning is skipped.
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
    let (files, skipped, overlays, anchors, needs_trees, stdin) = Default::default();
    let state = SharedState { context, goal, files, skipped, overlays, anchors, needs_trees, stdin };
    let skipped = state.skipped.clone();
    let on_skip: OnSkip = Arc::new(move |reason, input_file| locked(&skipped).add(reason, input_file.name()));
    let outcomes = inputs.files(&on_skip).par_bridge().filter_map(|input_file| {
        let result = state.examine(&input_file);
        let reason = result.as_ref().ok().and_then(|examined| examined.skipped);
        if let Some(reason) = reason {
            on_skip(reason, &input_file);
        }
        if matches!(reason, None | Some(Reason::NotYaml)) {
            state.files.fetch_add(1, Relaxed);
        }
        let is_clean =
            result.as_ref().is_ok_and(|examined| examined.findings.is_empty() && examined.printed.is_none());
        (!is_clean).then_some(Outcome { input_file, result })
    });
    let mut outcomes: Vec<_> = outcomes.collect();
    let repository = Repository { context, inputs, stdin: locked(&state.stdin).take() };
    if state.needs_trees.load(Relaxed) {
        state.look_outside_inputs(&repository);
        let replanned = state.plan_trees(&repository, &outcomes);
        outcomes.retain(|outcome| !replanned.contains_key(outcome.input_file.real_path()));
        outcomes.extend(replanned.into_values());
    }
    if goal != Goal::Stream {
        outcomes.extend(helper_files(&outcomes));
        let changed = outcomes.iter().filter(|outcome| outcome.rewrite().is_some());
        let charts = changed
            .filter_map(|outcome| Some(chart_around(outcome.input_file.real_path())?.join(CHART_FILE)));
        let mut anchors = std::mem::take(&mut *locked(&state.anchors));
        anchors.extend(locked(&state.overlays).drain(..).filter(|file| file.is_absolute()).chain(charts));
        // `check` has no edits to verify, so it renders only the anchors among its inputs.
        anchors.retain(|anchor| goal == Goal::Edits || inputs.input_file_of(anchor).is_some());
        render::judge(&repository, helm, goal, &render::find(&repository, anchors), &mut outcomes);
    }
    outcomes.par_sort_by_cached_key(|outcome| {
        let real = outcome.input_file.real_path();
        // Replace `/` with the lowest byte, so that paths sort component by component.
        let bytes =
            real.as_os_str().as_encoded_bytes().iter().map(|byte| if *byte == b'/' { 0 } else { *byte });
        (inputs.rank(real), bytes.collect::<Vec<_>>())
    });
    let skipped = std::mem::take(&mut *locked(&state.skipped));
    Survey { files: state.files.into_inner(), skipped, outcomes }
}

/// For each chart, an outcome for `_linode-migrate.tpl`, with the named templates that its rewritten templates call.
fn helper_files(outcomes: &[Outcome]) -> Vec<Outcome> {
    let mut templates: Vec<_> = outcomes.iter().filter(|outcome| outcome.rewrite().is_some()).collect();
    templates.sort_by_key(|outcome| outcome.input_file.real_path());
    let mut by_chart: BTreeMap<_, (_, Helpers)> = BTreeMap::new();
    for Outcome { input_file, result } in templates {
        let Some(examined) = result.as_ref().ok().filter(|examined| !examined.helpers.is_empty()) else {
            continue;
        };
        let Some(chart) = chart_around(input_file.real_path()) else { continue };
        let given = input_file.path().and_then(chart_around).unwrap_or(chart);
        by_chart.entry(chart).or_insert((given, Helpers::default())).1.extend(examined.helpers.clone());
    }
    let outcome = |(chart, (given, helpers)): (&Path, (&Path, Helpers))| {
        let input_file = InputFile::outside(helpers_of(given), &helpers_of(chart));
        let old = helpers_of(chart).exists().then(|| input_file.read()).transpose();
        let result = old.map(|old| {
            let new = helpers.appended_to(old.as_deref().unwrap_or_default());
            let rewrite = (old.as_ref() != Some(&new)).then_some(Rewrite { old, new });
            ExaminedFile { rewrite, belongs_to_source: true, ..ExaminedFile::default() }
        });
        Outcome { input_file, result }
    };
    by_chart.into_iter().map(outcome).collect()
}

impl SharedState<'_, '_> {
    /// Examines one file alone, and records what the later passes need: anchors, overlays and `needs_trees`.
    fn examine(&self, input_file: &InputFile) -> Result<ExaminedFile, Unreadable> {
        let (context, goal, pack) = (self.context, self.goal, self.context.pack);
        let raw_text = match input_file
            .content(examine::skips_own(goal, input_file), |text| mentions::is_relevant(pack, text))?
        {
            Content::Text(text) => text,
            Content::Skipped(reason) => {
                return Ok(ExaminedFile { skipped: Some(reason), ..ExaminedFile::default() });
            }
            Content::Unrelated(problem)
                if goal == Goal::Stream && input_file.language() == Language::Yaml =>
            {
                return Err(problem);
            }
            Content::Unrelated(_) => return Ok(ExaminedFile::default()),
        };
        let (path, mut is_relevant) = (input_file.real_path(), mentions::is_relevant(pack, &raw_text));
        if render::is_anchor(path) {
            locked(&self.anchors).push(path.to_owned());
        }
        let is_overlay = input_file.language() == Language::Yaml && overlay::may_be_in(path, &raw_text);
        if is_overlay {
            locked(&self.overlays).push(path.to_owned());
            is_relevant |= overlay::has_kustomization_name(path) && overlay::may_concern(pack, &raw_text);
            if input_file.path().is_none() {
                *locked(&self.stdin) = Some(raw_text.clone());
            }
        }
        let may_be_in_tree = || {
            is_relevant
                || mentions::may_have_resource_section(&raw_text)
                || (is_overlay && overlay::may_concern(pack, &raw_text))
        };
        if !self.needs_trees.load(Relaxed) && may_be_in_tree() {
            self.needs_trees.store(true, Relaxed);
        }
        let file = File { context, goal, input: input_file, raw_text: &raw_text };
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
        let (inputs, mut roots) = (repository.inputs, locked(&self.overlays).clone());
        roots.sort();
        roots.dedup();
        let has_changes = |outcome: &&Outcome| {
            outcome
                .result
                .as_ref()
                .is_ok_and(|examined| examined.findings.iter().any(|found| found.remark.fixable))
        };
        let mut unconverted: Vec<_> =
            outcomes.iter().filter(has_changes).map(|outcome| outcome.input_file.real_path()).collect();
        unconverted.sort_by_key(|path| path.as_os_str());
        let replan = |PlannedFile { file, parsed, draft }| {
            let (input_file, raw_text) = (inputs.input_file_of(&file)?, repository.text(&file)?);
            let input =
                File { context: self.context, goal: self.goal, input: &input_file, raw_text: &raw_text };
            let is_unrelated = draft.remarks.iter().all(Vec::is_empty)
                && !mentions::is_relevant(self.context.pack, &raw_text);
            let result =
                if is_unrelated { input.pass_through() } else { input.examine_draft(&parsed, &draft) };
            Some((
                file,
                Outcome {
                    input_file,
                    result: result.map(|examined| ExaminedFile { belongs_to_source: true, ..examined }),
                },
            ))
        };
        kustomize::plan(self.context, repository, &roots, &unconverted)
            .into_iter()
            .filter_map(replan)
            .collect()
    }
}
