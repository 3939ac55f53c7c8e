//! The migrator and the rollback, killed after each of their writes and given a failing API server.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use harness::proxy::{Fault, Proxy};
use harness::*;
use serde_json::{Value, json};

/// More than the writes that one of each takes.
const COPIES: usize = 20;

/// A cluster whose controller never leads, so that every write is the migrator's own.
fn scene() -> (Scene, Proxy) {
    let cluster = ControlPlane::start();
    crds::install(&cluster, Side::Before);
    crds::create_or_replace(&cluster, [&crds::schemaless("Usage")]);
    let provider = Provider::start(&cluster.api, Side::Before);
    let release = RunningChart::install_without_pods(
        &cluster,
        harness::CHART,
        "--set replicas=1,migrator.enabled=true",
    );
    release.hold_lease(3600);
    release.roll_out();
    let proxy = Proxy::start(&cluster);
    cluster.api.create(&merged(
        mysql_v2_with_window("shaped", MAP_WINDOW),
        "metadata: {annotations: {crossplane.io/paused: 'true'}}",
    ));
    (Scene { release, provider, cluster }, proxy)
}

/// A database with a Secret and a Usage, and a Bucket, all under that name.
fn store(api: &Api, name: &str) {
    api.create(&old_database("MySQL", name));
    let of =
        json!({"apiVersion": crds::api_version("MySQL"), "kind": "MySQL", "resourceRef": {"name": name}});
    api.create(&json!({"apiVersion": crds::api_version("Usage"), "kind": "Usage", "metadata": {"name": name}, "spec": {"of": of}}));
    api.create(&merged(estate::manifest("logs"), &format!("metadata: {{name: {name}}}")));
    api.patch("Bucket", &format!("{name}/status"), &yaml("status: {atProvider: {cluster: de-fra-1}}"));
}

/// What is stored under that name, without what differs from one copy to the next.
fn end_state(api: &Api, name: &str) -> String {
    let essentials = |kind| {
        let object = api.find(kind, name)?;
        let keys: Vec<_> = object["metadata"]["annotations"]
            .as_object()
            .into_iter()
            .flat_map(|map| map.keys().cloned())
            .collect();
        let owners: Vec<_> = object["metadata"]["ownerReferences"]
            .as_array()
            .into_iter()
            .flatten()
            .map(|it| json!([it["kind"], it["controller"]]))
            .collect();
        let marks = ["linode-migrate/handover", "linode-migrate/kept"].map(|key| annotation(&object, key));
        let status = (kind == "Bucket").then_some(&object["status"]);
        Some(json!([object["spec"], status, keys, marks, owners, object["metadata"]["finalizers"]]))
    };
    json!(["MySQL", "MySQLv2", "Secret", "Usage", "Bucket"].map(essentials)).to_string().replace(name, "NAME")
}

fn assert_promise(scene: &Scene, name: &str) {
    let api = &scene.cluster.api;
    assert_eq!(scene.provider.take_ledger(), [""; 0]);
    let objects: Vec<_> = ["MySQL", "MySQLv2"].iter().filter_map(|kind| api.find(kind, name)).collect();
    let is_active = |it: &&Value| {
        annotation(it, "crossplane.io/paused") != "true"
            && it["spec"]["managementPolicies"] != json!(["Observe"])
    };
    assert!(objects.iter().filter(is_active).count() <= 1, "{name} has two active managers");
    let owners = api.get("Secret", name)["metadata"]["ownerReferences"].take();
    assert!(
        owners
            .as_array()
            .unwrap()
            .iter()
            .any(|owner| objects.iter().any(|it| it["metadata"]["uid"] == owner["uid"]))
    );
}

/// With no controller at work, the provider can start only after the command has reshaped its objects.
fn switch(scene: &Scene, side: Side, command: &str) {
    scene.provider.stop();
    crds::install(&scene.cluster, side);
    scene.cluster.tool(&format!("{command} --kind=MySQLv2,PostgreSQLv2")).succeeds();
    scene.provider.restart(side);
}

fn await_ready(scene: &Scene) {
    for database in scene.cluster.api.list("MySQL") {
        scene.ready("MySQL", database["metadata"]["name"].as_str().unwrap());
    }
}

fn spawn(scene: &Scene, proxy: &Proxy, args: &str) -> Process {
    static RUNS: AtomicUsize = AtomicUsize::new(0);
    let log = scene.cluster.dir().join(format!("run-{}.log", RUNS.fetch_add(1, Ordering::Relaxed)));
    Process::spawn(
        scene
            .cluster
            .command(binary())
            .args(args.split(' '))
            .args(["--rate-limit=0", "--kubeconfig"])
            .arg(&proxy.kubeconfig),
        log,
    )
}

fn assert_succeeds(mut run: Process) {
    assert_eq!(eventually("the run ends", || run.exit_code()), 0, "{}", run.log());
}

