//! Defines `Renderable`, a Helm chart or kustomization with its files, and the input and output of rendering one.
//! `temporary_copy.rs` does the rendering.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

use linode_migrate_core::base::join;
use linode_migrate_core::documents::kustomize::Disk;
use linode_migrate_core::documents::{mentions, top_level_objects};
use linode_migrate_core::rules::Pack;
use linode_migrate_core::syntax::yaml;
use serde_json::Value;

use crate::input_file::InputFile;
use crate::kustomize_disk::Repository;

/// The directory, inside the temporary one, that holds the copies of a renderable's files.
pub const FILES_DIRECTORY: &str = "files";

/// The new text of each changed file, by its real path.
pub type Edits<'e> = HashMap<&'e Path, &'e str>;

pub struct Renderable {
    /// The file that defines the renderable, such as `Chart.yaml` or `kustomization.yaml`.
    pub root_file: PathBuf,
    /// The files to create, by their paths in the temporary copy.
    pub(super) entries: BTreeMap<PathBuf, Entry>,
    pub(super) renderer: Box<dyn Renderer>,
    /// Why rendering cannot work, if that is known in advance. A clause, such as "it has `helmCharts`, ...".
    pub(super) unrenderable_reason: Option<String>,
    /// The renderable is a base or a subchart, so failing to render alone is no error.
    pub is_base_or_subchart: bool,
}

pub enum Entry {
    /// A copy of the file at this canonical path. The file may exist only as an edit.
    Copy(PathBuf),
    /// The content of a file in a subchart archive.
    Unpacked(Vec<u8>),
    /// A symlink to another path in the copy.
    Link(PathBuf),
}

/// The files to pass as `--values` in one rendering. The chart's own `values.yaml` always applies too.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct ValuesSet {
    pub values_files: Vec<PathBuf>,
}

impl ValuesSet {
    pub fn has_only_defaults(&self) -> bool {
        self.values_files.is_empty()
    }

    /// Names the files in a message, such as ` with values-prod.yaml`. Empty for the default values.
    pub fn message_suffix(&self, repository: &Repository<'_, '_>) -> String {
        if self.has_only_defaults() {
            return String::new();
        }
        format!(" with {}", join(self.values_files.iter().map(|file| repository.name(file))))
    }
}

/// What differs between Helm and Kustomize.
pub trait Renderer: Send + Sync {
    /// The tools, as a message names them.
    fn tool_names(&self) -> &'static str;

    /// Some, though possibly empty, for every chart. None for a kustomization.
    fn values_files_beside_chart(&self) -> Option<&[PathBuf]>;

    /// Writes any other files that the tool needs into `temp_dir`. Of the commands that it returns, only the
    /// first whose program is installed is run.
    fn candidate_commands(&self, temp_dir: &Path, request: &RenderRequest<'_>) -> io::Result<Vec<Command>>;
}

pub struct RenderRequest<'r> {
    pub pack: &'r Pack,
    pub edits: &'r Edits<'r>,
    pub values_set: &'r ValuesSet,
    pub release: Option<&'r str>,
    pub namespace: Option<&'r str>,
}

/// One document of a tool's output.
pub struct RenderedDocument {
    pub text: String,
    /// The template that Helm names for it.
    pub template: Option<PathBuf>,
}

impl RenderedDocument {
    /// The document's Kubernetes object, or the items if it is a `List`.
    pub fn objects(&self) -> Result<Vec<Value>, String> {
        let documents = yaml::parse_allowing_repeated_keys(&self.text)
            .map_err(|problem| format!("its output cannot be read: {}", problem.cause))?;
        Ok(documents.iter().flat_map(top_level_objects).map(|(_, object)| object.clone()).collect())
    }
}

pub fn objects_in(documents: &[RenderedDocument]) -> Result<Vec<Value>, String> {
    let mut objects = Vec::new();
    for document in documents {
        objects.extend(document.objects()?);
    }
    Ok(objects)
}

/// The file's text. None for a binary file, or one that cannot be read.
pub fn text_of(file: &Path) -> Option<String> {
    let skips_backups = false;
    InputFile::Discovered(file.into()).text_if_readable(skips_backups)
}

impl Renderable {
    /// The canonical paths of the files that are copied.
    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.entries.values().filter_map(|entry| match entry {
            Entry::Copy(file) => Some(file.as_path()),
            Entry::Unpacked(_) | Entry::Link(_) => None,
        })
    }

    pub fn is_helm_chart(&self) -> bool {
        self.renderer.values_files_beside_chart().is_some()
    }

    /// The sets of values files to render with: the empty set; each file alone, whether it lies beside the chart or is
    /// among `named_files` (the `--values` options); and all `named_files` together.
    pub fn values_sets(&self, named_files: &[PathBuf]) -> Vec<ValuesSet> {
        let mut values_sets = vec![ValuesSet::default()];
        let Some(files_beside_chart) = self.renderer.values_files_beside_chart() else { return values_sets };
        let other_files = named_files.iter().filter(|file| !files_beside_chart.contains(file));
        for file in files_beside_chart.iter().chain(other_files) {
            values_sets.push(ValuesSet { values_files: vec![file.clone()] });
        }
        if named_files.len() > 1 {
            values_sets.push(ValuesSet { values_files: named_files.to_vec() });
        }
        values_sets
    }

    pub fn mentions_pack_kinds(&self, pack: &Pack) -> bool {
        self.entries.values().any(|entry| match entry {
            Entry::Copy(file) => text_of(file).is_some_and(|text| mentions::may_need_conversion(pack, &text)),
            Entry::Unpacked(bytes) => mentions::may_need_conversion(pack, &String::from_utf8_lossy(bytes)),
            Entry::Link(_) => false,
        })
    }
}
