//! No step waits for the provider's poll, which comes later than any test ends, and asking again is paced.

use std::time::Instant;

use harness::*;

/// The look at the trial copy, the first at the successor, the one after activation, and the one after late
/// initialisation, with one to spare.
const UNASKED_LOOKS: usize = 5;
/// The shortest pause before `migrate` asks again.
const PACE_SECONDS: u64 = 2;

#[test]
fn a_handover_asks_the_provider_again_and_is_undone_without_one() {
    let scene = Scene::new("--set replicas=1");
    let (cluster, api) = (&scene.cluster, &scene.cluster.api);
    let [idle, busy, _] = ["idle", "busy", "unseen"].map(|name| {
        annotation(&scene.database(&old_database("MySQL", name), ""), "crossplane.io/external-name")
            .to_owned()
    });
    scene.provider.take_ledger();
    scene.switch_to(Side::After);
    scene.provider.cloud().observe_counts.clear();
    let looks = |id: &str| scene.provider.cloud().observe_counts.get(id).copied().unwrap_or_default();
    let assert_paced = |id: &str, since: Instant| {
        scene.provider.settle();
        let allowed = UNASKED_LOOKS + usize::try_from(since.elapsed().as_secs() / PACE_SECONDS).unwrap();
        assert!((1..=allowed).contains(&looks(id)), "{} looks, of {allowed}", looks(id));
    };

    step("The first observation is not lost");
    let started = Instant::now();
    cluster.tool("migrate --name idle --observe-timeout 30s").succeeds().says("1 forwarding");
    assert_paced(&idle, started);

    step("A busy database comes to rest, and nothing tells the provider");
    scene.provider.cloud().database_with_label("busy")["status"] = "resizing".into();
    let started = Instant::now();
    let mut run = Process::spawn(
        cluster.command(binary()).args(["migrate", "--name=busy"]),
        cluster.dir().join("migrate.log"),
    );
    api.until("MySQLv2", "busy", "is seen resizing", |it| it["status"]["atProvider"]["status"] == "resizing");
    until("the provider has looked again", || looks(&busy) >= 2);
    run.assert_running();
    scene.provider.cloud().database_with_label("busy")["status"] = "active".into();
    assert_eq!(eventually("the run ends", || run.exit_code()), 0, "{}", run.log());
    assert_paced(&busy, started);

    step("With no provider, nobody else would take the finalizer off the successor");
    scene.provider.stop();
    api.until("MySQL", "unseen", "is protected", has_prune_exemptions);
    let originals = ["MySQL", "Secret"].map(|kind| (kind, api.get(kind, "unseen")));
    let report = cluster.tool("migrate --name unseen --observe-timeout 3s --format json").exits(1).json();
    assert_blocked(&report, "MySQL", "unseen", "not-observed", "Check that the new provider is running");
    assert_eq!(api.find("MySQLv2", "unseen"), None);
    for (kind, was) in originals {
        for part in ["/spec", "/metadata/annotations", "/metadata/finalizers", "/metadata/ownerReferences"] {
            assert_eq!(api.get(kind, "unseen").pointer(part), was.pointer(part), "{kind} {part}");
        }
    }
    scene.provider.restart(Side::After);
    cluster.tool("migrate --name unseen").succeeds().says("1 forwarding");
    assert_eq!(scene.provider.take_ledger(), [""; 0]);
}
