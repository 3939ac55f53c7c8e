//! Lists the parts of a document that conversion has already checked. Afterwards the scanner (`scan`) searches the
//! file's raw text for old kinds and fields, and uses this list so that it does not report them a second time.
//! It skips a part with `Coverage::Whole`. In one with `Coverage::FieldNamesOnly`, it skips field names, but not kind names.
//!
//! For example, conversion checks a Usage's `spec.of`, so that is listed. An old kind in its `spec.reason` is left for
//! the scanner to find. The traversal here mirrors that of `walk`. The pack is the set of conversion rules.

use serde_json::Value;

use super::context::Context;
use super::scan::Coverage;
use super::{composition, mentions, nested, paths, quoted, rbac, references};
use crate::base::{FieldPath, Location, Object, items, text};
use crate::syntax::is_variable;

/// The paths that conversion checks in a `Resources`-mode Composition, and in function-patch-and-transform's input.
const PATCH_AND_TRANSFORM_PATHS: [&str; 5] = [
    "patchSets",
    "resources[].name",
    "resources[].patches",
    "resources[].connectionDetails",
    "resources[].readinessChecks",
];

/// The field paths that conversion checks in an object that refers to or embeds managed resources.
#[derive(Default)]
struct CheckedPaths {
    /// Goes before each of the paths below.
    prefix: &'static str,
    values: &'static [&'static str],
    embedded_objects: Option<&'static str>,
}

impl CheckedPaths {
    fn of(object: &Value) -> Self {
        if references::is_usage(object) {
            Self { prefix: "spec.", values: &["of", "by"], embedded_objects: None }
        } else if references::is_wrapper(object) {
            Self {
                prefix: "",
                values: &["spec.references", "spec.connectionDetails", "status"],
                embedded_objects: Some("spec.forProvider.manifest"),
            }
        } else if rbac::is_role(object) {
            Self { prefix: "rules[].", values: &["apiGroups", "resources"], embedded_objects: None }
        } else if composition::is_composition(object) {
            Self {
                prefix: "spec.",
                values: &PATCH_AND_TRANSFORM_PATHS,
                embedded_objects: Some("resources[].base"),
            }
        } else if composition::is_patch_and_transform(object) {
            Self {
                prefix: "",
                values: &PATCH_AND_TRANSFORM_PATHS,
                embedded_objects: Some("resources[].base"),
            }
        } else {
            Self::default()
        }
    }
}

pub type Subtrees = Vec<(Location, Coverage)>;

pub fn is_whole_document(subtrees: &Subtrees) -> bool {
    subtrees[..] == [(Location::default(), Coverage::Whole)]
}

pub fn subtrees(context: &Context<'_>, document: &Value) -> Subtrees {
    let mut parts = Subtrees::new();
    Walk { context, parts: &mut parts }.visit_document(document, &Location::default());
    parts
}

/// The `visit_*` methods descend through a document. The `mark_*` methods add places to `parts`.
struct Walk<'w, 'a> {
    context: &'w Context<'a>,
    parts: &'w mut Subtrees,
}

impl Walk<'_, '_> {
    fn visit_document(&mut self, document: &Value, at: &Location) {
        if let Some(list) = nested::list_in(document) {
            for (index, item) in list.get(document).map(items).unwrap_or_default().iter().enumerate() {
                self.visit_document(item, &paths::joined(at, &list).index(index));
            }
        } else if self.context.pack.kind_of(document).is_some() {
            // A document is never a mere reference, so it is converted even without `spec` or `status`.
            self.mark_managed_resource(document, at);
        } else {
            self.visit_value(document, at);
        }
    }

    fn visit_value(&mut self, value: &Value, at: &Location) {
        match value {
            Value::String(text) => {
                // A string counts if it holds manifests, or code that names one of the pack's kinds.
                if let Some(coverage) = quoted::coverage(self.context, text) {
                    self.parts.push((at.clone(), coverage));
                }
            }
            Value::Array(entries) => {
                for (index, entry) in entries.iter().enumerate() {
                    self.visit_value(entry, &at.index(index));
                }
            }
            Value::Object(_) => self.visit_map(value, at),
            _ => {}
        }
    }

