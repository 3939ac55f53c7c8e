//! Simulates `kustomize build`, and records each step (a patch, replacement or other selector) with the resources that
//! it applies to. Manifests that are irrelevant to the rule pack are skipped.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use indexmap::IndexMap;
use serde_json::Value;

use super::file_location::FileLocation;
use super::patch;
use super::resource::{Resource, patched};
use super::step::{Body, Disk, Form, ParsedFiles, PatchApplication, Step, Visibility};
use crate::base::{Location, Object, annotation_at, items, text};
use crate::documents::overlay::{self, FILE_NAMES, JSON_PATCHES, MERGE_PATCHES, PATCHES};
use crate::documents::paths::entries;
use crate::documents::{Context, mentions, nested};
use crate::syntax::ParsedYaml;

const GENERATORS: [&str; 3] = ["generators", "helmCharts", "helmChartInflationGenerator"];

/// The resources that a build has collected so far, and whether it could read all of them.
#[derive(Clone, Default)]
struct Scope {
    resources: Vec<Rc<Resource>>,
    /// The indices of the resources that have or had each name.
    by_name: HashMap<String, BTreeSet<usize>>,
    visibility: Visibility,
}

impl Scope {
    /// The scope of an input that cannot be read, such as a URL.
    fn unknown() -> Self {
        Self { visibility: Visibility::Partial, ..Self::default() }
    }

    fn add(&mut self, other: Self) {
        for resource in other.resources {
            self.push(resource);
        }
        self.visibility = self.visibility.max(other.visibility);
    }

    fn push(&mut self, resource: Rc<Resource>) {
        self.resources.push(resource.clone());
        self.set(self.resources.len() - 1, resource);
    }

    fn set(&mut self, index: usize, resource: Rc<Resource>) {
        for name in &resource.names {
            self.by_name.entry(name.clone()).or_default().insert(index);
        }
        self.resources[index] = resource;
    }

    /// The indices of the resources that are not deleted. With a `name`, only those that have or had that name.
    fn candidates(&self, name: Option<&str>) -> Vec<usize> {
        let mut indices: Vec<_> = match name {
            Some(name) => self.by_name.get(name).into_iter().flatten().copied().collect(),
            None => (0..self.resources.len()).collect(),
        };
        indices.retain(|index| self.resources[*index].value.is_object());
        indices
    }
}

/// Kustomize's settings inside another object, such as a Flux Kustomization or an Argo CD Application.
pub struct EmbeddedOverlay<'v> {
    pub document: usize,
    pub at: Location,
    pub settings: &'v Value,
    /// The directory that the settings apply to, if this repository has it.
    pub directory: Option<PathBuf>,
}

/// Finds the Kustomize settings in `documents`. Flux and Argo CD give the directory as a `path` in the settings or in
/// their parent. It is tried from the repository's root first, and then from each directory down to the file's.
pub fn embedded_overlays<'v>(
    disk: &dyn Disk,
    file: &Path,
    documents: &'v [Value],
) -> Vec<EmbeddedOverlay<'v>> {
    let root = disk.root_of(file);
    let tops: Vec<_> = file.ancestors().skip(1).take_while(|top| top.starts_with(&root)).collect();
    let mut overlays = Vec::new();
    for (index, document) in documents.iter().enumerate() {
        let maps = nested::maps(document, &Location::default());
        for (at, settings) in maps.into_iter().filter(|(_, map)| overlay::is_overlay(map)) {
            let path = settings["path"].as_str().or_else(|| at.parent().get(document)?["path"].as_str());
            let directory = path.and_then(|path| {
                tops.iter().rev().find_map(|top| disk.directory(&top.join(path.trim_start_matches('/'))))
            });
            overlays.push(EmbeddedOverlay { document: index, at, settings, directory });
        }
    }
    overlays
}

pub struct Trees<'t, 'a> {
    context: &'t Context<'a>,
    parsed_files: &'t ParsedFiles<'t>,
    /// The resources of each directory and file. An entry is empty while it is being built, which ends a cycle.
    built: HashMap<PathBuf, Scope>,
    /// The directories of the components being applied, to detect a cycle.
    components_open: Vec<PathBuf>,
    components_used: HashSet<PathBuf>,
    steps: IndexMap<FileLocation, Step>,
}

