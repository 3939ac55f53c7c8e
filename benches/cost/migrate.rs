//! `migrate` on stored objects, against as many plain patches on a twin cluster without webhooks.

use harness::{Side, crds, estate};

use crate::gauges::{api_server_cpu_seconds, pod_cpu_seconds, seconds};
use crate::load::{Usage, cluster_on, install_without_pod, plain_patches, run_tool, settle, store};
use crate::table::Table;

const ROUNDS: usize = 3;
const KUBECTL_SAMPLE: usize = 30;
/// The default of `migrate`.
const CONCURRENCY: usize = 8;

/// Times are in seconds.
struct Round {
    tool: Usage,
    plain: f64,
    per_kubectl: f64,
    api_server_cpu: f64,
    plain_api_server_cpu: f64,
    webhook_cpu: f64,
}

fn round(count: usize) -> Round {
    let (plain, cluster) = (cluster_on(Side::Before), cluster_on(Side::Before));
    for side in [&plain, &cluster] {
        store(&side.api, &estate::manifest("site"), count);
    }
    let release = install_without_pod(&cluster);
    release.hold_lease(3600);
    release.roll_out();
    crds::install(&cluster, Side::After);
    for side in [&plain, &cluster] {
        // The provider's first list, which fills the API server's cache.
        assert_eq!(side.api.list("Domain").len(), count);
    }
    settle(&[&plain, &cluster]);

    let mut plain_api_server_cpu = 0.0;
    let mut patches = |copies| {
        let before = api_server_cpu_seconds(&plain);
        let took = plain_patches(&plain.api, "Domain", copies, CONCURRENCY);
        plain_api_server_cpu += api_server_cpu_seconds(&plain) - before;
        took
    };
    let first_half = patches(0..count / 2);
    let before = (api_server_cpu_seconds(&cluster), pod_cpu_seconds(&release));
    let tool = run_tool(&cluster, "migrate --rate-limit=0 --kind=Domain");
    let (api_server_cpu, webhook_cpu) =
        (api_server_cpu_seconds(&cluster) - before.0, pod_cpu_seconds(&release) - before.1);
    let second_half = patches(count / 2..count);
    assert!(cluster.api.list("Domain").iter().all(|it| it["spec"]["forProvider"]["group"].is_null()));

    let label = |number| drop(plain.kubectl(&format!("label domain copy-{number} by=kubectl")).succeeds());
    let per_kubectl = seconds(|| (0..KUBECTL_SAMPLE).for_each(label)) / KUBECTL_SAMPLE as f64;
    Round {
        tool,
        plain: first_half + second_half,
        per_kubectl,
        api_server_cpu,
        plain_api_server_cpu,
        webhook_cpu,
    }
}

pub fn run(table: &mut Table) {
    for count in [1000, 10_000] {
        let rounds: Vec<_> = (0..ROUNDS).map(|_| round(count)).collect();
        let work = format!("`migrate` on {count} objects");
        let rate = |seconds: f64| count as f64 / seconds;
        let against_patches = rounds.iter().map(|it| [rate(it.tool.seconds), rate(it.plain)]);
        table.compare_rounds(&format!("{work}, against plain patches"), against_patches, "a second");
        let against_kubectl = rounds.iter().map(|it| [rate(it.tool.seconds), 1.0 / it.per_kubectl]);
        table.compare_rounds(&format!("{work}, against a kubectl loop"), against_kubectl, "a second");
        table.memory(
            &format!("{work}, peak"),
            rounds.iter().map(|it| it.tool.peak_mebibytes).fold(0.0, f64::max),
        );

        let mut share = |part, seconds: fn(&Round) -> f64| {
            let total: f64 = rounds.iter().map(seconds).sum();
            table.share(&work, part, total * 1000.0 / (count * ROUNDS) as f64);
        };
        share("API server's CPU, plain patch", |it| it.plain_api_server_cpu);
        share("API server's CPU", |it| it.api_server_cpu);
        share("webhook's CPU", |it| it.webhook_cpu);
        share("`migrate`'s CPU", |it| it.tool.cpu_seconds);
    }
}
