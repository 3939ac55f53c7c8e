//! A fake of Crossplane's composite controller, for tests. A thread reconciles every `XDatabase` composite in rounds.
//! One reconcile of one composite is a "pass". It imitates these behaviours of the real controller:
//!
//! - Each version of a Composition gets a `CompositionRevision`. A composite uses the latest, unless its policy is
//!   `Manual`.
//! - A composed object keeps its name for as long as its logical name (its name in the Composition) stays the same.
//! - In Pipeline mode a resource can change its kind. In Resources mode that is an error.
//! - A pass fails while `resourceRefs` refers to an `apiVersion` that is not served.
//!
//! Each resource is composed from its `base` alone: patches are ignored.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::Duration;

use serde_json::{Value, json};

use super::{Api, ControlPlane, annotation, crds, report_entry, until, url};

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
    json!({
        "apiVersion": "apiextensions.crossplane.io/v1",
        "kind": "Composition",
        "metadata": {"name": name},
        "spec": spec,
    })
}

/// The map with Crossplane's fields of a composite, such as `resourceRefs`: `spec.crossplane` in Crossplane 2, and
/// `spec` before.
pub fn crossplane_fields(composite: &Value) -> &Value {
    composite["spec"].get("crossplane").unwrap_or(&composite["spec"])
}

/// The names under which a composite refers to objects of that kind.
pub fn referenced_names(composite: &Value, kind: &str) -> Vec<String> {
    let of_kind = items(&crossplane_fields(composite)["resourceRefs"])
        .iter()
        .filter(|reference| reference["kind"] == kind);
    of_kind.map(|reference| text(&reference["name"]).to_owned()).collect()
}

