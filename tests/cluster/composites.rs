//! A composite keeps its one database, whenever and however its Composition changes kind.

use std::collections::BTreeMap;

use harness::composite::{Composites, Mode, referenced_names, revision_name_of, run_lost_reference_fix};
use harness::*;
use serde_json::{Value, json};

const ACCEPT: &str = "metadata: {annotations: {linode-migrate/accept: early-switch}}";

const NAMES: [&str; 10] = [
    "refused",
    "accepted",
    "hashed",
    "inherited",
    "reverted",
    "moved",
    "unseen",
    "doubled",
    "legacy",
    "used",
];
const LOST: [&str; 7] = ["accepted", "hashed", "inherited", "reverted", "moved", "unseen", "doubled"];

/// Only `used` has a Secret, since one happens to stop the provider short of a second database.
fn old_composition(name: &str) -> Value {
    let base = merged(old_database("MySQL", name), "metadata: null");
    let resources = if name == "used" {
        let of = json!({"apiVersion": base["apiVersion"], "kind": "MySQL", "resourceSelector": {"matchControllerRef": true}});
        let usage = json!({"apiVersion": crds::api_version("Usage"), "kind": "Usage", "spec": {"of": of, "reason": "orders"}});
        vec![json!({"name": "database", "base": base}), json!({"name": "usage", "base": usage})]
    } else {
        vec![json!({"name": "database", "base": merged(base, "spec: {writeConnectionSecretToRef: null}")})]
    };
    composite::composition(
        name,
        "XDatabase",
        if name == "legacy" { Mode::Resources } else { Mode::Pipeline },
        &resources,
    )
}

fn new_composition(cluster: &ControlPlane, name: &str) -> Value {
    yaml(&cluster.convert(&old_composition(name)))
}

fn composite(name: &str) -> Value {
    let settings = json!({"compositionRef": {"name": name}});
    let spec = match name {
        "hashed" => json!({"crossplane": settings}),
        "moved" => merged(settings, &pin(&old_composition(name)).to_string()),
        _ => settings,
    };
    json!({"apiVersion": "example.org/v1", "kind": "XDatabase", "metadata": {"name": name}, "spec": spec})
}

fn pin(composition: &Value) -> Value {
    json!({"compositionUpdatePolicy": "Manual", "compositionRevisionRef": {"name": revision_name_of(composition)}})
}

struct Tenants {
    composites: Composites,
    scene: Scene,
    /// The name of each composite's first object.
    objects: BTreeMap<&'static str, String>,
}

#[test]
fn no_change_of_kind_gives_a_composite_a_second_database() {
    let tenants = Tenants::with_one_switched_before_the_install();
    tenants.switch_before_the_upgrade();
    tenants.scene.switch_to(Side::After);
    tenants.switch_before_migrate();
    tenants.report_what_is_lost_or_doubled();
    tenants.give_references_back();
    tenants.convert_and_release();
}

impl Tenants {
    fn with_one_switched_before_the_install() -> Self {
        let cluster = ControlPlane::start();
        crds::install(&cluster, Side::Before);
        let (composites, provider) =
            (Composites::start(&cluster), Provider::start(&cluster.api, Side::Before));
        cluster
            .apply("", &estate::list(&[NAMES.map(old_composition), NAMES.map(composite)].concat()))
            .succeeds();
        let first = |name| {
            eventually("it has composed", || {
                referenced_names(&cluster.api.get("XDatabase", name), "MySQL").pop()
            })
        };
        let objects: BTreeMap<_, _> = NAMES.into_iter().map(|name| (name, first(name))).collect();
        for object in objects.values() {
            cluster.api.until("MySQL", object, "is ready", |it| {
                provider::condition(it, "Ready")["status"] == "True"
            });
        }
        assert_eq!(provider.take_ledger().len(), NAMES.len());
        // Under Crossplane 2 now, with an object that has a random name.
        let settings = cluster.api.get("XDatabase", "inherited")["spec"].take();
        let moved = json!({"crossplane": settings, "compositionRef": null, "compositionRevisionRef": null, "resourceRefs": null});
        cluster.api.patch("XDatabase", "inherited", &json!({"spec": moved}));

        step("Without the chart, an early conversion creates a second database");
        cluster.apply("", &new_composition(&cluster, "doubled")).succeeds();
        composites.await_success("doubled");
        cluster.api.until("MySQLv2", &objects["doubled"], "is ready", |it| {
            provider::condition(it, "Ready")["status"] == "True"
        });
        assert_eq!(provider.take_ledger(), ["create doubled"]);
        Self {
            composites,
            scene: Scene { release: RunningChart::install(&cluster, ""), provider, cluster },
            objects,
        }
    }

    fn switch_accepting(&self, name: &str) {
        self.scene.cluster.apply("", &merged(new_composition(&self.scene.cluster, name), ACCEPT)).succeeds();
    }

    fn assert_stopped(&self, name: &str) {
        self.composites.await_failure(name, "second database");
        assert_eq!(self.scene.provider.take_ledger(), [""; 0]);
    }

