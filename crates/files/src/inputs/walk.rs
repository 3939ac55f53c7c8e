//! Lists the files under one directory, in two phases. First the `ignore` crate walks it, obeying `.gitignore` and
//! `.ignore`. Then come the ignored files that Git tracks, because a tracked file is deployed all the same.
//!
//! An input is a path on the command line. Inputs inside the directory are left out, since each is listed separately. A
//! `real` path is canonical, and a `given` path is as the user wrote it.

use std::collections::HashSet;
use std::iter::Fuse;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::{fs, vec};

use ignore::{DirEntry, WalkBuilder};
use linode_migrate_core::base::names::TOOL;

use super::{Inputs, OnSkip};
use crate::chart_layout::CHART_FILE;
use crate::input_file::{FilePath, InputFile};
use crate::skipped::Reason;

const IGNORE_FILES: [&str; 2] = [".gitignore", ".ignore"];

pub struct DirectoryWalk {
    /// Shared with `entries`, which calls it.
    filter: Arc<Filter>,
    entries: Fuse<ignore::Walk>,
    /// The files that Git tracks and that `entries` has not reached, relative to the directory.
    tracked_unvisited: HashSet<PathBuf>,
    /// The files of the second phase. None until `entries` has ended.
    ignored_but_tracked: Option<vec::IntoIter<FilePath>>,
}

impl DirectoryWalk {
    pub fn new(inputs: Inputs, directory: FilePath, on_skip: OnSkip) -> Self {
        let repository_root = git_root(&directory.real);
        let is_in_repository = repository_root.is_some();
        let is_below_repository_root = repository_root.is_some_and(|root| root != directory.real);
        let tracked_unvisited = if is_in_repository { tracked_in(&directory.real) } else { HashSet::new() };

        let filter = Arc::new(Filter::new(inputs, directory, on_skip));
        let entries = WalkBuilder::new(&filter.directory.given)
            // List dot files too.
            .hidden(false)
            // Outside a Git repository, this is false, so that `.gitignore` counts there too.
            .require_git(is_in_repository)
            // The ignore files of parent directories count only inside a Git repository.
            .parents(is_below_repository_root)
            .filter_entry({
                let filter = Arc::clone(&filter);
                move |entry| filter.accepts_entry(entry)
            })
            .build();
        Self { filter, entries: entries.fuse(), tracked_unvisited, ignored_but_tracked: None }
    }

    /// Notes that the walk has reached the entry, and returns it if it is a file to read. Reports links as skipped.
    fn visit(&mut self, entry: DirEntry) -> Option<InputFile> {
        let directory = &self.filter.directory;
        let file_type = entry.file_type()?;
        self.tracked_unvisited.remove(directory.relative(entry.path()));

        // The directory itself, at depth 0, is followed even if it is a link.
        if file_type.is_symlink() && entry.depth() > 0 {
            self.filter.report_skip(Reason::Link, entry.path());
            return None;
        }
        // The walk never shows the paths that an ignore file names, so report the ignore file in their place.
        if IGNORE_FILES.iter().any(|name| entry.file_name() == *name) {
            self.filter.report_skip(Reason::Ignored, entry.path());
            return None;
        }
        if file_type.is_file() {
            Some(InputFile::Discovered(directory.descendant(entry.into_path())))
        } else {
            None
        }
    }
}

impl Iterator for DirectoryWalk {
    type Item = InputFile;

    fn next(&mut self) -> Option<InputFile> {
        while let Some(listed) = self.entries.next() {
            let entry = match listed {
                Ok(entry) => entry,
                Err(error) => return Some(InputFile::Unlisted(self.filter.directory.clone(), error)),
            };
            if let Some(file) = self.visit(entry) {
                return Some(file);
            }
        }
        let remaining_files = self
            .ignored_but_tracked
            .get_or_insert_with(|| self.filter.accepted_among(&self.tracked_unvisited).into_iter());
        remaining_files.next().map(InputFile::Discovered)
    }
}

