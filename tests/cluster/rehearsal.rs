//! `rehearse`: a live cluster on the old provider, and a second one on the new, with one cloud between them.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use harness::provider::CANARY;
use harness::proxy::{Fault, Proxy};
use harness::*;
use serde_json::{Value, json};

struct Clusters {
    live: Arc<ControlPlane>,
    second: Arc<ControlPlane>,
    /// It runs in the second cluster.
    provider: Provider,
}

impl Clusters {
    fn rehearse(&self, args: &str) -> Output {
        self.live.tool(&format!("rehearse --on-kubeconfig {} {args}", self.second.api.kubeconfig.display()))
    }

    fn copies(&self) -> Vec<Value> {
        ["MySQLv2", "PostgreSQLv2"].into_iter().flat_map(|kind| self.second.api.list(kind)).collect()
    }

    #[track_caller]
    fn assert_no_trace(&self) {
        assert_eq!(self.provider.take_ledger(), [""; 0]);
        assert_eq!((self.copies(), self.second.api.list("Secret")), (Vec::new(), Vec::new()));
    }
}

#[test]
fn a_rehearsal_tells_what_the_window_would_bring_and_changes_nothing() {
    let (live, second) = std::thread::scope(|scope| {
        let second = scope.spawn(ControlPlane::start);
        (ControlPlane::start(), second.join().unwrap())
    });
    crds::install(&live, Side::Before);
    let provider = Provider::start(&live.api, Side::Before);
    for (kind, name) in [("MySQL", "orders"), ("MySQL", "grown"), ("PostgreSQL", "private")] {
        live.api.create(&merged(old_database(kind, name), "metadata: {labels: {team: shop}}"));
    }
    assert_eq!(provider.take_ledger().len(), 3);
    provider.stop();
    let mut databases = std::mem::take(&mut provider.cloud().databases);
    for database in databases.values_mut() {
        match database["label"].as_str().unwrap() {
            "grown" => database["type"] = "g6-standard-2".into(),
            "private" => {
                database["privateNetwork"] = yaml("[{publicAccess: false, subnetId: 12, vpcId: 34}]");
            }
            _ => {}
        }
    }
    let stored = || ["MySQL", "PostgreSQL", "MySQLv2", "Secret", "Event"].map(|kind| live.api.list(kind));
    let before = stored();

    crds::install(&second, Side::Before);
    let clusters = Clusters { provider: Provider::stopped(&second.api), live: live.clone(), second };
    clusters.provider.cloud().databases = databases;
    clusters.rehearse("").exits(2).says("does not have the new provider's CRD");

    for side in [Side::Objects, Side::After] {
        crds::install(&clusters.second, side);
        clusters.provider.restart(side);
        each_database_is_judged(&clusters);
    }
    from_a_backup_and_never_beside_the_originals(&clusters);
    a_killed_run_leaves_harmless_copies(&clusters);
    a_provider_that_cannot_observe(&clusters);
    assert_eq!(stored(), before);
}

fn each_database_is_judged(clusters: &Clusters) {
    step("One passes, one differs, and one has a setting to carry");
    let report = clusters.rehearse("--format json").exits(1).json();
    let result = |kind, name| &report_entry(&report, kind, name)["rehearsal"];
    assert_eq!(
        *result("MySQL", "orders"),
        json!({"observed": true, "differs": [], "carried": {}, "migrate": "handOver"})
    );
    assert_eq!(result("MySQL", "grown")["differs"], json!(["spec.forProvider.type"]));
    assert_blocked(&report, "MySQL", "grown", "spec-differs", "g6-standard-2");
    assert!(
        result("PostgreSQL", "private")["carried"]["privateNetwork"].to_string().contains("\"vpcId\":34")
    );
    clusters.assert_no_trace();
}

