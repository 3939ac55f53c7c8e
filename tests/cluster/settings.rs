//! A handover changes nothing that it was not asked to, and takes along what hangs on the old object.

use harness::source::compose;
use harness::*;
use serde_json::{Value, json};

const ID: &str = "crossplane.io/external-name";
const STORE_OWNER: &str = "secret.crossplane.io/owner-uid";
/// A setting that a later provider might add.
const NEW_SETTING: &str = "backupRegion";

fn with_new_setting(crd: &Value) -> Value {
    let mut crd = crd.clone();
    if crd["spec"]["names"]["kind"] == "MySQLv2" {
        let root = &mut crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"];
        for (part, section) in [("spec", "forProvider"), ("spec", "initProvider"), ("status", "atProvider")] {
            root[part]["properties"][section]["properties"][NEW_SETTING] = json!({"type": "string"});
        }
    }
    crd
}

#[test]
fn a_handover_keeps_settings_and_attachments_and_has_one_manager() {
    let scene = Scene::new("--set replicas=1");
    let (cluster, api) = (&scene.cluster, &scene.cluster.api);
    crds::create_or_replace(cluster, &["StoreConfig", "XDatabase"].map(crds::schemaless));
    let store = json!({"type": "Kubernetes", "defaultScope": "default"});
    api.create(&json!({"apiVersion": crds::api_version("StoreConfig"), "kind": "StoreConfig", "metadata": {"name": "default"}, "spec": store}));
    for name in ["private", "novel", "twinned"] {
        cluster.apply("", &old_database("MySQL", name)).succeeds();
    }
    api.create(&merged(
        old_database("MySQL", "published"),
        "spec: {publishConnectionDetailsTo: {name: in-store}}",
    ));
    compose(api, &old_database("MySQL", "composed"), false);
    assert_eq!(scene.provider.take_ledger().len(), 5);

    scene.provider.stop();
    crds::create_or_replace(cluster, &crds::affected(Side::After).map(with_new_setting).collect::<Vec<_>>());
    scene.provider.restart(Side::After);

    a_twin_stays_observe_only(&scene);
    a_private_network_stays(&scene);
    an_unknown_setting_needs_a_decision(&scene);
    attachments_follow(&scene);
}

fn a_twin_stays_observe_only(scene: &Scene) {
    step("An observe-only twin cannot be made a second manager");
    let (cluster, api) = (&scene.cluster, &scene.cluster.api);
    let id = annotation(&api.get("MySQL", "twinned"), ID).to_owned();
    let mut twin = merged(
        mysql_v2_with_window("twin", "null"),
        "spec: {managementPolicies: [Observe], writeConnectionSecretToRef: null}",
    );
    twin["metadata"]["annotations"] = json!({ID: id});
    scene.database(&twin, "");
    let widen = r#"patch mysqlv2 twin --type=merge -p {"spec":{"managementPolicies":["*"]}}"#;
    cluster.kubectl(widen).denied(r#"MySQL "twinned" still manages this database"#);
    cluster.kubectl("label mysqlv2 twin team=a").succeeds();
    cluster.kubectl("delete mysqlv2 twin").succeeds();
    assert_eq!(scene.provider.take_ledger(), [""; 0]);
}

fn a_private_network_stays(scene: &Scene) {
    step("A database in a VPC, which the old kind could not say");
    let (cluster, api) = (&scene.cluster, &scene.cluster.api);
    let network = yaml("[{publicAccess: false, subnetId: 12, vpcId: 34}]");
    scene.provider.cloud().database_with_label("private")["privateNetwork"] = network.clone();
    cluster.tool("migrate --name private").succeeds().says("1 forwarding");
    assert_eq!(scene.provider.take_ledger(), [""; 0]);
    assert_eq!(api.get("MySQLv2", "private")["spec"]["forProvider"]["privateNetwork"], network);

    cluster
        .apply("", &merged(old_database("MySQL", "private"), "spec: {forProvider: {type: g6-standard-2}}"))
        .succeeds();
    api.until("MySQLv2", "private", "is resized", |it| it["status"]["atProvider"]["type"] == "g6-standard-2");
    assert_eq!(scene.provider.take_ledger(), [r#"change private type to "g6-standard-2""#]);

    // What a spec without it would have done.
    api.patch("MySQLv2", "private", &yaml("spec: {forProvider: {privateNetwork: null}}"));
    // Late initialisation then undoes it, with a second write.
    assert_eq!(
        scene.provider.take_ledger(),
        ["remove private privateNetwork".to_owned(), format!("change private privateNetwork to {network}")]
    );
}

fn an_unknown_setting_needs_a_decision(scene: &Scene) {
    step("A setting that the pack does not know");
    let (cluster, api) = (&scene.cluster, &scene.cluster.api);
    scene.provider.cloud().database_with_label("novel")[NEW_SETTING] = "us-ord".into();
    let report = cluster.tool("migrate --name novel --format json").exits(1).says(NEW_SETTING).json();
    assert_blocked(&report, "MySQL", "novel", "unknown-setting", "linode-migrate/accept: unknown-setting");
    assert_eq!(api.find("MySQLv2", "novel"), None);

    cluster.kubectl("annotate mysql novel linode-migrate/accept=unknown-setting").succeeds();
    cluster.tool("migrate --name novel").succeeds().says("1 forwarding");
    assert_eq!(api.get("MySQLv2", "novel")["spec"]["forProvider"][NEW_SETTING], "us-ord");
    assert_eq!(scene.provider.take_ledger(), [""; 0]);
}

fn attachments_follow(scene: &Scene) {
    step("A published Secret and the owner references, under the Job's own rights");
    let api = &scene.cluster.api;
    let published = api.get("Secret", "in-store");
    assert_eq!(
        published["metadata"]["labels"][STORE_OWNER],
        api.get("MySQL", "published")["metadata"]["uid"]
    );
    scene.release.run_job("--set migrator.names={published,composed}").succeeds().says("2 forwarding");
    assert_eq!(scene.provider.take_ledger(), [""; 0]);

    let (successor, now) = (api.get("MySQLv2", "published"), api.get("Secret", "in-store"));
    assert_eq!(provider::condition(&successor, "Synced")["status"], "True", "{successor:#}");
    assert_eq!(successor["spec"]["publishConnectionDetailsTo"]["name"], "in-store");
    assert_eq!(now["metadata"]["labels"][STORE_OWNER], successor["metadata"]["uid"]);
    assert_eq!((&now["metadata"]["uid"], &now["data"]), (&published["metadata"]["uid"], &published["data"]));
    for (kind, owner) in [("Secret", "MySQLv2"), ("MySQLv2", "XDatabase")] {
        let reference = &api.get(kind, "composed")["metadata"]["ownerReferences"][0];
        assert_eq!((&reference["kind"], &reference["blockOwnerDeletion"]), (&json!(owner), &json!(true)));
    }

    step("A rollback gives the published Secret back");
    scene.switch_to(Side::Before);
    scene.cluster.tool("rollback --name published").succeeds();
    assert_eq!(scene.provider.take_ledger(), [""; 0]);
    let old = api.get("MySQL", "published");
    assert_eq!(provider::condition(&old, "Synced")["status"], "True", "{old:#}");
    let now = api.get("Secret", "in-store");
    assert_eq!(now["metadata"]["labels"][STORE_OWNER], old["metadata"]["uid"]);
    assert_eq!(now["metadata"]["uid"], published["metadata"]["uid"]);
}
