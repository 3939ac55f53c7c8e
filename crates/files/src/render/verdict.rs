//! Renders one source (a chart or kustomization, defined by its anchor file) before and after the planned edits. The
//! edits are "proved" if each rendered object is then either converted correctly or unchanged. Also collects the old
//! forms (fields and kinds that need conversion) in the output. A variant is one choice of Helm values files.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use linode_migrate_core::base::Location;
use linode_migrate_core::documents::kustomize::Disk;
use linode_migrate_core::documents::proof;
use linode_migrate_core::findings::Finding;
use linode_migrate_core::findings::registry::{NOT_RENDERED, RENDERS_DIFFERENTLY};
use rayon::prelude::*;

use super::chart::HelmOptions;
use super::old_forms::{FileRemark, OldFormFinder};
use super::source::{Edits, Rendered, Request, Source, Variant, objects_in, text_of};
use crate::kustomize_disk::Repository;

/// The result of rendering one source with all its variants.
pub struct Verdict<'s> {
    pub source: &'s Source,
    /// The files with a planned edit that the source is rendered from.
    pub changed_files: HashSet<PathBuf>,
    /// Why the source's edits may not be written, or why it was not checked.
    pub failure: Option<Finding>,
    /// The source cannot be rendered, and the user has accepted `not-rendered`.
    pub is_waived: bool,
    /// The templates that produce output in at least one variant.
    pub rendered_templates: HashSet<PathBuf>,
    /// The old forms in the output before the edits.
    pub old_forms_before: Vec<FileRemark>,
    /// The old forms in the output after the edits. Empty if the source has no edits.
    pub old_forms_after: Vec<FileRemark>,
}

impl<'s> Verdict<'s> {
    fn new(source: &'s Source, changed_files: HashSet<PathBuf>) -> Self {
        Self {
            source,
            changed_files,
            failure: None,
            is_waived: false,
            rendered_templates: HashSet::new(),
            old_forms_before: Vec::new(),
            old_forms_after: Vec::new(),
        }
    }
}

/// One variant's output without the edits, or why it cannot be rendered.
struct Original {
    variant: Variant,
    documents: Result<Vec<Rendered>, String>,
}

pub struct Prover<'p, 'a> {
    pub repository: &'p Repository<'p, 'a>,
    pub helm: &'p HelmOptions,
    /// The planned edits of all files.
    pub edits: &'p Edits<'p>,
}

