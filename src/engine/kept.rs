//! The annotation that keeps what conversion took out of a stored object.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Finding, Pass, Run, Side, Target, secret};
use crate::base::names::KEPT;
use crate::base::{FieldPath, Versioned};
use crate::rules::{Footprint, Kind, Move, Pack, Section};

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct Kept {
    pub changes: Vec<KeptValue>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sent: Vec<Sent>,
}

impl Versioned for Kept {
    const NAME: &'static str = KEPT;
}

/// Which form a source last sent of a field inside a list.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Sent {
    pub manager: String,
    pub path: FieldPath,
    pub old: bool,
}

/// One field before and after a rule. A change inside a list records the whole list.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct KeptValue {
    pub rule: String,
    pub path: FieldPath,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub was: Option<Value>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub now: Option<Value>,
    /// `was` could not be converted, and goes back in once it can.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub parked: bool,
}

/// A place that a rule has changed, or has had to leave.
pub struct Touch {
    rule: String,
    path: FieldPath,
    parked: bool,
    stuck: bool,
}

impl Touch {
    /// What is worth keeping of a pass that had something to report.
    pub(super) fn made_by(pass: &Pass<'_>, side: Side) -> Vec<Self> {
        let stuck = !pass.parked && pass.findings.last().is_some_and(Finding::is_error);
        let (is_kept, partner) = match pass.rule.action.footprint() {
            Footprint::Reshaped(_) => (pass.parked || (side == Side::After && !pass.path.in_status()), None),
            Footprint::Retyped(_) => (side == Side::After && pass.lossy, None),
            Footprint::Moved(it) => (true, Some(pass.path.sibling(&it.to))),
            Footprint::Relocated(it) => (side == Side::After, it.in_both.then(|| it.destination(pass.path))),
            Footprint::Required(_) => (!stuck, None),
            Footprint::Hidden(_) | Footprint::Stopped(_) => (false, None),
            Footprint::Removed | Footprint::Values(_) | Footprint::Replaced(_) | Footprint::Rebuilt(_) => {
                (true, None)
            }
        };
        let stuck = stuck && pass.rule.action.retyped().is_none();
        let paths = std::iter::once(pass.path).chain(partner.as_ref().filter(|_| !stuck)).filter(|_| is_kept);
        let mut homes: Vec<_> = paths.map(|path| pass.run.pack.home(pass.kind, path)).collect();
        homes.dedup();
        homes
            .into_iter()
            .map(|path| Self { rule: pass.rule.id.clone(), path, parked: pass.parked, stuck })
            .collect()
    }
}

/// Each place as it was in the input, and as all rules together have left it.
pub(super) fn changes(run: &Run<'_>, kind: &Kind, touched: Vec<Touch>, converted: &Value) -> Vec<KeptValue> {
    let has_secrets =
        !touched.is_empty() && run.pack.rules_for(kind).any(|rule| rule.action.hidden().is_some());
    let [input, converted] = [run.input, converted].map(|object| {
        let mut object = Cow::Borrowed(object);
        if has_secrets {
            secret::scrub(run.pack, kind, object.to_mut());
        }
        object
    });
    let mut changes: Vec<KeptValue> = Vec::new();
    for Touch { rule, path, parked, stuck } in touched {
        let was = path.anchor().get(&input).cloned();
        // A value that has to stay is copied too: the provider drops it with its next write.
        let now = path.anchor().get(&converted).filter(|_| !stuck).cloned();
        if was != now && !changes.iter().any(|it| it.path == path && it.now == now && it.parked == parked) {
            changes.push(KeptValue { rule, path, was, now, parked });
        }
    }
    changes
}

impl KeptValue {
    /// The move that made this change, if it is of the field alone, and so goes back by itself.
    pub(super) fn reversible_move<'a>(&self, pack: &'a Pack, object: &Value) -> Option<&'a Move> {
        let rule = pack.rules_for(pack.kind_of(object)?).find(|rule| rule.id == self.rule)?;
        let is_field = rule.paths.iter().any(|(_, path)| *path == self.path);
        rule.action.relocated().filter(|it| is_field && !it.in_both)
    }

    /// What a downgrade makes of `now`, in an object of the same kind as `object`.
    pub(super) fn downgraded(&self, pack: &Pack, object: &Value) -> Option<Value> {
        let mut input = json!({"apiVersion": object["apiVersion"], "kind": object["kind"]});
        self.path.anchor().assign(&mut input, self.now.clone());
        let run = Run {
            pack,
            input: &input,
            stored: Some(&input),
            target: &Target::All(Side::Before),
            accepted: &[],
        };
        self.path.anchor().get(&run.apply().0.object).cloned()
    }

    /// Whether one pass of a rule makes both changes, so that they go back together or not at all.
    pub(super) fn goes_with(&self, other: &Self) -> bool {
        let section = |change: &Self| Section::ALL.into_iter().find(|it| change.path.is_within(&it.path()));
        self.rule == other.rule && section(self) == section(other)
    }
}

impl Kept {
    pub fn is_empty(&self) -> bool {
        self.changes.is_empty() && self.sent.is_empty()
    }

    /// Records the changes that made `converted`.
    pub fn add(&mut self, pack: &Pack, converted: &Value, changes: Vec<KeptValue>) {
        // What an earlier upgrade left beside them, and has been edited since, would hold them back.
        self.changes.retain(|kept| {
            !changes.iter().any(|change| change.goes_with(kept))
                || changes.iter().any(|change| change.path == kept.path)
                || kept.path.anchor().get(converted) == kept.now.as_ref()
        });
        for change in changes {
            match self.changes.iter_mut().find(|kept| kept.path == change.path && kept.rule == change.rule) {
                // Only our own downgrade is being undone. The user's value is still the one from before that.
                Some(kept) if kept.now == change.now && kept.downgraded(pack, converted) == change.was => {}
                Some(kept) => *kept = change,
                None => self.changes.push(change),
            }
        }
    }
}
