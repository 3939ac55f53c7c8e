//! Detects whether a *source* (manifest, Helm release or composite) *declares* an object: keeps applying it, unlike a
//! one-off edit. Also builds the patches that reset that evidence. Of an *alias* (the paused old object) and its
//! *successor* (the new-kind object), the one declared last is in charge. A *mark* is our annotation on either.

use serde_json::{Map, Value, json};

use super::{Handover, Link, Phase};
use crate::base::names::{HANDOVER, PREDECESSOR};
use crate::base::{
    FieldPath, LAST_APPLIED, ManagedFields, Method, Object, Owner, Source, Tool, Versioned, is_tracking_key,
};

/// Whether a source will write this object again.
pub fn is_declared(object: &Value) -> bool {
    object.annotation(LAST_APPLIED).is_some()
        || object.controller().is_some()
        || Source::all(object).any(Source::is_recurring)
        || Link::on(object).is_ok_and(|link| link.is_some_and(|link| link.declared))
}

impl Handover {
    /// The alias's new mark when a source switches back to it: forwarding again, with the next `turn`. None unless an
    /// active successor was in charge until now.
    pub fn returning(&self, successor: &Value) -> Option<Self> {
        let link = Link::on(successor).ok()??;
        let is_successor_in_charge =
            self.phase == Phase::Released || (is_declared(successor) && link.turn == self.turn);
        (self.is_complete() && is_successor_in_charge && link.active && !successor.is_deleting())
            .then(|| Self { phase: Phase::Forwarding, turn: self.turn.wrapping_add(1), ..self.clone() })
    }
}

/// Whether the write replaces the whole object. A write that is based on `stored` would still have our mark.
pub fn replaces(stored: &Value, sent: &Value) -> bool {
    [HANDOVER, PREDECESSOR]
        .iter()
        .any(|mark| stored.annotation(mark).is_some() && sent.annotation(mark).is_none())
}

/// The method of the source whose write turns `stored` into `sent`. None for a one-off edit.
pub fn declaring_method(stored: &Value, sent: &Value, manager: &str) -> Option<Method> {
    let applies = |source: Source<'_>| {
        source.method == Method::ServerSide && source.manager() == manager && source.is_recurring()
    };
    let manager_method = Method::of_manager(manager);
    // Argo CD's replace names no field manager in the request, so look for Argo CD in `managedFields`.
    let is_argo_cd = Tool::ArgoCd.has_written(sent);
    if Source::all(sent).any(applies) {
        Some(Method::ServerSide)
    } else if manager_method == Some(Method::ManifestDiff) {
        manager_method
    } else if sent.annotation(LAST_APPLIED).is_some_and(|now| Some(now) != stored.annotation(LAST_APPLIED)) {
        Some(Method::ClientSide)
    } else if (replaces(stored, sent) && (is_argo_cd || manager_method == Some(Method::Replace)))
        || (is_argo_cd && !Tool::ArgoCd.has_written(stored))
    {
        Some(Method::Replace)
    } else {
        // A composite shows itself by becoming the object's controller.
        (sent.controller().is_some() && stored.controller().is_none()).then_some(Method::Merge)
    }
}

/// Whether a source names the field. What the provider has filled in since does not count.
pub fn names_field(object: &Value, path: &FieldPath) -> bool {
    let names =
        |source: Source<'_>| source.owns(path) && (source.is_recurring() || source.method == Method::Merge);
    path.anchor().get(&object.last_applied()).is_some() || Source::all(object).any(names)
}

/// Adds to `patch` what makes a successor look as if no source had ever declared it.
pub fn undeclare(successor: &Value, patch: &mut Value) {
    for map in ["labels", "annotations"] {
        let keys = successor["metadata"][map].as_object().into_iter().flat_map(Map::keys);
        for key in keys.filter(|key| is_tracking_key(key)) {
            patch["metadata"][map][key] = Value::Null;
        }
    }
    let is_of_source =
        |entry: &ManagedFields<'_>| Source::all(successor).any(|source| source.entry == *entry);
    let others: Vec<_> =
        successor.managed_fields().filter(|entry| !is_of_source(entry)).map(|entry| entry.json).collect();
    if others.len() < successor.managed_fields().count() {
        // The API server reads `[]` as "no change". `[{}]` clears `managedFields`.
        patch["metadata"]["managedFields"] = if others.is_empty() { json!([{}]) } else { json!(others) };
    }
    give_up_control(successor, patch);
}

/// Adds to `patch` what makes the next client-side apply of this alias send a request, even with an unchanged manifest.
pub fn force_next_apply(alias: &Value, patch: &mut Value) {
    // A trailing space makes the annotation differ from the manifest. Removing the annotation would too, but
    // client-side apply prunes only objects that have it.
    if let Some(manifest) = alias.annotation(LAST_APPLIED).filter(|manifest| !manifest.ends_with(' ')) {
        patch["metadata"]["annotations"][LAST_APPLIED] = format!("{manifest} ").into();
    }
}

/// Adds to `patch` the removal of the controller flag. A composite's next write sets it again, which the webhook sees.
pub fn give_up_control(object: &Value, patch: &mut Value) {
    if object.controller().is_some() {
        patch["metadata"]["ownerReferences"] = uncontrolled_owners(object);
    }
}

/// The owner references without the controller flag. A composite can then adopt the object, and it is still
/// garbage-collected with its owner.
pub fn uncontrolled_owners(object: &Value) -> Value {
    let mut owners = object.owners();
    // Put the controller first: without the flag, `Managed::composite` takes the first owner for the composite.
    owners.sort_by_key(|owner| !owner.is_controller());
    owners.into_iter().map(|owner| json!(Owner { controller: None, ..owner })).collect()
}
