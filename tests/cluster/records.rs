//! What we write on an object fits beside the user's annotations, and lasts through several attempts.

use harness::*;
use serde_json::{Value, json};

const MONTHLY: &str =
    r#"{day_of_week: "7", duration: "4", frequency: monthly, hour_of_day: "22", week_of_month: "2"}"#;

fn with_annotation(mut object: Value, key: &str, value: &str) -> Value {
    object["metadata"]["annotations"] = json!({key: value});
    object
}

#[test]
fn records_fit_and_last() {
    let scene = Scene::new("--set replicas=1");
    let api = &scene.cluster.api;
    api.create(&with_annotation(old_database("MySQL", "noted"), "notes", &"x".repeat(135_000)));
    let monthly = api.create(&with_annotation(
        mysql_v2_with_window("monthly", MONTHLY),
        "linode-migrate/accept",
        "monthly-window",
    ));
    assert_eq!(scene.provider.take_ledger().len(), 2);

    plan_names_a_map_that_has_no_room(&scene);
    scene.switch_to(Side::After);
    a_long_annotation_is_handed_over(&scene);
    a_kept_value_outlasts_two_attempts(&scene, &monthly);
}

fn plan_names_a_map_that_has_no_room(scene: &Scene) {
    step("An object's annotations are nearly full");
    let (cluster, api) = (&scene.cluster, &scene.cluster.api);
    let mut full = with_annotation(mysql_v2_with_window("full", MAP_WINDOW), "notes", &"x".repeat(262_050));
    full["metadata"]["annotations"]["crossplane.io/paused"] = "true".into();
    api.create(&full);
    let plan = cluster.tool("plan --name full");
    api.delete("MySQLv2", "full");
    plan.exits(1).says("stops the whole provider");
}

fn a_long_annotation_is_handed_over(scene: &Scene) {
    step("A database has an annotation of over half the limit");
    scene.cluster.tool("migrate --name noted --timeout 1m").succeeds().says("1 forwarding");
    assert_eq!(annotation(&scene.cluster.api.get("MySQLv2", "noted"), "notes").len(), 135_000);
}

fn a_kept_value_outlasts_two_attempts(scene: &Scene, original: &Value) {
    step("Downgrade, upgrade, downgrade, and roll back");
    for side in [Side::Before, Side::After, Side::Before] {
        scene.switch_to(side);
    }
    scene.cluster.tool("rollback --name monthly").succeeds();
    let restored = scene.cluster.api.get("MySQLv2", "monthly");
    assert_eq!(restored["spec"]["forProvider"], original["spec"]["forProvider"]);
}
