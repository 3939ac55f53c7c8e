//! Verifies the planned edits of one renderable (a Helm chart or a kustomization). For each set of Helm values files:
//!
//! 1. Render without the edits, and collect the old forms in the output: the fields and kinds that need conversion.
//! 2. Render with the edits. Each object must now be either converted correctly or unchanged.
//! 3. Collect the old forms that remain.
//!
//! A failure is recorded as a finding, which is a problem to report. The caller then drops the edits.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use linode_migrate_core::base::Location;
use linode_migrate_core::documents::kustomize::Disk;
use linode_migrate_core::documents::proof;
use linode_migrate_core::findings::Finding;
use linode_migrate_core::findings::registry::{NOT_RENDERED, RENDERS_DIFFERENTLY};
use rayon::prelude::*;
use serde_json::Value;

use super::chart::HelmOptions;
use super::file_remark::FileRemark;
use super::old_forms::OldFormFinder;
use super::renderable::{Edits, RenderRequest, Renderable, RenderedDocument, ValuesSet, objects_in, text_of};
use crate::kustomize_disk::Repository;

/// The result of rendering one renderable with each of its sets of values files.
pub struct Verification<'s> {
    pub renderable: &'s Renderable,
    /// The files with a planned edit that the renderable is rendered from.
    pub changed_files: HashSet<PathBuf>,
    /// Why the renderable's edits may not be written, or why it was not checked.
    pub failure: Option<Finding>,
    /// Rendering has failed, and the user has allowed that, as with `--accept not-rendered`.
    pub is_render_failure_accepted: bool,
    /// The templates that produce output with at least one set of values files.
    pub rendered_templates: HashSet<PathBuf>,
    /// The old forms in the output before the edits.
    pub old_forms_before: Vec<FileRemark>,
    /// The old forms in the output after the edits. Empty if the renderable has no edits.
    pub old_forms_after: Vec<FileRemark>,
}

impl<'s> Verification<'s> {
    fn new(renderable: &'s Renderable, changed_files: HashSet<PathBuf>) -> Self {
        Self {
            renderable,
            changed_files,
            failure: None,
            is_render_failure_accepted: false,
            rendered_templates: HashSet::new(),
            old_forms_before: Vec::new(),
            old_forms_after: Vec::new(),
        }
    }
}

/// The output for one set of values files without the edits, or why it cannot be rendered.
struct UneditedOutput {
    values_set: ValuesSet,
    documents: Result<Vec<RenderedDocument>, String>,
}

pub struct Verifier<'p, 'a> {
    pub repository: &'p Repository<'p, 'a>,
    pub helm: &'p HelmOptions,
    /// The planned edits of all files.
    pub edits: &'p Edits<'p>,
}

