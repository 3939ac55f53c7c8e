//! `diff`: the sources against the live cluster, before and after the handover.

use harness::files::Repo;
use harness::*;
use serde_json::json;

const TEMPLATE: &str = "\
apiVersion: database.linode.upbound.io/v1alpha1
kind: MySQL
metadata:
  name: {{ .Release.Name }}
spec:
  deletionPolicy: Orphan
  forProvider:
    label: orders
    engineId: mysql/8.0.30
    region: us-sea
    type: g6-nanode-1
    updates:
      - dayOfWeek: {{ .Values.day }}
        duration: 1
        frequency: weekly
        hourOfDay: 3
";

fn object(content: &str) -> String {
    format!(
        "{{apiVersion: objectstorage.linode.upbound.io/v1alpha1, kind: Object, metadata: {{name: page}}, \
         spec: {{forProvider: {{bucket: web, key: page, cluster: de-fra-1, content: {content}}}}}}}\n"
    )
}

#[test]
fn diff_shows_what_an_edit_of_the_sources_would_change_at_linode() {
    let scene = Scene::new("--set replicas=1");
    let (cluster, api) = (&scene.cluster, &scene.cluster.api);
    let private = serde_saphyr::to_string(&old_database("PostgreSQL", "private")).unwrap();
    let repo = Repo::with(&[
        ("chart/Chart.yaml", "apiVersion: v2\nname: shop\nversion: 1.0.0\n"),
        ("chart/values.yaml", "day: sunday\n"),
        ("chart/templates/db.yaml", TEMPLATE),
        ("private.yaml", &format!("# ours\n{private}")),
        ("page.yaml", &object("CANARY-1")),
    ]);
    let (root, chart) = (repo.path("").display().to_string(), repo.path("chart").display().to_string());
    let diff = |options: &str| cluster.tool(&format!("diff {root} --release orders {options}"));
    let edit = |name: &str, old: &str, new: &str| {
        let text = repo.read(name);
        assert!(text.contains(old), "{text}");
        std::fs::write(repo.path(name), text.replace(old, new)).unwrap();
    };
    diff("").exits(1).says("MySQL \"orders\" in").says("a new database");
    cluster.helm(&format!("install orders {chart}")).succeeds();
    cluster.apply("", &private).succeeds();
    cluster.apply("", &object("CANARY-1")).succeeds();
    assert_eq!(scene.provider.take_ledger().len(), 2);
    diff("").exits(0).says("3 unchanged.");

    step("A chart under another release's name leaves its database without a source");
    cluster
        .tool(&format!("diff {root}"))
        .exits(1)
        .says("no source here declares this database")
        .says("pass --release");
    cluster.tool(&format!("diff {chart} --release orders -l app.kubernetes.io/managed-by=Helm")).exits(0);

    step("The conversion changes nothing");
    let network = yaml("[{publicAccess: false, subnetId: 12, vpcId: 34}]");
    for database in
        scene.provider.cloud().databases.values_mut().filter(|database| database["label"] == "private")
    {
        database["privateNetwork"] = network.clone();
    }
    scene.switch_to(Side::After);
    cluster.tool("migrate").succeeds();
    diff("").exits(0);
    cluster.tool(&format!("convert --write {root}")).succeeds();
    diff("").exits(1).says("3 unchanged.").says("Add spec.forProvider.privateNetwork");
    diff("--write").exits(0).says("Added spec.forProvider.privateNetwork");
    assert!(repo.read("private.yaml").starts_with("# ours\n"));
    assert_eq!(yaml(&repo.read("private.yaml"))["spec"]["forProvider"]["privateNetwork"], network);
    diff("").exits(0);

    step("An edit by hand moves the window by a day, drops a policy and changes a sensitive value");
    let stored = || ["MySQL", "MySQLv2", "Object"].map(|kind| api.list(kind).pop().unwrap()["spec"].take());
    let before = stored();
    edit(
        "chart/templates/db.yaml",
        r#"{{ .Values.day | include "linode-migrate.mysql.updates.dayOfWeek" }}"#,
        "6",
    );
    edit("chart/templates/db.yaml", "  deletionPolicy: Orphan\n", "");
    edit("page.yaml", "CANARY-1", "CANARY-2");
    let text = diff("")
        .exits(1)
        .says("applying it changes the database")
        .says("spec.forProvider.updates.dayOfWeek: 7 -> 6");
    let report = diff("--format json").exits(1).json();
    assert_eq!(
        report_entry(&report, "MySQLv2", "orders")["changes"],
        json!([
            {"path": "spec.forProvider.updates.dayOfWeek", "live": 7, "source": 6},
            {"path": "spec.deletionPolicy", "live": "Orphan", "source": "Delete"},
        ])
    );
    assert_eq!(report_entry(&report, "Object", "page")["changes"][0]["path"], "spec.forProvider.content");
    assert!(!format!("{}{report}", text.stdout).contains("CANARY"));
    assert_eq!((stored(), scene.provider.take_ledger()), (before, Vec::new()));

    edit("chart/templates/db.yaml", ".Release.Name }}", ".Release.Name }");
    diff("").exits(2).says("nothing was compared").says("cannot be rendered");
}
