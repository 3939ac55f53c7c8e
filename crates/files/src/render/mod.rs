//! Rendering charts and kustomizations with the user's own tools, in a temporary copy.
//!
//! A [`Source`] is one chart or kustomization. [`find`] lists the sources and their files. [`judge`] renders each,
//! reports old forms in the output, and verifies that the edits change the output only as the conversion should.

mod chart;
mod kustomization;
mod place;
mod source;
mod tool;
mod verdict;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use linode_migrate_core::documents::overlay;
use rayon::prelude::*;

pub use self::chart::HelmOptions;
pub use self::source::{Edits, Rendered, Request, Source, Variant};
pub use self::verdict::judge;
use crate::chart_layout::CHART_FILE;
use crate::kustomize_disk::Repository;

/// Whether the file is a `Chart.yaml` or a kustomization file, judged by its name.
pub fn is_anchor(file: &Path) -> bool {
    file.ends_with(CHART_FILE) || overlay::has_kustomization_name(file)
}

/// The sources that `anchors` define. An anchor is a `Chart.yaml`, or a file with Kustomize's settings.
pub fn find(repository: &Repository<'_, '_>, mut anchors: Vec<PathBuf>) -> Vec<Source> {
    anchors.sort();
    anchors.dedup();
    let of_anchor = |anchor: &PathBuf| {
        if anchor.ends_with(CHART_FILE) {
            chart::source(anchor).into_iter().collect()
        } else {
            kustomization::sources(repository, anchor)
        }
    };
    let mut sources: Vec<Source> = anchors.par_iter().flat_map(of_anchor).collect();
    // A source whose anchor is among another source's files is a base or a subchart.
    let parts_of = |source: &Source| -> Vec<_> {
        source.files().filter(|file| is_anchor(file) && *file != source.anchor).map(Path::to_owned).collect()
    };
    let parts: HashSet<_> = sources.iter().flat_map(parts_of).collect();
    for source in &mut sources {
        source.is_part_of_another = parts.contains(&source.anchor);
    }
    sources
}
