//! The two ways out: back with `rollback`, and onward with `finish`.

use std::fs;

use harness::estate::{self, manifest, snapshot};
use harness::*;
use serde_json::{Value, json};

const DEFINITION: &str = "ManagedResourceDefinition";
const UNDECIDED: [&str; 3] = ["monthly", "ancient", "faraway"];

#[test]
fn rollback_gives_back_the_originals_and_finish_leaves_nothing() {
    let scene = Scene::new("--set replicas=1");
    let (cluster, api) = (&scene.cluster, &scene.cluster.api);
    cluster.start_garbage_collector();
    estate::store(cluster);
    // A value that no rule can convert.
    api.create(&merged(
        mysql_v2_with_window("odd", "{week: '2'}"),
        "{metadata: {annotations: {crossplane.io/paused: 'true'}}}",
    ));
    scene.provider.take_ledger();
    await_protection(api);
    let original = snapshot(api);
    let backup = cluster.dir().join("backup.json");
    cluster.tool(&format!("plan --backup {}", backup.display())).exits(1);
    let saved: Value = serde_json::from_str(&fs::read_to_string(&backup).unwrap()).unwrap();
    assert_eq!(saved["formatVersion"], 1);
    for object in original.iter().filter(|(key, _)| !key.starts_with("Secret")).map(|(_, object)| object) {
        assert!(saved["items"].as_array().unwrap().contains(object));
    }
    assert!(saved.to_string().contains("\"Secret\"") && !saved.to_string().contains("password"));

    scene.switch_to(Side::After);
    cluster.tool(&format!("migrate --backup {}", backup.display())).exits(2).says("so nothing was changed");
    assert!(api.find("MySQLv2", "orders").is_none());
    let report = cluster.tool("migrate --format json").exits(1).json();
    assert_blocked(&report, "MySQLv2", "odd", "updates-list", "Use only dayOfWeek");
    scene.database(&old_database("MySQL", "newcomer"), "");
    assert_eq!(scene.provider.take_ledger(), ["create newcomer"]);
    cluster.tool("rollback --timeout 1s").exits(1).says("The provider is not downgraded yet");

    step("Downgrade, and roll back");
    cluster.kubectl("delete mysql newcomer").succeeds();
    scene.switch_to(Side::Before);
    // The old provider is running, and must not take this for a new database.
    cluster.apply("", &old_database("MySQL", "newcomer")).succeeds().says("your edit is passed on");
    cluster.tool("finish").exits(1).says("nothing was changed").says("with `linode-migrate rollback`");
    cluster.tool("rollback --dry-run").exits(1).says("left-unmanaged").says("begin to give control back");
    scene.release.run_job("--set migrator.command=rollback").succeeds();
    cluster.await_garbage_collection();
    assert_eq!(scene.provider.take_ledger(), [""; 0]);
    await_protection(api);
    let mut now = snapshot(api);
    assert_eq!(provider::condition(&now.remove("MySQL/newcomer").unwrap(), "Synced")["status"], "True");
    assert_eq!(now.remove("Secret/newcomer").unwrap()["metadata"]["ownerReferences"][0]["kind"], "MySQL");
    assert_eq!(now.keys().collect::<Vec<_>>(), original.keys().collect::<Vec<_>>());
    for (key, was) in &original {
        for part in [
            "/spec",
            "/data",
            "/metadata/uid",
            "/metadata/annotations",
            "/metadata/finalizers",
            "/metadata/ownerReferences/0/uid",
        ] {
            assert_eq!(now[key].pointer(part), was.pointer(part), "{key} {part}");
        }
    }
    for key in ["Bucket/logs", "Key/reader", "IP/nat", "Cluster/apps", "User/deployer"] {
        assert_eq!(now[key]["status"], original[key]["status"], "{key}");
    }

    delete_binding(&scene);

    step("Upgrade again, and finish");
    let doomed = "mysql/monthly mysql/newcomer postgresql/ancient";
    cluster.kubectl(&format!("annotate {doomed} linode-migrate/allow-deletion=true")).succeeds();
    cluster.kubectl(&format!("delete {doomed} bucket/faraway mysqlv2/odd")).succeeds();
    scene.provider.take_ledger();
    cluster.apply("--server-side", &key("stored", "cluster: de-fra-1")).succeeds();
    let report = cluster.tool("plan --kind Key --format json").succeeds().json();
    assert!(report_entry(&report, "Key", "stored")["findings"].to_string().contains("old form by kubectl"));
    scene.switch_to(Side::After);
    cluster.tool("migrate").succeeds();
    old_fields_in_lists_are_followed(&scene);
    finish(&scene);
}

