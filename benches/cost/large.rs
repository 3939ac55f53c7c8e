//! Peak memory with large objects, which must not follow their number.

use std::time::{Duration, Instant};

use harness::{Side, crds, estate, in_parallel};
use serde_json::json;

use crate::load::{cluster_on, install_without_pod, run_tool};
use crate::table::Table;

const CONTENT_BYTES: usize = 200_000;
/// These need a write. That is many times what is in flight at once, and more would only take longer.
const TO_CONVERT: usize = 100;
const MOST_MEBIBYTES: f64 = 100.0;
const PATIENCE: Duration = Duration::from_mins(2);

pub fn run(table: &mut Table) {
    let cluster = cluster_on(Side::Before);
    let release = install_without_pod(&cluster);
    release.roll_out();
    let mut stored = 0;
    for count in [200, 2000] {
        // Both programs get objects to convert: first the server's sweep, then `migrate`.
        let store = |numbers: std::ops::Range<usize>| {
            crds::install(&cluster, Side::Before);
            in_parallel(numbers.len(), 4, |number| {
                let (key, place) =
                    if number < TO_CONVERT { ("cluster", "de-fra-1") } else { ("region", "de-fra-2") };
                let mut object = estate::manifest("readme");
                object["metadata"]["name"] = format!("copy-{}", numbers.start + number).into();
                object["spec"]["forProvider"] =
                    json!({"bucket": "logs", "key": "a", key: place, "content": "x".repeat(CONTENT_BYTES)});
                cluster.api.create(&object);
            });
        };
        let sweeps = || release.logs().matches(r#""message":"swept""#).count();
        release.leader_index();
        store(stored..count - TO_CONVERT);
        let (earlier, started) = (sweeps(), Instant::now());
        crds::install(&cluster, Side::After);
        while sweeps() == earlier {
            assert!(started.elapsed() < PATIENCE, "the sweep does not end");
            std::thread::sleep(Duration::from_millis(200));
        }
        let peak = || release.pods.lock().unwrap()[0].process.memory_mib("VmHWM").unwrap();
        let sweeping = peak();

        release.stop_pod(0);
        release.hold_lease(3600);
        release.start_pod();
        store(count - TO_CONVERT..count);
        crds::install(&cluster, Side::After);
        let tool = run_tool(&cluster, "migrate --rate-limit=0 --kind=Object");
        for (who, mebibytes) in [("Server", sweeping.max(peak())), ("`migrate`", tool.peak_mebibytes)] {
            table.memory(&format!("{who}, {count} objects of 200 kB, peak"), mebibytes);
            assert!(mebibytes < MOST_MEBIBYTES, "{table}");
        }
        // A replica that has seen the held Lease would wait until it expires.
        release.stop_pod(0);
        cluster.api.delete("Lease", "linode-migrate");
        release.start_pod();
        stored = count;
    }
}
