//! What is refused, and what is reported and left alone.

use harness::estate::snapshot;
use harness::*;
use serde_json::{Value, json};

const ID: &str = "crossplane.io/external-name";

fn successor(name: &str, id: Option<&str>) -> Value {
    let mut successor = mysql_v2_with_window(name, "null");
    successor["metadata"]["annotations"] = id.map(|id| json!({ID: id})).into();
    successor
}

#[test]
fn doubtful_databases_are_reported_and_left_alone() {
    let scene = Scene::new("--set replicas=1");
    let (cluster, api) = (&scene.cluster, &scene.cluster.api);
    scene.database(&merged(successor("taken", None), "spec: {writeConnectionSecretToRef: null}"), "");
    let names = [
        "stale",
        "drifted",
        "grown",
        "busy",
        "unfinished",
        "nameless",
        "leaving",
        "taken",
        "twin-a",
        "paused",
        "watched",
        "fine",
    ];
    cluster.apply("", &estate::list(&names.map(|name| old_database("MySQL", name)))).succeeds();
    let id = |name: &str| annotation(&scene.ready("MySQL", name), ID).to_owned();
    let ids = names.map(id);
    scene.database(&old_database("PostgreSQL", "doomed"), "");
    scene.provider.take_ledger();
    scene.provider.stop();

    let annotate = |name, annotations: Value| {
        api.patch("MySQL", name, &json!({"metadata": {"annotations": annotations}}))
    };
    scene.provider.cloud().databases.remove(&ids[0]);
    scene.provider.cloud().database_with_label("drifted")["type"] = "g6-standard-4".into();
    scene.provider.cloud().database_with_label("grown")["clusterSize"] = 3.into();
    scene.provider.cloud().database_with_label("watched")["type"] = "g6-standard-4".into();
    scene.provider.cloud().database_with_label("busy")["status"] = "resizing".into();
    annotate("unfinished", json!({"crossplane.io/external-create-pending": "2099-01-01T00:00:00Z"}));
    annotate("nameless", json!({ID: null}));
    annotate("paused", json!({"crossplane.io/paused": "true"}));
    api.patch("MySQL", "watched", &yaml("spec: {managementPolicies: [Observe]}"));
    api.create(&merged(
        old_database("MySQL", "twin-b"),
        &json!({"metadata": {"annotations": {ID: ids[8]}}}).to_string(),
    ));
    cluster.kubectl(&format!("annotate mysql leaving {ALLOW_DELETION}")).succeeds();
    api.delete("MySQL", "leaving");
    scene.switch_to(Side::After);
    api.until("MySQL", "twin-b", "is protected", has_prune_exemptions);

    early_successors_and_crd_deletions_are_refused(cluster, &ids[11]);

    step("Selection and dry run");
    let before = snapshot(api);
    cluster.tool("migrate --dry-run --name fine").succeeds().says("next, pause the old object");
    cluster.tool("migrate --name fin").exits(1).says("The selection matches no object");
    cluster.tool("migrate --kind Mysqll").exits(2).says("choose from MySQLv2");
    assert_eq!(snapshot(api), before);
    cluster.kubectl("label mysql fine first=yes").succeeds();
    assert_eq!(
        cluster.tool("migrate -l first=yes --format json").succeeds().json()["summary"],
        json!({"forwarding": 1})
    );

    let report = cluster.tool("migrate --kind mysql --observe-timeout 15s --format json").exits(1).json();
    for (name, rule, fix) in [
        ("stale", "stale-id", "If it is gone, delete this object"),
        ("drifted", "spec-differs", "Write `type: g6-standard-4`"),
        ("busy", "not-observed", "run the command again"),
        ("unfinished", "unfinished-create", "remove the annotation"),
        ("nameless", "no-external-name", "set crossplane.io/external-name"),
        ("leaving", "being-deleted", "recover"),
        ("taken", "name-taken", "delete it"),
        ("twin-a", "id-taken", "all but one"),
        ("twin-b", "id-taken", "all but one"),
    ] {
        assert_blocked(&report, "MySQL", name, rule, fix);
        let (now, was) = (api.get("MySQL", name), &before[&format!("MySQL/{name}")]);
        for part in ["/spec", "/metadata/annotations", "/metadata/finalizers"] {
            assert_eq!(now.pointer(part), was.pointer(part), "{name}");
        }
        assert_eq!(api.find("MySQLv2", name).as_ref(), before.get(&format!("MySQLv2/{name}")));
        let metadata = |secret: &Value| secret["metadata"].clone();
        assert_eq!(
            api.find("Secret", name).as_ref().map(metadata),
            before.get(&format!("Secret/{name}")).map(metadata)
        );
    }
    assert_eq!(annotation(&api.get("MySQLv2", "paused"), "crossplane.io/paused"), "true");
    assert_eq!(api.get("MySQLv2", "watched")["spec"]["managementPolicies"], json!(["Observe"]));
    assert_eq!(api.get("MySQLv2", "grown")["spec"]["forProvider"]["clusterSize"], 3);
    assert_eq!(scene.provider.take_ledger(), [""; 0]);
    cluster.kubectl("get events --field-selector involvedObject.name=stale").succeeds().says("NeedsDecision");

    step("A difference that the user asks for");
    cluster.kubectl("annotate mysql drifted linode-migrate/accept=spec-differs").succeeds();
    cluster.tool("migrate --name drifted").succeeds();
    assert_eq!(scene.provider.take_ledger(), [r#"change drifted type to "g6-nanode-1""#]);

    recover_leads_out_of_a_pending_deletion(&scene, &ids[6]);

    step("A CRD that was deleted past the guard");
    api.delete("ValidatingWebhookConfiguration", "linode-migrate");
    let path = format!("{}/{}", url("CustomResourceDefinition"), crds::name("PostgreSQL"));
    until("the CRD is terminating", || api.send("DELETE", &path, None).is_ok());
    let report = cluster.tool("migrate --kind PostgreSQL --format json").exits(1).json();
    assert_blocked(&report, "PostgreSQL", "doomed", "crd-terminating", "Do not downgrade");
    assert!(api.find("PostgreSQLv2", "doomed").is_none());
}

/// `id` is that of the MySQL "fine".
fn early_successors_and_crd_deletions_are_refused(cluster: &ControlPlane, id: &str) {
    cluster
        .apply("", &successor("fine", None))
        .denied("would create a second database")
        .says("run `linode-migrate migrate`");
    cluster.apply("", &successor("nameless", None)).denied("may have created a database already");
    for name in ["fine", "other-name"] {
        cluster.apply("", &successor(name, Some(id))).denied(r#"MySQL "fine" still manages this database"#);
    }
    cluster
        .kubectl(&format!("delete crd {}", crds::name("PostgreSQL")))
        .denied("1 object(s) that are not handed over")
        .says("doomed");
}

/// `id` is that of the MySQL "leaving".
fn recover_leads_out_of_a_pending_deletion(scene: &Scene, id: &str) {
    let (cluster, api) = (&scene.cluster, &scene.cluster.api);
    cluster.tool("recover --name leaving").succeeds();
    assert_eq!(annotation(&api.get("MySQLv2", "leaving"), ID), id);
    assert_eq!(api.get("Secret", "leaving")["metadata"]["ownerReferences"][0]["kind"], "MySQLv2");
    assert_eq!(scene.provider.take_ledger(), [""; 0]);
}

#[test]
fn a_held_successor_takes_labels_but_no_new_spec_or_source() {
    let scene = Scene::new("--set replicas=1");
    scene.provider.stop();
    crds::install(&scene.cluster, Side::After);
    let manifest = merged(mysql_v2_with_window("held", LIST_WINDOW), "spec: {managementPolicies: [Observe]}");
    let mut held = manifest.clone();
    let link = json!({"active": false, "aliasUid": "1", "forwarded": {}, "version": 1});
    held["metadata"]["annotations"] = json!({"linode-migrate/predecessor": link.to_string()});
    scene.cluster.api.as_manager("linode-migrate").create(&held);

    scene.cluster.kubectl("label mysqlv2 held team=orders").succeeds();
    let resize = r#"patch mysqlv2 held --type=merge -p {"spec":{"forProvider":{"clusterSize":3}}}"#;
    scene.cluster.kubectl(resize).denied("still being handed over");
    // The spec is the same, so only an annotation or `managedFields` show that a source now declares it.
    for how in ["", "--server-side --field-manager=kustomize-controller --force-conflicts"] {
        scene.cluster.apply(how, &manifest).denied("still being handed over");
    }
    scene.release.kill_all();
    scene.cluster.kubectl("label mysqlv2 held tier=gold").succeeds();
    scene.cluster.kubectl(resize).exits(1).says("failed calling webhook");
}
