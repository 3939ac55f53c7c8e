//! The whole window, there and back and there again, with many tenants on one cluster.

use std::collections::BTreeMap;
use std::time::Duration;

use harness::composite::Mode::{self, Pipeline, Resources};
use harness::composite::run_lost_reference_fix;
use harness::{
    ControlPlane, RunningChart, Scene, Side, assert_blocked, crds, eventually, handover_phase, merged, step,
    until, until_within, url, yaml,
};
use serde_json::{Value, json};

use super::Version::{One, Two};
use super::packages::{ProviderPackage, install_function};
use super::tenants::Extra::{Secret, Usage};
use super::tenants::Owner::{Claim, Composite};
use super::tenants::Switch::{AfterMigrate, BeforeMigrate, BeforeUpgrade};
use super::tenants::Way::{Accepted, Moved, Refused, Reverted, Unseen};
use super::tenants::{Extra, Owner, Switch, Tenant, Way};
use super::{Crossplane, Version};
use crate::registry::Registry;
use crate::sandbox::Keep;

const ACCEPT: &str = "metadata: {annotations: {linode-migrate/accept: early-switch}}";
const VALIDATION_MODE: &str = "crossplane.io/composition-schema-aware-validation-mode";

const fn tenant(
    name: &'static str,
    since: Version,
    owner: Owner,
    mode: Mode,
    extras: &'static [Extra],
    switch: Switch,
) -> Tenant {
    Tenant { name, since, owner, mode, extras, switch }
}

/// Early tenants mostly have no Secret, since one happens to stop the provider short of a second database.
static ON_VERSION_1: [Tenant; 9] = [
    tenant("orderly", One, Claim, Pipeline, &[Secret, Usage], AfterMigrate),
    tenant("doomed", One, Claim, Pipeline, &[Secret], AfterMigrate),
    tenant("refused", One, Claim, Pipeline, &[], BeforeUpgrade(Refused)),
    tenant("accepted", One, Claim, Pipeline, &[], BeforeUpgrade(Accepted)),
    tenant("reverted", One, Claim, Pipeline, &[], BeforeUpgrade(Reverted)),
    tenant("moved", One, Claim, Pipeline, &[], BeforeMigrate(Moved)),
    tenant("unseen", One, Claim, Pipeline, &[Secret], BeforeMigrate(Unseen)),
    tenant("legacy", One, Claim, Resources, &[Secret, Usage], AfterMigrate),
    tenant("legacy-early", One, Claim, Resources, &[], BeforeMigrate(Accepted)),
];

static ON_VERSION_2: [Tenant; 9] = [
    tenant("orderly", Two, Composite, Pipeline, &[Secret, Usage], AfterMigrate),
    tenant("doomed", Two, Claim, Pipeline, &[Secret], AfterMigrate),
    tenant("refused", Two, Composite, Pipeline, &[], BeforeMigrate(Refused)),
    tenant("accepted", Two, Composite, Pipeline, &[], BeforeUpgrade(Accepted)),
    tenant("moved", Two, Composite, Pipeline, &[], BeforeMigrate(Moved)),
    tenant("unseen", Two, Claim, Pipeline, &[Secret], BeforeMigrate(Unseen)),
    tenant("inherited", One, Claim, Pipeline, &[Secret, Usage], AfterMigrate),
    tenant("inherited-early", One, Claim, Pipeline, &[], BeforeMigrate(Accepted)),
    tenant("reverted", One, Claim, Pipeline, &[], BeforeUpgrade(Reverted)),
];

pub fn on_version_1() {
    play(One, &ON_VERSION_1);
}

pub fn on_version_2() {
    play(Two, &ON_VERSION_2);
}

