//! What a handover, a replace, a downgrade and a rollback keep, and whom the guards apply to.

use harness::*;
use serde_json::{Value, json};

use super::{NO_WRITES, await_rest, switched};

const ID: &str = "crossplane.io/external-name";
const AS_US: &str = "--field-manager=linode-migrate";

fn manifest(name: &str) -> Value {
    let own = match name {
        "revoked" => "{forProvider: {allowList: [192.0.2.1, 192.0.2.2/32]}}",
        "grown" => "{initProvider: {clusterSize: 1, allowList: [192.0.2.1/32]}}",
        "replaced" => "{managementPolicies: [Observe, Create, Update, Delete]}",
        _ => "{}",
    };
    merged(old_database("MySQL", name), &format!("spec: {own}"))
}

#[test]
fn our_steps_and_a_change_of_kind_write_nothing_at_linode() {
    let scene = Scene::new("--set replicas=1");
    let (cluster, api) = (&scene.cluster, &scene.cluster.api);
    cluster.start_garbage_collector();
    let names = ["grown", "replaced", "tuned", "moved", "edited", "greedy", "reused", "guarded"];
    cluster.apply("", &estate::list(&names.map(manifest))).succeeds();
    cluster.apply("--server-side", &manifest("revoked")).succeeds();
    assert_eq!(scene.provider.take_ledger().len(), names.len() + 1);
    scene.switch_to(Side::After);
    for (name, at_linode) in [
        ("grown", "{clusterSize: 3, allowList: [192.0.2.9/32]}"),
        ("replaced", "{clusterSize: 3, privateNetwork: [{publicAccess: false, subnetId: 1, vpcId: 2}]}"),
        ("tuned", "{engineConfigMysqlLongQueryTime: 0.1, engineConfigMysqlInnodbFtServerStopwordTable: a/b}"),
        ("moved", "{updates: [{dayOfWeek: 6, duration: 1, frequency: weekly, hourOfDay: 3}]}"),
    ] {
        json_patch::merge(scene.provider.cloud().database_with_label(name), &yaml(at_linode));
    }
    cluster.kubectl("create secret generic unrelated --from-literal=token=a").succeeds();
    api.patch("MySQL", "greedy", &yaml("spec: {writeConnectionSecretToRef: {name: unrelated}}"));

    step("A first size and allow list, or a window, that the database no longer has");
    let report =
        cluster.tool("migrate --format json").exits(1).says("spec.initProvider.clusterSize is 1").json();
    assert_blocked(&report, "MySQL", "grown", "spec-differs", "Write `clusterSize: 3` under forProvider");
    assert_blocked(&report, "MySQL", "grown", "spec-differs", "192.0.2.9/32");
    assert_blocked(&report, "MySQL", "moved", "spec-differs", "saturday");
    api.patch("MySQL", "grown", &yaml("spec: {forProvider: {clusterSize: 3, allowList: [192.0.2.9/32]}}"));
    let saturday = "[{dayOfWeek: saturday, duration: 1, frequency: weekly, hourOfDay: 3}]";
    api.patch("MySQL", "moved", &yaml(&format!("spec: {{forProvider: {{updates: {saturday}}}}}")));
    cluster.tool("migrate").succeeds().says("9 forwarding");
    assert_eq!(scene.provider.take_ledger(), NO_WRITES);

    step("Only what the provider would remove is carried, and only our own Secret is moved");
    let tuned = &api.get("MySQLv2", "tuned")["spec"]["forProvider"];
    assert_eq!(tuned["engineConfigMysqlInnodbFtServerStopwordTable"], "a/b");
    assert_eq!(tuned.get("engineConfigMysqlLongQueryTime"), None);
    assert_eq!(api.get("Secret", "unrelated")["metadata"].get("ownerReferences"), None);

    a_switch_revokes_an_address(&scene);
    a_new_object_takes_nothing_over(&scene);
    our_name_exempts_nobody(&scene);
    carried_settings_and_edits_last(&scene);
}

