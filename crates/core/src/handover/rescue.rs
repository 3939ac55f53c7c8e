//! Keeps the live resource of an old object whose deletion is stuck on the provider's finalizer. This is an ordinary
//! *handover* to a *successor* (an object of the new kind), whose last step removes the finalizer. So the successor has
//! the ID before the old object is gone. An old object that is applied again becomes an *alias*: it is paused, and its
//! edits are forwarded to the successor. The *mark* is our annotation on the old object.

use serde_json::{Value, json};

use super::protection::remove_prune_exemptions;
use super::{Handover, Link, is_handed_over};
use crate::base::names::{ALLOW_DELETION, HANDOVER, TOOL};
use crate::base::{FieldPath, Managed, Object, Owner, PAUSED, Versioned, Write, annotate};

pub fn needs_rescue(old: &Value) -> bool {
    old.is_deleting() && !is_handed_over(old) && (old.external_name().is_some() || old.was_reconciled())
}

/// Sets `rescued` in the mark, which lets the handover start despite the deletion. Also reduces the owners to `owners`,
/// which still exist: the garbage collector would delete a successor whose owner is gone. None if that is written
/// already. Also None if the ID is missing or the mark is unreadable, which the handover reports.
pub fn rescue(old: &Value, owners: &[Owner<'_>]) -> Option<Write> {
    let has_id = old.external_name().is_some();
    let pause = FieldPath::from_keys(&["metadata", "annotations", PAUSED]);
    // An undone handover leaves a deleting object paused. That pause is ours, not the user's.
    let user_paused = old.is_paused() && old.managers_of(&pause).any(|entry| entry.manager != TOOL);
    let mark = Handover::on(old).ok()?.unwrap_or(Handover { user_paused, ..Handover::of_unclaimed(old) });
    let is_due = has_id && needs_rescue(old) && (!mark.rescued || old.owners() != owners);
    let mut patch = Handover { rescued: true, ..mark.clone() }.enter(mark.phase);
    patch["metadata"]["ownerReferences"] = json!(owners);
    is_due.then(|| Write::patch(old, patch))
}

/// Whether `foreign`, which is not our successor, manages the old object's live resource already.
pub(super) fn manages_same_resource(old: &Value, foreign: &Value) -> bool {
    foreign.external_name() == old.external_name() && !foreign.is_observe_only() && !foreign.is_deleting()
}

/// An alias to replace the deleted old object. Otherwise its composite would create one under another name.
pub fn recreated_alias(deleted: &Value, successor: &Value) -> Option<Value> {
    let mut template = deleted.clone();
    remove_prune_exemptions(&mut template);
    let mut annotations = template["metadata"]["annotations"].as_object().cloned().unwrap_or_default();
    let is_state =
        |key: &str| [HANDOVER, ALLOW_DELETION, PAUSED].contains(&key) || key.contains("/external-create-");
    annotations.retain(|key, _| !is_state(key));
    let mut alias = json!({
        "apiVersion": deleted["apiVersion"],
        "kind": deleted["kind"],
        "metadata": {"name": deleted.name(), "labels": deleted["metadata"]["labels"], "annotations": annotations, "ownerReferences": deleted.owners()},
        "spec": deleted["spec"],
    });
    annotate(&mut alias, PAUSED, successor.is_paused().then_some("true"));
    // Keep the successor's `turn`. A higher one would mean that the user has switched back to the old kind, and their
    // manifest would be applied to the successor again.
    let mark = Handover { turn: Link::on(successor).ok()??.turn, ..Handover::relinking(&alias, successor)? };
    json_patch::merge(&mut alias, &mark.enter(mark.phase));
    Some(alias)
}
