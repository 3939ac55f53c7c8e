//! What went wrong beside the real Argo CD and Flux, replayed by their requests.

use std::process::Command;

use harness::composite::{Composites, Mode, referenced_names};
use harness::source::GitOps;
use harness::syncs::{Sync, argo_cd_sees_drift, is_tracked, store_app};
use harness::*;
use serde_json::{Value, json};

const ID: &str = "crossplane.io/external-name";
const ONE_POD: &str = "--set replicas=1,drain=0s";

fn old(name: &str) -> Value {
    old_database("MySQL", name)
}

fn new(name: &str) -> Value {
    mysql_v2_with_window(name, "null")
}

/// Returns the UID of the database's Secret.
fn deliver(scene: &Scene, sync: Sync, manifest: &Value) -> Value {
    let name = manifest["metadata"]["name"].as_str().unwrap();
    sync.run(&scene.cluster, manifest).unwrap();
    scene.ready("MySQL", name);
    assert_eq!(scene.provider.take_ledger(), [format!("create {name}")]);
    secret(scene, name)
}

fn secret(scene: &Scene, name: &str) -> Value {
    scene.cluster.api.get("Secret", name)["metadata"]["uid"].take()
}

/// As the tool's retries do.
fn sync_until_done(scene: &Scene, sync: Sync, manifest: &Value) {
    let name = manifest["metadata"]["name"].as_str().unwrap();
    let other = if manifest["kind"] == "MySQL" { "MySQLv2" } else { "MySQL" };
    until("the sync succeeds, and leaves nothing to prune", || {
        sync.run(&scene.cluster, manifest).is_ok()
            && !scene.cluster.api.find(other, name).is_some_and(|it| is_tracked(&it))
    });
}

fn application(name: &str, resources: &[Value]) -> Value {
    let resource = |it: &Value| {
        let group = it["apiVersion"].as_str().unwrap().split('/').next();
        json!({"group": group, "kind": it["kind"], "name": it["metadata"]["name"], "status": "Synced", "syncWave": it["wave"]})
    };
    json!({
        "apiVersion": "argoproj.io/v1alpha1", "kind": "Application", "metadata": {"name": name},
        "spec": {"syncPolicy": {"automated": {"prune": true, "selfHeal": true}}},
        "status": {"resources": resources.iter().map(resource).collect::<Value>()},
    })
}

fn kustomization(name: &str, ids: &[&str]) -> Value {
    json!({
        "apiVersion": "kustomize.toolkit.fluxcd.io/v1", "kind": "Kustomization", "metadata": {"name": name},
        "status": {"inventory": {"entries": ids.iter().map(|id| json!({"id": id})).collect::<Value>()}},
    })
}

#[test]
fn an_early_switch_under_argo_cd_waits_and_completes_after_migrate() {
    let scene = Scene::new(ONE_POD);
    let (cluster, api) = (&scene.cluster, &scene.cluster.api);
    cluster.start_garbage_collector();
    let uid = deliver(&scene, Sync::ArgoCd, &old("shop"));
    let waits = || {
        // The prune is skipped or refused, depending on whether the prune exemption is there yet.
        let error = Sync::ArgoCd.run(cluster, &new("shop")).unwrap_err();
        assert!(
            error.contains("would create a second database") || error.contains("is protected"),
            "{error}"
        );
        cluster.await_garbage_collection();
        assert!(api.get("MySQL", "shop")["metadata"]["deletionTimestamp"].is_null());
    };
    waits();
    scene.switch_to(Side::After);
    waits();
    cluster.tool("migrate").succeeds();
    sync_until_done(&scene, Sync::ArgoCd, &new("shop"));
    assert_eq!((secret(&scene, "shop"), scene.provider.take_ledger()), (uid, vec![]));
}

