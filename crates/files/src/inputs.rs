//! Expands the paths on the command line (the inputs) into files, honouring `--exclude` and ignore files. The files are
//! streamed, not collected. A "real" path is canonical; a "given" path is as the user wrote it.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex, PoisonError};

use ignore::WalkBuilder;
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use linode_migrate_core::base::names::TOOL;

use super::chart_layout::CHART_FILE;
use super::input_file::{FilePath, InputFile};
use super::skipped::Reason;

const IGNORE_LISTS: [&str; 2] = [".gitignore", ".ignore"];

/// Called for each path that is skipped.
pub type OnSkip = Arc<dyn Fn(Reason, &InputFile) + Send + Sync>;

#[derive(Clone)]
pub struct Inputs {
    /// The inputs, without duplicates. A directory is stored as `InputFile::Found`.
    given: Arc<[InputFile]>,
    /// The index in `given` of each input.
    by_real_path: Arc<HashMap<PathBuf, usize>>,
    excluded: Arc<Gitignore>,
}

impl Inputs {
    pub fn new(paths: &[PathBuf], excluded: &[String]) -> Result<Self, ignore::Error> {
        let mut patterns = GitignoreBuilder::new("");
        for pattern in excluded {
            patterns.add_line(
                None,
                pattern.strip_prefix('.').filter(|rest| rest.starts_with('/')).unwrap_or(pattern),
            )?;
        }
        Ok(Self::excluding(paths, patterns.build()?))
    }

    fn excluding(paths: &[PathBuf], excluded: Gitignore) -> Self {
        let (mut given, mut by_real_path) = (Vec::new(), HashMap::new());
        for path in paths {
            let input_file = match path {
                _ if path.as_os_str() == "-" => InputFile::Stdin,
                _ if path.is_dir() => InputFile::Found(path.into()),
                _ => InputFile::Named(path.into()),
            };
            if let Entry::Vacant(slot) = by_real_path.entry(input_file.real_path().to_owned()) {
                slot.insert(given.len());
                given.push(input_file);
            }
        }
        Self { given: given.into(), by_real_path: by_real_path.into(), excluded: excluded.into() }
    }

    pub fn has_stdin(&self) -> bool {
        self.given.iter().any(|input_file| input_file.path().is_none())
    }

    /// All files of the inputs, in no particular order. Sort them by [`Self::rank`].
    pub fn files(&self, on_skip: &OnSkip) -> impl Iterator<Item = InputFile> + Send {
        self.given.iter().flat_map(move |input_file| {
            let is_excluded =
                input_file.path().is_some_and(|path| self.excludes(path, input_file.is_found()));
            let (walk, single) = match input_file {
                _ if is_excluded => {
                    on_skip(Reason::Excluded, input_file);
                    (None, None)
                }
                InputFile::Found(directory) => (Some(self.walk(directory.clone(), on_skip.clone())), None),
                _ => (None, Some(input_file.clone())),
            };
            walk.into_iter().flatten().chain(single)
        })
    }

    /// The other files in the repositories that contain the inputs, including the files that `--exclude` matches.
    pub fn files_outside_inputs(&self) -> impl Iterator<Item = InputFile> + Send {
        let mut roots: Vec<_> = self.given.iter().filter_map(root_of).collect();
        roots.sort();
        roots.dedup_by(|inner, outer| inner.starts_with(outer));
        // A root that is itself an input has no other files, unless some were excluded.
        roots.retain(|root| !self.excluded.is_empty() || !self.by_real_path.contains_key(root));
        let walk = move |root: PathBuf| {
            // With `--exclude`, walk without the patterns, so that the excluded files are listed too.
            let walker = if self.excluded.is_empty() {
                self.clone()
            } else {
                Self::excluding(&[], Gitignore::empty())
            };
            walker.walk(root.into(), Arc::new(|_, _| ()))
        };
        roots.into_iter().flat_map(walk).filter(|file| self.input_file_of(file.real_path()).is_none())
    }

