//! Collects the files that a kustomization needs, and builds the command that renders a temporary copy of them. Also
//! handles embedded overlays: the patches and components in a Flux Kustomization or an Argo CD Application.

use std::collections::{BTreeMap, HashSet};
use std::path::{Component, Path, PathBuf};
use std::process::Command;
use std::{fs, io};

use linode_migrate_core::base::{Location, Object, inline_str, items};
use linode_migrate_core::documents::kustomize::{Disk, EmbeddedOverlay, embedded_overlays};
use linode_migrate_core::documents::overlay::{self, FILE_NAMES};
use linode_migrate_core::syntax::yaml;
use serde_json::{Value, json};

use super::source::{Entry, Renderer, Request, Source, text_of};
use crate::examine::BYTE_ORDER_MARK;
use crate::kustomize_disk::Repository;

/// The keys that list files or directories. The first three list resources. The last three list plugin settings, which
/// may also be inline YAML.
const LISTS: [&str; 6] = ["resources", "bases", "components", "transformers", "generators", "validators"];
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

/// What the file `anchor` defines to render: one source for a kustomization, none for a `Component`, which cannot
/// render alone, and otherwise one for each embedded overlay whose directory is in the repository.
pub fn sources(repository: &Repository<'_, '_>, anchor: &Path) -> Vec<Source> {
    let documents =
        repository.read(anchor).and_then(|text| yaml::parse_as_helm(&text).ok()).unwrap_or_default();
    let source = |files: TreeFiles, renderer| Source {
        anchor: anchor.to_owned(),
        entries: files.entries,
        renderer: Box::new(renderer),
        obstacle: files.obstacle,
        is_part_of_another: false,
    };
    if overlay::has_kustomization_name(anchor) {
        let is_component = documents.first().is_some_and(|document| document.kind() == "Component");
        let Some(directory) = anchor.parent().filter(|_| !is_component) else { return Vec::new() };
        let mut files = TreeFiles::default();
        files.add_directory(directory);
        return vec![source(files, Kustomize { directory: directory.to_owned(), overlay: None })];
    }
    let of_overlay = |EmbeddedOverlay { document, at, settings, directory }| {
        let (directory, mut files): (PathBuf, _) = (directory?, TreeFiles::default());
        files.add_file(anchor);
        files.add_settings(&directory, &json!({"components": settings["components"]}));
        let resources = resources_in(repository, &directory);
        for resource in &resources {
            files.add_resource(resource);
        }
        let overlay = Some(Overlay { file: anchor.to_owned(), document, at, resources });
        Some(source(files, Kustomize { directory, overlay }))
    };
    embedded_overlays(repository, anchor, &documents).into_iter().filter_map(of_overlay).collect()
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

/// Maps an absolute path into the temporary copy. Relative paths between files stay valid there.
fn copy_of(path: &Path) -> PathBuf {
    let mut copy = PathBuf::new();
    for part in path.components() {
        match part {
            Component::Normal(name) => copy.push(name),
            Component::ParentDir => drop(copy.pop()),
            _ => {}
        }
    }
    Path::new("files").join(copy)
}

/// Every file that Kustomize would read for a directory.
#[derive(Default)]
struct TreeFiles {
    entries: BTreeMap<PathBuf, Entry>,
    visited: HashSet<PathBuf>,
    obstacle: Option<String>,
}

impl TreeFiles {
    /// Records why the tree cannot be rendered. The first reason is kept.
    fn refuse(&mut self, obstacle: String) {
        self.obstacle.get_or_insert(obstacle);
    }

    fn add_directory(&mut self, directory: &Path) {
        let Ok(real) = directory.canonicalize() else { return };
        if copy_of(directory) != copy_of(&real) {
            self.entries.insert(copy_of(directory), Entry::Link(copy_of(&real)));
        }
        let Some(file) = kustomization_in(&real) else { return };
        let is_first_visit = self.visited.insert(file.clone());
        if is_first_visit {
            self.add_file(&file);
            self.add_settings_in(&real, &text_of(&file).unwrap_or_default());
        }
    }

    fn add_file(&mut self, file: &Path) {
        if let Ok(real) = file.canonicalize() {
            self.entries.insert(copy_of(file), Entry::Copy(real));
        }
    }

    fn add_resource(&mut self, path: &Path) {
        if path.is_dir() { self.add_directory(path) } else { self.add_file(path) }
    }

    fn add_settings_in(&mut self, directory: &Path, text: &str) {
        for settings in yaml::parse_as_helm(text.trim_start_matches(BYTE_ORDER_MARK)).unwrap_or_default() {
            self.add_settings(directory, &settings);
        }
    }

    /// Adds the files that `settings` refer to. `settings` is a kustomization, or a built-in plugin's configuration.
    fn add_settings(&mut self, directory: &Path, settings: &Value) {
        if ["helmCharts", "helmChartInflationGenerator"].iter().any(|key| !items(&settings[key]).is_empty()) {
            self.refuse("it has `helmCharts`, and no plugin is run".to_owned());
        }
        for (key, entry) in
            LISTS.iter().flat_map(|key| items(&settings[key]).iter().map(move |entry| (*key, entry)))
        {
            let Some(name) = entry.as_str() else { continue };
            let (path, holds_settings) = (directory.join(name), !LISTS[..3].contains(&key));
            if holds_settings && name.contains('\n') {
                self.add_settings_in(directory, name);
            } else if !path.exists() {
                self.refuse(missing(name));
            } else if holds_settings {
                self.add_plugins(directory, &path);
            } else {
                self.add_resource(&path);
            }
        }
        self.add_named_files(directory, settings, false);
    }

    /// Adds the plugin configurations at `path`, and the files that they name. Those names are relative to `directory`,
    /// where the kustomization that uses the plugin is.
    fn add_plugins(&mut self, directory: &Path, path: &Path) {
        let mut plugins = Self { visited: self.visited.clone(), ..Self::default() };
        plugins.add_resource(path);
        for entry in plugins.entries.values() {
            let Entry::Copy(file) = entry else { continue };
            for settings in yaml::parse_as_helm(&text_of(file).unwrap_or_default()).unwrap_or_default() {
                self.add_named_files(directory, &settings, false);
            }
        }
        self.entries.extend(plugins.entries);
        self.obstacle = self.obstacle.take().or(plugins.obstacle);
    }

    /// Adds the files named under `FILE_KEYS`, at any depth. A name that matches no file is skipped, because `path` can
    /// also be a field path. Kustomize reports a file that is really missing.
    fn add_named_files(&mut self, directory: &Path, value: &Value, is_file_name: bool) {
        match value {
            Value::Object(members) => {
                for (key, member) in members {
                    self.add_named_files(directory, member, FILE_KEYS.contains(&key.as_str()));
                }
            }
            Value::Array(entries) => {
                for entry in entries {
                    self.add_named_files(directory, entry, is_file_name);
                }
            }
            Value::String(name) if is_file_name && !name.contains('\n') => {
                // A generator's entry can be `KEY=FILE`.
                let path = directory.join(name.split_once('=').map_or(&**name, |(_, path)| path));
                if name.contains("://") && !name.starts_with('{') {
                    self.refuse(missing(name));
                } else if path.is_file() {
                    self.add_file(&path);
                }
            }
            _ => {}
        }
    }
}

fn missing(name: &str) -> String {
    // Drop a URL's login and query, which can hold a token.
    let shown = name.rsplit('@').next().and_then(|rest| rest.split('?').next()).unwrap_or_default();
    format!("it uses {}, which is not on this disk, and nothing is fetched", inline_str(shown))
}

struct Kustomize {
    directory: PathBuf,
    overlay: Option<Overlay>,
}

/// The location of an embedded overlay, and the resources that it applies to.
struct Overlay {
    file: PathBuf,
    document: usize,
    at: Location,
    resources: Vec<PathBuf>,
}

impl Renderer for Kustomize {
    fn tools(&self) -> &'static str {
        "`kustomize` or `kubectl`"
    }

    fn values_files(&self) -> Option<&[PathBuf]> {
        None
    }

    fn commands(&self, root: &Path, _: &Request<'_>) -> io::Result<Vec<Command>> {
        let mut directory = root.join(copy_of(&self.directory));
        // Write an equivalent kustomization for an embedded overlay. Read it from the copy, which has the edits.
        if let Some(Overlay { file, document, at, resources }) = &self.overlay {
            let text = text_of(&root.join(copy_of(file))).unwrap_or_default();
            let documents = yaml::parse_as_helm(text.trim_start_matches(BYTE_ORDER_MARK)).unwrap_or_default();
            let settings =
                documents.get(*document).and_then(|document| at.get(document)).unwrap_or(&Value::Null);
            let relative = |path: &Path| Path::new("..").join(copy_of(path)).display().to_string();
            let components = items(&settings["components"]).iter().filter_map(Value::as_str);
            let kustomization = json!({
                "resources": resources.iter().map(|path| relative(path)).collect::<Vec<_>>(),
                "components": components.map(|name| relative(&self.directory.join(name))).collect::<Vec<_>>(),
                "patches": items(&settings["patches"]).iter().filter(|entry| entry["path"].is_null()).collect::<Vec<_>>(),
            });
            directory = root.join("overlay");
            fs::create_dir(&directory)?;
            fs::write(directory.join(FILE_NAMES[0]), kustomization.to_string())?;
        }
        let command = |[program, verb]: [&str; 2]| {
            let mut command = Command::new(program);
            // Allow files outside the directory, as Flux does. The copy holds only the files that the tree names.
            command.args([verb, "--load-restrictor", "LoadRestrictionsNone"]).arg(&directory);
            command
        };
        Ok([["kustomize", "build"], ["kubectl", "kustomize"]].map(command).into())
    }
}
