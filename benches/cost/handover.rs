//! Handing over 200 databases, against one before them and one after them, and against the provider's poll.

use std::time::Duration;

use harness::{Provider, Side, crds, in_parallel, merged, old_database, until};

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
    assert_eq!(provider.ledger().len(), DATABASES);
    provider.stop();
    let _release = install(&cluster);
    crds::write(&cluster, Side::After);
    provider.restart(Side::After);
    provider.cloud().latency = OBSERVATION;
    until("the webhook follows", || cluster.tool("plan --kind=MySQL").stdout.contains("bridge is live"));
    let [first, all, last] = ["db-0", "rest", "db-1"].map(|batch| {
        run_tool(&cluster, &format!("migrate --rate-limit=0 --kind=MySQL --selector=batch={batch}")).seconds
    });
    assert_eq!(provider.ledger(), [""; 0]);
    table.compare("Handover of 200 databases, against one", all, first.midpoint(last), "s");
    table.compare("The same, against the provider's poll interval", all, POLL_INTERVAL.as_secs_f64(), "s");
}
