//! Renders Helm charts and kustomizations with the user's own tools, in a temporary copy.
//!
//! A [`Renderable`] is one chart or kustomization. [`find_renderables`] lists them with their files.
//! [`verify_and_drop_failed_edits`] renders each, reports the fields and kinds in the output that need conversion, and
//! verifies that the planned edits change the output only as the conversion should.

mod chart;
mod chart_files;
mod file_remark;
mod held_back;
mod kustomization;
mod kustomization_files;
mod new_remarks;
mod old_forms;
mod renderable;
mod temporary_copy;
mod tool;
mod verify_all;
mod verify_one;
mod word_search;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use linode_migrate_core::documents::overlay;
use rayon::prelude::*;

pub use self::chart::HelmOptions;
pub use self::renderable::{Edits, RenderRequest, Renderable, ValuesSet, objects_in};
pub use self::verify_all::verify_and_drop_failed_edits;
use crate::chart_layout::CHART_FILE;
use crate::kustomize_disk::Repository;

pub fn is_root_file(file: &Path) -> bool {
    file.ends_with(CHART_FILE) || overlay::has_kustomization_name(file)
}

/// The charts and kustomizations that `root_files` define. Each file is a `Chart.yaml`, a kustomization file, or a
/// manifest with embedded Kustomize settings, such as a Flux Kustomization.
pub fn find_renderables(repository: &Repository<'_, '_>, mut root_files: Vec<PathBuf>) -> Vec<Renderable> {
    root_files.sort();
    root_files.dedup();
    let mut renderables: Vec<Renderable> =
        root_files.par_iter().flat_map(|root_file| renderables_of(repository, root_file)).collect();

    // A renderable whose root file is among another renderable's files is a base or a subchart.
    let mut nested_root_files: HashSet<PathBuf> = HashSet::new();
    for renderable in &renderables {
        let other_root_files =
            renderable.files().filter(|file| is_root_file(file) && *file != renderable.root_file);
        nested_root_files.extend(other_root_files.map(Path::to_owned));
    }
    for renderable in &mut renderables {
        renderable.is_base_or_subchart = nested_root_files.contains(&renderable.root_file);
    }
    renderables
}

fn renderables_of(repository: &Repository<'_, '_>, root_file: &Path) -> Vec<Renderable> {
    if root_file.ends_with(CHART_FILE) {
        chart::renderable(root_file).into_iter().collect()
    } else {
        kustomization::renderables(repository, root_file)
    }
}
