//! A provider that cannot decode, cannot log in, is rate-limited, is slow, or has management policies off.

use std::time::Duration;

use harness::provider::CANARY;
use harness::*;
use serde_json::{Value, json};

const ID: &str = "crossplane.io/external-name";
const TRIAL_COPY: &str = "linode-migrate-trial";

fn versions(api: &Api) -> Vec<Value> {
    let objects = ["MySQL", "PostgreSQL", "Secret"].into_iter().flat_map(|kind| api.list(kind));
    objects.map(|object| object["metadata"]["resourceVersion"].clone()).collect()
}

fn protected_databases(scene: &Scene, manifests: &[Value]) {
    for manifest in manifests {
        let stored = scene.database(manifest, "");
        let (kind, name) = (stored["kind"].as_str().unwrap(), stored["metadata"]["name"].as_str().unwrap());
        scene.cluster.api.until(kind, name, "is protected", has_prune_exemptions);
    }
    scene.provider.take_ledger();
}

#[test]
fn a_release_that_cannot_decode_stops_everything_and_leaks_nothing() {
    let scene = Scene::new("--set replicas=1");
    let (cluster, api) = (&scene.cluster, &scene.cluster.api);
    // Without the old provider's late initialisation one has no `updates`, and so the other error.
    let plain = merged(old_database("PostgreSQL", "plain"), "spec: {managementPolicies: [Observe, Create]}");
    protected_databases(&scene, &[old_database("MySQL", "orders"), old_database("MySQL", "other"), plain]);
    scene.provider.cloud().faults.cannot_decode = true;
    scene.switch_to(Side::After);
    let mut outputs = Vec::new();
    let mut run = |args: &str| {
        let output = cluster.tool(args).exits(1);
        outputs.push(format!("{}{}", output.stdout, output.stderr));
        output
    };

    step("`migrate` stops at one database of each kind, and touches none");
    let before = versions(api);
    let report = run("migrate --format json").json();
    assert_blocked(&report, "MySQL", "orders", "cannot-manage", "rollback --dry-run");
    assert_blocked(&report, "PostgreSQL", "plain", "cannot-manage", "downgrade the provider");
    assert_eq!(versions(api), before);
    assert!(api.get("PostgreSQLv2", TRIAL_COPY).to_string().contains(CANARY));
    run("migrate").says("This release of the provider cannot manage the databases");
    run("status").says("cannot manage the databases").says("linode-migrate rollback --dry-run");
    run("plan --format markdown").says("do not migrate on this release");

    step("No new database is admitted, under either kind");
    let refusal = "without recording the ID";
    until("the server knows", || {
        cluster.apply("--dry-run=server", &mysql_v2_with_window("new", "null")).code != 0
    });
    cluster.apply("", &mysql_v2_with_window("new", "null")).denied(refusal);
    cluster.apply("", &old_database("PostgreSQL", "new")).denied(refusal);
    assert_eq!(scene.provider.take_ledger(), [""; 0]);

    step("The way back removes the copies");
    cluster.tool("rollback --dry-run").succeeds();
    scene.switch_to(Side::Before);
    cluster.tool("status").says("downgraded");
    cluster.tool("rollback").succeeds();
    assert_eq!(api.list("MySQLv2").len() + api.list("PostgreSQLv2").len(), 0);

    step("A release that works lifts the refusal by itself");
    scene.switch_to(Side::After);
    run("migrate");
    scene.provider.cloud().faults.cannot_decode = false;
    scene.provider.restart(Side::After);
    until("it is lifted", || {
        cluster.apply("--dry-run=server", &mysql_v2_with_window("new", "null")).code == 0
    });
    cluster.tool("migrate").succeeds().says("3 forwarding");
    assert_eq!(api.find("MySQLv2", TRIAL_COPY), None);

    step("An error that comes later reaches neither the alias nor a backup");
    scene.provider.cloud().faults.cannot_decode = true;
    scene.provider.restart(Side::After);
    let alias = api.until("PostgreSQL", "plain", "shows the fault", |alias| {
        provider::condition(alias, "Synced")["message"] == "The provider cannot decode what it reads."
    });
    let backup = cluster.dir().join("backup.json");
    let plan = cluster.tool(&format!("plan --diff --backup {}", backup.display()));
    let mut events = api.list("Event");
    events.retain(|event| event["source"]["component"] == "linode-migrate");
    outputs.extend([
        alias.to_string(),
        plan.stdout,
        plan.stderr,
        json!(events).to_string(),
        scene.release.logs(),
    ]);
    outputs.push(std::fs::read_to_string(backup).unwrap());
    assert!(api.get("PostgreSQLv2", "plain").to_string().contains(CANARY));
    for output in outputs {
        assert!(!output.contains(CANARY), "{output}");
    }
    assert_eq!(scene.provider.take_ledger(), [""; 0]);

    step("What the refusal prevents: with no server, the ID is lost");
    for collection in ["mutating", "validating"] {
        cluster.kubectl(&format!("delete {collection}webhookconfiguration linode-migrate")).succeeds();
    }
    until("it is admitted", || cluster.apply("", &mysql_v2_with_window("lost", "null")).code == 0);
    until("it is created", || scene.provider.cloud().ledger == ["create lost"]);
    let lost =
        api.until("MySQLv2", "lost", "fails", |it| provider::condition(it, "Synced")["status"] == "False");
    assert_eq!(annotation(&lost, ID), "");
}