impl<'t, 'a> Trees<'t, 'a> {
    /// Builds every overlay in `roots`, and returns the steps of all of them.
    pub fn build(
        context: &'t Context<'a>,
        parsed_files: &'t ParsedFiles<'t>,
        roots: &[PathBuf],
    ) -> Vec<Step> {
        let (built, components_open, components_used, steps) = Default::default();
        let mut trees = Self { context, parsed_files, built, components_open, components_used, steps };
        let is_component = |file: &&PathBuf| {
            parsed_files.get(file).is_some_and(|parsed| {
                parsed.documents.first().is_some_and(|document| document.kind() == "Component")
            })
        };
        // Components go last. One is built by itself only if no other root has used it.
        let (components, others): (Vec<_>, Vec<_>) = roots.iter().partition(is_component);
        for file in others.iter().chain(&components) {
            match (parsed_files.get(file), file.parent()) {
                _ if trees.components_used.contains(*file) => {}
                (None, _) => trees.unreadable(file),
                (Some(_), Some(directory))
                    if overlay::has_kustomization_name(file) && !is_component(file) =>
                {
                    trees.load(directory);
                }
                (Some(parsed), _) => trees.embedded(file, &parsed),
            }
        }
        trees.steps.into_values().collect()
    }

    /// Records a kustomization that cannot be parsed as one step, whose value lists the kinds that its text names.
    fn unreadable(&mut self, file: &Path) {
        let text = self.parsed_files.disk.read(file).unwrap_or_default();
        if overlay::has_kustomization_name(file) && overlay::may_concern(self.context.pack, &text) {
            let kinds = self.context.pack.kinds().filter(|kind| mentions::has_word(&text, &kind.name));
            let names = kinds.map(|kind| kind.name.as_str()).collect();
            self.step(FileLocation::root(file, 0), &names, || Form::Unreadable, &Scope::unknown());
        }
    }

    fn embedded(&mut self, file: &Path, parsed: &ParsedYaml) {
        for EmbeddedOverlay { document, at, settings, directory } in
            embedded_overlays(self.parsed_files.disk, file, &parsed.documents)
        {
            let mut scope = directory.as_ref().map_or_else(Scope::unknown, |directory| self.load(directory));
            scope.visibility = scope.visibility.max(Visibility::Presumed);
            let location = FileLocation::root(file, document).inner(&at);
            self.apply(
                directory.as_deref().or(file.parent()).unwrap_or(file),
                &location,
                settings,
                &mut scope,
            );
        }
    }

    fn kustomization_in(&self, directory: &Path) -> Option<PathBuf> {
        FILE_NAMES.iter().find_map(|name| self.parsed_files.disk.file(&directory.join(name)))
    }

    /// The resources of a file or a directory.
    fn load(&mut self, path: &Path) -> Scope {
        let disk = self.parsed_files.disk;
        let file = disk.file(path);
        let Some(real) = file.clone().or_else(|| disk.directory(path)) else { return Scope::unknown() };
        if let Some(scope) = self.built.get(&real) {
            return scope.clone();
        }
        self.built.insert(real.clone(), Scope::default());
        let mut scope = Scope::default();
        match (file, self.kustomization_in(&real)) {
            (Some(file), _) => scope = self.manifests(&file),
            (None, Some(kustomization)) => self.apply_file(&real, &kustomization, &mut scope),
            // Without a kustomization file, Flux applies every manifest in the directory.
            (None, None) => disk.list(&real).iter().for_each(|inner| scope.add(self.load(inner))),
        }
        self.built.insert(real, scope.clone());
        scope
    }

    fn manifests(&self, file: &Path) -> Scope {
        let (pack, text) = (self.context.pack, self.parsed_files.disk.read(file).unwrap_or_default());
        if !mentions::is_relevant(pack, &text) && !mentions::declares_namesake(pack, &text) {
            return Scope::default();
        }
        let Some(parsed) = self.parsed_files.get(file) else { return Scope::unknown() };
        let objects = parsed.documents.iter().enumerate().flat_map(|(index, document)| {
            let objects = nested::outermost(document).into_iter();
            objects.map(move |(at, object)| {
                Resource::new(FileLocation::root(file, index).inner(&at), object.clone())
            })
        });
        let mut scope = Scope::default();
        objects.for_each(|resource| scope.push(resource));
        scope
    }

