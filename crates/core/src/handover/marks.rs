//! The two *marks* (JSON annotations) that hold the state of a *handover*, which moves a live resource to a new kind.
//!
//! - [`Handover`] is on the old object. That becomes a paused *alias*, whose edits are forwarded to the successor.
//! - [`Link`] is on the *successor*, the object of the new kind.
//!
//! A *source* (manifest, Helm release or composite) *declares* an object by applying it repeatedly. It can switch from
//! the alias to the successor, which stops the forwarding, and back. Both marks count the `switch_backs`. If the
//! counts differ, the last switch has not reached the successor yet.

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
    /// The old object had an external name. If not, the successor creates the live resource.
    #[serde(rename = "adopted")]
    pub had_id: bool,
    /// The user has paused the object too, so the successor must be paused.
    pub user_paused: bool,
    /// The UID of the successor that was confirmed or is being retired. The name is not enough: a concurrent run,
    /// working from outdated reads, can create another successor with the same name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub successor_uid: Option<String>,
    /// How often a source has switched back from the successor to this alias. Recreating the alias counts too.
    #[serde(rename = "turn", default, skip_serializing_if = "is_zero")]
    pub switch_backs: u32,
    /// The object is being deleted, and the user wants its live resource kept.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub rescued: bool,
    /// The fields that someone had edited by hand before the handover, so that `managedFields` does not show which
    /// value the object's Helm chart has for them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unknown_chart_paths: Vec<String>,
    /// The successor's edits that were last copied to this alias.
    #[serde(rename = "copied", default, skip_serializing_if = "Option::is_none")]
    pub last_copy: Option<CopiedPatch>,
}

/// Direct edits of the successor that we copied to the alias. They are recorded in the same write as the values.
/// Otherwise they would look like edits of the alias and be forwarded, which could undo a later edit of the successor.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct CopiedPatch {
    /// Counts the copies. Written to [`Link::last_copy_number`] once [`Link::forwarded`] includes these values.
    pub number: u32,
    /// A merge patch, with the new kind's fields.
    pub patch: Value,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Phase {
    /// The successor is being created and checked. It can change nothing yet.
    Adopting,
    /// The successor passed the checks. It is being given the Secret, and is then activated.
    Confirmed,
    /// The old object is an alias, and its edits go to the successor.
    Forwarding,
    /// The alias forwards nothing, because a source declares the successor or the successor is gone.
    Released,
    /// Control is to go back to the old object, and the successor may still be active.
    Retiring,
    /// The successor is observe-only, and is being removed.
    Undoing,
}

impl Versioned for Handover {
    const NAME: &'static str = HANDOVER;
}

impl Handover {
    /// The mark for an old object that is created again while its successor exists. Without the mark and its pause, a
    /// downgraded provider would create the resource a second time. None if the two objects cannot be linked.
    pub fn for_recreated_alias(old: &Value, successor: &Value) -> Option<Self> {
        let Ok(Some(link)) = Link::on(successor) else { return None };
        let is_newly_created = !old.was_reconciled() && old.annotation(HANDOVER).is_none();
        if !is_newly_created || link.retired || successor.is_deleting() {
            return None;
        }
        let id = old.external_name();
        let has_same_id = id == successor.external_name();
        // An active successor also accepts an alias with no ID: a manifest usually has none, and we copy it in later.
        // An observe-only successor continues its handover, which needs the same ID on both objects.
        let phase = if link.active && (has_same_id || id.is_none()) {
            Phase::Forwarding
        } else if !link.active && has_same_id {
            Phase::Adopting
        } else {
            return None;
        };
        Some(Self { phase, switch_backs: link.switch_backs.wrapping_add(1), ..Self::initial(old) })
    }

    /// The first mark for an old object whose handover has not begun.
    pub(super) fn initial(old: &Value) -> Self {
        let had_id = old.external_name().is_some();
        Self {
            phase: Phase::Adopting,
            had_id,
            user_paused: old.is_paused(),
            successor_uid: None,
            switch_backs: 0,
            rescued: false,
            unknown_chart_paths: Vec::new(),
            last_copy: None,
        }
    }

    pub(super) fn with_successor_uid(&self, successor: &Value) -> Self {
        Self { successor_uid: Some(successor.uid().to_owned()), ..self.clone() }
    }

    pub fn refers_to(&self, successor: &Value) -> bool {
        self.successor_uid.as_deref() == Some(successor.uid())
    }

