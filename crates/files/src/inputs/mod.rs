//! Expands the inputs into files. An input is one path on the command line: a file, a directory, or `-`. The files are
//! streamed, not collected. A "real" path is canonical; a "given" path is as the user wrote it.

mod exclusions;
mod walk;

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::iter;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use self::exclusions::Exclusions;
use self::walk::{DirectoryWalk, git_root};
use super::input_file::{FilePath, InputFile, STDIN_REAL_PATH};
use super::skipped::Reason;

/// Called with the given path of each file or directory that is skipped.
pub type OnSkip = Arc<dyn Fn(Reason, &Path) + Send + Sync>;

pub fn ignore_skips() -> OnSkip {
    Arc::new(|_, _| ())
}

/// The inputs of a command, and its `--exclude` patterns. It is cheap to clone.
#[derive(Clone)]
pub struct Inputs {
    /// In the order of the command line, without duplicates.
    list: Arc<[Input]>,
    /// The index of each input in `list`.
    index_by_real_path: Arc<HashMap<PathBuf, usize>>,
    exclusions: Arc<Exclusions>,
}

impl Inputs {
    pub fn new(paths: &[PathBuf], exclude_patterns: &[String]) -> Result<Self, ignore::Error> {
        Ok(Self::with_exclusions(paths, Exclusions::parse(exclude_patterns)?))
    }

    fn with_exclusions(paths: &[PathBuf], exclusions: Exclusions) -> Self {
        let mut list = Vec::new();
        let mut index_by_real_path = HashMap::new();
        for path in paths {
            let input = Input::new(path);
            if let Entry::Vacant(slot) = index_by_real_path.entry(input.real_path().to_owned()) {
                slot.insert(list.len());
                list.push(input);
            }
        }
        Self {
            list: list.into(),
            index_by_real_path: index_by_real_path.into(),
            exclusions: exclusions.into(),
        }
    }

    pub fn has_stdin(&self) -> bool {
        self.list.iter().any(|input| matches!(input, Input::Stdin))
    }

    /// All files of the inputs, in no particular order. Sort them by [`Self::input_index`].
    pub fn files(&self, on_skip: &OnSkip) -> impl Iterator<Item = InputFile> + Send {
        self.list.iter().flat_map(move |input| self.files_of(input, on_skip))
    }

    fn files_of(&self, input: &Input, on_skip: &OnSkip) -> Box<dyn Iterator<Item = InputFile> + Send> {
        let is_directory = matches!(input, Input::Directory(_));
        if let Input::File(path) | Input::Directory(path) = input
            && self.exclusions.matches_path_or_parent(&path.given, is_directory)
        {
            on_skip(Reason::Excluded, &path.given);
            return Box::new(iter::empty());
        }
        match input {
            Input::Stdin => Box::new(iter::once(InputFile::Stdin)),
            Input::File(file) => Box::new(iter::once(InputFile::Named(file.clone()))),
            Input::Directory(directory) => {
                Box::new(DirectoryWalk::new(self.clone(), directory.clone(), on_skip.clone()))
            }
        }
    }

    /// The files of the inputs' repositories that [`Self::files`] leaves out for lying outside the inputs, or for
    /// matching `--exclude`. With `check deploy/base`, that includes `deploy/prod/kustomization.yaml`.
    pub fn files_outside_inputs(&self) -> impl Iterator<Item = InputFile> + Send {
        let mut roots = self.outermost_repository_roots();
        // A `DirectoryWalk` does not enter the inputs, or the excluded paths, of the `Inputs` that it is given.
        let not_entered = if self.exclusions.is_empty() {
            // No wanted file lies under an input, so save the walk through them.
            roots.retain(|root| !self.has_input_at(root));
            self.clone()
        } else {
            // The excluded files are wanted, and lie under inputs. So enter everything.
            Self::with_exclusions(&[], Exclusions::none())
        };
        roots
            .into_iter()
            .flat_map(move |root| DirectoryWalk::new(not_entered.clone(), root.into(), ignore_skips()))
            .filter(|file| self.input_file_of(file.real_path()).is_none())
    }

