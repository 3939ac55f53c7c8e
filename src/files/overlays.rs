//! Which files are Kustomize patches. They look like manifests, but hold only part of an object.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::source::Source;
use crate::documents::kustomize;
use crate::syntax::yaml;

const KUSTOMIZATIONS: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];

/// Each patch file with its targets. A target is null where the patch names its own.
pub struct Overlays(HashMap<PathBuf, Vec<Value>>);

impl Overlays {
    /// Looks in the directory of every source and above it, so that a patch is known when named alone.
    pub fn around(sources: &[Source]) -> Self {
        let parents: HashSet<_> = sources.iter().filter_map(|source| source.real_path()?.parent()).collect();
        let directories: HashSet<_> = parents.into_iter().flat_map(Path::ancestors).collect();
        let mut patches: HashMap<_, Vec<_>> = HashMap::new();
        for directory in directories {
            let files = KUSTOMIZATIONS.iter().map(|name| directory.join(name)).filter(|path| path.is_file());
            // One that cannot be read is reported when it is among the sources.
            let documents =
                files.filter_map(|path| yaml::parse(&Source::Found(path.into()).read().ok()?).ok());
            for kustomization in documents.flatten() {
                for (file, target) in kustomize::patch_files(&kustomization) {
                    if let Ok(path) = directory.join(file).canonicalize() {
                        patches.entry(path).or_default().push(target.clone());
                    }
                }
            }
        }
        Self(patches)
    }

    pub fn targets(&self, source: &Source) -> Option<&[Value]> {
        self.0.get(source.real_path()?).map(Vec::as_slice)
    }
}

/// Such a file need not say its kind.
pub fn is_kustomization(source: &Source) -> bool {
    source
        .path()
        .and_then(Path::file_name)
        .is_some_and(|name| KUSTOMIZATIONS.iter().any(|known| name == *known))
}
