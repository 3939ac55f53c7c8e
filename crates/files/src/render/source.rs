//! Defines `Source`, a chart or kustomization with its files. Rendering copies the files to a temporary directory,
//! applies the planned edits there, and runs the user's tool on the copy.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, io};

use linode_migrate_core::documents::{mentions, outermost};
use linode_migrate_core::rules::Pack;
use linode_migrate_core::syntax::yaml;
use serde_json::Value;
use tempfile::TempDir;

use super::tool::{self, Failure, TIME_LIMIT};
use crate::input_file::{Content, InputFile};

const MAX_COPY_MIB: u64 = 256;

/// The new text of each changed file, by its real path.
pub type Edits<'e> = HashMap<&'e Path, &'e str>;

pub struct Source {
    /// The file that defines the source, such as `Chart.yaml` or `kustomization.yaml`.
    pub anchor: PathBuf,
    /// The files to create, by their paths in the temporary copy.
    pub(super) entries: BTreeMap<PathBuf, Entry>,
    pub(super) renderer: Box<dyn Renderer>,
    /// Why the source cannot be rendered, if that is known in advance. Worded to go inside a sentence.
    pub(super) obstacle: Option<String>,
    /// The source is a base or a subchart, so failing to render alone is no error.
    pub is_part_of_another: bool,
}

pub enum Entry {
    /// A copy of the file at this canonical path. The file may exist only as an edit.
    Copy(PathBuf),
    /// The content of a file in a subchart archive.
    Unpacked(Vec<u8>),
    /// A symlink to another path in the copy.
    Link(PathBuf),
}

/// The values files of one rendering, beside the chart's own `values.yaml`.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Variant(pub Vec<PathBuf>);

pub trait Renderer: Send + Sync {
    /// The tools, as a message names them.
    fn tools(&self) -> &'static str;

    /// The values files that lie beside a chart. None for a source that takes no values.
    fn values_files(&self) -> Option<&[PathBuf]>;

    /// Writes any other files that the tool needs into `root`. Returns alternative commands, in order of preference.
    fn commands(&self, root: &Path, request: &Request<'_>) -> io::Result<Vec<Command>>;
}

pub struct Request<'r> {
    pub pack: &'r Pack,
    pub edits: &'r Edits<'r>,
    pub variant: &'r Variant,
    pub release: Option<&'r str>,
    pub namespace: Option<&'r str>,
}

/// One document of a tool's output.
pub struct Rendered {
    pub text: String,
    /// The template that Helm names for it.
    pub template: Option<PathBuf>,
}

impl Rendered {
    pub fn objects(&self) -> Result<Vec<Value>, String> {
        let documents = yaml::parse_as_helm(&self.text);
        let documents =
            documents.map_err(|problem| format!("its output cannot be read: {}", problem.cause))?;
        Ok(documents.iter().flat_map(outermost).map(|(_, object)| object.clone()).collect())
    }
}

/// None for a binary file, or one that cannot be read.
pub fn text_of(file: &Path) -> Option<String> {
    match InputFile::Found(file.into()).content(false, |_| false) {
        Ok(Content::Text(text)) => Some(text),
        _ => None,
    }
}