fn a_switch_revokes_an_address(scene: &Scene) {
    step("A server-side apply switches the kind, and replaces an address");
    let replaced = merged(
        switched(&manifest("revoked")),
        "spec: {forProvider: {allowList: [192.0.2.2/32, 192.0.2.3/32]}}",
    );
    await_rest(scene, "revoked");
    scene.cluster.apply("--server-side", &replaced).succeeds();
    assert_eq!(
        scene.provider.take_ledger(),
        [r#"change revoked allowList to ["192.0.2.2/32","192.0.2.3/32"]"#]
    );
}

fn a_new_object_takes_nothing_over(scene: &Scene) {
    step("A released alias takes no edit, and its name is not free for another database");
    let (cluster, api) = (&scene.cluster, &scene.cluster.api);
    cluster.apply("", &switched(&manifest("reused"))).succeeds();
    api.until("MySQL", "reused", "is released", |alias| handover_phase(alias) == "released");
    let resize = r#"patch mysql reused --type=merge -p {"spec":{"forProvider":{"type":"g6-standard-2"}}}"#;
    cluster.kubectl(resize).denied("would have no effect. Edit its MySQLv2");
    api.delete("MySQL", "reused");
    let another =
        "spec: {forProvider: {label: other, region: eu-west}, writeConnectionSecretToRef: {name: other}}";
    cluster
        .apply("", &merged(manifest("reused"), another))
        .denied("with another label, region")
        .says("choose another name");
    assert_eq!(scene.provider.take_ledger(), NO_WRITES);
}

fn our_name_exempts_nobody(scene: &Scene) {
    step("A client that claims our field manager's name passes the same guards");
    let (cluster, api) = (&scene.cluster, &scene.cluster.api);
    let id = |name| annotation(&api.get("MySQLv2", name), ID).to_owned();
    let take_id = format!("annotate mysqlv2 tuned {ID}={} --overwrite {AS_US}", id("guarded"));
    cluster.kubectl(&take_id).denied(r#"MySQLv2 "guarded" manages this database"#);
    let replace = |manifest: &Value| cluster.kubectl_with(&format!("replace -f - {AS_US}"), manifest);
    replace(&switched(&manifest("guarded"))).denied("drops its external name");
    let with_id = json!({"metadata": {"annotations": {ID: id("replaced")}}}).to_string();
    replace(&merged(switched(&manifest("replaced")), &with_id)).denied("drops clusterSize, privateNetwork");
    for mark in ["crossplane.io/paused", "linode-migrate/handover"] {
        cluster.kubectl(&format!("annotate mysql guarded {mark}- {AS_US}")).denied("so it keeps its pause");
    }
    assert_eq!(scene.provider.take_ledger(), NO_WRITES);
}

fn carried_settings_and_edits_last(scene: &Scene) {
    step("A replace of the successor keeps what was carried");
    let (cluster, api) = (&scene.cluster, &scene.cluster.api);
    let replace = || cluster.kubectl_with("replace -f -", &switched(&manifest("replaced"))).succeeds();
    replace();
    assert_eq!(scene.provider.take_ledger(), NO_WRITES);

    step("The successor gets another window and Secret, is set to Orphan, and is paused");
    let window = format!(
        "spec: {{forProvider: {{updates: {LIST_WINDOW}}}, writeConnectionSecretToRef: {{name: renamed}}}}"
    );
    api.patch("MySQLv2", "edited", &yaml(&window));
    assert_eq!(scene.provider.take_ledger().len(), 1);
    let paused = "{metadata: {annotations: {crossplane.io/paused: 'true'}}, spec: {deletionPolicy: Orphan}}";
    api.patch("MySQLv2", "edited", &yaml(paused));

    step("A rollback keeps all of that");
    scene.switch_to(Side::Before);
    replace();
    cluster
        .tool("rollback")
        .exits(1)
        .says(r#"error[left-unmanaged]: MySQLv2 "replaced", "reused", "revoked""#);
    let old = api.get("MySQL", "edited");
    assert_eq!((handover_phase(&old).as_str(), annotation(&old, "crossplane.io/paused")), ("", "true"));
    assert_eq!(old["spec"]["deletionPolicy"], "Orphan");
    assert_eq!(old["spec"]["forProvider"]["updates"][0]["dayOfWeek"], "sunday");
    assert_eq!(old["spec"]["writeConnectionSecretToRef"]["name"], "renamed");
    cluster.await_garbage_collection();
    for secret in ["edited", "renamed"] {
        assert_eq!(
            api.get("Secret", secret)["metadata"]["ownerReferences"][0]["uid"],
            old["metadata"]["uid"]
        );
    }

    step("A second upgrade finds the carried settings");
    scene.switch_to(Side::After);
    cluster.tool("migrate").succeeds();
    assert_eq!(scene.provider.take_ledger(), NO_WRITES);
    let kept = &api.get("MySQLv2", "replaced")["spec"]["forProvider"];
    assert_eq!((&kept["clusterSize"], &kept["privateNetwork"][0]["vpcId"]), (&json!(3), &json!(2)));
}
