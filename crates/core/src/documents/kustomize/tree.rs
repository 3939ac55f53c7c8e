//! Simulates `kustomize build`, to learn which resources each "step" can select. A step is a patch, a replacement, a
//! field spec or a variable. Nothing is converted here.
//!
//! A `Scope` is the list of resources that a build has collected so far. The build recurses as Kustomize does:
//! `load_resources` of a directory runs `apply_settings` on its kustomization, which calls `load_resources` for each
//! entry of `resources`. A component has no scope of its own: its settings are applied to that of its user.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::disk::ParsedFiles;
use super::embedded::{EmbeddedSettings, find_embedded_settings};
use super::file_location::FileLocation;
use super::recorder::Recorder;
use super::resource::Resource;
use super::scope::Scope;
use super::step::{ReadableResources, Step};
use crate::base::{Object, items};
use crate::documents::overlay::{self, FILE_NAMES, JSON_PATCHES, MERGE_PATCHES, PATCHES};
use crate::documents::{Context, mentions, nested};
use crate::syntax::ParsedYaml;

/// The settings that add resources which cannot be read here.
const GENERATORS: [&str; 3] = ["generators", "helmCharts", "helmChartInflationGenerator"];

pub struct Simulation<'t, 'a> {
    context: &'t Context<'a>,
    parsed_files: &'t ParsedFiles<'t>,
    /// The resources of each directory and file. An entry is empty while it is being built, which ends a cycle.
    scopes: HashMap<PathBuf, Scope>,
    /// The directories of the components being applied, to detect a cycle.
    components_open: Vec<PathBuf>,
    /// The kustomization files of the components that have been applied.
    components_used: HashSet<PathBuf>,
    recorder: Recorder<'t>,
}

impl<'t, 'a> Simulation<'t, 'a> {
    /// Builds each of `roots`, which are files with Kustomize settings, and returns the steps of all builds.
    pub fn build(
        context: &'t Context<'a>,
        parsed_files: &'t ParsedFiles<'t>,
        roots: &[PathBuf],
    ) -> Vec<Step> {
        let mut simulation = Self {
            context,
            parsed_files,
            scopes: HashMap::new(),
            components_open: Vec::new(),
            components_used: HashSet::new(),
            recorder: Recorder::new(parsed_files),
        };
        // Components go last. One is built by itself only if no other root has used it.
        let (components, others): (Vec<&PathBuf>, Vec<&PathBuf>) =
            roots.iter().partition(|file| simulation.is_component(file));
        for file in others.into_iter().chain(components) {
            if !simulation.components_used.contains(file) {
                simulation.build_root(file);
            }
        }
        simulation.recorder.into_steps()
    }

    fn is_component(&self, file: &Path) -> bool {
        let Some(parsed) = self.parsed_files.get(file) else { return false };
        parsed.documents.first().is_some_and(|document| document.kind() == "Component")
    }

    fn build_root(&mut self, file: &Path) {
        let Some(parsed) = self.parsed_files.get(file) else {
            self.record_unreadable(file);
            return;
        };
        if let Some(directory) = file.parent()
            && overlay::has_kustomization_name(file)
            && !self.is_component(file)
        {
            self.load_resources(directory);
        } else {
            self.build_embedded(file, &parsed);
        }
    }

    /// Records a kustomization that cannot be parsed, if its text may affect kinds with conversion rules (the pack).
    fn record_unreadable(&mut self, file: &Path) {
        let text = self.parsed_files.disk.read(file).unwrap_or_default();
        if overlay::has_kustomization_name(file) && overlay::may_affect_pack_kinds(self.context.pack, &text) {
            let kinds = self.context.pack.kinds().filter(|kind| mentions::has_word(&text, &kind.name));
            let kind_names: Value = kinds.map(|kind| kind.name.as_str()).collect();
            self.recorder.record_unreadable(file, &kind_names);
        }
    }

    /// Builds the settings in a Flux Kustomization, an Argo CD Application, or a component that no build has used.
    fn build_embedded(&mut self, file: &Path, parsed: &ParsedYaml) {
        let overlays = find_embedded_settings(self.parsed_files.disk, file, &parsed.documents);
        for EmbeddedSettings { document, at, settings, directory } in overlays {
            let mut scope = match &directory {
                Some(directory) => self.load_resources(directory),
                None => Scope::unknown(),
            };
            // Even if every resource was read, the settings may mean the same path in another repository.
            if scope.readable_resources == ReadableResources::All {
                scope.readable_resources = ReadableResources::AssumedInThisRepository;
            }
            let base_directory = directory.as_deref().or(file.parent()).unwrap_or(file);
            let location = FileLocation::root(file, document).inner(&at);
            self.apply_settings(base_directory, &location, settings, &mut scope);
        }
    }