    fn apply_file(&mut self, directory: &Path, file: &Path, scope: &mut Scope) {
        match self.parsed_files.get(file).as_ref().and_then(|parsed| parsed.documents.first()) {
            Some(settings) => self.apply(directory, &FileLocation::root(file, 0), settings, scope),
            None => scope.visibility = Visibility::Partial,
        }
    }

    /// Applies one kustomization's `settings` to `scope`, in Kustomize's order. Paths are relative to `directory`.
    fn apply(&mut self, directory: &Path, location: &FileLocation, settings: &Value, scope: &mut Scope) {
        let named =
            |key| items(&settings[key]).iter().filter_map(|entry| Some(directory.join(entry.as_str()?)));
        for path in named("resources").chain(named("bases")) {
            scope.add(self.load(&path));
        }
        if GENERATORS.iter().any(|key| !items(&settings[key]).is_empty()) {
            scope.visibility = Visibility::Partial;
        }
        for path in named("components") {
            self.component(&path, scope);
        }
        self.patches(directory, location, settings, &[MERGE_PATCHES, PATCHES], scope);
        rename_and_label(settings, scope);
        self.patches(directory, location, settings, &[JSON_PATCHES], scope);
        self.replacements(directory, location, settings, scope);
        self.selectors(location, settings, scope);
        for path in named("configurations").chain(named("transformers")) {
            for (location, document) in self.documents(&path) {
                if document.get("patch").or(document.get("path")).is_some() {
                    self.patch(directory, &location, &document, scope);
                }
                self.patches(directory, &location, &document, &["paths"], scope);
                self.replacements(directory, &location, &document, scope);
                self.selectors(&location, &document, scope);
            }
        }
    }

    fn component(&mut self, path: &Path, scope: &mut Scope) {
        let found = self
            .parsed_files
            .disk
            .directory(path)
            .filter(|directory| !self.components_open.contains(directory));
        let Some((file, directory)) =
            found.and_then(|directory| Some((self.kustomization_in(&directory)?, directory)))
        else {
            scope.visibility = Visibility::Partial;
            return;
        };
        self.components_open.push(directory.clone());
        self.apply_file(&directory, &file, scope);
        self.components_open.pop();
        self.components_used.insert(file);
    }

    fn file(&self, path: &Path) -> Option<(PathBuf, Rc<ParsedYaml>)> {
        let file = self.parsed_files.disk.file(path)?;
        self.parsed_files.get(&file).map(|parsed| (file, parsed))
    }

    fn documents(&self, path: &Path) -> Vec<(FileLocation, Value)> {
        let Some((file, parsed)) = self.file(path) else { return Vec::new() };
        parsed
            .documents
            .iter()
            .enumerate()
            .map(|(index, document)| (FileLocation::root(&file, index), document.clone()))
            .collect()
    }

    /// Gets or creates the step at `location`. Its visibility is the worst among the scopes that it is applied to.
    fn step(
        &mut self,
        location: FileLocation,
        written: &Value,
        form: impl FnOnce() -> Form,
        scope: &Scope,
    ) -> &mut Step {
        let step = self.steps.entry(location.clone()).or_insert_with(|| Step {
            location,
            written: written.clone(),
            form: form(),
            visibility: Visibility::All,
            applications: Vec::new(),
        });
        step.visibility = step.visibility.max(scope.visibility);
        step
    }

    /// Records a step without applying it to the resources.
    fn record(&mut self, location: FileLocation, written: &Value, form: Form, scope: &Scope) {
        let applications = scope.candidates(None).into_iter().map(|index| PatchApplication {
            patch: 0,
            before: scope.resources[index].clone(),
            after: None,
        });
        self.step(location, written, || form, scope).applications.extend(applications);
    }

