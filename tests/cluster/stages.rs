//! What `status` and `plan` say at each stage, the gate on the upgrade, and the questions on a terminal.

use harness::*;
use serde_json::{Value, json};

const DECISIONS: &str = "{accept: {monthly-window: [MySQL/monthly]}, tables: {regions: {xx-new-1: xx-new}}}";

/// Compares both texts with their snapshot, once the cluster is at that stage.
#[track_caller]
fn assert_stage(cluster: &ControlPlane, stage: &str) {
    cluster.tool(&format!("status --wait {stage} --timeout 2m")).succeeds();
    let (status, plan) = (cluster.tool("status"), cluster.tool("plan"));
    assert!(status.stdout.lines().count() <= 24 && plan.stdout.lines().count() <= 50);
    assert!(status.stdout.lines().all(|line| line.chars().count() <= 80));
    let text = format!(
        "$ status (exit {})\n{}\n$ plan (exit {})\n{}",
        status.code, status.stdout, plan.code, plan.stdout
    );
    let text = text.replace(&cluster.address(harness::Role::Server).to_string(), "127.0.0.1");
    insta::with_settings!({prepend_module_to_snapshot => false, omit_expression => true}, {
        insta::assert_snapshot!(stage, text);
    });
}

fn domains(group: &Value) -> Value {
    let domain = |number| {
        let patch = json!({"metadata": {"name": format!("site-{number:02}")}, "spec": {"forProvider": {"group": group}}});
        merged(estate::manifest("site"), &patch.to_string())
    };
    estate::list(&(0..60).map(domain).collect::<Vec<_>>())
}