    fn assert_refused(&self, name: &str) {
        let cluster = &self.scene.cluster;
        cluster
            .apply("", &new_composition(cluster, name))
            // The other composites are of the same kind, and have Compositions of their own.
            .denied("and 1 object(s) are not handed over yet")
            .says(&self.objects[name]);
    }

    fn switch_before_the_upgrade(&self) {
        step("An early conversion is refused. Accepting it, or reverting it then, creates nothing");
        for name in ["accepted", "reverted"] {
            self.switch_accepting(name);
            self.assert_stopped(name);
        }
        self.scene.cluster.apply("", &old_composition("reverted")).succeeds();
        self.assert_stopped("reverted");
        self.assert_refused("refused");
    }

    fn switch_before_migrate(&self) {
        let Scene { cluster, release, .. } = &self.scene;
        step("Nor does one after the upgrade, a move to another revision, or one while the server is down");
        self.assert_refused("refused");
        for name in ["hashed", "inherited", "moved"] {
            self.switch_accepting(name);
        }
        self.composites.await_success("moved");
        cluster.api.patch("XDatabase", "moved", &json!({"spec": pin(&new_composition(cluster, "moved"))}));
        release.kill_all();
        cluster.apply("", &new_composition(cluster, "unseen")).succeeds();
        self.composites.await_failure("unseen", "failed calling webhook");
        release.roll_out();
        for name in ["hashed", "inherited", "moved", "unseen", "reverted"] {
            self.assert_stopped(name);
        }
    }

    fn report_what_is_lost_or_doubled(&self) {
        let (cluster, doubled) = (&self.scene.cluster, &self.objects["doubled"]);
        step("`plan` and `finish` report both, and delete nothing");
        let finish = format!("finish --backup {}", cluster.dir().join("last.json").display());
        for command in ["plan", &finish] {
            let report = cluster.tool(&format!("{command} --format json")).exits(1).json();
            assert_blocked(&report, "MySQL", doubled, "two-databases", "");
            for name in LOST.into_iter().filter(|name| *name != "doubled") {
                assert_blocked(&report, "MySQL", &self.objects[name], "lost-reference", "migrate");
            }
        }
        assert_eq!(self.scene.provider.take_ledger(), [""; 0]);

        step("The user deletes the empty one, and it does not come back");
        cluster.kubectl(&format!("delete mysqlv2 {doubled}")).succeeds();
        assert_eq!(self.scene.provider.take_ledger(), ["delete doubled"]);
        self.assert_stopped("doubled");
    }

    fn give_references_back(&self) {
        let Scene { cluster, release, provider } = &self.scene;
        step("A Job that may not edit composites prints the command");
        let report = release.run_job("--set migrator.format=json").exits(1).json();
        for name in ["accepted", "inherited"] {
            run_lost_reference_fix(cluster, &report, &self.objects[name]);
            self.assert_composes(name, "MySQLv2");
        }

        step("One that may gives the others back");
        release.run_job("--set migrator.compositeGroups={example.org}").succeeds();
        for name in LOST {
            self.assert_composes(name, if name == "reverted" { "MySQL" } else { "MySQLv2" });
        }

        step("The composite keeps its Usage on the alias, and another protects the successor");
        self.composites.await_success("used");
        let mut used: Vec<_> =
            cluster.api.list("Usage").iter().map(|usage| usage["spec"]["of"].clone()).collect();
        used.sort_by_key(|of| of["kind"].to_string());
        let ends: Vec<_> = used.iter().map(|of| json!([of["kind"], of["resourceRef"]["name"]])).collect();
        assert_eq!(ends, ["MySQL", "MySQLv2"].map(|kind| json!([kind, self.objects["used"]])));
        assert_eq!(provider.take_ledger(), [""; 0]);
    }

    fn convert_and_release(&self) {
        let Scene { cluster, release, provider } = &self.scene;
        step("Now the conversion passes. `Resources` mode takes one more run");
        for name in ["refused", "reverted", "legacy", "used"] {
            cluster.apply("", &new_composition(cluster, name)).succeeds();
        }
        self.composites.await_failure("legacy", "cannot change the kind");
        release.run_existing_job().succeeds();
        for (name, object) in &self.objects {
            let alias =
                cluster.api.until("MySQL", object, "is released", |it| handover_phase(it) == "released");
            let id = |object| annotation(object, "crossplane.io/external-name").to_owned();
            assert_eq!(id(&cluster.api.get("MySQLv2", object)), id(&alias));
            self.assert_composes(name, "MySQLv2");
        }
        assert_eq!(cluster.api.list("MySQLv2").len(), NAMES.len());
        cluster.tool(&format!("finish --backup {}", cluster.dir().join("last.json").display())).succeeds();
        assert_eq!(provider.take_ledger(), [""; 0]);
    }

    fn assert_composes(&self, name: &str, kind: &str) {
        let wanted = [self.objects[name].as_str()];
        self.scene.cluster.api.until("XDatabase", name, "is in step with its first object", |it| {
            referenced_names(it, kind) == wanted && provider::condition(it, "Synced")["status"] == "True"
        });
    }
}
