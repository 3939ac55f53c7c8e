//! Holds back the edits of a renderable (a chart or kustomization) that has failed verification by rendering: they are
//! not written. Renderables can share files, and none may end up half converted, so one failure can hold back the edits
//! of several.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use linode_migrate_core::base::Location;
use linode_migrate_core::findings::registry::HELD_BACK;

use super::renderable::Renderable;
use super::verify_one::Verification;
use crate::outcome::{ExaminedFile, LocatedRemark};

/// A renderable whose edits are yet to be held back.
struct Pending<'v> {
    /// Its position in `verifications`.
    index: usize,
    /// The renderable whose failure is the cause. It may be the same one.
    failed_renderable: &'v Renderable,
}

/// Maps each changed file that must not be written to the renderable whose failure is the cause. A failure spreads to
/// every renderable that shares a changed file, transitively.
pub fn files_to_hold_back<'v>(verifications: &'v [Verification<'_>]) -> HashMap<&'v Path, &'v Renderable> {
    let mut indices_by_file: HashMap<&Path, Vec<usize>> = HashMap::new();
    for (index, verification) in verifications.iter().enumerate() {
        for file in &verification.changed_files {
            indices_by_file.entry(file.as_path()).or_default().push(index);
        }
    }

    // Pushed in reverse, so that the first failed renderable is taken first, and is the cause for all that it reaches.
    let mut stack = Vec::new();
    for (index, verification) in verifications.iter().enumerate().rev() {
        if verification.failure.is_some() {
            stack.push(Pending { index, failed_renderable: verification.renderable });
        }
    }

    let mut causes_by_file = HashMap::new();
    let mut visited_indices = HashSet::new();
    while let Some(Pending { index, failed_renderable }) = stack.pop() {
        let is_first_visit = visited_indices.insert(index);
        if !is_first_visit {
            continue;
        }
        for file in &verifications[index].changed_files {
            causes_by_file.entry(file.as_path()).or_insert(failed_renderable);
            for sharing_index in indices_by_file.remove(file.as_path()).unwrap_or_default() {
                stack.push(Pending { index: sharing_index, failed_renderable });
            }
        }
    }
    causes_by_file
}

/// Drops a file's edit, and marks its findings as ones that `convert` does not fix. Adds a finding that names
/// `root_file`, the `Chart.yaml` or kustomization file of the renderable that has failed.
pub fn hold_back(examined: &mut ExaminedFile, root_file: &str) {
    examined.rewrite = None;
    let Some(first_fixable) = examined.remarks.iter().find(|located| located.remark.fixable) else { return };
    let excerpt = first_fixable.excerpt.clone();
    let message =
        format!("This file is left unchanged: it is tied to {root_file}, whose conversion is not proved.");
    let finding = HELD_BACK.finding(Location::default(), message, "Settle the error there, and run again.");
    examined.remarks.push(LocatedRemark { remark: finding.into(), excerpt });
    for located in &mut examined.remarks {
        located.remark.fixable = false;
    }
}
