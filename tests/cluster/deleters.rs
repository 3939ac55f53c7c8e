//! Each tool that deletes objects, at each stage of the migration, with our server up and with it stopped.

use std::collections::BTreeMap;

use harness::source::Apply::{ClientSide, ServerSide};
use harness::source::GitOps::{ArgoCd, Flux};
use harness::source::{Apply, DeliveryTool, GitOps, compose, prune_with_kubectl};
use harness::*;
use serde_json::{Value, json};

#[derive(Clone, Copy, Debug)]
enum Deleter {
    HelmUpgrade(Apply),
    HelmRollback(Apply),
    HelmUninstall(Apply),
    KubectlPrune,
    KubectlDelete,
    Prune(GitOps),
    /// As when the source's own options have replaced our prune exemption.
    PruneIgnoringMarks(GitOps),
}

/// Each with the name of its database.
const DELETERS: [(&str, Deleter); 12] = [
    ("upgrade-client", Deleter::HelmUpgrade(ClientSide)),
    ("upgrade-server", Deleter::HelmUpgrade(ServerSide)),
    ("rollback-client", Deleter::HelmRollback(ClientSide)),
    ("rollback-server", Deleter::HelmRollback(ServerSide)),
    ("uninstall-client", Deleter::HelmUninstall(ClientSide)),
    ("uninstall-server", Deleter::HelmUninstall(ServerSide)),
    ("kubectl-prune", Deleter::KubectlPrune),
    ("kubectl-delete", Deleter::KubectlDelete),
    ("argo", Deleter::Prune(ArgoCd)),
    ("argo-unmarked", Deleter::PruneIgnoringMarks(ArgoCd)),
    ("flux", Deleter::Prune(Flux)),
    ("flux-unmarked", Deleter::PruneIgnoringMarks(Flux)),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    BeforeTheUpgrade,
    Upgraded,
    MidHandover,
    Forwarding,
    Released,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Server {
    Up,
    Stopped,
}

/// What became of the object that the source had declared.
#[derive(Debug, PartialEq)]
enum Outcome {
    Skipped,
    Refused,
    Deleted,
}

/// The stages at which some provider carries a deletion out.
const MANAGED_STAGES: [Stage; 3] = [Stage::BeforeTheUpgrade, Stage::Forwarding, Stage::Released];

impl Deleter {
    fn source(self) -> DeliveryTool {
        match self {
            Self::HelmUpgrade(apply) | Self::HelmRollback(apply) | Self::HelmUninstall(apply) => {
                DeliveryTool::Helm(apply)
            }
            Self::KubectlPrune | Self::KubectlDelete => DeliveryTool::Kubectl,
            Self::Prune(tool) | Self::PruneIgnoringMarks(tool) => DeliveryTool::GitOps(tool),
        }
    }

    /// An uninstall looks for Helm's mark in the stored manifest, where we cannot put it.
    fn heeds_keep_marks(self) -> bool {
        matches!(self, Self::HelmUpgrade(_) | Self::HelmRollback(_) | Self::Prune(_))
    }

    /// The error, if the tool reports one.
    fn strike(self, cluster: &ControlPlane, kind: &str, name: &str) -> Option<String> {
        let output = match self {
            Self::HelmUpgrade(apply) => apply.upgrade(cluster, name, None),
            Self::HelmRollback(_) => cluster.helm(&format!("rollback {name} 1 --history-max=0")),
            Self::HelmUninstall(_) => {
                let output = cluster.helm(&format!("uninstall {name} --debug"));
                // Helm can do nothing more with a release whose uninstall has failed.
                let records = format!("{}?labelSelector=owner%3Dhelm,name%3D{name}", url("Secret"));
                cluster.api.send("DELETE", &records, None).unwrap();
                output
            }
            Self::KubectlPrune => prune_with_kubectl(cluster, name),
            Self::KubectlDelete => cluster.kubectl(&format!("delete {} {name}", crds::name(kind))),
            Self::Prune(tool) if tool.is_exempt_from_pruning(&cluster.api.get(kind, name)) => return None,
            Self::Prune(tool) | Self::PruneIgnoringMarks(tool) => {
                return tool.prune(&cluster.api, kind, name).err().map(|failure| failure.to_string());
            }
        };
        (output.code != 0).then_some(output.stderr)
    }

    fn play(self, cluster: &ControlPlane, kind: &str, name: &str) -> Outcome {
        let error = self.strike(cluster, kind, name);
        let stays =
            cluster.api.find(kind, name).is_some_and(|it| it["metadata"]["deletionTimestamp"].is_null());
        match error {
            None if stays => Outcome::Skipped,
            None => Outcome::Deleted,
            Some(error) => {
                assert!(stays && error.contains(ALLOW_DELETION), "{self:?}: {error}");
                Outcome::Refused
            }
        }
    }
}

impl Stage {
    fn declared_kind(self) -> &'static str {
        if self == Self::Released { "MySQLv2" } else { "MySQL" }
    }

    fn managing_kind(self) -> &'static str {
        if self >= Self::Forwarding { "MySQLv2" } else { "MySQL" }
    }

    fn manifest(self, name: &str) -> Value {
        if self == Self::Released { mysql_v2_with_window(name, "null") } else { old_database("MySQL", name) }
    }

    /// The two databases that are meant to go at this stage: one with its composite, and one by the annotation.
    fn unwanted(self) -> [String; 2] {
        ["composed", "unwanted"].map(|role| format!("{role}-{self:?}").to_lowercase())
    }
}

