//! Clusters to measure on, and ways to load them.

use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use harness::{
    Api, ControlPlane, Process, RunningChart, Side, binary, crds, in_parallel, merged, until, url,
};
use serde_json::{Value, json};

use crate::gauges::{api_server_cpu_seconds, cpu_seconds, seconds};

pub fn cluster_on(side: Side) -> Arc<ControlPlane> {
    let cluster = ControlPlane::start();
    crds::install(&cluster, side);
    cluster
}

/// The chart with one replica, which will listen on the ClusterIP itself, so that no relay adds to the times.
pub fn install_without_pod(cluster: &Arc<ControlPlane>) -> RunningChart {
    harness::helm_install(cluster, harness::CHART, "--set replicas=1,port=9443");
    RunningChart::attach(cluster, harness::service::Service::direct)
}

/// The chart with one replica, once it has bridged the CRDs.
pub fn install(cluster: &Arc<ControlPlane>) -> RunningChart {
    let release = install_without_pod(cluster);
    release.roll_out();
    let is_bridged = |crd: &Value| crd.to_string().contains("linode-migrate/bridge");
    cluster.api.until("CustomResourceDefinition", &crds::name("MySQLv2"), "is bridged", is_bridged);
    release
}

/// Waits out what set-up has left the API servers to do, such as publishing a changed CRD's schema.
pub fn settle(clusters: &[&ControlPlane]) {
    let used = || clusters.iter().map(|cluster| api_server_cpu_seconds(cluster)).sum::<f64>();
    until("the API servers are at rest", || {
        let before = used();
        std::thread::sleep(Duration::from_secs(2));
        used() - before < 0.3 * clusters.len() as f64
    });
}

/// Stores copies named `copy-NUMBER`, with their status if `object` has one.
pub fn store(api: &Api, object: &Value, count: usize) {
    in_parallel(count, 16, |number| {
        let mut copy = object.clone();
        copy["metadata"]["name"] = format!("copy-{number}").into();
        api.create(&copy);
        if let (Some(kind), Some(status)) = (object["kind"].as_str(), object.get("status")) {
            api.patch(kind, &format!("copy-{number}/status"), &json!({"status": status}));
        }
    });
}

/// A database that a provider has made, as far as admission and the handover look.
pub fn live(database: Value, name: &str) -> Value {
    let marks = format!(
        "metadata: {{name: {name}, annotations: {{crossplane.io/external-name: {name}}}, finalizers: [finalizer.managedresource.crossplane.io]}}"
    );
    merged(database, &marks)
}

/// Times label patches that each change one of the stored copies.
pub fn plain_patches(api: &Api, kind: &str, copies: std::ops::Range<usize>, threads: usize) -> f64 {
    let label = json!({"metadata": {"labels": {"edit": "plain"}}});
    let patch = |number| {
        api.send("PATCH", &format!("{}/copy-{}", url(kind), copies.start + number), Some(&label)).unwrap();
    };
    seconds(|| in_parallel(copies.len(), threads, patch))
}

#[derive(Default)]
pub struct Usage {
    pub seconds: f64,
    pub cpu_seconds: f64,
    pub peak_mebibytes: f64,
}

/// Runs our binary to a clean end.
pub fn run_tool(cluster: &ControlPlane, args: &str) -> Usage {
    let mut command: Command = cluster.command(binary());
    let mut usage = Usage::default();
    usage.seconds = seconds(|| {
        let mut process = Process::spawn(command.args(args.split(' ')), cluster.dir().join("tool.log"));
        while process.exit_code().is_none() {
            usage.peak_mebibytes = process.memory_mib("VmHWM").unwrap_or(usage.peak_mebibytes);
            usage.cpu_seconds = cpu_seconds(&process).unwrap_or(usage.cpu_seconds);
            std::thread::sleep(Duration::from_millis(20));
        }
        assert_eq!(process.exit_code(), Some(0), "{}", process.log());
    });
    usage
}
