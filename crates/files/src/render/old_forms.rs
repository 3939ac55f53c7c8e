//! Finds old forms (fields and kinds that need conversion) in the rendered output of a renderable, which is a Helm
//! chart or a kustomization. The user cannot edit that output, so each finding points at the line of the chart's or
//! kustomization's own files that the value probably came from.

use std::iter;
use std::ops::Range;
use std::path::{Path, PathBuf};

use linode_migrate_core::base::{Location, is_sensitive_at};
use linode_migrate_core::documents::kustomize::Disk;
use linode_migrate_core::documents::{mentions, proof};
use serde_json::Value;

use super::file_remark::{FileRemark, TOP_OF_FILE};
use super::renderable::{Renderable, RenderedDocument, ValuesSet};
use super::word_search::TextSearchCache;
use crate::kustomize_disk::Repository;

/// Searches the renderings of one renderable.
pub struct OldFormFinder<'f, 'a> {
    repository: &'f Repository<'f, 'a>,
    renderable: &'f Renderable,
    /// A chart's own `values.yaml`.
    default_values_file: PathBuf,
    word_search: TextSearchCache,
}

impl<'f, 'a> OldFormFinder<'f, 'a> {
    pub fn new(repository: &'f Repository<'f, 'a>, renderable: &'f Renderable) -> Self {
        let default_values_file = renderable.root_file.with_file_name("values.yaml");
        Self { repository, renderable, default_values_file, word_search: TextSearchCache::default() }
    }

    /// Finds the old forms in `documents`, which were rendered with the Helm values files in `values_set`.
    pub fn find(
        &mut self,
        values_set: &ValuesSet,
        documents: &[RenderedDocument],
    ) -> Result<Vec<FileRemark>, String> {
        let mut old_forms = Vec::new();
        for document in documents {
            if mentions::may_need_conversion(self.repository.context.pack, &document.text) {
                old_forms.extend(self.find_in_document(values_set, document)?);
            }
        }
        Ok(old_forms)
    }

    fn find_in_document(
        &mut self,
        values_set: &ValuesSet,
        document: &RenderedDocument,
    ) -> Result<Vec<FileRemark>, String> {
        let renderable = self.renderable;
        let template = document.template.as_deref();
        let likely_files = likely_source_files(renderable, values_set, &self.default_values_file, template);
        let fallback_file = template.unwrap_or(renderable.root_file.as_path());
        // A comment such as `# linode-migrate/accept: monthly-window` allows that lossy change in this document.
        let repository = self.repository;
        let context = repository.context.with_decisions_in_text(&document.text);
        let is_excluded = |file: &Path| repository.inputs.excludes_file(file);

        let mut old_forms = Vec::new();
        for object in document.objects()? {
            for mut remark in proof::find_old_forms(&context, &object) {
                let guess =
                    guess_position(&mut self.word_search, &remark.finding.path, &object, &likely_files);
                let (file, range) = guess.unwrap_or((fallback_file, TOP_OF_FILE));
                // Report nothing for a file that `--exclude` matches.
                if is_excluded(file) || template.is_some_and(is_excluded) {
                    continue;
                }
                remark.finding.message = self.with_origin(values_set, &remark.finding.message);
                old_forms.push(FileRemark { file: file.to_owned(), range, remark });
            }
        }
        Ok(old_forms)
    }

    /// Such as "As chart/Chart.yaml renders with values-prod.yaml, MESSAGE".
    fn with_origin(&self, values_set: &ValuesSet, message: &str) -> String {
        let root_file = self.repository.name(&self.renderable.root_file);
        format!("As {root_file} renders{}, {message}", values_set.message_suffix(self.repository))
    }
}

/// The files that a rendered value may have come from, in the order to search them.
fn likely_source_files<'p>(
    renderable: &'p Renderable,
    values_set: &'p ValuesSet,
    default_values_file: &'p Path,
    template: Option<&'p Path>,
) -> Vec<&'p Path> {
    if renderable.is_helm_chart() {
        // Helm lets a later values file override an earlier one, so search from the last.
        let values_files = values_set.values_files.iter().rev().map(PathBuf::as_path);
        values_files.chain([default_values_file]).chain(template).collect()
    } else {
        iter::once(renderable.root_file.as_path()).chain(renderable.files()).collect()
    }
}

/// The first place in `files` that has the field's value, or else its key. A sensitive value is not searched for,
/// because the report would show the line that has it.
fn guess_position<'p>(
    word_search: &mut TextSearchCache,
    field: &Location,
    object: &Value,
    files: &[&'p Path],
) -> Option<(&'p Path, Range<usize>)> {
    if let Some(value) = field.get(object).and_then(Value::as_str)
        && !is_sensitive_at(field)
        && let Some(place) = word_search.find(value, files)
    {
        return Some(place);
    }
    word_search.find(field.pattern().leaf(), files)
}
