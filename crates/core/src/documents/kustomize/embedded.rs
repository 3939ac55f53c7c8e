//! Finds Kustomize's settings inside other objects, and the directory that those settings apply to.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::disk::Disk;
use crate::base::Location;
use crate::documents::{nested, overlay};

/// Kustomize's settings inside another object, such as a Flux Kustomization or an Argo CD Application.
pub struct EmbeddedSettings<'v> {
    pub document: usize,
    pub at: Location,
    pub settings: &'v Value,
    /// The directory that the settings apply to, if this repository has it.
    pub directory: Option<PathBuf>,
}

/// Finds the Kustomize settings in `documents`. Flux and Argo CD give the directory as a `path` in the settings or in
/// their parent. That path is tried from the repository's root first, then from each directory on the way to `file`.
pub fn find_embedded_settings<'v>(
    disk: &dyn Disk,
    file: &Path,
    documents: &'v [Value],
) -> Vec<EmbeddedSettings<'v>> {
    let root = disk.repository_root(file);
    // Innermost first.
    let enclosing_directories: Vec<_> =
        file.ancestors().skip(1).take_while(|directory| directory.starts_with(&root)).collect();
    let mut overlays = Vec::new();
    for (index, document) in documents.iter().enumerate() {
        let maps = nested::maps(document, &Location::default());
        for (at, settings) in maps.into_iter().filter(|(_, map)| overlay::is_kustomize_settings(map)) {
            let path = settings["path"].as_str().or_else(|| at.parent().get(document)?["path"].as_str());
            let directory = path.and_then(|path| find_directory(disk, &enclosing_directories, path));
            overlays.push(EmbeddedSettings { document: index, at, settings, directory });
        }
    }
    overlays
}

fn find_directory(disk: &dyn Disk, bases: &[&Path], path: &str) -> Option<PathBuf> {
    let relative_path = path.trim_start_matches('/');
    bases.iter().rev().find_map(|base| disk.directory(&base.join(relative_path)))
}