impl Verifier<'_, '_> {
    /// None if the renderable needs no rendering.
    pub fn verify<'s>(&self, renderable: &'s Renderable) -> Option<Verification<'s>> {
        let changed_files = self.changed_files_of(renderable);
        if changed_files.is_empty() && !self.is_checked_without_edits(renderable) {
            return None;
        }
        let mut verification = Verification::new(renderable, changed_files);
        let mut finder = OldFormFinder::new(self.repository, renderable);
        for UneditedOutput { values_set, documents } in self.render_unedited(renderable) {
            let checked = documents
                .and_then(|before| self.run_steps(&values_set, &before, &mut finder, &mut verification));
            if let Err(reason) = checked {
                self.record_not_rendered(&values_set, &reason, &mut verification);
            }
        }
        Some(verification)
    }

    fn changed_files_of(&self, renderable: &Renderable) -> HashSet<PathBuf> {
        let values_files: &[PathBuf] = if renderable.is_helm_chart() { &self.helm.values } else { &[] };
        let files = renderable.files().chain(values_files.iter().map(PathBuf::as_path));
        files.filter(|file| self.edits.contains_key(*file)).map(Path::to_owned).collect()
    }

    /// Whether to render a renderable that has no edits, only to look for old forms. A base or subchart is left to the
    /// renderable that uses it.
    fn is_checked_without_edits(&self, renderable: &Renderable) -> bool {
        self.repository.may_edit(&renderable.root_file)
            && !renderable.is_base_or_subchart
            && renderable.mentions_pack_kinds(self.repository.context.pack)
    }

    fn render_unedited(&self, renderable: &Renderable) -> Vec<UneditedOutput> {
        let mut outputs: Vec<_> = renderable
            .values_sets(&self.helm.values)
            .into_par_iter()
            .map(|values_set| {
                let documents = self.render(renderable, &values_set, &Edits::new());
                UneditedOutput { values_set, documents }
            })
            .collect();
        // A chart may require values. So if any set of values files renders, a failure with the defaults alone is
        // ignored.
        if outputs.iter().any(|output| output.documents.is_ok()) {
            outputs.retain(|output| output.documents.is_ok() || !output.values_set.has_only_defaults());
        }
        outputs
    }

    fn render(
        &self,
        renderable: &Renderable,
        values_set: &ValuesSet,
        edits: &Edits<'_>,
    ) -> Result<Vec<RenderedDocument>, String> {
        renderable.render(&RenderRequest {
            pack: self.repository.context.pack,
            edits,
            values_set,
            release: self.helm.release.as_deref(),
            namespace: self.helm.namespace.as_deref(),
        })
    }

    /// Runs the steps for one set of values files, whose output without the edits is `before`. Fails only if `before`
    /// cannot be parsed. A problem with the edits goes into `verification.failure`.
    fn run_steps(
        &self,
        values_set: &ValuesSet,
        before: &[RenderedDocument],
        finder: &mut OldFormFinder<'_, '_>,
        verification: &mut Verification<'_>,
    ) -> Result<(), String> {
        // Step 1.
        verification.old_forms_before.extend(finder.find(values_set, before)?);
        verification
            .rendered_templates
            .extend(before.iter().filter_map(|document| document.template.clone()));

        let has_failed_already = verification.failure.is_some();
        if verification.changed_files.is_empty() || has_failed_already {
            return Ok(());
        }
        // Steps 2 and 3.
        let remaining = self
            .render_edited_and_compare(verification.renderable, values_set, before)
            .and_then(|after| finder.find(values_set, &after).map_err(|reason| fault_sentence(&reason)));
        match remaining {
            Ok(old_forms) => verification.old_forms_after.extend(old_forms),
            Err(fault) => verification.failure = Some(self.renders_differently(values_set, &fault)),
        }
        Ok(())
    }

    /// Returns the output with the edits, or a sentence that says what is wrong with it.
    fn render_edited_and_compare(
        &self,
        renderable: &Renderable,
        values_set: &ValuesSet,
        before: &[RenderedDocument],
    ) -> Result<Vec<RenderedDocument>, String> {
        let as_fault = |reason: String| fault_sentence(&reason);
        let after = self.render(renderable, values_set, self.edits).map_err(as_fault)?;
        let objects_before = objects_in(before).map_err(as_fault)?;
        let objects_after = objects_in(&after).map_err(as_fault)?;
        // A chart can render random values, such as a password. So `first_wrong_value` takes a second rendering without
        // the edits, and ignores the values that differ between the two.
        let first_fault = |objects_before_again: &[Value]| {
            proof::first_wrong_value(
                self.repository.context,
                &objects_before,
                objects_before_again,
                &objects_after,
            )
        };

        // To save running the tool again, first compare as if nothing were random.
        if first_fault(&objects_before).is_none() {
            return Ok(after);
        }
        let before_again = self.render(renderable, values_set, &Edits::new()).map_err(as_fault)?;
        let objects_before_again = objects_in(&before_again).map_err(as_fault)?;
        match first_fault(&objects_before_again) {
            None => Ok(after),
            Some(fault) => Err(fault),
        }
    }

    fn renders_differently(&self, values_set: &ValuesSet, fault: &str) -> Finding {
        let with_values = values_set.message_suffix(self.repository);
        let message = format!("The conversion would change what this renders{with_values}. {fault}");
        let fix = "Nothing in it is changed. Settle what is named by hand, and run again.";
        RENDERS_DIFFERENTLY.finding(Location::default(), message, fix)
    }

    /// Records that rendering with `values_set` has failed. That is a failure, unless the user has accepted it, or
    /// the renderable is a base or subchart, which need not render alone. Only the first failure is kept.
    fn record_not_rendered(&self, values_set: &ValuesSet, reason: &str, verification: &mut Verification<'_>) {
        let renderable = verification.renderable;
        // The user can also accept it with `linode-migrate/accept: not-rendered` in the root file.
        let root_text = text_of(&renderable.root_file).unwrap_or_default();
        if self.repository.context.with_decisions_in_text(&root_text).accepts(NOT_RENDERED.id) {
            verification.is_render_failure_accepted = true;
        } else if !renderable.is_base_or_subchart && verification.failure.is_none() {
            let with_values = values_set.message_suffix(self.repository);
            let message = format!("This cannot be rendered{with_values}: {reason}.");
            let fix = format!(
                "Until it can, it is neither checked in full nor changed. To go on without that, pass `--accept \
                 {NOT_RENDERED}`, and run `check` on its rendered output."
            );
            verification.failure = Some(NOT_RENDERED.finding(Location::default(), message, fix));
        }
    }
}

/// Turns a clause, such as "its output cannot be read", into a sentence about the edited files.
fn fault_sentence(reason: &str) -> String {
    format!("Afterwards {reason}.")
}
