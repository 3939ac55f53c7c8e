//! After `finish` and the uninstall, a cluster is as safe as one that had the new kinds from the start.

mod finish;
mod old_names;
mod uninstall;

use std::collections::BTreeSet;

use harness::*;
use serde_json::Value;

const NO_WRITES: [&str; 0] = [];

fn switched(name: &str) -> Value {
    mysql_v2_with_window(name, "null")
}

/// Every object of every kind that mentions us, apart from the namespace that the user made for the chart.
fn traces(cluster: &ControlPlane) -> BTreeSet<String> {
    let kinds = cluster.kubectl("api-resources --verbs=list -o name").succeeds().stdout;
    let kinds = kinds.split_whitespace().collect::<Vec<_>>().join(",");
    let everything =
        cluster.kubectl(&format!("get {kinds} -A -o json --show-managed-fields")).succeeds().json();
    let mentions_us = |object: &&Value| {
        let text = object.to_string();
        object["kind"] != "Namespace" && text.contains("linode-migrate")
    };
    let objects = everything["items"].as_array().unwrap().iter().filter(mentions_us);
    objects.map(|object| format!("{} {}", object["kind"], object["metadata"]["name"])).collect()
}

#[track_caller]
fn uninstall_and_find_nothing(scene: &Scene) {
    scene.release.uninstall();
    // The collector takes what the Service owned, and the API server releases the Service's address.
    let mut left = BTreeSet::new();
    let is_clean = (0..5).any(|_| {
        scene.cluster.await_garbage_collection();
        left = traces(&scene.cluster);
        left.is_empty()
    });
    assert!(is_clean, "{left:#?}");
}