/// Runs the `kubectl` command that our JSON report prints for a MySQL whose composite has lost its reference to it.
/// Asserts that the command succeeds.
pub fn run_lost_reference_fix(cluster: &ControlPlane, report: &Value, database: &str) {
    let findings = items(&report_entry(report, "MySQL", database)["findings"]);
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
pub fn revision_name_of(composition: &Value) -> String {
    let mut spec = composition["spec"].clone();
    spec.sort_all_objects();
    format!("{}-{}", text(&composition["metadata"]["name"]), hash(&spec.to_string()))
}

/// The result of each composite's latest pass, by its name.
type Outcomes = Mutex<HashMap<String, Result<(), String>>>;

pub struct Composites {
    outcomes: Arc<Outcomes>,
    should_stop: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl Composites {
    pub fn start(cluster: &ControlPlane) -> Self {
        crds::create_or_replace(
            cluster,
            &[KIND, "Composition", "CompositionRevision", "Usage"].map(crds::schemaless),
        );
        // Crossplane installs this ClusterRole, and our chart binds to it in order to read composites.
        let read_rule = json!({
            "apiGroups": ["example.org", "apiextensions.crossplane.io"],
            "resources": ["*"],
            "verbs": ["get", "list", "watch"],
        });
        let role = json!({"metadata": {"name": "crossplane-browse"}, "rules": [read_rule]});
        cluster.api.send("POST", "/apis/rbac.authorization.k8s.io/v1/clusterroles", Some(&role)).unwrap();

        let outcomes = Arc::<Outcomes>::default();
        let should_stop = Arc::<AtomicBool>::default();
        let api = cluster.api.as_manager("crossplane");
        let thread = std::thread::spawn({
            let outcomes = outcomes.clone();
            let should_stop = should_stop.clone();
            move || {
                while !should_stop.load(Ordering::Relaxed) {
                    reconcile_all(&api, &outcomes);
                    std::thread::sleep(BETWEEN_ROUNDS);
                }
            }
        });
        Self { outcomes, should_stop, thread: Some(thread) }
    }

    #[track_caller]
    pub fn await_success(&self, name: &str) {
        self.await_two_passes(name, "succeeds", Result::is_ok);
    }

    #[track_caller]
    pub fn await_failure(&self, name: &str, message: &str) {
        let has_message =
            |outcome: &Result<(), String>| outcome.as_ref().is_err_and(|error| error.contains(message));
        self.await_two_passes(name, &format!("fails with {message:?}"), has_message);
    }

    /// Waits for two passes in a row whose outcome `holds`. The first may have begun before this call.
    #[track_caller]
    fn await_two_passes(&self, name: &str, what: &str, holds: impl Fn(&Result<(), String>) -> bool) {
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
        self.should_stop.store(true, Ordering::Relaxed);
        let joined = self.thread.take().unwrap().join();
        if std::thread::panicking() {
            println!("--- the composites' last passes\n{:#?}", self.outcomes.lock());
        } else {
            joined.unwrap();
        }
    }
}

/// Creates a revision for each Composition that lacks one, and then gives each composite a pass.
fn reconcile_all(api: &Api, outcomes: &Outcomes) {
    // A test creates a Composition before its composites. Listing in the opposite order ensures that each listed
    // composite's Composition is listed too.
    let composites = api.list(KIND);
    let compositions = api.list("Composition");
    let mut revisions = api.list("CompositionRevision");
    for composition in &compositions {
        let name = revision_name_of(composition);
        if !revisions.iter().any(|revision| revision["metadata"]["name"] == name) {
            let labels = json!({"crossplane.io/composition-name": composition["metadata"]["name"]});
            let metadata = json!({"name": name, "labels": labels});
            revisions.push(api.create(&json!({
                "apiVersion": composition["apiVersion"],
                "kind": "CompositionRevision",
                "metadata": metadata,
                "spec": composition["spec"],
            })));
        }
    }
    for name in composites.iter().map(|composite| text(&composite["metadata"]["name"])) {
        let Some(composite) = api.find(KIND, name) else { continue };
        let settings = crossplane_fields(&composite);
        let revision_name = if settings["compositionUpdatePolicy"] == "Manual" {
            text(&settings["compositionRevisionRef"]["name"]).to_owned()
        } else {
            let composition_name = &settings["compositionRef"]["name"];
            let composition =
                compositions.iter().find(|composition| composition["metadata"]["name"] == *composition_name);
            revision_name_of(composition.unwrap())
        };
        let Some(revision) = revisions.iter().find(|revision| revision["metadata"]["name"] == revision_name)
        else {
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

    fn is_crossplane_2(&self) -> bool {
        self.composite["spec"]["crossplane"].is_object()
    }

    fn is_in_resources_mode(&self) -> bool {
        self.revision["spec"]["resources"].is_array()
    }

    /// Composes unless the composite is paused, and writes the outcome to its `Synced` condition.
    fn run(&self) -> Result<(), String> {
        let is_paused = annotation(self.composite, "crossplane.io/paused") == "true";
        let outcome = if is_paused { Err("paused".to_owned()) } else { self.compose() };
        let (status, reason) = match &outcome {
            Ok(()) => ("True", "ReconcileSuccess"),
            Err(_) if is_paused => ("False", "ReconcilePaused"),
            Err(_) => ("False", "ReconcileError"),
        };
        // The patch has the `resourceVersion` from the start of the pass. As in Crossplane, it therefore conflicts if
        // this pass has changed `resourceRefs`. So a composite that generates a new name and then fails, in every
        // pass, never shows its error in its status.
        let patch = json!({
            "metadata": {"resourceVersion": self.composite["metadata"]["resourceVersion"]},
            "status": {"conditions": [{"type": "Synced", "status": status, "reason": reason}]},
        });
        if patch["status"] != self.composite["status"] {
            drop(self.api.send("PATCH", &format!("{}/{}/status", url(KIND), self.name()), Some(&patch)));
        }
        outcome
    }

    /// Records the revision, reads the objects in `resourceRefs`, builds the desired objects, lists them in
    /// `resourceRefs`, and then writes them.
    fn compose(&self) -> Result<(), String> {
        self.patch_crossplane_field(
            "compositionRevisionRef",
            &json!({"name": self.revision["metadata"]["name"]}),
        )?;
        let is_unserved =
            |reference: &&Value| reference["apiVersion"] != crds::api_version(text(&reference["kind"]));
        if let Some(reference) =
            items(&crossplane_fields(self.composite)["resourceRefs"]).iter().find(is_unserved)
        {
            return Err(format!("no matches for kind {}", reference["kind"]));
        }
        let observed: Vec<_> = items(&crossplane_fields(self.composite)["resourceRefs"])
            .iter()
            .filter_map(|reference| self.api.find(text(&reference["kind"]), text(&reference["name"])))
            .collect();
        let spec = &self.revision["spec"];
        let resources = items(spec.get("resources").unwrap_or(&spec["pipeline"][0]["input"]["resources"]));
        let desired = resources
            .iter()
            .map(|resource| self.desired_object(resource, &observed))
            .collect::<Result<Vec<_>, _>>()?;
        self.write_resource_refs(&desired)?;
        desired.iter().try_for_each(|object| self.write_composed(object, &observed))?;
        desired
            .iter()
            .filter(|object| object["kind"] == "Usage")
            .for_each(|usage| self.resolve_usage_selector(usage, &desired));
        Ok(())
    }

    /// Builds the desired object for one resource of the Composition. Its name is that of the last observed object with
    /// the same logical name, whatever its kind. A new name is deterministic in Crossplane 2, and random before.
    fn desired_object(&self, resource: &Value, observed: &[Value]) -> Result<Value, String> {
        let logical_name = text(&resource["name"]);
        let uid = &self.composite["metadata"]["uid"];
        let mut object = resource["base"].clone();
        let name = match observed.iter().rfind(|object| annotation(object, LOGICAL_NAME) == logical_name) {
            Some(existing) if self.is_in_resources_mode() && existing["kind"] != object["kind"] => {
                return Err("cannot change the kind of a composed resource".to_owned());
            }
            Some(existing) => text(&existing["metadata"]["name"]).to_owned(),
            None if self.is_crossplane_2() => {
                format!("{}-{}", self.name(), hash(&format!("{uid}{logical_name}")))
            }
            None => format!("{}-{:05x}", self.name(), fastrand::u32(..0x10_0000)),
        };
        object["metadata"] = json!({
            "name": name,
            "labels": {"crossplane.io/composite": self.name()},
            "annotations": {LOGICAL_NAME: logical_name},
            "ownerReferences": [{
                "apiVersion": self.composite["apiVersion"], "kind": KIND, "name": self.name(), "uid": uid,
                "controller": true, "blockOwnerDeletion": true,
            }],
        });
        Ok(object)
    }

    /// Replaces the composite's `resourceRefs`. In Pipeline mode, this overwrites any reference that was added since
    /// the pass read the composite.
    fn write_resource_refs(&self, desired: &[Value]) -> Result<(), String> {
        let reference = |object: &Value| {
            let name = &object["metadata"]["name"];
            json!({"apiVersion": object["apiVersion"], "kind": object["kind"], "name": name})
        };
        self.patch_crossplane_field("resourceRefs", &desired.iter().map(reference).collect())
    }

    /// Patches one of Crossplane's fields on the composite, unless it has that value. In Resources mode, the patch has
    /// the `resourceVersion` from the start of the pass. So a second patch in one pass conflicts, and the next pass
    /// makes it.
    fn patch_crossplane_field(&self, key: &str, value: &Value) -> Result<(), String> {
        if crossplane_fields(self.composite)[key] == *value {
            return Ok(());
        }
        let field = json!({key: value});
        let mut patch =
            json!({"spec": if self.is_crossplane_2() { json!({"crossplane": field}) } else { field }});
        if self.is_in_resources_mode() {
            patch["metadata"]["resourceVersion"] = self.composite["metadata"]["resourceVersion"].clone();
        }
        let written = self.api.send("PATCH", &format!("{}/{}", url(KIND), self.name()), Some(&patch));
        written.map(drop).map_err(|failure| failure.to_string())
    }

    /// Writes a composed object: by server-side apply in Pipeline mode, and by a patch or a create in Resources mode.
    fn write_composed(&self, object: &Value, observed: &[Value]) -> Result<(), String> {
        let collection = url(text(&object["kind"]));
        let name = &object["metadata"]["name"];
        let object_url = format!("{collection}/{}", text(name));
        let written = if !self.is_in_resources_mode() {
            let manager = format!("apiextensions.crossplane.io/composed/{}", hash(self.name()));
            self.api.as_manager(&manager).send("APPLY", &object_url, Some(object))
        } else if observed.iter().any(|existing| existing["metadata"]["name"] == *name) {
            self.api.send("PATCH", &object_url, Some(object))
        } else {
            self.api.send("POST", &collection, Some(object))
        };
        written.map(drop).map_err(|failure| failure.to_string())
    }

    /// Resolves a Usage's selector to a name, once, as Crossplane's Usage controller does.
    fn resolve_usage_selector(&self, usage: &Value, desired: &[Value]) {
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