    /// The mark with the successor's new UID, if both objects were restored from a backup. None otherwise.
    ///
    /// After a restore, neither mark has the other object's UID. If only this mark is wrong, a run with outdated reads
    /// has created another successor, which must not pass for the confirmed one.
    pub(super) fn after_restore(&self, alias: &Value, (successor, link): (&Value, &Link)) -> Option<Self> {
        let successor_has_new_uid = self.successor_uid.is_some() && !self.refers_to(successor);
        let alias_has_new_uid = link.alias_uid != alias.uid();
        (successor_has_new_uid && alias_has_new_uid).then(|| self.with_successor_uid(successor))
    }

    /// Whether the old object has become an alias.
    pub fn is_complete(&self) -> bool {
        matches!(self.phase, Phase::Forwarding | Phase::Released)
    }

    /// The merge patch that pauses the old object and writes this mark with its phase set to `phase`.
    pub(super) fn patch_for_phase(&self, phase: Phase) -> Value {
        let needs_uid = matches!(phase, Phase::Confirmed | Phase::Retiring);
        let successor_uid = if needs_uid { self.successor_uid.clone() } else { None };
        let mark = Self { phase, successor_uid, ..self.clone() };
        json!({"metadata": {"annotations": {HANDOVER: mark.encode(), PAUSED: "true"}}})
    }
}

/// Whether the old object is an alias now, and manages nothing itself.
pub fn is_handed_over(old: &Value) -> bool {
    matches!(Handover::on(old), Ok(Some(mark)) if mark.is_complete())
}

pub fn is_forwarding(old: &Value) -> bool {
    matches!(Handover::on(old), Ok(Some(mark)) if mark.phase == Phase::Forwarding)
}

/// Whether the object is a successor that we have activated, and is not being deleted.
pub fn is_active_successor(object: &Value) -> bool {
    matches!(Link::on(object), Ok(Some(link)) if link.active) && !object.is_deleting()
}

/// The mark on a successor that we created. The old object is the one of the same name.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Link {
    pub alias_uid: String,
    /// False while the successor is held observe-only.
    pub active: bool,
    /// The successor is permanently observe-only. Writing this makes a concurrent activation fail with a conflict.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub retired: bool,
    /// The alias's converted metadata and spec when they were last forwarded. Only differences from this are forwarded
    /// next. A long value may be stored as its digest.
    pub forwarded: Value,
    /// `Handover::switch_backs` at the last forwarding, or when a source last declared the successor.
    #[serde(rename = "turn", default, skip_serializing_if = "is_zero")]
    pub switch_backs: u32,
    /// A source has declared the successor, in a way that `managedFields` may not show.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub declared: bool,
    /// A counter that we increment only to change the object, which makes the provider observe again.
    #[serde(rename = "asked", default, skip_serializing_if = "is_zero")]
    pub observation_requests: u32,
    /// The sources' last manifests, where they cannot be read from the successor itself. They show which fields a
    /// source's next manifest drops.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub manifests: Vec<Manifest>,
    /// The names of the forwarded settings that the old provider had filled in (late initialization).
    #[serde(rename = "filled", default, skip_serializing_if = "Vec::is_empty")]
    pub filled_by_old_provider: Vec<String>,
    /// Whether a source's last whole-object replace had the external name. False if our webhook had to restore it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replace_had_id: Option<bool>,
    /// The `number` of the last `CopiedPatch` that `forwarded` includes.
    #[serde(rename = "copied", default, skip_serializing_if = "is_zero")]
    pub last_copy_number: u32,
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

    /// Whether this link has the alias's present UID and count. It does not if the alias was recreated, or a source
    /// has switched back to the alias, since the link was written.
    pub(super) fn is_up_to_date_with(&self, alias: &Value, mark: &Handover) -> bool {
        self.alias_uid == alias.uid() && self.switch_backs == mark.switch_backs
    }

    /// Records that a source has declared the successor. It also takes the alias's UID and count, or else an earlier
    /// switch back to the alias would look newer than this declaration.
    pub fn mark_declared(self, alias: Option<&Value>) -> Self {
        if let Some(alias) = alias
            && let Ok(Some(mark)) = Handover::on(alias)
        {
            return Self {
                alias_uid: alias.uid().to_owned(),
                switch_backs: mark.switch_backs,
                declared: true,
                ..self
            };
        }
        Self { declared: true, ..self }
    }
}

impl Versioned for Link {
    const NAME: &'static str = PREDECESSOR;
}
