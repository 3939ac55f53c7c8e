//! The annotation that keeps what conversion took out of a stored object.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Finding, Pass, Run, Side, Target};
use crate::base::names::KEPT;
use crate::base::{FieldPath, Versioned};
use crate::rules::{Pack, Section};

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

impl KeptValue {
    /// What is worth keeping of a pass that had something to report.
    pub(super) fn made_by(pass: &Pass<'_>, side: Side) -> Vec<Self> {
        let reshaped = pass.rule.action.reshaped().is_some();
        let reversible = reshaped && (side == Side::Before || pass.section == Section::Observed);
        if reversible && !pass.parked {
            return Vec::new();
        }
        let mut paths = vec![pass.path.before_list()];
        if let (Some(rename), false) = (pass.rule.action.moved(), pass.path.crosses_list()) {
            paths.push(pass.path.sibling(&rename.to));
        }
        let stuck = !pass.parked && pass.findings.last().is_some_and(Finding::is_error);
        let change = |path: FieldPath| {
            let was = path.anchor().get(pass.run.input).cloned();
            // A value that has to stay is copied too: the provider drops it with its next write.
            let now = path.anchor().get(pass.object).filter(|_| !stuck).cloned();
            (was != now).then(|| Self { rule: pass.rule.id.clone(), path, was, now, parked: pass.parked })
        };
        paths.into_iter().take(if stuck { 1 } else { 2 }).filter_map(change).collect()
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
        self.rule == other.rule && self.path.parent() == other.path.parent()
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