impl Prover<'_, '_> {
    /// Renders each variant of the source, and proves its edits. None if the source needs no rendering.
    pub fn verdict_on<'s>(&self, source: &'s Source) -> Option<Verdict<'s>> {
        let changed_files = self.changed_files_of(source);
        if changed_files.is_empty() && !self.is_checked_without_edits(source) {
            return None;
        }
        let mut verdict = Verdict::new(source, changed_files);
        let mut finder = OldFormFinder::new(self.repository, source);
        for Original { variant, documents } in self.render_originals(source) {
            match documents {
                Ok(before) => self.check_variant(&variant, &before, &mut finder, &mut verdict),
                Err(reason) => self.record_not_rendered(&variant, &reason, &mut verdict),
            }
        }
        Some(verdict)
    }

    /// The files with an edit among the source's own files and, for a chart, the `--values` files.
    fn changed_files_of(&self, source: &Source) -> HashSet<PathBuf> {
        let values_files: &[PathBuf] = if source.takes_values() { &self.helm.values } else { &[] };
        let files = source.files().chain(values_files.iter().map(PathBuf::as_path));
        files.filter(|file| self.edits.contains_key(*file)).map(Path::to_owned).collect()
    }

    /// Whether to render a source that has no edits, only to look for old forms. A base or subchart is left to the
    /// source that uses it.
    fn is_checked_without_edits(&self, source: &Source) -> bool {
        self.repository.is_input(&source.anchor)
            && !source.is_part_of_another
            && source.concerns(self.repository.context.pack)
    }

    /// Renders each variant without the edits, in parallel.
    fn render_originals(&self, source: &Source) -> Vec<Original> {
        let mut originals: Vec<_> = source
            .variants(&self.helm.values)
            .into_par_iter()
            .map(|variant| {
                let documents = self.render(source, &variant, &Edits::new());
                Original { variant, documents }
            })
            .collect();
        // A chart may require values. So if any variant renders, a failure with the defaults alone is ignored.
        if originals.iter().any(|original| original.documents.is_ok()) {
            originals.retain(|original| original.documents.is_ok() || !original.variant.has_only_defaults());
        }
        originals
    }

    fn render(&self, source: &Source, variant: &Variant, edits: &Edits<'_>) -> Result<Vec<Rendered>, String> {
        source.render(&Request {
            pack: self.repository.context.pack,
            edits,
            variant,
            release: self.helm.release.as_deref(),
            namespace: self.helm.namespace.as_deref(),
        })
    }

    /// Records what one variant renders without the edits, and then proves the edits for that variant.
    fn check_variant(
        &self,
        variant: &Variant,
        before: &[Rendered],
        finder: &mut OldFormFinder<'_, '_>,
        verdict: &mut Verdict<'_>,
    ) {
        match finder.find(variant, before) {
            Ok(old_forms) => verdict.old_forms_before.extend(old_forms),
            Err(reason) => {
                self.record_not_rendered(variant, &reason, verdict);
                return;
            }
        }
        verdict.rendered_templates.extend(before.iter().filter_map(|document| document.template.clone()));

        // Skip the proof if there are no edits, or if an earlier variant has failed.
        if verdict.changed_files.is_empty() || verdict.failure.is_some() {
            return;
        }
        match self.prove(verdict.source, variant, before, finder) {
            Ok(remaining_old_forms) => verdict.old_forms_after.extend(remaining_old_forms),
            Err(fault) => {
                let with_values = variant.with_clause(self.repository);
                let message = format!("The conversion would change what this renders{with_values}. {fault}");
                let fix = "Nothing in it is changed. Settle what is named by hand, and run again.";
                verdict.failure = Some(RENDERS_DIFFERENTLY.finding(Location::default(), message, fix));
            }
        }
    }

    /// Records that a variant cannot be rendered. That is a failure, unless the user has accepted it, or the source is
    /// a base or subchart, which need not render alone. Only the first failure is kept.
    fn record_not_rendered(&self, variant: &Variant, reason: &str, verdict: &mut Verdict<'_>) {
        let source = verdict.source;
        let anchor_text = text_of(&source.anchor).unwrap_or_default();
        if self.repository.context.for_text(&anchor_text).accepts(NOT_RENDERED.id) {
            verdict.is_waived = true;
        } else if !source.is_part_of_another && verdict.failure.is_none() {
            let with_values = variant.with_clause(self.repository);
            let message = format!("This cannot be rendered{with_values}: {reason}.");
            let fix = format!(
                "Until it can, it is neither checked in full nor changed. To go on without that, pass `--accept \
                 {NOT_RENDERED}`, and run `check` on its rendered output."
            );
            verdict.failure = Some(NOT_RENDERED.finding(Location::default(), message, fix));
        }
    }

    /// Renders with the edits, and compares with `before`. Returns the old forms that remain, or why the proof fails.
    fn prove(
        &self,
        source: &Source,
        variant: &Variant,
        before: &[Rendered],
        finder: &mut OldFormFinder<'_, '_>,
    ) -> Result<Vec<FileRemark>, String> {
        let context = self.repository.context;
        let as_fault = |reason: String| format!("Afterwards {reason}.");
        let after = self.render(source, variant, self.edits).map_err(as_fault)?;
        let objects_before = objects_in(before).map_err(as_fault)?;
        let objects_after = objects_in(&after).map_err(as_fault)?;

        // `first_fault` takes two renderings of the unedited source, and ignores the values that differ between them,
        // such as a random password. Passing the same rendering twice ignores nothing, and usually saves the second.
        let strict_fault = proof::first_fault(context, &objects_before, &objects_before, &objects_after);
        if strict_fault.is_some() {
            let before_again = self.render(source, variant, &Edits::new()).map_err(as_fault)?;
            let objects_before_again = objects_in(&before_again).map_err(as_fault)?;
            if let Some(fault) =
                proof::first_fault(context, &objects_before, &objects_before_again, &objects_after)
            {
                return Err(fault);
            }
        }
        finder.find(variant, &after).map_err(as_fault)
    }
}
