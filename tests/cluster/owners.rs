//! Whoever keeps applying a database: before the handover, through the alias, and after switching kind.

use std::fs;

use harness::source::{Apply, compose};
use harness::*;
use serde_json::{Value, json};

const FLUX: &str = "--server-side --force-conflicts --field-manager=kustomize-controller";
const OWNERS: [&str; 9] =
    ["client", "server", "pruned", "argo", "flux", "helm", "composite-v1", "composite-v2", "loose"];

/// Applies the database as its owner does, in whatever kind the manifest has.
fn deliver(scene: &Scene, manifest: &Value) {
    let (cluster, name) = (&scene.cluster, manifest["metadata"]["name"].as_str().unwrap());
    let marked = |marks: &str| merged(manifest.clone(), &format!("metadata: {marks}"));
    let kinds = ["MySQL", "MySQLv2"]
        .map(|kind| format!("--prune-allowlist=database.linode.upbound.io/v1alpha1/{kind}"))
        .join(" ");
    match name {
        "client" | "loose" => cluster.apply("", manifest),
        "server" => cluster.apply("--server-side", manifest),
        "pruned" => cluster.apply(&format!("--prune -l app=pruned {kinds}"), &marked("{labels: {app: pruned}}")),
        "argo" => cluster.apply("", &marked("{labels: {app.kubernetes.io/instance: shop, team: a}, annotations: {argocd.argoproj.io/tracking-id: shop}}")),
        "flux" => cluster.apply(FLUX, &marked("{labels: {kustomize.toolkit.fluxcd.io/name: shop, kustomize.toolkit.fluxcd.io/namespace: flux}}")),
        "helm" => Apply::ServerSide.upgrade(cluster, "shop", Some(manifest)),
        _ => return compose(&cluster.api, manifest, name == "composite-v2"),
    }
    .succeeds();
}

fn sized(name: &str, size: &str) -> Value {
    merged(old_database("MySQL", name), &format!("spec: {{forProvider: {{type: {size}}}}}"))
}

/// Waits until each of `names` has that size, and asserts that nothing else was done to any database.
fn assert_only_resized(scene: &Scene, names: &[&str], size: &str) {
    for name in names {
        scene
            .cluster
            .api
            .until("MySQLv2", name, "is resized", |it| it["status"]["atProvider"]["type"] == size);
    }
    let (mut ledger, mut expected) = (
        scene.provider.take_ledger(),
        names.iter().map(|name| format!("change {name} type to \"{size}\"")).collect::<Vec<_>>(),
    );
    ledger.sort();
    expected.sort();
    assert_eq!(ledger, expected);
}

