//! Replicas whose view of the cluster is behind, and failures that must not stay in a log.

use std::time::Duration;

use harness::nat::Nat;
use harness::*;
use serde_json::{Value, json};

#[test]
fn a_stale_view_does_no_harm_and_a_failure_shows() {
    let cluster = ControlPlane::start();
    crds::install(&cluster, Side::Before);
    let release = RunningChart::install_without_pods(&cluster, harness::CHART, "");
    *release.nat.lock().unwrap() = Some(Nat::start(&cluster));
    release.roll_out();
    let scene = Scene { release, provider: Provider::start(&cluster.api, Side::Before), cluster };
    let (cluster, api) = (&scene.cluster, &scene.cluster.api);
    let forget = |passes| scene.release.nat.lock().unwrap().as_ref().unwrap().forget_connections(passes);
    for name in ["orders", "doomed"] {
        scene.database(&old_database("MySQL", name), "");
    }
    scene.database(&mysql_v2_with_window("carts", MAP_WINDOW), "");
    scene.provider.stop();

    step("Both replicas lose their connections without a word, and the provider is upgraded");
    forget(true);
    api.create(&merged(
        old_database("MySQL", "unseen"),
        "metadata: {annotations: {crossplane.io/external-name: '77'}}",
    ));
    forget(true);
    crds::install(cluster, Side::After);
    for hour in 0..6 {
        let window = json!([{"dayOfWeek": 7, "duration": 4, "frequency": "weekly", "hourOfDay": hour}]);
        let status = json!({"status": {"atProvider": {"updates": window}}});
        assert_eq!(api.patch("MySQLv2", "carts/status", &status)["status"]["atProvider"]["updates"], window);
    }
    until("a second database is refused for the right reason", || {
        cluster
            .apply("", &mysql_v2_with_window("unseen", "null"))
            .exits(1)
            .stderr
            .contains("would create a second database")
    });
    api.until("MySQLv2", "carts", "is swept", |it| it["spec"]["forProvider"]["updates"].is_array());

    step("Replicas that cannot reach the API server at all are not ready, and convert nothing");
    forget(false);
    let readiness =
        || scene.release.pods.lock().unwrap().iter().map(|pod| pod.get("/readyz")).collect::<Vec<_>>();
    until("both are unready", || readiness().iter().all(|answer| answer.contains("cannot be watched")));
    cluster
        .apply("", &mysql_v2_with_window("doubtful", MAP_WINDOW))
        .denied("cannot reach the API server to confirm its view");
    forget(true);
    until("both are ready", || readiness().iter().all(|answer| answer.starts_with("HTTP/1.1 200")));

    until("they take a new database", || {
        (0..2).all(|_| cluster.apply("--dry-run=server", &mysql_v2_with_window("next", "null")).code == 0)
    });

    step("Edits pass while the API server takes 4 s to answer");
    let delay = |seconds| {
        scene.release.nat.lock().unwrap().as_ref().unwrap().delay.send_replace(Duration::from_secs(seconds))
    };
    delay(4);
    cluster
        .apply("--dry-run=server", &mysql_v2_with_window("patient", MAP_WINDOW))
        .succeeds()
        .says("converted");
    cluster
        .apply("--dry-run=server", &mysql_v2_with_window("carts", &MAP_WINDOW.replace("22", "3")))
        .succeeds()
        .says("converted");
    assert!(readiness().iter().all(|answer| answer.starts_with("HTTP/1.1 200")));
    delay(0);

    a_wrong_shape_is_repaired(&scene);
    scene.provider.restart(Side::After);
    a_refused_forward_shows(&scene);
    a_pending_deletion_is_named_before_a_downgrade(&scene);
}

fn a_wrong_shape_is_repaired(scene: &Scene) {
    step("A map gets past the webhooks long after the sweep");
    let api = &scene.cluster.api;
    let exempt = |selector: Value| {
        for kind in ["MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"] {
            let mut webhooks = api.get(kind, "linode-migrate")["webhooks"].take();
            for webhook in webhooks
                .as_array_mut()
                .unwrap()
                .iter_mut()
                .filter(|it| it["name"].as_str().unwrap().starts_with("ips."))
            {
                webhook["matchConditions"].as_array_mut().unwrap().push(selector.clone());
            }
            api.patch(kind, "linode-migrate", &json!({"webhooks": webhooks}));
        }
    };
    exempt(json!({"name": "not-the-test", "expression": "request.options.fieldManager != 'test'"}));
    api.create(&estate::manifest("nat"));
    let map = yaml("status: {atProvider: {vpcNat11: {address: 10.0.0.2}}}");
    for _ in 0..2 {
        until("a map is stored", || {
            api.patch("IP", "nat/status", &map)["status"]["atProvider"]["vpcNat11"].is_object()
        });
        api.until("IP", "nat", "is repaired", |it| it["status"]["atProvider"]["vpcNat11"].is_array());
    }
}

