//! Collects the files that a kustomization needs, and builds the command that renders a temporary copy of them.
//!
//! A Flux Kustomization or an Argo CD Application can list `patches` and `components` to apply to a directory of the
//! repository. That is called an embedded overlay here. `kustomize` cannot read one, so an equivalent
//! `kustomization.yaml` is generated in the copy.

use std::collections::{BTreeMap, HashSet};
use std::path::{Component, Path, PathBuf};
use std::process::Command;
use std::{fs, io};

use linode_migrate_core::base::{Location, Object, escaped_scalar, items};
use linode_migrate_core::documents::kustomize::{Disk, EmbeddedSettings, find_embedded_settings};
use linode_migrate_core::documents::overlay::{self, FILE_NAMES};
use linode_migrate_core::syntax::yaml;
use serde_json::{Value, json};

use super::renderable::{Entry, FILES_DIRECTORY, RenderRequest, Renderable, Renderer, text_of};
use crate::examine::BYTE_ORDER_MARK;
use crate::kustomize_disk::Repository;

/// The keys that list the files or directories of resources.
const RESOURCE_LISTS: [&str; 3] = ["resources", "bases", "components"];
/// The keys that list plugin settings: files, directories or inline YAML.
const PLUGIN_LISTS: [&str; 3] = ["transformers", "generators", "validators"];
/// The other keys under which a kustomization or a built-in plugin names a file.
const FILE_KEYS: [&str; 9] = [
    "path",
    "paths",
    "files",
    "env",
    "envs",
    "crds",
    "configurations",
    "patchesStrategicMerge",
    "targetFilePath",
];

/// What there is to render for the file `root_file`:
/// - a kustomization file gives one renderable, unless it is a `Component`, which cannot render alone;
/// - any other file gives one for each embedded overlay whose directory is in the repository.
pub fn renderables(repository: &Repository<'_, '_>, root_file: &Path) -> Vec<Renderable> {
    let documents =
        repository.read(root_file).and_then(|text| yaml::parse_as_helm(&text).ok()).unwrap_or_default();
    if !overlay::has_kustomization_name(root_file) {
        let overlays = find_embedded_settings(repository, root_file, &documents);
        return overlays
            .into_iter()
            .filter_map(|embedded| renderable_of_overlay(repository, root_file, embedded))
            .collect();
    }
    let is_component = documents.first().is_some_and(|document| document.kind() == "Component");
    if is_component {
        return Vec::new();
    }
    let Some(directory) = root_file.parent() else { return Vec::new() };
    let mut files = TreeFiles::default();
    files.add_directory(directory);
    vec![files.into_renderable(root_file, Kustomize { directory: directory.to_owned(), overlay: None })]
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
    files.add_files_used_by(&directory, &json!({"components": settings["components"]}));
    let resources = resources_in(repository, &directory);
    for resource in &resources {
        files.add_resource(resource);
    }
    let overlay = Overlay { file: root_file.to_owned(), document_index: document, at, resources };
    Some(files.into_renderable(root_file, Kustomize { directory, overlay: Some(overlay) }))
}

