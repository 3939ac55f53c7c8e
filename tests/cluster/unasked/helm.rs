//! Client-side Helm sends nothing when it adopts a successor, and we send nothing for it.

use std::fs;
use std::io::Write;

use harness::source::{Apply, IS_HELM_3};
use harness::*;
use k8s_openapi::ByteString;
use serde_json::{Value, json};

use super::{NO_WRITES, await_rest, switched};

const REFUSAL: &str = "changes spec.forProvider.type together with the kind";
const RESIZE: &str = "spec: {forProvider: {type: g6-standard-2}}";

fn manifest(name: &str) -> Value {
    let own = match name {
        "unset" => "metadata: {annotations: {crossplane.io/external-name: ''}}",
        "trimmed" => "spec: {initProvider: {label: trimmed}}",
        "emptied" => "spec: {forProvider: {allowList: [192.0.2.1/32]}}",
        _ => "{}",
    };
    merged(old_database("MySQL", name), own)
}

/// Installs or upgrades a release with this one template. The release `in-map` keeps its records in `ConfigMap`s.
fn release(cluster: &ControlPlane, name: &str, template: &str) -> Output {
    let chart = cluster.dir().join(name);
    fs::create_dir_all(chart.join("templates")).unwrap();
    fs::write(chart.join("Chart.yaml"), format!("{{apiVersion: v2, name: {name}, version: 1.0.0}}")).unwrap();
    fs::write(chart.join("templates/database.yaml"), template).unwrap();
    let mut helm = cluster.command(program("helm"));
    helm.env("HELM_DRIVER", if name == "in-map" { "configmap" } else { "secret" });
    helm.args(["upgrade", "--install", name]).arg(chart).args((!*IS_HELM_3).then_some("--server-side=false"));
    Output::from(helm.output().unwrap()).printed()
}

fn template(name: &str, manifest: &Value) -> String {
    let text = serde_saphyr::to_string(manifest).unwrap();
    match name {
        "listed" => serde_saphyr::to_string(&estate::list(std::slice::from_ref(manifest))).unwrap(),
        "repeated" => text.replace("    region:", "    region: overridden\n    region:"),
        _ => text,
    }
}

/// A record of a release in `default`, as anyone can write it.
fn record(release: &str, version: u32, status: &str, manifest: &Value) -> Value {
    let content = json!({"name": release, "namespace": "default", "version": version, "manifest": manifest.to_string()});
    let mut packed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packed.write_all(content.to_string().as_bytes()).unwrap();
    let encoded = json!(ByteString(packed.finish().unwrap()));
    json!({
        "apiVersion": "v1", "kind": "Secret", "type": "helm.sh/release.v1",
        "metadata": {"name": format!("sh.helm.release.v1.{release}.v{version}"), "labels": {"owner": "helm", "name": release, "status": status}},
        "stringData": {"release": encoded},
    })
}

