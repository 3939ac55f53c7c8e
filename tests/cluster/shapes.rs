//! A provider that has plain objects where its pull request has lists, and a later release that changes its mind.

use harness::*;
use serde_json::{Value, json};

const NETWORK: &str = "[{publicAccess: false, subnetId: 12, vpcId: 34}]";
/// Only the `kept` annotation can bring this spelling back.
const TYPED_WINDOW: &str = r#"{dayOfWeek: sunday, duration: "4", frequency: weekly, hour_of_day: "22"}"#;

fn in_form(side: Side, list: &str) -> Value {
    if side == Side::Objects { yaml(list)[0].take() } else { yaml(list) }
}

fn assert_stored_in_form(scene: &Scene, side: Side) {
    let api = &scene.cluster.api;
    for (name, field, list) in [("native", "updates", LIST_WINDOW), ("private", "privateNetwork", NETWORK)] {
        let stored = api.get("MySQLv2", name);
        assert_eq!(stored["spec"]["forProvider"][field], in_form(side, list), "{stored:#}");
        assert_eq!(stored["status"]["atProvider"][field], in_form(side, list), "{stored:#}");
    }
    let nat = in_form(side, "[{address: 192.0.2.1, subnetId: 1, vpcId: 2}]");
    assert_eq!(api.get("IP", "nat")["status"]["atProvider"]["vpcNat11"], nat);
    assert_eq!(scene.provider.take_ledger(), [""; 0]);
}

#[test]
fn the_window_passes_on_objects_and_follows_a_change_of_shape_both_ways() {
    let scene = Scene::new("--set replicas=1");
    let (cluster, api) = (&scene.cluster, &scene.cluster.api);
    let native = mysql_v2_with_window("native", TYPED_WINDOW);
    scene.database(&native, "");
    scene.database(&mysql_v2_with_window("applied", MAP_WINDOW), "--server-side");
    scene.database(&old_database("MySQL", "private"), "");
    api.create(&json!({"apiVersion": crds::api_version("IP"), "kind": "IP", "metadata": {"name": "nat"}, "spec": {"forProvider": {}}}));
    let nat = yaml(r#"status: {atProvider: {vpcNat11: {address: 192.0.2.1, subnet_id: "1", vpc_id: "2"}}}"#);
    api.patch("IP", "nat/status", &nat);
    let with_network = |name, network: &str| {
        merged(
            mysql_v2_with_window(name, "null"),
            &format!("spec: {{forProvider: {{privateNetwork: {network}}}}}"),
        )
    };
    cluster
        .apply("", &with_network("early", NETWORK))
        .denied("The installed provider has no spec.forProvider.privateNetwork");
    scene.provider.take_ledger();
    scene.provider.cloud().database_with_label("private")["privateNetwork"] = yaml(NETWORK);

    step("The upgrade, to objects");
    scene.switch_to(Side::Objects);
    cluster.tool("migrate").succeeds().says("1 forwarding");
    assert_stored_in_form(&scene, Side::Objects);
    cluster.apply("", &with_network("typo", "{vpcid: 1}")).denied("has the unknown key vpcid");
    cluster.apply("", &with_network("text", "none")).denied("neither a list nor a map");

    step("A map, a list and an object each set the window");
    let windows = [
        r#"{day_of_week: "2", duration: "4", frequency: weekly, hour_of_day: "22"}"#.to_owned(),
        LIST_WINDOW.replace('7', "3"),
        in_form(Side::Objects, &LIST_WINDOW.replace('7', "4")).to_string(),
    ];
    for (day, window) in (2..).zip(&windows) {
        cluster.apply("--server-side", &mysql_v2_with_window("applied", window)).succeeds();
        assert_eq!(api.get("MySQLv2", "applied")["spec"]["forProvider"]["updates"]["dayOfWeek"], day);
        assert_eq!(scene.provider.take_ledger().len(), 1);
        let plan = cluster.tool("plan --name applied").succeeds();
        assert_eq!(plan.stdout.contains("still-declared"), day != 4, "{}", plan.stdout);
    }
    let edit =
        "spec: {forProvider: {updates: [{dayOfWeek: friday, duration: 1, frequency: weekly, hourOfDay: 3}]}}";
    cluster.apply("", &merged(old_database("MySQL", "private"), edit)).succeeds();
    api.until("MySQLv2", "private", "has the edit", |it| {
        it["status"]["atProvider"]["updates"]["dayOfWeek"] == 5
    });
    assert_eq!(scene.provider.take_ledger().len(), 1);

    step("Later releases have lists, and objects again");
    for side in [Side::After, Side::Objects] {
        scene.switch_to(side);
        cluster.tool("migrate").succeeds();
        assert_stored_in_form(&scene, side);
    }

    step("The way back gives the original spelling");
    scene.switch_to(Side::Before);
    cluster.tool("rollback").succeeds();
    assert_eq!(api.get("MySQLv2", "native")["spec"]["forProvider"]["updates"], yaml(TYPED_WINDOW));
    assert_eq!(api.get("MySQLv2", "applied")["spec"]["forProvider"]["updates"]["day_of_week"], "4");
    assert_eq!(api.get("IP", "nat")["status"], nat["status"]);

    step("Forward again, and to the end with sources that `--crds` has converted");
    scene.switch_to(Side::Objects);
    cluster.tool("migrate").succeeds();
    let crds = cluster.dir().join("crds.json");
    std::fs::write(&crds, estate::list(crds::all(Side::Objects)).to_string()).unwrap();
    let private = merged(old_database("MySQL", "private"), edit);
    let sources = cluster.dir().join("sources.json");
    std::fs::write(&sources, estate::list(&[native, private]).to_string()).unwrap();
    let mut converted = yaml(
        &cluster.tool(&format!("convert --crds {} {}", crds.display(), sources.display())).succeeds().stdout,
    );
    assert_eq!(converted["items"][0]["spec"]["forProvider"]["updates"], in_form(Side::Objects, LIST_WINDOW));
    converted["items"][1]["spec"]["forProvider"]["privateNetwork"] = in_form(Side::Objects, NETWORK);
    cluster.apply("", &converted).succeeds();
    api.until("MySQL", "private", "is released", |old| handover_phase(old) == "released");
    cluster.tool("finish").succeeds();
    cluster.apply("", &converted).succeeds();
    assert_stored_in_form(&scene, Side::Objects);
}