#[test]
fn recover_keeps_the_id_and_brings_the_secret_back_while_a_tool_is_syncing() {
    let scene = Scene::new(ONE_POD);
    let (cluster, api) = (&scene.cluster, &scene.cluster.api);
    let composites = Composites::start(cluster);
    cluster.start_garbage_collector();
    for name in ["switched", "reverted", "resized"] {
        deliver(&scene, Sync::ArgoCd, &old(name));
    }
    let resource = json!({"name": "database", "base": merged(old("composed"), "metadata: null")});
    let composite = yaml(
        "{apiVersion: example.org/v1, kind: XDatabase, metadata: {name: x}, spec: {compositionRef: {name: x}}}",
    );
    cluster
        .apply(
            "",
            &estate::list(&[
                composite::composition("x", "XDatabase", Mode::Pipeline, &[resource]),
                composite,
            ]),
        )
        .succeeds();
    let composed =
        eventually("it has composed", || referenced_names(&api.get("XDatabase", "x"), "MySQL").pop());
    scene.ready("MySQL", &composed);
    assert_eq!(scene.provider.take_ledger(), ["create composed"]);
    cluster.tool("recover").exits(1).says("The provider is not upgraded");

    scene.switch_to(Side::After);
    scene.provider.cloud().database_with_label("resized")["type"] = "g6-standard-2".into();
    let names = ["switched", "reverted", "resized", &composed];
    let ids = names.map(|name| annotation(&api.get("MySQL", name), ID).to_owned());
    cluster.kubectl(&format!("annotate mysql --all {ALLOW_DELETION}")).succeeds();
    cluster.kubectl("delete mysql --all --cascade=foreground --wait=false").succeeds().says("recover");
    until("the Secrets have gone", || api.list("Secret").is_empty());
    cluster.tool("recover --dry-run").succeeds().says("4 pending");

    std::thread::scope(|scope| {
        let run = scope.spawn(|| cluster.tool("recover --format json").exits(1).json());
        while !run.is_finished() {
            drop(Sync::Flux.apply(cluster, &new("switched")));
            std::thread::sleep(std::time::Duration::from_millis(50));
        }
        assert_blocked(&run.join().unwrap(), "MySQL", "resized", "spec-differs", "g6-standard-2");
    });
    api.patch("MySQL", "resized", &yaml("spec: {forProvider: {type: g6-standard-2}}"));
    cluster.tool("recover --kind MySQL --name resized").succeeds();
    sync_until_done(&scene, Sync::ArgoCd, &new("switched"));
    sync_until_done(&scene, Sync::ArgoCd, &old("reverted"));
    api.until("MySQL", "reverted", "is an alias", |it| handover_phase(it) == "forwarding");
    composites.await_success("x");
    assert_eq!(referenced_names(&api.get("XDatabase", "x"), "MySQL"), [composed.as_str()]);
    for (name, id) in names.into_iter().zip(ids) {
        let successor = api.until("MySQLv2", name, "is protected", has_prune_exemptions);
        assert_eq!((annotation(&successor, ID), annotation(&successor, "crossplane.io/paused")), (&*id, ""));
    }
    assert_eq!((api.list("Secret").len(), scene.provider.take_ledger()), (4, vec![]));
}

#[test]
fn a_revert_keeps_the_database_and_its_edits_where_git_has_options_of_its_own() {
    const OWN: &str = "metadata: {annotations: {argocd.argoproj.io/sync-options: Validate=false, kustomize.toolkit.fluxcd.io/prune: enabled}}";
    let scene = Scene::new(ONE_POD);
    let (cluster, api) = (&scene.cluster, &scene.cluster.api);
    let apps = [("argo", Sync::ArgoCdPruningLast), ("flux", Sync::Flux)];
    cluster.start_garbage_collector();
    let uids = apps.map(|(name, sync)| deliver(&scene, sync, &merged(old(name), OWN)));
    scene.switch_to(Side::After);
    cluster.tool("migrate").succeeds();
    for (name, sync) in apps {
        sync_until_done(&scene, sync, &merged(new(name), OWN));
    }
    let error = Sync::ArgoCd.run(cluster, &merged(old("argo"), OWN)).unwrap_err();
    assert!(error.contains("is protected"), "{error}");
    for (name, sync) in apps {
        sync_until_done(&scene, sync, &merged(old(name), OWN));
        sync.run(cluster, &merged(merged(old(name), OWN), "spec: {forProvider: {clusterSize: 3}}")).unwrap();
        api.until("MySQLv2", name, "has the edit", |it| it["spec"]["forProvider"]["clusterSize"] == 3);
        assert_eq!(scene.provider.take_ledger(), [format!("change {name} clusterSize to 3")]);
    }
    assert_eq!(apps.map(|(name, _)| secret(&scene, name)), uids);
}

