//! Lists the parts of a document that conversion has read, so that the scanner (the text search in `scan`) skips them.
//! `Extent::Whole` skips a part entirely. With `Extent::Fields`, the scanner still looks for references to kinds.

use serde_json::Value;

use super::context::Context;
use super::scan::Extent;
use super::{composition, mentions, nested, paths, quoted, rbac, references};
use crate::base::{FieldPath, Location, Object, text};
use crate::syntax::is_variable;

/// The paths that conversion reads in a `Resources`-mode Composition, and in function-patch-and-transform's input.
const RESOURCES: [&str; 5] = [
    "patchSets",
    "resources[].name",
    "resources[].patches",
    "resources[].connectionDetails",
    "resources[].readinessChecks",
];

pub type Parts = Vec<(Location, Extent)>;

pub fn parts(context: &Context<'_>, document: &Value) -> Parts {
    let mut parts = Parts::new();
    Walk { context, parts: &mut parts }.document(document, &Location::default());
    parts
}

struct Walk<'w, 'a> {
    context: &'w Context<'a>,
    parts: &'w mut Parts,
}

impl Walk<'_, '_> {
    fn document(&mut self, document: &Value, at: &Location) {
        let Some(list) = nested::list_in(document) else { return self.value(document, at, true) };
        for (index, item) in list.get(document).and_then(Value::as_array).into_iter().flatten().enumerate() {
            self.document(item, &paths::joined(at, &list).index(index));
        }
    }

    /// `is_declared` means that an object is expected here, so it is converted even without `spec` or `status`.
    fn value(&mut self, value: &Value, at: &Location, is_declared: bool) {
        let context = self.context;
        match value {
            Value::String(text) => {
                self.parts.extend(quoted::extent(context, text).map(|extent| (at.clone(), extent)));
            }
            Value::Array(items) => {
                for (index, item) in items.iter().enumerate() {
                    self.value(item, &at.index(index), false);
                }
            }
            _ if context.pack.kind_of(value).is_some()
                && (is_declared || nested::is_object(context, value)) =>
            {
                self.managed(value, at);
            }
            _ if nested::is_schema(value) => self.parts.push((at.clone(), Extent::Whole)),
            Value::Object(members) => {
                self.typed(value, at);
                for (key, member) in members {
                    if nested::is_bookkeeping(key) {
                        self.parts.push((at.key(key), Extent::Whole));
                    } else {
                        self.value(member, &at.key(key), false);
                    }
                }
            }
            _ => {}
        }
    }

    /// Records a managed resource as read, except for annotations that name one of the rule pack's groups. Those can
    /// refer to another object, as `depends-on` does.
    fn managed(&mut self, object: &Value, at: &Location) {
        let annotations = || object["metadata"]["annotations"].as_object().into_iter().flatten();
        let names_group = |(key, value): &(&String, &Value)| {
            !nested::is_bookkeeping(key)
                && value.as_str().is_some_and(|text| mentions::names_any_group(self.context.pack, text))
        };
        if !annotations().any(|annotation| names_group(&annotation)) {
            self.parts.push((at.clone(), Extent::Whole));
            return;
        }
        let keys = |map: &Value, at: Location, except: &str| -> Vec<_> {
            let members = map.as_object().into_iter().flatten();
            members.filter(|(key, _)| *key != except).map(|(key, _)| at.key(key)).collect()
        };
        let plain = annotations()
            .filter(|annotation| !names_group(annotation))
            .map(|(key, _)| at.key("metadata").key("annotations").key(key));
        let others = [
            keys(object, at.clone(), "metadata"),
            keys(&object["metadata"], at.key("metadata"), "annotations"),
        ];
        let places: Vec<_> = plain.chain(others.concat()).collect();
        self.parts.extend(places.into_iter().map(|at| (at, Extent::Whole)));
    }

    /// Records the parts that conversion reads in an object whose kind is not in the rule pack.
    fn typed(&mut self, object: &Value, at: &Location) {
        let (prefix, read_paths, embedded_path): (_, &[&str], _) = match object {
            _ if !nested::has_type(object) => return,
            _ if references::is_usage(object) => ("spec.", &["of", "by"], None),
            _ if references::is_wrapper(object) => (
                "",
                &["spec.references", "spec.connectionDetails", "status"],
                Some("spec.forProvider.manifest"),
            ),
            _ if rbac::is_role(object) => ("rules[].", &["apiGroups", "resources"], None),
            _ if composition::is_composition(object) => ("spec.", &RESOURCES, Some("resources[].base")),
            _ if composition::is_patch_and_transform(object) => ("", &RESOURCES, Some("resources[].base")),
            _ => ("", &[], None),
        };
        let find = |path: String| path.parse::<FieldPath>().map(|path| path.find(object)).unwrap_or_default();
        let names = ["metadata.name", "metadata.labels"].map(str::to_owned);
        for (place, _) in read_paths.iter().map(|path| format!("{prefix}{path}")).chain(names).flat_map(find)
        {
            self.parts.push((paths::joined(at, &place), Extent::Whole));
        }
        // Skip the settings of other kinds, unless they contain the full name of one of the pack's groups.
        // A partial match does not count, because people name their resources after the provider.
        if !is_variable(object.kind()) && !is_variable(text(&object["apiVersion"])) {
            let sections = ["spec.forProvider", "spec.initProvider"].map(str::to_owned);
            for (place, settings) in sections.into_iter().flat_map(find) {
                let is_plain = |value: &Value| {
                    let text = value.to_string();
                    !self.context.pack.groups().any(|kind| mentions::contains(&text, &kind.group))
                };
                let plain = settings.as_object().into_iter().flatten().filter(|(_, value)| is_plain(value));
                self.parts.extend(plain.map(|(key, _)| (paths::joined(at, &place).key(key), Extent::Fields)));
            }
        }
        for (place, embedded) in embedded_path.into_iter().flat_map(|path| find(format!("{prefix}{path}"))) {
            if !embedded.kind().is_empty() && self.context.pack.kind_of(embedded).is_some() {
                self.managed(embedded, &paths::joined(at, &place));
            }
        }
    }
}
