//! Keeping the live resource of an old object whose deletion hangs.
//!
//! It is an ordinary handover, whose last step drops the finalizer. So the successor holds the ID before the object
//! goes, and whatever a source applies afterwards lands on it.

use serde_json::{Value, json};

use super::protection::remove_keep_marks;
use super::{Handover, Link, is_handed_over};
use crate::base::names::{ALLOW_DELETION, HANDOVER, TOOL};
use crate::base::{FieldPath, Managed, Object, Owner, PAUSED, Versioned, Write, annotate};

pub fn needs_rescue(old: &Value) -> bool {
    old.is_deleting() && !is_handed_over(old) && (old.external_name().is_some() || old.was_reconciled())
}

/// The write that lets the handover go ahead. `owners` are those that stay: the garbage collector would delete a
/// successor whose owner is gone. None once that is written, and where the handover has something to say first.
pub fn rescue(old: &Value, owners: &[Owner<'_>]) -> Option<Write> {
    old.external_name()?;
    let pause = FieldPath::from_keys(&["metadata", "annotations", PAUSED]);
    // An undo leaves such an object paused, which is no wish of the user's.
    let user_paused = old.is_paused() && old.managers_of(&pause).any(|entry| entry.manager != TOOL);
    let mark = Handover::on(old).ok()?.unwrap_or(Handover { user_paused, ..Handover::of_unclaimed(old) });
    let is_due = needs_rescue(old) && (!mark.rescued || old.owners() != owners);
    let mut patch = Handover { rescued: true, ..mark.clone() }.enter(mark.phase);
    patch["metadata"]["ownerReferences"] = json!(owners);
    is_due.then(|| Write::patch(old, patch))
}

/// Whether `namesake`, which is not our successor, manages the old object's live resource already.
pub(super) fn is_heir(old: &Value, namesake: &Value) -> bool {
    namesake.external_name() == old.external_name() && !namesake.is_observe_only() && !namesake.is_deleting()
}

/// An alias in the place of the object that has gone. A composite would make its own under another name.
pub fn alias_anew(gone: &Value, successor: &Value) -> Option<Value> {
    let mut source = gone.clone();
    remove_keep_marks(&mut source);
    let mut annotations = source["metadata"]["annotations"].as_object().cloned().unwrap_or_default();
    let is_state =
        |key: &str| [HANDOVER, ALLOW_DELETION, PAUSED].contains(&key) || key.contains("/external-create-");
    annotations.retain(|key, _| !is_state(key));
    let mut alias = json!({
        "apiVersion": gone["apiVersion"],
        "kind": gone["kind"],
        "metadata": {"name": gone.name(), "labels": gone["metadata"]["labels"], "annotations": annotations, "ownerReferences": gone.owners()},
        "spec": gone["spec"],
    });
    annotate(&mut alias, PAUSED, successor.is_paused().then_some("true"));
    // No source has come back, so nothing of its manifest is applied again.
    let mark = Handover { turn: Link::on(successor).ok()??.turn, ..Handover::relinking(&alias, successor)? };
    json_patch::merge(&mut alias, &mark.enter(mark.phase));
    Some(alias)
}
