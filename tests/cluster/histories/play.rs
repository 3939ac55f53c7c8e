//! Playing many histories in step, on the cluster that goes through the window and on the control.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use harness::provider::DAYS;
use harness::*;
use serde_json::{Value, json};

use super::draw::{Change, Edit, History, Round, Start, WINDOW};
use super::judge::{ONLY_AT_LINODE, View, unasked_writes};
use super::sharing::drops_shared_value;
use super::tools::{Tool, deliver, name_of};

const ID: &str = "crossplane.io/external-name";
const ACCEPT: &str = "linode-migrate/accept";
/// For a difference that the controller may still be working on.
const LAST_CHANCE: Duration = Duration::from_secs(5);
const QUIET: Duration = Duration::from_millis(300);

pub struct Failure {
    pub round: usize,
    what: String,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "at step {} ({:?}): {}", self.round, WINDOW[self.round], self.what)
    }
}

#[derive(Default)]
pub struct Outcome {
    /// The first of each history that has one, by its position.
    pub failures: BTreeMap<usize, Failure>,
    pub counts: BTreeMap<&'static str, usize>,
}

struct Database<'a> {
    history: &'a History,
    index: usize,
    /// In the new kind's terms.
    manifest: Value,
    has_new_kind: bool,
    /// A source or a person has set the size that the spec has.
    has_asked_size: bool,
}

/// A change of a source, which holds only if it is not refused.
struct Commit {
    name: String,
    manifest: Value,
    has_new_kind: bool,
    may_be_refused: bool,
}

struct Site {
    provider: Provider,
    cluster: Arc<ControlPlane>,
}

struct Play<'a> {
    /// Those that have not failed, by name.
    databases: BTreeMap<String, Database<'a>>,
    outcome: Outcome,
    round: usize,
    /// Between the upgrade and `migrate` nothing manages the databases, so the control's provider rests too.
    is_unmanaged: bool,
    /// Of the subject and the control, as the last round left them.
    views: Rc<[View; 2]>,
    release: Option<RunningChart>,
    subject: Site,
    control: Site,
}

pub fn play(histories: &[History]) -> Outcome {
    let start = |side| {
        let cluster = ControlPlane::start();
        crds::install(&cluster, side);
        crds::create_or_replace(&cluster, [&crds::schemaless("XDatabase")]);
        let provider = Provider::stopped(&cluster.api);
        provider.cloud().late_initializes_all = true;
        provider.cloud().has_only_the_old_client = side == Side::After;
        provider.spawn_as(&cluster.api.kubeconfig, side);
        Site { provider, cluster }
    };
    let (subject, control) = std::thread::scope(|scope| {
        let control = scope.spawn(|| start(Side::After));
        (start(Side::Before), control.join().unwrap())
    });
    subject.cluster.start_garbage_collector();
    let database = |(index, history): (usize, &'_ History)| {
        let name = format!("db{index}");
        let manifest = history.first_manifest(&name);
        (name, index, manifest)
    };
    let databases = histories.iter().enumerate().map(database).map(|(name, index, manifest)| {
        (
            name,
            Database {
                history: &histories[index],
                index,
                manifest,
                has_new_kind: false,
                has_asked_size: false,
            },
        )
    });
    let mut play = Play {
        databases: databases.collect(),
        outcome: Outcome::default(),
        round: 0,
        is_unmanaged: false,
        views: Rc::default(),
        release: None,
        subject,
        control,
    };
    play.create();
    for (position, round) in WINDOW.into_iter().enumerate() {
        step(&format!("{position}: {round:?}"));
        play.round = position;
        play.take(round);
    }
    play.count("passed", play.databases.len());
    play.outcome
}

