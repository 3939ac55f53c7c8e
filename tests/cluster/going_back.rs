//! A source that switches to the new kind, goes back to the old one, and switches again.

use harness::source::{Apply, DeliveryTool, GitOps};
use harness::*;
use serde_json::Value;

/// Each with the name of its database.
const SOURCES: [(&str, DeliveryTool); 5] = [
    ("argo", DeliveryTool::GitOps(GitOps::ArgoCd)),
    ("flux", DeliveryTool::GitOps(GitOps::Flux)),
    ("helm-client", DeliveryTool::Helm(Apply::ClientSide)),
    ("helm-server", DeliveryTool::Helm(Apply::ServerSide)),
    ("kubectl", DeliveryTool::Kubectl),
];

fn sized(kind: &str, name: &str, size: u8) -> Value {
    let manifest =
        if kind == "MySQL" { old_database(kind, name) } else { mysql_v2_with_window(name, "null") };
    merged(manifest, &format!("spec: {{forProvider: {{type: g6-standard-{size}}}}}"))
}

fn is_client_side_helm(source: DeliveryTool) -> bool {
    matches!(source, DeliveryTool::Helm(apply) if apply.is_client_side())
}

/// Moves a source from the kind `from` to this manifest. Argo CD prunes before it applies, and Flux afterwards.
fn commit(cluster: &ControlPlane, source: DeliveryTool, from: &str, manifest: &Value) {
    let name = manifest["metadata"]["name"].as_str().unwrap();
    let prune = |tool: GitOps| {
        if source == DeliveryTool::GitOps(tool) && !tool.is_exempt_from_pruning(&cluster.api.get(from, name))
        {
            tool.prune(&cluster.api, from, name).unwrap();
        }
    };
    prune(GitOps::ArgoCd);
    source.deliver(cluster, manifest);
    prune(GitOps::Flux);
}

/// Waits until every database has that size, and asserts that nothing else was done to any.
#[track_caller]
fn assert_only_resized(scene: &Scene, size: u8) {
    let size = format!("g6-standard-{size}");
    for (name, _) in SOURCES {
        scene
            .cluster
            .api
            .until("MySQLv2", name, "is resized", |it| it["status"]["atProvider"]["type"] == size);
    }
    let mut ledger = scene.provider.take_ledger();
    ledger.sort();
    assert_eq!(ledger, SOURCES.map(|(name, _)| format!("change {name} type to \"{size}\"")));
}

/// The controller gives up its fields just after each write. Until then, a server-side apply would conflict.
fn await_rest(api: &Api, name: &str) {
    api.until("MySQLv2", name, "is not ours", |it| {
        has_prune_exemptions(it)
            && !it["metadata"]["managedFields"].to_string().contains("\"linode-migrate\"")
    });
}

#[test]
fn a_source_goes_back_and_forth_between_the_kinds_with_one_database() {
    let scene = Scene::new("--set replicas=1");
    let (cluster, api) = (&scene.cluster, &scene.cluster.api);
    cluster.start_garbage_collector();
    for (name, source) in SOURCES {
        source.deliver(cluster, &sized("MySQL", name, 1));
    }
    assert_eq!(scene.provider.take_ledger().len(), SOURCES.len());
    scene.switch_to(Side::After);
    cluster.tool("migrate").succeeds().says("5 forwarding");
    let uids = || {
        SOURCES
            .map(|(name, _)| ["MySQLv2", "Secret"].map(|kind| api.get(kind, name)["metadata"]["uid"].take()))
    };
    let original = uids();

    let switch = |earlier, size| {
        step("Switch the kind, and change a value in the same release");
        for (name, source) in SOURCES {
            api.until("MySQL", name, "may be pruned", |alias| !has_prune_exemptions(alias));
            await_rest(api, name);
            if is_client_side_helm(source) {
                // It would not send the value, so that takes a release of its own.
                source.deliver(cluster, &sized("MySQLv2", name, earlier));
            }
            commit(cluster, source, "MySQL", &sized("MySQLv2", name, size));
        }
        assert_only_resized(&scene, size);
        for (name, _) in SOURCES {
            until("the alias is released or gone", || {
                api.find("MySQL", name).is_none_or(|it| handover_phase(&it) == "released")
            });
            await_rest(api, name);
        }
    };
    for [before, switched, edited] in [[1, 2, 4], [4, 6, 8]] {
        switch(before, switched);

        step("Roll the release back, or revert the commit");
        for (name, source) in SOURCES {
            match source {
                DeliveryTool::Helm(_) => {
                    let latest = cluster.helm(&format!("status {name} -o json")).succeeds().json()["version"]
                        .as_u64()
                        .unwrap();
                    let with_old_kind = latest - if is_client_side_helm(source) { 2 } else { 1 };
                    cluster.helm(&format!("rollback {name} {with_old_kind}")).succeeds();
                }
                _ => commit(cluster, source, "MySQLv2", &sized("MySQL", name, before)),
            }
        }
        assert_only_resized(&scene, before);

        step("The old kind is forwarded again");
        for (name, source) in SOURCES {
            assert_eq!(handover_phase(&api.get("MySQL", name)), "forwarding", "{name}");
            source.deliver(cluster, &sized("MySQL", name, edited));
        }
        assert_only_resized(&scene, edited);
    }
    switch(8, 16);
    cluster.await_garbage_collection();
    assert_eq!(uids(), original);
}
