//! A window that an earlier release began, taken on by this one.

use std::collections::BTreeMap;

use harness::estate::{self, manifest};
use harness::*;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::reversal::assert_no_trace;

const DATABASES: [&str; 5] = ["untouched", "adopting", "confirmed", "forwarding", "released"];

#[derive(Deserialize)]
struct Window {
    databases: BTreeMap<String, Value>,
    bridges: BTreeMap<String, Value>,
    objects: Vec<Value>,
}

#[test]
fn it_is_finished() {
    finish(&take_over("0.1.0"));
}

#[test]
fn it_is_rolled_back() {
    roll_back(&take_over("0.1.0"));
}

#[test]
fn it_is_finished_after_f667c0e() {
    finish(&take_over("f667c0e"));
}

#[test]
fn it_is_rolled_back_after_f667c0e() {
    roll_back(&take_over("f667c0e"));
}

fn finish(scene: &Scene) {
    let (cluster, api) = (&scene.cluster, &scene.cluster.api);
    let secrets = secret_uids(api);
    scene.release.run_job("").succeeds().says("4 forwarding, 1 released");

    let protected = cluster.kubectl("delete mysqlv2 released --dry-run=server").exits(1);
    protected.says("linode-migrate/allow-deletion=true");

    step("An edit is forwarded, and the old sources are still known");
    let mut sources = DATABASES.map(|name| old_database("MySQL", name));
    sources[3]["spec"]["forProvider"]["type"] = "g6-standard-2".into();
    cluster.apply("", &sources[3]).succeeds();
    api.until("MySQLv2", "forwarding", "is resized", |it| {
        it["status"]["atProvider"]["type"] == "g6-standard-2"
    });
    assert_eq!(scene.provider.take_ledger(), [r#"change forwarding type to "g6-standard-2""#]);
    let report = cluster.tool("finish --format json").exits(1).json();
    for (kind, name) in [("Bucket", "logs"), ("Instance", "web"), ("Key", "reader"), ("MySQLv2", "carts")] {
        assert_blocked(&report, kind, name, "still-declared", "--ignore-sources");
    }

    step("The sources are converted");
    let size = scene.provider.cloud().database_with_label("forwarding")["clusterSize"].clone();
    sources[3]["spec"]["forProvider"]["clusterSize"] = size;
    let apply =
        |mode, sources: &[Value]| cluster.apply(mode, &cluster.convert(&estate::list(sources))).succeeds();
    apply("", &[&sources[..], &["logs", "carts"].map(manifest)].concat());
    apply("--server-side", &["web", "reader"].map(manifest));
    until("nothing is left", || cluster.tool("finish --dry-run").code == 0);
    cluster.tool("finish").succeeds();
    scene.release.uninstall();
    assert_no_trace(api, Side::After);
    until("the old kind is gone", || api.try_list("MySQL").is_err_and(|failure| failure.is_not_found()));
    for name in DATABASES {
        assert_manages(scene, "MySQLv2", name);
    }
    assert_eq!(secret_uids(api), secrets);
    assert_eq!(scene.provider.take_ledger(), [""; 0]);
}

fn roll_back(scene: &Scene) {
    let (cluster, api) = (&scene.cluster, &scene.cluster.api);
    let secrets = secret_uids(api);
    scene.switch_to(Side::Before);
    scene
        .release
        .run_job("--set migrator.command=rollback")
        .exits(1)
        .says("stays-released")
        .says("left-unmanaged");
    for name in &DATABASES[..4] {
        assert_manages(scene, "MySQL", name);
        until("the successor is gone", || api.find("MySQLv2", name).is_none());
    }
    assert_eq!(api.get("Usage", "forwarding")["spec"]["of"]["kind"], "MySQL");
    for (kind, name) in [("Bucket", "logs"), ("Instance", "web"), ("Key", "reader"), ("MySQLv2", "carts")] {
        assert_eq!(
            api.get(kind, name)["spec"]["forProvider"],
            manifest(name)["spec"]["forProvider"],
            "{name}"
        );
    }

    cluster.tool("finish").succeeds();
    scene.release.uninstall();
    assert_no_trace(api, Side::Before);
    assert_manages(scene, "MySQLv2", "released");
    assert_eq!(secret_uids(api), secrets);
    assert_eq!(scene.provider.take_ledger(), [""; 0]);
}

/// The recorded cluster, with its chart upgraded to ours.
fn take_over(release: &str) -> Scene {
    let folder = format!("tests/cluster/fixtures/release-{release}");
    let window: Window =
        serde_saphyr::from_str(&std::fs::read_to_string(format!("{folder}/window.yaml")).unwrap()).unwrap();
    let cluster = ControlPlane::start();
    crds::install(&cluster, Side::Before);
    let bridged = crds::affected(Side::After).map(|crd| {
        let (bridge, mut crd) = (&window.bridges[crd["metadata"]["name"].as_str().unwrap()], crd.clone());
        json_patch::merge(&mut crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"], bridge);
        crd
    });
    crds::create_or_replace(&cluster, &bridged.chain([crds::schemaless("Usage")]).collect::<Vec<_>>());
    store(&cluster.api, &window.objects);
    let provider = Provider::stopped(&cluster.api);
    provider.cloud().databases = window.databases;
    // The cloud of the first recording held no windows.
    provider.cloud().database_with_label("carts")["updates"] = yaml(LIST_WINDOW);
    provider.restart(Side::After);

    let release = RunningChart::install_without_pods(
        &cluster,
        &format!("{folder}/linode-migrate-0.1.0.tgz"),
        "--set replicas=1",
    );
    cluster.tool("finish --pack stack-linode").exits(2).says("runs the pack provider-linode-v4");
    // With `--reuse-values`, which gives no default to a value that came later.
    release.upgrade("");
    Scene { release, provider, cluster }
}

/// The API server chooses UIDs, so whatever names one is written once they are all known.
fn store(api: &Api, objects: &[Value]) {
    let mut text = json!(objects).to_string();
    for object in objects {
        let bare =
            merged(object.clone(), "metadata: {uid: null, ownerReferences: null, managedFields: null}");
        let path = format!("{}?fieldValidation=Strict", url(object["kind"].as_str().unwrap()));
        let created = eventually("the new schema is served", || api.send("POST", &path, Some(&bare)).ok());
        let [recorded, assigned] = [object, &created].map(|it| it["metadata"]["uid"].as_str().unwrap());
        text = text.replace(recorded, assigned);
    }
    for object in serde_json::from_str::<Vec<Value>>(&text).unwrap() {
        let (kind, metadata) = (object["kind"].as_str().unwrap(), &object["metadata"]);
        let name = metadata["name"].as_str().unwrap();
        if let Some(status) = object.get("status") {
            api.patch(kind, &format!("{name}/status"), &json!({"status": status}));
        }
        // The first write takes the fields that it changes, and the second gives them back.
        for _ in 0..2 {
            api.patch(kind, name, &json!({"metadata": metadata}));
        }
    }
}

fn secret_uids(api: &Api) -> Vec<Value> {
    api.list("Secret").into_iter().map(|mut secret| secret["metadata"]["uid"].take()).collect()
}

fn assert_manages(scene: &Scene, kind: &str, name: &str) {
    let api = &scene.cluster.api;
    let object =
        api.until(kind, name, "is reconciled", |it| provider::condition(it, "Synced")["status"] == "True");
    assert_eq!(object["spec"]["managementPolicies"], json!(["*"]), "{name}");
    assert_eq!(
        scene.provider.cloud().databases[annotation(&object, "crossplane.io/external-name")]["label"],
        name
    );
    let owners = api.get("Secret", name)["metadata"]["ownerReferences"].take();
    let owners: Vec<_> = owners.as_array().unwrap().iter().map(|owner| &owner["uid"]).collect();
    assert_eq!(owners, [&object["metadata"]["uid"]], "{name}");
}
