//! Rendering charts and kustomizations with the user's own tools, in a temporary copy.
//!
//! A [`Source`] is one chart or kustomization. [`find_sources`] lists the sources and their files. [`judge()`] renders
//! each, reports old forms in the output, and verifies that the edits change the output only as the conversion should.

mod chart;
mod held_back;
mod judge;
mod kustomization;
mod new_remarks;
mod old_forms;
mod place;
mod source;
mod tool;
mod verdict;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use linode_migrate_core::documents::overlay;
use rayon::prelude::*;

pub use self::chart::HelmOptions;
pub use self::judge::judge;
pub use self::source::{Edits, Request, Source, Variant, objects_in};
use crate::chart_layout::CHART_FILE;
use crate::kustomize_disk::Repository;

/// Whether the file is a `Chart.yaml` or a kustomization file, judged by its name.
pub fn is_anchor(file: &Path) -> bool {
    file.ends_with(CHART_FILE) || overlay::has_kustomization_name(file)
}

/// The sources that `anchors` define. An anchor is a `Chart.yaml`, or a file with Kustomize's settings.
pub fn find_sources(repository: &Repository<'_, '_>, mut anchors: Vec<PathBuf>) -> Vec<Source> {
    anchors.sort();
    anchors.dedup();
    let mut sources: Vec<Source> =
        anchors.par_iter().flat_map(|anchor| sources_of(repository, anchor)).collect();

    // A source whose anchor is among another source's files is a base or a subchart.
    let mut anchors_of_parts: HashSet<PathBuf> = HashSet::new();
    for source in &sources {
        let other_anchors = source.files().filter(|file| is_anchor(file) && *file != source.anchor);
        anchors_of_parts.extend(other_anchors.map(Path::to_owned));
    }
    for source in &mut sources {
        source.is_part_of_another = anchors_of_parts.contains(&source.anchor);
    }
    sources
}

fn sources_of(repository: &Repository<'_, '_>, anchor: &Path) -> Vec<Source> {
    if anchor.ends_with(CHART_FILE) {
        chart::source(anchor).into_iter().collect()
    } else {
        kustomization::sources(repository, anchor)
    }
}