    fn kustomization_in(&self, directory: &Path) -> Option<PathBuf> {
        FILE_NAMES.iter().find_map(|name| self.parsed_files.disk.file(&directory.join(name)))
    }

    fn load_resources(&mut self, path: &Path) -> Scope {
        let disk = self.parsed_files.disk;
        let file = disk.file(path);
        let Some(canonical) = file.clone().or_else(|| disk.directory(path)) else { return Scope::unknown() };
        if let Some(scope) = self.scopes.get(&canonical) {
            return scope.clone();
        }
        self.scopes.insert(canonical.clone(), Scope::default());
        let scope = match file {
            Some(file) => self.load_manifests(&file),
            None => self.load_directory(&canonical),
        };
        self.scopes.insert(canonical, scope.clone());
        scope
    }

    fn load_directory(&mut self, directory: &Path) -> Scope {
        let mut scope = Scope::default();
        if let Some(kustomization) = self.kustomization_in(directory) {
            self.apply_kustomization_file(directory, &kustomization, &mut scope);
        } else {
            // Without a kustomization file, Flux applies every manifest in the directory.
            for entry in self.parsed_files.disk.list(directory) {
                scope.add(self.load_resources(&entry));
            }
        }
        scope
    }

    /// The objects in `file`. A file that has nothing to do with the conversion rules counts as empty.
    fn load_manifests(&self, file: &Path) -> Scope {
        let pack = self.context.pack;
        let text = self.parsed_files.disk.read(file).unwrap_or_default();
        // Also load another group's kind of the same name, which a selector without a group may be meant for.
        if !mentions::may_need_conversion(pack, &text) && !mentions::declares_kind_of_same_name(pack, &text) {
            return Scope::default();
        }
        let Some(parsed) = self.parsed_files.get(file) else { return Scope::unknown() };
        let mut scope = Scope::default();
        for (index, document) in parsed.documents.iter().enumerate() {
            for (at, object) in nested::top_level_objects(document) {
                scope.push(Resource::new(FileLocation::root(file, index).inner(&at), object.clone()));
            }
        }
        scope
    }

    /// Applies the kustomization `file` to `scope`. If it cannot be parsed, the scope may lack resources.
    fn apply_kustomization_file(&mut self, directory: &Path, file: &Path, scope: &mut Scope) {
        match self.parsed_files.get(file).as_ref().and_then(|parsed| parsed.documents.first()) {
            Some(settings) => self.apply_settings(directory, &FileLocation::root(file, 0), settings, scope),
            None => scope.readable_resources = ReadableResources::Partial,
        }
    }

    /// Applies one kustomization's `settings` to `scope`, in Kustomize's order. Paths are relative to `directory`.
    fn apply_settings(
        &mut self,
        directory: &Path,
        location: &FileLocation,
        settings: &Value,
        scope: &mut Scope,
    ) {
        let paths_under =
            |key| items(&settings[key]).iter().filter_map(|entry| Some(directory.join(entry.as_str()?)));
        for path in paths_under("resources").chain(paths_under("bases")) {
            scope.add(self.load_resources(&path));
        }
        if GENERATORS.iter().any(|key| !items(&settings[key]).is_empty()) {
            scope.readable_resources = ReadableResources::Partial;
        }
        for path in paths_under("components") {
            self.apply_component(&path, scope);
        }
        self.recorder.apply_patches(directory, location, settings, &[MERGE_PATCHES, PATCHES], scope);
        scope.rename_and_label(settings);
        self.recorder.apply_patches(directory, location, settings, &[JSON_PATCHES], scope);
        self.recorder.record_replacements(directory, location, settings, scope);
        self.recorder.record_field_specs_and_vars(location, settings, scope);
        for path in paths_under("configurations").chain(paths_under("transformers")) {
            self.recorder.apply_transformer_file(directory, &path, scope);
        }
    }

    fn apply_component(&mut self, path: &Path, scope: &mut Scope) {
        if let Some(directory) = self.parsed_files.disk.directory(path)
            && !self.components_open.contains(&directory)
            && let Some(file) = self.kustomization_in(&directory)
        {
            self.components_open.push(directory.clone());
            self.apply_kustomization_file(&directory, &file, scope);
            self.components_open.pop();
            self.components_used.insert(file);
        } else {
            // The component is remote, missing, or part of a cycle.
            scope.readable_resources = ReadableResources::Partial;
        }
    }
}
