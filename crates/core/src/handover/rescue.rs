//! Keeps the live resource of an old object whose deletion is stuck on the provider's finalizer, for the `recover`
//! command.
//!
//! 1. [`rescue_write`] sets a flag in the *mark*, our annotation on the old object.
//! 2. An ordinary *handover* then moves the resource to a *successor*, an object of the new kind. Its last step removes
//!    the finalizer, so the successor has the ID before the old object is gone.
//! 3. For a composed object, [`recreated_alias`] builds the old object again as an *alias*: it is paused, and its edits
//!    are forwarded to the successor.

use serde_json::{Value, json};

use super::protection::remove_prune_exemptions;
use super::{Handover, Link, is_handed_over};
use crate::base::names::{ALLOW_DELETION, HANDOVER, TOOL};
use crate::base::{FieldPath, Managed, Object, Owner, PAUSED, Versioned, Write, annotate};

/// Whether the old object is being deleted while it may still manage a live resource.
pub fn has_hanging_deletion(old: &Value) -> bool {
    old.is_deleting() && !is_handed_over(old) && (old.external_name().is_some() || old.was_reconciled())
}

/// Sets `rescued` in the mark, which lets the handover start despite the deletion. Also reduces the owners to `owners`,
/// which still exist: the garbage collector would delete a successor whose owner is gone. None if that is written
/// already. Also None if the ID is missing or the mark is unreadable, which the handover reports.
pub fn rescue_write(old: &Value, owners: &[Owner<'_>]) -> Option<Write> {
    if old.external_name().is_none() || !has_hanging_deletion(old) {
        return None;
    }
    let mark = match Handover::on(old) {
        Ok(Some(mark)) => mark,
        Ok(None) => Handover { user_paused: is_paused_by_user(old), ..Handover::initial(old) },
        Err(_) => return None,
    };
    let is_written_already = mark.rescued && old.owners() == owners;
    if is_written_already {
        return None;
    }
    let rescued_mark = Handover { rescued: true, ..mark };
    let mut patch = rescued_mark.patch_for_phase(rescued_mark.phase);
    patch["metadata"]["ownerReferences"] = json!(owners);
    Some(Write::patch(old, patch))
}

/// Whether someone other than us has paused the object. Undoing a handover leaves our own pause on an object that is
/// being deleted.
fn is_paused_by_user(old: &Value) -> bool {
    let pause = FieldPath::from_keys(&["metadata", "annotations", PAUSED]);
    old.is_paused() && old.managers_of(&pause).any(|entry| entry.manager != TOOL)
}

/// Whether `foreign`, which is not our successor, manages the old object's live resource already.
pub(super) fn manages_same_resource(old: &Value, foreign: &Value) -> bool {
    foreign.external_name() == old.external_name() && !foreign.is_observe_only() && !foreign.is_deleting()
}

/// Builds an alias to replace the deleted old object, whose composite would otherwise create an object under another
/// name. None if the successor is not ours, or cannot be linked to an alias.
pub fn recreated_alias(deleted: &Value, successor: &Value) -> Option<Value> {
    let mut template = deleted.clone();
    remove_prune_exemptions(&mut template);
    let mut annotations = template["metadata"]["annotations"].as_object().cloned().unwrap_or_default();
    let is_state_of_deleted_object =
        |key: &str| [HANDOVER, ALLOW_DELETION, PAUSED].contains(&key) || key.contains("/external-create-");
    annotations.retain(|key, _| !is_state_of_deleted_object(key));
    let mut alias = json!({
        "apiVersion": deleted["apiVersion"],
        "kind": deleted["kind"],
        "metadata": {
            "name": deleted.name(),
            "labels": deleted["metadata"]["labels"],
            "annotations": annotations,
            "ownerReferences": deleted.owners(),
        },
        "spec": deleted["spec"],
    });
    annotate(&mut alias, PAUSED, successor.is_paused().then_some("true"));
    let Ok(Some(link)) = Link::on(successor) else { return None };
    let mut mark = Handover::for_recreated_alias(&alias, successor)?;
    // The new mark has counted this as a user's switch back to the old kind. Undo that, or the old manifest would be
    // applied to the successor again.
    mark.switch_backs = link.switch_backs;
    json_patch::merge(&mut alias, &mark.patch_for_phase(mark.phase));
    Some(alias)
}
