//! A simulated composite controller, which does to databases what `scripts/neighbours` shows of the real one.
//! A thread reconciles every composite in rounds; a "pass" is one reconcile of one composite. It composes each
//! resource's base, and knows no patches. A "logical name" is a resource's name in its Composition.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::Duration;

use serde_json::{Value, json};

use super::{Api, ControlPlane, annotation, crds, entry, until, url};

const KIND: &str = "XDatabase";
const LOGICAL_NAME: &str = "crossplane.io/composition-resource-name";
const BETWEEN_ROUNDS: Duration = Duration::from_millis(400);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Pipeline,
    Resources,
}

/// A Composition of these patch-and-transform resources.
pub fn composition(name: &str, composite_kind: &str, mode: Mode, resources: &[Value]) -> Value {
    let mut spec = match mode {
        Mode::Resources => json!({"mode": "Resources", "resources": resources}),
        Mode::Pipeline => json!({"mode": "Pipeline", "pipeline": [{
            "step": "compose",
            "functionRef": {"name": "function-patch-and-transform"},
            "input": {"apiVersion": "pt.fn.crossplane.io/v1beta1", "kind": "Resources", "resources": resources},
        }]}),
    };
    spec["compositeTypeRef"] = json!({"apiVersion": "example.org/v1", "kind": composite_kind});
    json!({"apiVersion": "apiextensions.crossplane.io/v1", "kind": "Composition", "metadata": {"name": name}, "spec": spec})
}

/// Crossplane 2 keeps its fields of a composite one level deeper.
pub fn settings(composite: &Value) -> &Value {
    composite["spec"].get("crossplane").unwrap_or(&composite["spec"])
}

/// The names under which a composite refers to objects of that kind.
pub fn references(composite: &Value, kind: &str) -> Vec<String> {
    let of_kind =
        items(&settings(composite)["resourceRefs"]).iter().filter(|reference| reference["kind"] == kind);
    of_kind.map(|reference| text(&reference["name"]).to_owned()).collect()
}

