//! The time in which the provider cannot start.

use harness::*;
use serde_json::{Value, json};

const COPIES: usize = 40;

#[test]
fn the_sweep_shows_its_progress_and_needs_one_review_for_each_object() {
    let cluster = ControlPlane::start();
    let api = &cluster.api;
    crds::install(&cluster, Side::Before);
    let status = json!({"status": {"atProvider": {"updates": yaml(MAP_WINDOW)}}});
    in_parallel(COPIES, 4, |copy| {
        api.create(&mysql_v2_with_window(&format!("copy-{copy}"), MAP_WINDOW));
        api.patch("MySQLv2", &format!("copy-{copy}/status"), &status);
    });
    let release = RunningChart::install_without_pods(&cluster, harness::CHART, "--set replicas=1");
    release.hold_lease(3600);
    release.roll_out();
    let undecodable = || cluster.tool("status --format json").json()["clusters"][0]["undecodable"].take();
    assert_eq!(undecodable(), 0);
    crds::install(&cluster, Side::After);
    cluster
        .tool("status")
        .says(&format!("The provider cannot start: {COPIES} object(s) are left to convert."));
    assert_eq!(undecodable(), COPIES);

    step("The controller starts while its probe cannot pass, and then it can");
    let role = "/apis/rbac.authorization.k8s.io/v1/clusterroles/linode-migrate";
    let rules = api.send("GET", role, None).unwrap()["rules"].take();
    let mut fewer = rules.clone();
    for rule in
        fewer.as_array_mut().unwrap().iter_mut().filter(|it| it["resources"].to_string().contains("mysqlv2s"))
    {
        rule["verbs"] = json!(["get", "list", "watch"]);
    }
    api.send("PATCH", role, Some(&json!({"rules": fewer}))).unwrap();
    release.stop_pod(0);
    api.delete("Lease", "linode-migrate");
    release.start_pod();
    let metrics = || release.pods.lock().unwrap()[0].get("/metrics");
    let await_remaining = |count: usize| {
        let line = format!("sweep_remaining_objects{{resource=\"{}\"}} {count}\n", crds::name("MySQLv2"));
        until(&format!("{count} objects remain"), || metrics().contains(&line));
    };
    await_remaining(COPIES);
    api.send("PATCH", role, Some(&json!({"rules": rules}))).unwrap();
    await_remaining(0);

    assert_eq!((undecodable(), provider::decode_error(api, Side::After)), (json!(0), None));
    let metrics = metrics();
    assert!(metrics.contains(&format!("{{webhook=\"mutate\",outcome=\"patched\"}} {COPIES}\n")), "{metrics}");
    assert!(!metrics.contains("webhook=\"validate\""), "{metrics}");
    let is_ours = |entry: &Value| entry["manager"] == "linode-migrate" && entry["subresource"] != "status";
    assert!(
        !api.get("MySQLv2", "copy-0")["metadata"]["managedFields"].as_array().unwrap().iter().any(is_ours)
    );
}
