//! Records the settings of one kustomization that select resources: patches, replacements, field specs and `vars`.
//! Each becomes a `Step`, with the resources that it may select from the `Scope`, which is what the simulated build has
//! collected so far. A patch is also applied to the scope, since later steps select by the result.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use indexmap::IndexMap;
use serde_json::Value;

use super::disk::ParsedFiles;
use super::file_location::FileLocation;
use super::patch;
use super::resource::patched;
use super::scope::Scope;
use super::step::{Candidate, PatchBody, ReadableResources, Step, StepType};
use crate::base::Location;
use crate::documents::nested;
use crate::documents::paths::entries;
use crate::syntax::ParsedYaml;

/// In its methods, `location` is where the settings stand, and `directory` is what their file paths are relative to.
pub struct Recorder<'t> {
    parsed_files: &'t ParsedFiles<'t>,
    /// A step that several builds share, as in a component, is recorded once, with the resources of all.
    steps: IndexMap<FileLocation, Step>,
}

impl<'t> Recorder<'t> {
    pub fn new(parsed_files: &'t ParsedFiles<'t>) -> Self {
        Self { parsed_files, steps: IndexMap::new() }
    }

    pub fn into_steps(self) -> Vec<Step> {
        self.steps.into_values().collect()
    }

    /// Records a kustomization that cannot be parsed as one step, whose value lists the kinds that its text names.
    pub fn record_unreadable(&mut self, file: &Path, kind_names: &Value) {
        let location = FileLocation::root(file, 0);
        self.get_or_create_step(location, kind_names, || StepType::UnparsableFile, &Scope::unknown());
    }

    /// Applies the file at `path`, which a kustomization lists under `transformers` or `configurations`.
    pub fn apply_transformer_file(&mut self, directory: &Path, path: &Path, scope: &mut Scope) {
        for (location, document) in self.documents_in(path) {
            let is_patch = document.get("patch").is_some() || document.get("path").is_some();
            if is_patch {
                self.apply_patch(directory, &location, &document, scope);
            }
            // A `PatchStrategicMergeTransformer` lists its patches under `paths`.
            self.apply_patches(directory, &location, &document, &["paths"], scope);
            self.record_replacements(directory, &location, &document, scope);
            self.record_field_specs_and_vars(&location, &document, scope);
        }
    }

    pub fn apply_patches(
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
                step.candidates.push(Candidate { patch_index, before_step: before, after_step: after });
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
    pub fn record_replacements(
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
    pub fn record_field_specs_and_vars(&mut self, location: &FileLocation, settings: &Value, scope: &Scope) {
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

    /// The step's `readable_resources` becomes the worst among the scopes that it is applied to.
    fn get_or_create_step(
        &mut self,
        location: FileLocation,
        old_value: &Value,
        make_type: impl FnOnce() -> StepType,
        scope: &Scope,
    ) -> &mut Step {
        let step = self.steps.entry(location.clone()).or_insert_with(|| Step {
            location,
            unconverted_value: old_value.clone(),
            kind: make_type(),
            readable_resources: ReadableResources::All,
            candidates: Vec::new(),
        });
        step.readable_resources = step.readable_resources.max(scope.readable_resources);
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
            before_step: scope.resources[index].clone(),
            after_step: None,
        });
        self.get_or_create_step(location, old_value, || step_type, scope).candidates.extend(candidates);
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
}
