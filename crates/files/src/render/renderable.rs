//! Defines `Renderable`, a Helm chart or kustomization with its files. Rendering copies the files to a temporary
//! directory, applies the planned edits there, and runs the user's tool on the copy.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, io};

use linode_migrate_core::base::join;
use linode_migrate_core::documents::kustomize::Disk;
use linode_migrate_core::documents::{mentions, top_level_objects};
use linode_migrate_core::rules::Pack;
use linode_migrate_core::syntax::yaml;
use serde_json::Value;
use tempfile::TempDir;

use super::tool::{self, Failure, TIME_LIMIT};
use crate::input_file::InputFile;
use crate::kustomize_disk::Repository;

/// The directory, inside the temporary one, that holds the copies of a renderable's files.
pub const FILES_DIRECTORY: &str = "files";
const MAX_COPY_MIB: u64 = 256;
const MAX_COPY_BYTES: u64 = MAX_COPY_MIB * 1024 * 1024;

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
    fn tools(&self) -> &'static str;

    /// The values files that lie beside a chart. None for a kustomization.
    fn values_files(&self) -> Option<&[PathBuf]>;

    /// Writes any other files that the tool needs into `root`. Returns alternative commands, in order of preference.
    fn commands(&self, root: &Path, request: &RenderRequest<'_>) -> io::Result<Vec<Command>>;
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
        let documents = yaml::parse_as_helm(&self.text)
            .map_err(|problem| format!("its output cannot be read: {}", problem.cause))?;
        Ok(documents.iter().flat_map(top_level_objects).map(|(_, object)| object.clone()).collect())
    }
}

/// The objects of all the documents, in order.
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
        self.renderer.values_files().is_some()
    }

    /// The sets of values files to render with: the empty set; each file alone, whether it lies beside the chart or is
    /// among `named_files` (the `--values` options); and all `named_files` together.
    pub fn values_sets(&self, named_files: &[PathBuf]) -> Vec<ValuesSet> {
        let mut values_sets = vec![ValuesSet::default()];
        let Some(files_beside_chart) = self.renderer.values_files() else { return values_sets };
        let other_files = named_files.iter().filter(|file| !files_beside_chart.contains(file));
        for file in files_beside_chart.iter().chain(other_files) {
            values_sets.push(ValuesSet { values_files: vec![file.clone()] });
        }
        if named_files.len() > 1 {
            values_sets.push(ValuesSet { values_files: named_files.to_vec() });
        }
        values_sets
    }

    /// Whether any of the renderable's files may mention the rule pack's kinds.
    pub fn mentions_pack_kinds(&self, pack: &Pack) -> bool {
        self.entries.values().any(|entry| match entry {
            Entry::Copy(file) => text_of(file).is_some_and(|text| mentions::may_need_conversion(pack, &text)),
            Entry::Unpacked(bytes) => mentions::may_need_conversion(pack, &String::from_utf8_lossy(bytes)),
            Entry::Link(_) => false,
        })
    }

    /// Renders a temporary copy with the first tool that is installed. The error is worded to go inside a sentence.
    pub fn render(&self, request: &RenderRequest<'_>) -> Result<Vec<RenderedDocument>, String> {
        if let Some(unrenderable_reason) = &self.unrenderable_reason {
            return Err(unrenderable_reason.clone());
        }
        let cannot_copy = |error: io::Error| format!("it cannot be copied to a temporary directory: {error}");
        let directory = TempDir::new().map_err(cannot_copy)?;
        let root = &directory.path().canonicalize().map_err(cannot_copy)?;
        self.copy_to(root, request.edits).map_err(cannot_copy)?;
        for mut command in self.renderer.commands(root, request).map_err(cannot_copy)? {
            // Neither path exists, so the tool finds no cluster and no plugins.
            command.env("KUBECONFIG", root.join("no-cluster")).env("HELM_PLUGINS", root.join("no-plugins"));
            match tool::run(command, TIME_LIMIT) {
                Ok(output) => {
                    return Ok(output.split("\n---\n").map(|text| self.rendered_document(text)).collect());
                }
                Err(Failure::Because(reason)) => {
                    // The temporary directory means nothing to the user, so cut it from the paths in the message.
                    let copy_prefix = root.join(FILES_DIRECTORY).display().to_string();
                    return Err(reason.replace(&copy_prefix, ""));
                }
                // Try the next tool.
                Err(Failure::NotInstalled) => {}
            }
        }
        Err(format!("it needs {} on PATH", self.renderer.tools()))
    }

    fn copy_to(&self, root: &Path, edits: &Edits<'_>) -> io::Result<()> {
        let sizes = self.files().filter_map(|file| fs::metadata(file).ok()).map(|metadata| metadata.len());
        if sizes.sum::<u64>() > MAX_COPY_BYTES {
            return Err(io::Error::other(format!(
                "its files are larger than the limit of {MAX_COPY_MIB} MiB"
            )));
        }
        let (links, files): (Vec<_>, Vec<_>) =
            self.entries.iter().partition(|(_, entry)| matches!(entry, Entry::Link(_)));
        // Links come last, so that no file is written through one.
        for (path_in_copy, entry) in files.into_iter().chain(links) {
            let path = root.join(path_in_copy);
            fs::create_dir_all(path.parent().unwrap_or(root))?;
            match entry {
                Entry::Copy(file) => match edits.get(file.as_path()) {
                    Some(text) => fs::write(path, text)?,
                    None if file.exists() => fs::write(path, fs::read(file)?)?,
                    // A file that only an edit would create, and this rendering lacks that edit.
                    None => {}
                },
                Entry::Unpacked(bytes) => fs::write(path, bytes)?,
                // Ignore a failure: the tool reports the missing path if it needs it.
                Entry::Link(target) => drop(link(&root.join(target), &path)),
            }
        }
        Ok(())
    }

    fn rendered_document(&self, text: &str) -> RenderedDocument {
        RenderedDocument {
            text: format!("{}\n", text.trim_end_matches('\n')),
            template: self.template_of(text),
        }
    }

    /// The real path of a document's template, from Helm's `# Source: CHART/PATH` comment. None if there is no such
    /// comment, or the template is not a file on disk.
    fn template_of(&self, text: &str) -> Option<PathBuf> {
        let (_chart_name, path) =
            text.lines().take(2).find_map(|line| line.strip_prefix("# Source: ")?.split_once('/'))?;
        let entry =
            self.entries.get(&Path::new(FILES_DIRECTORY).join(path)).or_else(|| self.subchart_entry(path));
        match entry {
            Some(Entry::Copy(file)) => Some(file.clone()),
            _ => None,
        }
    }

    /// The entry for a subchart's template. Helm prints the subchart's name, as in `charts/db/templates/a.yaml`, but
    /// the copy may be `charts/local-7/templates/a.yaml`. So only the part from `templates/` on is compared.
    fn subchart_entry(&self, path: &str) -> Option<&Entry> {
        let path_in_subchart = &path[path.rfind("templates/")?..];
        let subcharts = Path::new(FILES_DIRECTORY).join("charts");
        self.entries
            .iter()
            .find(|(copy, _)| copy.starts_with(&subcharts) && copy.ends_with(path_in_subchart))
            .map(|(_, entry)| entry)
    }
}

#[cfg(unix)]
fn link(target: &Path, path: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink(target, path)
}

#[cfg(windows)]
fn link(target: &Path, path: &Path) -> io::Result<()> {
    if target.is_dir() {
        std::os::windows::fs::symlink_dir(target, path)
    } else {
        fs::copy(target, path).map(drop)
    }
}
