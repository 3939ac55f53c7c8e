//! Implements `Disk`, through which the core crate's Kustomize planner reads files. A kustomization can refer to any
//! file in the repository, not only to the inputs (the paths given on the command line).

use std::fs;
use std::path::{Path, PathBuf};

use linode_migrate_core::documents::kustomize::Disk;
use linode_migrate_core::documents::{Context, Draft};
use linode_migrate_core::syntax::ParsedYaml;

use super::examine::{self, BYTE_ORDER_MARK};
use super::input_file::{Content, InputFile, Language};
use super::inputs::Inputs;

pub struct Repository<'r, 'a> {
    pub context: &'r Context<'a>,
    pub inputs: &'r Inputs,
    /// The text of standard input, saved because it cannot be read twice.
    pub stdin: Option<String>,
}

impl Repository<'_, '_> {
    /// The file's text, with its byte order mark. None for a backup, or a file that cannot be read as text.
    pub fn text(&self, file: &Path) -> Option<String> {
        if file == InputFile::Stdin.real_path() {
            return self.stdin.clone();
        }
        let (skips_backups, is_relevant_if_unreadable) = (true, |_: &str| false);
        match InputFile::Found(file.into()).content(skips_backups, is_relevant_if_unreadable) {
            Ok(Content::Text(text)) => Some(text),
            _ => None,
        }
    }
}

impl Disk for Repository<'_, '_> {
    fn file(&self, path: &Path) -> Option<PathBuf> {
        if path.is_absolute() && path.is_file() { path.canonicalize().ok() } else { None }
    }

    fn directory(&self, path: &Path) -> Option<PathBuf> {
        if path.is_absolute() && path.is_dir() { path.canonicalize().ok() } else { None }
    }

    fn list(&self, directory: &Path) -> Vec<PathBuf> {
        let entries = fs::read_dir(directory).into_iter().flatten().flatten();
        let wanted = entries.filter(|entry| match entry.file_type() {
            Ok(kind) if kind.is_dir() => entry.file_name() != ".git",
            _ => InputFile::Found(entry.path().into()).language() == Language::Yaml && !entry.path().is_dir(),
        });
        let mut paths: Vec<_> = wanted.map(|entry| entry.path()).collect();
        paths.sort();
        paths
    }

    fn read(&self, file: &Path) -> Option<String> {
        self.text(file).map(|text| text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&text).to_owned())
    }

    fn root_of(&self, file: &Path) -> PathBuf {
        self.inputs.root_of(file).unwrap_or_else(|| file.parent().unwrap_or(file).to_owned())
    }

    fn is_input(&self, file: &Path) -> bool {
        self.inputs.input_file_of(file).is_some()
    }

    fn name(&self, file: &Path) -> String {
        let from_root = || file.strip_prefix(self.root_of(file)).unwrap_or(file).display().to_string();
        self.inputs.input_file_of(file).map_or_else(from_root, |input_file| input_file.name())
    }

    fn draft(&self, parsed: &ParsedYaml) -> Draft {
        examine::draft(self.context, parsed)
    }
}
