//! One cluster's way through the window, with a backup at each stage.

use std::collections::{BTreeMap, HashMap};
use std::sync::LazyLock;

use harness::proxy::{Fault, Proxy};
use harness::*;
use serde_json::{Value, json};

use super::WAYS;

/// Where a run stops for each group of databases: at that write to that resource.
const STOPS: [(&str, [(&str, usize); 2]); 3] = [
    ("a", [("mysqls", 2), ("mysqlv2s", 1)]),
    ("b", [("secrets", 1), ("mysqls", 2)]),
    ("c", [("mysqls", 3), ("secrets", 1)]),
];
const CHART_KINDS: &str = "serviceaccounts,roles,rolebindings,clusterroles,clusterrolebindings,services,deployments,\
    leases,secrets,configmaps,mutatingwebhookconfigurations,validatingwebhookconfigurations,\
    validatingadmissionpolicies,validatingadmissionpolicybindings";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Stage {
    Ready,
    Upgraded,
    HandingOver,
    Migrated,
    RollingBack,
    Finished,
}

pub struct Backup {
    pub side: Side,
    pub crds: Vec<Value>,
    pub chart: Vec<Value>,
    pub objects: Vec<Value>,
    /// What Git holds.
    pub manifests: Vec<Value>,
    pub databases: BTreeMap<String, Value>,
}

pub static BACKUPS: LazyLock<HashMap<Stage, Backup>> = LazyLock::new(|| {
    let scene = Scene::new("--set replicas=1,migrator.enabled=true");
    let (cluster, api, proxy) = (&scene.cluster, &scene.cluster.api, Proxy::start(&scene.cluster));
    let database = |group| WAYS.map(|(way, ..)| old_database("MySQL", &format!("{group}-{way}")));
    let mut manifests: Vec<_> = ["a", "b", "c", "switched"].into_iter().flat_map(database).collect();
    let others = [estate::manifest("carts"), estate::manifest("logs")];
    cluster.apply("", &estate::list(&[&manifests[..], &others].concat())).succeeds();
    until("all are protected", || api.list("MySQL").iter().all(has_prune_exemptions));
    scene.provider.settle();

    let mut backups = HashMap::new();
    let mut back_up = |stage, side, manifests: &[Value]| backups.insert(stage, take(&scene, side, manifests));
    let run_until_stopped = |command: &str, stop: usize, phases: [&str; 3]| {
        let mut writes = HashMap::<String, usize>::new();
        proxy.set_script(move |call| {
            let path = call.uri.split('?').next().unwrap();
            let count = writes.entry(path.to_owned()).or_default();
            *count += usize::from(call.is_write);
            let stops = STOPS.iter().any(|(group, stops)| {
                let (resource, write) = stops[stop];
                path.contains(&format!("/{resource}/{group}-")) && *count >= write
            });
            if call.is_write && stops { Fault::Refuse(422) } else { Fault::None }
        });
        cluster
            .tool(&format!("{command} --kubeconfig {}", proxy.kubeconfig.display()))
            .exits(1)
            .says("on cue");
        assert_eq!(
            STOPS.map(|(group, _)| handover_phase(&api.get("MySQL", &format!("{group}-{}", WAYS[0].0)))),
            phases
        );
    };
    let switch = |manifests: &mut [Value]| {
        let converted: Vec<_> = manifests.iter().map(|old| yaml(&cluster.convert(old))).collect();
        manifests.clone_from_slice(&converted);
        cluster.apply("", &estate::list(manifests)).succeeds();
        for name in manifests.iter().map(|it| it["metadata"]["name"].as_str().unwrap()) {
            api.until("MySQL", name, "is released", |old| handover_phase(old) == "released");
        }
    };
    let first_switched = STOPS.len() * WAYS.len();

    back_up(Stage::Ready, Side::Before, &manifests);
    scene.switch_to(Side::After);
    back_up(Stage::Upgraded, Side::After, &manifests);
    run_until_stopped("migrate", 0, ["adopting", "confirmed", "confirmed"]);
    back_up(Stage::HandingOver, Side::After, &manifests);
    cluster.tool("migrate").succeeds();
    switch(&mut manifests[first_switched..]);
    back_up(Stage::Migrated, Side::After, &manifests);
    scene.switch_to(Side::Before);
    run_until_stopped("rollback", 1, ["retiring", "retiring", "undoing"]);
    back_up(Stage::RollingBack, Side::Before, &manifests);
    cluster
        .tool("rollback")
        .exits(1)
        .says("18 restored")
        .says(r#"error[left-unmanaged]: MySQLv2 "switched-"#);
    scene.switch_to(Side::After);
    cluster.tool("migrate").succeeds();
    switch(&mut manifests[..first_switched]);
    cluster.tool("finish --ignore-sources --remove-crds=false").succeeds();
    scene.release.uninstall();
    back_up(Stage::Finished, Side::After, &manifests);
    backups
});

fn take(scene: &Scene, side: Side, manifests: &[Value]) -> Backup {
    let (cluster, api) = (&scene.cluster, &scene.cluster.api);
    let ours = "app.kubernetes.io/name=linode-migrate";
    let chart =
        cluster.kubectl(&format!("get {CHART_KINDS} -A -l {ours} -o json --show-managed-fields")).succeeds();
    let mut chart: Vec<Value> = serde_json::from_value(chart.json()["items"].take()).unwrap();
    // The new cluster has another range.
    for service in chart.iter_mut().filter(|it| it["kind"] == "Service") {
        json_patch::merge(&mut service["spec"], &json!({"clusterIP": null, "clusterIPs": null}));
    }
    let typed = |kind: &'static str, api_version: &str| {
        let named = format!("{{apiVersion: {api_version}, kind: {kind}}}");
        api.list(kind).into_iter().map(move |object| merged(object, &named))
    };
    let managed = ["MySQL", "MySQLv2", "Bucket"].into_iter().flat_map(|kind| api.list(kind));
    Backup {
        side,
        crds: typed("CustomResourceDefinition", "apiextensions.k8s.io/v1").collect(),
        chart,
        objects: managed.chain(typed("Secret", "v1")).collect(),
        manifests: manifests.to_vec(),
        databases: scene.provider.cloud().databases.clone(),
    }
}
