//! Builds a stand-in: our own CRD for a replaced kind, so that old manifests still apply in a cluster that never had
//! the provider's CRD for that kind. The successor is the kind that replaces it.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::base::names::STAND_IN;
use crate::base::{Location, Versioned};
use crate::change::Section;
use crate::openapi::{schema_location, version_schema_location};
use crate::rules::{Pack, Succession};

/// The annotation that identifies a CRD as our stand-in. It holds only a format version.
#[derive(Deserialize, Serialize)]
struct Mark {}

impl Versioned for Mark {
    const NAME: &'static str = STAND_IN;
}

/// The successor's schema under the old kind's name, with the fields that differ left untyped. Typos elsewhere are
/// still refused. None if `successor_crd` lacks the successor's API version.
pub fn stand_in(pack: &Pack, succession: Succession<'_>, successor_crd: &Value) -> Option<Value> {
    let Succession { old, new, .. } = succession;
    // The schema is at `schema.openAPIV3Schema` in its entry of `spec.versions`.
    let version_at = version_schema_location(successor_crd, new)?.parent().parent();
    let mut version = version_at.get(successor_crd)?.clone();
    version["name"] = old.version.clone().into();
    version["storage"] = true.into();
    let root = Location::from_keys(&["schema", "openAPIV3Schema"]);
    root.key("description").set(&mut version, format!("An alias that is forwarded to {}.", new.name).into());

    for change in pack.field_changes(old) {
        let differs = change.changes_type() || change.removes_old_field();
        if differs && !change.old.crosses_list() {
            schema_location(&root, change.old)
                .set(&mut version, json!({"x-kubernetes-preserve-unknown-fields": true}));
        }
    }
    schema_location(&root, &Section::AtProvider.path())
        .set(&mut version, json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true}));

    Some(json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": old.crd_name(), "annotations": {STAND_IN: Mark {}.encode()}},
        "spec": {
            "group": old.group,
            "scope": successor_crd["spec"]["scope"],
            "names": {"kind": old.name, "plural": old.plural},
            "versions": [version],
        },
    }))
}
