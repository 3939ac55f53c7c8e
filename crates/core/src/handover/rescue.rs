//! Keeping the live resource of an old object whose deletion hangs.
//!
//! It is an ordinary handover, whose last step drops the finalizer. So the successor holds the ID before the object
//! is deleted, and whatever a source applies afterwards is forwarded to it.

use serde_json::{Value, json};

use super::protection::remove_prune_exemptions;
use super::{Handover, Link, is_handed_over};
use crate::base::names::{ALLOW_DELETION, HANDOVER, TOOL};
use crate::base::{FieldPath, Managed, Object, Owner, PAUSED, Versioned, Write, annotate};

pub fn needs_rescue(old: &Value) -> bool {
    old.is_deleting() && !is_handed_over(old) && (old.external_name().is_some() || old.was_reconciled())
}

/// The write that lets the handover go ahead. `owners` are those that stay: the garbage collector would delete a
/// successor whose owner is gone. None once that is written, and if the ID is missing or the mark is unreadable:
/// the handover reports those.
pub fn rescue(old: &Value, owners: &[Owner<'_>]) -> Option<Write> {
    old.external_name()?;
    let pause = FieldPath::from_keys(&["metadata", "annotations", PAUSED]);
    // An undo leaves such an object paused. That pause is ours, not the user's.
    let user_paused = old.is_paused() && old.managers_of(&pause).any(|entry| entry.manager != TOOL);
    let mark = Handover::on(old).ok()?.unwrap_or(Handover { user_paused, ..Handover::of_unclaimed(old) });
    let is_due = needs_rescue(old) && (!mark.rescued || old.owners() != owners);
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
    // No source has come back, so nothing of its manifest is applied again.
    let mark = Handover { turn: Link::on(successor).ok()??.turn, ..Handover::relinking(&alias, successor)? };
    json_patch::merge(&mut alias, &mark.enter(mark.phase));
    Some(alias)
}
