//! Leaving on the old provider, and what our own accounts may do.

use harness::source::Apply;
use harness::*;
use serde_json::json;

use super::{NO_WRITES, uninstall_and_find_nothing};

#[test]
fn the_chart_stays_until_finish_and_holds_no_right_that_it_can_widen() {
    let scene = Scene::new("--set replicas=1");
    let (cluster, api) = (&scene.cluster, &scene.cluster.api);
    cluster.start_garbage_collector();
    Apply::ClientSide.upgrade(cluster, "orders", Some(&old_database("MySQL", "orders"))).succeeds();
    assert_eq!(scene.provider.take_ledger(), ["create orders"]);
    api.patch("MySQL", "orders", &yaml("spec: {deletionPolicy: Orphan}"));

    step("An uninstall on the old provider would leave the CRDs open");
    let guard = format!("delete configmap linode-migrate-window -n {NAMESPACE} --dry-run=server");
    until("the server has noted the bridge", || cluster.kubectl(&guard).stderr.contains("accept both forms"));
    scene.release.try_uninstall("").exits(1).says("run `linode-migrate finish`");

    step("So would deleting our namespace, or all that is in it");
    cluster
        .kubectl(&format!("delete namespace {NAMESPACE} --wait=false"))
        .exits(1)
        .says("run `linode-migrate finish`");
    let everything = api.send("DELETE", &format!("/api/v1/namespaces/{NAMESPACE}/configmaps"), None);
    assert!(everything.unwrap_err().contains("The migration is not finished"));

    the_server_cannot_widen_its_rights(&scene);
    the_job_gives_its_rights_up(&scene);

    step("The upgrade is given up");
    scene.switch_to(Side::Before);
    cluster.tool("rollback").succeeds();
    cluster.tool("finish").succeeds().says("helm uninstall");
    uninstall_and_find_nothing(&scene);
    cluster.kubectl(&format!("delete namespace {NAMESPACE} --dry-run=server")).succeeds();
    assert_eq!((api.list("MySQL").len(), scene.provider.take_ledger()), (1, Vec::new()));
}

fn the_server_cannot_widen_its_rights(scene: &Scene) {
    step("The server's token");
    let cluster = &scene.cluster;
    let as_server = format!("--as system:serviceaccount:{NAMESPACE}:linode-migrate");
    for (path, value) in [
        ("rules/0/resources", json!(["*"])),
        ("matchConditions", json!([])),
        ("clientConfig/service/name", json!("other")),
    ] {
        let patch = json!([{"op": "replace", "path": format!("/webhooks/0/{path}"), "value": value}]);
        for kind in ["mutating", "validating"] {
            let command =
                format!("patch {kind}webhookconfiguration linode-migrate --type=json -p {patch} {as_server}");
            cluster.kubectl(&command).exits(1).says("only the caBundle");
        }
    }
    let service = json!({"name": "other", "namespace": "default"});
    let webhook = json!({"conversionReviewVersions": ["v1"], "clientConfig": {"service": service}});
    let patch = json!({"spec": {"conversion": {"strategy": "Webhook", "webhook": webhook}}});
    let command =
        format!("patch crd {} --type=merge -p {patch} {as_server} --dry-run=server", crds::name("IP"));
    cluster.kubectl(&command).exits(1).says("may not choose a CRD's conversion webhook");
}

fn the_job_gives_its_rights_up(scene: &Scene) {
    step("The Job's token");
    let cluster = &scene.cluster;
    let as_job = format!("--as system:serviceaccount:{NAMESPACE}:linode-migrate-migrator");
    let may = |request: &str| cluster.kubectl(&format!("auth can-i {request} {as_job}")).code == 0;
    scene.switch_to(Side::After);
    scene.release.upgrade("--set migrator.enabled=true");
    cluster.kubectl("create secret generic other --from-literal=token=a").succeeds();
    for (secret, patch) in
        [("other", r#"{"metadata":{"labels":{"a":"b"}}}"#), ("orders", r#"{"stringData":{"password":"b"}}"#)]
    {
        cluster
            .kubectl(&format!("patch secret {secret} -p {patch} {as_job}"))
            .exits(1)
            .says("only who owns a connection Secret");
    }
    scene.release.run_existing_job().succeeds().says("1 forwarding");
    until("its rights are gone", || !["get secrets", "patch secrets"].into_iter().any(may));
    scene.release.run_existing_job().succeeds().says("1 forwarding");

    step("Another run gets them back");
    scene.release.upgrade("--set migrator.runId=again");
    until("it has them", || may("get secrets"));
    scene.release.run_existing_job().succeeds();
    assert_eq!(scene.provider.take_ledger(), NO_WRITES);
}
