//! What names the old kind, and would silently stop applying.

use harness::*;
use serde_json::{Value, json};

use super::NO_WRITES;

const GROUP: &str = "database.linode.upbound.io";

/// One of each sort. Kyverno and Gatekeeper do not run: their objects are only stored.
fn rules(resources: &str, kinds: &str) -> [Value; 4] {
    let rule =
        format!("{{apiGroups: [{GROUP}], apiVersions: ['*'], resources: {resources}, operations: [DELETE]}}");
    let admission = "apiVersion: admissionregistration.k8s.io/v1";
    [
        format!("{{{admission}, kind: ValidatingAdmissionPolicy, metadata: {{name: policy}}, spec: {{matchConstraints: {{resourceRules: [{rule}]}}, validations: [{{expression: 'true'}}]}}}}"),
        format!("{{{admission}, kind: ValidatingWebhookConfiguration, metadata: {{name: webhook}}, webhooks: [{{name: a.example.org, rules: [{rule}], failurePolicy: Ignore, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {{service: {{name: none, namespace: default}}}}}}]}}"),
        format!("{{apiVersion: kyverno.io/v1, kind: ClusterPolicy, metadata: {{name: kyverno}}, spec: {{rules: [{{match: {{any: [{{resources: {{kinds: {kinds}}}}}]}}}}]}}}}"),
        format!("{{apiVersion: constraints.gatekeeper.sh/v1, kind: RequiredLabel, metadata: {{name: gatekeeper}}, spec: {{match: {{kinds: [{{apiGroups: [{GROUP}], kinds: {kinds}}}]}}}}}}"),
    ]
    .map(|text| yaml(&text))
}

#[test]
fn a_rule_for_the_old_kind_alone_holds_its_handover_back() {
    let scene = Scene::new("--set replicas=1");
    let (cluster, api) = (&scene.cluster, &scene.cluster.api);
    for (group, kind, plural) in [
        ("kyverno.io", "ClusterPolicy", "clusterpolicies"),
        ("constraints.gatekeeper.sh", "RequiredLabel", "requiredlabels"),
    ] {
        let names = json!({"metadata": {"name": format!("{plural}.{group}")}, "spec": {"group": group, "names": {"plural": plural}}});
        crds::create_or_replace(cluster, [&merged(crds::schemaless(kind), &names.to_string())]);
    }
    cluster.apply("", &estate::list(&rules("[mysqls]", "[MySQL]"))).succeeds();
    cluster.kubectl(&format!("create clusterrole team --verb=get --resource=mysqls.{GROUP}")).succeeds();
    for (kind, name) in [("MySQL", "orders"), ("MySQL", "accepted"), ("PostgreSQL", "billing")] {
        api.create(&old_database(kind, name));
    }
    api.as_manager("Terraform")
        .send(
            "APPLY",
            &format!("{}/managed", url("PostgreSQL")),
            Some(&old_database("PostgreSQL", "managed")),
        )
        .unwrap();
    assert_eq!(scene.provider.take_ledger().len(), 4);

    step("Before the upgrade");
    let report = cluster.tool("plan --format json").exits(1).json();
    assert_blocked(&report, "MySQL", "orders", "old-kind-rule", "Add MySQLv2 (mysqlv2s)");
    let status = cluster.tool("status --format json").exits(1).says("needs-decision");
    for name in ["policy", "webhook", "kyverno", "gatekeeper"].map(|name| format!(r#"\"{name}\""#)) {
        assert!(
            report_entry(&report, "MySQL", "orders").to_string().contains(&name)
                && status.stdout.contains(&name),
            "{name}"
        );
    }
    status.says(r#"old-kind-role: ClusterRole \"team\""#);
    let role = report_entry(&report, "ClusterRole", "team");
    assert_eq!((&role["state"], &role["findings"][0]["severity"]), (&json!("current"), &json!("warning")));
    let import =
        format!("terraform import ADDRESS 'apiVersion={GROUP}/v1alpha1,kind=PostgreSQLv2,name=managed'");
    assert!(report_entry(&report, "PostgreSQL", "managed").to_string().contains(&import));

    step("The Job hands over the other kind, and what is accepted");
    scene.switch_to(Side::After);
    scene
        .release
        .run_job("--set accept.old-kind-rule={MySQL/accepted}")
        .exits(1)
        .says("3 forwarding")
        .says("1 blocked");
    assert_eq!(api.find("MySQLv2", "orders"), None);

    cluster.apply("", &estate::list(&rules("[mysqls, mysqlv2s]", "[MySQL, MySQLv2]"))).succeeds();
    cluster.tool("migrate").succeeds().says("4 forwarding");
    assert_eq!(scene.provider.take_ledger(), NO_WRITES);
}
