//! Many objects at once. Half of each baseline is measured before the work, and half after it.

use std::collections::HashSet;
use std::time::Duration;

use futures::StreamExt;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams};
use kube::runtime::{WatchStreamExt, watcher};
use serde_json::json;

use crate::harness::{
    LIST_WINDOW, MAP_WINDOW, RUNTIME, Release, Side, crds, estate, merged, old_database, until, windowed,
};
use crate::load::{cluster_on, in_parallel, install, memory, plain_patches, run_tool, seconds, store};
use crate::{memory_row, row};

const KUBECTL_SAMPLE: usize = 30;
const OBSERVATION: Duration = Duration::from_secs(2);

fn resident(release: &Release) -> f64 {
    memory(&release.pods.lock().unwrap()[0].process, "VmRSS").unwrap()
}

pub fn sweep() -> Vec<String> {
    let (plain, cluster) = (cluster_on(Side::After), cluster_on(Side::Before));
    store(&plain.api, &windowed("a", LIST_WINDOW), "plain", 1000);
    store(&cluster.api, &windowed("a", MAP_WINDOW), "map", 1000);
    let release = install(&cluster);
    release.leader();
    let mut baseline = plain_patches(&plain.api, "MySQLv2", 500, 16);
    let measured = seconds(|| {
        crds::replace(
            &cluster,
            crds::affected(Side::After).filter(|crd| crd["spec"]["names"]["kind"] == "MySQLv2"),
        );
        until("the sweep ends", || release.logs().contains(r#""message":"swept""#));
    });
    baseline += plain_patches(&plain.api, "MySQLv2", 500, 16);
    assert!(cluster.api.list("MySQLv2").iter().all(|it| it["spec"]["forProvider"]["updates"].is_array()));
    vec![row("From the CRD change until 1,000 objects decode", measured, baseline, "s")]
}

pub fn migrate() -> Vec<String> {
    let (plain, cluster) = (cluster_on(Side::Before), cluster_on(Side::Before));
    let domain = estate::manifest("site");
    store(&plain.api, &domain, "plain", 1000);
    let idle = {
        let empty = cluster_on(Side::After);
        resident(&install(&empty))
    };
    let mut rows = vec![memory_row("Server, idle", idle)];
    store(&cluster.api, &domain, "few", 1000);
    store(&cluster.api, &domain, "many", 10_000);
    let release = Release::without_pods(&cluster, "--set replicas=1");
    release.hold_lease(3600);
    release.roll_out();
    crds::write(&cluster, Side::After);

    let patch_with_kubectl = |number| plain.kubectl(&format!("label domain plain-{number} by=kubectl")).ok();
    let per_kubectl = seconds(|| (0..KUBECTL_SAMPLE).for_each(|number| drop(patch_with_kubectl(number))))
        / KUBECTL_SAMPLE as f64;
    for (batch, count) in [("few", 1000), ("many", 10_000)] {
        let mut baseline = plain_patches(&plain.api, "Domain", count / 2, 8);
        let (took, peak) =
            run_tool(&cluster, &format!("migrate --rate-limit=0 --kind=Domain --selector=batch={batch}"));
        baseline += plain_patches(&plain.api, "Domain", count / 2, 8);
        let rate = |seconds: f64| count as f64 / seconds;
        rows.push(row(
            &format!("`migrate` on {count} objects, against plain patches"),
            rate(took),
            rate(baseline),
            "a second",
        ));
        rows.push(row(
            &format!("`migrate` on {count} objects, against a kubectl loop"),
            rate(took),
            1.0 / per_kubectl,
            "a second",
        ));
        rows.push(memory_row(&format!("`migrate` on {count} objects, peak"), peak));
    }
    // The controller now reads all of them.
    release.hold_lease(1);
    release.kill_all();
    release.roll_out();
    release.leader();
    std::thread::sleep(Duration::from_secs(20));
    rows.push(memory_row("Server, with 11,000 objects", resident(&release)));
    rows
}

/// A provider that does nothing but observe each new successor, slowly.
async fn observe(client: kube::Client) {
    let kind = GroupVersionKind::gvk("database.linode.upbound.io", "v1alpha1", "MySQLv2");
    let api =
        kube::Api::<DynamicObject>::all_with(client, &ApiResource::from_gvk_with_plural(&kind, "mysqlv2s"));
    let mut successors = watcher(api.clone(), watcher::Config::default()).applied_objects().boxed();
    let mut seen = HashSet::new();
    while let Some(Ok(successor)) = successors.next().await {
        let Some(name) = successor.metadata.name.filter(|name| seen.insert(name.clone())) else { continue };
        let mut observed = successor.data["spec"]["forProvider"].clone();
        json_patch::merge(&mut observed, &json!({"id": name, "status": "active"}));
        let holds = |kind| json!({"type": kind, "status": "True", "reason": "Observed", "lastTransitionTime": "2026-01-01T00:00:00Z"});
        let status = Patch::Merge(
            json!({"status": {"atProvider": observed, "conditions": [holds("Ready"), holds("Synced")]}}),
        );
        let api = api.clone();
        tokio::spawn(async move {
            tokio::time::sleep(OBSERVATION).await;
            api.patch_status(&name, &PatchParams::default(), &status).await.unwrap();
        });
    }
}

pub fn handover() -> Vec<String> {
    let cluster = cluster_on(Side::Before);
    in_parallel(202, 8, |number| {
        let name = format!("db-{number}");
        let batch = if number < 2 { &name } else { "rest" };
        let marks = format!(
            "metadata: {{labels: {{batch: {batch}}}, annotations: {{crossplane.io/external-name: {name}}}, finalizers: [finalizer.managedresource.crossplane.io]}}"
        );
        let old = cluster.api.create(&merged(old_database("MySQL", &name), &marks));
        let owner = json!({"apiVersion": old["apiVersion"], "kind": "MySQL", "name": name, "uid": old["metadata"]["uid"], "controller": true});
        cluster.api.create(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name, "ownerReferences": [owner]}}));
    });
    let _release = install(&cluster);
    crds::write(&cluster, Side::After);
    let provider = RUNTIME.spawn(observe(cluster.api.client.clone()));
    until("the webhook follows", || cluster.tool("plan --kind=MySQL").stdout.contains("bridge is live"));
    let [first, all, last] = ["db-0", "rest", "db-1"].map(|batch| {
        run_tool(&cluster, &format!("migrate --rate-limit=0 --kind=MySQL --selector=batch={batch}")).0
    });
    provider.abort();
    vec![row("Handover of 200 databases, against one", all, first.midpoint(last), "s")]
}
