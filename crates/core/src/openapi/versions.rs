//! Reads and builds CRDs that serve a kind in an old and a new API version, with our webhook converting between them.

use serde_json::{Value, json};

use crate::base::{items, text};
use crate::change::Side;
use crate::rules::Kind;

/// The schemas of a kind's old and new version.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct VersionSchemas {
    old: Value,
    new: Value,
}

impl VersionSchemas {
    /// None unless the CRD has both.
    pub fn read(kind: &Kind, new_version: &str, crd: &Value) -> Option<Self> {
        let old = version(crd, &kind.version)?["schema"]["openAPIV3Schema"].clone();
        let new = version(crd, new_version)?["schema"]["openAPIV3Schema"].clone();
        Some(Self { old, new })
    }

    pub fn of(&self, side: Side) -> &Value {
        match side {
            Side::Before => &self.old,
            Side::After => &self.new,
        }
    }
}

/// The Service that answers a ConversionReview.
pub struct Endpoint<'a> {
    pub name: &'a str,
    pub namespace: &'a str,
}

impl Endpoint<'_> {
    /// The port of the chart's Service.
    const PORT: u16 = 9443;

    /// Whether the CRD names this Service as its conversion webhook.
    pub fn is_conversion_webhook_of(&self, crd: &Value) -> bool {
        let service = &crd["spec"]["conversion"]["webhook"]["clientConfig"]["service"];
        service["name"] == self.name && service["namespace"] == self.namespace
    }
}

pub fn storage_version(crd: &Value) -> &str {
    let stored = items(&crd["spec"]["versions"]).iter().find(|version| version["storage"] == true);
    stored.map_or("", |version| text(&version["name"]))
}

/// The CRD `new`, which also serves the version from `old` and stores the new version. None if a version is missing.
pub fn crd_with_both_versions(
    (kind, new_version): (&Kind, &str),
    old: &Value,
    new: &Value,
    endpoint: &Endpoint<'_>,
) -> Option<Value> {
    let mut old_entry = version(old, &kind.version)?.clone();
    let mut new_entry = version(new, new_version)?.clone();
    json_patch::merge(&mut old_entry, &json!({"served": true, "storage": false}));
    json_patch::merge(&mut new_entry, &json!({"served": true, "storage": true}));
    let service = json!({"name": endpoint.name, "namespace": endpoint.namespace, "port": Endpoint::PORT, "path": "/convert"});
    let mut crd = json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": kind.crd_name()},
        "spec": new["spec"],
    });
    crd["spec"]["versions"] = json!([old_entry, new_entry]);
    // No caBundle: the server writes it.
    crd["spec"]["conversion"] = json!({
        "strategy": "Webhook",
        "webhook": {"conversionReviewVersions": ["v1"], "clientConfig": {"service": service}},
    });
    Some(crd)
}

fn version<'a>(crd: &'a Value, name: &str) -> Option<&'a Value> {
    items(&crd["spec"]["versions"]).iter().find(|version| version["name"] == name)
}