    fn visit_map(&mut self, map: &Value, at: &Location) {
        if self.context.pack.kind_of(map).is_some() && nested::is_object(self.context, map) {
            self.mark_managed_resource(map, at);
            return;
        }
        // Conversion skips schemas and bookkeeping, such as `managedFields`, on purpose. So must the scanner.
        if nested::is_schema(map) {
            self.parts.push((at.clone(), Coverage::Whole));
            return;
        }
        if nested::has_type(map) {
            self.mark_other_object(map, at);
        }
        for (key, member) in members(map) {
            if nested::is_bookkeeping(key) {
                self.parts.push((at.key(key), Coverage::Whole));
            } else {
                self.visit_value(member, &at.key(key));
            }
        }
    }

    /// Marks a whole managed resource, except for annotations that may refer to another object, as `depends-on` does.
    /// To leave those to the scanner, everything around them is marked piece by piece.
    fn mark_managed_resource(&mut self, object: &Value, at: &Location) {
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
        self.mark_members_except("metadata", object, at);
        self.mark_members_except("annotations", metadata, &metadata_at);
    }

    /// Whether an annotation names one of the pack's groups. `last-applied-configuration` and such do not count.
    fn may_be_reference(&self, key: &str, value: &Value) -> bool {
        !nested::is_bookkeeping(key)
            && value.as_str().is_some_and(|text| mentions::names_any_group(self.context.pack, text))
    }

    fn mark_members_except(&mut self, skipped_key: &str, map: &Value, at: &Location) {
        for (key, _) in members(map) {
            if key != skipped_key {
                self.parts.push((at.key(key), Coverage::Whole));
            }
        }
    }

    /// Marks parts of an object whose kind is not in the pack, such as a Usage, a role or a Composition.
    fn mark_other_object(&mut self, object: &Value, at: &Location) {
        let CheckedPaths { prefix, values, embedded_objects } = CheckedPaths::of(object);
        for path in values {
            self.mark_path(&format!("{prefix}{path}"), object, at);
        }
        self.mark_path("metadata.name", object, at);
        self.mark_path("metadata.labels", object, at);
        // An object with a computed type may turn out to be of one of the pack's kinds.
        let has_computed_type = is_variable(object.kind()) || is_variable(text(&object["apiVersion"]));
        if !has_computed_type {
            self.exempt_from_field_search("spec.forProvider", object, at);
            self.exempt_from_field_search("spec.initProvider", object, at);
        }
        if let Some(path) = embedded_objects {
            self.mark_embedded_resources(&format!("{prefix}{path}"), object, at);
        }
    }

    fn mark_embedded_resources(&mut self, path: &str, object: &Value, at: &Location) {
        for (place, inner_object) in find(object, path) {
            if !inner_object.kind().is_empty() && self.context.pack.kind_of(inner_object).is_some() {
                self.mark_managed_resource(inner_object, &paths::joined(at, &place));
            }
        }
    }

    fn mark_path(&mut self, path: &str, object: &Value, at: &Location) {
        for (place, _) in find(object, path) {
            self.parts.push((paths::joined(at, &place), Coverage::Whole));
        }
    }

    /// In a kind outside the pack, a field that is named like a changed one is a coincidence: an AWS resource can have
    /// a `cluster` too. So the members of `section` are not searched for field names, unless one contains the full name
    /// of one of the pack's API groups. Part of the name does not count: people name resources after it.
    fn exempt_from_field_search(&mut self, section: &str, object: &Value, at: &Location) {
        for (place, settings) in find(object, section) {
            for (key, value) in members(settings) {
                let json = value.to_string();
                let names_group = self
                    .context
                    .pack
                    .one_kind_per_api_version()
                    .any(|kind| mentions::contains(&json, &kind.group));
                if !names_group {
                    self.parts.push((paths::joined(at, &place).key(key), Coverage::FieldNamesOnly));
                }
            }
        }
    }
}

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