    fn outermost_repository_roots(&self) -> Vec<PathBuf> {
        let mut roots: Vec<_> = self.list.iter().filter_map(Input::repository_root).collect();
        // Sorting puts each directory right before those inside it, which `dedup_by` relies on.
        roots.sort();
        roots.dedup_by(|inner, outer| inner.starts_with(outer));
        roots
    }

    /// Whether `--exclude` leaves out a file that is, or lies under, an input.
    pub fn excludes_file(&self, real: &Path) -> bool {
        let is_within_input = self.input_index(real).is_some();
        is_within_input && self.input_file_of(real).is_none()
    }

    /// The index of the innermost input that is, or contains, the file.
    pub fn input_index(&self, real: &Path) -> Option<usize> {
        real.ancestors().find_map(|ancestor| self.index_by_real_path.get(ancestor)).copied()
    }

    /// Whether this very path is an input. Lying inside one does not count.
    fn has_input_at(&self, real: &Path) -> bool {
        self.index_by_real_path.contains_key(real)
    }

    /// Maps a real path back to the path that the user gave: with `check deploy`, `/repo/deploy/db.yaml` becomes
    /// `deploy/db.yaml`. None if the file is outside the inputs, or if `--exclude` leaves it out.
    pub fn input_file_of(&self, real: &Path) -> Option<InputFile> {
        let index = self.input_index(real)?;
        match &self.list[index] {
            Input::Stdin => Some(InputFile::Stdin),
            Input::File(file) => {
                let is_directory = false;
                let is_excluded = self.exclusions.matches_path_or_parent(&file.given, is_directory);
                if is_excluded { None } else { Some(InputFile::Named(file.clone())) }
            }
            Input::Directory(directory) => {
                let relative = real.strip_prefix(&directory.real).ok()?;
                let file = FilePath { given: directory.given.join(relative), real: real.to_owned() };
                if self.exclusions.excludes_file(directory, &file) {
                    None
                } else {
                    Some(InputFile::Discovered(file))
                }
            }
        }
    }

    /// The first of the inputs' repository roots that contains the file.
    pub fn repository_root_around(&self, real: &Path) -> Option<PathBuf> {
        self.list.iter().filter_map(Input::repository_root).find(|root| real.starts_with(root))
    }
}

enum Input {
    Stdin,
    File(FilePath),
    Directory(FilePath),
}

impl Input {
    fn new(path: &Path) -> Self {
        if path.as_os_str() == "-" {
            Self::Stdin
        } else if path.is_dir() {
            Self::Directory(path.into())
        } else {
            Self::File(path.into())
        }
    }

    fn real_path(&self) -> &Path {
        match self {
            Self::Stdin => Path::new(STDIN_REAL_PATH),
            Self::File(path) | Self::Directory(path) => &path.real,
        }
    }

    /// The root of the input's repository: Git's top directory, or else the working directory for a relative path below
    /// it, or else the input itself if it is a directory.
    fn repository_root(&self) -> Option<PathBuf> {
        let (Self::File(path) | Self::Directory(path)) = self else { return None };
        if let Some(root) = git_root(&path.real) {
            return Some(root.to_owned());
        }
        if let Ok(working_directory) = Path::new(".").canonicalize()
            && path.given.is_relative()
            && path.real.starts_with(&working_directory)
        {
            return Some(working_directory);
        }
        if matches!(self, Self::Directory(_)) { Some(path.real.clone()) } else { None }
    }
}

pub fn list_files(paths: &[PathBuf]) -> Vec<InputFile> {
    let inputs = Inputs::with_exclusions(paths, Exclusions::none());
    let mut files: Vec<_> = inputs.files(&ignore_skips()).collect();
    files.sort_by(|left, right| left.real_path().cmp(right.real_path()));
    files
}