fn play(version: Version, tenants: &'static [Tenant]) {
    step("Crossplane 1, with the function and the old provider as packages");
    let (cluster, registry) = (ControlPlane::start(), Registry::start());
    // It aggregates Crossplane's roles, so it cannot wait for the CRDs.
    cluster.start_garbage_collector();
    let mut crossplane = Crossplane::install(&cluster, One);
    let _function = install_function(&cluster, &registry);
    let (package, provider) = ProviderPackage::install(&cluster, &registry);
    Claim.define(&cluster);
    let mut databases = move_in(&cluster, tenants, One);
    if version == Two {
        step("Upgrade to Crossplane 2");
        crossplane.switch_to(Two);
        Composite.define(&cluster);
        databases.extend(move_in(&cluster, tenants, Two));
    }

    step("Install the chart");
    let scene = Scene { release: RunningChart::install(&cluster, ""), provider, cluster: cluster.clone() };
    let mut window = Window { scene, package, tenants: tenants.iter().collect(), databases, edits: 0 };
    let _keep = Keep(&cluster);
    window.expect_ledger(tenants.iter().map(|tenant| format!("create {}", tenant.name)));
    window.go_forward_too_early();
    window.go_back();
    window.go_forward_and_finish();
    window.revert_after_finish();
}

/// What must stay the same for a tenant.
struct Database {
    object: String,
    id: Value,
    secret_uid: Option<Value>,
}

fn move_in(cluster: &ControlPlane, tenants: &[Tenant], version: Version) -> BTreeMap<&'static str, Database> {
    let (api, tenants) = (&cluster.api, tenants.iter().filter(|tenant| tenant.since == version));
    tenants.clone().for_each(|tenant| tenant.create(cluster));
    let settle = |tenant: &Tenant| {
        let id = eventually(&format!("{} is ready", tenant.name), || tenant.ready_on(api));
        if tenant.way() == Some(Moved) {
            tenant.compose_with(cluster, &tenant.composition()).succeeds();
        }
        let secret_uid =
            tenant.has(Secret).then(|| api.get("Secret", tenant.name)["metadata"]["uid"].clone());
        (tenant.name, Database { object: tenant.references(api, "MySQL").remove(0), id, secret_uid })
    };
    tenants.map(settle).collect()
}

struct Window {
    scene: Scene,
    package: ProviderPackage,
    tenants: Vec<&'static Tenant>,
    databases: BTreeMap<&'static str, Database>,
    edits: u8,
}

impl Window {
    fn go_forward_too_early(&mut self) {
        step("Some Compositions are converted before the upgrade");
        self.scene.cluster.tool("plan").succeeds();
        self.switch_early(BeforeUpgrade);
        self.switch_provider(Side::After);

        step("Others are converted before `migrate`");
        self.switch_early(BeforeMigrate);
        let plan = self.scene.cluster.tool("plan --format json").exits(1).json();
        for tenant in &self.tenants {
            if tenant.mode == Pipeline && tenant.way().is_some_and(|way| way != Refused) {
                assert_blocked(&plan, "MySQL", self.object(tenant), "lost-reference", "");
            }
        }

        step("The Job hands over, but may not edit composites. An administrator's `migrate` may");
        let report = self.scene.release.run_job("--set migrator.format=json").exits(1).json();
        // Crossplane 2 arrives at its own names again, so only a name from Crossplane 1 is lost for good.
        let is_lost = |it: &&&Tenant| it.since == One && it.mode == Pipeline && it.way() == Some(Accepted);
        let lost = self.tenants.iter().find(is_lost).unwrap();
        run_lost_reference_fix(&self.scene.cluster, &report, self.object(lost));
        until("the printed command has worked", || {
            lost.references(&self.scene.cluster.api, "MySQLv2") == [self.object(lost)]
        });
        self.scene.cluster.tool("migrate").succeeds();
        self.assert_all_in_charge();
        self.assert_usages_protect("MySQLv2");

        step("Deleting a claim deletes its database, through the alias too");
        let doomed = self.tenants.iter().find(|tenant| tenant.name == "doomed").unwrap();
        doomed.edit(&self.scene.cluster.api, &json!({"compositeDeletePolicy": "Foreground"}));
        self.evict("doomed");
        self.convert_all();
    }