fn await_protection(api: &Api) {
    until("the old databases have their prune exemptions", || {
        let mut databases = api.list("MySQL").into_iter().chain(api.list("PostgreSQL"));
        databases.all(|it| annotation(&it, "helm.sh/resource-policy") == "keep")
    });
}

fn delete_binding(scene: &Scene) {
    let (cluster, api) = (&scene.cluster, &scene.cluster.api);
    step("No command works with another pack");
    let job =
        format!("--kubeconfig {}", cluster.kubeconfig_of(NAMESPACE, "linode-migrate-migrator").display());
    let context = format!("config set-context test --namespace {NAMESPACE} {job}");
    cluster.kubectl(&context).succeeds();
    for command in ["finish", "plan", "migrate", "rollback", &format!("migrate {job}")] {
        let refusal = cluster.tool(&format!("{command} --pack stack-linode")).exits(2);
        refusal.says("has the pack stack-linode").says("runs the pack provider-linode-v4");
    }

    step("Finish on the old provider");
    cluster.tool("finish --remove-crds").exits(1).says("runs the kinds that `--remove-crds` would delete");
    let early = merged(
        mysql_v2_with_window("early", LIST_WINDOW),
        "metadata: {annotations: {crossplane.io/paused: 'true'}}",
    );
    cluster.apply("--server-side", &early).succeeds();
    cluster.tool("finish").exits(1).says("still declared in its new form by kubectl");
    assert!(api.find("MutatingWebhookConfiguration", "linode-migrate").is_some());
    api.delete("MySQLv2", "early");
    // Crossplane 2 leaves the annotation when the old provider takes a stand-in over.
    cluster
        .kubectl(&format!("annotate crd {} linode-migrate/stand-in=stale", crds::name("MySQL")))
        .succeeds();
    let before: Vec<_> = snapshot(api).into_keys().collect();
    cluster
        .tool("finish --map regions:xx-new-1=xx-new")
        .succeeds()
        .says("Install the chart again before you upgrade");
    assert!(api.find("ValidatingWebhookConfiguration", "linode-migrate").is_none());
    assert_no_trace(api, Side::Before);
    assert_eq!(snapshot(api).into_keys().collect::<Vec<_>>(), before);
    assert_eq!(scene.provider.take_ledger(), [""; 0]);
    scene.release.upgrade("");
}

fn key(name: &str, place: &str) -> Value {
    let access = format!("{{bucketAccess: [{{bucketName: logs, permissions: read_only, {place}}}]}}");
    merged(manifest("reader"), &format!("{{metadata: {{name: {name}}}, spec: {{forProvider: {access}}}}}"))
}

fn old_fields_in_lists_are_followed(scene: &Scene) {
    let cluster = &scene.cluster;
    let declaring = || {
        let report = cluster.tool("finish --dry-run --format json").exits(1).json();
        let entries = report["objects"].as_array().unwrap().iter();
        let by_apply =
            entries.filter(|it| it["kind"] == "Key" && it.to_string().contains("old form by kubectl"));
        by_apply.map(|it| it["name"].as_str().unwrap().to_owned()).collect::<Vec<_>>()
    };
    let apply = |place| {
        cluster.apply("--server-side", &estate::list(&[key("made", place), key("stored", place)])).succeeds()
    };
    scene.release.upgrade("--set removedFields=convert");
    cluster.api.as_manager("kubectl").patch("Key", "stored", &yaml("metadata: {labels: {not: an-apply}}"));
    assert_eq!(declaring(), ["stored"]);
    // The source is converted, reverted, and converted again.
    for (place, expected) in
        [("cluster: de-fra-1", &["made", "stored"][..]), ("region: de-fra-2", &[])].repeat(2)
    {
        apply(place);
        assert_eq!(declaring(), expected, "{place}");
    }
}