#[test]
fn each_stage_has_its_screen_and_its_plan() {
    let cluster = ControlPlane::start();
    assert_stage(&cluster, "no-provider");
    crds::install(&cluster, Side::Before);
    set_package(&cluster, "provider-linode:old").succeeds();
    let provider = Provider::start(&cluster.api, Side::Before);
    cluster.apply("", &estate::list(&["orders", "monthly", "faraway"].map(estate::manifest))).succeeds();
    cluster.apply("--server-side", &domains(&json!("public"))).succeeds();
    assert_eq!(provider.take_ledger().len(), 2);
    assert_stage(&cluster, "not-installed");

    let scene = Scene {
        release: RunningChart::install_without_pods(&cluster, harness::CHART, "--set replicas=1,drain=0s"),
        provider,
        cluster,
    };
    let cluster = &scene.cluster;
    assert_stage(cluster, "not-live");
    scene.release.roll_out();
    assert_stage(cluster, "needs-decision");
    the_plan_can_be_reviewed(cluster);
    a_selection_must_match(cluster);
    one_unreachable_cluster_does_not_stop_a_fleet(cluster);
    cluster.tool("status --wait ready --timeout 0s").exits(1).says("needs-decision");

    step("The gate warns, or refuses, until the decisions are taken and the sources converted");
    set_package(cluster, "provider-linode:older")
        .succeeds()
        .says(r#"Warning: MySQL "monthly" needs a decision: monthly-window"#)
        .says("its source still sets spec.forProvider.");
    let decisions = cluster.dir().join("decisions.yaml").display().to_string();
    std::fs::write(&decisions, DECISIONS).unwrap();
    cluster.tool(&format!("plan --decisions {decisions}")).succeeds().says("Give them to `helm upgrade` too");
    scene.release.upgrade(&format!("--set providerGate=refuse -f {decisions}"));
    assert_stage(cluster, "ready");
    set_package(cluster, "provider-linode:new")
        .denied("its source still sets spec.forProvider.")
        .says("`providerGate`");
    cluster.apply("--server-side", &domains(&Value::Null)).succeeds();
    let bucket = merged(estate::manifest("faraway"), "spec: {forProvider: {cluster: null, region: xx-new}}");
    cluster.apply("", &bucket).succeeds();
    assert_eq!(set_package(cluster, "provider-linode:new").succeeds().stderr, "");

    scene.provider.stop();
    crds::create_or_replace(
        cluster,
        crds::affected(Side::After).filter(|crd| crd["spec"]["names"]["kind"] == "Domain"),
    );
    assert_stage(cluster, "upgrading");
    scene.switch_to(Side::After);
    assert_stage(cluster, "upgraded");

    step("On a terminal, a change names the cluster and asks first");
    let asks = |arguments: &str, keys: &str| typed(cluster, arguments, keys);
    asks("migrate", "\n")
        .exits(1)
        .says("Cluster: test at https://127.")
        .says("move 2 databases to the new kinds, on test? [y/N]")
        .says("Nothing was changed");
    assert_eq!(cluster.api.list("MySQLv2"), [Value::Null; 0]);
    asks("migrate --name orders", "y\n").succeeds().says("1 forwarding");
    assert!(
        !asks("migrate --yes", "").succeeds().says("2 forwarding").says("\x1b[1m").stdout.contains("[y/N]")
    );
    asks("rollback", "n\n").exits(1).says("[y/N]").says("Nothing was changed");
    assert!(!asks("finish", "").exits(1).says("still-forwarding").stdout.contains("[y/N]"));
    assert_stage(cluster, "migrated");

    scene.switch_to(Side::Before);
    assert_stage(cluster, "downgraded");
    scene.switch_to(Side::After);
    cluster.kubectl("delete mysql orders monthly").succeeds();
    asks("finish", "n\n").exits(1).says("It deletes the CRDs of").says("[y/N]").says("nothing was changed");
    assert!(cluster.api.find("MutatingWebhookConfiguration", "linode-migrate").is_some());
    cluster.tool("finish").succeeds();
    assert_stage(cluster, "finished");
}

/// Our binary on a terminal, with these keys typed.
fn typed(cluster: &ControlPlane, arguments: &str, keys: &str) -> Output {
    let mut command = cluster.command("/bin/sh");
    command.args(["-c", r#"printf %s "$KEYS" | script -qec "\"$BINARY\" $ARGUMENTS" /dev/null"#]);
    command.envs([("KEYS", keys), ("BINARY", &binary()), ("ARGUMENTS", arguments), ("TERM", "xterm")]);
    Output::from(command.output().unwrap()).printed()
}

fn the_plan_can_be_reviewed(cluster: &ControlPlane) {
    cluster
        .tool("plan --diff --name orders,site-07")
        .succeeds()
        .says("-kind: MySQL\n")
        .says("+kind: MySQLv2\n")
        .says("-    group: public\n");
    let ticket = cluster.tool("plan --format markdown").exits(1).says("monthly-window");
    assert!((0..60).all(|number| ticket.stdout.contains(&format!("site-{number:02}"))));
}

fn a_selection_must_match(cluster: &ControlPlane) {
    cluster.kubectl("label mysql orders team=shop").succeeds();
    cluster
        .tool("plan --name ordres")
        .exits(1)
        .says(r#"no object named "ordres". The nearest is MySQL "orders""#);
    cluster.tool("plan --selector team=shpo").exits(1).says(r#"The nearest label is "team=shop""#);
    cluster.tool("plan --kind MySQLv2").exits(1).says("The nearest kind that has objects is MySQL");
    cluster.tool("plan --kind Domian").exits(2).says("The nearest is Domain");
}

fn one_unreachable_cluster_does_not_stop_a_fleet(cluster: &ControlPlane) {
    let mut fleet = yaml(&std::fs::read_to_string(&cluster.api.kubeconfig).unwrap());
    let mut add = |list: &str, entry| fleet[list].as_array_mut().unwrap().insert(0, entry);
    // The cluster's own address, on which nothing else listens.
    add(
        "clusters",
        json!({"name": "gone", "cluster": {"server": format!("https://{}:1", cluster.address(harness::Role::Server))}}),
    );
    add("contexts", json!({"name": "gone", "context": {"cluster": "gone", "user": "test"}}));
    let path = cluster.dir().join("fleet.kubeconfig");
    std::fs::write(&path, fleet.to_string()).unwrap();
    let status =
        |more: &str| cluster.tool(&format!("status --kubeconfig {} --contexts {more}", path.display()));
    let lines = status("").exits(2).stdout;
    let firsts: Vec<Vec<_>> = lines.lines().map(|line| line.split_whitespace().take(2).collect()).collect();
    assert_eq!(firsts, [["gone", "unreachable"], ["test", "needs-decision"]]);
    assert_eq!(status("test --format json").exits(1).json()["clusters"][0]["stage"], "needs-decision");
}
