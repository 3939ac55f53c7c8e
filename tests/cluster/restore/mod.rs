//! A new cluster from a backup: every UID is new, status is gone, and the objects return in any order.

mod backups;

use harness::*;
use serde_json::{Value, json};

use self::backups::{BACKUPS, Backup, Stage};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Tool {
    /// Creates each object without its owners, and with its `managedFields`.
    Velero,
    /// `kubectl apply` of what `kubectl get` printed: the owners are stale, and the backup is the last manifest.
    Kubectl,
}

/// Each database returns by one of these ways, which ends its name. Its old object returns in the first wave that is
/// named, and the rest in the second. Wave 0 comes before the chart.
const WAYS: [(&str, Tool, [usize; 2]); 6] = [
    ("velero-unguarded", Tool::Velero, [0, 0]),
    ("velero-old-first", Tool::Velero, [1, 2]),
    ("velero-new-first", Tool::Velero, [2, 1]),
    ("kubectl-unguarded", Tool::Kubectl, [0, 0]),
    ("kubectl-old-first", Tool::Kubectl, [1, 2]),
    ("kubectl-new-first", Tool::Kubectl, [2, 1]),
];

#[test]
fn before_the_upgrade() {
    restore(Stage::Ready, None);
}

#[test]
fn after_the_upgrade() {
    restore(Stage::Upgraded, Some("migrate"));
}

#[test]
fn in_the_middle_of_handovers() {
    restore(Stage::HandingOver, Some("migrate"));
}

#[test]
fn after_the_migration() {
    restore(Stage::Migrated, None);
}

#[test]
fn in_the_middle_of_a_rollback() {
    restore(Stage::RollingBack, Some("rollback"));
}

#[test]
fn after_the_window() {
    restore(Stage::Finished, None);
}

fn name_of(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap()
}

/// The tool and the wave.
fn way_of(object: &Value) -> (Tool, usize) {
    let way = WAYS.iter().find(|(way, ..)| name_of(object).ends_with(way));
    way.map_or((Tool::Velero, 1), |(_, tool, waves)| (*tool, waves[usize::from(object["kind"] != "MySQL")]))
}

fn put_back<'a>(cluster: &ControlPlane, tool: Tool, objects: impl IntoIterator<Item = &'a Value>) {
    let (verb, dropped) = match tool {
        Tool::Velero => {
            ("create", "{status: null, metadata: {uid: null, resourceVersion: null, ownerReferences: null}}")
        }
        Tool::Kubectl => ("apply", "metadata: {uid: null, resourceVersion: null, managedFields: null}"),
    };
    let objects = objects.into_iter().map(|object| merged(object.clone(), dropped));
    // The provider may have written a Secret again already, and a restore leaves what exists.
    let (secrets, others): (Vec<_>, Vec<_>) = objects.partition(|object| object["kind"] == "Secret");
    let is_harmless = |line: &str| {
        line.starts_with("Warning") || (line.contains("secrets \"") && line.ends_with("already exists"))
    };
    for (verb, objects) in [(verb, others), ("create", secrets)] {
        if !objects.is_empty() {
            let file = cluster.dir().join("backup.json");
            std::fs::write(&file, estate::list(&objects).to_string()).unwrap();
            let output = cluster.kubectl(&format!("{verb} -f {} --validate=false -o name", file.display()));
            assert!(output.stderr.lines().all(is_harmless), "{}", output.stderr);
        }
    }
}

/// `command` is what the backup has interrupted, or what was due.
fn restore(stage: Stage, command: Option<&str>) {
    let backup = &BACKUPS[&stage];
    let cluster = ControlPlane::start();
    let api = &cluster.api;
    put_back(&cluster, Tool::Velero, &backup.crds);
    until("the CRDs are served", || provider::decode_error(api, backup.side).is_none());
    cluster.start_garbage_collector();
    let provider = Provider::stopped(api);
    provider.cloud().databases = backup.databases.clone();
    provider.restart(backup.side);

    let wave = |number| {
        for tool in [Tool::Velero, Tool::Kubectl] {
            put_back(&cluster, tool, backup.objects.iter().filter(|it| way_of(it) == (tool, number)));
        }
        assert_eq!(provider.take_ledger(), [""; 0]);
    };
    wave(0);
    let release = (stage != Stage::Finished).then(|| {
        api.create(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE}}));
        put_back(&cluster, Tool::Velero, &backup.chart);
        let release = RunningChart::attach(&cluster, harness::service::Service::relayed);
        release.roll_out();
        release.leader_index();
        release
    });
    wave(1);
    let lacks_successor =
        |old: &Value| handover_phase(old) == "forwarding" && api.find("MySQLv2", name_of(old)).is_none();
    until("the controller has seen what is missing", || !api.list("MySQL").iter().any(lacks_successor));
    wave(2);

    step("Someone edits a label. Then the sources apply again, and the window goes on");
    cluster.kubectl("label mysql --all restored=yes").succeeds();
    let user_paused =
        |old: &Value| annotation(old, "linode-migrate/handover").contains(r#""userPaused":true"#);
    assert!(!api.list("MySQL").iter().any(user_paused));
    if release.is_some() {
        cluster.apply("", &estate::list(&backup.manifests)).succeeds();
    }
    if let Some(command) = command {
        // The old provider cannot run the databases whose sources have switched.
        cluster.tool(command).exits((command == "rollback").into());
    }
    assert_one_manager_each(&cluster, backup);
    assert_eq!(provider.take_ledger(), [""; 0]);
    assert_eq!(provider::decode_error(api, backup.side), None);
    if release.is_some() {
        assert_edits_arrive(&cluster, &provider, backup);
    }
    assert_eq!(provider.cloud().databases.len(), backup.databases.len());
}

fn assert_one_manager_each(cluster: &ControlPlane, backup: &Backup) {
    let is_active = |object: &Value| {
        annotation(object, "crossplane.io/paused") != "true"
            && object["spec"]["managementPolicies"] == json!(["*"])
            && (object["kind"] == "MySQLv2" || backup.side == Side::Before)
    };
    let all = [cluster.api.list("MySQL"), cluster.api.list("MySQLv2")].concat();
    for (id, database) in &backup.databases {
        let holds =
            |object: &&Value| annotation(object, "crossplane.io/external-name") == id && is_active(object);
        let [manager] = all.iter().filter(holds).collect::<Vec<_>>()[..] else {
            panic!("{database}: {all:#?}")
        };
        if let Some(secret) = manager["spec"]["writeConnectionSecretToRef"]["name"].as_str() {
            // A provider takes a Secret that has no owner only when it has something new to write.
            cluster.api.until("Secret", secret, "is its manager's to write", |it| {
                let owner = &it["metadata"]["ownerReferences"][0]["uid"];
                owner.is_null() || *owner == manager["metadata"]["uid"]
            });
        }
    }
}

fn assert_edits_arrive(cluster: &ControlPlane, provider: &Provider, backup: &Backup) {
    let edit = |manifest: &Value| merged(manifest.clone(), "spec: {forProvider: {allowList: [10.0.0.0/8]}}");
    cluster.apply("", &estate::list(&backup.manifests.iter().map(edit).collect::<Vec<_>>())).succeeds();
    for name in backup.manifests.iter().map(name_of) {
        until(&format!("{name} has the edit"), || {
            provider.cloud().database_with_label(name)["allowList"].is_array()
        });
    }
    let ledger = provider.take_ledger();
    assert!(ledger.iter().all(|line| line.ends_with(r#"allowList to ["10.0.0.0/8"]"#)), "{ledger:?}");
}
