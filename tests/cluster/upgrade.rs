//! The main job, from start to finish.

use std::collections::BTreeMap;

use harness::estate::{self, DATABASES_WITH_SECRETS, manifest, snapshot};
use harness::*;
use serde_json::{Value, json};

type Snapshot = BTreeMap<String, Value>;

#[test]
fn the_whole_upgrade() {
    step("A cluster with the old provider, and objects of all 13 affected kinds");
    let cluster = ControlPlane::start();
    crds::create_or_replace(&cluster, crds::all(Side::Before));
    cluster.start_garbage_collector();
    let provider = Provider::start(&cluster.api, Side::Before);
    estate::store(&cluster);
    assert_eq!(provider.take_ledger().len(), 6);
    let original = snapshot(&cluster.api);

    step("The plan, before anything is installed");
    cluster.tool("plan").exits(1).says("note[storage-cluster]").says("Next: install the chart");
    cluster.tool("plan --format markdown").exits(1).says("`region: de-fra-2`");
    assert_decisions_are_reported(&cluster.tool("plan --format json").exits(1).json());
    assert_eq!(snapshot(&cluster.api), original);

    step("Install the chart. Old manifests still apply, with warnings");
    let scene = Scene { release: RunningChart::install(&cluster, ""), provider, cluster };
    let cluster = &scene.cluster;
    cluster
        .apply("--server-side --dry-run=server", &estate::list(&estate::manifests()))
        .succeeds()
        .says("Warning: after the provider upgrade, spec.forProvider.group was removed")
        .says("Warning: after the provider upgrade, MySQL is replaced by MySQLv2");
    let original = await_keep_marks(&cluster.api, &original);
    assert!(!cluster.apply("", &estate::list(&estate::manifests())).succeeds().stdout.contains("configured"));
    assert_eq!(snapshot(&cluster.api), original);
    cluster.kubectl("delete mysql orders").exits(1).says(ALLOW_DELETION);
    cluster.apply("--server-side", &manifest("carts")).succeeds();

    step("Upgrade the provider. It starts only once it can decode every object");
    scene.provider.stop();
    crds::create_or_replace(cluster, crds::all(Side::After));
    scene.provider.restart(Side::After);
    assert_nothing_is_lost(cluster, &original);

    step("Run the Job");
    hand_over(&scene, &original);

    step("Take the three decisions, and run the Job again");
    cluster.kubectl("annotate mysql monthly linode-migrate/accept=monthly-window").succeeds();
    // Linode has moved the database to a newer engine meanwhile.
    scene.provider.cloud().database_with_label("ancient")["engineId"] = "postgresql/16".into();
    cluster
        .apply("", &merged(manifest("ancient"), "spec: {forProvider: {engineId: postgresql/16}}"))
        .succeeds();
    cluster
        .apply("", &merged(manifest("faraway"), "spec: {forProvider: {cluster: null, region: xx-new}}"))
        .succeeds();
    scene.release.run_job("--set migrator.format=text").succeeds().says("4 forwarding");
    assert_eq!(scene.provider.take_ledger(), [""; 0]);

    step("Old manifests go on working");
    old_shapes_convert(cluster);
    old_kinds_are_forwarded(&scene);
    removed_fields_are_rejected_or_converted(&scene);

    step("Deleting an alias leaves the database and its Secret");
    cluster
        .kubectl("delete mysql/orders postgresql/billing")
        .succeeds()
        .says(r#"only the old MySQL "orders" is deleted"#);
    cluster.await_garbage_collection();
    assert_secrets_are_intact(cluster, &original);
    assert_eq!(scene.provider.take_ledger(), [""; 0]);
    cluster.kubectl("get mysqlv2,postgresqlv2").succeeds();
}

/// The install changes nothing but the metadata of the databases that it protects.
fn await_keep_marks(api: &Api, before: &Snapshot) -> Snapshot {
    let is_protected = |key: &str| key.starts_with("MySQL/") || key.starts_with("PostgreSQL/");
    let is_marked =
        |now: &Snapshot| now.iter().all(|(key, it)| has_prune_exemptions(it) == is_protected(key));
    let now = eventually("the databases have prune exemptions", || Some(snapshot(api)).filter(is_marked));
    for (key, was) in before {
        let part = if is_protected(key) { "/spec" } else { "" };
        assert_eq!(now[key].pointer(part), was.pointer(part), "{key}");
    }
    now
}

fn assert_decisions_are_reported(report: &Value) {
    assert_blocked(report, "MySQL", "monthly", "monthly-window", "linode-migrate/accept: monthly-window");
    assert_blocked(report, "PostgreSQL", "ancient", "retired-engine", "set engineId");
    assert_blocked(report, "Bucket", "faraway", "storage-cluster", "Write `region` in place of `cluster`");
    assert_eq!(report["summary"]["blocked"], 3);
}

/// Without the Job: each stored value is still in its place, or in the kept annotation, or converted.
fn assert_nothing_is_lost(cluster: &ControlPlane, original: &Snapshot) {
    assert_eq!(provider::decode_error(&cluster.api, Side::After), None);
    let expected = [
        ("MySQLv2/carts", "/spec/forProvider/updates", LIST_WINDOW),
        ("PostgreSQLv2/search", "/status/atProvider/updates", LIST_WINDOW),
        ("PostgreSQLv2/search", "/spec/initProvider/updates", "[{duration: 4}]"),
        ("IP/nat", "/status/atProvider/vpcNat11", "[{address: 10.0.0.2, subnetId: 12, vpcId: 34}]"),
        ("Bucket/logs", "/spec/forProvider", "{label: logs, region: de-fra-2}"),
        ("Bucket/logs", "/status/atProvider", "{region: de-fra-2}"),
        ("Bucket/faraway", "/spec/forProvider/cluster", "xx-new-1"),
        ("Object/readme", "/status/atProvider", "{region: de-fra-2}"),
        (
            "Key/reader",
            "/status/atProvider/bucketAccess",
            "[{bucketName: logs, region: de-fra-2, permissions: read_only}]",
        ),
        ("Instance/web", "/status/atProvider", "{}"),
        ("Domain/site", "/status/atProvider", "{}"),
        ("User/deployer", "/status/atProvider", "{}"),
        ("AccountSettings/account", "/spec/forProvider", "{backupsEnabled: true}"),
        ("Cluster/apps", "/status/atProvider", "{}"),
    ];
    let is_swept = |now: &Snapshot| {
        expected.iter().all(|(key, path, value)| now[*key].pointer(path) == Some(&yaml(value)))
    };
    let now = eventually("the controller has swept", || Some(snapshot(&cluster.api)).filter(is_swept));
    for (key, before) in original.iter().filter(|(key, _)| !key.starts_with("Secret")) {
        let kept: Value =
            serde_json::from_str(annotation(&now[key], "linode-migrate/kept")).unwrap_or_default();
        for section in ["/spec/forProvider", "/spec/initProvider", "/status/atProvider"] {
            for (field, value) in before.pointer(section).and_then(Value::as_object).into_iter().flatten() {
                let path = format!("{section}/{field}");
                let is_kept =
                    |change: &Value| change["path"] == path[1..].replace('/', ".") && change["was"] == *value;
                let reshaped = section.starts_with("/status")
                    && value.is_object()
                    && now[key].pointer(&path).unwrap().is_array();
                let in_annotation = kept["changes"].as_array().into_iter().flatten().any(is_kept);
                assert!(
                    now[key].pointer(&path) == Some(value) || in_annotation || reshaped,
                    "{key} lost {path}"
                );
            }
        }
    }
}

fn hand_over(scene: &Scene, original: &Snapshot) {
    let (cluster, api) = (&scene.cluster, &scene.cluster.api);
    let report = scene.release.run_job("--set migrator.format=json").exits(1).json();
    assert_decisions_are_reported(&report);
    for (kind, name) in [("MySQL", "orders"), ("PostgreSQL", "billing")] {
        assert_eq!(report_entry(&report, kind, name)["state"], "forwarding");
        let (successor, old) = (api.get(&format!("{kind}v2"), name), &original[&format!("{kind}/{name}")]);
        assert_eq!(
            annotation(&successor, "crossplane.io/external-name"),
            annotation(old, "crossplane.io/external-name")
        );
        for field in ["managementPolicies", "deletionPolicy", "writeConnectionSecretToRef"] {
            assert_eq!(successor["spec"][field], old["spec"][field]);
        }
        let owners = &api.get("Secret", name)["metadata"]["ownerReferences"];
        assert_eq!(
            (&owners[0]["uid"], &owners[0]["controller"], &owners[1]),
            (&successor["metadata"]["uid"], &json!(true), &Value::Null)
        );
    }
    for key in ["MySQL/monthly", "PostgreSQL/ancient"] {
        assert_eq!(snapshot(api)[key], original[key]);
    }
    assert_secrets_are_intact(cluster, original);
    assert_eq!(scene.provider.take_ledger(), [""; 0]);
    cluster.kubectl("get events --field-selector involvedObject.name=orders").succeeds().says("HandedOver");

    step("A second run writes nothing, and repeats what is left to decide");
    let writes = || {
        let metrics = api.send("GET", "/metrics", None).unwrap();
        let is_ours = |line: &&str| {
            let subject = line.contains("linode.upbound.io") || line.contains("resource=\"secrets\"");
            line.starts_with("apiserver_request_total")
                && subject
                && line.contains("dry_run=\"\"")
                && ["POST", "PATCH", "PUT", "DELETE"].iter().any(|verb| line.contains(verb))
        };
        metrics.as_str().unwrap().lines().filter(is_ours).map(str::to_owned).collect::<Vec<_>>()
    };
    let before = (writes(), snapshot(api));
    assert!(!before.0.is_empty());
    assert_decisions_are_reported(&scene.release.run_existing_job().exits(1).json());
    assert_eq!((writes(), snapshot(api)), before);
    cluster.tool("migrate --kind MySQL,PostgreSQL").exits(1).says("2 forwarding, 2 blocked");
}

fn assert_secrets_are_intact(cluster: &ControlPlane, original: &Snapshot) {
    for name in DATABASES_WITH_SECRETS {
        let (now, before) = (cluster.api.get("Secret", name), &original[&format!("Secret/{name}")]);
        assert!(before["data"]["attribute.root_password"].is_string());
        assert_eq!((&now["metadata"]["uid"], &now["data"]), (&before["metadata"]["uid"], &before["data"]));
    }
}

/// `managedFields` count in seconds, so a write in the same second can pass for none.
fn await_next_timestamp() {
    std::thread::sleep(std::time::Duration::from_secs(1));
}

fn old_shapes_convert(cluster: &ControlPlane) {
    for (name, mode) in [("client", ""), ("server", "--server-side")] {
        // Paused, so that only our applies write to it.
        let map_shaped = merged(
            mysql_v2_with_window(name, MAP_WINDOW),
            "metadata: {annotations: {crossplane.io/paused: 'true'}}",
        );
        cluster.apply(mode, &map_shaped).succeeds().says(&format!("Write `updates: {LIST_WINDOW}`"));
        let stored =
            cluster.api.until("MySQLv2", name, "is paused", |it| it["status"]["conditions"].is_array());
        assert_eq!(stored["spec"]["forProvider"]["updates"], yaml(LIST_WINDOW));
        await_next_timestamp();
        cluster.apply(mode, &map_shaped).succeeds();
        assert_eq!(cluster.api.get("MySQLv2", name), stored);
        for typo in ["{day_of_wek: '7'}", "[{day_of_wek: 7}]"] {
            cluster
                .apply(mode, &mysql_v2_with_window("typo", typo))
                .denied("unknown key day_of_wek. Use only dayOfWeek");
        }
    }
    // Objects from before the upgrade too: the sweep took no field from their owner.
    cluster
        .apply("--server-side", &merged(manifest("carts"), "spec: {forProvider: {updates: {duration: '2'}}}"))
        .succeeds();
    assert_eq!(cluster.api.get("MySQLv2", "carts")["spec"]["forProvider"]["updates"][0]["duration"], 2);
    let status =
        merged(manifest("nat"), "status: {atProvider: {vpcNat11: {address: 10.0.0.3, vpc_id: '35'}}}");
    cluster.api.send("APPLY", &format!("{}/nat/status", url("IP")), Some(&status)).unwrap();
    assert_eq!(
        cluster.api.get("IP", "nat")["status"]["atProvider"]["vpcNat11"],
        yaml("[{address: 10.0.0.3, vpcId: 35}]")
    );
}

fn old_kinds_are_forwarded(scene: &Scene) {
    // The last apply of the step before has changed this window.
    let window = r#"[{"dayOfWeek":7,"duration":2,"frequency":"weekly","hourOfDay":22}]"#;
    assert_eq!(scene.provider.take_ledger(), [format!("change carts updates to {window}")]);
    for (kind, name, mode, engine) in
        [("MySQL", "new-a", "", "mysql/8"), ("PostgreSQL", "new-b", "--server-side", "postgresql/13")]
    {
        scene
            .cluster
            .apply(mode, &old_database(kind, name))
            .succeeds()
            .says(&format!("is replaced by {kind}v2"));
        scene.cluster.kubectl(&format!("wait --for=condition=Ready --timeout=2m {kind}/{name}")).succeeds();
        assert_eq!(
            scene.cluster.api.get(&format!("{kind}v2"), name)["spec"]["forProvider"]["engineId"],
            engine
        );
        assert_eq!(scene.provider.take_ledger(), [format!("create {name}")]);
    }
    let retired = merged(old_database("MySQL", "new-c"), "spec: {forProvider: {engineId: mysql/5.7}}");
    scene.cluster.apply("", &retired).denied("no longer offers this engine version");
}

fn removed_fields_are_rejected_or_converted(scene: &Scene) {
    let cluster = &scene.cluster;
    let cases = [
        (
            "logs",
            "spec.forProvider.cluster was removed",
            "Replace `cluster: de-fra-1` with `region: de-fra-2`",
            "{label: logs, region: de-fra-2}",
        ),
        (
            "readme",
            "spec.forProvider.cluster was removed",
            "with `region: de-fra-2`",
            "{bucket: logs, key: readme, region: de-fra-2}",
        ),
        (
            "reader",
            "bucketAccess[0].cluster was removed",
            "with `region: de-fra-2`",
            "{label: reader, bucketAccess: [{bucketName: logs, region: de-fra-2, permissions: read_only}]}",
        ),
        (
            "web",
            "spec.forProvider.group was removed",
            "Delete `group: frontend`. To keep the grouping, add it to `tags`",
            "{label: web, region: us-sea, type: g6-nanode-1}",
        ),
        (
            "site",
            "spec.forProvider.group was removed",
            "Delete `group: public`",
            "{domain: example.org, type: master}",
        ),
        (
            "deployer",
            "globalGrants[0].addPlacementGroups was removed",
            "Delete `placementGroupGrant: [{id: 77,",
            "{email: deployer@example.org, username: deployer, globalGrants: [{addImages: true}]}",
        ),
        (
            "account",
            "longviewSubscription was removed",
            "Delete `longviewSubscription: longview-3`",
            "{backupsEnabled: true}",
        ),
    ];
    let copies = |suffix: &str| {
        cases.map(|(name, ..)| merged(manifest(name), &format!("metadata: {{name: {name}-{suffix}}}")))
    };
    let modes = [("client", ""), ("server", "--server-side")];
    for (suffix, mode) in modes {
        for (copy, (_, cause, fix, _)) in copies(suffix).iter().zip(cases) {
            cluster.apply(mode, copy).denied(cause).says(fix);
        }
    }
    cluster
        .apply("", &merged(manifest("web"), "spec: {forProvider: {group: null}, initProvider: {group: a}}"))
        .denied("initProvider.group was removed");
    cluster.kubectl("label bucket.objectstorage.linode.upbound.io/logs team=a").succeeds();

    scene.release.upgrade("--set removedFields=convert");
    for (suffix, mode) in modes {
        let all = estate::list(&copies(suffix));
        cluster
            .apply(mode, &all)
            .succeeds()
            .says("converted spec.forProvider.cluster. In its manifest: Replace");
        let stored = || {
            copies(suffix).map(|it| {
                cluster.api.get(it["kind"].as_str().unwrap(), it["metadata"]["name"].as_str().unwrap())
            })
        };
        let first = stored();
        for (object, (.., converted)) in first.iter().zip(cases) {
            assert_eq!(object["spec"]["forProvider"], yaml(converted));
        }
        await_next_timestamp();
        cluster.apply(mode, &all).succeeds();
        assert_eq!(stored().map(|object| object["spec"].clone()), first.map(|object| object["spec"].clone()));
    }
}