fn a_refused_forward_shows(scene: &Scene) {
    step("A policy refuses the successor's write");
    let (cluster, api) = (&scene.cluster, &scene.cluster.api);
    cluster.tool("migrate --name orders").succeeds();
    let policy = "{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: small}, spec: {
        matchConstraints: {resourceRules: [{apiGroups: ['*'], apiVersions: ['*'], resources: [mysqlv2s], operations: [UPDATE]}]},
        validations: [{expression: \"object.spec.forProvider.type == 'g6-nanode-1'\", message: only small databases}]}}";
    let binding = "{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: small},
        spec: {policyName: small, validationActions: [Deny]}}";
    cluster.apply("", &estate::list(&[yaml(policy), yaml(binding)])).succeeds();
    let resize = yaml("spec: {forProvider: {type: g6-standard-2}}");
    until("the policy holds", || {
        api.send("PATCH", &format!("{}/orders?dryRun=All", url("MySQLv2")), Some(&resize)).is_err()
    });
    scene.provider.take_ledger();
    api.patch("MySQL", "orders", &resize);

    let alias = api.until("MySQL", "orders", "is not Synced", |it| {
        provider::condition(it, "Synced")["status"] == "False"
    });
    assert!(
        provider::condition(&alias, "Synced")["message"].as_str().unwrap().contains("only small databases")
    );
    cluster.kubectl("get events --field-selector involvedObject.name=orders").succeeds().says("write-failed");
    cluster.tool("plan --name orders").exits(1).says("error[write-failed]").says("only small databases");
    let metrics =
        || scene.release.pods.lock().unwrap().iter().map(|pod| pod.get("/metrics")).collect::<String>();
    // The two others are not handed over.
    until("the metric counts it", || {
        metrics().contains(r#"objects_left{resource="mysqls.database.linode.upbound.io"} 3"#)
    });

    cluster.kubectl("delete validatingadmissionpolicybinding small").succeeds();
    api.until("MySQL", "orders", "shows the edit", |it| {
        it["status"]["atProvider"]["type"] == "g6-standard-2"
            && provider::condition(it, "Synced")["status"] == "True"
    });
    assert_eq!(scene.provider.take_ledger(), [r#"change orders type to "g6-standard-2""#]);
}

fn a_pending_deletion_is_named_before_a_downgrade(scene: &Scene) {
    step("An old object is deleted in mid-handover, and the deletion hangs");
    let (cluster, api) = (&scene.cluster, &scene.cluster.api);
    let claimed =
        json!({"version": 1, "phase": "adopting", "adopted": true, "userPaused": false}).to_string();
    let marks = json!({"linode-migrate/handover": claimed, "crossplane.io/paused": "true", "linode-migrate/allow-deletion": "true"});
    api.as_manager("linode-migrate").patch("MySQL", "doomed", &json!({"metadata": {"annotations": marks}}));
    cluster.kubectl("delete mysql doomed --wait=false").succeeds();
    assert_blocked(
        &cluster.tool("migrate --name doomed --format json").exits(1).json(),
        "MySQL",
        "doomed",
        "being-deleted",
        "recover",
    );
    assert_eq!(annotation(&api.get("MySQL", "doomed"), "crossplane.io/paused"), "true");
    cluster
        .tool("rollback --dry-run")
        .exits(1)
        .says("the old provider would delete the database")
        .says("Next: do not downgrade yet");

    set_package(cluster, "provider-linode:v2").succeeds();
    set_package(cluster, "provider-linode:v1")
        .succeeds()
        .says(r#"MySQL "doomed" is being deleted: a downgrade deletes its database"#);
    set_package(cluster, "provider-other:v1").succeeds().says("doomed");
    for other in ["provider-other:v2", "linode/provider-ceph:v1", "provider-linode-dns:v1"] {
        assert_eq!(set_package(cluster, other).succeeds().stderr, "");
    }
}
