//! One file to examine: its path, how the user came to include it, and its language. `reading.rs` reads it.

use std::path::{Path, PathBuf};

use linode_migrate_core::documents::overlay;

/// Standard input has no path. Where files are known by their real paths, it goes by the empty one.
pub const STDIN_REAL_PATH: &str = "";

#[derive(Clone)]
pub enum InputFile {
    Stdin,
    /// Named on the command line.
    Named(FilePath),
    /// A file that the user did not name, so it may not be a manifest. It was found by walking a directory, or a chart
    /// or kustomization uses it.
    Discovered(FilePath),
    /// A part of a directory that could not be listed.
    Unlisted(FilePath, ignore::Error),
}

#[derive(Clone)]
pub struct FilePath {
    /// As the user wrote it, for reports.
    pub(super) given: PathBuf,
    /// Absolute and without links, if the file exists.
    pub(super) real: PathBuf,
}

impl<P: AsRef<Path>> From<P> for FilePath {
    fn from(path: P) -> Self {
        let given = path.as_ref().to_owned();
        Self { real: given.canonicalize().unwrap_or_else(|_| given.clone()), given }
    }
}

impl FilePath {
    /// The part of the path `given` that lies below this directory.
    pub(super) fn relative<'p>(&self, given: &'p Path) -> &'p Path {
        given.strip_prefix(&self.given).unwrap_or(given)
    }

    /// The `FilePath` of a path under this directory, without a system call. No part in between may be a symlink.
    pub(super) fn descendant(&self, given: PathBuf) -> Self {
        Self { real: self.real.join(self.relative(&given)), given }
    }
}

/// A path as reports show it: without a leading `./`.
pub fn shown_name(given: &Path) -> String {
    given.strip_prefix(".").unwrap_or(given).display().to_string()
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Language {
    /// YAML or JSON.
    Yaml,
    Hcl,
    /// Any other file. If it was found in a directory, it is only searched, and never rewritten.
    Other,
}

impl InputFile {
    /// A file outside the inputs. Reports show it as `name`.
    pub(super) fn outside_inputs(name: impl Into<PathBuf>, real: &Path) -> Self {
        Self::Discovered(FilePath { given: name.into(), real: real.to_owned() })
    }

    fn file_path(&self) -> Option<&FilePath> {
        match self {
            Self::Stdin => None,
            Self::Named(path) | Self::Discovered(path) | Self::Unlisted(path, _) => Some(path),
        }
    }

    /// The path as the user wrote it. None for standard input.
    pub fn given_path(&self) -> Option<&Path> {
        self.file_path().map(|path| path.given.as_path())
    }

    /// The canonical path. It is empty for standard input.
    pub fn real_path(&self) -> &Path {
        match self.file_path() {
            Some(path) => &path.real,
            None => Path::new(STDIN_REAL_PATH),
        }
    }

    pub fn name(&self) -> String {
        match self.given_path() {
            Some(given) => shown_name(given),
            None => "<stdin>".to_owned(),
        }
    }

    pub fn is_stdin(&self) -> bool {
        matches!(self, Self::Stdin)
    }

    pub fn is_discovered(&self) -> bool {
        matches!(self, Self::Discovered(_))
    }

    pub fn should_be_manifest(&self) -> bool {
        !self.is_discovered() || self.language() == Language::Yaml
    }

    pub fn language(&self) -> Language {
        let Some(path) = self.given_path() else { return Language::Yaml };
        if path.extension().is_none() {
            // Most files without an extension are not YAML. One that the user named is, and so is `Kustomization`.
            let is_yaml = !self.is_discovered() || overlay::has_kustomization_name(path);
            return if is_yaml { Language::Yaml } else { Language::Other };
        }
        if self.has_ending(&["yaml", "yml", "json"]) {
            Language::Yaml
        } else if self.has_ending(&["hcl", "tf", "tofu"]) {
            Language::Hcl
        } else {
            Language::Other
        }
    }

    pub(super) fn has_ending(&self, endings: &[&str]) -> bool {
        let ending = self.given_path().and_then(Path::extension);
        ending.is_some_and(|ending| endings.iter().any(|known| ending.eq_ignore_ascii_case(known)))
    }
}
