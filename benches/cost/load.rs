//! Clusters to measure on, and ways to load and time them.

use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::harness::{Api, BINARY, ControlPlane, Process, Release, Side, crds, merged, url};

pub fn cluster_on(side: Side) -> Arc<ControlPlane> {
    let cluster = ControlPlane::start();
    crds::write(&cluster, side);
    cluster
}

/// The chart with one replica, once it has bridged the CRDs.
pub fn install(cluster: &Arc<ControlPlane>) -> Release {
    let release = Release::install(cluster, "--set replicas=1");
    let is_bridged = |crd: &Value| crd.to_string().contains("linode-migrate/bridge");
    cluster.api.until("CustomResourceDefinition", &crds::name("MySQLv2"), "is bridged", is_bridged);
    release
}

pub fn seconds(work: impl FnOnce()) -> f64 {
    let started = Instant::now();
    work();
    started.elapsed().as_secs_f64()
}

pub fn percentile(samples: &mut [f64], percent: usize) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() * percent / 100]
}

/// Calls `work` with each number below `count`, on that many threads.
pub fn in_parallel(count: usize, threads: usize, work: impl Fn(usize) + Sync) {
    std::thread::scope(|scope| {
        for first in 0..threads {
            let work = &work;
            scope.spawn(move || (first..count).step_by(threads).for_each(work));
        }
    });
}

/// Stores copies named `PREFIX-NUMBER`, with the label `batch: PREFIX`.
pub fn store(api: &Api, object: &Value, prefix: &str, count: usize) {
    let labelled = merged(object.clone(), &format!("metadata: {{labels: {{batch: {prefix}}}}}"));
    in_parallel(count, 16, |number| {
        let mut copy = labelled.clone();
        copy["metadata"]["name"] = format!("{prefix}-{number}").into();
        api.create(&copy);
    });
}

/// Times label patches that each change one of the 1,000 objects stored under the prefix `plain`.
pub fn plain_patches(api: &Api, kind: &str, count: usize, threads: usize) -> f64 {
    let run = jiff::Timestamp::now().as_millisecond();
    let patch = |number| {
        let label = json!({"metadata": {"labels": {"edit": format!("{run}-{number}")}}});
        api.send("PATCH", &format!("{}/plain-{}", url(kind), number % 1000), Some(&label)).unwrap();
    };
    seconds(|| in_parallel(count, threads, patch))
}

/// A field of `/proc/ID/status`, in MiB.
pub fn memory(process: &Process, field: &str) -> Option<f64> {
    let status = std::fs::read_to_string(format!("/proc/{}/status", process.id())).ok()?;
    let line = status.lines().find(|line| line.starts_with(field))?;
    Some(line.split_whitespace().nth(1)?.parse::<f64>().ok()? / 1024.0)
}

/// Runs our binary to a clean end, and gives its seconds and its peak memory.
pub fn run_tool(cluster: &ControlPlane, args: &str) -> (f64, f64) {
    let mut command: Command = cluster.command(BINARY);
    let mut peak = 0.0;
    let took = seconds(|| {
        let mut process = Process::spawn(command.args(args.split(' ')), cluster.dir().join("tool.log"));
        while process.exit_code().is_none() {
            peak = memory(&process, "VmHWM").unwrap_or(peak);
            std::thread::sleep(Duration::from_millis(10));
        }
        assert_eq!(process.exit_code(), Some(0), "{}", process.log());
    });
    (took, peak)
}
