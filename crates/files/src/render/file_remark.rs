//! Findings that rendering has shown, each placed in one of the user's files.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;
use std::path::{Path, PathBuf};

use linode_migrate_core::documents::kustomize::Disk;
use linode_migrate_core::documents::{PlacedRemark, Remark};
use linode_migrate_core::findings::Finding;
use linode_migrate_core::syntax::Lines;

use super::renderable::text_of;
use crate::input_file::InputFile;
use crate::kustomize_disk::Repository;
use crate::outcome::{ExaminedFile, LocatedRemark, Outcome};

pub const TOP_OF_FILE: Range<usize> = 0..0;

/// A finding with its position: a byte range in the file with this canonical path.
#[derive(Clone)]
pub struct FileRemark {
    pub file: PathBuf,
    pub range: Range<usize>,
    /// The finding, with the object that it is about and whether `convert` can fix it.
    pub remark: Remark,
}

impl FileRemark {
    pub fn at_top(file: &Path, finding: Finding) -> Self {
        Self { file: file.to_owned(), range: TOP_OF_FILE, remark: finding.into() }
    }
}

pub fn outcomes_of(repository: &Repository<'_, '_>, remarks: Vec<FileRemark>) -> Vec<Outcome> {
    let mut remarks_by_file: BTreeMap<PathBuf, Vec<PlacedRemark>> = BTreeMap::new();
    for FileRemark { file, range, remark } in remarks {
        remarks_by_file.entry(file).or_default().push(PlacedRemark { remark, range });
    }

    let mut outcomes = Vec::new();
    for (file, remarks_in_file) in remarks_by_file {
        let examined = ExaminedFile {
            remarks: distinct_with_excerpts(&file, remarks_in_file),
            ..ExaminedFile::default()
        };
        let input_file = repository
            .inputs
            .input_file_of(&file)
            .unwrap_or_else(|| InputFile::outside_inputs(repository.name(&file), &file));
        outcomes.push(Outcome { input_file, result: Ok(examined) });
    }
    outcomes
}

/// Adds an excerpt of the file to each remark, and drops duplicates: several values files can give the same finding.
fn distinct_with_excerpts(file: &Path, remarks: Vec<PlacedRemark>) -> Vec<LocatedRemark> {
    let text = text_of(file).unwrap_or_default();
    let lines = Lines::of(&text);
    let mut seen_keys = HashSet::new();
    let mut located_remarks = Vec::new();
    for PlacedRemark { remark, range } in remarks {
        // The message is no part of the key, because it names the values files.
        let Finding { rule, path, fix, .. } = &remark.finding;
        let is_first = seen_keys.insert((range.start, rule.clone(), path.clone(), fix.clone()));
        if is_first {
            located_remarks.push(LocatedRemark { excerpt: lines.excerpt(&range), remark });
        }
    }
    located_remarks
}
