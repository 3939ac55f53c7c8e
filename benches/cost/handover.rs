//! Handing over 200 databases, against one before them and one after them, and against the provider's poll.

use std::time::Duration;

use harness::{ControlPlane, Provider, Side, crds, in_parallel, merged, old_database, until};

use crate::load::{cluster_on, install, run_tool};
use crate::table::Table;

const DATABASES: usize = 202;
const OBSERVATION: Duration = Duration::from_secs(2);
const POLL_INTERVAL: Duration = Duration::from_mins(10);

pub fn run(table: &mut Table) {
    let cluster = cluster_on(Side::Before);
    let provider = Provider::start(&cluster.api, Side::Before);
    in_parallel(DATABASES, 8, |number| {
        let name = format!("db-{number}");
        let batch = if number < 2 { &name } else { "rest" };
        let labels = format!("metadata: {{labels: {{batch: {batch}}}}}");
        cluster.api.create(&merged(old_database("MySQL", &name), &labels));
    });
    assert_eq!(provider.take_ledger().len(), DATABASES);
    provider.stop();
    let _release = install(&cluster);
    crds::install(&cluster, Side::After);
    provider.restart(Side::After);
    provider.cloud().latency = OBSERVATION;
    until("the webhook follows", || cluster.tool("plan --kind=MySQL").stdout.contains("Webhook: ready"));
    let rehearsal = rehearse(&cluster, &provider);
    let [first, all, last] = ["db-0", "rest", "db-1"].map(|batch| {
        run_tool(&cluster, &format!("migrate --rate-limit=0 --kind=MySQL --selector=batch={batch}")).seconds
    });
    assert_eq!(provider.take_ledger(), [""; 0]);
    table.compare("Handover of 200 databases, against one", all, first.midpoint(last), "s");
    table.compare("Rehearsal of 200 databases, against their handover", rehearsal, all, "s");
    table.compare(
        "The handover, against the provider's poll interval",
        all,
        POLL_INTERVAL.as_secs_f64(),
        "s",
    );
}

/// In seconds.
fn rehearse(live: &ControlPlane, live_provider: &Provider) -> f64 {
    let second = cluster_on(Side::After);
    let provider = Provider::start(&second.api, Side::After);
    provider.cloud().databases.clone_from(&live_provider.cloud().databases);
    provider.cloud().latency = OBSERVATION;
    let args = format!("rehearse --selector=batch=rest --on-kubeconfig={}", second.api.kubeconfig.display());
    run_tool(live, &args).seconds
}