struct Table {
    scene: Scene,
    secrets: BTreeMap<&'static str, Value>,
}

#[test]
fn no_tool_deletes_a_database_at_any_stage_unless_protection_is_off() {
    let table = Table::new();
    let Scene { cluster, provider, .. } = &table.scene;
    table.play(Stage::BeforeTheUpgrade);

    table.scene.switch_to(Side::After);
    table.play(Stage::Upgraded);

    // A busy database holds its handover at the observation, where the run is then killed.
    let set_status =
        |status: &str| provider.cloud().databases.values_mut().for_each(|it| it["status"] = status.into());
    set_status("resizing");
    let run = Process::spawn(
        cluster.command(binary()).args(["migrate", "--concurrency=16"]),
        cluster.dir().join("migrate.log"),
    );
    until("every successor is held", || cluster.api.list("MySQLv2").len() == cluster.api.list("MySQL").len());
    drop(run);
    table.play(Stage::MidHandover);

    set_status("active");
    cluster.tool("migrate").succeeds();
    table.play(Stage::Forwarding);

    let [composed, unwanted] = Stage::Released.unwanted();
    compose(&cluster.api, &Stage::Released.manifest(&composed), false);
    DeliveryTool::Kubectl.deliver(cluster, &Stage::Released.manifest(&unwanted));
    table.play(Stage::Released);

    step("With only aliases left in it, the old CRD may go");
    cluster.kubectl(&format!("delete crd {} --wait=false", crds::name("MySQL"))).succeeds();
    until("the aliases are gone", || cluster.api.try_list("MySQL").is_ok_and(|aliases| aliases.is_empty()));
    table.assert_nothing_is_lost();

    table.play_unprotected();
}

impl Table {
    fn new() -> Self {
        let scene = Scene::new("--set replicas=1,drain=0s");
        let (cluster, api) = (&scene.cluster, &scene.cluster.api);
        crds::create_or_replace(cluster, [&crds::schemaless("XDatabase")]);
        cluster.start_garbage_collector();
        for (name, deleter) in DELETERS {
            if let Deleter::HelmRollback(apply) = deleter {
                apply.upgrade(cluster, name, None).succeeds();
            }
            deleter.source().deliver(cluster, &old_database("MySQL", name));
        }
        for [composed, unwanted] in MANAGED_STAGES.map(Stage::unwanted) {
            compose(api, &old_database("MySQL", &composed), false);
            api.create(&old_database("MySQL", &unwanted));
        }
        assert_eq!(scene.provider.take_ledger().len(), DELETERS.len() + 2 * MANAGED_STAGES.len());
        let secrets = DELETERS.into_iter().map(|(name, _)| (name, api.get("Secret", name))).collect();
        Self { scene, secrets }
    }

    /// Has each source declare its database again, and waits until the controller has caught up.
    fn deliver(&self, stage: Stage) {
        let (cluster, api) = (&self.scene.cluster, &self.scene.cluster.api);
        for (name, deleter) in DELETERS {
            deleter.source().deliver(cluster, &stage.manifest(name));
        }
        for (name, _) in DELETERS {
            api.until(stage.managing_kind(), name, "has the prune exemptions", has_prune_exemptions);
            match stage {
                Stage::Forwarding => drop(api.until("MySQL", name, "is a plain alias", |alias| {
                    handover_phase(alias) == "forwarding" && !has_prune_exemptions(alias)
                })),
                Stage::Released => until("the alias is released or gone", || {
                    api.find("MySQL", name).is_none_or(|alias| handover_phase(&alias) == "released")
                }),
                Stage::MidHandover => assert_eq!(handover_phase(&api.get("MySQL", name)), "adopting"),
                Stage::BeforeTheUpgrade | Stage::Upgraded => {}
            }
        }
    }

