//! Finds the old forms (fields and kinds that need conversion) in the rendered output of a source, which is a chart or
//! kustomization. Each is placed in one of the source's own files. A variant is one choice of Helm values files.

use std::iter;
use std::ops::Range;
use std::path::{Path, PathBuf};

use linode_migrate_core::base::{Location, is_sensitive_at};
use linode_migrate_core::documents::kustomize::Disk;
use linode_migrate_core::documents::{Remark, mentions, proof};
use linode_migrate_core::findings::Finding;
use serde_json::Value;

use super::place::TextSearchCache;
use super::source::{Rendered, Source, Variant};
use crate::kustomize_disk::Repository;

const TOP_OF_FILE: Range<usize> = 0..0;

/// A remark about a place in a file, by its real path.
#[derive(Clone)]
pub struct FileRemark {
    pub file: PathBuf,
    pub range: Range<usize>,
    pub remark: Remark,
}

impl FileRemark {
    pub fn at_top(file: &Path, finding: Finding) -> Self {
        Self { file: file.to_owned(), range: TOP_OF_FILE, remark: finding.into() }
    }
}

/// Searches the renderings of one source.
pub struct OldFormFinder<'f, 'a> {
    repository: &'f Repository<'f, 'a>,
    source: &'f Source,
    words: TextSearchCache,
}

impl<'f, 'a> OldFormFinder<'f, 'a> {
    pub fn new(repository: &'f Repository<'f, 'a>, source: &'f Source) -> Self {
        Self { repository, source, words: TextSearchCache::default() }
    }

    /// Finds the old forms in rendered documents. Each is reported at the first place in the source's files that has
    /// its value, or else its key, or else at the top of the template or of the file that defines the source.
    pub fn find(&mut self, variant: &Variant, documents: &[Rendered]) -> Result<Vec<FileRemark>, String> {
        let repository = self.repository;
        let source = self.source;
        let default_values = source.anchor.with_file_name("values.yaml");

        let mut old_forms = Vec::new();
        for document in documents {
            if !mentions::is_relevant(repository.context.pack, &document.text) {
                continue;
            }
            let template = document.template.as_deref();
            let files_to_search: Vec<&Path> = if source.takes_values() {
                // A chart's values files in Helm's order of precedence, and then the template.
                let values_files = variant.values_files.iter().rev().chain([&default_values]);
                values_files.map(PathBuf::as_path).chain(template).collect()
            } else {
                iter::once(source.anchor.as_path()).chain(source.files()).collect()
            };
            let fallback_file = template.unwrap_or(source.anchor.as_path());
            // A template can accept a decision in a comment.
            let context = repository.context.for_text(&document.text);

            for object in document.objects()? {
                for mut remark in proof::remarks(&context, &object) {
                    let place = self.place_of(&remark.finding.path, &object, &files_to_search);
                    let (file, range) = place.unwrap_or((fallback_file, TOP_OF_FILE));
                    let is_excluded = repository.inputs.excludes_file(file)
                        || template.is_some_and(|template| repository.inputs.excludes_file(template));
                    if is_excluded {
                        continue;
                    }
                    // Such as "As chart/Chart.yaml renders with values-prod.yaml, MESSAGE".
                    remark.finding.message = format!(
                        "As {} renders{}, {}",
                        repository.name(&source.anchor),
                        variant.with_clause(repository),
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
    fn place_of<'p>(
        &mut self,
        field: &Location,
        object: &Value,
        files: &[&'p Path],
    ) -> Option<(&'p Path, Range<usize>)> {
        if let Some(value) = field.get(object).and_then(Value::as_str)
            && !is_sensitive_at(field)
            && let Some(place) = self.words.find(value, files)
        {
            return Some(place);
        }
        self.words.find(field.pattern().leaf(), files)
    }
}
