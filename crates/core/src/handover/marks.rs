//! The two annotations that hold a handover's state.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::digests::resolve_digests;
use super::manifest::Manifest;
use crate::base::names::{HANDOVER, PREDECESSOR};
use crate::base::{Managed, Object, PAUSED, Versioned, merge_patch};

/// The mark on the old object. The object stays paused for as long as it has this mark.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Handover {
    pub phase: Phase,
    /// There was a live resource to take over, as opposed to one that the successor is to create.
    #[serde(rename = "adopted")]
    pub had_id: bool,
    /// The user has paused the object too, so the successor must be paused.
    pub user_paused: bool,
    /// The successor that was confirmed or is being retired. A stale run can create another with the same name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub successor_uid: Option<String>,
    /// How often a source has come back to this alias from its successor.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub turn: u32,
    /// The object is being deleted, and the user wants its live resource kept.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub rescued: bool,
    /// Where the field owners did not show the value of its Helm chart at the handover, after an edit by hand.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unknown_chart_paths: Vec<String>,
    /// The successor's edits that were last copied to this alias.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub copied: Option<CopiedPatch>,
}

/// In the alias's mark, written together with the values. Forwarding them again could undo a later edit.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct CopiedPatch {
    /// Written to [`Link::copied`] once [`Link::forwarded`] includes these values.
    pub number: u32,
    /// A merge patch, in the successor's terms.
    pub patch: Value,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Phase {
    /// The successor is being created and checked. It can change nothing yet.
    Adopting,
    /// The successor passed; the Secret and control are moving to it.
    Confirmed,
    /// The old object is an alias, and its edits go to the successor.
    Forwarding,
    /// Someone else declares the successor, or it is gone.
    Released,
    /// Control is to go back to the old object, and the successor may still be active.
    Retiring,
    /// The successor can do nothing any more, and is being removed.
    Undoing,
}

impl Versioned for Handover {
    const NAME: &'static str = HANDOVER;
}

impl Handover {
    /// The mark for an old object that is applied anew while its successor exists. Without it, and the
    /// pause that goes with it, a downgraded provider would create the resource a second time.
    pub fn relinking(old: &Value, successor: &Value) -> Option<Self> {
        let is_new = !old.was_reconciled() && old.annotation(HANDOVER).is_none();
        let link = Link::on(successor).ok()??;
        let id = old.external_name();
        let phase = match (link.active, id == successor.external_name()) {
            _ if !is_new || link.retired || successor.is_deleting() => return None,
            (true, has_same_id) if has_same_id || id.is_none() => Phase::Forwarding,
            (false, true) => Phase::Adopting,
            _ => return None,
        };
        Some(Self { phase, turn: link.turn.wrapping_add(1), ..Self::of_unclaimed(old) })
    }

    pub(super) fn of_unclaimed(old: &Value) -> Self {
        let had_id = old.external_name().is_some();
        Self {
            phase: Phase::Adopting,
            had_id,
            user_paused: old.is_paused(),
            successor_uid: None,
            turn: 0,
            rescued: false,
            unknown_chart_paths: Vec::new(),
            copied: None,
        }
    }

    pub(super) fn with_successor_uid(&self, successor: &Value) -> Self {
        Self { successor_uid: Some(successor.uid().to_owned()), ..self.clone() }
    }

    pub fn refers_to(&self, successor: &Value) -> bool {
        self.successor_uid.as_deref() == Some(successor.uid())
    }

    /// The mark with the successor's new UID, if both objects have come back from a backup. A successor that a
    /// stale run has created differs from a restored one: its link has the alias's current UID.
    pub(super) fn after_restore(&self, alias: &Value, (successor, link): (&Value, &Link)) -> Option<Self> {
        let are_both_new =
            self.successor_uid.is_some() && !self.refers_to(successor) && link.alias_uid != alias.uid();
        are_both_new.then(|| self.with_successor_uid(successor))
    }

    pub fn is_complete(&self) -> bool {
        matches!(self.phase, Phase::Forwarding | Phase::Released)
    }

    /// The merge patch that puts this mark, in `phase`, on a paused object.
    pub(super) fn enter(&self, phase: Phase) -> Value {
        let needs_uid = matches!(phase, Phase::Confirmed | Phase::Retiring);
        let successor_uid = if needs_uid { self.successor_uid.clone() } else { None };
        json!({"metadata": {"annotations": {HANDOVER: Self { phase, successor_uid, ..self.clone() }.encode(), PAUSED: "true"}}})
    }
}

/// Whether the old object is an alias now, and manages nothing itself.
pub fn is_handed_over(old: &Value) -> bool {
    Handover::on(old).ok().flatten().is_some_and(|mark| mark.is_complete())
}

pub fn is_forwarding(old: &Value) -> bool {
    Handover::on(old).ok().flatten().is_some_and(|mark| mark.phase == Phase::Forwarding)
}

/// Whether the object is a successor that we have activated, and is not being deleted.
pub fn is_active_successor(object: &Value) -> bool {
    Link::on(object).ok().flatten().is_some_and(|link| link.active) && !object.is_deleting()
}

/// The mark on a successor that we created. The old object is the one of the same name.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Link {
    pub alias_uid: String,
    /// False while the successor is held observe-only.
    pub active: bool,
    /// It is observe-only for good. Writing this also makes an activation that is under way fail with a conflict.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub retired: bool,
    /// What the alias had when the two last agreed. Only differences from this are forwarded.
    /// A long value may have its digest in its place.
    pub forwarded: Value,
    /// The alias's turn when it was last forwarded, or when a source last declared the successor.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub turn: u32,
    /// A source has declared the successor, though the object may not show it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub declared: bool,
    /// How often the provider was asked to observe again.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub asked: u32,
    /// What the sources last asked for, where the successor itself does not show it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub manifests: Vec<Manifest>,
    /// The forwarded settings that the old provider had filled in.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub filled: Vec<String>,
    /// Whether the last replace had the external name, or we had to put that back.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replace_had_id: Option<bool>,
    /// The number of the last copy to the alias that `forwarded` includes.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub copied: u32,
}

#[expect(clippy::trivially_copy_pass_by_ref, reason = "serde passes a reference")]
fn is_zero(count: &u32) -> bool {
    *count == 0
}

impl Link {
    /// The merge patch from what was last sent to `desired`.
    pub(super) fn changes_to(&self, desired: &Value) -> Value {
        merge_patch(&resolve_digests(&self.forwarded, desired), desired)
    }

    /// Whether the alias has not been made anew, or declared again, since this was written.
    pub(super) fn is_current(&self, alias: &Value, mark: &Handover) -> bool {
        self.alias_uid == alias.uid() && self.turn == mark.turn
    }

    /// Records that a source has declared the successor, later than the alias's current turn.
    pub fn mark_declared(self, alias: Option<&Value>) -> Self {
        match alias.and_then(|alias| Some((alias.uid(), Handover::on(alias).ok()??))) {
            Some((uid, mark)) => Self { alias_uid: uid.to_owned(), turn: mark.turn, declared: true, ..self },
            None => Self { declared: true, ..self },
        }
    }
}

impl Versioned for Link {
    const NAME: &'static str = PREDECESSOR;
}
