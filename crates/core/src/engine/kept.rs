//! The annotation that keeps what conversion took out of a stored object.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Run, apply_as_stored, secrets};
use crate::base::names::KEPT;
use crate::base::{FieldPath, Versioned, annotate};
use crate::change::values::{Pass, stable_ancestor, unwrapped};
use crate::change::{FieldChange, Section, Side};
use crate::rules::{Kind, Pack};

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
pub struct TouchedField {
    rule: String,
    path: FieldPath,
    parked: bool,
    stuck: bool,
}

impl TouchedField {
    /// The places to record, after a pass that has reported something.
    pub(super) fn made_by(pass: &Pass<'_>) -> Vec<Self> {
        let change = pass.change;
        if !change.conversion.converter().keeps_old_value(pass) {
            return Vec::new();
        }
        // A lossy retype has converted some of its values, even if it is stuck on another.
        let stuck = pass.is_stuck() && !pass.lossy;
        let mut paths = vec![stable_ancestor(change.old, pass.rewrapped)];
        if !stuck && !change.moves_back() {
            paths.extend(change.destination().map(|new| stable_ancestor(new, pass.rewrapped)));
        }
        paths.dedup();
        paths
            .into_iter()
            .map(|path| Self { rule: change.rule.id.clone(), path, parked: pass.parked, stuck })
            .collect()
    }
}

/// Each place as it was in the input, and as all rules together have left it.
pub(super) fn changes(
    run: &Run<'_>,
    kind: &Kind,
    touched: Vec<TouchedField>,
    converted: &Value,
) -> Vec<KeptValue> {
    let has_secrets = !touched.is_empty() && run.pack.fields_of(kind).any(FieldChange::is_secret);
    let [input, converted] = [run.input, converted].map(|object| {
        let mut object = Cow::Borrowed(object);
        if has_secrets {
            secrets::remove(run.pack, kind, object.to_mut());
        }
        object
    });
    let mut changes: Vec<KeptValue> = Vec::new();
    for TouchedField { rule, path, parked, stuck } in touched {
        let was = path.anchor().get(&input).cloned();
        // A value that has to stay is copied too: the provider drops it with its next write.
        let now = if stuck { None } else { path.anchor().get(&converted).cloned() };
        if was != now
            && !changes
                .iter()
                .any(|change| change.path == path && change.now == now && change.parked == parked)
        {
            changes.push(KeptValue { rule, path, was, now, parked });
        }
    }
    changes
}

impl KeptValue {
    /// Whether `value` is what the conversion made. A later release may have added or taken the list around it.
    pub(super) fn is_now(&self, value: Option<&Value>) -> bool {
        value.map(unwrapped) == self.now.as_ref().map(unwrapped)
    }

    /// The move that made this change, if the record is of its old or its new field and the move goes back by itself.
    pub(super) fn reversible_move<'a>(&self, pack: &'a Pack, object: &Value) -> Option<FieldChange<'a>> {
        pack.fields_of(pack.kind_of(object)?).find(|change| {
            change.rule.id == self.rule
                && change.moves_back()
                && (*change.old == self.path || change.new == Some(&self.path))
        })
    }

    /// What a downgrade makes of `now`, in an object of the same kind as `object`.
    pub(super) fn downgraded(&self, pack: &Pack, object: &Value) -> Option<Value> {
        let mut input = json!({"apiVersion": object["apiVersion"], "kind": object["kind"]});
        self.path.anchor().assign(&mut input, self.now.clone());
        self.path.anchor().get(&apply_as_stored(pack, &input, Side::Before)).cloned()
    }

    /// Whether one pass of a rule makes both changes, so that they go back together or not at all.
    pub(super) fn goes_with(&self, other: &Self) -> bool {
        let section =
            |change: &Self| Section::ALL.into_iter().find(|section| change.path.is_within(&section.path()));
        self.rule == other.rule && section(self) == section(other)
    }
}

impl Kept {
    pub fn is_empty(&self) -> bool {
        self.changes.is_empty() && self.sent.is_empty()
    }

    /// Writes the annotation, or removes it if there is nothing to keep.
    pub(super) fn write_to(&self, object: &mut Value) {
        let encoded = if self.is_empty() { None } else { Some(self.encode()) };
        annotate(object, KEPT, encoded.as_deref());
    }

    /// Records the changes that made `converted`.
    pub fn add(&mut self, pack: &Pack, converted: &Value, changes: Vec<KeptValue>) {
        // Drop an earlier upgrade's record of a related field that was edited since. It would keep `restore` from
        // undoing the new changes.
        self.changes.retain(|kept| {
            !changes.iter().any(|change| change.goes_with(kept))
                || changes.iter().any(|change| change.path == kept.path)
                || kept.is_now(kept.path.anchor().get(converted))
        });
        for change in changes {
            match self.changes.iter_mut().find(|kept| kept.path == change.path && kept.rule == change.rule) {
                // Only our own downgrade is being undone. The user's value is still the one from before that.
                Some(kept)
                    if kept.is_now(change.now.as_ref()) && kept.downgraded(pack, converted) == change.was => {
                }
                Some(kept) => *kept = change,
                None => self.changes.push(change),
            }
        }
    }
}
