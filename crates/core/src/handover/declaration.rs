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
        || matches!(Link::on(object), Ok(Some(link)) if link.declared)
}

impl Handover {
    /// The alias's new mark when a source that applied the successor switches back to the alias: edits are forwarded
    /// again, and the switch is counted. None unless an active successor was in charge.
    pub fn resumed_forwarding(&self, successor: &Value) -> Option<Self> {
        let Ok(Some(link)) = Link::on(successor) else { return None };
        if !self.is_complete() || !link.active || successor.is_deleting() {
            return None;
        }
        // `Released` says that forwarding has stopped. A declared successor is in charge even before we write that.
        let has_switched_back_already = link.switch_backs != self.switch_backs;
        let is_successor_in_charge =
            self.phase == Phase::Released || (is_declared(successor) && !has_switched_back_already);
        if !is_successor_in_charge {
            return None;
        }
        Some(Self {
            phase: Phase::Forwarding,
            switch_backs: self.switch_backs.wrapping_add(1),
            ..self.clone()
        })
    }
}

/// Whether the write replaces the whole object. A write that is based on `stored` would still have our mark.
pub fn replaces_whole_object(stored: &Value, sent: &Value) -> bool {
    [HANDOVER, PREDECESSOR]
        .iter()
        .any(|mark| stored.annotation(mark).is_some() && sent.annotation(mark).is_none())
}

/// Classifies a request in our webhook, which turns `stored` into `sent` under the field manager `manager`. Returns the
/// method by which a source has made it, or None for a one-off edit. If several methods fit, the first wins.
pub fn declaring_method(stored: &Value, sent: &Value, manager: &str) -> Option<Method> {
    let is_client_side_helm = Method::of_manager(manager) == Some(Method::ManifestDiff);
    if is_server_side_apply(sent, manager) {
        Some(Method::ServerSide)
    } else if is_client_side_helm {
        Some(Method::ManifestDiff)
    } else if is_client_side_apply(stored, sent) {
        Some(Method::ClientSide)
    } else if is_replace_by_source(stored, sent, manager) {
        Some(Method::Replace)
    } else if is_adoption_by_composite(stored, sent) {
        Some(Method::Merge)
    } else {
        None
    }
}

fn is_server_side_apply(sent: &Value, manager: &str) -> bool {
    Source::all(sent).any(|source| {
        source.method == Method::ServerSide && source.manager() == manager && source.is_recurring()
    })
}

fn is_client_side_apply(stored: &Value, sent: &Value) -> bool {
    let sent_manifest = sent.annotation(LAST_APPLIED);
    sent_manifest.is_some() && sent_manifest != stored.annotation(LAST_APPLIED)
}

fn is_replace_by_source(stored: &Value, sent: &Value, manager: &str) -> bool {
    // Argo CD's replace names no field manager in the request, so look for Argo CD in `managedFields`.
    if Tool::ArgoCd.has_written(sent) {
        let is_its_first_write = !Tool::ArgoCd.has_written(stored);
        return is_its_first_write || replaces_whole_object(stored, sent);
    }
    Method::of_manager(manager) == Some(Method::Replace) && replaces_whole_object(stored, sent)
}

fn is_adoption_by_composite(stored: &Value, sent: &Value) -> bool {
    stored.controller().is_none() && sent.controller().is_some()
}

/// Whether a source's manifest has the field. What the provider has filled in since does not count.
pub fn is_set_by_source(object: &Value, path: &FieldPath) -> bool {
    let is_in_last_applied = path.location_before_list().get(&object.last_applied()).is_some();
    // A composite in `Resources` mode writes by `Merge`. `is_recurring` is false for it, because other Crossplane
    // controllers share its field manager, but its fields count here.
    let keeps_writing = |source: Source<'_>| source.is_recurring() || source.method == Method::Merge;
    is_in_last_applied || Source::all(object).any(|source| source.owns(path) && keeps_writing(source))
}

/// Adds to `patch` what makes a successor look as if no source had ever declared it.
pub fn erase_source_traces(successor: &Value, patch: &mut Value) {
    remove_tracking_keys(successor, patch);
    remove_managed_fields_of_sources(successor, patch);
    clear_controller_flag(successor, patch);
}

/// Removes the labels and annotations by which tools find their objects, such as `argocd.argoproj.io/tracking-id`.
fn remove_tracking_keys(successor: &Value, patch: &mut Value) {
    for map in ["labels", "annotations"] {
        let keys = successor["metadata"][map].as_object().into_iter().flat_map(Map::keys);
        for key in keys.filter(|key| is_tracking_key(key)) {
            patch["metadata"][map][key] = Value::Null;
        }
    }
}

fn remove_managed_fields_of_sources(successor: &Value, patch: &mut Value) {
    let is_of_source =
        |entry: &ManagedFields<'_>| Source::all(successor).any(|source| source.entry == *entry);
    let other_entries: Vec<_> =
        successor.managed_fields().filter(|entry| !is_of_source(entry)).map(|entry| entry.json).collect();
    let has_source_entries = other_entries.len() < successor.managed_fields().count();
    if has_source_entries {
        // The API server reads `[]` as "no change". `[{}]` clears `managedFields`.
        patch["metadata"]["managedFields"] =
            if other_entries.is_empty() { json!([{}]) } else { json!(other_entries) };
    }
}

/// Adds to `patch` what makes the next client-side apply of this alias send a request, even with an unchanged manifest.
pub fn force_next_apply(alias: &Value, patch: &mut Value) {
    // A trailing space makes the annotation differ from the manifest. Removing the annotation would too, but
    // client-side apply prunes only objects that have it.
    if let Some(manifest) = alias.annotation(LAST_APPLIED)
        && !manifest.ends_with(' ')
    {
        patch["metadata"]["annotations"][LAST_APPLIED] = format!("{manifest} ").into();
    }
}

/// Adds to `patch` the removal of the controller flag. A composite's next write sets it again, which the webhook sees.
pub fn clear_controller_flag(object: &Value, patch: &mut Value) {
    if object.controller().is_some() {
        patch["metadata"]["ownerReferences"] = owners_without_controller_flag(object);
    }
}

/// The owner references without the controller flag. A composite can then adopt the object, and it is still
/// garbage-collected with its owner.
pub fn owners_without_controller_flag(object: &Value) -> Value {
    let mut owners = object.owners();
    // Put the controller first: without the flag, `Managed::composite` takes the first owner for the composite.
    owners.sort_by_key(|owner| !owner.is_controller());
    owners.into_iter().map(|owner| json!(Owner { controller: None, ..owner })).collect()
}
