//! The webhook through rotations, shutdowns and outages.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use harness::*;
use serde_json::json;

/// Ends the stream of applies even if the test does not.
const MOST_APPLIES: usize = 10_000;

#[test]
fn rotations_and_a_shutdown_fail_no_request() {
    let scene = Scene::new("--set certificates.caLifetime=45s,certificates.lifetime=24s,drain=2s");
    let (cluster, api) = (&scene.cluster, &scene.cluster.api);
    scene.switch_to(Side::After);
    scene.database(&old_database("MySQL", "orders"), "");
    let tls = || {
        api.send("GET", &format!("/api/v1/namespaces/{NAMESPACE}/secrets/linode-migrate-tls"), None).unwrap()
            ["data"]
            .take()
    };
    let (done, applies) = (AtomicBool::new(false), AtomicUsize::new(0));
    std::thread::scope(|scope| {
        let stream = scope.spawn(|| {
            let (path, manifest) =
                (format!("{}/steady?dryRun=All", url("MySQLv2")), mysql_v2_with_window("steady", MAP_WINDOW));
            while !done.load(Ordering::Relaxed) && applies.fetch_add(1, Ordering::Relaxed) < MOST_APPLIES {
                assert_eq!(
                    api.send("APPLY", &path, Some(&manifest)).unwrap()["spec"]["forProvider"]["updates"],
                    yaml(LIST_WINDOW)
                );
                std::thread::sleep(Duration::from_millis(30));
            }
        });
        let disruptions = scope.spawn(|| {
            let first = tls();
            scene.release.stop_pod(0);
            scene.release.start_pod();
            let mut leaves = HashSet::new();
            until("the first CA has been replaced and has expired", || {
                let now = tls();
                leaves.insert(now["tls.crt"].to_string());
                let is_single =
                    now["ca.crt"].as_str().unwrap().len() < first["ca.crt"].as_str().unwrap().len() * 3 / 2;
                now["ca.key"] != first["ca.key"] && is_single
            });
            assert!(leaves.len() >= 3);
            // A new replica means new connections, and so a handshake with the newest certificate.
            scene.release.stop_pod(0);
            scene.release.start_pod();
        });
        let outcome = disruptions.join();
        done.store(true, Ordering::Relaxed);
        assert!(outcome.is_ok() && stream.join().is_ok());
    });
    assert!(applies.into_inner() > 50);

    step("A re-apply wipes the caBundle");
    let wipe = r#"[{"op":"remove","path":"/webhooks/0/clientConfig/caBundle"}]"#;
    cluster
        .kubectl(&format!("patch mutatingwebhookconfiguration linode-migrate --type=json -p {wipe}"))
        .succeeds();
    api.until("MutatingWebhookConfiguration", "linode-migrate", "has its bundle", |it| {
        it["webhooks"][0]["clientConfig"]["caBundle"].is_string()
    });

    with_a_damaged_secret(&scene);

    step("The leader is killed, and an alias is edited");
    assert_eq!(scene.provider.take_ledger(), ["create orders"]);
    scene.release.kill_pod(scene.release.leader_index());
    scene.release.await_webhook();
    cluster
        .apply("", &merged(old_database("MySQL", "orders"), "spec: {forProvider: {type: g6-standard-2}}"))
        .succeeds();
    api.until("MySQL", "orders", "shows the edit", |alias| {
        alias["status"]["atProvider"]["type"] == "g6-standard-2"
    });
    assert_eq!(scene.provider.take_ledger(), [r#"change orders type to "g6-standard-2""#]);
    without_a_lease(&scene);
}

fn with_a_damaged_secret(scene: &Scene) {
    let (api, release) = (&scene.cluster.api, &scene.release);
    let secret = format!("/api/v1/namespaces/{NAMESPACE}/secrets/linode-migrate-tls");
    let data = || api.send("GET", &secret, None).map(|mut it| it["data"].take()).unwrap_or_default();
    let first = data();

    step("The Secret is deleted");
    api.send("DELETE", &secret, None).unwrap();
    until("it is filled anew", || data()["tls.crt"].is_string());
    release.await_webhook();
    for key in ["ca.crt", "tls.key"] {
        step(&format!("Only its {key} is replaced"));
        api.send("PATCH", &secret, Some(&json!({"data": {key: first[key]}}))).unwrap();
        until("it is repaired", || data()[key] != first[key]);
        api.until("MutatingWebhookConfiguration", "linode-migrate", "has the bundle", |it| {
            it["webhooks"][0]["clientConfig"]["caBundle"] == data()["ca.crt"]
        });
        release.await_webhook();
    }

    step("Another bundle is published, and the server may not correct it");
    let role = "/apis/rbac.authorization.k8s.io/v1/clusterroles/linode-migrate";
    let rules = api.send("GET", role, None).unwrap()["rules"].take();
    let mut fewer = rules.clone();
    for rule in fewer.as_array_mut().unwrap() {
        if rule["resources"][0] == "mutatingwebhookconfigurations" {
            rule["verbs"] = json!(["get", "list", "watch"]);
        }
    }
    api.send("PATCH", role, Some(&json!({"rules": fewer}))).unwrap();
    let all_answer =
        |status| release.pods.lock().unwrap().iter().all(|pod| pod.get("/readyz").contains(status));
    until("no replica is ready", || {
        let mut webhooks = api.get("MutatingWebhookConfiguration", "linode-migrate")["webhooks"].take();
        webhooks[0]["clientConfig"]["caBundle"] = first["ca.crt"].clone();
        api.patch("MutatingWebhookConfiguration", "linode-migrate", &json!({"webhooks": webhooks}));
        all_answer("503 Service")
    });
    api.send("PATCH", role, Some(&json!({"rules": rules}))).unwrap();
    until("every replica is ready", || all_answer("200 OK"));
    release.await_webhook();
}

fn without_a_lease(scene: &Scene) {
    let (cluster, release) = (&scene.cluster, &scene.release);
    step("A replica starts while every Lease call is refused");
    release.kill_all();
    cluster.api.delete("Lease", "linode-migrate");
    let role = format!("/apis/rbac.authorization.k8s.io/v1/namespaces/{NAMESPACE}/roles/linode-migrate");
    let rules = cluster.api.send("GET", &role, None).unwrap()["rules"].take();
    let others: Vec<_> =
        rules.as_array().unwrap().iter().filter(|it| it["resources"][0] != "leases").collect();
    cluster.api.send("PATCH", &role, Some(&json!({"rules": others}))).unwrap();
    release.start_pod();
    until("it has tried twice", || release.logs().matches("cannot use the Lease").count() >= 2);
    release.await_webhook();

    step("The Lease is missing, as under Argo CD 3, and later it is deleted under the leader");
    cluster.api.send("PATCH", &role, Some(&json!({"rules": rules}))).unwrap();
    until("the replica leads", || release.logs().contains("leading"));
    cluster.api.delete("Lease", "linode-migrate");
    let lease = cluster.api.until("Lease", "linode-migrate", "is back", |_| true);
    let service = cluster.api.get("Service", "linode-migrate");
    assert_eq!(lease["metadata"]["ownerReferences"][0]["uid"], service["metadata"]["uid"]);
    release.await_webhook();
}

#[test]
fn with_every_replica_down_only_old_shapes_are_refused() {
    let scene = Scene::new("");
    let (cluster, api) = (&scene.cluster, &scene.cluster.api);
    estate::store(cluster);
    scene.switch_to(Side::After);
    cluster.tool("migrate --name orders,logs,web,reader").succeeds();
    cluster.tool("plan --kind Instance").succeeds().says("Webhook: ready");
    scene.release.kill_all();

    scene.provider.cloud().database_with_label("orders")["status"] = "updating".into();
    scene.provider.restart(Side::After);
    api.until("MySQLv2", "orders", "gets the provider's status", |it| {
        it["status"]["atProvider"]["status"] == "updating"
    });
    api.patch("IP", "nat/status", &yaml("status: {atProvider: {vpcNat11: [{address: 10.0.0.9}]}}"));
    api.patch("MySQLv2", "orders", &yaml("spec: {forProvider: {type: g6-standard-2}}"));
    api.patch(
        "Key",
        "reader",
        &yaml("spec: {forProvider: {bucketAccess: [{bucketName: b, region: us-sea}]}}"),
    );
    cluster
        .kubectl("label mysql/orders mysqlv2/carts instance/web bucket/logs bucket/faraway team=a")
        .succeeds();
    cluster
        .apply("", &cluster.convert(&merged(estate::manifest("logs"), "metadata: {name: more-logs}")))
        .succeeds();
    crds::create_or_replace(cluster, [&crds::schemaless("XUnrelated")]);

    let unanswered = |output: Output| output.exits(1).says("failed calling webhook");
    unanswered(cluster.apply("", &mysql_v2_with_window("new", MAP_WINDOW)));
    unanswered(cluster.apply("", &estate::manifest("carts")));
    unanswered(cluster.apply("", &estate::manifest("web")));
    unanswered(cluster.apply("", &estate::manifest("reader")));
    unanswered(cluster.apply("", &old_database("MySQL", "new")));
    unanswered(cluster.apply("--server-side --force-conflicts", crds::affected(Side::After).next().unwrap()));
    let map = yaml("status: {atProvider: {vpcNat11: {address: 10.0.0.9}}}");
    assert!(
        api.send("PATCH", &format!("{}/nat/status", url("IP")), Some(&map))
            .unwrap_err()
            .contains("failed calling webhook")
    );
    assert_eq!(provider::decode_error(api, Side::After), None);
    cluster.tool("plan --kind Instance").succeeds().says("Webhook: not installed, or not reachable");
    cluster
        .tool("migrate --kind Domain --timeout 1s")
        .exits(1)
        .says("was left alone: the webhook does not answer");

    step("The emergency command from the runbook");
    let command = "delete mutatingwebhookconfiguration,validatingwebhookconfiguration -l app.kubernetes.io/name=linode-migrate";
    assert!(include_str!("../../docs/runbook.md").contains(command));
    cluster.kubectl(command).succeeds();
    let path = format!("{}?dryRun=All", url("MySQLv2"));
    until("writes pass again", || {
        api.send("POST", &path, Some(&mysql_v2_with_window("new", LIST_WINDOW))).is_ok()
    });
    assert_eq!(api.get("MySQLv2", "carts")["metadata"]["labels"], json!({"team": "a"}));
    scene.release.upgrade("");
    cluster.apply("", &estate::manifest("web")).denied("group was removed");
}