#[test]
fn a_run_cut_off_after_any_write_ends_the_same_when_repeated() {
    let (scene, proxy) = scene();
    let api = &scene.cluster.api;
    let names: Vec<_> = (0..COPIES).map(|copy| format!("copy-{copy:02}")).collect();
    for name in &names {
        store(api, name);
    }
    await_ready(&scene);
    assert_eq!(scene.provider.take_ledger().len(), COPIES);
    let original = end_state(api, &names[0]);

    for (side, command) in [(Side::After, "migrate"), (Side::Before, "rollback")] {
        switch(&scene, side, command);
        let mut cuts = 0;
        // The first copy is never cut, and is what the others are compared with.
        for (writes, name) in names.iter().enumerate() {
            let args = format!("{command} --kind=Bucket,MySQL --name={name}");
            let (cut, mut seen) = (Arc::new(AtomicBool::new(false)), 0);
            let flag = cut.clone();
            proxy.set_script(move |call| {
                seen += usize::from(call.is_write);
                let flag = flag.clone();
                if call.is_write && seen == writes {
                    Fault::Hang(Box::new(move || flag.store(true, Ordering::SeqCst)))
                } else {
                    Fault::None
                }
            });
            let mut run = spawn(&scene, &proxy, &args);
            until("the run is cut off or ends", || cut.load(Ordering::SeqCst) || run.exit_code().is_some());
            if cut.load(Ordering::SeqCst) {
                drop(run);
                cuts += 1;
                assert_promise(&scene, name);
                proxy.set_script(|_| Fault::None);
                run = spawn(&scene, &proxy, &args);
            }
            assert_succeeds(run);
            assert_eq!(
                end_state(api, name),
                end_state(api, &names[0]),
                "{command} cut off after write {writes}"
            );
        }
        assert!((8..COPIES - 1).contains(&cuts), "{command} made {cuts} writes");
        assert_promise(&scene, &names[0]);
        assert_eq!(end_state(api, &names[0]) == original, side == Side::Before);
    }
}

#[test]
fn errors_lost_replies_a_restart_and_a_second_migrator_do_no_harm() {
    let (scene, proxy) = scene();
    let api = &scene.cluster.api;
    let names = ["clean", "faulty", "restarted", "raced-a", "raced-b", "raced-c"];
    for name in names {
        store(api, name);
    }
    // More than one page.
    for number in 0..210 {
        api.create(&merged(estate::manifest("site"), &format!("metadata: {{name: site-{number}}}")));
    }
    await_ready(&scene);
    scene.provider.take_ledger();
    let original = end_state(api, "clean");

    for (side, command) in [(Side::After, "migrate"), (Side::Before, "rollback")] {
        switch(&scene, side, command);
        proxy.set_script(|_| Fault::None);
        assert_succeeds(spawn(&scene, &proxy, &format!("{command} --name=clean")));

        step("Every write meets 409, 429 and 500, and then loses its reply");
        let (mut writes, mut reads) = (0, 0);
        proxy.set_script(move |call| {
            *(if call.is_write { &mut writes } else { &mut reads }) += 1;
            match (call.is_write, writes % 4) {
                (false, _) if reads % 11 == 0 => Fault::Refuse(500),
                (false, _) => Fault::None,
                (true, 0) => Fault::LoseReply,
                (true, turn) => Fault::Refuse([409, 429, 500][turn - 1]),
            }
        });
        assert_succeeds(spawn(&scene, &proxy, &format!("{command} --name=faulty")));

        step("The API server restarts in the middle");
        let (started, mut writes) = (Arc::new(AtomicBool::new(false)), 0);
        let waiting = started.clone();
        proxy.set_script(move |call| {
            writes += usize::from(call.is_write);
            waiting.store(writes > 4, Ordering::SeqCst);
            if writes > 4 { Fault::Refuse(502) } else { Fault::None }
        });
        let run = spawn(&scene, &proxy, &format!("{command} --name=restarted"));
        until("the run is under way", || started.load(Ordering::SeqCst));
        scene.cluster.restart_server(|| proxy.set_script(|_| Fault::None));
        assert_succeeds(run);

        step("Two runs at once, and a list token expires");
        let expired = Arc::new(AtomicBool::new(false));
        let once = expired.clone();
        proxy.set_script(move |call| {
            if call.uri.contains("continue=") && !once.swap(true, Ordering::SeqCst) {
                Fault::Refuse(410)
            } else {
                Fault::None
            }
        });
        let runs = [
            spawn(&scene, &proxy, command),
            spawn(&scene, &proxy, &format!("{command} --kind=MySQL,Bucket")),
        ];
        runs.into_iter().for_each(assert_succeeds);
        assert!(expired.load(Ordering::SeqCst));
        assert!(
            api.list("Domain")
                .iter()
                .all(|domain| domain["spec"]["forProvider"]["group"].is_null() == (side == Side::After))
        );
        for name in names {
            assert_promise(&scene, name);
            assert_eq!(end_state(api, name), end_state(api, "clean"), "{command} {name}");
        }
    }
    assert_eq!(end_state(api, "clean"), original);
}