#[test]
fn a_replace_keeps_the_external_name_or_is_refused() {
    let scene = Scene::new(ONE_POD);
    let (cluster, api) = (&scene.cluster, &scene.cluster.api);
    deliver(&scene, Sync::ArgoCdReplacing, &old("shop"));
    let id = annotation(&api.get("MySQL", "shop"), ID).to_owned();
    let replace = |manifest: Value| {
        let kind = manifest["kind"].as_str().unwrap();
        eventually("no other write is in the way", || match Sync::ArgoCdReplacing.apply(cluster, &manifest) {
            Err(error) if error.contains("has been modified") => None,
            outcome => Some(outcome),
        })
        .map(|()| assert_eq!(annotation(&api.get(kind, "shop"), ID), id))
    };
    api.until("MySQL", "shop", "is protected", has_prune_exemptions);
    replace(old("shop")).unwrap();
    scene.switch_to(Side::After);
    cluster.tool("migrate").succeeds();
    replace(old("shop")).unwrap();
    replace(new("shop")).unwrap();
    api.until("MySQL", "shop", "is released", |it| handover_phase(it) == "released");
    scene.release.kill_all();
    let error = replace(new("shop")).unwrap_err();
    assert!(error.contains("failed calling webhook"), "{error}");
    assert_eq!(scene.provider.take_ledger(), [""; 0]);
}