#[test]
fn a_value_that_changes_with_the_kind_is_refused_or_named() {
    let scene = Scene::new("--set replicas=1");
    let (cluster, api) = (&scene.cluster, &scene.cluster.api);
    let names = [
        "unset", "patched", "trimmed", "emptied", "paused", "in-map", "listed", "repeated", "unseen",
        "forged",
    ];
    let deliver = |name: &str, manifest: &Value| release(cluster, name, &template(name, manifest));
    for name in names {
        deliver(name, &manifest(name)).succeeds();
    }
    api.as_manager("helm-controller").create(&delivered_by_flux(manifest("flux")));
    assert_eq!(scene.provider.take_ledger().len(), names.len() + 1);
    // Mutation skips this field manager, so the edit is as unknown to us as one from before the install.
    api.as_manager("linode-migrate").patch("MySQL", "trimmed", &yaml("spec: {initProvider: null}"));
    api.as_manager("linode-migrate").patch("MySQL", "emptied", &yaml("spec: {forProvider: {allowList: []}}"));
    eventually("the list is emptied", || (!scene.provider.take_ledger().is_empty()).then_some(()));
    scene.switch_to(Side::After);
    cluster.tool("migrate").succeeds();

    step(
        "A plain switch changes nothing, with an empty external name, or a value patched or removed by hand",
    );
    cluster
        .kubectl(r#"patch mysql patched --type=merge -p {"spec":{"forProvider":{"type":"g6-standard-8"}}}"#)
        .succeeds();
    await_rest(&scene, "patched");
    assert_eq!(scene.provider.take_ledger(), [r#"change patched type to "g6-standard-8""#]);
    for name in ["unset", "patched", "trimmed", "emptied"] {
        deliver(name, &switched(&manifest(name))).succeeds();
        cluster.helm(&format!("rollback {name}")).succeeds();
        await_rest(&scene, name);
        deliver(name, &switched(&manifest(name))).succeeds();
    }
    assert_eq!(scene.provider.take_ledger(), NO_WRITES);

    step("A value with the kind is refused, wherever and however the record holds it");
    for name in ["in-map", "listed", "repeated"] {
        let resized = merged(switched(&manifest(name)), RESIZE);
        deliver(name, &resized).denied(REFUSAL).says("Switch the kind first");
        assert_eq!(
            (handover_phase(&api.get("MySQL", name)), scene.provider.take_ledger()),
            ("forwarding".to_owned(), Vec::new())
        );
        deliver(name, &switched(&manifest(name))).succeeds();
        deliver(name, &resized).succeeds();
        assert_eq!(scene.provider.take_ledger(), [format!(r#"change {name} type to "g6-standard-2""#)]);
    }

    step("A chart cannot pause the old kind until the successor is paused");
    let paused = merged(manifest("paused"), "metadata: {annotations: {crossplane.io/paused: 'true'}}");
    let refusal = deliver("paused", &paused).denied("client-side Helm cannot pause it");
    cluster.paste(refusal.stderr.split('`').nth(1).unwrap()).succeeds();
    deliver("paused", &paused).succeeds();

    a_forged_record_changes_nothing(&scene);
    flux_is_a_source(&scene);
    a_hung_server_holds_no_release_up(&scene);
}

fn a_forged_record_changes_nothing(scene: &Scene) {
    step("Someone who may only write Secrets forges a record");
    let cluster = &scene.cluster;
    cluster.kubectl("create role secrets --verb=* --resource=secrets").succeeds();
    cluster.kubectl("create rolebinding secrets --role=secrets --user=intern").succeeds();
    let before = cluster.api.get("MySQLv2", "forged");
    let wish = merged(
        merged(switched(&manifest("forged")), RESIZE),
        "spec: {writeConnectionSecretToRef: {name: interns}}",
    );
    let write =
        |verb: &str, record: Value| cluster.kubectl_with(&format!("{verb} -f - --as intern"), &record);
    until("the role is in force", || cluster.kubectl("auth can-i create secrets --as intern").code == 0);
    let refusal =
        write("create", record("forged", 2, "pending-upgrade", &wish)).denied("together with the kind");
    assert!(!refusal.stderr.contains("g6-nanode-1"), "{}", refusal.stderr);
    write("replace", record("forged", 1, "deployed", &wish)).succeeds();
    cluster.tool("migrate").succeeds();
    assert_eq!(scene.provider.take_ledger(), NO_WRITES);
    assert_eq!(cluster.api.get("MySQLv2", "forged"), before);
    assert_eq!(cluster.api.find("Secret", "interns"), None);
}

fn delivered_by_flux(manifest: Value) -> Value {
    let labels = "{helm.toolkit.fluxcd.io/name: flux, helm.toolkit.fluxcd.io/namespace: default}";
    let annotations = "{meta.helm.sh/release-name: flux, meta.helm.sh/release-namespace: default}";
    merged(manifest, &format!("metadata: {{labels: {labels}, annotations: {annotations}}}"))
}

fn flux_is_a_source(scene: &Scene) {
    step("Flux's helm-controller, replayed: it keeps its records in another namespace");
    let (cluster, api) = (&scene.cluster, &scene.cluster.api);
    let resized = merged(switched(&manifest("flux")), RESIZE);
    cluster
        .kubectl_with("create -f - -n kube-system", &record("flux", 2, "pending-upgrade", &resized))
        .denied(REFUSAL);
    api.as_manager("helm-controller").patch("MySQLv2", "flux", &delivered_by_flux(yaml(RESIZE)));
    api.until("MySQL", "flux", "is released", |alias| handover_phase(alias) == "released");
    assert_eq!(scene.provider.take_ledger(), [r#"change flux type to "g6-standard-2""#]);

    step("Its drift detection would bring our webhooks back");
    let labels =
        "metadata: {labels: {helm.toolkit.fluxcd.io/name: ours, helm.toolkit.fluxcd.io/namespace: default}}";
    api.as_manager("helm-controller").patch("MutatingWebhookConfiguration", "linode-migrate", &yaml(labels));
    let app = "{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, metadata: {name: ours}, spec: {driftDetection: {mode: enabled}}}";
    syncs::store_app(cluster, &yaml(app));
    cluster.tool("finish --dry-run").exits(1).says(r#"HelmRelease "default/ours" delivers our chart"#);
}

fn a_hung_server_holds_no_release_up(scene: &Scene) {
    step("Only one request of an upgrade reaches us, and waits 2 s at most");
    let (cluster, api) = (&scene.cluster, &scene.cluster.api);
    let webhooks = ["Mutating", "Validating"]
        .map(|kind| api.get(&format!("{kind}WebhookConfiguration"), "linode-migrate"));
    let webhooks = webhooks.iter().flat_map(|configuration| configuration["webhooks"].as_array().unwrap());
    let on_secrets: Vec<_> =
        webhooks.filter(|webhook| webhook["rules"].to_string().contains("secrets")).collect();
    let [webhook] = on_secrets[..] else { panic!("{on_secrets:#?}") };
    assert_eq!(
        json!([
            webhook["timeoutSeconds"],
            webhook["failurePolicy"],
            webhook["rules"][0]["operations"],
            webhook["objectSelector"]
        ]),
        json!([2, "Ignore", ["CREATE"], {"matchLabels": {"owner": "helm", "status": "pending-upgrade"}}])
    );
    let signal = |name| scene.release.pods.lock().unwrap()[0].process.signal(name);
    signal("STOP");
    for _ in ["install", "upgrade"] {
        Apply::ClientSide.upgrade(cluster, "unrelated", None).succeeds();
    }

    step("So a release can get past us. Each command then names the value that did not land");
    release(cluster, "unseen", &template("unseen", &merged(switched(&manifest("unseen")), RESIZE)))
        .succeeds();
    signal("CONT");
    assert_eq!(scene.provider.take_ledger(), NO_WRITES);
    for command in ["plan", "status", "finish"] {
        let said = cluster.tool(&format!("{command} --format json")).says("unapplied-value");
        said.says("Helm release default/unseen set spec.forProvider.type to g6-standard-2");
    }
    let report = cluster.tool("plan --format json").json();
    let fix = report_entry(&report, "MySQLv2", "unseen")["findings"][0]["fix"].as_str().unwrap();
    cluster.paste(fix.split('`').nth(1).unwrap()).succeeds();
    assert_eq!(scene.provider.take_ledger(), [r#"change unseen type to "g6-standard-2""#]);
    assert!(!cluster.tool("plan --format json").stdout.contains("unapplied-value"));
}
