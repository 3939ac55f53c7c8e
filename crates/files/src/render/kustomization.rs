//! Turns a kustomization into a `Renderable`: the files to copy to a temporary directory, and the command that renders
//! that copy.
//!
//! A Flux Kustomization or an Argo CD Application can list `patches` and `components` to apply to a directory of the
//! repository. That is called an embedded overlay here. `kustomize` cannot read one, so an equivalent
//! `kustomization.yaml` is generated in the copy.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, io};

use linode_migrate_core::base::{Location, Object, items};
use linode_migrate_core::documents::kustomize::{Disk, EmbeddedSettings, find_embedded_settings};
use linode_migrate_core::documents::overlay::{self, FILE_NAMES};
use linode_migrate_core::syntax::yaml;
use serde_json::{Value, json};

use super::kustomization_files::{TreeFiles, documents_in, kustomization_in, path_in_copy};
use super::renderable::{RenderRequest, Renderable, Renderer};
use crate::kustomize_disk::Repository;

/// A kustomization file gives at most one renderable. Any other file gives one for each embedded overlay.
pub fn renderables(repository: &Repository<'_, '_>, root_file: &Path) -> Vec<Renderable> {
    let documents = repository
        .read(root_file)
        .and_then(|text| yaml::parse_allowing_repeated_keys(&text).ok())
        .unwrap_or_default();
    if overlay::has_kustomization_name(root_file) {
        return renderable_of_kustomization(root_file, &documents).into_iter().collect();
    }
    find_embedded_settings(repository, root_file, &documents)
        .into_iter()
        .filter_map(|embedded| renderable_of_overlay(repository, root_file, embedded))
        .collect()
}

/// None for a `Component`, which cannot render alone.
fn renderable_of_kustomization(root_file: &Path, documents: &[Value]) -> Option<Renderable> {
    if documents.first().is_some_and(|document| document.kind() == "Component") {
        return None;
    }
    let directory = root_file.parent()?;
    let mut files = TreeFiles::default();
    files.add_tree(directory);
    Some(new_renderable(root_file, files, Kustomize { directory: directory.to_owned(), overlay: None }))
}

/// The renderable for an overlay that is embedded in the file `root_file`. None if its directory is not in the
/// repository.
fn renderable_of_overlay(
    repository: &Repository<'_, '_>,
    root_file: &Path,
    embedded: EmbeddedSettings<'_>,
) -> Option<Renderable> {
    let EmbeddedSettings { document, at, settings, directory } = embedded;
    let directory = directory?;
    let mut files = TreeFiles::default();
    files.add_file(root_file);
    // Of the overlay's settings, only `components` needs files. Only its inline patches are rendered.
    files.follow_components(&directory, settings);
    let resources = resources_in(repository, &directory);
    for resource in &resources {
        files.add_file_or_tree(resource);
    }
    let overlay = Overlay { file: root_file.to_owned(), document_index: document, at, resources };
    Some(new_renderable(root_file, files, Kustomize { directory, overlay: Some(overlay) }))
}

fn new_renderable(root_file: &Path, files: TreeFiles, renderer: Kustomize) -> Renderable {
    Renderable {
        root_file: root_file.to_owned(),
        entries: files.entries,
        renderer: Box::new(renderer),
        unrenderable_reason: files.unrenderable_reason,
        is_base_or_subchart: false,
    }
}

/// The resources that Flux applies for `path`: the directory if it has a kustomization file, or else its manifests.
fn resources_in(disk: &dyn Disk, path: &Path) -> Vec<PathBuf> {
    if path.is_dir() && kustomization_in(path).is_none() {
        return disk.list(path).iter().flat_map(|inner| resources_in(disk, inner)).collect();
    }
    let is_manifest =
        || disk.read(path).is_some_and(|text| text.contains("apiVersion") && text.contains("metadata"));
    if path.is_dir() || is_manifest() { vec![path.to_owned()] } else { Vec::new() }
}

/// Renders `directory`, with the embedded overlay applied if there is one.
struct Kustomize {
    directory: PathBuf,
    overlay: Option<Overlay>,
}

/// The location of an embedded overlay, and the resources that it applies to.
struct Overlay {
    file: PathBuf,
    document_index: usize,
    /// The path to the Kustomize settings within that YAML document.
    at: Location,
    resources: Vec<PathBuf>,
}

impl Overlay {
    /// Generates `temp_dir/overlay/kustomization.yaml`, which has the effect of this overlay on the repository's
    /// `directory`. Returns the new directory.
    fn write_kustomization(&self, temp_dir: &Path, directory: &Path) -> io::Result<PathBuf> {
        // Read the overlay's settings from the copy, because that has the planned edits.
        let documents = documents_in(&temp_dir.join(path_in_copy(&self.file)));
        let settings = documents
            .get(self.document_index)
            .and_then(|document| self.at.get(document))
            .unwrap_or(&Value::Null);

        // The new directory is directly under `temp_dir`, so `..` leads from it to the copies.
        let reference_to = |path: &Path| Path::new("..").join(path_in_copy(path)).display().to_string();
        let resources: Vec<_> = self.resources.iter().map(|path| reference_to(path)).collect();
        let component_names = items(&settings["components"]).iter().filter_map(Value::as_str);
        let components: Vec<_> = component_names.map(|name| reference_to(&directory.join(name))).collect();
        let inline_patches: Vec<_> =
            items(&settings["patches"]).iter().filter(|patch| patch["path"].is_null()).collect();
        let kustomization =
            json!({"resources": resources, "components": components, "patches": inline_patches});

        let overlay_directory = temp_dir.join("overlay");
        fs::create_dir(&overlay_directory)?;
        fs::write(overlay_directory.join(FILE_NAMES[0]), kustomization.to_string())?;
        Ok(overlay_directory)
    }
}

impl Renderer for Kustomize {
    fn tool_names(&self) -> &'static str {
        "`kustomize` or `kubectl`"
    }

    fn values_files_beside_chart(&self) -> Option<&[PathBuf]> {
        None
    }

    fn candidate_commands(&self, temp_dir: &Path, _: &RenderRequest<'_>) -> io::Result<Vec<Command>> {
        let directory = match &self.overlay {
            Some(overlay) => overlay.write_kustomization(temp_dir, &self.directory)?,
            None => temp_dir.join(path_in_copy(&self.directory)),
        };
        Ok(vec![
            build_command("kustomize", "build", &directory),
            build_command("kubectl", "kustomize", &directory),
        ])
    }
}

fn build_command(program: &str, subcommand: &str, directory: &Path) -> Command {
    let mut command = Command::new(program);
    // Allow files outside the directory, as Flux does. The copy holds only the files that the tree names.
    command.args([subcommand, "--load-restrictor", "LoadRestrictionsNone"]).arg(directory);
    command
}
