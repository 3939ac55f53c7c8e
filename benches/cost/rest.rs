//! What a replica asks of the API server while nothing happens.

use std::time::Duration;

use harness::Side;

use crate::gauges::Metrics;
use crate::load::{cluster_on, install};
use crate::table::Table;

/// Past the sweeps that follow the install.
const SETTLING: Duration = Duration::from_secs(30);
/// Everything that the server repeats happens at least once in this time.
const MINUTES: u32 = 10;

pub fn run(table: &mut Table) {
    let cluster = cluster_on(Side::After);
    let release = install(&cluster);
    release.leader();
    // The API server counts its own requests under another flow schema.
    let requests = || {
        let name = "apiserver_flowcontrol_dispatched_requests_total";
        Metrics::of_api_server(&cluster).sum(name, &[r#"flow_schema="service-accounts""#])
    };
    std::thread::sleep(SETTLING);
    let before = requests();
    std::thread::sleep(Duration::from_mins(MINUTES.into()));
    table.figure("The leader at rest", (requests() - before) / f64::from(MINUTES), "requests a minute");
}