fn kustomization_in(directory: &Path) -> Option<PathBuf> {
    FILE_NAMES.iter().map(|name| directory.join(name)).find(|file| file.is_file())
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

/// Maps an absolute path into the temporary copy: `/repo/prod/../base/db.yaml` gives `files/repo/base/db.yaml`. The
/// whole path is kept, so relative references between files stay valid.
fn path_in_copy(path: &Path) -> PathBuf {
    let mut copy = PathBuf::new();
    for part in path.components() {
        match part {
            Component::Normal(name) => copy.push(name),
            Component::ParentDir => {
                copy.pop();
            }
            _ => {}
        }
    }
    Path::new(FILES_DIRECTORY).join(copy)
}

/// Every file that Kustomize would read for a directory.
#[derive(Default)]
struct TreeFiles {
    entries: BTreeMap<PathBuf, Entry>,
    /// The kustomization files that have been added.
    visited: HashSet<PathBuf>,
    /// Why the tree cannot be rendered.
    unrenderable_reason: Option<String>,
}

impl TreeFiles {
    fn into_renderable(self, root_file: &Path, renderer: Kustomize) -> Renderable {
        Renderable {
            root_file: root_file.to_owned(),
            entries: self.entries,
            renderer: Box::new(renderer),
            unrenderable_reason: self.unrenderable_reason,
            is_base_or_subchart: false,
        }
    }

    /// Records why the tree cannot be rendered. The first reason is kept.
    fn mark_unrenderable(&mut self, unrenderable_reason: String) {
        self.unrenderable_reason.get_or_insert(unrenderable_reason);
    }

    fn add_directory(&mut self, directory: &Path) {
        let Ok(real) = directory.canonicalize() else { return };
        // A directory that is reached through a symlink gets the same link in the copy.
        if path_in_copy(directory) != path_in_copy(&real) {
            self.entries.insert(path_in_copy(directory), Entry::Link(path_in_copy(&real)));
        }
        let Some(file) = kustomization_in(&real) else { return };
        let is_first_visit = self.visited.insert(file.clone());
        if is_first_visit {
            self.add_file(&file);
            self.add_files_used_by_yaml(&real, &text_of(&file).unwrap_or_default());
        }
    }

    fn add_file(&mut self, file: &Path) {
        if let Ok(real) = file.canonicalize() {
            self.entries.insert(path_in_copy(file), Entry::Copy(real));
        }
    }

    fn add_resource(&mut self, path: &Path) {
        if path.is_dir() { self.add_directory(path) } else { self.add_file(path) }
    }

    fn add_files_used_by_yaml(&mut self, directory: &Path, text: &str) {
        for settings in yaml::parse_as_helm(text.trim_start_matches(BYTE_ORDER_MARK)).unwrap_or_default() {
            self.add_files_used_by(directory, &settings);
        }
    }

    /// Adds the files that `settings` refer to. `settings` is a kustomization, or a built-in plugin's configuration.
    fn add_files_used_by(&mut self, directory: &Path, settings: &Value) {
        if ["helmCharts", "helmChartInflationGenerator"].iter().any(|key| !items(&settings[key]).is_empty()) {
            self.mark_unrenderable("it has `helmCharts`, and no plugin is run".to_owned());
        }
        for name in names_under(settings, &RESOURCE_LISTS) {
            let path = directory.join(name);
            if path.exists() {
                self.add_resource(&path);
            } else {
                self.mark_unrenderable(not_on_disk(name));
            }
        }
        for name_or_yaml in names_under(settings, &PLUGIN_LISTS) {
            let path = directory.join(name_or_yaml);
            if name_or_yaml.contains('\n') {
                self.add_files_used_by_yaml(directory, name_or_yaml);
            } else if path.exists() {
                self.add_plugins(directory, &path);
            } else {
                self.mark_unrenderable(not_on_disk(name_or_yaml));
            }
        }
        self.add_files_named_in(directory, settings);
    }

    /// Adds the plugin configurations at `path`, and the files that they name. Those names are relative to `directory`,
    /// where the kustomization that uses the plugin is.
    fn add_plugins(&mut self, directory: &Path, path: &Path) {
        // Collect into a separate list, to know which files are plugin configurations.
        let mut plugins = Self { visited: self.visited.clone(), ..Self::default() };
        plugins.add_resource(path);
        for entry in plugins.entries.values() {
            let Entry::Copy(file) = entry else { continue };
            for settings in yaml::parse_as_helm(&text_of(file).unwrap_or_default()).unwrap_or_default() {
                self.add_files_named_in(directory, &settings);
            }
        }
        self.entries.extend(plugins.entries);
        if let Some(unrenderable_reason) = plugins.unrenderable_reason {
            self.mark_unrenderable(unrenderable_reason);
        }
    }

    /// Searches `value` for `FILE_KEYS`, at any depth, and adds the files that they name.
    fn add_files_named_in(&mut self, directory: &Path, value: &Value) {
        match value {
            Value::Object(members) => {
                for (key, member) in members {
                    if FILE_KEYS.contains(&key.as_str()) {
                        self.add_value_of_file_key(directory, member);
                    } else {
                        self.add_files_named_in(directory, member);
                    }
                }
            }
            Value::Array(entries) => {
                for entry in entries {
                    self.add_files_named_in(directory, entry);
                }
            }
            _ => {}
        }
    }

    /// Adds the file, or list of files, under one of `FILE_KEYS`. A string of several lines is inline YAML. A name that
    /// matches no file is skipped, because `path` can also be a field path. Kustomize reports a really missing one.
    fn add_value_of_file_key(&mut self, directory: &Path, value: &Value) {
        match value {
            Value::String(name) if !name.contains('\n') => {
                // A generator's entry can be `KEY=FILE`.
                let path = directory.join(name.split_once('=').map_or(name.as_str(), |(_, file)| file));
                // A string that starts with a brace is an inline patch, which may well hold a URL.
                let is_url = name.contains("://") && !name.starts_with('{');
                if is_url {
                    self.mark_unrenderable(not_on_disk(name));
                } else if path.is_file() {
                    self.add_file(&path);
                }
            }
            Value::Array(entries) => {
                for entry in entries {
                    self.add_value_of_file_key(directory, entry);
                }
            }
            _ => self.add_files_named_in(directory, value),
        }
    }
}

/// The strings in the lists that `settings` has under `keys`.
fn names_under<'v>(settings: &'v Value, keys: &[&str]) -> Vec<&'v str> {
    keys.iter().flat_map(|key| items(&settings[*key])).filter_map(Value::as_str).collect()
}

