//! Lists the parts of a document that conversion has read, so that the scanner (the text search in `scan`) skips them.
//! `Coverage::Whole` skips a part entirely. With `Coverage::Fields`, the scanner still looks for references to kinds.

use serde_json::Value;

use super::context::Context;
use super::scan::Coverage;
use super::{composition, mentions, nested, paths, quoted, rbac, references};
use crate::base::{FieldPath, Location, Object, items, text};
use crate::syntax::is_variable;

/// The paths that conversion reads in a `Resources`-mode Composition, and in function-patch-and-transform's input.
const RESOURCES: [&str; 5] = [
    "patchSets",
    "resources[].name",
    "resources[].patches",
    "resources[].connectionDetails",
    "resources[].readinessChecks",
];

/// The field paths that conversion reads in an object whose kind is not in the rule pack.
#[derive(Default)]
struct ReadPaths {
    /// The start of each of the other paths.
    prefix: &'static str,
    /// The paths whose values are read whole.
    whole: &'static [&'static str],
    /// The path at which the object embeds other objects.
    embedded: Option<&'static str>,
}

impl ReadPaths {
    fn of(object: &Value) -> Self {
        if references::is_usage(object) {
            Self { prefix: "spec.", whole: &["of", "by"], embedded: None }
        } else if references::is_wrapper(object) {
            Self {
                prefix: "",
                whole: &["spec.references", "spec.connectionDetails", "status"],
                embedded: Some("spec.forProvider.manifest"),
            }
        } else if rbac::is_role(object) {
            Self { prefix: "rules[].", whole: &["apiGroups", "resources"], embedded: None }
        } else if composition::is_composition(object) {
            Self { prefix: "spec.", whole: &RESOURCES, embedded: Some("resources[].base") }
        } else if composition::is_patch_and_transform(object) {
            Self { prefix: "", whole: &RESOURCES, embedded: Some("resources[].base") }
        } else {
            Self::default()
        }
    }
}

pub type Parts = Vec<(Location, Coverage)>;

pub fn parts(context: &Context<'_>, document: &Value) -> Parts {
    let mut parts = Parts::new();
    Walk { context, parts: &mut parts }.document(document, &Location::default());
    parts
}

/// Visits a document, and adds the parts that conversion reads to `parts`.
struct Walk<'w, 'a> {
    context: &'w Context<'a>,
    parts: &'w mut Parts,
}

impl Walk<'_, '_> {
    fn document(&mut self, document: &Value, at: &Location) {
        if let Some(list) = nested::list_in(document) {
            for (index, item) in list.get(document).map(items).unwrap_or_default().iter().enumerate() {
                self.document(item, &paths::joined(at, &list).index(index));
            }
        } else if self.context.pack.kind_of(document).is_some() {
            // A document is never a mere reference, so it is converted even without `spec` or `status`.
            self.managed(document, at);
        } else {
            self.value(document, at);
        }
    }

    fn value(&mut self, value: &Value, at: &Location) {
        match value {
            Value::String(text) => {
                if let Some(extent) = quoted::extent(self.context, text) {
                    self.parts.push((at.clone(), extent));
                }
            }
            Value::Array(entries) => {
                for (index, entry) in entries.iter().enumerate() {
                    self.value(entry, &at.index(index));
                }
            }
            Value::Object(_) => self.map(value, at),
            _ => {}
        }
    }

    fn map(&mut self, map: &Value, at: &Location) {
        if self.context.pack.kind_of(map).is_some() && nested::is_object(self.context, map) {
            self.managed(map, at);
            return;
        }
        if nested::is_schema(map) {
            self.parts.push((at.clone(), Coverage::Whole));
            return;
        }
        if nested::has_type(map) {
            self.other_object(map, at);
        }
        for (key, member) in members(map) {
            if nested::is_bookkeeping(key) {
                self.parts.push((at.key(key), Coverage::Whole));
            } else {
                self.value(member, &at.key(key));
            }
        }
    }

    /// Records a managed resource as read, except for annotations that name one of the rule pack's groups. Those can
    /// refer to another object, as `depends-on` does.
    fn managed(&mut self, object: &Value, at: &Location) {
        let metadata = &object["metadata"];
        let annotations = &metadata["annotations"];
        if !members(annotations).any(|(key, value)| self.may_be_reference(key, value)) {
            self.parts.push((at.clone(), Coverage::Whole));
            return;
        }
        let metadata_at = at.key("metadata");
        for (key, value) in members(annotations) {
            if !self.may_be_reference(key, value) {
                self.parts.push((metadata_at.key("annotations").key(key), Coverage::Whole));
            }
        }
        self.all_members_except("metadata", object, at);
        self.all_members_except("annotations", metadata, &metadata_at);
    }

    /// Whether an annotation names one of the rule pack's groups, and is no record of earlier writes.
    fn may_be_reference(&self, key: &str, value: &Value) -> bool {
        !nested::is_bookkeeping(key)
            && value.as_str().is_some_and(|text| mentions::names_any_group(self.context.pack, text))
    }

    fn all_members_except(&mut self, skipped_key: &str, map: &Value, at: &Location) {
        for (key, _) in members(map) {
            if key != skipped_key {
                self.parts.push((at.key(key), Coverage::Whole));
            }
        }
    }

    /// Records the parts that conversion reads in an object whose kind is not in the rule pack.
    fn other_object(&mut self, object: &Value, at: &Location) {
        let ReadPaths { prefix, whole, embedded } = ReadPaths::of(object);
        for path in whole {
            self.all_matches(&format!("{prefix}{path}"), object, at);
        }
        self.all_matches("metadata.name", object, at);
        self.all_matches("metadata.labels", object, at);
        // An object with a computed type may turn out to be of one of the pack's kinds.
        let has_computed_type = is_variable(object.kind()) || is_variable(text(&object["apiVersion"]));
        if !has_computed_type {
            self.settings_of_other_kind("spec.forProvider", object, at);
            self.settings_of_other_kind("spec.initProvider", object, at);
        }
        let Some(path) = embedded else { return };
        for (place, inner_object) in find(object, &format!("{prefix}{path}")) {
            if !inner_object.kind().is_empty() && self.context.pack.kind_of(inner_object).is_some() {
                self.managed(inner_object, &paths::joined(at, &place));
            }
        }
    }

    fn all_matches(&mut self, path: &str, object: &Value, at: &Location) {
        for (place, _) in find(object, path) {
            self.parts.push((paths::joined(at, &place), Coverage::Whole));
        }
    }

    /// Records the settings in the object's `section`, except those that contain the full name of one of the pack's
    /// groups. A partial match does not count, because people name their resources after the provider.
    fn settings_of_other_kind(&mut self, section: &str, object: &Value, at: &Location) {
        for (place, settings) in find(object, section) {
            for (key, value) in members(settings) {
                let json = value.to_string();
                let names_group =
                    self.context.pack.groups().any(|kind| mentions::contains(&json, &kind.group));
                if !names_group {
                    self.parts.push((paths::joined(at, &place).key(key), Coverage::Fields));
                }
            }
        }
    }
}

/// The members of a map. Any other value has none.
fn members(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

/// The values in `object` that a field path such as `a[].b` matches, each with its place.
fn find<'v>(object: &'v Value, path: &str) -> Vec<(Location, &'v Value)> {
    match path.parse::<FieldPath>() {
        Ok(pattern) => pattern.find(object),
        Err(_) => Vec::new(),
    }
}
