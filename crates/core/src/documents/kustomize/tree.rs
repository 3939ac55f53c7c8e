//! Simulates `kustomize build`, to learn which resources each "step" can select. A step is a patch, a replacement, a
//! field spec or a variable. Nothing is converted here.
//!
//! A `Scope` is the list of resources that a build has collected so far. `load_resources` builds that of a file or a
//! directory, and `apply_settings` runs one kustomization on it. Patches, name prefixes and labels change the scope,
//! since later steps select by the result. Other steps are only recorded. Manifests that have nothing to do with the
//! conversion rules (the pack) are skipped.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use indexmap::IndexMap;
use serde_json::Value;

use super::embedded::{EmbeddedSettings, find_embedded_settings};
use super::file_location::FileLocation;
use super::patch;
use super::resource::{Resource, patched};
use super::scope::Scope;
use super::step::{Candidate, ParsedFiles, PatchBody, Step, StepType, Visibility};
use crate::base::{Location, Object, items};
use crate::documents::overlay::{self, FILE_NAMES, JSON_PATCHES, MERGE_PATCHES, PATCHES};
use crate::documents::paths::entries;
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
    /// The result. A step that several builds share, as in a component, is recorded once, with the resources of all.
    steps: IndexMap<FileLocation, Step>,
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
            steps: IndexMap::new(),
        };
        // Components go last. One is built by itself only if no other root has used it.
        let (components, others): (Vec<&PathBuf>, Vec<&PathBuf>) =
            roots.iter().partition(|file| simulation.is_component(file));
        for file in others.into_iter().chain(components) {
            if !simulation.components_used.contains(file) {
                simulation.build_root(file);
            }
        }
        simulation.steps.into_values().collect()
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

    /// Records a kustomization that cannot be parsed as one step, whose value lists the kinds that its text names.
    fn record_unreadable(&mut self, file: &Path) {
        let text = self.parsed_files.disk.read(file).unwrap_or_default();
        if overlay::has_kustomization_name(file) && overlay::may_affect_pack_kinds(self.context.pack, &text) {
            let kinds = self.context.pack.kinds().filter(|kind| mentions::has_word(&text, &kind.name));
            let kind_names: Value = kinds.map(|kind| kind.name.as_str()).collect();
            self.get_or_create_step(
                FileLocation::root(file, 0),
                &kind_names,
                || StepType::Unreadable,
                &Scope::unknown(),
            );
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
            // The directory was found in this repository, but the settings may mean the same path in another one.
            scope.visibility = scope.visibility.max(Visibility::Presumed);
            let base_directory = directory.as_deref().or(file.parent()).unwrap_or(file);
            let location = FileLocation::root(file, document).inner(&at);
            self.apply_settings(base_directory, &location, settings, &mut scope);
        }
    }

    fn kustomization_in(&self, directory: &Path) -> Option<PathBuf> {
        FILE_NAMES.iter().find_map(|name| self.parsed_files.disk.file(&directory.join(name)))
    }

    /// The resources of a file or a directory.
    fn load_resources(&mut self, path: &Path) -> Scope {
        let disk = self.parsed_files.disk;
        let file = disk.file(path);
        let Some(canonical) = file.clone().or_else(|| disk.directory(path)) else { return Scope::unknown() };
        if let Some(scope) = self.scopes.get(&canonical) {
            return scope.clone();
        }
        self.scopes.insert(canonical.clone(), Scope::default());
        let mut scope = Scope::default();
        match (file, self.kustomization_in(&canonical)) {
            (Some(file), _) => scope = self.load_manifests(&file),
            (None, Some(kustomization)) => {
                self.apply_kustomization_file(&canonical, &kustomization, &mut scope);
            }
            // Without a kustomization file, Flux applies every manifest in the directory.
            (None, None) => {
                for entry in disk.list(&canonical) {
                    scope.add(self.load_resources(&entry));
                }
            }
        }
        self.scopes.insert(canonical, scope.clone());
        scope
    }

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
            None => scope.visibility = Visibility::Partial,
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
            scope.visibility = Visibility::Partial;
        }
        for path in paths_under("components") {
            self.apply_component(&path, scope);
        }
        self.apply_patches(directory, location, settings, &[MERGE_PATCHES, PATCHES], scope);
        scope.rename_and_label(settings);
        self.apply_patches(directory, location, settings, &[JSON_PATCHES], scope);
        self.record_replacements(directory, location, settings, scope);
        self.record_field_specs_and_vars(location, settings, scope);
        for path in paths_under("configurations").chain(paths_under("transformers")) {
            for (document_location, document) in self.documents_in(&path) {
                self.apply_transformer(directory, &document_location, &document, scope);
            }
        }
    }

    /// Applies one document of a `transformers` or `configurations` file. Its keys tell what it does.
    fn apply_transformer(
        &mut self,
        directory: &Path,
        location: &FileLocation,
        document: &Value,
        scope: &mut Scope,
    ) {
        let is_patch = document.get("patch").is_some() || document.get("path").is_some();
        if is_patch {
            self.apply_patch(directory, location, document, scope);
        }
        // A `PatchStrategicMergeTransformer` lists its patches under `paths`.
        self.apply_patches(directory, location, document, &["paths"], scope);
        self.record_replacements(directory, location, document, scope);
        self.record_field_specs_and_vars(location, document, scope);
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
            scope.visibility = Visibility::Partial;
        }
    }

    /// The file's canonical path and its content. `None` if it cannot be read or parsed.
    fn read_file(&self, path: &Path) -> Option<(PathBuf, Rc<ParsedYaml>)> {
        let file = self.parsed_files.disk.file(path)?;
        self.parsed_files.get(&file).map(|parsed| (file, parsed))
    }

    fn documents_in(&self, path: &Path) -> Vec<(FileLocation, Value)> {
        let Some((file, parsed)) = self.read_file(path) else { return Vec::new() };
        parsed
            .documents
            .iter()
            .enumerate()
            .map(|(index, document)| (FileLocation::root(&file, index), document.clone()))
            .collect()
    }

    /// Gets or creates the step at `location`. Its visibility is the worst among the scopes that it is applied to.
    fn get_or_create_step(
        &mut self,
        location: FileLocation,
        old_value: &Value,
        make_type: impl FnOnce() -> StepType,
        scope: &Scope,
    ) -> &mut Step {
        let step = self.steps.entry(location.clone()).or_insert_with(|| Step {
            location,
            old_value: old_value.clone(),
            kind: make_type(),
            visibility: Visibility::All,
            candidates: Vec::new(),
        });
        step.visibility = step.visibility.max(scope.visibility);
        step
    }

    /// Records a step that is no patch, with every resource in `scope` as a candidate. The resources stay unchanged.
    fn record_unapplied_step(
        &mut self,
        location: FileLocation,
        old_value: &Value,
        step_type: StepType,
        scope: &Scope,
    ) {
        let candidates = scope.live_indices().into_iter().map(|index| Candidate {
            patch_index: 0,
            before: scope.resources[index].clone(),
            after: None,
        });
        self.get_or_create_step(location, old_value, || step_type, scope).candidates.extend(candidates);
    }

    /// Applies each entry of the lists that `settings` has under `list_keys`.
    fn apply_patches(
        &mut self,
        directory: &Path,
        location: &FileLocation,
        settings: &Value,
        list_keys: &[&str],
        scope: &mut Scope,
    ) {
        for (at, entry) in list_keys.iter().flat_map(|key| entries(settings, key)) {
            self.apply_patch(directory, &location.inner(&at), entry, scope);
        }
    }

    /// Applies one patch entry to `scope`, and records each candidate resource before and after the patch.
    fn apply_patch(&mut self, directory: &Path, location: &FileLocation, entry: &Value, scope: &mut Scope) {
        let body = self.patch_body(directory, location, entry);
        let step = self.get_or_create_step(location.clone(), entry, || StepType::Patch(body.clone()), scope);
        for (patch_index, patch) in body.patches().iter().enumerate() {
            let selector = patch::selector(entry, patch);
            let indices = match selector.one_name() {
                Some(name) => scope.live_indices_named(name),
                None => scope.live_indices(),
            };
            for index in indices {
                let before = scope.resources[index].clone();
                let is_selected = selector.selects(&before.value, &before.names);
                let new_value = if is_selected { patched(&before.value, patch) } else { None };
                let after = new_value.map(|value| before.with_value(value));
                if let Some(after) = &after {
                    scope.set(index, after.clone());
                }
                step.candidates.push(Candidate { patch_index, before, after });
            }
        }
    }

    /// Reads the patch of an entry. The entry is a map with a `path` or a `patch`, or else a string. That string is a
    /// file's name if such a file can be read, and otherwise the patch itself.
    fn patch_body(&self, directory: &Path, location: &FileLocation, entry: &Value) -> PatchBody {
        if let Some(path) = entry.as_str().or(entry["path"].as_str())
            && let Some((file, parsed)) = self.read_file(&directory.join(path))
        {
            return PatchBody::File(file, parsed);
        }
        let (text_location, inline_patch) = match entry.get("patch") {
            Some(patch) => (location.key("patch"), patch),
            None => (location.clone(), entry),
        };
        let Value::String(text) = inline_patch else { return PatchBody::Unreadable };
        match ParsedYaml::parse(text) {
            Ok(parsed) => PatchBody::Inline(text_location, Rc::new(parsed)),
            Err(_) => PatchBody::Unreadable,
        }
    }

    /// Records the `replacements` in `settings`. An entry is a replacement, or the `path` of a file of them.
    fn record_replacements(
        &mut self,
        directory: &Path,
        location: &FileLocation,
        settings: &Value,
        scope: &Scope,
    ) {
        for (at, entry) in entries(settings, "replacements") {
            let documents = match entry["path"].as_str() {
                Some(path) => self.documents_in(&directory.join(path)),
                None => vec![(location.inner(&at), entry.clone())],
            };
            for (document_location, document) in documents {
                for (map_at, map) in nested::maps(&document, &Location::default()) {
                    if map["targets"].is_array() {
                        self.record_unapplied_step(
                            document_location.inner(&map_at),
                            map,
                            StepType::Replacement,
                            scope,
                        );
                    }
                }
            }
        }
    }

    /// Records the field specs (a `kind` with a field `path`, which tells a transformer where to act) and `vars`.
    fn record_field_specs_and_vars(&mut self, location: &FileLocation, settings: &Value, scope: &Scope) {
        for (at, map) in nested::maps(settings, &Location::default()) {
            // The root's `kind` is that of the settings themselves, and selects nothing.
            let selects_kind = map["kind"].is_string() && !at.parts().is_empty();
            let names_fields = map["path"].is_string() || map["fieldSpecs"].is_array();
            let is_field_spec = selects_kind && names_fields;
            let is_variable = map["objref"].is_object();
            if is_field_spec || is_variable {
                self.record_unapplied_step(location.inner(&at), map, StepType::FieldSpecOrVar, scope);
            }
        }
    }
}