    /// Whether `--exclude` leaves out a file that would be an input.
    pub fn excludes_file(&self, real: &Path) -> bool {
        self.rank(real).is_some() && self.input_file_of(real).is_none()
    }

    /// The index of the innermost input that is, or contains, the file.
    pub fn rank(&self, real: &Path) -> Option<usize> {
        real.ancestors().find_map(|outer| self.by_real_path.get(outer)).copied()
    }

    /// The file, named by the path that the user gave. None if it is outside the inputs, or excluded.
    pub fn input_file_of(&self, real: &Path) -> Option<InputFile> {
        let input = &self.given[self.rank(real)?];
        let InputFile::Found(directory) = input else { return Some(input.clone()) };
        let inner = real.strip_prefix(&directory.real).ok()?;
        let file = FilePath { given: directory.given.join(inner), real: real.to_owned() };
        (!self.excludes(inner, false) && !self.excludes(&file.given, false)).then_some(InputFile::Found(file))
    }

    pub fn root_of(&self, real: &Path) -> Option<PathBuf> {
        let mut roots = self.given.iter().filter_map(root_of);
        roots.find(|root| real.starts_with(root))
    }

    fn excludes(&self, path: &Path, is_directory: bool) -> bool {
        let matches = |(depth, path): (usize, &Path)| {
            path.file_name().is_some() && self.excluded.matched(path, is_directory || depth > 0).is_ignore()
        };
        !self.excluded.is_empty() && path.ancestors().enumerate().any(matches)
    }

    /// Lists the files under `directory` that no ignore file matches, then the ignored ones that Git tracks. Skips
    /// other inputs inside the directory, since those are visited separately.
    fn walk(&self, directory: FilePath, on_skip: OnSkip) -> impl Iterator<Item = InputFile> + Send + use<> {
        let mut walk = WalkBuilder::new(&directory.given);
        let (inputs, walk_root, report) = (self.clone(), directory.clone(), on_skip.clone());
        let is_only_input = self.given.len() == 1 && self.by_real_path.contains_key(&directory.real);
        // Apply the ignore files of parent directories only if the directory is below a Git repository's root.
        let repository_root = git_root(&directory.real);
        let reads_parent_ignore_files = repository_root.is_some_and(|root| root != directory.real);
        // The walk removes each path that it visits, which leaves the tracked files that it skipped.
        let tracked =
            Arc::new(Mutex::new(repository_root.map(|_| tracked_in(&directory.real)).unwrap_or_default()));
        walk.hidden(false)
            .require_git(repository_root.is_some())
            .parents(reads_parent_ignore_files)
            .filter_entry(move |entry| {
                let is_directory = entry.file_type().is_some_and(|file_type| file_type.is_dir());
                if is_directory && is_own_chart(entry.path()) {
                    report(Reason::Own, &InputFile::Found(entry.path().into()));
                    return false;
                }
                if entry.file_name() == ".git" {
                    return false;
                }
                if is_only_input && inputs.excluded.is_empty() {
                    return true;
                }
                let file = walk_root.inside(entry.path().to_owned());
                if inputs.by_real_path.contains_key(&file.real) {
                    return false;
                }
                let inner = file.given.strip_prefix(&walk_root.given).unwrap_or(&file.given);
                let is_excluded = [inner, &file.given]
                    .iter()
                    .any(|path| inputs.excluded.matched(path, is_directory).is_ignore());
                if is_excluded {
                    report(Reason::Excluded, &InputFile::Found(file));
                }
                !is_excluded
            });
        let (inputs, walk_root, unvisited) = (self.clone(), directory.clone(), tracked.clone());
        // `once(()).flat_map` delays this closure until the walk has ended.
        let ignored_but_tracked = std::iter::once(()).flat_map(move |()| {
            let unvisited = std::mem::take(&mut *unvisited.lock().unwrap_or_else(PoisonError::into_inner));
            let is_wanted = |file: &FilePath| {
                let mut directories =
                    file.real.ancestors().skip(1).take_while(|outer| *outer != walk_root.real);
                inputs.rank(&file.real) == inputs.rank(&walk_root.real)
                    && !inputs.excludes_file(&file.real)
                    && file.real.symlink_metadata().is_ok_and(|metadata| metadata.is_file())
                    && !directories.any(is_own_chart)
            };
            let files = unvisited.into_iter().map(|inner| walk_root.inside(walk_root.given.join(inner)));
            files.filter(is_wanted).map(InputFile::Found).collect::<Vec<_>>()
        });
        let walked = walk.build().filter_map(move |entry| {
            let entry = match entry {
                Ok(entry) => entry,
                Err(error) => return Some(InputFile::Unlisted(directory.clone(), error)),
            };
            let (kind, is_ignore_list) =
                (entry.file_type()?, IGNORE_LISTS.iter().any(|name| entry.file_name() == *name));
            let inner = entry.path().strip_prefix(&directory.given).unwrap_or(entry.path());
            tracked.lock().unwrap_or_else(PoisonError::into_inner).remove(inner);
            let is_link = kind.is_symlink() && entry.depth() > 0;
            let input_file = InputFile::Found(directory.inside(entry.into_path()));
            if is_link || is_ignore_list {
                on_skip(if is_link { Reason::Link } else { Reason::Ignored }, &input_file);
            }
            (kind.is_file() && !is_ignore_list).then_some(input_file)
        });
        walked.chain(ignored_but_tracked)
    }
}

