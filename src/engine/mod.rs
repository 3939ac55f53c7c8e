//! Applies a pack to one JSON object. Every conversion in this crate goes through here.
//!
//! Uses `openapi` and below. Start at [`convert`].

mod finding;
mod kept;
mod leftovers;
mod members;
mod rebuild;
mod recover;
mod remove;
mod rename;
mod replace;
mod reshape;
mod sent;
mod stored;
mod target;
mod values;
mod versions;

#[cfg(test)]
pub mod tests;

use serde_json::Value;

pub use self::finding::{Finding, Severity, Topic};
use self::kept::KeptValue;
pub use self::leftovers::{Slip, leftovers, slips};
pub use self::replace::{NO_EXTERNAL_NAME, replaced_kind, to_predecessor};
pub use self::sent::{note_sent, sends_old_field};
pub use self::stored::{convert_stored, convert_write, has_kept_values, restore};
pub use self::target::{FieldSchema, Target};
pub use self::versions::convert_version;
use crate::base::{FieldPath, Location, Segment, inline_unless, is_sensitive};
pub use crate::rules::Side;
use crate::rules::{Action, Footprint, Pack, Rule, Section};

/// A converted object, and what was found on the way.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Conversion {
    /// The result. It is the input, unchanged, when a decision is needed.
    pub object: Value,
    /// In the order of the pack's rules.
    pub findings: Vec<Finding>,
}

impl Conversion {
    /// Whether a person has to decide something.
    #[must_use]
    pub fn needs_decision(&self) -> bool {
        self.findings.iter().any(Finding::is_error)
    }
}

/// Converts a manifest to the form that the new provider expects. Objects of other kinds pass through.
///
/// `accepted` names the lossy decisions to take, beside those in the object's own accept annotation.
#[must_use]
pub fn convert(pack: &Pack, object: &Value, accepted: &[String]) -> Conversion {
    Run { pack, input: object, stored: None, target: &Target::All(Side::After), accepted }.apply().0
}

/// The inputs of one conversion.
struct Run<'a> {
    pack: &'a Pack,
    input: &'a Value,
    /// The object as the cluster holds it, when `input` is a write to it.
    stored: Option<&'a Value>,
    target: &'a Target,
    accepted: &'a [String],
}

/// One rule at work on one section.
struct Pass<'a> {
    run: &'a Run<'a>,
    rule: &'a Rule,
    section: Section,
    path: &'a FieldPath,
    object: &'a mut Value,
    findings: &'a mut Vec<Finding>,
    /// The value could not be converted, and had to go so that the provider can decode the object.
    parked: bool,
}

impl Run<'_> {
    fn apply(&self) -> (Conversion, Vec<KeptValue>) {
        let mut object = self.input.clone();
        let (mut findings, mut changes) = (Vec::new(), Vec::new());
        let Some(kind) = self.pack.kind_of(self.input) else {
            return (Conversion { object, findings }, changes);
        };
        for rule in self.pack.rules_for(kind) {
            for (section, path) in &rule.paths {
                let Some(side) = self.target.side(path) else { continue };
                let (object, findings) = (&mut object, &mut findings);
                let pass = Pass { run: self, rule, section: *section, path, object, findings, parked: false };
                pass.apply(side, &mut changes);
            }
        }
        if let (Some(succession), Target::All(Side::After)) = (self.pack.succession_from(kind), self.target) {
            replace::forward(succession, &mut object, &mut findings);
        }
        if let (None, Target::All(Side::After)) = (self.stored, self.target) {
            findings.extend(versions::advance(kind, &mut object));
            if let Some((rule, action)) = self.pack.rebuild_of(kind) {
                object = rebuild::forward(self, rule, action, &mut findings);
            }
        }
        if findings.iter().any(|finding| finding.is_error() && !finding.rides_along) {
            object = self.input.clone();
        }
        (Conversion { object, findings }, changes)
    }

    fn accepts(&self, decision: &str) -> bool {
        self.accepted.iter().any(|id| id == decision) || self.pack.accepts(self.input, decision)
    }
}

impl Pass<'_> {
    fn apply(mut self, side: Side, changes: &mut Vec<KeptValue>) {
        let rule = self.rule;
        let reported = self.findings.len();
        match &rule.action {
            Action::Reshape(action) if side == Side::Before => reshape::backward(&mut self, action),
            Action::Reshape(action) => reshape::forward(&mut self, action),
            // The others go back by what was kept of them, which `restore` does.
            Action::Remove(_)
            | Action::Rename(_)
            | Action::Rewrite(_)
            | Action::Refuse(_)
            | Action::Inherit(_)
                if side == Side::Before => {}
            Action::Remove(action) => remove::forward(&mut self, action),
            Action::Rename(action) => rename::forward(&mut self, action),
            Action::Rewrite(action) => values::rewrite(&mut self, action),
            Action::Refuse(action) => values::refuse(&mut self, action),
            Action::Inherit(action) => values::inherit(&mut self, action),
            // They work on the whole object, after the fields.
            Action::Replace(_) | Action::Rebuild(_) => {}
        }
        if self.run.stored.is_some() && self.findings.len() > reported {
            changes.extend(KeptValue::made_by(&self, side));
        }
    }

    /// The places that the rule's path matches, with their values.
    fn matches(&self) -> Vec<(Location, Value)> {
        self.path.find(self.object).into_iter().map(|(at, value)| (at, value.clone())).collect()
    }

    /// Whether the rule's field is sensitive, lies inside such a field, or is renamed to one.
    fn is_sensitive(&self) -> bool {
        self.path.segments().iter().any(|step| matches!(step, Segment::Key(key) if is_sensitive(key)))
            || self.rule.action.moved().is_some_and(|rename| is_sensitive(&rename.to))
    }

    /// A value of the rule's field, as a message may quote it.
    fn show(&self, value: &Value) -> String {
        inline_unless(self.is_sensitive(), value)
    }

    fn is_stored(&self, value: &Value) -> bool {
        self.run.stored.is_some_and(|stored| self.path.find(stored).iter().any(|(_, held)| *held == value))
    }

    /// Records a finding about `value`, which the rule's path matched.
    fn report(&mut self, value: &Value, finding: Finding) {
        let removed = matches!(self.rule.action.footprint(), Footprint::Removed | Footprint::Moved(_));
        let topic = if removed { Topic::RemovedField } else { finding.topic };
        self.findings.push(Finding { topic, rides_along: self.is_stored(value), ..finding });
    }
}
