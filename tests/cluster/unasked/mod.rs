//! No change that the user did not ask for: the known ways to one, each with its right result.
//! `histories` looks for others.

mod composites;
mod helm;
mod objects;

use harness::*;

const NO_WRITES: [&str; 0] = [];

/// Waits until the controller has nothing left to do for the database.
fn await_rest(scene: &Scene, name: &str) {
    until("the controller is done", || {
        let report = scene.cluster.tool(&format!("plan --kind MySQL --name {name} --format json")).json();
        report["summary"]["pending"].is_null()
    });
}

fn switched(manifest: &serde_json::Value) -> serde_json::Value {
    merged(manifest.clone(), "{kind: MySQLv2, spec: {forProvider: {engineId: mysql/8}}}")
}
