//! Finds a field's schema in a CRD. A `FieldPath` names a field of an object, with `[]` for any list entry. A
//! `Location` is one exact place in a JSON value, here in the CRD. `root` is the `openAPIV3Schema` of one API version.

use serde_json::Value;

use super::node::required_fields;
use crate::base::{FieldPath, Location, Segment, items};
use crate::rules::Kind;

/// Where the CRD has the schema of the kind's version.
pub fn version_schema_location(crd: &Value, kind: &Kind) -> Option<Location> {
    let index = items(&crd["spec"]["versions"]).iter().position(|version| version["name"] == kind.version)?;
    Some(Location::from_keys(&["spec", "versions"]).index(index).key("schema").key("openAPIV3Schema"))
}

/// Where the schema at `root` describes `path`: `a[].b` -> `<root>.properties.a.items.properties.b`.
pub fn schema_location(root: &Location, path: &FieldPath) -> Location {
    path.segments().iter().fold(root.clone(), |at, step| match step {
        Segment::Key(key) => at.key("properties").key(key),
        Segment::Each => at.key("items"),
    })
}

/// The schema at exactly `path`, or null.
pub fn schema_at<'a>(root: &'a Value, path: &FieldPath) -> &'a Value {
    schema_location(&Location::default(), path).get(root).unwrap_or(&Value::Null)
}

/// Where the schema `root` describes `path`, or would if it had the field. Unlike `schema_location`, it enters the
/// lists that the schema has and not those in `path`, so it still works if an enclosing field became or stopped being a
/// list.
pub fn schema_location_loosely(root: &Value, path: &FieldPath) -> Location {
    let mut at = Location::default();
    let mut node = root;
    for key in path.keys() {
        enter_lists(&mut at, &mut node);
        at = at.key("properties").key(key);
        node = &node["properties"][key];
    }
    let ends_in_entry = path.segments().last() == Some(&Segment::Each);
    if ends_in_entry {
        enter_lists(&mut at, &mut node);
    }
    at
}

/// While the schema `node`, which is at `at`, is that of a list, moves both on to the schema of the list's entries.
fn enter_lists(at: &mut Location, node: &mut &Value) {
    while let Some(entries) = node.get("items") {
        *at = at.key("items");
        *node = entries;
    }
}

/// The schema at `path`, or null, even if an enclosing field became or stopped being a list. See
/// [`schema_location_loosely`].
pub fn schema_at_loosely<'a>(root: &'a Value, path: &FieldPath) -> &'a Value {
    schema_location_loosely(root, path).get(root).unwrap_or(&Value::Null)
}

/// Whether the field is required, by its parent's `required` list or by a CEL rule of any ancestor.
pub fn is_required(root: &Value, path: &FieldPath) -> bool {
    path.ancestors().skip(1).any(|ancestor| {
        let schema = schema_at_loosely(root, &ancestor);
        let object_schema = schema.get("items").unwrap_or(schema);
        // Compare only the keys, because an enclosing field may have become or stopped being a list.
        required_fields(object_schema, &ancestor).iter().any(|required| required.keys().eq(path.keys()))
    })
}

pub fn property_names(schema: &Value) -> Vec<String> {
    schema["properties"].as_object().into_iter().flat_map(|properties| properties.keys().cloned()).collect()
}

/// The schema of the kind's API version, or null if the CRD lacks that version.
pub fn version_schema<'a>(crd: &'a Value, kind: &Kind) -> &'a Value {
    version_schema_location(crd, kind).and_then(|at| at.get(crd)).unwrap_or(&Value::Null)
}
