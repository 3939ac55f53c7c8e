//! Matches paths against the `--exclude` patterns, which are written as in `.gitignore`.
//!
//! A path under a directory that the user named has two spellings, and a pattern may match either. With
//! `check deploy`, the file `deploy/old/a.yaml` is excluded by `/old` and also by `deploy/old`.

use std::path::Path;

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use crate::input_file::FilePath;

pub struct Exclusions {
    patterns: Gitignore,
}

impl Exclusions {
    pub fn none() -> Self {
        Self { patterns: Gitignore::empty() }
    }

    pub fn parse(patterns: &[String]) -> Result<Self, ignore::Error> {
        let mut builder = GitignoreBuilder::new("");
        for pattern in patterns {
            // `./x` becomes `/x`, which is how `.gitignore` anchors a pattern at the top directory.
            let line = if pattern.starts_with("./") { &pattern[1..] } else { pattern.as_str() };
            let ignore_file = None;
            builder.add_line(ignore_file, line)?;
        }
        Ok(Self { patterns: builder.build()? })
    }

    pub fn is_empty(&self) -> bool {
        self.patterns.is_empty()
    }

    /// Whether a pattern matches an entry that a walk of `directory` has reached. The entry's parents are not tested,
    /// because the walk does not enter an excluded directory.
    pub fn excludes_entry(&self, directory: &FilePath, entry: &FilePath, is_directory: bool) -> bool {
        spellings(directory, entry).into_iter().any(|path| self.matches(path, is_directory))
    }

    /// Whether a pattern matches a file under `directory`, or one of that file's parents.
    pub fn excludes_file(&self, directory: &FilePath, file: &FilePath) -> bool {
        let is_directory = false;
        spellings(directory, file).into_iter().any(|path| self.matches_path_or_parent(path, is_directory))
    }

    pub fn matches_path_or_parent(&self, path: &Path, is_directory: bool) -> bool {
        if self.is_empty() {
            return false;
        }
        path.ancestors().enumerate().any(|(levels_up, ancestor)| {
            // `.`, `..` and `/` have no name for a pattern to match.
            ancestor.file_name().is_some() && self.matches(ancestor, is_directory || levels_up > 0)
        })
    }

    fn matches(&self, path: &Path, is_directory: bool) -> bool {
        self.patterns.matched(path, is_directory).is_ignore()
    }
}

/// The two spellings of a path under `directory`: relative to it, and starting with it as the user wrote it.
fn spellings<'p>(directory: &FilePath, path: &'p FilePath) -> [&'p Path; 2] {
    [directory.relative(&path.given), path.given.as_path()]
}
