//! The time for which the new provider cannot start: from the CRD change until every stored map is a list.

use std::time::Duration;

use harness::{LIST_WINDOW, MAP_WINDOW, Side, crds, merged, mysql_v2_with_window, until_within};
use serde_json::Value;

use crate::gauges::{api_server_cpu_seconds, pod_cpu_seconds, seconds};
use crate::load::{cluster_on, install, plain_patches, settle, store};
use crate::table::Table;

/// Each count of objects, with its rounds.
const LOADS: [(usize, usize); 2] = [(1000, 3), (10_000, 1)];
const PATIENCE: Duration = Duration::from_mins(10);
/// The default of `serve`.
const CONCURRENCY: usize = 16;

/// Times are in seconds.
struct Round {
    swept: f64,
    plain: f64,
    api_server_cpu: f64,
    server_cpu: f64,
}

fn round(count: usize, object: impl Fn(&str) -> Value) -> Round {
    let (plain, cluster) = (cluster_on(Side::After), cluster_on(Side::Before));
    store(&plain.api, &object(LIST_WINDOW), count);
    store(&cluster.api, &object(MAP_WINDOW), count);
    let release = install(&cluster);
    release.leader_index();
    assert_eq!(plain.api.list("MySQLv2").len(), count);
    settle(&[&plain, &cluster]);

    let first_half = plain_patches(&plain.api, "MySQLv2", 0..count / 2, CONCURRENCY);
    let new_crd = crds::affected(Side::After).filter(|crd| crd["spec"]["names"]["kind"] == "MySQLv2");
    let before = (api_server_cpu_seconds(&cluster), pod_cpu_seconds(&release));
    let swept = seconds(|| {
        crds::create_or_replace(&cluster, new_crd);
        until_within(PATIENCE, "the sweep ends", || release.logs().contains(r#""message":"swept""#));
    });
    let (api_server_cpu, server_cpu) =
        (api_server_cpu_seconds(&cluster) - before.0, pod_cpu_seconds(&release) - before.1);
    let second_half = plain_patches(&plain.api, "MySQLv2", count / 2..count, CONCURRENCY);
    for stored in cluster.api.list("MySQLv2") {
        assert!(stored["spec"]["forProvider"]["updates"].is_array());
        assert!(!stored["status"]["atProvider"]["updates"].is_object());
    }
    Round { swept, plain: first_half + second_half, api_server_cpu, server_cpu }
}

pub fn run(table: &mut Table) {
    for (place, in_status) in [("spec", false), ("spec and status", true)] {
        let object = |window: &str| {
            let status =
                if in_status { format!("{{atProvider: {{updates: {window}}}}}") } else { "null".into() };
            merged(mysql_v2_with_window("a", window), &format!("status: {status}"))
        };
        for (count, rounds) in LOADS {
            let rounds: Vec<_> = (0..rounds).map(|_| round(count, object)).collect();
            let work = format!("Until {count} objects decode, map in {place}");
            table.compare_rounds(&work, rounds.iter().map(|it| [it.swept, it.plain]), "s");
            let mean = |seconds: fn(&Round) -> f64| {
                rounds.iter().map(seconds).sum::<f64>() * 1000.0 / (count * rounds.len()) as f64
            };
            table.share(&work, "API server's CPU", mean(|it| it.api_server_cpu));
            table.share(&work, "server's CPU", mean(|it| it.server_cpu));
        }
    }
}