#[test]
fn each_fault_has_its_own_remedy_and_a_slow_look_ends() {
    let scene = Scene::new("--set replicas=1");
    let (cluster, api, provider) = (&scene.cluster, &scene.cluster.api, &scene.provider);
    let mut manifests =
        ["a-gone", "b-broken", "c-locked", "d-suspended", "e-fine"].map(|name| old_database("MySQL", name));
    manifests[2]["spec"]["providerConfigRef"] = json!({"name": "expired"});
    protected_databases(&scene, &manifests);
    protected_databases(&scene, &[old_database("PostgreSQL", "slow")]);
    let id = |name| annotation(&api.get("MySQL", name), ID).to_owned();
    let migrate =
        |args: &str| cluster.tool(&format!("migrate --kind MySQL --format json {args}")).exits(1).json();
    let before = versions(api);

    step("Management policies are off");
    provider.cloud().faults.has_policies_off = true;
    scene.switch_to(Side::After);
    assert_blocked(&migrate(""), "MySQL", "a-gone", "policies-off", "--enable-management-policies");
    provider.cloud().faults.has_policies_off = false;
    provider.restart(Side::After);

    step("Lasting 429s");
    provider.cloud().faults.is_rate_limited = true;
    assert_blocked(
        &migrate("--observe-timeout 3s"),
        "MySQL",
        "a-gone",
        "rate-limited",
        "Stop what else uses that token",
    );
    provider.cloud().faults.is_rate_limited = false;

    step("Every token is refused");
    provider.cloud().faults.bad_tokens = ["default", "expired"].map(str::to_owned).into();
    assert_blocked(&migrate(""), "MySQL", "a-gone", "bad-token", "Put a valid token");
    assert_eq!(versions(api), before);
    assert_eq!(api.list("MySQLv2").len(), 0);

    step("One database's own fault stops no other");
    let (gone, broken) = (id("a-gone"), id("b-broken"));
    let mut cloud = provider.cloud();
    cloud.faults.bad_tokens.remove("default");
    cloud.databases.remove(&gone);
    cloud.faults.errors.insert(broken, format!("[500] {CANARY}"));
    cloud.database_with_label("d-suspended")["status"] = "suspended".into();
    drop(cloud);
    let report = migrate("--observe-timeout 6s");
    assert_blocked(&report, "MySQL", "a-gone", "stale-id", "If it is gone");
    assert_blocked(&report, "MySQL", "b-broken", "not-observed", "kubectl get events");
    assert_blocked(&report, "MySQL", "c-locked", "bad-token", "Put a valid token");
    assert_blocked(&report, "MySQL", "d-suspended", "suspended", "Resume it");
    assert_eq!(report_entry(&report, "MySQL", "e-fine")["state"], "forwarding");
    assert!(!report.to_string().contains(CANARY));
    let fix = report_entry(&report, "MySQL", "b-broken")["findings"][0]["fix"].as_str().unwrap();
    cluster.paste(fix.split('`').nth(1).unwrap()).succeeds().says(CANARY);

    step("A slow look is left to end");
    provider.cloud().latency = Duration::from_secs(5);
    let mut run = Process::spawn(
        cluster.command(binary()).args(["migrate", "--name=slow"]),
        cluster.dir().join("slow.log"),
    );
    let seen =
        api.until("PostgreSQLv2", "slow", "is observed", |it| it["status"]["atProvider"]["id"].is_string());
    assert!(!annotation(&seen, "linode-migrate/predecessor").contains("asked"), "{seen:#}");
    assert_eq!(eventually("the run ends", || run.exit_code()), 0, "{}", run.log());
    provider.cloud().latency = Duration::ZERO;
    assert_eq!(provider.take_ledger(), [""; 0]);

    step("A downgrade would leave these unmanaged");
    cluster.apply("", &cluster.convert(&old_database("PostgreSQL", "slow"))).succeeds();
    api.until("PostgreSQL", "slow", "is released", |old| handover_phase(old) == "released");
    scene.database(&mysql_v2_with_window("native", "null"), "");
    let report = cluster.tool("rollback --dry-run --format json").exits(1).json();
    assert_blocked(&report, "PostgreSQLv2", "slow", "left-unmanaged", "Go back to `kind: PostgreSQL`");
    assert_blocked(&report, "MySQLv2", "native", "left-unmanaged", "apply a MySQL with another name");
    assert_eq!(report["summary"]["blocked"], 2, "{report:#}");
    cluster.apply("", &old_database("PostgreSQL", "slow")).succeeds();
    cluster
        .kubectl(r#"patch mysqlv2 native --type=merge -p {"spec":{"managementPolicies":["Observe"]}}"#)
        .succeeds();
    until("both remedies have worked", || cluster.tool("rollback --dry-run").code == 0);
    assert_eq!(provider.take_ledger(), ["create native"]);
}
