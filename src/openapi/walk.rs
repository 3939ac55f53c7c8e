//! Finding a field's schema in a CRD.

use serde_json::Value;

use crate::base::{FieldPath, Location, Segment, items};
use crate::rules::Kind;

/// Where the CRD has the schema of the kind's version.
pub fn root_of(crd: &Value, kind: &Kind) -> Option<Location> {
    let index = items(&crd["spec"]["versions"]).iter().position(|version| version["name"] == kind.version)?;
    Some(Location::from_keys(&["spec", "versions"]).index(index).key("schema").key("openAPIV3Schema"))
}

/// Where the schema at `root` describes `path`.
pub fn descend(root: &Location, path: &FieldPath) -> Location {
    path.segments().iter().fold(root.clone(), |at, step| match step {
        Segment::Key(key) => at.key("properties").key(key),
        Segment::Each => at.key("items"),
    })
}

pub fn schema_at<'a>(root: &'a Value, path: &FieldPath) -> &'a Value {
    descend(&Location::default(), path).get(root).unwrap_or(&Value::Null)
}

pub fn property_names(schema: &Value) -> Vec<String> {
    schema["properties"].as_object().into_iter().flat_map(|properties| properties.keys().cloned()).collect()
}

pub fn root<'a>(crd: &'a Value, kind: &Kind) -> &'a Value {
    root_of(crd, kind).and_then(|at| at.get(crd)).unwrap_or(&Value::Null)
}
