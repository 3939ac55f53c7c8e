//! A trial copy: an observe-only object of the new kind, which shows what the provider makes of a live resource.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::checks::{self, Observation};
use super::complaint::RECONCILE_PAUSED;
use super::{Handover, World, settings, successor};
use crate::base::names::TRIAL;
use crate::base::{
    EXTERNAL_NAME, FINALIZER, Managed, Object, PAUSED, Versioned, Write, annotate,
    finalizers_without_provider,
};
use crate::bridge::Crd;
use crate::engine::convert_write;
use crate::findings::Finding;
use crate::rules::{Pack, Succession};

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
    pub crd: &'a Crd,
    /// The object, of either kind, that has the resource's ID.
    pub original: &'a Value,
}

/// What the provider's look at a copy has shown.
#[derive(Default)]
pub struct Look {
    pub observed: bool,
    /// The settings that the spec lacks, and that the provider would otherwise reset.
    pub carried: Map<String, Value>,
    /// The reasons for which a handover would be undone.
    pub findings: Vec<Finding>,
}

/// An object with our mark that someone has made a manager is no longer ours to remove.
pub fn is_trial_copy(object: &Value) -> bool {
    Mark::on(object).is_ok_and(|mark| mark.is_some()) && object.is_observe_only()
}

/// The write that lets the provider look, once it has answered the paused copy and so has shown that it runs.
pub fn unpause_copy(copy: &Value) -> Option<Write> {
    (copy.is_paused() && copy.condition("Synced").reason == RECONCILE_PAUSED)
        .then(|| Write::patch(copy, json!({"metadata": {"annotations": {PAUSED: null}}})))
}

/// The next write that removes a copy. Its finalizer guards nothing, and the provider may be unable to remove that.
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
    fn world(&self) -> World<'a> {
        World { settable: &self.crd.settable, ..World::of_one(self.pack, self.succession, self.original) }
    }

    fn desired(&self) -> Result<Value, Vec<Finding>> {
        successor::desired(&self.world(), &Handover::of_unclaimed(self.original))
    }

    /// The copy, paused. It has none of the original's labels and owners, so that nothing selects or deletes it.
    pub fn copy(&self, name: &str) -> Result<Value, Vec<Finding>> {
        let new = self.succession.new;
        let copy = json!({
            "apiVersion": new.api_version(),
            "kind": new.name,
            // A provider that has to add its finalizer loses its first observation.
            "metadata": {"name": name, "finalizers": [FINALIZER], "annotations": {TRIAL: Mark {}.encode()}},
            "spec": self.desired()?["spec"],
        });
        let mut copy = successor::observe_only(copy, true);
        annotate(&mut copy, EXTERNAL_NAME, self.original.external_name());
        // The cluster may have no webhook to give the fields the form of its CRD.
        Ok(convert_write(self.pack, &copy, None, &self.crd.target).object)
    }

    pub fn has_observed(&self, copy: &Value) -> bool {
        copy["status"]["atProvider"]["id"].as_str().is_some_and(|id| Some(id) == copy.external_name())
    }

    /// What `copy` shows as it is now. Nothing more is waited for.
    pub fn look(&self, copy: &Value) -> Look {
        let world = World { overdue: true, ..self.world() };
        let desired = match self.desired() {
            Ok(desired) => desired,
            Err(findings) => return Look { findings, ..Look::default() },
        };
        let findings = match checks::observation(&world, copy, &desired) {
            Observation::Refuted(findings) => findings,
            Observation::Confirmed | Observation::Pending => Vec::new(),
        };
        let mut patch = json!({"spec": {"forProvider": {}}});
        settings::carry(&world, copy, &desired, &mut patch);
        let carried = patch["spec"]["forProvider"].as_object().cloned().unwrap_or_default();
        Look { observed: self.has_observed(copy), carried, findings }
    }
}
