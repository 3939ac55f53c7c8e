//! Converts each input file alone, in parallel. On the way it notes the files that belong to Helm or Kustomize, which
//! the later steps of `pipeline.rs` come back to. The pack is the set of conversion rules.

use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use linode_migrate_core::documents::{Context, mentions, overlay};
use linode_migrate_core::rules::Pack;
use linode_migrate_core::syntax::Unreadable;
use rayon::prelude::*;

use super::examine::{self, FileText};
use super::input_file::{InputFile, Language, shown_name};
use super::inputs::{Inputs, OnSkip};
use super::outcome::{ExaminedFile, Goal, Outcome};
use super::reading::Content;
use super::render;
use super::skipped::{Reason, Skipped};

pub struct FirstPass {
    /// Only those with something to report or print.
    pub outcomes: Vec<Outcome>,
    pub file_count: usize,
    pub skipped: Skipped,
    pub build_files: BuildFiles,
    /// Some input file may hold or patch an object of the pack's kinds.
    pub needs_kustomize_step: bool,
    /// The text of standard input, if it may have Kustomize settings. It cannot be read twice.
    pub stdin: Option<String>,
}

/// The files that tell Helm or Kustomize what to build, in no particular order. A file can be in both lists.
#[derive(Default)]
pub struct BuildFiles {
    /// Each `Chart.yaml` and `kustomization.yaml`.
    pub root_files: Vec<PathBuf>,
    /// The files that may have `patches`, `replacements`, `components` or the like: kustomization files, but also Flux
    /// Kustomizations and Argo CD Applications.
    pub with_kustomize_settings: Vec<PathBuf>,
}

pub fn convert_each_file(context: &Context<'_>, inputs: &Inputs, goal: Goal) -> FirstPass {
    let state = SharedState {
        context,
        goal,
        file_count: AtomicUsize::default(),
        skipped: Arc::default(),
        build_files: Mutex::default(),
        needs_kustomize_step: AtomicBool::default(),
        stdin: Mutex::default(),
    };
    let skipped = Arc::clone(&state.skipped);
    let on_skip: OnSkip = Arc::new(move |reason, given| locked(&skipped).add(reason, shown_name(given)));
    let outcomes: Vec<Outcome> = inputs
        .files(&on_skip)
        .par_bridge()
        .filter_map(|input_file| state.convert_and_count(input_file))
        .collect();
    FirstPass {
        outcomes,
        file_count: state.file_count.load(Relaxed),
        skipped: std::mem::take(&mut *locked(&state.skipped)),
        build_files: std::mem::take(&mut *locked(&state.build_files)),
        needs_kustomize_step: state.needs_kustomize_step.load(Relaxed),
        stdin: locked(&state.stdin).take(),
    }
}

pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The parts of [`FirstPass`] that the threads fill in.
struct SharedState<'n, 'a> {
    context: &'n Context<'a>,
    goal: Goal,
    file_count: AtomicUsize,
    skipped: Arc<Mutex<Skipped>>,
    build_files: Mutex<BuildFiles>,
    needs_kustomize_step: AtomicBool,
    stdin: Mutex<Option<String>>,
}

impl SharedState<'_, '_> {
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
            Content::Text(raw_text) => {
                let search = QuickSearch::new(pack, input_file, &raw_text);
                self.note_for_later_steps(input_file, &search);
                let file =
                    FileText { context: self.context, goal: self.goal, input_file, raw_text: &raw_text };
                if search.can_have_findings_alone { file.convert() } else { file.pass_through() }
            }
            Content::Skipped(reason) => Ok(ExaminedFile { skipped: Some(reason), ..ExaminedFile::default() }),
            Content::UnreadableButIrrelevant(problem) => {
                // Printed YAML must include every manifest, or `kubectl apply --prune` would delete the missing
                // objects. So there an unreadable manifest is an error, even if it needs no conversion.
                let must_be_printed = self.goal == Goal::PrintYaml && input_file.language() == Language::Yaml;
                if must_be_printed { Err(problem) } else { Ok(ExaminedFile::default()) }
            }
        }
    }

    fn note_for_later_steps(&self, input_file: &InputFile, search: &QuickSearch<'_>) {
        let path = input_file.real_path();
        if render::is_root_file(path) {
            locked(&self.build_files).root_files.push(path.to_owned());
        }
        if search.may_have_kustomize_settings {
            locked(&self.build_files).with_kustomize_settings.push(path.to_owned());
            if input_file.is_stdin() {
                *locked(&self.stdin) = Some(search.text.to_owned());
            }
        }
        // Once one file has set the flag, the others skip this search.
        if !self.needs_kustomize_step.load(Relaxed) && search.may_hold_or_patch_pack_kinds() {
            self.needs_kustomize_step.store(true, Relaxed);
        }
    }
}

/// What searching a file's text for words shows. It spares most files from being parsed.
struct QuickSearch<'s> {
    pack: &'s Pack,
    text: &'s str,
    may_have_kustomize_settings: bool,
    can_have_findings_alone: bool,
}

impl<'s> QuickSearch<'s> {
    fn new(pack: &'s Pack, input_file: &InputFile, text: &'s str) -> Self {
        let path = input_file.real_path();
        let may_have_kustomize_settings =
            input_file.language() == Language::Yaml && overlay::may_have_kustomize_settings(path, text);
        let is_kustomization = may_have_kustomize_settings && overlay::has_kustomization_name(path);
        // A kustomization needs a test of its own: a patch can target one of the pack's kinds without its API group.
        let can_have_findings_alone = mentions::may_need_conversion(pack, text)
            || (is_kustomization && overlay::may_affect_pack_kinds(pack, text));
        Self { pack, text, may_have_kustomize_settings, can_have_findings_alone }
    }

    /// Also true for some files that give no finding alone, such as a patch file that only sets `forProvider` fields.
    fn may_hold_or_patch_pack_kinds(&self) -> bool {
        self.can_have_findings_alone
            || mentions::may_have_resource_section(self.text)
            || (self.may_have_kustomize_settings && overlay::may_affect_pack_kinds(self.pack, self.text))
    }
}
