//! Clusters that are not simply on the last release before the upgrade.

use harness::estate::manifest;
use harness::*;
use serde_json::{Value, json};

fn named(original: &str, name: &str) -> Value {
    merged(manifest(original), &format!("metadata: {{name: {name}}}"))
}

#[test]
fn a_cluster_upgraded_first_gets_back_what_it_still_knows() {
    let cluster = ControlPlane::start();
    let api = &cluster.api;
    crds::install(&cluster, Side::Before);
    let pairs = [("carts", "MySQLv2", "updates"), ("logs", "Bucket", "region"), ("web", "Instance", "group")];
    for (original, ..) in pairs {
        api.create(&named(original, "in-etcd"));
        cluster.apply("", &named(original, "applied")).succeeds();
        api.create(&named(original, "observed"));
        api.create(&named(original, "gone"));
    }
    api.patch("Bucket", "observed/status", &yaml("status: {atProvider: {region: de-fra-2}}"));
    crds::install(&cluster, Side::After);
    until("the new schemas are served", || {
        pairs.iter().all(|(original, kind, _)| {
            api.get(kind, "gone")["spec"]["forProvider"] != manifest(original)["spec"]["forProvider"]
        })
    });
    // Any write stores the pruned form.
    for (_, kind, _) in pairs {
        for name in ["applied", "observed", "gone"] {
            api.patch(kind, name, &yaml("metadata: {labels: {touched: 'yes'}}"));
        }
    }
    api.patch(
        "MySQLv2",
        "observed/status",
        &yaml(&format!("status: {{atProvider: {{updates: {LIST_WINDOW}}}}}")),
    );
    cluster.tool("plan").says("Webhook: not ready").says("any write without it loses values");
    cluster.tool("migrate --timeout 1s").exits(1).says("its CRD does not take both forms yet");

    let release = RunningChart::install(&cluster, "--set replicas=1");
    let report = release.run_job("--set migrator.format=json").exits(1).json();
    for name in ["in-etcd", "applied", "observed"] {
        assert_eq!(api.get("MySQLv2", name)["spec"]["forProvider"]["updates"], yaml(LIST_WINDOW), "{name}");
        assert_eq!(api.get("Bucket", name)["spec"]["forProvider"]["region"], "de-fra-2", "{name}");
    }
    for name in ["in-etcd", "applied"] {
        assert!(annotation(&api.get("Instance", name), "linode-migrate/kept").contains("frontend"), "{name}");
    }
    assert_blocked(&report, "Bucket", "gone", "not-recoverable", "Set `region`");
    for kind in ["MySQLv2", "Instance"] {
        assert!(
            report_entry(&report, kind, "gone")["findings"].to_string().contains("not-recoverable"),
            "{kind}"
        );
    }
    assert_eq!(provider::decode_error(api, Side::After), None);
    anothers_webhook_is_not_blamed_on_ours(&cluster);
}

fn anothers_webhook_is_not_blamed_on_ours(cluster: &ControlPlane) {
    // It comes before ours, and its Service does not exist.
    let configuration = yaml(
        "{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, metadata: {name: a},
          webhooks: [{name: a.example.org, admissionReviewVersions: [v1], sideEffects: None,
            clientConfig: {service: {namespace: default, name: absent}}, objectSelector: {matchLabels: {locked: 'yes'}},
            rules: [{apiGroups: ['*'], apiVersions: ['*'], resources: [buckets, instances], operations: [UPDATE]}]}]}",
    );
    let lock = yaml("metadata: {labels: {locked: 'yes'}}");
    cluster.api.patch("Bucket", "applied", &lock);
    for name in ["applied", "gone", "in-etcd", "observed"] {
        cluster.api.patch("Instance", name, &lock);
    }
    cluster.api.create(&configuration);
    let plan = eventually("it takes effect", || {
        Some(cluster.tool("plan --kind Instance")).filter(|plan| !plan.stdout.contains("Webhook: ready"))
    });
    assert!(!plan.says("Webhook: unknown").says("a.example.org").stdout.contains("Next: install"));
    cluster.tool("plan --kind Bucket").says("Webhook: ready");
}

#[test]
fn a_provider_without_the_new_kinds_is_upgraded_while_the_migrator_waits() {
    let cluster = ControlPlane::start();
    let api = &cluster.api;
    crds::create_or_replace(
        &cluster,
        crds::affected(Side::Before).filter(|crd| !crd["metadata"]["name"].as_str().unwrap().contains("v2s")),
    );
    let provider = Provider::start(api, Side::Before);
    let scene = Scene {
        release: RunningChart::install(&cluster, "--set replicas=1"),
        provider,
        cluster: cluster.clone(),
    };
    scene.database(&old_database("MySQL", "orders"), "");
    assert_eq!(scene.provider.take_ledger(), ["create orders"]);
    cluster.tool("plan").succeeds().says("2 not installed").says("waits for the provider upgrade");
    cluster.tool("migrate --timeout 1s").exits(1).says("The provider is not upgraded yet");

    let mut waiting =
        Process::spawn(cluster.command(binary()).arg("migrate"), cluster.dir().join("migrate.log"));
    until("the migrator waits", || waiting.log().contains("Waiting"));
    scene.switch_to(Side::After);
    assert_eq!(eventually("the migrator ends", || waiting.exit_code()), 0, "{}", waiting.log());
    scene.ready("MySQLv2", "orders");
    assert_eq!(scene.provider.take_ledger(), [""; 0]);
}

