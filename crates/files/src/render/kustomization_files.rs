//! Collects every file that Kustomize would read for a directory, so that the tree can be rendered in a temporary copy.
//!
//! A kustomization refers to files in three ways, and `follow_kustomization` takes them in turn:
//! 1. It lists resources. A directory among them has a kustomization of its own, which is followed recursively.
//! 2. It lists plugin configurations, which can name further files.
//! 3. It names files under keys such as `path`, at any depth.

use std::collections::{BTreeMap, HashSet};
use std::path::{Component, Path, PathBuf};

use linode_migrate_core::base::{escaped_scalar, items};
use linode_migrate_core::documents::overlay::FILE_NAMES;
use linode_migrate_core::syntax::yaml;
use serde_json::Value;

use super::renderable::{Entry, FILES_DIRECTORY, text_of};
use crate::examine::BYTE_ORDER_MARK;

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

/// The files collected so far. A method's `base` is the directory that relative names start from.
#[derive(Default)]
pub struct TreeFiles {
    /// What to create in the temporary copy, by its path there.
    pub entries: BTreeMap<PathBuf, Entry>,
    /// The first reason found why the tree cannot be rendered.
    pub unrenderable_reason: Option<String>,
    /// The kustomization files that have been followed, so that a cycle ends.
    visited: HashSet<PathBuf>,
}

impl TreeFiles {
    pub fn add_file_or_tree(&mut self, path: &Path) {
        if path.is_dir() { self.add_tree(path) } else { self.add_file(path) }
    }

    pub fn add_file(&mut self, file: &Path) {
        if let Ok(real) = file.canonicalize() {
            self.entries.insert(path_in_copy(file), Entry::Copy(real));
        }
    }

    /// Adds the directory's kustomization file, and all that it refers to.
    pub fn add_tree(&mut self, directory: &Path) {
        let Ok(real) = directory.canonicalize() else { return };
        // A directory that is reached through a symlink gets the same link in the copy.
        if path_in_copy(directory) != path_in_copy(&real) {
            self.entries.insert(path_in_copy(directory), Entry::Link(path_in_copy(&real)));
        }
        let Some(file) = kustomization_in(&real) else { return };
        let is_first_visit = self.visited.insert(file.clone());
        if is_first_visit {
            self.add_file(&file);
            for kustomization in documents_in(&file) {
                self.follow_kustomization(&real, &kustomization);
            }
        }
    }

    /// Adds only the `components` of `settings`. That is for the Kustomize settings inside a Flux or Argo CD object.
    pub fn follow_components(&mut self, base: &Path, settings: &Value) {
        for name in names_under(settings, &["components"]) {
            self.follow_resource(base, name);
        }
    }

    /// Adds every file that the kustomization `settings` refers to.
    fn follow_kustomization(&mut self, base: &Path, settings: &Value) {
        if ["helmCharts", "helmChartInflationGenerator"].iter().any(|key| !items(&settings[key]).is_empty()) {
            self.mark_unrenderable("it has `helmCharts`, and no plugin is run".to_owned());
        }
        for name in names_under(settings, &RESOURCE_LISTS) {
            self.follow_resource(base, name);
        }
        for name_or_yaml in names_under(settings, &PLUGIN_LISTS) {
            if is_inline_yaml(name_or_yaml) {
                // A plugin's inline configuration can name files under the same keys as a kustomization.
                for configuration in parse_leniently(name_or_yaml) {
                    self.follow_kustomization(base, &configuration);
                }
            } else {
                self.follow_plugin(base, name_or_yaml);
            }
        }
        self.scan_for_file_keys(base, settings);
    }

    fn follow_resource(&mut self, base: &Path, name: &str) {
        let path = base.join(name);
        if path.exists() { self.add_file_or_tree(&path) } else { self.mark_unrenderable(not_on_disk(name)) }
    }

    /// Adds the plugin configurations at `name`, and the files that they name. Those names start from `base`,
    /// where the kustomization that uses the plugin is.
    fn follow_plugin(&mut self, base: &Path, name: &str) {
        // Use a second collector, to learn which files are the plugin's. It gets a copy of `visited`, so that a cycle
        // still ends. That copy is then dropped, or a second kustomization that uses this plugin would find no files.
        let mut plugin_files = Self { visited: self.visited.clone(), ..Self::default() };
        plugin_files.follow_resource(base, name);
        for entry in plugin_files.entries.values() {
            let Entry::Copy(file) = entry else { continue };
            for configuration in documents_in(file) {
                self.scan_for_file_keys(base, &configuration);
            }
        }
        self.entries.extend(plugin_files.entries);
        if let Some(reason) = plugin_files.unrenderable_reason {
            self.mark_unrenderable(reason);
        }
    }

    /// Adds the files that `value` names under `FILE_KEYS`. A name that matches no file is skipped, because `path` can
    /// also be a field path. Kustomize reports a file that is really missing.
    fn scan_for_file_keys(&mut self, base: &Path, value: &Value) {
        for name in strings_under_file_keys(value) {
            // A generator's entry can be `KEY=FILE`.
            let path = base.join(name.split_once('=').map_or(name, |(_key, file)| file));
            if name.contains("://") {
                self.mark_unrenderable(not_on_disk(name));
            } else if path.is_file() {
                self.add_file(&path);
            }
        }
    }

    fn mark_unrenderable(&mut self, reason: String) {
        self.unrenderable_reason.get_or_insert(reason);
    }
}

/// For `{patches: [{path: a.yaml}], crds: [b.yaml]}`, gives `a.yaml` and `b.yaml`.
fn strings_under_file_keys(value: &Value) -> Vec<&str> {
    fn collect<'v>(value: &'v Value, is_under_file_key: bool, found: &mut Vec<&'v str>) {
        match value {
            Value::String(text) if is_under_file_key && !is_inline_patch(text) => found.push(text),
            Value::Array(entries) => {
                for entry in entries {
                    collect(entry, is_under_file_key, found);
                }
            }
            Value::Object(members) => {
                for (key, member) in members {
                    collect(member, FILE_KEYS.contains(&key.as_str()), found);
                }
            }
            _ => {}
        }
    }
    let mut found = Vec::new();
    collect(value, false, &mut found);
    found
}

/// `patchesStrategicMerge` can hold a patch itself in place of a file name: as YAML, or as a JSON object on one line.
fn is_inline_patch(text: &str) -> bool {
    is_inline_yaml(text) || (text.starts_with('{') && text.contains(':'))
}

fn is_inline_yaml(text: &str) -> bool {
    text.contains('\n')
}

/// Empty if the file cannot be read or parsed. Rendering then shows what Kustomize itself makes of that file.
pub fn documents_in(file: &Path) -> Vec<Value> {
    parse_leniently(&text_of(file).unwrap_or_default())
}

fn parse_leniently(text: &str) -> Vec<Value> {
    yaml::parse_allowing_repeated_keys(text.trim_start_matches(BYTE_ORDER_MARK)).unwrap_or_default()
}

pub fn kustomization_in(directory: &Path) -> Option<PathBuf> {
    FILE_NAMES.iter().map(|name| directory.join(name)).find(|file| file.is_file())
}

/// Maps an absolute path into the temporary copy: `/repo/prod/../base/db.yaml` gives `files/repo/base/db.yaml`. The
/// whole path is kept, so relative references between files stay valid.
pub fn path_in_copy(path: &Path) -> PathBuf {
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