fn git_root(real: &Path) -> Option<&Path> {
    real.ancestors().find(|directory| directory.join(".git").exists())
}

/// The files that Git tracks under `directory`, relative to it. Empty if Git fails. A tracked file is deployed even if
/// an ignore file names it.
fn tracked_in(directory: &Path) -> HashSet<PathBuf> {
    // Turn off `core.fsmonitor`, with which a repository's config could make Git run a program.
    let listing = Command::new("git")
        .args(["-c", "core.fsmonitor=false", "ls-files", "-z"])
        .current_dir(directory)
        .output();
    let listing = listing.map(|listing| listing.stdout).unwrap_or_default();
    String::from_utf8_lossy(&listing).split_terminator('\0').map(PathBuf::from).collect()
}

/// All files in or under `paths`, sorted by real path.
pub fn discover(paths: &[PathBuf]) -> Vec<InputFile> {
    let (inputs, ignore_skips): (_, OnSkip) =
        (Inputs::excluding(paths, Gitignore::empty()), Arc::new(|_, _| ()));
    let mut files: Vec<_> = inputs.files(&ignore_skips).collect();
    files.sort_by(|left, right| left.real_path().cmp(right.real_path()));
    files
}

/// Whether the directory is this tool's chart, which is skipped because it names the old kinds on purpose.
fn is_own_chart(directory: &Path) -> bool {
    let chart = fs::read_to_string(directory.join(CHART_FILE)).unwrap_or_default();
    chart.lines().any(|line| line.strip_prefix("name: ") == Some(TOOL))
}

impl FilePath {
    /// The `FilePath` of a file under this directory, without a system call. No part in between may be a symlink.
    fn inside(&self, given: PathBuf) -> Self {
        Self { real: self.real.join(given.strip_prefix(&self.given).unwrap_or(&given)), given }
    }
}

/// The root of an input's repository: Git's top directory, or else the working directory for a relative path below it,
/// or else the input itself if it is a directory.
fn root_of(input_file: &InputFile) -> Option<PathBuf> {
    let (given, real) = (input_file.path()?, input_file.real_path());
    let working = || {
        Path::new(".")
            .canonicalize()
            .ok()
            .filter(|directory| given.is_relative() && real.starts_with(directory))
    };
    git_root(real)
        .map(Path::to_owned)
        .or_else(working)
        .or_else(|| input_file.is_found().then(|| real.to_owned()))
}