#[test]
fn a_fresh_cluster_takes_old_manifests_and_compositions() {
    let cluster = ControlPlane::start();
    let api = &cluster.api;
    let release = RunningChart::install(&cluster, "--set replicas=1");
    crds::install(&cluster, Side::After);
    let provider = Provider::start(api, Side::After);
    for kind in ["MySQL", "PostgreSQL"] {
        until("a stand-in is served", || api.try_list(kind).is_ok());
    }
    cluster.apply("", &manifest("orders")).succeeds();
    cluster.apply("--server-side", &manifest("billing")).succeeds();
    cluster.kubectl("wait --for=condition=Ready --timeout=2m mysql/orders postgresql/billing").succeeds();
    assert_eq!(api.get("MySQLv2", "orders")["spec"]["forProvider"]["updates"], yaml(LIST_WINDOW));
    assert_eq!(provider.take_ledger().len(), 2);
    cluster
        .apply("", &merged(manifest("orders"), "spec: {forProvider: {lable: x}}"))
        .exits(1)
        .says("unknown field");

    rules_follow_the_clusters_own_crds(&cluster);

    step("Compositions get warnings, and the plan lists them");
    crds::create_or_replace(
        &cluster,
        &["Composition", "CompositionRevision", "XDatabase"].map(crds::schemaless),
    );
    let input = json!({"apiVersion": "pt.fn.crossplane.io/v1beta1", "kind": "Resources", "resources": [
        {"name": "bucket", "base": manifest("logs")}, {"name": "retired", "base": manifest("ancient")},
    ]});
    let spec = json!({"compositeTypeRef": {"apiVersion": "example.org/v1", "kind": "XDatabase"}, "mode": "Pipeline", "pipeline": [{"step": "a", "input": input}]});
    let object = |kind: &str, name: &str, spec: &Value| json!({"apiVersion": crds::api_version(kind), "kind": kind, "metadata": {"name": name}, "spec": spec});
    cluster
        .apply("", &object("Composition", "shop", &spec))
        .succeeds()
        .says("Warning:")
        .says("`region: de-fra-2`")
        .says("no longer offers");
    assert_eq!(api.get("Composition", "shop")["spec"], spec);
    api.create(&object("CompositionRevision", "shop-1", &spec));
    let policy = |policy: &str| json!({"compositionUpdatePolicy": policy, "compositionRevisionRef": {"name": "shop-1"}});
    api.create(&object("XDatabase", "pinned-v1", &policy("Manual")));
    api.create(&object("XDatabase", "pinned-v2", &json!({"crossplane": policy("Manual")})));
    api.create(&object("XDatabase", "following", &policy("Automatic")));
    let plan = cluster
        .tool("plan")
        .succeeds()
        .says(r#"Composition "shop""#)
        .says("pinned-v1")
        .says("pinned-v2")
        .says("pinned to the CompositionRevision shop-1");
    assert!(!plan.stdout.contains("following"));

    step("Finishing removes the stand-ins");
    cluster.kubectl("delete mysql/orders postgresql/billing").succeeds();
    cluster.tool("finish").exits(1).says("It composes old kinds or fields");
    cluster.tool("finish --ignore-sources").succeeds();
    until("the stand-ins are gone", || api.try_list("MySQL").is_err() && api.try_list("PostgreSQL").is_err());
    until("the server leaves them so", || release.logs().contains("no stand-in is installed"));
    assert_eq!(provider.take_ledger(), [""; 0]);
}

fn rules_follow_the_clusters_own_crds(cluster: &ControlPlane) {
    let crd = |kind: &str| {
        crds::affected(Side::After).find(|crd| crd["spec"]["names"]["kind"] == kind).unwrap().clone()
    };
    let fields = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/forProvider/properties";
    let (mut domain, mut database) = (crd("Domain"), crd("MySQLv2"));
    domain.pointer_mut(fields).unwrap()["group"] = json!({"type": "string"});
    database.pointer_mut(fields).unwrap()["updates"]["items"]["properties"]["zone"] =
        json!({"type": "string"});
    crds::create_or_replace(cluster, [&domain, &database]);
    let stored = |object: Value| {
        let path = format!("{}?dryRun=All", url(object["kind"].as_str().unwrap()));
        eventually("the changed CRD is followed", || cluster.api.send("POST", &path, Some(&object)).ok())["spec"]["forProvider"].take()
    };
    assert_eq!(stored(manifest("site"))["group"], "public");
    assert_eq!(stored(mysql_v2_with_window("zoned", "[{zone: UTC}]"))["updates"], json!([{"zone": "UTC"}]));

    // Crossplane writes CRDs again and again: version 1 by Update, version 2 by forced apply.
    let name = crds::name("MySQLv2");
    let bridged = cluster.api.get("CustomResourceDefinition", &name);
    crds::create_or_replace(cluster, [&database]);
    let applied = cluster
        .api
        .send("APPLY", &format!("{}/{name}", url("CustomResourceDefinition")), Some(&database))
        .unwrap();
    assert_eq!(
        (&applied["spec"], &applied["metadata"]["generation"]),
        (&bridged["spec"], &bridged["metadata"]["generation"])
    );
}
