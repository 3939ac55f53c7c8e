//! Builds trees in Kustomize's order, with only the resources that matter to the pack.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use indexmap::IndexMap;
use serde_json::Value;

use super::patch;
use super::resource::{Resource, patched};
use super::spot::Spot;
use super::step::{Body, Form, ParsedFiles, PatchApplication, Sight, Step};
use crate::base::{Location, Object, annotation_at, items, text};
use crate::documents::overlay::{self, FILE_NAMES, JSON_PATCHES, MERGE_PATCHES, PATCHES};
use crate::documents::paths::entries;
use crate::documents::{Context, mentions, nested};
use crate::syntax::ParsedYaml;

const GENERATORS: [&str; 3] = ["generators", "helmCharts", "helmChartInflationGenerator"];

#[derive(Clone, Default)]
struct Scope {
    resources: Vec<Rc<Resource>>,
    sight: Sight,
}

impl Scope {
    fn unknown() -> Self {
        Self { resources: Vec::new(), sight: Sight::Part }
    }

    fn add(&mut self, other: Self) {
        self.resources.extend(other.resources);
        self.sight = self.sight.max(other.sight);
    }
}

pub struct Trees<'t, 'a> {
    context: &'t Context<'a>,
    parsed_files: &'t ParsedFiles<'t>,
    /// What each directory and file gives. One that is still being built gives nothing, which ends a circle.
    built: HashMap<PathBuf, Scope>,
    components_open: Vec<PathBuf>,
    components_used: HashSet<PathBuf>,
    steps: IndexMap<Spot, Step>,
}

impl<'t, 'a> Trees<'t, 'a> {
    pub fn build(
        context: &'t Context<'a>,
        parsed_files: &'t ParsedFiles<'t>,
        roots: &[PathBuf],
    ) -> Vec<Step> {
        let (built, components_open, components_used, steps) = Default::default();
        let mut trees = Self { context, parsed_files, built, components_open, components_used, steps };
        let is_component = |file: &&PathBuf| {
            parsed_files
                .get(file)
                .is_some_and(|it| it.documents.first().is_some_and(|it| it.kind() == "Component"))
        };
        // Only a component that nothing here uses is looked at by itself.
        let (components, others): (Vec<_>, Vec<_>) = roots.iter().partition(is_component);
        for file in others.iter().chain(&components) {
            match (parsed_files.get(file), file.parent()) {
                _ if trees.components_used.contains(*file) => {}
                (None, _) => trees.unreadable(file),
                (Some(_), Some(directory)) if overlay::is_named_so(file) && !is_component(file) => {
                    trees.source(directory);
                }
                (Some(parsed), _) => trees.embedded(file, &parsed),
            }
        }
        trees.steps.into_values().collect()
    }

    fn unreadable(&mut self, file: &Path) {
        let text = self.parsed_files.disk.read(file).unwrap_or_default();
        if overlay::is_named_so(file) && overlay::may_concern(self.context.pack, &text) {
            let kinds = self.context.pack.kinds().filter(|kind| mentions::has_word(&text, &kind.name));
            let names = kinds.map(|kind| kind.name.as_str()).collect();
            self.step(Spot::root(file, 0), &names, || Form::Unreadable, &Scope::unknown());
        }
    }

    /// Flux and Argo CD name a directory beside or above their settings, from the top of the repository.
    fn embedded(&mut self, file: &Path, parsed: &ParsedYaml) {
        let (disk, home) = (self.parsed_files.disk, file.parent().unwrap_or(file));
        for (index, document) in parsed.documents.iter().enumerate() {
            let maps = nested::maps(document, &Location::default());
            for (at, settings) in maps.into_iter().filter(|(_, map)| overlay::is_overlay(map)) {
                let path = settings["path"].as_str().or_else(|| at.parent().get(document)?["path"].as_str());
                let directory = path.and_then(|path| {
                    let root = disk.root_of(file);
                    let tops: Vec<_> = home.ancestors().take_while(|top| top.starts_with(&root)).collect();
                    tops.iter().rev().find_map(|top| disk.directory(&top.join(path.trim_start_matches('/'))))
                });
                let mut scope = directory.as_ref().map_or_else(Scope::unknown, |it| self.source(it));
                scope.sight = scope.sight.max(Sight::Presumed);
                let spot = Spot::root(file, index).inner(&at);
                self.apply(directory.as_deref().unwrap_or(home), &spot, settings, &mut scope);
            }
        }
    }