#[test]
fn every_owner_keeps_its_one_database() {
    let scene = Scene::new("");
    let (cluster, api) = (&scene.cluster, &scene.cluster.api);
    crds::create_or_replace(cluster, &[crds::schemaless("XDatabase"), crds::schemaless("Usage")]);
    cluster.start_garbage_collector();
    for name in OWNERS {
        deliver(&scene, &old_database("MySQL", name));
    }
    let secrets = OWNERS.map(|name| (scene.ready("MySQL", name), api.get("Secret", name)).1);
    let end = |name: &str| json!({"apiVersion": "database.linode.upbound.io/v1alpha1", "kind": "MySQL", "resourceRef": {"name": name}});
    api.create(&json!({"apiVersion": crds::api_version("Usage"), "kind": "Usage", "metadata": {"name": "keep"}, "spec": {"of": end("client"), "by": end("server")}}));
    api.patch("MySQL", "client", &yaml("metadata: {labels: {crossplane.io/in-use: 'true'}}"));
    assert_eq!(scene.provider.take_ledger().len(), OWNERS.len());
    scene.switch_to(Side::After);
    scene.release.run_job("").succeeds().says("9 forwarding");

    let usage = &api.get("Usage", "keep")["spec"];
    assert_eq!((&usage["of"]["kind"], &usage["by"]["kind"]), (&json!("MySQLv2"), &json!("MySQLv2")));
    assert_eq!(api.get("MySQLv2", "argo")["metadata"]["labels"], json!({"team": "a"}));
    for name in OWNERS {
        let successor = api.get("MySQLv2", name);
        let keys = |field: &str| {
            successor["metadata"][field].as_object().into_iter().flat_map(|map| map.keys().cloned())
        };
        for key in keys("labels").chain(keys("annotations")) {
            assert!(
                !["tracking-id", "fluxcd.io/name", "last-applied", "in-use", "create"]
                    .iter()
                    .any(|mark| key.contains(mark)),
                "{name} has {key}"
            );
        }
    }

    step("Edits to the old kind reach the successor");
    for name in OWNERS {
        deliver(&scene, &sized(name, "g6-standard-1"));
    }
    assert_only_resized(&scene, &OWNERS, "g6-standard-1");
    pauses_and_direct_edits_hold(&scene);

    step("The source switches kind, and changes a value in the same apply");
    let switching = &OWNERS[..7];
    for name in switching {
        // The controller gives up its fields just after each write.
        api.until("MySQLv2", name, "is not ours", |it| {
            !it["metadata"]["managedFields"].to_string().contains("\"linode-migrate\"")
        });
        deliver(&scene, &yaml(&cluster.convert(&sized(name, "g6-standard-2"))));
    }
    assert_only_resized(&scene, switching, "g6-standard-2");
    for name in switching {
        until("the alias is released or pruned", || {
            api.find("MySQL", name)
                .is_none_or(|it| annotation(&it, "linode-migrate/handover").contains("released"))
        });
    }
    assert!(api.find("MySQL", "pruned").is_none() && api.find("MySQL", "helm").is_none());
    let resize = r#"patch mysql client --type=merge -p {"spec":{"forProvider":{"type":"g6-standard-8"}}}"#;
    cluster.kubectl(resize).denied("no longer manages a database, so this would have no effect");

    step("An alias that is deleted and applied again finds its successor");
    cluster.kubectl("delete mysql loose").succeeds();
    deliver(&scene, &sized("loose", "g6-standard-4"));
    assert_only_resized(&scene, &["loose"], "g6-standard-4");
    assert_eq!(api.get("MySQLv2", "loose")["spec"]["forProvider"]["clusterSize"], 3);
    cluster.await_garbage_collection();
    for (name, before) in OWNERS.iter().zip(secrets) {
        let now = api.get("Secret", name);
        assert_eq!((&now["metadata"]["uid"], &now["data"]), (&before["metadata"]["uid"], &before["data"]));
    }

    step("Deleting a composite or a successor deletes the database, once and for all");
    cluster.kubectl(&format!("annotate mysqlv2 loose {ALLOW_DELETION}")).succeeds();
    for (kind, name) in [("XDatabase", "composite-v1"), ("XDatabase", "composite-v2"), ("MySQLv2", "loose")] {
        api.delete(kind, name);
        until("the successor is gone", || api.find("MySQLv2", name).is_none());
        assert_eq!(scene.provider.take_ledger(), [format!("delete {name}")]);
    }
    deliver(&scene, &sized("loose", "g6-standard-6"));
    api.until("MySQL", "loose", "says why it is not ready", |it| {
        provider::condition(it, "Ready")["reason"] == "SuccessorDeleted"
    });
    assert_eq!(scene.provider.take_ledger(), [""; 0]);
}

fn pauses_and_direct_edits_hold(scene: &Scene) {
    let (cluster, api) = (&scene.cluster, &scene.cluster.api);
    let is_paused = |object: &Value| annotation(object, "crossplane.io/paused") == "true";
    for name in ["client", "server"] {
        deliver(
            scene,
            &merged(sized(name, "g6-standard-1"), "metadata: {annotations: {crossplane.io/paused: 'true'}}"),
        );
        api.until("MySQLv2", name, "is paused", is_paused);
        deliver(scene, &sized(name, "g6-standard-1"));
        api.until("MySQLv2", name, "runs again", |it| !is_paused(it));
        assert!(is_paused(&api.get("MySQL", name)));
    }
    api.patch("MySQLv2", "loose", &yaml("spec: {forProvider: {clusterSize: 3}}"));
    api.until("MySQL", "loose", "has the successor's edit", |it| {
        it["spec"]["forProvider"]["clusterSize"] == 3
    });
    let file = cluster.dir().join("loose.json");
    fs::write(
        &file,
        merged(
            sized("loose", "g6-standard-1"),
            "{metadata: {labels: {tier: gold}}, spec: {forProvider: {clusterSize: 3}}}",
        )
        .to_string(),
    )
    .unwrap();
    // A replace conflicts while the controller is still writing.
    until("it is replaced", || cluster.kubectl(&format!("replace -f {}", file.display())).code == 0);
    let successor =
        api.until("MySQLv2", "loose", "has the label", |it| it["metadata"]["labels"]["tier"] == "gold");
    assert_eq!(successor["spec"]["forProvider"]["clusterSize"], 3);
    let alias = api.get("MySQL", "loose");
    assert!(is_paused(&alias) && !annotation(&alias, "crossplane.io/external-name").is_empty());
    assert_eq!(scene.provider.take_ledger(), ["change loose clusterSize to 3"]);
}