/// Runs the command that a JSON report gives for a MySQL's lost reference, as a user would paste it.
pub fn run_printed_command(cluster: &ControlPlane, report: &Value, database: &str) {
    let findings = items(&entry(report, "MySQL", database)["findings"]);
    let fix = text(&findings.iter().find(|finding| finding["rule"] == "lost-reference").unwrap()["fix"]);
    let line = fix.split('`').find(|part| part.starts_with("kubectl ")).expect(fix);
    cluster.paste(line).ok();
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn hash(text: &str) -> String {
    let mut hasher = DefaultHasher::new();
    text.hash(&mut hasher);
    format!("{:016x}", hasher.finish())[..10].to_owned()
}

/// The name of the revision that a Composition with this spec has.
pub fn revision_of(composition: &Value) -> String {
    let mut spec = composition["spec"].clone();
    spec.sort_all_objects();
    format!("{}-{}", text(&composition["metadata"]["name"]), hash(&spec.to_string()))
}

/// The result of each composite's latest pass, by its name.
type Outcomes = Mutex<HashMap<String, Result<(), String>>>;

pub struct Composites {
    outcomes: Arc<Outcomes>,
    ended: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl Composites {
    pub fn start(cluster: &ControlPlane) -> Self {
        crds::replace(cluster, &[KIND, "Composition", "CompositionRevision", "Usage"].map(crds::open));
        let reading = json!({"apiGroups": ["example.org", "apiextensions.crossplane.io"], "resources": ["*"], "verbs": ["get", "list", "watch"]});
        let role = json!({"metadata": {"name": "crossplane-browse"}, "rules": [reading]});
        cluster.api.send("POST", "/apis/rbac.authorization.k8s.io/v1/clusterroles", Some(&role)).unwrap();

        let outcomes = Arc::<Outcomes>::default();
        let ended = Arc::<AtomicBool>::default();
        let api = cluster.api.as_manager("crossplane");
        let thread = std::thread::spawn({
            let outcomes = outcomes.clone();
            let ended = ended.clone();
            move || {
                while !ended.load(Ordering::Relaxed) {
                    round(&api, &outcomes);
                    std::thread::sleep(BETWEEN_ROUNDS);
                }
            }
        });
        Self { outcomes, ended, thread: Some(thread) }
    }

    #[track_caller]
    pub fn await_success(&self, name: &str) {
        self.await_pass(name, "succeeds", Result::is_ok);
    }

    #[track_caller]
    pub fn await_failure(&self, name: &str, message: &str) {
        let has_message =
            |outcome: &Result<(), String>| outcome.as_ref().is_err_and(|error| error.contains(message));
        self.await_pass(name, &format!("fails with {message:?}"), has_message);
    }

    /// Waits for two passes in a row whose outcome `holds`. One is not enough, since it may have begun before this call.
    #[track_caller]
    fn await_pass(&self, name: &str, what: &str, holds: impl Fn(&Result<(), String>) -> bool) {
        let take_outcome = || self.outcomes.lock().unwrap().remove(name);
        take_outcome();
        let mut in_a_row = 0;
        until(&format!("a pass of {name} {what}"), || {
            if let Some(outcome) = take_outcome() {
                in_a_row = if holds(&outcome) { in_a_row + 1 } else { 0 };
            }
            in_a_row == 2
        });
    }
}

impl Drop for Composites {
    fn drop(&mut self) {
        self.ended.store(true, Ordering::Relaxed);
        let joined = self.thread.take().unwrap().join();
        if std::thread::panicking() {
            println!("--- the composites' last passes\n{:#?}", self.outcomes.lock());
        } else {
            joined.unwrap();
        }
    }
}

/// Creates a revision for each Composition that lacks one, and then gives each composite a pass.
fn round(api: &Api, outcomes: &Outcomes) {
    // Composites first, so that none is seen ahead of its Composition.
    let composites = api.list(KIND);
    let compositions = api.list("Composition");
    let mut revisions = api.list("CompositionRevision");
    for composition in &compositions {
        let name = revision_of(composition);
        if !revisions.iter().any(|revision| revision["metadata"]["name"] == name) {
            let labels = json!({"crossplane.io/composition-name": composition["metadata"]["name"]});
            let metadata = json!({"name": name, "labels": labels});
            revisions.push(api.create(&json!({"apiVersion": composition["apiVersion"], "kind": "CompositionRevision", "metadata": metadata, "spec": composition["spec"]})));
        }
    }
    for name in composites.iter().map(|composite| text(&composite["metadata"]["name"])) {
        let Some(composite) = api.find(KIND, name) else { continue };
        let settings = settings(&composite);
        let wanted = if settings["compositionUpdatePolicy"] == "Manual" {
            text(&settings["compositionRevisionRef"]["name"]).to_owned()
        } else {
            let composition_name = &settings["compositionRef"]["name"];
            let composition =
                compositions.iter().find(|composition| composition["metadata"]["name"] == *composition_name);
            revision_of(composition.unwrap())
        };
        let Some(revision) = revisions.iter().find(|revision| revision["metadata"]["name"] == wanted) else {
            continue;
        };
        let outcome = Pass { api, composite: &composite, revision }.run();
        outcomes.lock().unwrap().insert(name.to_owned(), outcome);
    }
}

struct Pass<'a> {
    api: &'a Api,
    composite: &'a Value,
    revision: &'a Value,
}

impl Pass<'_> {
    fn name(&self) -> &str {
        text(&self.composite["metadata"]["name"])
    }

    fn is_version_2(&self) -> bool {
        self.composite["spec"]["crossplane"].is_object()
    }

    fn is_in_resources_mode(&self) -> bool {
        self.revision["spec"]["resources"].is_array()
    }

    fn run(&self) -> Result<(), String> {
        let is_paused = annotation(self.composite, "crossplane.io/paused") == "true";
        let outcome = if is_paused { Err("paused".to_owned()) } else { self.compose() };
        let (status, reason) = match &outcome {
            Ok(()) => ("True", "ReconcileSuccess"),
            Err(_) if is_paused => ("False", "ReconcilePaused"),
            Err(_) => ("False", "ReconcileError"),
        };
        // As in Crossplane, this write conflicts if the pass has changed a reference. So a composite that fails under a
        // new name in every pass never reports its error.
        let patch = json!({
            "metadata": {"resourceVersion": self.composite["metadata"]["resourceVersion"]},
            "status": {"conditions": [{"type": "Synced", "status": status, "reason": reason}]},
        });
        if patch["status"] != self.composite["status"] {
            drop(self.api.send("PATCH", &format!("{}/{}/status", url(KIND), self.name()), Some(&patch)));
        }
        outcome
    }

    fn compose(&self) -> Result<(), String> {
        self.set("compositionRevisionRef", &json!({"name": self.revision["metadata"]["name"]}))?;
        let is_unserved =
            |reference: &&Value| reference["apiVersion"] != crds::api_version(text(&reference["kind"]));
        if let Some(reference) = items(&settings(self.composite)["resourceRefs"]).iter().find(is_unserved) {
            return Err(format!("no matches for kind {}", reference["kind"]));
        }
        let observed: Vec<_> = items(&settings(self.composite)["resourceRefs"])
            .iter()
            .filter_map(|reference| self.api.find(text(&reference["kind"]), text(&reference["name"])))
            .collect();
        let spec = &self.revision["spec"];
        let resources = items(spec.get("resources").unwrap_or(&spec["pipeline"][0]["input"]["resources"]));
        let desired = resources
            .iter()
            .map(|resource| self.render(resource, &observed))
            .collect::<Result<Vec<_>, _>>()?;
        self.record(&desired)?;
        desired.iter().try_for_each(|object| self.write(object, &observed))?;
        desired
            .iter()
            .filter(|object| object["kind"] == "Usage")
            .for_each(|usage| self.resolve(usage, &desired));
        Ok(())
    }

    /// Builds the desired object for one resource of the Composition. Its name is that of the last observed object with the
    /// same logical name, whatever its kind, or else a new one.
    fn render(&self, resource: &Value, observed: &[Value]) -> Result<Value, String> {
        let logical = text(&resource["name"]);
        let uid = &self.composite["metadata"]["uid"];
        let mut object = resource["base"].clone();
        let name = match observed.iter().rfind(|object| annotation(object, LOGICAL_NAME) == logical) {
            Some(known) if self.is_in_resources_mode() && known["kind"] != object["kind"] => {
                return Err("cannot change the kind of a composed resource".to_owned());
            }
            Some(known) => text(&known["metadata"]["name"]).to_owned(),
            None if self.is_version_2() => format!("{}-{}", self.name(), hash(&format!("{uid}{logical}"))),
            None => format!("{}-{:05x}", self.name(), fastrand::u32(..0x10_0000)),
        };
        object["metadata"] = json!({
            "name": name,
            "labels": {"crossplane.io/composite": self.name()},
            "annotations": {LOGICAL_NAME: logical},
            "ownerReferences": [{
                "apiVersion": self.composite["apiVersion"], "kind": KIND, "name": self.name(), "uid": uid,
                "controller": true, "blockOwnerDeletion": true,
            }],
        });
        Ok(object)
    }

    /// Writes the composite's `resourceRefs`, before the objects themselves. A pipeline does so unconditionally, over
    /// whatever was added since it read them.
    fn record(&self, desired: &[Value]) -> Result<(), String> {
        let reference = |object: &Value| json!({"apiVersion": object["apiVersion"], "kind": object["kind"], "name": object["metadata"]["name"]});
        self.set("resourceRefs", &desired.iter().map(reference).collect())
    }

    /// Patches one of Crossplane's fields on the composite, unless it has that value.
    fn set(&self, key: &str, value: &Value) -> Result<(), String> {
        if settings(self.composite)[key] == *value {
            return Ok(());
        }
        let own = json!({key: value});
        let mut patch = json!({"spec": if self.is_version_2() { json!({"crossplane": own}) } else { own }});
        if self.is_in_resources_mode() {
            patch["metadata"]["resourceVersion"] = self.composite["metadata"]["resourceVersion"].clone();
        }
        let written = self.api.send("PATCH", &format!("{}/{}", url(KIND), self.name()), Some(&patch));
        written.map(drop).map_err(|failure| failure.to_string())
    }

    fn write(&self, object: &Value, observed: &[Value]) -> Result<(), String> {
        let collection = url(text(&object["kind"]));
        let name = &object["metadata"]["name"];
        let own_url = format!("{collection}/{}", text(name));
        let written = if !self.is_in_resources_mode() {
            let manager = format!("apiextensions.crossplane.io/composed/{}", hash(self.name()));
            self.api.as_manager(&manager).send("APPLY", &own_url, Some(object))
        } else if observed.iter().any(|existing| existing["metadata"]["name"] == *name) {
            self.api.send("PATCH", &own_url, Some(object))
        } else {
            self.api.send("POST", &collection, Some(object))
        };
        written.map(drop).map_err(|failure| failure.to_string())
    }

    /// Resolves a Usage's selector to a name, once, as Crossplane's Usage controller does.
    fn resolve(&self, usage: &Value, desired: &[Value]) {
        let name = text(&usage["metadata"]["name"]);
        if self.api.get("Usage", name)["spec"]["of"]["resourceRef"].is_null() {
            let used = desired.iter().find(|object| object["kind"] == usage["spec"]["of"]["kind"]).unwrap();
            self.api.patch(
                "Usage",
                name,
                &json!({"spec": {"of": {"resourceRef": {"name": used["metadata"]["name"]}}}}),
            );
        }
    }
}
