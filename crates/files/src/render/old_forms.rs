//! Finds old forms (fields and kinds that need conversion) in the rendered output of a renderable, which is a Helm
//! chart or a kustomization. The user cannot edit that output, so each finding points at the line of the chart's or
//! kustomization's own files that the value probably came from.

use std::iter;
use std::ops::Range;
use std::path::{Path, PathBuf};

use linode_migrate_core::base::{Location, is_sensitive_at};
use linode_migrate_core::documents::kustomize::Disk;
use linode_migrate_core::documents::{Remark, mentions, proof};
use linode_migrate_core::findings::Finding;
use serde_json::Value;

use super::renderable::{Renderable, RenderedDocument, ValuesSet};
use super::word_search::TextSearchCache;
use crate::kustomize_disk::Repository;

const TOP_OF_FILE: Range<usize> = 0..0;

/// A finding with its position: a byte range in the file with this canonical path.
#[derive(Clone)]
pub struct FileRemark {
    pub file: PathBuf,
    pub range: Range<usize>,
    /// The finding, with the object that it is about and whether `convert` can fix it.
    pub remark: Remark,
}

impl FileRemark {
    pub fn at_top(file: &Path, finding: Finding) -> Self {
        Self { file: file.to_owned(), range: TOP_OF_FILE, remark: finding.into() }
    }
}

/// Searches the renderings of one renderable.
pub struct OldFormFinder<'f, 'a> {
    repository: &'f Repository<'f, 'a>,
    renderable: &'f Renderable,
    word_search: TextSearchCache,
}

impl<'f, 'a> OldFormFinder<'f, 'a> {
    pub fn new(repository: &'f Repository<'f, 'a>, renderable: &'f Renderable) -> Self {
        Self { repository, renderable, word_search: TextSearchCache::default() }
    }

    /// Finds the old forms in rendered documents. Each is reported at the first place in the renderable's files that
    /// has its value, or else its key, or else at the top of the template or of the file that defines the renderable.
    pub fn find(
        &mut self,
        values_set: &ValuesSet,
        documents: &[RenderedDocument],
    ) -> Result<Vec<FileRemark>, String> {
        let repository = self.repository;
        let renderable = self.renderable;
        let default_values = renderable.root_file.with_file_name("values.yaml");

        let mut old_forms = Vec::new();
        for document in documents {
            if !mentions::may_need_conversion(repository.context.pack, &document.text) {
                continue;
            }
            let template = document.template.as_deref();
            let files_to_search: Vec<&Path> = if renderable.is_helm_chart() {
                // Helm lets a later values file override an earlier one, so search from the last. Then the template.
                let values_files = values_set.values_files.iter().rev().chain([&default_values]);
                values_files.map(PathBuf::as_path).chain(template).collect()
            } else {
                iter::once(renderable.root_file.as_path()).chain(renderable.files()).collect()
            };
            let fallback_file = template.unwrap_or(renderable.root_file.as_path());
            // A comment such as `# linode-migrate/accept: monthly-window` allows that lossy change in this document.
            let context = repository.context.with_decisions_in_text(&document.text);

            for object in document.objects()? {
                for mut remark in proof::find_old_forms(&context, &object) {
                    let place = self.guess_position(&remark.finding.path, &object, &files_to_search);
                    let (file, range) = place.unwrap_or((fallback_file, TOP_OF_FILE));
                    // Report nothing for a file that `--exclude` matches.
                    let is_excluded = repository.inputs.excludes_file(file)
                        || template.is_some_and(|template| repository.inputs.excludes_file(template));
                    if is_excluded {
                        continue;
                    }
                    // Such as "As chart/Chart.yaml renders with values-prod.yaml, MESSAGE".
                    remark.finding.message = format!(
                        "As {} renders{}, {}",
                        repository.name(&renderable.root_file),
                        values_set.message_suffix(repository),
                        remark.finding.message
                    );
                    old_forms.push(FileRemark { file: file.to_owned(), range, remark });
                }
            }
        }
        Ok(old_forms)
    }

    /// The first place in `files` that has the field's value, or else its key. A sensitive value is not searched for,
    /// because the report would show the line that has it.
    fn guess_position<'p>(
        &mut self,
        field: &Location,
        object: &Value,
        files: &[&'p Path],
    ) -> Option<(&'p Path, Range<usize>)> {
        if let Some(value) = field.get(object).and_then(Value::as_str)
            && !is_sensitive_at(field)
            && let Some(place) = self.word_search.find(value, files)
        {
            return Some(place);
        }
        self.word_search.find(field.pattern().leaf(), files)
    }
}