impl Source {
    /// The canonical paths of the files that are copied.
    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.entries
            .values()
            .filter_map(|entry| if let Entry::Copy(file) = entry { Some(&**file) } else { None })
    }

    pub fn takes_values(&self) -> bool {
        self.renderer.values_files().is_some()
    }

    /// The sets of values files to render with: none, each file alone, and all the `named` files together.
    pub fn variants(&self, named: &[PathBuf]) -> Vec<Variant> {
        let mut variants = vec![Variant::default()];
        if let Some(beside) = self.renderer.values_files() {
            let others = named.iter().filter(|file| !beside.contains(file));
            variants.extend(beside.iter().chain(others).map(|file| Variant(vec![file.clone()])));
            variants.extend((named.len() > 1).then(|| Variant(named.to_vec())));
        }
        variants
    }

    /// Whether any of the source's files may mention the rule pack's kinds.
    pub fn concerns(&self, pack: &Pack) -> bool {
        self.entries.values().any(|entry| match entry {
            Entry::Copy(file) => text_of(file).is_some_and(|text| mentions::is_relevant(pack, &text)),
            Entry::Unpacked(bytes) => mentions::is_relevant(pack, &String::from_utf8_lossy(bytes)),
            Entry::Link(_) => false,
        })
    }

    /// Renders a temporary copy with the first tool that is installed. The error is worded to go inside a sentence.
    pub fn render(&self, request: &Request<'_>) -> Result<Vec<Rendered>, String> {
        if let Some(obstacle) = &self.obstacle {
            return Err(obstacle.clone());
        }
        let cannot_copy = |error: io::Error| format!("it cannot be copied to a temporary directory: {error}");
        let directory = TempDir::new().map_err(cannot_copy)?;
        let root = &directory.path().canonicalize().map_err(cannot_copy)?;
        self.copy_to(root, request.edits).map_err(cannot_copy)?;
        for mut command in self.renderer.commands(root, request).map_err(cannot_copy)? {
            command.env("KUBECONFIG", root.join("no-cluster")).env("HELM_PLUGINS", root.join("no-plugins"));
            match tool::run(command, TIME_LIMIT) {
                Ok(output) => return Ok(output.split("\n---\n").map(|text| self.document(text)).collect()),
                Err(Failure::Because(reason)) => {
                    return Err(reason.replace(&root.join("files").display().to_string(), ""));
                }
                Err(Failure::NotInstalled) => {}
            }
        }
        Err(format!("it needs {} on PATH", self.renderer.tools()))
    }

    fn copy_to(&self, root: &Path, edits: &Edits<'_>) -> io::Result<()> {
        let sizes = self.files().filter_map(|file| Some(fs::metadata(file).ok()?.len()));
        if sizes.sum::<u64>() > MAX_COPY_MIB << 20 {
            return Err(io::Error::other(format!(
                "its files are larger than the limit of {MAX_COPY_MIB} MiB"
            )));
        }
        let is_link = |(_, entry): &(_, &Entry)| matches!(entry, Entry::Link(_));
        let (links, files): (Vec<_>, Vec<_>) = self.entries.iter().partition(is_link);
        // Links come last, so that no file is written through one.
        for (path, entry) in files.into_iter().chain(links) {
            let path = root.join(path);
            fs::create_dir_all(path.parent().unwrap_or(root))?;
            match entry {
                Entry::Copy(file) => match edits.get(&**file) {
                    Some(text) => fs::write(path, text)?,
                    None if file.exists() => fs::write(path, fs::read(file)?)?,
                    None => {}
                },
                Entry::Unpacked(bytes) => fs::write(path, bytes)?,
                // Ignore a failure: the tool reports the missing path if it needs it.
                Entry::Link(target) => drop(link(&root.join(target), &path)),
            }
        }
        Ok(())
    }

    /// Wraps one output document, and finds its template from Helm's `# Source: CHART/PATH` comment.
    fn document(&self, text: &str) -> Rendered {
        let named = text.lines().take(2).find_map(|line| line.strip_prefix("# Source: ")?.split_once('/'));
        let template = named.and_then(|(_, path)| {
            // Helm prints a subchart's name, which may differ from its directory. So match from `templates/` on.
            let in_subchart = || {
                let inner = &path[path.rfind("templates/")?..];
                let mut entries = self.entries.iter().filter(|(other, _)| other.starts_with("files/charts"));
                Some(entries.find(|(other, _)| other.ends_with(inner))?.1)
            };
            let Entry::Copy(file) = self.entries.get(&Path::new("files").join(path)).or_else(in_subchart)?
            else {
                return None;
            };
            Some(file.clone())
        });
        Rendered { text: format!("{}\n", text.trim_end_matches('\n')), template }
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