/// Decides which paths under the directory belong to its walk, apart from what ignore files say. It has one test for
/// each phase, and both must leave out this tool's chart, other inputs and the paths that `--exclude` matches.
struct Filter {
    inputs: Inputs,
    directory: FilePath,
    on_skip: OnSkip,
    is_only_input_without_exclude: bool,
}

impl Filter {
    fn new(inputs: Inputs, directory: FilePath, on_skip: OnSkip) -> Self {
        let is_only_input = inputs.list.len() == 1 && inputs.has_input_at(&directory.real);
        let is_only_input_without_exclude = is_only_input && inputs.exclusions.is_empty();
        Self { inputs, directory, on_skip, is_only_input_without_exclude }
    }

    fn report_skip(&self, reason: Reason, given: &Path) {
        (self.on_skip)(reason, given);
    }

    /// The test of the first phase. A rejected directory is not entered. Reports this tool's chart and excluded paths
    /// as skipped.
    fn accepts_entry(&self, entry: &DirEntry) -> bool {
        let is_directory = entry.file_type().is_some_and(|file_type| file_type.is_dir());
        if is_directory && is_this_tools_chart(entry.path()) {
            self.report_skip(Reason::Own, entry.path());
            return false;
        }
        if entry.file_name() == ".git" {
            return false;
        }
        // Only a fast path: neither test below could reject the entry, so its paths need not be built.
        if self.is_only_input_without_exclude {
            return true;
        }
        let path = self.directory.descendant(entry.path().to_owned());
        if self.inputs.has_input_at(&path.real) {
            return false;
        }
        if self.inputs.exclusions.excludes_entry(&self.directory, &path, is_directory) {
            self.report_skip(Reason::Excluded, &path.given);
            return false;
        }
        true
    }

    /// Of the tracked files that the walk has not reached, those that only an ignore file kept from it.
    fn accepted_among(&self, tracked_unvisited: &HashSet<PathBuf>) -> Vec<FilePath> {
        tracked_unvisited
            .iter()
            .map(|relative| self.directory.descendant(self.directory.given.join(relative)))
            .filter(|file| self.accepts_tracked_file(&file.real))
            .collect()
    }

    /// The test of the second phase. No walk has led to the file, so its parent directories are tested here too.
    fn accepts_tracked_file(&self, real: &Path) -> bool {
        let is_in_same_input = self.inputs.input_index(real) == self.inputs.input_index(&self.directory.real);
        let mut directories_between =
            real.ancestors().skip(1).take_while(|parent| *parent != self.directory.real);
        is_in_same_input
            && !self.inputs.excludes_file(real)
            && real.symlink_metadata().is_ok_and(|metadata| metadata.is_file())
            && !directories_between.any(is_this_tools_chart)
    }
}

pub fn git_root(real: &Path) -> Option<&Path> {
    real.ancestors().find(|directory| directory.join(".git").exists())
}

/// The files that Git tracks under `directory`, relative to it. Empty if Git fails.
fn tracked_in(directory: &Path) -> HashSet<PathBuf> {
    let mut git = Command::new("git");
    // Turn off `core.fsmonitor`, with which a repository's config could make Git run a program.
    git.args(["-c", "core.fsmonitor=false", "ls-files", "-z"]).current_dir(directory);
    let Ok(output) = git.output() else { return HashSet::new() };
    String::from_utf8_lossy(&output.stdout).split_terminator('\0').map(PathBuf::from).collect()
}

/// Whether the directory is the Helm chart that installs this tool. It names the kinds to be converted on purpose, so
/// it must not be checked or converted.
fn is_this_tools_chart(directory: &Path) -> bool {
    let chart = fs::read_to_string(directory.join(CHART_FILE)).unwrap_or_default();
    chart.lines().any(|line| line.strip_prefix("name: ") == Some(TOOL))
}