fn from_a_backup_and_never_beside_the_originals(clusters: &Clusters) {
    step("From a backup, in text and Markdown");
    let backup = clusters.live.dir().join("before.json").display().to_string();
    clusters.live.tool(&format!("plan --backup {backup}"));
    clusters
        .rehearse(&format!("--from {backup} --name orders,private"))
        .succeeds()
        .says("observed; carries privateNetwork; `migrate` would hand it over")
        .says("this release works for these objects");
    clusters.rehearse("--name grown --format markdown").exits(1).says("differs at spec.forProvider.type");

    step("A cluster that has the name or the ID is refused");
    let id = annotation(&clusters.live.api.get("MySQL", "orders"), "crossplane.io/external-name").to_owned();
    for (name, id) in [("orders", "1"), ("twin", &id)] {
        let patch = format!(
            "{{metadata: {{annotations: {{crossplane.io/external-name: '{id}', crossplane.io/paused: 'true'}}}}}}"
        );
        clusters.second.api.create(&merged(mysql_v2_with_window(name, "null"), &patch));
        clusters.rehearse("").exits(2).says(&format!("such as MySQLv2 \"{name}\""));
        assert_eq!(clusters.copies().len(), 1);
        clusters.second.api.delete("MySQLv2", name);
    }
}

fn a_killed_run_leaves_harmless_copies(clusters: &Clusters) {
    let proxy = Proxy::with_rights_of(&clusters.second, &clusters.second.api.kubeconfig);
    let mut cuts = 0;
    for cut_at in 1.. {
        step(&format!("Killed after write {cut_at}"));
        let (is_cut, mut writes) = (Arc::new(AtomicBool::new(false)), 0);
        let flag = is_cut.clone();
        proxy.set_script(move |call| {
            writes += usize::from(call.is_write);
            let flag = flag.clone();
            if call.is_write && writes == cut_at {
                Fault::Hang(Box::new(move || flag.store(true, Ordering::SeqCst)))
            } else {
                Fault::None
            }
        });
        let mut command = clusters.live.command(binary());
        command.args(["rehearse", "--name=orders", "--on-kubeconfig"]).arg(&proxy.kubeconfig);
        let mut run = Process::spawn(&mut command, clusters.live.dir().join("rehearse.log"));
        until("the run is cut off or ends", || is_cut.load(Ordering::SeqCst) || run.exit_code().is_some());
        if !is_cut.load(Ordering::SeqCst) {
            break;
        }
        drop(run);
        cuts += 1;
        assert_eq!(clusters.provider.take_ledger(), [""; 0]);
        for copy in clusters.copies() {
            let (metadata, spec) = (&copy["metadata"], &copy["spec"]);
            assert_eq!(
                (&spec["managementPolicies"], &spec["deletionPolicy"]),
                (&json!(["Observe"]), &json!("Orphan"))
            );
            let absent =
                [&spec["writeConnectionSecretToRef"], &metadata["ownerReferences"], &metadata["labels"]];
            assert!(absent.iter().all(|value| value.is_null()), "{copy:#}");
        }
        clusters.rehearse("--name private").succeeds();
        clusters.assert_no_trace();
    }
    // The create, the end of the pause and the deletion. The provider may remove the finalizer before we do.
    assert!(cuts >= 3, "{cuts}");
}

fn a_provider_that_cannot_observe(clusters: &Clusters) {
    step("A provider that cannot decode");
    clusters.provider.cloud().faults.cannot_decode = true;
    for format in ["text", "markdown", "json"] {
        let output = clusters.rehearse(&format!("--format {format}")).exits(1);
        let output = output.says("not observed").says("cannot-manage").says("do not upgrade to this release");
        assert!(!format!("{}{}", output.stdout, output.stderr).contains(CANARY));
    }
    clusters.assert_no_trace();

    step("A provider without management policies");
    clusters.provider.cloud().faults.has_policies_off = true;
    clusters.provider.restart(Side::After);
    clusters.rehearse("").exits(1).says("has management policies off");
    clusters.assert_no_trace();
}
