//! Builds and evaluates a *trial copy*: a temporary, observe-only object of the new kind with a live resource's ID. It
//! shows whether the provider can observe that resource, before the *handover* moves the resource to the new kind.
//!
//! The caller creates the copy paused, unpauses it once the provider has answered, waits for an observation, evaluates
//! that, and removes the copy.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::complaint::RECONCILE_PAUSED;
use super::observation::{Observation, check_observation};
use super::{Handover, HandoverInput, settings, successor};
use crate::base::names::TRIAL;
use crate::base::{
    EXTERNAL_NAME, FINALIZER, Managed, Object, PAUSED, Versioned, Write, annotate,
    finalizers_without_provider,
};
use crate::bridge::CrdSummary;
use crate::engine::convert_write;
use crate::findings::Finding;
use crate::rules::{Pack, Succession};

/// Our annotation on a trial copy. It has no content but its format version.
#[derive(Deserialize, Serialize)]
struct Mark {}

impl Versioned for Mark {
    const NAME: &'static str = TRIAL;
}

/// One live resource, to be tried on the provider that has `crd`.
#[derive(Clone, Copy)]
pub struct Trial<'a> {
    pub pack: &'a Pack,
    pub succession: Succession<'a>,
    /// The CRD of the new kind.
    pub crd: &'a CrdSummary,
    /// The object, of either kind, that has the resource's ID.
    pub original: &'a Value,
}

/// The result of the provider's observation of a copy.
#[derive(Default)]
pub struct TrialResult {
    /// The provider has found the live resource.
    pub observed: bool,
    /// The settings that the spec lacks, and that the provider would otherwise reset.
    pub carried: Map<String, Value>,
    /// The reasons for which a handover would be undone.
    pub findings: Vec<Finding>,
}

/// Whether the object has our trial annotation and is still observe-only. If someone has changed its policies, it may
/// manage the resource, and we must not delete it.
pub fn is_trial_copy(object: &Value) -> bool {
    matches!(Mark::on(object), Ok(Some(_))) && object.is_observe_only()
}

/// Unpauses the copy once the provider has reported it as paused, which proves that the provider is running.
pub fn unpause_copy(copy: &Value) -> Option<Write> {
    let is_reported_paused = copy.is_paused() && copy.condition("Synced").reason == RECONCILE_PAUSED;
    is_reported_paused.then(|| Write::patch(copy, json!({"metadata": {"annotations": {PAUSED: null}}})))
}

/// The next write that removes a copy: the deletion, then the removal of its finalizer. An observe-only object needs no
/// cleanup, and the provider may be unable to remove the finalizer.
pub fn remove_copy(copy: &Value) -> Option<Write> {
    if !is_trial_copy(copy) {
        return None;
    }
    if !copy.is_deleting() {
        return Some(Write::Delete(copy.clone()));
    }
    let patch = json!({"metadata": {"finalizers": finalizers_without_provider(copy)}});
    copy.has_finalizer().then(|| Write::patch(copy, patch))
}

impl<'a> Trial<'a> {
    /// The input for the handover's own checks, with `original` as the old object.
    fn world(&self) -> HandoverInput<'a> {
        HandoverInput {
            new_kind_settings: &self.crd.for_provider_fields,
            ..HandoverInput::with_only_old_object(self.pack, self.succession, self.original)
        }
    }

    /// The original's metadata and spec, converted to the new kind.
    fn desired(&self) -> Result<Value, Vec<Finding>> {
        successor::desired_state(&self.world(), &Handover::initial(self.original))
    }

    /// The copy, paused. It has none of the original's labels and owners, so that nothing selects or deletes it.
    pub fn build_copy(&self, name: &str) -> Result<Value, Vec<Finding>> {
        let new = self.succession.new;
        let object = json!({
            "apiVersion": new.api_version(),
            "kind": new.name,
            // A provider that has to add its finalizer loses its first observation.
            "metadata": {"name": name, "finalizers": [FINALIZER], "annotations": {TRIAL: Mark {}.encode()}},
            "spec": self.desired()?["spec"],
        });
        let paused = true;
        let mut copy = successor::observe_only(object, paused);
        annotate(&mut copy, EXTERNAL_NAME, self.original.external_name());
        // Give each field the type that this CRD has. Our webhook would do that, but may not be installed here.
        let stored = None;
        Ok(convert_write(self.pack, &copy, stored, &self.crd.target).object)
    }

    /// Whether the provider has written the live resource's ID into the copy's status.
    pub fn has_observed(&self, copy: &Value) -> bool {
        copy["status"]["atProvider"]["id"].as_str().is_some_and(|id| Some(id) == copy.external_name())
    }

    /// Evaluates the copy's current status. An observation that is still pending is reported as a finding.
    pub fn evaluate(&self, copy: &Value) -> TrialResult {
        // With the timeout expired, the check never answers `Pending`.
        let world = HandoverInput { observation_timed_out: true, ..self.world() };
        let desired = match self.desired() {
            Ok(desired) => desired,
            Err(findings) => return TrialResult { findings, ..TrialResult::default() },
        };
        let findings = match check_observation(&world, copy, &desired) {
            Observation::Refuted(findings) => findings,
            Observation::Confirmed | Observation::Pending => Vec::new(),
        };
        // Collect the settings that a handover would add to the spec.
        let mut patch = json!({"spec": {"forProvider": {}}});
        settings::add_carried_settings(&world, copy, &desired, &mut patch);
        let carried = patch["spec"]["forProvider"].as_object().cloned().unwrap_or_default();
        TrialResult { observed: self.has_observed(copy), carried, findings }
    }
}
