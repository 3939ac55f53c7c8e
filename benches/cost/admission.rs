//! Single writes, taking turns between control planes that differ only in their admission.

use std::sync::Arc;

use harness::{
    ControlPlane, LIST_WINDOW, MAP_WINDOW, RunningChart, Side, crds, mysql_v2_with_window, until, url,
};
use serde_json::{Value, json};

use crate::gauges::{Metrics, percentile, seconds};
use crate::load::{cluster_on, install, settle};
use crate::table::Table;

const ROUNDS: usize = 1500;
const WARM_UP: usize = 100;

const POLICY: &str = r#"
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicy
metadata: {name: updates}
spec:
  reinvocationPolicy: Never
  matchConstraints:
    resourceRules:
      - {apiGroups: [database.linode.upbound.io], apiVersions: ["*"], resources: [mysqlv2s], operations: [CREATE]}
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          [object.spec.forProvider.updates].map(u, JSONPatch{op: "replace", path: "/spec/forProvider/updates", value: [{
            "dayOfWeek": dyn(int(u.day_of_week)), "duration": dyn(int(u.duration)),
            "frequency": dyn(u.frequency), "hourOfDay": dyn(int(u.hour_of_day))}]})
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicyBinding
metadata: {name: updates}
spec: {policyName: updates}
"#;

/// A control plane that converts inside the API server, on the CRD as `bridged` has it.
fn with_policy(bridged: &ControlPlane) -> Arc<ControlPlane> {
    let cluster = ControlPlane::start_with(&[
        "--feature-gates=MutatingAdmissionPolicy=true",
        "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
    ]);
    let mut crd = bridged.api.get("CustomResourceDefinition", &crds::name("MySQLv2"));
    crd["metadata"] = json!({"name": crds::name("MySQLv2")});
    crds::create_or_replace(&cluster, [&crd]);
    cluster.apply("", POLICY).succeeds();
    cluster
}

/// The p50 and p99 in milliseconds of each variant of a write.
fn compare<const N: usize>(write: impl Fn(usize, usize)) -> [(f64, f64); N] {
    let mut samples = [(); N].map(|()| Vec::new());
    for round in 0..WARM_UP + ROUNDS {
        for variant in (0..N).map(|turn| (turn + round) % N) {
            samples[variant].push(seconds(|| write(variant, round)) * 1000.0);
        }
    }
    samples
        .map(|mut samples| (percentile(&mut samples[WARM_UP..], 50), percentile(&mut samples[WARM_UP..], 99)))
}

/// The seconds spent so far on mutation: in the API server's plugin, in its calls to us, and in our handler.
fn mutation_seconds(cluster: &ControlPlane, release: &RunningChart) -> [f64; 3] {
    let api_server = Metrics::of_api_server(cluster);
    [
        api_server.sum(
            "apiserver_admission_controller_admission_duration_seconds_sum",
            &["MutatingAdmissionWebhook"],
        ),
        api_server.sum("apiserver_admission_webhook_admission_duration_seconds_sum", &["admit"]),
        Metrics::of_pod(release).sum("linode_migrate_review_duration_seconds_sum", &["mutate"]),
    ]
}

pub fn creates(table: &mut Table) {
    let [plain, mutating, both] = [(); 3].map(|()| cluster_on(Side::After));
    let releases = [install(&mutating), install(&both)];
    mutating.api.delete("ValidatingWebhookConfiguration", "linode-migrate");
    let policy = with_policy(&both);

    let (list, map, path) = (
        mysql_v2_with_window("a", LIST_WINDOW),
        mysql_v2_with_window("a", MAP_WINDOW),
        format!("{}?dryRun=All", url("MySQLv2")),
    );
    let variants = [(&plain, &list), (&mutating, &map), (&both, &map), (&policy, &map)];
    let converts = |(cluster, object): (&Arc<ControlPlane>, &Value)| {
        cluster
            .api
            .send("POST", &path, Some(object))
            .is_ok_and(|created| created["spec"]["forProvider"]["updates"].is_array())
    };
    until("every variant converts", || variants.into_iter().all(converts));
    settle(&[&plain, &mutating, &both, &policy]);
    let before = mutation_seconds(&mutating, &releases[0]);
    let [baseline, measured @ ..] = compare::<4>(|variant, _| assert!(converts(variants[variant])));
    let after = mutation_seconds(&mutating, &releases[0]);
    for (name, (p50, p99)) in
        ["mutation only", "mutation and validation", "MutatingAdmissionPolicy"].iter().zip(measured)
    {
        table.compare(&format!("Create of a map, {name}, p50"), p50, baseline.0, "ms");
        table.compare(&format!("Create of a map, {name}, p99"), p99, baseline.1, "ms");
    }
    let [plugin, call, handler] =
        [0, 1, 2].map(|at| (after[at] - before[at]) * 1000.0 / (WARM_UP + ROUNDS) as f64);
    let work = "Create of a map, mutation only";
    table.share(work, "API server: matching and copying", plugin - call);
    table.share(work, "API server and network: encoding, HTTPS, patching", call - handler);
    table.share(work, "our handler", handler);
}

/// A control plane that has our webhooks with the condition `false`: the least that any condition costs.
fn with_idle_conditions(installed: &ControlPlane) -> Arc<ControlPlane> {
    let cluster = cluster_on(Side::After);
    for kind in ["MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"] {
        let mut configuration = installed.api.get(kind, "linode-migrate");
        configuration["metadata"] = json!({"name": "idle"});
        for webhook in configuration["webhooks"].as_array_mut().unwrap() {
            webhook["matchConditions"] = json!([{"name": "never", "expression": "false"}]);
        }
        cluster.api.create(&configuration);
    }
    cluster
}

pub fn edits(table: &mut Table) {
    let (plain, installed) = (cluster_on(Side::After), cluster_on(Side::After));
    let release = install(&installed);
    let idle = with_idle_conditions(&installed);
    let clusters = [&*plain, &*installed, &*idle];
    for cluster in clusters {
        cluster.api.create(&mysql_v2_with_window("a", LIST_WINDOW));
    }
    // The controller's second sweep probes the webhook once.
    std::thread::sleep(std::time::Duration::from_secs(12));
    let reviews = || Metrics::of_pod(&release).sum("linode_migrate_reviews_total", &[]);
    let before = reviews();
    for (work, name, at) in [
        ("Label edit", "a", ["metadata", "labels", "edit"]),
        ("Status write", "a/status", ["status", "atProvider", "status"]),
    ] {
        let edit = |round: usize| json!({at[0]: {at[1]: {at[2]: round.to_string()}}});
        let [baseline, measured, least] =
            compare(|variant, round| drop(clusters[variant].api.patch("MySQLv2", name, &edit(round))));
        table.compare(&format!("{work} of a migrated object, p50"), measured.0, baseline.0, "ms");
        table.compare(&format!("{work}, conditions `false` and no server, p50"), least.0, baseline.0, "ms");
    }
    assert!(reviews() - before < 1.0, "these writes must not reach the webhook");
}
