//! One window, with an app for each moment at which Git can change.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use harness::{
    ALLOW_DELETION, ControlPlane, MAP_WINDOW, Provider, Scene, Side, crds, estate, eventually,
    has_prune_exemptions, merged, mysql_v2_with_window, old_database, report_entry, step, until, yaml,
};
use serde_json::{Value, json};

use super::Habit::{Between, Deleted, Early, Late, Orderly, OwnOptions, Replacing, Untuned};
use super::{App, Habit, Repository, Tool, Trouble};
use crate::sandbox::Keep;

const FIRST_ADDRESS: &str = "192.0.2.1/32";
const SECOND_ADDRESS: &str = "192.0.2.2/32";
const THIRD_ADDRESS: &str = "192.0.2.3/32";

struct Window<'a, T> {
    tool: &'a T,
    apps: &'a [App],
    repository: &'a Repository,
    scene: &'a Scene,
    /// The UID of each app's Secret.
    secrets: BTreeMap<String, Value>,
}

pub fn play<T: Tool>(start: fn(&Arc<ControlPlane>, &Repository) -> T) {
    step("Git is delivered to the old provider");
    let cluster = ControlPlane::start();
    crds::install(&cluster, Side::Before);
    let (provider, repository) = (Provider::start(&cluster.api, Side::Before), Repository::create(&cluster));
    let app = |mode, habit: &Habit| App { name: format!("{mode}{habit:?}").to_lowercase(), habit: *habit };
    let apps: Vec<_> =
        T::MODES.iter().flat_map(|mode| T::HABITS.iter().map(move |habit| app(mode, habit))).collect();
    for app in &apps {
        repository.write(&app.database_file(), &app.database());
        repository.write(&format!("{}/others.yaml", app.name), &app.others());
    }
    repository.commit("Add the apps");
    let tool = start(&cluster, &repository);
    let _keep = Keep(&cluster);
    cluster.start_garbage_collector();
    for app in &apps {
        tool.create(app);
    }
    let secret = |app: &App| {
        let secret = eventually("there is a Secret", || cluster.api.find("Secret", &app.name));
        (app.name.clone(), secret["metadata"]["uid"].clone())
    };
    let secrets = apps.iter().map(secret).collect();

    step("The chart is installed");
    let scene = Scene { release: tool.install_chart(&repository), provider, cluster: cluster.clone() };
    let _keep = Keep(&cluster);
    let mut window = Window { tool: &tool, apps: &apps, repository: &repository, scene: &scene, secrets };
    window.prepare();
    window.upgrade();
    window.recover();
    window.migrate();
    window.go_back_and_forth();
    window.finish();
    window.revert_after_finish();
}

impl App {
    fn database_file(&self) -> String {
        format!("{}/database.yaml", self.name)
    }

    fn database(&self) -> String {
        let mut database = old_database("MySQL", &self.name);
        database["spec"]["forProvider"]["allowList"] = json!([FIRST_ADDRESS]);
        let own = match self.habit {
            OwnOptions => json!({
                "argocd.argoproj.io/sync-options": "SkipDryRunOnMissingResource=true",
                "kustomize.toolkit.fluxcd.io/prune": "enabled",
            }),
            Replacing => json!({"argocd.argoproj.io/sync-options": "Replace=true"}),
            _ => return serde_saphyr::to_string(&database).unwrap(),
        };
        database["metadata"]["annotations"] = own;
        serde_saphyr::to_string(&database).unwrap()
    }

    fn has_window(&self) -> bool {
        matches!(self.habit, Orderly | Early | Between | Late | Untuned)
    }

