//! The resident memory of the replica that leads.

use std::time::{Duration, Instant};

use harness::{RunningChart, Side, crds, estate, in_parallel};

use crate::gauges::pod_cpu_seconds;
use crate::load::{cluster_on, install, live};
use crate::table::Table;

const OBJECTS: usize = 10_000;
/// Longer than the pause before the second sweep.
const QUIET: Duration = Duration::from_secs(12);
const PATIENCE: Duration = Duration::from_mins(10);

fn report(table: &mut Table, work: &str, release: &RunningChart) {
    release.leader_index();
    let started = Instant::now();
    loop {
        let before = pod_cpu_seconds(release);
        std::thread::sleep(QUIET);
        if pod_cpu_seconds(release) - before < 0.1 {
            break;
        }
        assert!(started.elapsed() < PATIENCE, "the controller does not come to rest");
    }
    let process = &release.pods.lock().unwrap()[0].process;
    for (part, field) in [("resident", "VmRSS"), ("of which not mapped files", "RssAnon"), ("peak", "VmHWM")]
    {
        table.memory(&format!("{work}, {part}"), process.memory_mib(field).unwrap());
    }
}

pub fn run(table: &mut Table) {
    let release = install(&cluster_on(Side::After));
    report(table, "Server, idle after bridging the CRDs", &release);
    release.stop_pod(0);
    release.start_pod();
    report(table, "Server, idle since its start", &release);
    drop(release);

    let cluster = cluster_on(Side::Before);
    let manifests = estate::manifests();
    in_parallel(OBJECTS, 16, |number| {
        cluster.api.create(&live(manifests[number % manifests.len()].clone(), &format!("copy-{number}")));
    });
    let release = install(&cluster);
    crds::install(&cluster, Side::After);
    report(table, &format!("Server, after the upgrade of {OBJECTS} objects"), &release);
}