    fn go_back(&mut self) {
        step("Revert every Composition");
        self.compose_all(Tenant::composition);
        self.await_phase("forwarding");
        self.assert_all_in_charge();
        self.change_more_than_the_kind();

        self.switch_provider(Side::Before);
        step("Roll back");
        self.scene.cluster.tool("rollback").succeeds();
        assert_eq!(self.scene.cluster.api.list("MySQLv2"), [Value::Null; 0]);
        self.assert_all_in_charge();
        self.assert_usages_protect("MySQL");
    }

    fn change_more_than_the_kind(&mut self) {
        let cluster = &self.scene.cluster;
        let tenant = *self.tenants.iter().find(|tenant| tenant.name == "refused").unwrap();
        let converted = tenant.converted(cluster).to_string();

        step(
            "A Composition changes the logical name with the kind: it is refused, and so is what its composite then does",
        );
        let renamed = yaml(&converted.replace(r#""name":"database""#, r#""name":"renamed""#));
        tenant.compose_with(cluster, &renamed).denied("get another logical name");
        tenant.compose_with(cluster, &merged(renamed, ACCEPT)).succeeds();
        self.await_failure(tenant, "has left its Composition");

        step("It misspells the kind, and is corrected");
        tenant.compose_with(cluster, &yaml(&converted.replace("MySQLv2", "MySQLV2"))).succeeds();
        until("the composite has the misspelt kind", || {
            !tenant.references(&cluster.api, "MySQLV2").is_empty()
        });
        tenant.compose_with(cluster, &tenant.composition()).succeeds();
        tenant.await_revision(&cluster.api);
        cluster.tool("plan").exits(1).says("which does not exist");
        cluster.tool("migrate").succeeds();
        self.assert_all_in_charge();
    }

    /// The old kind is no longer served. Each composite stops, and keeps its database.
    fn revert_after_finish(&mut self) {
        step("Every Composition is reverted after `finish`");
        let (cluster, api) = (&self.scene.cluster, &self.scene.cluster.api);
        for tenant in &self.tenants {
            tenant.compose_with(cluster, &tenant.composition()).succeeds();
        }
        for tenant in &self.tenants {
            tenant.await_revision(api);
            if tenant.mode == Pipeline {
                until("the composite refers to the old kind", || !tenant.references(api, "MySQL").is_empty());
            }
        }
        cluster.await_garbage_collection();
        self.expect_ledger([]);
        for tenant in &self.tenants {
            assert!(api.get("MySQLv2", self.object(tenant))["metadata"]["deletionTimestamp"].is_null());
            println!("  {} refers to {:?} as MySQL", tenant.name, tenant.references(api, "MySQL"));
        }

        step("Each composite is paused, gets its Composition and its reference back, and goes on");
        self.tenants.iter().for_each(|tenant| tenant.pause(cluster));
        // A pass that looks for the old kind lasts until it times out, after two minutes.
        until_within(Duration::from_mins(5), "every composite is paused", || {
            self.tenants
                .iter()
                .all(|it| it.composite(api).unwrap()["status"].to_string().contains("ReconcilePaused"))
        });
        for tenant in &self.tenants {
            tenant.compose_with(cluster, &tenant.converted(cluster)).succeeds();
            tenant.resume_with(api, self.object(tenant));
        }
        self.assert_all_in_charge();
    }

    fn go_forward_and_finish(&mut self) {
        self.switch_provider(Side::After);
        step("In the right order, the Job needs no help");
        self.scene.release.run_job("--set migrator.runId=again").succeeds();
        self.convert_all();
        self.assert_usages_protect("MySQLv2");
        self.show_schema_validation();

        step("Deleting a claim deletes its database, despite its own Usage");
        self.evict("orderly");

        step("Finish");
        let cluster = &self.scene.cluster;
        cluster.tool(&format!("finish --backup {}", cluster.dir().join("last.json").display())).succeeds();
        self.scene.release.uninstall();
        self.assert_all_in_charge();
        self.assert_usages_protect("MySQLv2");
        // Crossplane 2 would have brought it back by now.
        until("the old CRD is gone", || {
            self.scene.cluster.api.find("CustomResourceDefinition", &crds::name("MySQL")).is_none()
        });
    }

    fn object(&self, tenant: &Tenant) -> &str {
        &self.databases[tenant.name].object
    }

    fn switch_provider(&mut self, side: Side) {
        step(if side == Side::After {
            "Upgrade the provider's package"
        } else {
            "Downgrade the provider's package"
        });
        self.package.switch_to(&self.scene.cluster, &self.scene.provider, side);
        self.expect_ledger([]);
    }

    fn switch_early(&self, moment: fn(Way) -> Switch) {
        let (cluster, release) = (&self.scene.cluster, &self.scene.release);
        for tenant in &self.tenants {
            let Some(way) = tenant.way().filter(|way| tenant.switch == moment(*way)) else { continue };
            let converted = tenant.converted(cluster);
            match way {
                Refused => {
                    tenant
                        .compose_with(cluster, &converted)
                        .denied("not handed over yet")
                        .says(self.object(tenant));
                }
                Accepted | Moved | Reverted => {
                    tenant.compose_with(cluster, &merged(converted, ACCEPT)).succeeds();
                    let is_legacy = tenant.mode == Resources;
                    self.await_failure(
                        tenant,
                        if is_legacy { "cannot change the kind" } else { "second database" },
                    );
                }
                Unseen => {
                    release.kill_all();
                    tenant.compose_with(cluster, &converted).succeeds();
                    self.await_failure(tenant, "failed calling webhook");
                    release.roll_out();
                    self.await_failure(tenant, "second database");
                }
            }
            if way == Reverted {
                tenant.compose_with(cluster, &tenant.composition()).succeeds();
                tenant.await_revision(&cluster.api);
                until("the composite tries the old kind again", || {
                    !tenant.references(&cluster.api, "MySQL").is_empty()
                });
            }
        }
        self.expect_ledger([]);
    }

    /// A composite whose name for an object changes at every pass never gets to write its status, so this reads Events.
    fn await_failure(&self, tenant: &Tenant, message: &str) {
        let api = &self.scene.cluster.api;
        let uid = tenant.composite(api).unwrap()["metadata"]["uid"].take();
        let events = format!("{}?fieldSelector=involvedObject.uid%3D{}", url("Event"), uid.as_str().unwrap());
        until(&format!("{} fails with {message:?}", tenant.name), || {
            api.send("GET", &events, None).unwrap().to_string().contains(message)
        });
    }

    fn convert_all(&mut self) {
        step("Convert every Composition");
        self.compose_all(|tenant| tenant.converted(&self.scene.cluster));
        self.await_phase("released");
        self.assert_all_in_charge();
    }

    /// In `Resources` mode a composite needs `migrate` to follow a change of kind.
    fn compose_all(&self, composition: impl Fn(&Tenant) -> Value) {
        let cluster = &self.scene.cluster;
        for tenant in &self.tenants {
            tenant.compose_with(cluster, &composition(tenant)).succeeds();
        }
        self.tenants.iter().for_each(|tenant| tenant.await_revision(&cluster.api));
        if self.tenants.iter().any(|tenant| tenant.mode == Resources) {
            cluster.tool("migrate").succeeds();
        }
    }

    fn await_phase(&self, wanted: &str) {
        for tenant in &self.tenants {
            let is_there = |alias: &Value| handover_phase(alias) == wanted;
            self.scene.cluster.api.until("MySQL", self.object(tenant), &format!("is {wanted}"), is_there);
        }
    }

    /// An edit of each claim reaches the database that it began with, and nothing else happens to any.
    fn assert_all_in_charge(&mut self) {
        let api = &self.scene.cluster.api;
        self.edits += 1;
        let address = format!("192.0.2.{}/32", self.edits);
        self.tenants.iter().for_each(|tenant| tenant.edit(api, &json!({"address": address})));
        self.expect_ledger(
            self.tenants.iter().map(|tenant| format!("change {} allowList to [\"{address}\"]", tenant.name)),
        );
        for tenant in &self.tenants {
            let database = &self.databases[tenant.name];
            assert_eq!(
                eventually(&format!("{} is ready", tenant.name), || tenant.ready_on(api)),
                database.id
            );
            let references = [tenant.references(api, "MySQL"), tenant.references(api, "MySQLv2")].concat();
            assert_eq!(references, [database.object.as_str()]);
            let secret_uid =
                api.find("Secret", tenant.name).map(|mut secret| secret["metadata"]["uid"].take());
            assert_eq!(secret_uid, database.secret_uid);
        }
    }

    fn assert_usages_protect(&self, kind: &str) {
        let (cluster, api) = (&self.scene.cluster, &self.scene.cluster.api);
        for tenant in self.tenants.iter().filter(|tenant| tenant.has(Usage)) {
            let name = self.object(tenant);
            api.until(kind, name, "is in use", |it| {
                it["metadata"]["labels"]["crossplane.io/in-use"] == "true"
            });
            api.patch(kind, name, &yaml("metadata: {annotations: {linode-migrate/allow-deletion: 'true'}}"));
            cluster.kubectl(&format!("delete {kind} {name} --dry-run=server")).exits(1).says("in-use by");
            api.patch(kind, name, &yaml("metadata: {annotations: {linode-migrate/allow-deletion: null}}"));
        }
    }

    /// While the bridge is there, Crossplane 1 cannot check a patch into `updates[0]`.
    fn show_schema_validation(&self) {
        let cluster = &self.scene.cluster;
        let Some(tenant) = self.tenants.iter().find(|tenant| tenant.mode == Resources) else { return };
        step("Crossplane's own validation refuses the patch into a list, until the advice is followed");
        let in_mode = |composition, mode: &str| {
            merged(composition, &format!("metadata: {{annotations: {{{VALIDATION_MODE}: {mode}}}}}"))
        };
        for mode in ["loose", "strict"] {
            cluster
                .apply("--dry-run=server", &in_mode(tenant.converted(cluster), mode))
                .exits(1)
                .says("by index");
            let file = cluster.dir().join("composition.json");
            std::fs::write(&file, in_mode(tenant.composition(), mode).to_string()).unwrap();
            cluster
                .tool(&format!("check {}", file.display()))
                .exits(1)
                .says(&format!("`{VALIDATION_MODE}: warn`"));
        }
        cluster
            .apply("--dry-run=server", &in_mode(tenant.converted(cluster), "warn"))
            .succeeds()
            .says("by index");
    }

    fn evict(&mut self, name: &str) {
        let api = &self.scene.cluster.api;
        let tenant = self.tenants.remove(self.tenants.iter().position(|tenant| tenant.name == name).unwrap());
        tenant.delete(api);
        self.expect_ledger([format!("delete {name}")]);
        until("its objects are gone", || {
            ["MySQL", "MySQLv2"].iter().all(|kind| api.find(kind, self.object(tenant)).is_none())
                && api.find("Secret", name).is_none()
        });
    }

    /// Waits until the provider has done these things, and asserts that it did no other.
    #[track_caller]
    fn expect_ledger(&self, expected: impl IntoIterator<Item = String>) {
        let mut missing: Vec<_> = expected.into_iter().collect();
        until(&format!("the ledger has {missing:?}"), || {
            for line in self.scene.provider.take_ledger() {
                let index = missing.iter().position(|it| *it == line);
                missing.remove(index.unwrap_or_else(|| panic!("nobody asked for: {line}")));
            }
            missing.is_empty()
        });
    }
}
