//! What `finish` refuses to leave behind, on the new provider.

use harness::source::Apply;
use harness::*;
use serde_json::{Value, json};

use super::{NO_WRITES, switched, traces, uninstall_and_find_nothing};

const HELM: [(&str, Apply); 2] = [("helm-client", Apply::ClientSide), ("helm-server", Apply::ServerSide)];

fn refusal(cluster: &ControlPlane, arguments: &str) -> Value {
    let report = cluster.tool(&format!("finish --format json {arguments}")).exits(1).json();
    assert!(cluster.api.find("MutatingWebhookConfiguration", "linode-migrate").is_some());
    report
}

/// Applies a validating policy that refuses that operation on that resource, and waits until `probe` fails by it.
fn forbid(cluster: &ControlPlane, rule: &str, condition: &str, probe: &str) {
    let header = "apiVersion: admissionregistration.k8s.io/v1, metadata: {name: obstacle}";
    let policy = format!(
        "{{{header}, kind: ValidatingAdmissionPolicy, spec: {{matchConstraints: {{resourceRules: [{rule}]}},
          validations: [{{expression: \"{condition}\", message: an obstacle}}]}}}}"
    );
    let binding = format!(
        "{{{header}, kind: ValidatingAdmissionPolicyBinding, spec: {{policyName: obstacle, validationActions: [Deny]}}}}"
    );
    cluster.apply("", &estate::list(&[yaml(&policy), yaml(&binding)])).succeeds();
    until("the obstacle is in force", || cluster.kubectl(probe).stderr.contains("an obstacle"));
}

fn allow(cluster: &ControlPlane, probe: &str) {
    cluster.kubectl("delete validatingadmissionpolicy,validatingadmissionpolicybinding obstacle").succeeds();
    until("the obstacle is gone", || cluster.kubectl(probe).code == 0);
}

#[test]
fn finish_leaves_no_trap() {
    let cluster = ControlPlane::start();
    crds::install(&cluster, Side::Before);
    cluster.start_garbage_collector();
    assert_eq!(traces(&cluster), [].into());
    let provider = Provider::start(&cluster.api, Side::Before);
    let scene = Scene { release: RunningChart::install(&cluster, "--set replicas=1"), provider, cluster };
    let (cluster, api) = (&scene.cluster, &scene.cluster.api);
    for (name, apply) in HELM {
        apply.upgrade(cluster, name, Some(&old_database("MySQL", name))).succeeds();
    }
    let owner = api.create(&yaml(
        "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: team}}",
    ));
    let reference = json!({"apiVersion": owner["apiVersion"], "kind": "ClusterRole", "name": "team", "uid": owner["metadata"]["uid"]});
    let plain = ["owned", "renamed", "private", "replaced"];
    cluster.apply("", &estate::list(&plain.map(|name| old_database("MySQL", name)))).succeeds();
    api.patch("MySQL", "owned", &json!({"metadata": {"ownerReferences": [reference]}}));
    assert_eq!(scene.provider.take_ledger().len(), 6);
    let rename = "spec: {writeConnectionSecretToRef: {name: later}}";
    cluster.apply("", &merged(old_database("MySQL", "renamed"), rename)).succeeds();
    api.until("Secret", "later", "is written", |_| true);
    scene.switch_to(Side::After);
    scene.provider.cloud().database_with_label("private")["privateNetwork"] =
        yaml("[{publicAccess: false, subnetId: 1, vpcId: 2}]");
    cluster.tool("migrate").succeeds();

    step("The sources switch, and one release fails halfway");
    cluster
        .apply(
            "",
            &estate::list(&[switched("owned"), switched("private"), merged(switched("renamed"), rename)]),
        )
        .succeeds();
    cluster.kubectl_with("replace -f -", &switched("replaced")).succeeds();
    let switch = |(name, apply): (&str, Apply)| apply.upgrade(cluster, name, Some(&switched(name)));
    switch(HELM[0]).succeeds();
    let probe = "label configmap helm-server a=b --dry-run=server";
    forbid(
        cluster,
        "{apiGroups: [''], apiVersions: [v1], resources: [configmaps], operations: [UPDATE]}",
        "false",
        probe,
    );
    switch(HELM[1]).exits(1).says("an obstacle");
    allow(cluster, probe);
    api.delete("ClusterRole", "team");
    until("every alias is released", || {
        api.list("MySQL").iter().all(|alias| handover_phase(alias) == "released")
    });

    let report = refusal(cluster, "");
    assert_blocked(&report, "MySQLv2", "helm-server", "release-not-switched", "Upgrade the release");
    assert_blocked(&report, "MySQLv2", "owned", "owner-deleted", "To keep it");
    assert_blocked(&report, "MySQLv2", "private", "undeclared-setting", r#""privateNetwork":[{"#);
    assert_blocked(&report, "MySQLv2", "replaced", "undeclared-setting", "crossplane.io/external-name");
    cluster.tool("finish").exits(1).says("default/helm-server").says(r#"ClusterRole "team""#);
    assert_blocked(&refusal(cluster, "--ignore-sources"), "MySQLv2", "owned", "owner-deleted", "To keep it");

    step("Each remedy works as it is printed");
    let quoted = |name| {
        report_entry(&report, "MySQLv2", name)["findings"][0]["fix"]
            .as_str()
            .unwrap()
            .split('`')
            .nth(1)
            .unwrap()
    };
    switch(HELM[1]).succeeds();
    cluster.paste(quoted("owned")).succeeds();
    cluster.apply("", &merged(switched("private"), quoted("private"))).succeeds();
    cluster.tool("finish --dry-run --ignore-source-of MySQLv2/replaced").succeeds();
    cluster.kubectl_with("replace -f -", &merged(switched("replaced"), quoted("replaced"))).succeeds();
    cluster.tool("finish --dry-run").succeeds();

    a_missing_right_changes_nothing(&scene);
    an_interrupted_run_is_repeated(&scene);

    uninstall_and_find_nothing(&scene);
    assert!(api.get("Secret", "renamed")["data"]["attribute.root_password"].is_string());
    step("A rollback to the old kind fails");
    for (name, _) in HELM {
        cluster.helm(&format!("rollback {name} 1")).exits(1).says("MySQL");
    }
    cluster.await_garbage_collection();
    assert_eq!((api.list("MySQLv2").len(), scene.provider.take_ledger()), (6, Vec::new()));
}

fn a_missing_right_changes_nothing(scene: &Scene) {
    step("Credentials that may do anything but read Secrets");
    let cluster = &scene.cluster;
    let groups = cluster.kubectl("api-versions").succeeds().stdout;
    let groups: Vec<_> = groups.lines().filter_map(|version| Some(version.split_once('/')?.0)).collect();
    let rules = json!([{"apiGroups": groups, "resources": ["*"], "verbs": ["*"]}, {"apiGroups": [""], "resources": ["secrets"], "verbs": ["get"]}]);
    cluster.api.create(&json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": "limited"}, "rules": rules}));
    cluster.kubectl("create serviceaccount limited").succeeds();
    cluster
        .kubectl("create clusterrolebinding limited --clusterrole=limited --serviceaccount=default:limited")
        .succeeds();
    let aliases = cluster.api.list("MySQL");
    let report =
        refusal(cluster, &format!("--kubeconfig {}", cluster.kubeconfig_of("default", "limited").display()));
    assert!(
        report["problems"].to_string().contains("may not list secrets and configmaps in all namespaces"),
        "{report:#}"
    );
    assert_eq!(cluster.api.list("MySQL"), aliases);
}

fn an_interrupted_run_is_repeated(scene: &Scene) {
    let cluster = &scene.cluster;
    let crds = "apiGroups: [apiextensions.k8s.io], apiVersions: [v1], resources: [customresourcedefinitions]";
    let last = crds::name("Cluster");
    for (operation, condition, probe) in [
        ("DELETE", "false".to_owned(), format!("delete crd {} --dry-run=server", crds::name("IP"))),
        (
            "UPDATE",
            format!("object.metadata.name != '{last}'"),
            format!("label crd {last} a=b --dry-run=server"),
        ),
    ] {
        step(&format!("`finish` is interrupted at a CRD's {operation}"));
        forbid(cluster, &format!("{{{crds}, operations: [{operation}]}}"), &condition, &probe);
        let said =
            cluster.tool("finish").exits(2).says("an obstacle").says("can be deleted without an annotation");
        if operation == "DELETE" {
            said.says("It deletes the CRDs of MySQL, PostgreSQL");
            cluster.kubectl("delete mysqlv2 private --dry-run=server").exits(1).says("is protected");
        }
        let status = &cluster.tool("status --format json").json()["clusters"][0];
        assert_eq!(
            (&status["stage"], &status["next"]["command"]),
            (&json!("finishing"), &json!("linode-migrate finish"))
        );
        scene.release.try_uninstall("").exits(1).says("run `linode-migrate finish`");
        allow(cluster, &probe);
    }
    cluster.tool("finish").succeeds();
    cluster.tool("status").succeeds().says("finished");
    assert_eq!(scene.provider.take_ledger(), NO_WRITES);
}
