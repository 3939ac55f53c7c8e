//! Implements `Disk`, through which the core crate's Kustomize planner reads files. A kustomization can refer to any
//! file in the repository, not only to the inputs (the paths given on the command line).

use std::fs::{self, DirEntry};
use std::path::{Path, PathBuf};

use linode_migrate_core::documents::kustomize::Disk;
use linode_migrate_core::documents::{Context, Draft};
use linode_migrate_core::syntax::ParsedYaml;

use super::examine::{self, BYTE_ORDER_MARK};
use super::input_file::{InputFile, Language, STDIN_REAL_PATH};
use super::inputs::Inputs;

/// Read access to the files of the repositories that contain the inputs.
pub struct Repository<'r, 'a> {
    pub context: &'r Context<'a>,
    pub inputs: &'r Inputs,
    /// The text of standard input, saved because it cannot be read twice.
    pub stdin: Option<String>,
}

impl Repository<'_, '_> {
    /// The file's text, with its byte order mark. None for a backup, or a file that cannot be read as text.
    pub fn text(&self, file: &Path) -> Option<String> {
        if file == Path::new(STDIN_REAL_PATH) {
            return self.stdin.clone();
        }
        let skips_backups = true;
        InputFile::Discovered(file.into()).text_if_readable(skips_backups)
    }
}

/// Whether the entry is a YAML file, or a directory other than `.git`. A link to a directory is neither.
fn may_hold_manifests(entry: &DirEntry) -> bool {
    if entry.file_type().is_ok_and(|file_type| file_type.is_dir()) {
        return entry.file_name() != ".git";
    }
    InputFile::Discovered(entry.path().into()).language() == Language::Yaml && !entry.path().is_dir()
}

impl Disk for Repository<'_, '_> {
    fn file(&self, path: &Path) -> Option<PathBuf> {
        if path.is_absolute() && path.is_file() { path.canonicalize().ok() } else { None }
    }

    fn directory(&self, path: &Path) -> Option<PathBuf> {
        if path.is_absolute() && path.is_dir() { path.canonicalize().ok() } else { None }
    }

    fn list(&self, directory: &Path) -> Vec<PathBuf> {
        let Ok(entries) = fs::read_dir(directory) else { return Vec::new() };
        let mut paths: Vec<_> =
            entries.flatten().filter(may_hold_manifests).map(|entry| entry.path()).collect();
        paths.sort();
        paths
    }

    fn read(&self, file: &Path) -> Option<String> {
        self.text(file).map(|text| text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&text).to_owned())
    }

    fn repository_root(&self, file: &Path) -> PathBuf {
        self.inputs.repository_root_around(file).unwrap_or_else(|| file.parent().unwrap_or(file).to_owned())
    }

    fn may_edit(&self, file: &Path) -> bool {
        self.inputs.input_file_of(file).is_some()
    }

    fn name(&self, file: &Path) -> String {
        match self.inputs.input_file_of(file) {
            Some(input_file) => input_file.name(),
            None => file.strip_prefix(self.repository_root(file)).unwrap_or(file).display().to_string(),
        }
    }

    fn convert_alone(&self, parsed: &ParsedYaml) -> Draft {
        examine::convert_documents(self.context, parsed)
    }
}