    fn patches(
        &mut self,
        directory: &Path,
        location: &FileLocation,
        settings: &Value,
        lists: &[&str],
        scope: &mut Scope,
    ) {
        for (at, entry) in lists.iter().flat_map(|list| entries(settings, list)) {
            self.patch(directory, &location.inner(&at), entry, scope);
        }
    }

    /// Applies one patch entry to `scope`, and records each candidate resource before and after the patch.
    fn patch(&mut self, directory: &Path, location: &FileLocation, entry: &Value, scope: &mut Scope) {
        let file =
            entry.as_str().or(entry["path"].as_str()).and_then(|path| self.file(&directory.join(path)));
        let (at, inline) =
            entry.get("patch").map_or((location.clone(), entry), |patch| (location.key("patch"), patch));
        let body = match (file, inline) {
            (Some((file, parsed)), _) => Body::File(file, parsed),
            (None, Value::String(text)) => {
                ParsedYaml::parse(text).map_or(Body::Unreadable, |parsed| Body::Inline(at, parsed.into()))
            }
            (None, _) => Body::Unreadable,
        };
        let step = self.step(location.clone(), entry, || Form::Patch(body.clone()), scope);
        for (index, patch) in body.patches().iter().enumerate() {
            let selector = patch::selector(entry, patch);
            for candidate in scope.candidates(selector.one_name()) {
                let before = scope.resources[candidate].clone();
                let is_selected = selector.selects(&before.value, &before.names);
                let value = if is_selected { patched(&before.value, patch) } else { None };
                let after = value.map(|value| before.with(value));
                if let Some(after) = &after {
                    scope.set(candidate, after.clone());
                }
                step.applications.push(PatchApplication { patch: index, before, after });
            }
        }
    }

    fn replacements(&mut self, directory: &Path, location: &FileLocation, settings: &Value, scope: &Scope) {
        for (at, entry) in entries(settings, "replacements") {
            let own = || vec![(location.inner(&at), entry.clone())];
            let written =
                entry["path"].as_str().map_or_else(own, |path| self.documents(&directory.join(path)));
            for (location, written) in written {
                let maps = nested::maps(&written, &Location::default());
                for (at, replacement) in maps.into_iter().filter(|(_, map)| map["targets"].is_array()) {
                    self.record(location.inner(&at), replacement, Form::Replacement, scope);
                }
            }
        }
    }

    /// Records the field specs and `vars` in `settings`.
    fn selectors(&mut self, location: &FileLocation, settings: &Value, scope: &Scope) {
        for (at, map) in nested::maps(settings, &Location::default()) {
            let is_field_spec =
                map["kind"].is_string() && (map["path"].is_string() || map["fieldSpecs"].is_array());
            if (is_field_spec && !at.parts().is_empty()) || map["objref"].is_object() {
                self.record(location.inner(&at), map, Form::Selector, scope);
            }
        }
    }
}

/// Applies the name prefix and suffix, labels and annotations, because later targets can select by them.
fn rename_and_label(settings: &Value, scope: &mut Scope) {
    let pairs = |map: &Value| map.as_object().cloned().unwrap_or_default();
    let labels =
        items(&settings["labels"]).iter().map(|entry| &entry["pairs"]).chain([&settings["commonLabels"]]);
    let labels = labels
        .flat_map(pairs)
        .map(|(key, value)| (Location::from_keys(&["metadata", "labels", &key]), value));
    let annotations =
        pairs(&settings["commonAnnotations"]).into_iter().map(|(key, value)| (annotation_at(&key), value));
    let added: Vec<_> = labels.chain(annotations).collect();
    let (prefix, suffix) = (text(&settings["namePrefix"]), text(&settings["nameSuffix"]));
    if added.is_empty() && prefix.is_empty() && suffix.is_empty() {
        return;
    }
    for index in scope.candidates(None) {
        let resource = &scope.resources[index];
        let (mut value, name) =
            (resource.value.clone(), format!("{prefix}{}{suffix}", resource.value.name()));
        Location::from_keys(&["metadata", "name"]).set(&mut value, name.into());
        for (at, new) in &added {
            at.set(&mut value, new.clone());
        }
        scope.set(index, resource.with(value));
    }
}
