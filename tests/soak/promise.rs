//! The runbook's promise, read off the cluster and the cloud.

use std::collections::{BTreeMap, HashSet};

use harness::{Api, Scene, annotation, eventually, handover_phase};
use serde_json::{Value, json};

use crate::source::{CONTENT_BYTES, DATABASES, LARGE_OBJECTS, OBJECTS};

pub struct Promise {
    secrets: BTreeMap<String, Value>,
}

/// An API server that has just started can still refuse a list.
fn list(api: &Api, kinds: &[&str]) -> Vec<Value> {
    kinds.iter().flat_map(|kind| eventually("a list succeeds", || api.try_list(kind).ok())).collect()
}

fn secrets(api: &Api) -> BTreeMap<String, Value> {
    let identity =
        |it: Value| (it["metadata"]["name"].to_string(), json!([it["metadata"]["uid"], it["data"]]));
    list(api, &["Secret"]).into_iter().map(identity).collect()
}

impl Promise {
    pub fn of(api: &Api) -> Self {
        let secrets = secrets(api);
        assert_eq!(secrets.len(), DATABASES);
        Self { secrets }
    }

    /// Returns how many of the other objects have their new form.
    pub fn check(&self, scene: &Scene) -> usize {
        let api = &scene.cluster.api;
        let ledger = std::mem::take(&mut scene.provider.cloud().ledger);
        let unasked: Vec<_> = ledger.iter().filter(|line| !line.contains(" allowList to ")).collect();
        assert!(unasked.is_empty(), "{unasked:?}");
        assert_eq!(secrets(api), self.secrets);

        // Successors first: by the time that one is active, its old object has been paused.
        let (mut held, mut managed) = (HashSet::new(), HashSet::new());
        for object in list(api, &["MySQLv2", "PostgreSQLv2", "MySQL", "PostgreSQL"]) {
            let id = annotation(&object, "crossplane.io/external-name").to_owned();
            let is_active = annotation(&object, "crossplane.io/paused") != "true"
                && object["spec"]["managementPolicies"] != json!(["Observe"]);
            assert!(!is_active || managed.insert(id.clone()), "{id} has two managers");
            held.insert(id);
        }
        assert_eq!(held, scene.provider.cloud().databases.keys().cloned().collect());

        let mut objects = list(api, &["Domain", "Bucket", "IP"]);
        let faraway =
            objects.remove(objects.iter().position(|it| it["metadata"]["name"] == "faraway").unwrap());
        assert_eq!(
            (objects.len(), &faraway["spec"]["forProvider"]["cluster"]),
            (OBJECTS, &json!("xx-new-1"))
        );
        objects.iter().filter(|object| is_converted(object)).count()
    }
}

/// These take long to list, so they are checked once a round.
pub fn converted_large_objects(api: &Api) -> usize {
    let objects = list(api, &["Object"]);
    let is_whole =
        |it: &&Value| it["spec"]["forProvider"]["content"].as_str().unwrap().len() == CONTENT_BYTES;
    assert_eq!(objects.iter().filter(is_whole).count(), LARGE_OBJECTS);
    objects.iter().filter(|object| is_converted(object)).count()
}

/// Panics if the object has its value in neither form.
fn is_converted(object: &Value) -> bool {
    let (name, spec) = (&object["metadata"]["name"], &object["spec"]["forProvider"]);
    let nat = &object["status"]["atProvider"]["vpcNat11"];
    let (old, new) = match object["kind"].as_str().unwrap() {
        "Domain" => {
            (spec["group"] == *name, annotation(object, "linode-migrate/kept").contains(&name.to_string()))
        }
        "Bucket" | "Object" => (spec["cluster"] == "de-fra-1", spec["region"] == "de-fra-2"),
        _ => (nat["address"] == *name, nat[0]["address"] == *name),
    };
    assert!(old || new, "a value is lost: {object}");
    !old
}

pub fn is_handed_over(api: &Api) -> bool {
    list(api, &["MySQL", "PostgreSQL"]).iter().all(|old| handover_phase(old) == "forwarding")
}