    fn others(&self) -> String {
        let name = &self.name;
        let mut objects = vec![
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "namespace": "default"}}),
        ];
        objects.extend(self.has_window().then(|| mysql_v2_with_window(&format!("{name}-v2"), MAP_WINDOW)));
        if matches!(self.habit, Orderly | Early | Late) {
            let renamed = |it| merged(estate::manifest(it), &format!("metadata: {{name: {name}}}"));
            objects.extend(["web", "logs", "reader"].map(renamed));
        }
        objects.iter().map(|it| serde_saphyr::to_string(it).unwrap()).collect::<Vec<_>>().join("---\n")
    }
}

/// Waits until `look` has no complaint, or one with that sign.
pub fn await_look(name: &str, sign: Option<&str>, look: impl Fn() -> Option<String>) {
    let mut earlier = None;
    until(&format!("{name} shows {}", sign.unwrap_or("green")), || {
        let now = look();
        if now != earlier {
            if let Some(it) = &now {
                println!("  {name}: {it}");
            }
            earlier.clone_from(&now);
        }
        let holds = sign.map_or(now.is_none(), |sign| now.is_some_and(|it| it.contains(sign)));
        if !holds {
            std::thread::sleep(Duration::from_millis(400));
        }
        holds
    });
}

impl<T: Tool> Window<'_, T> {
    fn with(&self, habits: &[Habit]) -> impl Iterator<Item = &App> {
        self.apps.iter().filter(|app| habits.contains(&app.habit))
    }

    fn convert(&self, habits: &[Habit], args: &str) {
        let dirs: Vec<_> =
            self.with(habits).map(|app| format!("{}/{}", self.repository.dir.display(), app.name)).collect();
        self.scene.cluster.tool(&format!("convert --write {args} {}", dirs.join(" "))).succeeds();
    }

    fn refresh(&self) {
        self.tool.refresh(&self.apps.iter().collect::<Vec<_>>());
    }

    fn commit(&self, message: &str) {
        self.repository.commit(message);
        self.refresh();
    }

    /// Every app but these is green, and every Secret is the one that it was.
    fn expect(&self, troubles: &[(Habit, Trouble)]) {
        for app in self.apps {
            let trouble = troubles.iter().find(|(habit, _)| *habit == app.habit);
            await_look(&app.name, trouble.map(|(_, it)| T::sign_of(*it)), || {
                let complaint = self.tool.complaint(app);
                // Between two looks at Git, Argo CD answers from a cache that forgets a failed comparison.
                if trouble.is_some() && complaint.is_none() {
                    self.tool.refresh(&[app]);
                }
                complaint
            });
        }
        self.scene.cluster.await_garbage_collection();
        for (name, uid) in &self.secrets {
            assert_eq!(
                self.scene.cluster.api.get("Secret", name)["metadata"]["uid"],
                *uid,
                "the Secret {name}"
            );
        }
    }

    /// All are green, and another look starts no sync.
    fn expect_rest(&self) {
        self.expect(&[]);
        let syncs = self.tool.syncs();
        self.refresh();
        self.expect(&[]);
        assert!(syncs > 0 && self.tool.syncs() == syncs, "the tool has synced again");
    }

    fn expect_ledger(&self, mut expected: Vec<String>) {
        let mut ledger = Vec::new();
        until("the provider has acted", || {
            ledger.extend(self.scene.provider.take_ledger());
            ledger.len() >= expected.len()
        });
        ledger.sort();
        expected.sort();
        assert_eq!(ledger, expected);
    }

    /// The rules that `plan` names for each app.
    fn planned(&self) -> Vec<Vec<String>> {
        let ((kind, prefix), plan) = (T::REPORTED_AS, self.scene.cluster.tool("plan --format json").json());
        let rules = |app: &App| {
            let entries = plan["objects"].as_array().unwrap().iter();
            let own =
                entries.filter(|it| it["kind"] == kind && it["name"] == format!("{prefix}{}", app.name));
            own.flat_map(|it| it["findings"].as_array().unwrap())
                .map(|it| it["rule"].as_str().unwrap().to_owned())
                .collect()
        };
        self.apps.iter().map(rules).collect()
    }

    fn prepare(&self) {
        let cluster = &self.scene.cluster;
        for app in self.apps.iter().filter(|app| !matches!(app.habit, OwnOptions | Replacing)) {
            cluster.api.until("MySQL", &app.name, "has the prune exemptions", has_prune_exemptions);
        }
        self.refresh();
        self.expect_rest();
        let windowed =
            self.apps.iter().filter(|app| app.has_window()).map(|app| format!("create {}-v2", app.name));
        self.expect_ledger(
            self.apps.iter().map(|app| format!("create {}", app.name)).chain(windowed).collect(),
        );

        step("The plan names the apps, until they have the page's settings");
        cluster.tool("status");
        assert_eq!(self.planned(), self.apps.iter().map(T::warnings).collect::<Vec<_>>());
        self.apps.iter().filter(|app| app.habit != Untuned).for_each(|app| self.tool.tune(app));
        for (app, rules) in self.apps.iter().zip(self.planned()).filter(|(app, _)| app.habit != Untuned) {
            assert!(rules.iter().all(|rule| rule == "blocks-sync"), "{}: {rules:?}", app.name);
        }

        step("Git is converted before the upgrade: its fields, or all of it");
        self.convert(&[Orderly, Replacing], "--only fields");
        self.convert(&[Early, OwnOptions], "");
        self.commit("Convert before the upgrade");
        self.expect(&[(Early, Trouble::EarlyKind), (OwnOptions, Trouble::EarlyKind)]);
        for (app, rules) in self.apps.iter().zip(self.planned()).filter(|(app, _)| app.habit == Orderly) {
            assert_eq!(rules, [""; 0], "{}", app.name);
        }
        self.expect_ledger(Vec::new());
    }

    fn upgrade(&self) {
        step("The provider is upgraded");
        self.scene.switch_to(Side::After);
        for app in self.with(&[Late]) {
            self.scene
                .cluster
                .api
                .until("Instance", &app.name, "is swept", |it| it["spec"]["forProvider"]["group"].is_null());
        }
        self.refresh();
        let mut troubles = vec![
            (Early, Trouble::EarlyKind),
            (OwnOptions, Trouble::EarlyKind),
            (Late, Trouble::RemovedField),
            (Untuned, Trouble::Drift),
        ];
        self.expect(&troubles);

        step("Git is converted before migrate");
        self.convert(&[Between], "");
        self.commit("Convert before migrate");
        troubles.push((Between, Trouble::EarlyKind));
        self.expect(&troubles);
        self.expect_ledger(Vec::new());
    }

    fn recover(&mut self) {
        step(
            "A deletion gets past the protection while Git has the new kind, and `recover` keeps the database",
        );
        let (cluster, api) = (&self.scene.cluster, &self.scene.cluster.api);
        let doomed: Vec<_> = self.apps.iter().filter(|app| app.habit == Deleted).collect();
        self.convert(&[Deleted], "");
        self.commit("Convert a database that will be deleted");
        for App { name, .. } in &doomed {
            cluster.kubectl(&format!("annotate mysql {name} {ALLOW_DELETION}")).succeeds();
            // Argo CD's prune is this request, and may come first.
            cluster.kubectl(&format!("delete mysql {name} --cascade=foreground --wait=false")).succeeds();
            until("the Secret has gone", || api.find("Secret", name).is_none());
        }
        cluster.tool("recover").succeeds();
        for app in doomed {
            await_look(&app.name, None, || self.tool.complaint(app));
            self.secrets.insert(app.name.clone(), api.get("Secret", &app.name)["metadata"]["uid"].clone());
        }
        self.expect_ledger(Vec::new());
    }

    fn migrate(&self) {
        step("The Job migrates, and the apps that were early complete by themselves");
        self.tool.migrate(&self.scene.release);
        for app in self.with(&[Early, Between, OwnOptions]) {
            await_look(&app.name, None, || self.tool.complaint(app));
        }
        self.refresh();
        self.expect(&[(Late, Trouble::RemovedField), (Untuned, Trouble::Drift)]);
        self.scene.cluster.tool("finish --dry-run").exits(1).says("still-declared").says("still-forwarding");

        step("Git is converted after migrate");
        self.convert(&[Orderly, Late, Replacing, Untuned], "");
        self.commit("Convert after migrate");
        self.expect_rest();
        self.expect_ledger(Vec::new());
    }

    /// Changes each app's database in Git, and waits until that has reached the cloud.
    fn edit(&self, from: &str, to: &str) {
        for file in self.apps.iter().map(App::database_file) {
            self.repository.write(&file, &self.repository.read(&file).replace(from, to));
        }
        self.commit("Edit the allow lists");
        self.expect_ledger(
            self.apps.iter().map(|app| format!("change {} allowList to [{to:?}]", app.name)).collect(),
        );
        self.expect_rest();
    }

    fn go_back_and_forth(&self) {
        let api = &self.scene.cluster.api;
        step("The switch of kind is reverted");
        assert_eq!(api.list("MySQL"), [Value::Null; 0]);
        for app in self.apps {
            self.repository.write(&app.database_file(), &app.database());
        }
        self.commit("Revert the switch of kind");
        self.expect_rest();
        self.expect_ledger(Vec::new());

        step("An edit of the old kind reaches the database, and `finish` leaves its alias alone");
        self.edit(FIRST_ADDRESS, SECOND_ADDRESS);
        self.scene.cluster.tool("finish").exits(1).says("still-forwarding");
        assert_eq!(api.list("MySQL").len(), self.apps.len());

        step("Git is converted again");
        self.convert(T::HABITS, "");
        self.commit("Convert again");
        self.expect(&[]);
        self.edit(SECOND_ADDRESS, THIRD_ADDRESS);
    }

    /// The old kind is no longer served, and nothing of ours protects the new one.
    fn revert_after_finish(&self) {
        step("The switch of kind is reverted after `finish`");
        let converted: Vec<_> =
            self.apps.iter().map(|app| self.repository.read(&app.database_file())).collect();
        for app in self.apps {
            self.repository.write(&app.database_file(), &app.database());
        }
        self.commit("Revert the switch of kind, too late");
        self.expect(&T::HABITS.iter().map(|habit| (*habit, Trouble::UnservedKind)).collect::<Vec<_>>());
        self.expect_ledger(Vec::new());

        step("That revert is taken back");
        for (app, text) in self.apps.iter().zip(converted) {
            self.repository.write(&app.database_file(), &text);
        }
        self.commit("Convert once more");
        for app in self.apps.iter().filter(|app| app.habit != Untuned) {
            await_look(&app.name, None, || self.tool.complaint(app));
        }
        self.expect_ledger(Vec::new());
    }

    fn finish(&self) {
        step("The window ends, with no source waived");
        for app in self.with(&[Untuned]) {
            self.tool.sync_by_hand(app);
        }
        self.expect(&[]);
        for app in self.with(&[Replacing]) {
            // Without us, its next replace would drop the ID, and the provider would create a second database.
            let report = self.scene.cluster.tool("finish --dry-run --format json").exits(1).json();
            let fix = report_entry(&report, "MySQLv2", &app.name)["findings"][0]["fix"].as_str().unwrap();
            let manifest =
                merged(yaml(&self.repository.read(&app.database_file())), fix.split('`').nth(1).unwrap());
            self.repository.write(&app.database_file(), &serde_saphyr::to_string(&manifest).unwrap());
            self.commit("Add the ID");
            self.tool.sync_by_hand(app);
            until("the ID is delivered", || {
                !self.scene.cluster.tool("finish --dry-run --format json").stdout.contains(&app.name)
            });
        }
        self.tool.finish(&self.scene.release);
        self.refresh();
        self.expect_rest();
        self.expect_ledger(Vec::new());
    }
}
