//! Who declares an object: a manifest, a release or a composite, as opposed to a one-off edit.
//!
//! Of an alias and its successor, the one that was declared last is in charge.

use serde_json::{Value, json};

use super::{Handover, Link, Phase};
use crate::base::names::{HANDOVER, PREDECESSOR, TOOL};
use crate::base::{FieldPath, LAST_APPLIED, Object, Versioned, text};

pub const HELM: &str = "helm";
pub const FLUX: &str = "kustomize-controller";
/// The name under which Argo CD applies, and the program's own, which a replace gets.
pub const ARGO_CD: [&str; 2] = ["argocd-controller", "argocd-application-controller"];
pub const ARGO_CD_TRACKING: &str = "argocd.argoproj.io/tracking-id";

/// Prefixes of the labels and annotations that make a tool prune an object which its source lacks.
const TRACKING: [&str; 11] = [
    LAST_APPLIED,
    "app.kubernetes.io/instance",
    "argocd.argoproj.io/instance",
    ARGO_CD_TRACKING,
    "argocd.argoproj.io/installation-id",
    "applyset.kubernetes.io/",
    "kustomize.toolkit.fluxcd.io/name",
    "kustomize.toolkit.fluxcd.io/checksum",
    "helm.toolkit.fluxcd.io/name",
    "kapp.k14s.io/",
    "config.k8s.io/owning-inventory",
];

pub fn is_tracking_mark(key: &str) -> bool {
    TRACKING.iter().any(|prefix| key.starts_with(prefix))
}

/// Whether a `managedFields` entry is a source's. The provider applies too, when it resolves references.
fn is_source(entry: &Value) -> bool {
    let manager = text(&entry["manager"]);
    let applies = entry["operation"] == "Apply" && manager != TOOL;
    is_argo_cd(entry) || (applies && !manager.starts_with("managed.crossplane.io/"))
}

/// Under `Replace=true` its name in `managedFields` is all that shows a source.
pub fn is_argo_cd(entry: &Value) -> bool {
    ARGO_CD.contains(&text(&entry["manager"]))
}

pub fn is_written_by_argo_cd(object: &Value) -> bool {
    object.managed_fields().iter().any(is_argo_cd)
}

/// Whether a source will write this object again.
pub fn is_declared(object: &Value) -> bool {
    object.annotation(LAST_APPLIED).is_some()
        || object.controller().is_some()
        || is_written_by_argo_cd(object)
        || object.managers_of(&FieldPath::from_keys(&["spec"])).any(is_source)
        || Link::on(object).is_ok_and(|link| link.is_some_and(|link| link.declared))
}

impl Handover {
    /// The mark for an alias that a source declares, if its successor was declared before that.
    pub fn returning(&self, successor: &Value) -> Option<Self> {
        let link = Link::on(successor).ok()??;
        let has_left = self.phase == Phase::Released || (is_declared(successor) && link.turn == self.turn);
        (self.is_complete() && has_left && link.active && !successor.is_deleting()).then(|| Self {
            phase: Phase::Forwarding,
            turn: self.turn.wrapping_add(1),
            ..self.clone()
        })
    }
}

/// Whether the write that turns `stored` into `sent` comes from a source.
pub fn is_declaration(stored: &Value, sent: &Value, manager: &str) -> bool {
    let applies = |entry: &Value| is_source(entry) && entry["manager"] == manager;
    let is_dropped = |mark| stored.annotation(mark).is_some() && sent.annotation(mark).is_none();
    let is_replaced = is_dropped(HANDOVER) || is_dropped(PREDECESSOR);
    manager == HELM
        || (is_written_by_argo_cd(sent) && (is_replaced || !is_written_by_argo_cd(stored)))
        || sent.annotation(LAST_APPLIED).is_some_and(|now| Some(now) != stored.annotation(LAST_APPLIED))
        || (sent.controller().is_some() && stored.controller().is_none())
        || sent.managers_of(&FieldPath::from_keys(&["spec"])).any(applies)
}

/// Whether a source names the field. What the provider has filled in since does not count.
pub fn names_field(object: &Value, path: &FieldPath) -> bool {
    // Helm's client-side apply and a composite's patch leave no manifest, only their name.
    let writes = |entry: &Value| is_source(entry) || [HELM, "crossplane"].contains(&text(&entry["manager"]));
    path.anchor().get(&object.last_applied()).is_some() || object.managers_of(path).any(writes)
}

/// Adds to `patch` what makes a successor look as if no source had ever declared it.
pub fn withdraw(successor: &Value, patch: &mut Value) {
    for marks in ["labels", "annotations"] {
        let keys = successor["metadata"][marks].as_object().into_iter().flat_map(|marks| marks.keys());
        for key in keys.filter(|key| is_tracking_mark(key)) {
            patch["metadata"][marks][key] = Value::Null;
        }
    }
    let stays = |entry: &&Value| !is_source(entry) && entry["manager"] != HELM;
    let others: Vec<_> = successor.managed_fields().iter().filter(stays).collect();
    if others.len() < successor.managed_fields().len() {
        // An empty list would be read as "no change".
        patch["metadata"]["managedFields"] = if others.is_empty() { json!([{}]) } else { json!(others) };
    }
    give_up_control(successor, patch);
}

/// Adds to `patch` what makes a source's return to this alias show, even with an unchanged manifest.
pub fn await_return(alias: &Value, patch: &mut Value) {
    // Client-side apply sends nothing if nothing differs, and it prunes only what has this annotation.
    if let Some(manifest) = alias.annotation(LAST_APPLIED).filter(|manifest| !manifest.ends_with(' ')) {
        patch["metadata"]["annotations"][LAST_APPLIED] = format!("{manifest} ").into();
    }
    give_up_control(alias, patch);
}

fn give_up_control(object: &Value, patch: &mut Value) {
    if object.controller().is_some() {
        patch["metadata"]["ownerReferences"] = uncontrolled_owners(object);
    }
}

/// With no controller a composite can adopt the object, and it still goes when its owner goes.
pub fn uncontrolled_owners(object: &Value) -> Value {
    let mut owners = object.owners().to_vec();
    // The composite stays recognisable by coming first.
    owners.sort_by_key(|owner| owner["controller"] != true);
    for owner in &mut owners {
        json_patch::merge(owner, &json!({"controller": null}));
    }
    owners.into()
}