/// A manifest or a patch, as it is written for the old kind.
fn in_old_terms(mut object: Value) -> Value {
    if object.get("kind").is_some() {
        object = merged(object, "{kind: MySQL, spec: {forProvider: {engineId: mysql/8.0.30}}}");
    }
    if let Some(day) = object.pointer_mut("/spec/forProvider/updates/0/dayOfWeek") {
        *day = (1..).zip(DAYS).find(|(number, _)| *day == *number).unwrap().1.into();
    }
    object
}

/// Whether the change has no effect on the stored object, as that has the value already.
fn is_in_effect(patch: &Value, object: &Value) -> bool {
    match patch {
        Value::Object(members) => members.iter().all(|(key, member)| is_in_effect(member, &object[key])),
        _ => patch == object,
    }
}

impl Play<'_> {
    fn count(&mut self, what: &'static str, number: usize) {
        *self.outcome.counts.entry(what).or_default() += number;
    }

    fn fail(&mut self, name: &str, what: String) {
        if let Some(database) = self.databases.remove(name) {
            self.outcome.failures.insert(database.index, Failure { round: self.round, what });
        }
    }

    fn look(&mut self) -> Rc<[View; 2]> {
        self.views =
            Rc::new([&self.subject, &self.control].map(|side| View::of(&side.cluster.api, &side.provider)));
        self.views.clone()
    }

    fn tool(&self, arguments: &str) -> Value {
        self.subject.cluster.tool(&format!("{arguments} --format json --rate-limit 0")).json()
    }

    /// None if there is no name.
    fn tool_on(&self, arguments: &str, names: &[String]) -> Option<Value> {
        (!names.is_empty()).then(|| self.tool(&format!("{arguments} --name {}", names.join(","))))
    }

    fn switch_provider(&self, side: Side) {
        self.subject.provider.stop();
        crds::install(&self.subject.cluster, side);
        self.subject.provider.restart(side);
    }

    fn unchanged(name: &str, database: &Database<'_>, has_new_kind: bool) -> Commit {
        Commit {
            name: name.to_owned(),
            manifest: database.manifest.clone(),
            has_new_kind,
            may_be_refused: false,
        }
    }

    fn create(&mut self) {
        self.commit(self.databases.iter().map(|(name, it)| Self::unchanged(name, it, false)).collect());
        self.judge();
        let values =
            [yaml("[{publicAccess: false, subnetId: 1, vpcId: 2}]"), json!("shop/stopwords"), json!(0.1)];
        for (name, database) in &self.databases {
            let starts = [Start::PrivateNetwork, Start::EngineConfiguration, Start::EngineConfiguration];
            for ((field, value), start) in ONLY_AT_LINODE.iter().zip(&values).zip(starts) {
                if database.history.start.contains(&start) {
                    self.subject.provider.cloud().database_with_label(name)[field] = value.clone();
                }
            }
        }
    }

    fn take(&mut self, round: Round) {
        match round {
            Round::Edits => self.edit(),
            Round::Install => {
                self.release = Some(RunningChart::install(&self.subject.cluster, "--set replicas=1"));
            }
            Round::Upgrade => {
                self.control.provider.stop();
                self.control.provider.cloud().has_only_the_old_client = false;
                self.is_unmanaged = true;
                self.switch_provider(Side::After);
            }
            Round::Recover => self.recover(),
            Round::Migrate => self.migrate(&self.databases.keys().cloned().collect::<Vec<_>>()),
            Round::SecondAttempt => {
                let names: Vec<_> = self.edits_due().into_iter().map(|(name, _)| name).collect();
                self.switch_provider(Side::Before);
                if let Some(report) = self.tool_on("rollback --kind MySQL --observe-timeout 5s", &names) {
                    self.count("given back by `rollback`", entries(&report, "restored").len());
                }
                self.switch_provider(Side::After);
                self.migrate(&names);
            }
            Round::SwitchAll => {
                // The second time is for what was refused, and has had its remedy.
                for _ in 0..2 {
                    let left = self.databases.iter().filter(|(_, database)| !database.has_new_kind);
                    self.commit(left.map(|(name, database)| Self::unchanged(name, database, true)).collect());
                    if self.databases.values().all(|database| database.has_new_kind) {
                        break;
                    }
                    self.await_controller();
                }
            }
            Round::Finish => self.finish(),
            Round::RevertAll => self.revert(),
        }
        self.judge();
    }

    fn edits_due(&self) -> Vec<(String, Edit)> {
        let due = |database: &Database<'_>| {
            database.history.edits.iter().find(|edit| edit.0 == self.round).map(|it| it.1)
        };
        self.databases.iter().filter_map(|(name, database)| Some((name.clone(), due(database)?))).collect()
    }

    fn edit(&mut self) {
        let ([subject, control], mut commits) = (&*self.views.clone(), Vec::new());
        for (name, edit) in self.edits_due() {
            let (database, live) = (&self.databases[&name], &control.managers[&name]);
            let mut commit = Self::unchanged(&name, database, database.has_new_kind);
            let change = match edit {
                Edit::InSource(change) => Some(change),
                Edit::Redeliver => None,
                Edit::SwitchKind(change) => {
                    commit.has_new_kind ^= true;
                    change
                }
                Edit::ByHand(change) | Edit::ByHandOnSuccessor(change) => {
                    let manager = subject.managers[&name]["kind"].as_str().unwrap();
                    let has_alias =
                        !database.has_new_kind && self.subject.cluster.api.find("MySQL", &name).is_some();
                    // An alias is always paused, so `kubectl annotate` cannot pause it.
                    let on_alias = has_alias && edit == Edit::ByHand(change) && change != Change::TogglePause;
                    self.patch(
                        &name,
                        if on_alias { "MySQL" } else { manager },
                        &change.patch(live, self.round),
                    );
                    continue;
                }
                Edit::AtLinode(change) => {
                    self.edit_at_linode(&subject.managers[&name], change);
                    continue;
                }
                Edit::DeleteOldObject | Edit::RollBack => unreachable!(),
            };
            // A server-side apply would share such a value with its other owner, and the two objects have not the same.
            let patch =
                change.map(|it| it.patch(&commit.manifest, self.round)).filter(|it| !is_in_effect(it, live));
            if patch.as_ref().is_some_and(|patch| drops_shared_value(patch, live)) {
                self.count("changes left out, as they drop a value with two owners", 1);
            } else if let Some(patch) = patch {
                json_patch::merge(&mut commit.manifest, &patch);
                commit.may_be_refused = database.history.tool.is_client_side_helm()
                    && (matches!(edit, Edit::SwitchKind(_)) || change == Some(Change::TogglePause));
            }
            commits.push(commit);
        }
        self.commit(commits);
    }

    fn patch(&mut self, name: &str, kind: &str, patch: &Value) {
        self.count("edits by hand", 1);
        let own = if kind == "MySQL" { in_old_terms(patch.clone()) } else { patch.clone() };
        let send = |side: &Site, kind, patch| {
            side.cluster.api.as_manager("kubectl-patch").send(
                "PATCH",
                &format!("{}/{name}", url(kind)),
                Some(patch),
            )
        };
        match send(&self.subject, kind, &own) {
            Ok(_) => drop(send(&self.control, "MySQLv2", patch).unwrap()),
            Err(refusal) => return self.fail(name, format!("an edit by hand was refused: {refusal}")),
        }
        if let Some(size) = patch.pointer("/spec/forProvider/clusterSize") {
            self.databases.get_mut(name).unwrap().has_asked_size |= !size.is_null();
        }
    }

    fn edit_at_linode(&mut self, manager: &Value, change: Change) {
        self.count("edits at Linode", 1);
        let name = name_of(manager);
        for (side, kind) in [(&self.subject, manager["kind"].as_str().unwrap()), (&self.control, "MySQLv2")] {
            let mut cloud = side.provider.cloud();
            let database = cloud.database_with_label(name);
            let mut patch = change.patch(&json!({"spec": {"forProvider": database}}), self.round);
            if let Some(Value::Array(addresses)) = patch.pointer_mut("/spec/forProvider/allowList") {
                addresses.sort_by_key(|address| address.as_str().unwrap().to_owned());
            }
            json_patch::merge(database, &patch["spec"]["forProvider"]);
            drop(cloud);
            // In the place of the provider's poll.
            side.cluster.api.patch(
                kind,
                name,
                &json!({"metadata": {"annotations": {"poll": self.round.to_string()}}}),
            );
        }
    }

    /// What each side's tools get. A manifest that replaces its object needs the ID on the control too.
    fn deliveries(&self, commits: &[Commit], view: &View, is_control: bool) -> Vec<(Tool, Value)> {
        let delivery = |commit: &Commit| {
            let (tool, mut manifest) = (self.databases[&commit.name].history.tool, commit.manifest.clone());
            if let Some(manager) = view.managers.get(&commit.name).filter(|_| tool.replaces()) {
                manifest["metadata"]["annotations"][ID] = annotation(manager, ID).into();
            }
            (tool, if is_control || commit.has_new_kind { manifest } else { in_old_terms(manifest) })
        };
        commits.iter().map(delivery).collect()
    }

    fn commit(&mut self, mut commits: Vec<Commit>) {
        self.count("deliveries", commits.len());
        let [subject, control] = &*self.views.clone();
        for (name, why) in deliver(&self.subject.cluster, &self.deliveries(&commits, subject, false)) {
            let commit = commits.remove(commits.iter().position(|commit| commit.name == name).unwrap());
            if commit.may_be_refused && why.contains("Switch the kind first") {
                self.count("refused: a value changed with the kind, under client-side Helm", 1);
            } else if commit.may_be_refused && why.contains("client-side Helm cannot pause it") {
                self.count("refused: a pause of the old kind, under client-side Helm", 1);
            } else {
                self.fail(&name, format!("a delivery was refused: {why}"));
            }
        }
        let refusals = deliver(&self.control.cluster, &self.deliveries(&commits, control, true));
        assert!(refusals.is_empty(), "the control refused: {refusals:#?}");
        for Commit { name, manifest, has_new_kind, .. } in commits {
            let database = self.databases.get_mut(&name).unwrap();
            database.has_asked_size |= !manifest["spec"]["forProvider"]["clusterSize"].is_null();
            let is_switch = std::mem::replace(&mut database.has_new_kind, has_new_kind) != has_new_kind;
            database.manifest = manifest;
            self.count("changes of kind", is_switch.into());
        }
    }

    fn recover(&mut self) {
        let cluster = self.subject.cluster.clone();
        for (name, _) in self.edits_due() {
            cluster.api.patch(
                "MySQL",
                &name,
                &yaml("metadata: {annotations: {linode-migrate/allow-deletion: 'true'}}"),
            );
            cluster.api.delete("MySQL", &name);
        }
        let report = self.tool("recover");
        self.count("kept by `recover`", entries(&report, "restored").len());
    }

    fn migrate(&mut self, names: &[String]) {
        let Some(report) = self.tool_on("migrate --kind MySQL", names) else { return };
        self.subject.provider.settle();
        self.check_ledger(&[]);
        if std::mem::take(&mut self.is_unmanaged) {
            self.control.provider.spawn_as(&self.control.cluster.api.kubeconfig, Side::After);
        }
        let mut accepted = Vec::new();
        for entry in entries(&report, "blocked").into_iter().chain(entries(&report, "failed")) {
            let name = entry["name"].as_str().unwrap();
            let errors = entry["findings"].as_array().unwrap().iter().filter(|it| it["severity"] == "error");
            if errors.map(|finding| finding["rule"].as_str().unwrap()).collect::<BTreeSet<_>>()
                == ["spec-differs"].into()
            {
                accepted.push(name.to_owned());
            } else {
                self.fail(name, format!("`migrate` stopped: {entry}"));
            }
        }
        self.count("handovers that waited for the decision `spec-differs`", accepted.len());
        let decide = |decision: Option<&str>| {
            for name in &accepted {
                self.subject.cluster.api.patch(
                    "MySQL",
                    name,
                    &json!({"metadata": {"annotations": {ACCEPT: decision}}}),
                );
            }
        };
        decide(Some("spec-differs"));
        self.tool_on("migrate --kind MySQL", &accepted);
        decide(None);
    }

    fn finish(&mut self) {
        // The manifests lack what only Linode had. A history that has failed may hold `finish` up, and is let go.
        let api = &self.subject.cluster.api;
        for old in api.list("MySQL").iter().filter(|old| !self.databases.contains_key(name_of(old))) {
            api.patch(
                "MySQL",
                name_of(old),
                &yaml("metadata: {annotations: {linode-migrate/allow-deletion: 'true'}, finalizers: null}"),
            );
            api.delete("MySQL", name_of(old));
        }
        let report = self.tool("finish --ignore-sources");
        let left = ["blocked", "failed", "pending"].map(|state| entries(&report, state)).concat();
        for entry in &left {
            self.fail(entry["name"].as_str().unwrap(), format!("`finish` stopped: {entry}"));
        }
        assert_eq!(report["problems"], json!([]));
        let release = self.release.take().unwrap();
        if left.is_empty() {
            release.uninstall();
        }
        self.subject.cluster.await_garbage_collection();
        let secrets =
            |side: &Site| side.cluster.api.list("Secret").iter().map(|it| name_of(it).to_owned()).collect();
        let [own, wanted]: [BTreeSet<_>; 2] = [&self.subject, &self.control].map(secrets);
        for lost in wanted.difference(&own).filter(|name| name.starts_with("db")) {
            self.fail(lost.split('-').next().unwrap(), format!("the Secret {lost} is gone"));
        }
    }

    /// Nothing of ours is left to forward the old kind, so every tool has to fail before it deletes or creates.
    fn revert(&mut self) {
        let commits: Vec<_> =
            self.databases.iter().map(|(name, it)| Self::unchanged(name, it, false)).collect();
        let mut deliveries = self.deliveries(&commits, &self.views[0], false);
        let cluster = self.subject.cluster.clone();
        // Every other Helm release is rolled back to its first revision instead.
        let is_rolled_back = |(tool, manifest): &mut (Tool, Value)| {
            matches!(tool, Tool::Helm(_)) && name_of(manifest).ends_with(['0', '2', '4', '6', '8'])
        };
        let mut failed = BTreeSet::new();
        for (_, manifest) in deliveries.extract_if(.., is_rolled_back) {
            let name = name_of(&manifest).to_owned();
            failed.extend((cluster.helm(&format!("rollback {name} 1")).code != 0).then_some(name));
        }
        failed.extend(deliver(&cluster, &deliveries).into_keys());
        self.count("reverts after `finish`, which failed", failed.len());
        for commit in commits.iter().filter(|commit| !failed.contains(&commit.name)) {
            self.fail(&commit.name, "a revert to the old kind was accepted after `finish`".to_owned());
        }
    }

    /// The providers must be at rest.
    fn check_ledger(&mut self, control: &[String]) {
        let ledger = std::mem::take(&mut self.subject.provider.cloud().ledger);
        self.count("writes at Linode", ledger.len());
        for (name, write) in unasked_writes(&ledger, control) {
            self.fail(name, format!("a write that the control did not get: {write}"));
        }
    }

    /// Waits until the provider is at rest, and the controller has ended no task for a while.
    fn await_controller(&self) {
        let tasks = || {
            let metrics =
                self.release.as_ref().map(|release| release.pods.lock().unwrap()[0].get("/metrics"));
            metrics
                .iter()
                .flat_map(|metrics| metrics.lines())
                .filter(|line| line.contains("tasks_total"))
                .collect::<String>()
        };
        let await_quiet = || loop {
            let before = tasks();
            std::thread::sleep(QUIET);
            if tasks() == before {
                return before;
            }
        };
        until("the controller and the provider are at rest", || {
            let before = await_quiet();
            self.subject.provider.settle();
            await_quiet() == before
        });
    }

    /// Does by hand what `plan` prints for a value that client-side Helm did not send.
    fn apply_named_values(&mut self) {
        let may_be_unsent = |(name, edit): &(String, Edit)| {
            matches!(edit, Edit::SwitchKind(Some(_)))
                && self.databases[name].history.tool.is_client_side_helm()
        };
        let switched: Vec<_> =
            self.edits_due().into_iter().filter(may_be_unsent).map(|(name, _)| name).collect();
        let Some(report) = self.tool_on("plan --kind MySQLv2", &switched) else { return };
        for entry in report["objects"].as_array().unwrap() {
            let findings = entry["findings"].as_array().unwrap().iter();
            for finding in findings.filter(|finding| finding["rule"] == "unapplied-value") {
                self.subject
                    .cluster
                    .paste(finding["fix"].as_str().unwrap().split('`').nth(1).unwrap())
                    .succeeds();
                self.count(
                    "values that client-side Helm did not send, named by `plan` and applied as it says",
                    1,
                );
                self.await_controller();
            }
        }
    }

    /// Rule 1 goes before rule 2: where the spec stops naming a size without anybody's asking, the control shrinks,
    /// and we keep the size. The control then gets it back, as its own provider would fill it in. Whether any did.
    fn keep_sizes_on_control(&mut self, [subject, control]: &[View; 2]) -> bool {
        let size = |view: &View, name: &str, section: &str| {
            view.managers[name]["spec"][section]["clusterSize"].clone()
        };
        let mut kept = 0;
        for (name, database) in self.databases.iter_mut().filter(|it| subject.managers.contains_key(it.0)) {
            let own = size(subject, name, "forProvider");
            let is_lost = size(control, name, "forProvider").is_null();
            let is_kept = subject.managers[name]["kind"] == "MySQLv2" && !own.is_null() && own != 1;
            let is_unasked = !database.has_asked_size && size(control, name, "initProvider").is_null();
            if is_lost && is_kept && is_unasked && !self.is_unmanaged {
                let patch = json!({"spec": {"forProvider": {"clusterSize": own}}});
                self.control.cluster.api.as_manager("provider").patch("MySQLv2", name, &patch);
                kept += 1;
            }
            database.has_asked_size &= !is_lost;
        }
        self.count("sizes that we kept, where the control lost them", kept);
        kept > 0
    }

    fn judge(&mut self) {
        self.await_controller();
        self.apply_named_values();
        if self.is_unmanaged {
            let views = self.look();
            self.keep_sizes_on_control(&views);
            return self.check_ledger(&[]);
        }
        self.control.provider.settle();
        let views = self.look();
        let (mut is_outdated, deadline) = (self.keep_sizes_on_control(&views), Instant::now() + LAST_CHANCE);
        let differences = loop {
            if is_outdated {
                self.await_controller();
                self.control.provider.settle();
                self.look();
            }
            let [subject, control] = &*self.views;
            let differ = |name: &String| Some((name.clone(), subject.difference(control, name)?));
            let differences: Vec<_> = self.databases.keys().filter_map(differ).collect();
            if differences.is_empty() || Instant::now() > deadline {
                break differences;
            }
            is_outdated = true;
        };
        let control = std::mem::take(&mut self.control.provider.cloud().ledger);
        self.check_ledger(&control);
        for (name, difference) in differences {
            self.fail(&name, difference);
        }
    }
}

fn entries<'a>(report: &'a Value, state: &str) -> Vec<&'a Value> {
    report["objects"].as_array().unwrap().iter().filter(|entry| entry["state"] == state).collect()
}