/// Why a tree cannot be rendered if it uses `name`, which is remote or missing.
fn not_on_disk(name: &str) -> String {
    // Drop a URL's login and query, which can hold a token.
    let without_login = name.rsplit('@').next().unwrap_or_default();
    let without_query = without_login.split('?').next().unwrap_or_default();
    format!("it uses {}, which is not on this disk, and nothing is fetched", escaped_scalar(without_query))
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
    /// Generates `root/overlay/kustomization.yaml`, which has the effect of this overlay, and returns its directory.
    /// `root` is the temporary directory, and `directory` is the one in the repository that the overlay applies to. The
    /// overlay's settings are read from its copy under `root`, because that has the planned edits.
    fn write_kustomization(&self, root: &Path, directory: &Path) -> io::Result<PathBuf> {
        let text = text_of(&root.join(path_in_copy(&self.file))).unwrap_or_default();
        let documents = yaml::parse_as_helm(text.trim_start_matches(BYTE_ORDER_MARK)).unwrap_or_default();
        let settings = documents
            .get(self.document_index)
            .and_then(|document| self.at.get(document))
            .unwrap_or(&Value::Null);

        // The new directory is directly under `root`, so `..` leads from it to the copies.
        let reference_to = |path: &Path| Path::new("..").join(path_in_copy(path)).display().to_string();
        let resources: Vec<_> = self.resources.iter().map(|path| reference_to(path)).collect();
        let component_names = items(&settings["components"]).iter().filter_map(Value::as_str);
        let components: Vec<_> = component_names.map(|name| reference_to(&directory.join(name))).collect();
        let inline_patches: Vec<_> =
            items(&settings["patches"]).iter().filter(|patch| patch["path"].is_null()).collect();
        let kustomization =
            json!({"resources": resources, "components": components, "patches": inline_patches});

        let overlay_directory = root.join("overlay");
        fs::create_dir(&overlay_directory)?;
        fs::write(overlay_directory.join(FILE_NAMES[0]), kustomization.to_string())?;
        Ok(overlay_directory)
    }
}

impl Renderer for Kustomize {
    fn tools(&self) -> &'static str {
        "`kustomize` or `kubectl`"
    }

    fn values_files(&self) -> Option<&[PathBuf]> {
        None
    }

    fn commands(&self, root: &Path, _: &RenderRequest<'_>) -> io::Result<Vec<Command>> {
        let directory = match &self.overlay {
            Some(overlay) => overlay.write_kustomization(root, &self.directory)?,
            None => root.join(path_in_copy(&self.directory)),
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
