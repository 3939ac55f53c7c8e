//! The "estate": the sample objects in `tests/cluster/fixtures/estate.yaml`, with which tests fill a cluster.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{Api, ControlPlane, crds, provider};

pub const DATABASES_WITH_SECRETS: [&str; 4] = ["orders", "billing", "monthly", "ancient"];

fn with_status() -> Vec<Value> {
    serde_saphyr::from_multiple(include_str!("../../cluster/fixtures/estate.yaml")).unwrap()
}

/// The objects without their status, as a user would keep them in Git.
pub fn manifests() -> Vec<Value> {
    with_status().into_iter().map(|object| super::merged(object, "status: null")).collect()
}

pub fn manifest(name: &str) -> Value {
    manifests().into_iter().find(|object| object["metadata"]["name"] == name).unwrap()
}

pub fn list(objects: &[Value]) -> Value {
    json!({"apiVersion": "v1", "kind": "List", "items": objects})
}

/// Applies the manifests, and writes the fixture's statuses. For an object without one, waits until it is ready.
pub fn store(cluster: &ControlPlane) {
    cluster.apply("", &list(&manifests())).succeeds();
    for object in with_status() {
        let kind = object["kind"].as_str().unwrap();
        let name = object["metadata"]["name"].as_str().unwrap();
        match object.get("status") {
            Some(status) => cluster.api.as_manager("provider").patch(
                kind,
                &format!("{name}/status"),
                &json!({"status": status}),
            ),
            None => cluster
                .api
                .until(kind, name, "is ready", |live| provider::condition(live, "Ready")["status"] == "True"),
        };
    }
}

/// Every object of the affected kinds, by `Kind/name`.
pub fn snapshot(api: &Api) -> BTreeMap<String, Value> {
    let keyed = |kind: &str, object: Value| {
        (format!("{kind}/{}", object["metadata"]["name"].as_str().unwrap()), object)
    };
    // The `finish` command deletes the old kinds' CRDs, so a kind may be missing.
    let served = |kind| match api.try_list(kind) {
        Err(failure) if failure.is_not_found() => Vec::new(),
        listed => listed.unwrap(),
    };
    crds::kinds()
        .chain(["Secret"])
        .flat_map(|kind| served(kind).into_iter().map(move |object| keyed(kind, object)))
        .collect()
}
