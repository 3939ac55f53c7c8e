//! Goes through all inputs, and keeps only what there is something to say or do about.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use linode_migrate_core::documents::kustomize::{self, Planned};
use linode_migrate_core::documents::{Context, mentions, overlay};
use linode_migrate_core::syntax::Unreadable;
use rayon::prelude::*;

use super::examine::{self, Examined, File, Goal};
use super::input_file::{Content, InputFile, Language};
use super::inputs::{Inputs, OnSkip};
use super::overlays::Repository;
use super::skipped::{Reason, Skipped};

pub struct Outcome {
    pub source: InputFile,
    pub result: Result<Examined, Unreadable>,
}

pub struct Survey {
    /// How many were looked into.
    pub files: usize,
    pub skipped: Skipped,
    /// In the order of the inputs, and by name within each.
    pub outcomes: Vec<Outcome>,
}

/// What the threads note about the files that they see one by one.
struct Notes<'n, 'a> {
    context: &'n Context<'a>,
    goal: Goal,
    files: AtomicUsize,
    skipped: Arc<Mutex<Skipped>>,
    overlays: Mutex<Vec<PathBuf>>,
    /// Whether any input could be a part of a Kustomize tree that matters.
    needs_trees: AtomicBool,
    stdin: Mutex<Option<String>>,
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn survey(context: &Context<'_>, inputs: &Inputs, goal: Goal) -> Survey {
    let (files, skipped, overlays, needs_trees, stdin) = Default::default();
    let notes = Notes { context, goal, files, skipped, overlays, needs_trees, stdin };
    let skipped = notes.skipped.clone();
    let on_skip: OnSkip = Arc::new(move |reason, source| locked(&skipped).add(reason, source.name()));
    let outcomes = inputs.sources(&on_skip).par_bridge().filter_map(|source| {
        let result = notes.examine(&source);
        let reason = result.as_ref().ok().and_then(|file| file.skipped);
        if let Some(reason) = reason {
            on_skip(reason, &source);
        }
        notes.files.fetch_add(usize::from(matches!(reason, None | Some(Reason::NotYaml))), Relaxed);
        let is_clean = result.as_ref().is_ok_and(|file| file.findings.is_empty() && file.printed.is_none());
        (!is_clean).then_some(Outcome { source, result })
    });
    let mut outcomes: Vec<_> = outcomes.collect();
    if notes.needs_trees.load(Relaxed) {
        let mut replanned = notes.follow_trees(inputs, &outcomes);
        outcomes.retain(|outcome| !replanned.contains_key(outcome.source.real_path()));
        outcomes.extend(std::mem::take(&mut replanned).into_values());
    }
    outcomes.par_sort_by_cached_key(|it| {
        let real = it.source.real_path();
        // With the lowest byte for a separator, names sort as they do directory by directory.
        let bytes =
            real.as_os_str().as_encoded_bytes().iter().map(|byte| if *byte == b'/' { 0 } else { *byte });
        (inputs.rank(real), bytes.collect::<Vec<_>>())
    });
    let skipped = std::mem::take(&mut *locked(&notes.skipped));
    Survey { files: notes.files.into_inner(), skipped, outcomes }
}

impl Notes<'_, '_> {
    fn examine(&self, source: &InputFile) -> Result<Examined, Unreadable> {
        let (context, goal, pack) = (self.context, self.goal, self.context.pack);
        let saved = match source
            .content(examine::skips_own(goal, source), |text| mentions::concerns(pack, text))?
        {
            Content::Text(text) => text,
            Content::Skipped(reason) => return Ok(Examined { skipped: Some(reason), ..Examined::default() }),
            Content::Unrelated(problem) if goal == Goal::Stream && source.language() == Language::Yaml => {
                return Err(problem);
            }
            Content::Unrelated(_) => return Ok(Examined::default()),
        };
        let (path, mut concerns) = (source.real_path(), mentions::concerns(pack, &saved));
        let is_overlay = source.language() == Language::Yaml && overlay::may_be_in(path, &saved);
        if is_overlay {
            locked(&self.overlays).push(path.to_owned());
            concerns |= overlay::is_named_so(path) && overlay::may_concern(pack, &saved);
            if source.path().is_none() {
                *locked(&self.stdin) = Some(saved.clone());
            }
        }
        let is_part = || {
            concerns || mentions::has_settings(&saved) || (is_overlay && overlay::may_concern(pack, &saved))
        };
        if !self.needs_trees.load(Relaxed) && is_part() {
            self.needs_trees.store(true, Relaxed);
        }
        let file = File { context, goal, source, saved: &saved };
        if concerns { file.examine() } else { file.pass() }
    }

    /// The new outcomes of the files that Kustomize ties to others. An overlay outside the inputs counts too.
    fn follow_trees(&self, inputs: &Inputs, outcomes: &[Outcome]) -> BTreeMap<PathBuf, Outcome> {
        let repository = Repository { context: self.context, inputs, stdin: locked(&self.stdin).take() };
        let is_overlay = |source: &InputFile| {
            let path = source.real_path();
            source.language() == Language::Yaml
                && repository.text(path).is_some_and(|text| overlay::may_be_in(path, &text))
        };
        let outside = inputs.surroundings().par_bridge().filter(is_overlay);
        let mut roots: Vec<_> = outside.map(|source| source.real_path().to_owned()).collect();
        roots.append(&mut locked(&self.overlays));
        roots.sort();
        let has_changes =
            |it: &&Outcome| it.result.as_ref().is_ok_and(|it| it.findings.iter().any(|it| it.remark.fixable));
        let mut unconverted: Vec<_> =
            outcomes.iter().filter(has_changes).map(|it| it.source.real_path()).collect();
        unconverted.sort_by_key(|path| path.as_os_str());
        let replan = |Planned { file, parsed, draft }| {
            let (source, saved) = (inputs.source_of(&file)?, repository.text(&file)?);
            let examined = File { context: self.context, goal: self.goal, source: &source, saved: &saved };
            let is_unrelated =
                draft.remarks.iter().all(Vec::is_empty) && !mentions::concerns(self.context.pack, &saved);
            let result = if is_unrelated { examined.pass() } else { examined.of_draft(&parsed, &draft) };
            Some((file, Outcome { source, result: result.map(|it| Examined { is_tied: true, ..it }) }))
        };
        kustomize::plan(self.context, &repository, &roots, &unconverted)
            .into_iter()
            .filter_map(replan)
            .collect()
    }
}
