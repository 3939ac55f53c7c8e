//! The resources that a Kustomize build has collected so far. Each step of the build selects among them.

use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use serde_json::Value;

use super::resource::Resource;
use super::step::ReadableResources;
use crate::base::{Location, Object, annotation_location, items, text};

#[derive(Clone, Default)]
pub struct Scope {
    pub resources: Vec<Rc<Resource>>,
    /// The indices of the resources that have or had each name.
    by_name: HashMap<String, BTreeSet<usize>>,
    pub readable_resources: ReadableResources,
}

impl Scope {
    /// The scope of an input that cannot be read, such as a URL.
    pub fn unknown() -> Self {
        Self { readable_resources: ReadableResources::Partial, ..Self::default() }
    }

    pub fn add(&mut self, other: Self) {
        for resource in other.resources {
            self.push(resource);
        }
        self.readable_resources = self.readable_resources.max(other.readable_resources);
    }

    pub fn push(&mut self, resource: Rc<Resource>) {
        self.resources.push(resource.clone());
        self.set(self.resources.len() - 1, resource);
    }

    pub fn set(&mut self, index: usize, resource: Rc<Resource>) {
        for name in &resource.names {
            self.by_name.entry(name.clone()).or_default().insert(index);
        }
        self.resources[index] = resource;
    }

    /// The indices of the resources that no patch has deleted.
    pub fn live_indices(&self) -> Vec<usize> {
        (0..self.resources.len()).filter(|index| self.is_live(*index)).collect()
    }

    pub fn live_indices_named(&self, name: &str) -> Vec<usize> {
        let Some(indices) = self.by_name.get(name) else { return Vec::new() };
        indices.iter().copied().filter(|index| self.is_live(*index)).collect()
    }

    fn is_live(&self, index: usize) -> bool {
        self.resources[index].value.is_object()
    }

    /// Applies a kustomization's name prefix and suffix, labels and annotations. Later targets can select by them.
    pub fn rename_and_label(&mut self, settings: &Value) {
        let added_metadata = labels_and_annotations(settings);
        let prefix = text(&settings["namePrefix"]);
        let suffix = text(&settings["nameSuffix"]);
        if added_metadata.is_empty() && prefix.is_empty() && suffix.is_empty() {
            return;
        }
        for index in self.live_indices() {
            let resource = &self.resources[index];
            let mut object = resource.value.clone();
            let name = format!("{prefix}{}{suffix}", resource.value.name());
            Location::from_keys(&["metadata", "name"]).set(&mut object, name.into());
            for (at, value) in &added_metadata {
                at.set(&mut object, value.clone());
            }
            let renamed = resource.with_value(object);
            self.set(index, renamed);
        }
    }
}

/// The labels and annotations that a kustomization adds, each with its place in a resource.
fn labels_and_annotations(settings: &Value) -> Vec<(Location, Value)> {
    let mut metadata = Vec::new();
    let label_maps = items(&settings["labels"]).iter().map(|entry| &entry["pairs"]);
    for labels in label_maps.chain([&settings["commonLabels"]]) {
        for (key, value) in labels.as_object().into_iter().flatten() {
            metadata.push((Location::from_keys(&["metadata", "labels", key.as_str()]), value.clone()));
        }
    }
    for (key, value) in settings["commonAnnotations"].as_object().into_iter().flatten() {
        metadata.push((annotation_location(key), value.clone()));
    }
    metadata
}
