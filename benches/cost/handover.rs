//! Handing over 200 databases, against one before them and one after them.

use std::collections::HashSet;
use std::time::Duration;

use futures::StreamExt;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams};
use kube::runtime::{WatchStreamExt, watcher};
use serde_json::json;

use crate::harness::{RUNTIME, Side, crds, merged, old_database, until};
use crate::load::{cluster_on, in_parallel, install, live, run_tool};
use crate::table::Table;

const OBSERVATION: Duration = Duration::from_secs(2);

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

pub fn run(table: &mut Table) {
    let cluster = cluster_on(Side::Before);
    in_parallel(202, 8, |number| {
        let name = format!("db-{number}");
        let batch = if number < 2 { &name } else { "rest" };
        let labelled =
            merged(old_database("MySQL", &name), &format!("metadata: {{labels: {{batch: {batch}}}}}"));
        let old = cluster.api.create(&live(labelled, &name));
        let owner = json!({"apiVersion": old["apiVersion"], "kind": "MySQL", "name": name, "uid": old["metadata"]["uid"], "controller": true});
        cluster.api.create(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name, "ownerReferences": [owner]}}));
    });
    let _release = install(&cluster);
    crds::write(&cluster, Side::After);
    let provider = RUNTIME.spawn(observe(cluster.api.client.clone()));
    until("the webhook follows", || cluster.tool("plan --kind=MySQL").stdout.contains("bridge is live"));
    let [first, all, last] = ["db-0", "rest", "db-1"].map(|batch| {
        run_tool(&cluster, &format!("migrate --rate-limit=0 --kind=MySQL --selector=batch={batch}")).seconds
    });
    provider.abort();
    table.compare("Handover of 200 databases, against one", all, first.midpoint(last), "s");
}