    fn kustomization_in(&self, directory: &Path) -> Option<PathBuf> {
        FILE_NAMES.iter().find_map(|name| self.parsed_files.disk.file(&directory.join(name)))
    }

    /// What a file or a directory gives.
    fn source(&mut self, path: &Path) -> Scope {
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
            // Flux takes all that it finds.
            (None, None) => disk.list(&real).iter().for_each(|inner| scope.add(self.source(inner))),
        }
        self.built.insert(real, scope.clone());
        scope
    }

    fn manifests(&self, file: &Path) -> Scope {
        let (pack, text) = (self.context.pack, self.parsed_files.disk.read(file).unwrap_or_default());
        if !mentions::concerns(pack, &text) && !mentions::declares_namesake(pack, &text) {
            return Scope::default();
        }
        let Some(parsed) = self.parsed_files.get(file) else { return Scope::unknown() };
        let objects = parsed.documents.iter().enumerate().flat_map(|(index, document)| {
            let objects = nested::outermost(document).into_iter();
            objects.map(move |(at, object)| Resource::new(Spot::root(file, index).inner(&at), object.clone()))
        });
        Scope { resources: objects.collect(), sight: Sight::All }
    }

    fn apply_file(&mut self, directory: &Path, file: &Path, scope: &mut Scope) {
        match self.parsed_files.get(file).as_ref().and_then(|parsed| parsed.documents.first()) {
            Some(settings) => self.apply(directory, &Spot::root(file, 0), settings, scope),
            None => scope.sight = Sight::Part,
        }
    }

    fn apply(&mut self, directory: &Path, spot: &Spot, settings: &Value, scope: &mut Scope) {
        let named = |key| items(&settings[key]).iter().filter_map(|it| Some(directory.join(it.as_str()?)));
        for path in named("resources").chain(named("bases")) {
            scope.add(self.source(&path));
        }
        if GENERATORS.iter().any(|key| !items(&settings[key]).is_empty()) {
            scope.sight = Sight::Part;
        }
        for path in named("components") {
            self.component(&path, scope);
        }
        self.patches(directory, spot, settings, &[MERGE_PATCHES, PATCHES], scope);
        rename_and_label(settings, scope);
        self.patches(directory, spot, settings, &[JSON_PATCHES], scope);
        self.replacements(directory, spot, settings, scope);
        self.selectors(spot, settings, scope);
        for path in named("configurations").chain(named("transformers")) {
            for (spot, document) in self.documents(&path) {
                if document.get("patch").or(document.get("path")).is_some() {
                    self.patch(directory, &spot, &document, scope);
                }
                self.patches(directory, &spot, &document, &["paths"], scope);
                self.replacements(directory, &spot, &document, scope);
                self.selectors(&spot, &document, scope);
            }
        }
    }

    fn component(&mut self, path: &Path, scope: &mut Scope) {
        let directory =
            self.parsed_files.disk.directory(path).filter(|it| !self.components_open.contains(it));
        let Some((file, directory)) = directory.and_then(|it| Some((self.kustomization_in(&it)?, it))) else {
            return scope.sight = Sight::Part;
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

    fn documents(&self, path: &Path) -> Vec<(Spot, Value)> {
        let Some((file, parsed)) = self.file(path) else { return Vec::new() };
        parsed
            .documents
            .iter()
            .enumerate()
            .map(|(index, it)| (Spot::root(&file, index), it.clone()))
            .collect()
    }

    fn step(&mut self, spot: Spot, written: &Value, form: impl FnOnce() -> Form, scope: &Scope) -> &mut Step {
        let step = self.steps.entry(spot.clone()).or_insert_with(|| Step {
            spot,
            written: written.clone(),
            form: form(),
            sight: Sight::All,
            applications: Vec::new(),
        });
        step.sight = step.sight.max(scope.sight);
        step
    }

    /// For a step whose result is not followed.
    fn note(&mut self, spot: Spot, written: &Value, form: Form, scope: &Scope) {
        let applications =
            scope.resources.iter().map(|it| PatchApplication { patch: 0, before: it.clone(), after: None });
        self.step(spot, written, || form, scope).applications.extend(applications);
    }

    fn patches(
        &mut self,
        directory: &Path,
        spot: &Spot,
        settings: &Value,
        lists: &[&str],
        scope: &mut Scope,
    ) {
        for (at, entry) in lists.iter().flat_map(|list| entries(settings, list)) {
            self.patch(directory, &spot.inner(&at), entry, scope);
        }
    }

    fn patch(&mut self, directory: &Path, spot: &Spot, entry: &Value, scope: &mut Scope) {
        let file =
            entry.as_str().or(entry["path"].as_str()).and_then(|path| self.file(&directory.join(path)));
        let (at, inline) =
            entry.get("patch").map_or((spot.clone(), entry), |patch| (spot.key("patch"), patch));
        let body = match (file, inline) {
            (Some((file, parsed)), _) => Body::File(file, parsed),
            (None, Value::String(text)) => {
                ParsedYaml::parse(text).map_or(Body::Unreadable, |it| Body::Inline(at, it.into()))
            }
            (None, _) => Body::Unreadable,
        };
        let step = self.step(spot.clone(), entry, || Form::Patch(body.clone()), scope);
        for (index, patch) in body.patches().iter().enumerate() {
            let selector = patch::selector(entry, patch);
            for resource in &mut scope.resources {
                let is_selected = selector.selects(&resource.value, &resource.names);
                let after = is_selected
                    .then(|| patched(&resource.value, patch))
                    .flatten()
                    .map(|it| resource.with(it));
                step.applications.push(PatchApplication {
                    patch: index,
                    before: resource.clone(),
                    after: after.clone(),
                });
                *resource = after.unwrap_or_else(|| resource.clone());
            }
            scope.resources.retain(|resource| resource.value.is_object());
        }
    }

    fn replacements(&mut self, directory: &Path, spot: &Spot, settings: &Value, scope: &Scope) {
        for (at, entry) in entries(settings, "replacements") {
            let own = || vec![(spot.inner(&at), entry.clone())];
            let written =
                entry["path"].as_str().map_or_else(own, |path| self.documents(&directory.join(path)));
            for (spot, written) in written {
                let maps = nested::maps(&written, &Location::default());
                for (at, replacement) in maps.into_iter().filter(|(_, map)| map["targets"].is_array()) {
                    self.note(spot.inner(&at), replacement, Form::Replacement, scope);
                }
            }
        }
    }

    fn selectors(&mut self, spot: &Spot, settings: &Value, scope: &Scope) {
        for (at, map) in nested::maps(settings, &Location::default()) {
            let is_field_spec =
                map["kind"].is_string() && (map["path"].is_string() || map["fieldSpecs"].is_array());
            if (is_field_spec && !at.parts().is_empty()) || map["objref"].is_object() {
                self.note(spot.inner(&at), map, Form::Selector, scope);
            }
        }
    }
}

/// Later targets can select by what this sets.
fn rename_and_label(settings: &Value, scope: &mut Scope) {
    let pairs = |map: &Value| map.as_object().cloned().unwrap_or_default();
    let labels =
        items(&settings["labels"]).iter().map(|entry| &entry["pairs"]).chain([&settings["commonLabels"]]);
    let labels = labels
        .flat_map(pairs)
        .map(|(key, value)| (Location::from_keys(&["metadata", "labels", &key]), value));
    let annotations =
        pairs(&settings["commonAnnotations"]).into_iter().map(|(key, it)| (annotation_at(&key), it));
    let added: Vec<_> = labels.chain(annotations).collect();
    let (prefix, suffix) = (text(&settings["namePrefix"]), text(&settings["nameSuffix"]));
    if added.is_empty() && prefix.is_empty() && suffix.is_empty() {
        return;
    }
    for resource in &mut scope.resources {
        let (mut value, name) =
            (resource.value.clone(), format!("{prefix}{}{suffix}", resource.value.name()));
        Location::from_keys(&["metadata", "name"]).set(&mut value, name.into());
        for (at, new) in &added {
            at.set(&mut value, new.clone());
        }
        *resource = resource.with(value);
    }
}