pub fn assert_no_trace(api: &Api, side: Side) {
    for crd in crds::affected(side) {
        let name = crd["metadata"]["name"].as_str().unwrap();
        let installed = api.get("CustomResourceDefinition", name);
        assert_eq!(installed["spec"]["versions"], crd["spec"]["versions"], "{name}");
        let everything =
            json!([installed, api.list(crd["spec"]["names"]["kind"].as_str().unwrap())]).to_string();
        let trace = everything.find("linode-migrate").map(|at| everything[at..].chars().take(300).collect());
        assert_eq!(trace, None::<String>, "{name}");
    }
}

/// On Crossplane 2 a definition owns the CRD, and would create it again.
fn define(cluster: &ControlPlane, kind: &str) {
    crds::create_or_replace(cluster, [&crds::schemaless(DEFINITION)]);
    let (api_version, name) = (crds::api_version(DEFINITION), crds::name(kind));
    let definition = cluster
        .api
        .create(&json!({"apiVersion": api_version, "kind": DEFINITION, "metadata": {"name": name}}));
    let owner = json!({"apiVersion": api_version, "kind": DEFINITION, "name": name, "uid": definition["metadata"]["uid"]});
    cluster.api.patch("CustomResourceDefinition", &name, &json!({"metadata": {"ownerReferences": [owner]}}));
}

fn finish(scene: &Scene) {
    let (cluster, api) = (&scene.cluster, &scene.cluster.api);
    let saved = |name| fs::read_to_string(cluster.dir().join(name)).unwrap();
    let backup = format!("--backup {}", cluster.dir().join("last.json").display());
    let report = cluster.tool(&format!("finish --format json {backup}")).exits(1).json();
    let first = saved("last.json");
    assert_blocked(&report, "MySQL", "orders", "still-forwarding", "convert --write");
    assert_blocked(&report, "Instance", "web", "still-declared", "--ignore-sources");
    assert!(api.find("MutatingWebhookConfiguration", "linode-migrate").is_some());

    let mut manifests = estate::manifests();
    manifests.retain(|object| !UNDECIDED.iter().any(|name| object["metadata"]["name"] == *name));
    cluster.apply("", &cluster.convert(&estate::list(&manifests))).succeeds();
    until("nothing is left", || cluster.tool("finish --dry-run").code == 0);
    cluster
        .tool(&format!("finish --remove-crds=false {backup}"))
        .succeeds()
        .says("A rollback to such a kind can then delete")
        .says("helm uninstall")
        .says("last.2.json");
    assert!(saved("last.json") == first && saved("last.2.json").contains("released"));
    assert_eq!(api.list("MySQL"), [Value::Null; 0]);
    define(cluster, "MySQL");
    cluster.tool("finish").succeeds();
    assert_eq!(api.list(DEFINITION), [Value::Null; 0]);
    scene.release.uninstall();
    until("the old CRDs are gone", || {
        ["MySQL", "PostgreSQL"]
            .iter()
            .all(|kind| api.find("CustomResourceDefinition", &crds::name(kind)).is_none())
    });
    assert_no_trace(api, Side::After);
    cluster.await_garbage_collection();
    assert!(api.get("Secret", "orders")["data"]["attribute.root_password"].is_string());
    assert_eq!(scene.provider.take_ledger(), [""; 0]);
    cluster.apply("", &manifest("web")).exits(1).says("unknown field");
}
