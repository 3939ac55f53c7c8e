//! Holds back the edits of a source (a chart or kustomization) whose proof has failed: they are not written. Sources
//! can share files, and none may end up half converted, so one failure can hold back the edits of several.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use linode_migrate_core::base::Location;
use linode_migrate_core::findings::registry::HELD_BACK;

use super::source::Source;
use super::verdict::Verdict;
use crate::examine::{ExaminedFile, LocatedRemark};

/// A source whose edits are yet to be held back.
struct Pending<'v> {
    verdict_index: usize,
    /// The source whose failure is the cause. It may be the same one.
    failed_source: &'v Source,
}

/// Maps each changed file that must not be written to the source whose failure is the cause. A failure spreads to every
/// source that shares a changed file, transitively.
pub fn held_files<'v>(verdicts: &'v [Verdict<'_>]) -> HashMap<&'v Path, &'v Source> {
    let mut verdict_indices_by_file: HashMap<&Path, Vec<usize>> = HashMap::new();
    for (verdict_index, verdict) in verdicts.iter().enumerate() {
        for file in &verdict.changed_files {
            verdict_indices_by_file.entry(file.as_path()).or_default().push(verdict_index);
        }
    }

    // Pushed in reverse, so that the first failed source is taken first, and is the cause for all that it reaches.
    let mut stack = Vec::new();
    for (verdict_index, verdict) in verdicts.iter().enumerate().rev() {
        if verdict.failure.is_some() {
            stack.push(Pending { verdict_index, failed_source: verdict.source });
        }
    }

    let mut causes_by_file = HashMap::new();
    let mut visited_indices = HashSet::new();
    while let Some(Pending { verdict_index, failed_source }) = stack.pop() {
        let is_first_visit = visited_indices.insert(verdict_index);
        if !is_first_visit {
            continue;
        }
        for file in &verdicts[verdict_index].changed_files {
            causes_by_file.entry(file.as_path()).or_insert(failed_source);
            for sharing_index in verdict_indices_by_file.remove(file.as_path()).unwrap_or_default() {
                stack.push(Pending { verdict_index: sharing_index, failed_source });
            }
        }
    }
    causes_by_file
}

/// Drops a file's edit, and marks its remarks as unfixable. Adds a remark that names `anchor`, the file that defines
/// the failed source.
pub fn hold_back(examined: &mut ExaminedFile, anchor: &str) {
    examined.rewrite = None;
    let Some(first_fixable) = examined.remarks.iter().find(|located| located.remark.fixable) else { return };
    let excerpt = first_fixable.excerpt.clone();
    let message =
        format!("This file is left unchanged: it is tied to {anchor}, whose conversion is not proved.");
    let finding = HELD_BACK.finding(Location::default(), message, "Settle the error there, and run again.");
    examined.remarks.push(LocatedRemark { remark: finding.into(), excerpt });
    for located in &mut examined.remarks {
        located.remark.fixable = false;
    }
}