    fn play(&self, stage: Stage) {
        let Scene { cluster, release, .. } = &self.scene;
        for server in [Server::Up, Server::Stopped] {
            step(&format!("Stage: {stage:?}. Server: {server:?}"));
            self.deliver(stage);
            if server == Server::Stopped {
                release.stop_pod(0);
            }
            for (name, deleter) in DELETERS {
                let expected = match stage {
                    Stage::Forwarding => Outcome::Deleted,
                    _ if deleter.heeds_keep_marks() => Outcome::Skipped,
                    _ => Outcome::Refused,
                };
                assert_eq!(deleter.play(cluster, stage.declared_kind(), name), expected, "{deleter:?}");
            }
            self.assert_direct_deletions_are_refused(stage, server);
            self.assert_nothing_is_lost();
        }
        if MANAGED_STAGES.contains(&stage) {
            self.delete_on_purpose(stage);
        }
        release.roll_out();
    }

    /// Of a successor that no source declares yet, and of the CRD that holds the databases.
    fn assert_direct_deletions_are_refused(&self, stage: Stage, server: Server) {
        let cluster = &self.scene.cluster;
        if matches!(stage, Stage::MidHandover | Stage::Forwarding) {
            cluster.kubectl("delete mysqlv2 kubectl-delete").exits(1).says(ALLOW_DELETION);
        }
        let refusal =
            cluster.kubectl(&format!("delete crd {} --wait=false", crds::name(stage.managing_kind())));
        match server {
            Server::Up => refusal.denied("would delete").says("argo"),
            Server::Stopped => refusal.exits(1).says("failed calling webhook"),
        };
    }

    fn assert_nothing_is_lost(&self) {
        let Scene { cluster, provider, .. } = &self.scene;
        cluster.await_garbage_collection();
        assert_eq!(provider.take_ledger(), [""; 0]);
        for (name, was) in &self.secrets {
            let now = cluster.api.get("Secret", name);
            assert_eq!(
                (&now["metadata"]["uid"], &now["data"]),
                (&was["metadata"]["uid"], &was["data"]),
                "{name}"
            );
        }
    }

    fn delete_on_purpose(&self, stage: Stage) {
        let Scene { cluster, provider, .. } = &self.scene;
        let ([composed, unwanted], kind) = (stage.unwanted(), stage.managing_kind());
        cluster.api.delete("XDatabase", &composed);
        until("the composed database is gone", || cluster.api.find(kind, &composed).is_none());
        assert_eq!(provider.take_ledger(), [format!("delete {composed}")]);

        let id = annotation(&cluster.api.get(kind, &unwanted), "crossplane.io/external-name").to_owned();
        let target = format!("{} {unwanted}", crds::name(kind));
        cluster
            .kubectl(&format!("delete {target}"))
            .exits(1)
            .says(&format!("delete the database with the ID {id}"))
            .says(&format!("kubectl annotate {target} {ALLOW_DELETION}"));
        cluster.kubectl(&format!("annotate {target} {ALLOW_DELETION}")).succeeds();
        cluster.kubectl(&format!("delete {target} --timeout=2m")).succeeds();
        assert_eq!(provider.take_ledger(), [format!("delete {unwanted}")]);
    }

    fn play_unprotected(&self) {
        step("With protection off, every one of them deletes its database");
        let Scene { cluster, provider, release } = &self.scene;
        self.deliver(Stage::Released);
        release.upgrade("--set deletionProtection=false");
        for (name, deleter) in DELETERS {
            cluster.api.until("MySQLv2", name, "has no prune exemptions", |it| !has_prune_exemptions(it));
            let path = format!("{}/{name}", url("MySQLv2"));
            until("the policy is gone", || {
                cluster.api.send("DELETE", &path, Some(&json!({"dryRun": ["All"]}))).is_ok()
            });
            assert_eq!(deleter.play(cluster, "MySQLv2", name), Outcome::Deleted, "{deleter:?}");
        }
        until("every successor is gone", || cluster.api.list("MySQLv2").is_empty());
        let (mut ledger, mut expected) =
            (provider.take_ledger(), DELETERS.map(|(name, _)| format!("delete {name}")));
        ledger.sort();
        expected.sort();
        assert_eq!(ledger, expected);
    }
}
