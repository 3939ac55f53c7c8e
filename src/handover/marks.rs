//! The two annotations that hold a handover's state.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::crossplane::PAUSED;
use crate::names::{HANDOVER, PREDECESSOR};
use crate::versioned::Versioned;

/// On the old object, which is paused for as long as it has one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Handover {
    pub phase: Phase,
    /// There was a live resource to take over, as opposed to one that the successor is to create.
    pub adopted: bool,
    /// The pause is the user's wish too, and so belongs on the successor.
    pub user_paused: bool,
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
    /// Control is going back to the old object.
    Undoing,
}

impl Versioned for Handover {
    const NAME: &'static str = HANDOVER;
}

impl Handover {
    pub fn is_complete(self) -> bool {
        matches!(self.phase, Phase::Forwarding | Phase::Released)
    }

    /// The merge patch that puts this mark, in `phase`, on a paused object.
    pub(super) fn enter(self, phase: Phase) -> Value {
        json!({"metadata": {"annotations": {HANDOVER: Self { phase, ..self }.encode(), PAUSED: "true"}}})
    }
}

/// Whether the old object is an alias now, and manages nothing itself.
pub fn is_handed_over(old: &Value) -> bool {
    Handover::on(old).ok().flatten().is_some_and(Handover::is_complete)
}

/// On a successor that we created. The old object is the one of the same name.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Link {
    pub alias_uid: String,
    /// False while the successor is held observe-only.
    pub active: bool,
    /// What was last sent. Only differences from this are forwarded, so other people's edits stay.
    pub forwarded: Value,
}

impl Versioned for Link {
    const NAME: &'static str = PREDECESSOR;
}
