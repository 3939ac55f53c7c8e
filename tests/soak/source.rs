//! What the cluster holds, and the source that keeps applying it in its old form.

use std::collections::BTreeMap;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::JoinHandle;
use std::time::Duration;

use harness::{
    Api, MAP_WINDOW, Provider, Side, estate, handover_phase, in_parallel, merged, mysql_v2_with_window,
    old_database, until, url, yaml,
};
use serde_json::{Value, json};

pub const OBJECTS: usize = 10_000;
pub const DATABASES: usize = 200;
pub const LARGE_OBJECTS: usize = 200;
pub const CONTENT_BYTES: usize = 200_000;
const BETWEEN_APPLIES: Duration = Duration::from_millis(100);

fn database(number: usize) -> Value {
    let name = format!("db-{number}");
    match number % 4 {
        0 => mysql_v2_with_window(&name, MAP_WINDOW),
        1 => old_database("PostgreSQL", &name),
        _ => old_database("MySQL", &name),
    }
}

/// A Domain's `group` and an IP's address are made of its name, so that a loss or a mix-up shows.
fn object(number: usize) -> Value {
    let (example, own) =
        [("site", "spec: {forProvider: {group: NAME}}"), ("logs", "{}"), ("nat", "{}")][number % 3];
    let name = format!("object-{number}");
    merged(
        merged(estate::manifest(example), &own.replace("NAME", &name)),
        &format!("metadata: {{name: {name}}}"),
    )
}

fn large_object(number: usize) -> Value {
    let mut object = merged(estate::manifest("readme"), &format!("metadata: {{name: large-{number}}}"));
    object["spec"]["forProvider"] =
        json!({"bucket": "logs", "key": "a", "cluster": "de-fra-1", "content": "x".repeat(CONTENT_BYTES)});
    object
}

fn path(manifest: &Value) -> String {
    format!("{}/{}", url(manifest["kind"].as_str().unwrap()), manifest["metadata"]["name"].as_str().unwrap())
}

fn apply(api: &Api, manifest: &Value) -> bool {
    api.as_manager("kustomize-controller").send("APPLY", &path(manifest), Some(manifest)).is_ok()
}

pub fn store(api: &Api) {
    assert!(apply(api, &estate::manifest("faraway")));
    in_parallel(DATABASES, 8, |number| assert!(apply(api, &database(number))));
    in_parallel(LARGE_OBJECTS, 4, |number| assert!(apply(api, &large_object(number))));
    in_parallel(OBJECTS, 8, |number| {
        let object = object(number);
        assert!(apply(api, &object));
        if object["kind"] == "IP" {
            let status = yaml(&format!("status: {{atProvider: {{vpcNat11: {{address: object-{number}}}}}}}"));
            api.as_manager("provider").patch("IP", &format!("object-{number}/status"), &status);
        }
    });
}

#[derive(Default)]
pub struct Git {
    /// By each database's label, the `allowList` that was last accepted.
    pub wanted: BTreeMap<String, Value>,
    pub applies: usize,
}

pub struct Source {
    running: mpsc::Sender<()>,
    thread: JoinHandle<Git>,
}

impl Source {
    /// Edits a database and applies another object again, over and over. It repeats each until it is accepted.
    pub fn start(api: &Api, side: Side, mut git: Git, mut random: fastrand::Rng) -> Self {
        let (api, (running, stopped)) = (api.clone(), mpsc::channel());
        let thread = std::thread::spawn(move || {
            while stopped.recv_timeout(BETWEEN_APPLIES) == Err(RecvTimeoutError::Timeout) {
                let mut database = database(random.usize(..DATABASES));
                let name = database["metadata"]["name"].as_str().unwrap().to_owned();
                let addresses = json!([format!("10.{}.{}.0/24", random.u8(..), random.u8(..))]);
                // An edit that no provider can carry out would rightly stop the handover with `spec-differs`.
                let is_alias = || {
                    api.send("GET", &path(&database), None)
                        .is_ok_and(|it| handover_phase(&it) == "forwarding")
                };
                if side == Side::Before || database["kind"] == "MySQLv2" || is_alias() {
                    git.wanted.insert(name.clone(), addresses);
                }
                if let Some(addresses) = git.wanted.get(&name) {
                    database["spec"]["forProvider"]["allowList"] = addresses.clone();
                }
                for manifest in [&database, &object(random.usize(..OBJECTS))] {
                    until("an apply is accepted", || apply(&api, manifest));
                    git.applies += 1;
                }
            }
            git
        });
        Self { running, thread }
    }

    /// Returns once every edit has reached its database.
    pub fn stop(self, provider: &Provider) -> Git {
        drop(self.running);
        let git = self.thread.join().unwrap();
        for (label, addresses) in &git.wanted {
            until(&format!("{label} has its last edit"), || {
                provider.cloud().database_with_label(label)["allowList"] == *addresses
            });
        }
        git
    }
}
