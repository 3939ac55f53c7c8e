//! A fake of Crossplane's composite controller, for tests. A thread reconciles every `XDatabase` composite in rounds.
//! One reconcile of one composite is a `Pass`. Each version of a Composition gets a `CompositionRevision`, and a
//! composite uses the latest, unless its policy is `Manual`. Tests wait for the outcomes through `Composites`.

mod pass;

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::Duration;

use serde_json::{Value, json};

use self::pass::Pass;
use super::{Api, ControlPlane, crds, report_entry, until};

const KIND: &str = "XDatabase";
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
    cluster.paste(line).succeeds();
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

    /// Waits for two passes in a row with the expected outcome. The first may have begun before this call.
    #[track_caller]
    fn await_two_passes(&self, name: &str, what: &str, is_expected: impl Fn(&Result<(), String>) -> bool) {
        let take_outcome = || self.outcomes.lock().unwrap().remove(name);
        take_outcome();
        let mut in_a_row = 0;
        until(&format!("a pass of {name} {what}"), || {
            if let Some(outcome) = take_outcome() {
                in_a_row = if is_expected(&outcome) { in_a_row + 1 } else { 0 };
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

fn reconcile_all(api: &Api, outcomes: &Outcomes) {
    // A test creates a Composition before its composites. Listing in the opposite order ensures that each listed
    // composite's Composition is listed too.
    let composites = api.list(KIND);
    let compositions = api.list("Composition");
    let revisions = list_and_complete_revisions(api, &compositions);
    for name in composites.iter().map(|composite| text(&composite["metadata"]["name"])) {
        // Read it again, because it may have changed or gone during the earlier passes.
        let Some(composite) = api.find(KIND, name) else { continue };
        let revision_name = selected_revision_name(&composite, &compositions);
        let Some(revision) = named(&revisions, &revision_name) else { continue };
        let outcome = Pass { api, composite: &composite, revision }.run();
        outcomes.lock().unwrap().insert(name.to_owned(), outcome);
    }
}

/// All revisions, after creating one for each Composition whose current spec has none.
fn list_and_complete_revisions(api: &Api, compositions: &[Value]) -> Vec<Value> {
    let mut revisions = api.list("CompositionRevision");
    for composition in compositions {
        let name = revision_name_of(composition);
        if named(&revisions, &name).is_none() {
            let labels = json!({"crossplane.io/composition-name": composition["metadata"]["name"]});
            revisions.push(api.create(&json!({
                "apiVersion": composition["apiVersion"],
                "kind": "CompositionRevision",
                "metadata": {"name": name, "labels": labels},
                "spec": composition["spec"],
            })));
        }
    }
    revisions
}

fn selected_revision_name(composite: &Value, compositions: &[Value]) -> String {
    let fields = crossplane_fields(composite);
    if fields["compositionUpdatePolicy"] == "Manual" {
        return text(&fields["compositionRevisionRef"]["name"]).to_owned();
    }
    revision_name_of(named(compositions, text(&fields["compositionRef"]["name"])).unwrap())
}

fn named<'a>(objects: &'a [Value], name: &str) -> Option<&'a Value> {
    objects.iter().find(|object| object["metadata"]["name"] == name)
}