#[test]
fn plan_and_status_name_the_apps_that_will_drift_or_be_held_up() {
    let cluster = ControlPlane::start();
    crds::install(&cluster, Side::Before);
    let named = |manifest, name: &str| merged(manifest, &format!("metadata: {{name: {name}}}"));
    let own_options = "metadata: {annotations: {argocd.argoproj.io/sync-options: Validate=false}}";
    let shop = [
        mysql_v2_with_window("shop", MAP_WINDOW),
        named(estate::manifest("web"), "shop"),
        merged(old("shop"), own_options),
    ];
    for manifest in &shop {
        Sync::ArgoCd.apply(&cluster, manifest).unwrap();
    }
    Sync::Flux.apply(&cluster, &named(estate::manifest("web"), "blog")).unwrap();
    let findings = |kind, name| {
        let plan = cluster.tool("plan --format json").json();
        let findings = report_entry(&plan, kind, name)["findings"].as_array().unwrap().iter();
        findings.map(Value::to_string).collect::<Vec<_>>().join("\n")
    };
    let expect = |findings: String, parts: &[&str]| {
        assert!(parts.iter().all(|it| findings.contains(it)), "{findings}");
    };
    expect(findings("Application", "shop"), &["app-drifts", "cannot be read here"]);

    let later = merged(estate::manifest("site"), "wave: 1");
    let app = application("shop", &[&shop[..], &[later]].concat());
    store_app(&cluster, &app);
    store_app(
        &cluster,
        &kustomization("blog", &["_blog_instance.linode.upbound.io_Instance", "default_blog__ConfigMap"]),
    );
    let cures = ["ServerSideDiff=true,IncludeMutationWebhook=true", "limit: -1", "PruneLast=true"];
    expect(
        findings("Application", "shop"),
        &[&cures[..], &["never reaches the 1 object(s) of later waves"]].concat(),
    );
    expect(
        findings("Kustomization", "default/blog"),
        &["blocks-sync", "the whole Kustomization of 2 object(s)"],
    );
    expect(
        cluster.tool("status --format json").stdout,
        &[&cures[..], &[r#"app-drifts: Application \"shop\""#]].concat(),
    );

    let settings = json!({
        "metadata": {"annotations": {"argocd.argoproj.io/compare-options": cures[0]}},
        "spec": {"syncPolicy": {"retry": {"limit": -1, "refresh": true}, "syncOptions": [cures[2]]}},
    });
    store_app(&cluster, &merged(app, &settings.to_string()));
    let left = findings("Application", "shop");
    assert!(left.lines().count() == 1 && left.contains("none of its 4 object(s) is synced"), "{left}");
}

#[test]
fn finish_tells_a_converted_source_from_an_unconverted_one() {
    let scene = Scene::new(&format!("{ONE_POD},removedFields=convert"));
    let (cluster, api) = (&scene.cluster, &scene.cluster.api);
    let of_flux =
        [mysql_v2_with_window("carts", MAP_WINDOW), estate::manifest("web"), estate::manifest("reader")];
    let of_argo = [mysql_v2_with_window("search", MAP_WINDOW), estate::manifest("site")];
    for manifest in of_flux.iter().chain([&estate::manifest("logs")]) {
        Sync::Flux.apply(cluster, manifest).unwrap();
    }
    for manifest in &of_argo {
        Sync::ArgoCd.apply(cluster, manifest).unwrap();
    }
    scene.provider.settle();
    scene.switch_to(Side::After);
    cluster.tool("migrate").succeeds();
    let blocked = |args: &str| {
        let report = cluster.tool(&format!("finish --dry-run --format json {args}")).json();
        let entries = report["objects"].as_array().unwrap().iter().filter(|it| it["state"] == "blocked");
        entries.map(|it| it["name"].as_str().unwrap().to_owned()).collect::<Vec<_>>()
    };
    for manifest in &of_flux {
        Sync::Flux.apply(cluster, manifest).unwrap();
    }
    assert!(!of_argo.iter().any(|manifest| argo_cd_sees_drift(api, manifest)));
    assert_eq!(blocked(""), ["logs", "site", "web", "reader", "carts", "search"]);

    step("Git is converted, which changes nothing that is stored");
    for manifest in of_flux.map(|it| yaml(&cluster.convert(&it))) {
        Sync::Flux.apply(cluster, &manifest).unwrap();
    }
    for manifest in of_argo.map(|it| yaml(&cluster.convert(&it))) {
        assert!(argo_cd_sees_drift(api, &manifest), "{manifest}");
        Sync::ArgoCd.apply(cluster, &manifest).unwrap();
        assert!(!argo_cd_sees_drift(api, &manifest), "{manifest}");
    }
    assert_eq!(blocked(""), ["logs"]);
    assert_eq!(blocked("--ignore-source-of Instance/logs"), ["logs"]);
    cluster.tool("finish --ignore-source-of logs").exits(2).says("write KIND/NAME");
    cluster.tool("finish --ignore-source-of Bucket/logs").succeeds();
    assert!(
        estate::snapshot(api).values().all(|it| annotation(it, "linode-migrate/changed-form").is_empty())
    );
}

#[test]
fn finish_leaves_an_alias_that_an_app_declares_and_webhooks_that_an_app_would_put_back() {
    let scene = Scene::new(ONE_POD);
    let (cluster, api) = (&scene.cluster, &scene.cluster.api);
    deliver(&scene, Sync::ArgoCd, &old("shop"));
    scene.switch_to(Side::After);
    cluster.tool("migrate").succeeds();
    // Git has both kinds.
    Sync::ArgoCd.apply(cluster, &new("shop")).unwrap();
    store_app(cluster, &application("shop", &[old("shop"), new("shop")]));
    api.until("MySQL", "shop", "is released", |it| handover_phase(it) == "released");
    let report = cluster.tool("finish --ignore-sources --format json").exits(1).json();
    assert_blocked(&report, "Application", "shop", "alias-declared", "take the manifest out");
    store_app(cluster, &application("shop", &[new("shop")]));

    // The real Argo CD counts this among the chart's objects, and a prune of it is refused.
    let window = format!("/api/v1/namespaces/{NAMESPACE}/configmaps/linode-migrate-window");
    assert!(
        GitOps::ArgoCd.is_exempt_from_pruning(&eventually("the window is open", || api
            .send("GET", &window, None)
            .ok()))
    );

    let id = "ours:admissionregistration.k8s.io/MutatingWebhookConfiguration:default/linode-migrate";
    let tracked = json!({"metadata": {"annotations": {"argocd.argoproj.io/tracking-id": id}}});
    let ours = application("ours", &[api.patch("MutatingWebhookConfiguration", "linode-migrate", &tracked)]);
    store_app(cluster, &ours);
    cluster.tool("finish").exits(1).says(r#"Application "ours" delivers our chart"#);
    api.get("MySQL", "shop");
    store_app(cluster, &merged(ours, "spec: {syncPolicy: {automated: {enabled: false}}}"));
    cluster.tool("finish").succeeds();
    until("the old kind is gone", || api.try_list("MySQL").is_err_and(|failure| failure.is_not_found()));
}

#[test]
fn a_new_run_id_changes_something_that_argo_cd_compares() {
    let compared = |run: &str| {
        let values = format!("migrator.enabled=true,migrator.hook=argocd,migrator.runId={run}");
        let rendered =
            Command::new(program("helm")).args(["template", "ours", CHART, "--set", &values]).output();
        let mut objects: Vec<Value> =
            serde_saphyr::from_multiple(&Output::from(rendered.unwrap()).succeeds().stdout).unwrap();
        objects.retain(|it| annotation(it, "argocd.argoproj.io/hook").is_empty());
        objects
    };
    assert!(compared("one") == compared("one") && compared("one") != compared("two"));
}
