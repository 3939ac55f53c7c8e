//! Applies a pack to one JSON object. Every conversion in this crate goes through here.
//!
//! Uses `openapi` and below. Start at [`convert`].

mod demands;
mod finding;
mod kept;
mod leftovers;
mod members;
mod rebuild;
mod recover;
mod relocate;
mod remove;
mod rename;
mod replace;
mod reshape;
mod retype;
mod secret;
mod sent;
mod stored;
mod target;
mod values;
mod versions;

#[cfg(test)]
pub mod tests;

use serde_json::Value;

pub use self::finding::{Finding, Severity, Topic};
use self::kept::{KeptValue, Touch};
pub use self::leftovers::{Slip, leftovers, slips};
pub use self::replace::{NO_EXTERNAL_NAME, replaced_kind, to_predecessor};
pub use self::sent::{note_sent, sends_old_field};
pub use self::stored::{convert_stored, convert_write, has_kept_values, restore, stops_provider};
pub use self::target::{FieldSchema, Target};
pub use self::versions::convert_version;
use crate::base::names::ACCEPT;
use crate::base::{FieldPath, Location, inline_unless, is_sensitive};
pub use crate::rules::Side;
use crate::rules::{Action, Kind, Pack, Rule, Section};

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

/// [`convert`] for what is laid over an object, such as a patch. What it lacks may be set elsewhere.
pub fn convert_part(pack: &Pack, part: &Value, accepted: &[String]) -> Conversion {
    let run = Run { pack, input: part, stored: None, target: &Target::All(Side::After), accepted };
    run.apply_where(|rule| rule.action.required().is_none()).0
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
    kind: &'a Kind,
    rule: &'a Rule,
    section: Section,
    path: &'a FieldPath,
    object: &'a mut Value,
    findings: &'a mut Vec<Finding>,
    /// The value could not be converted, and had to go so that the provider can decode the object.
    parked: bool,
    /// Converting back would not give the value that was there.
    lossy: bool,
    is_loose: bool,
}

impl Run<'_> {
    fn apply(&self) -> (Conversion, Vec<KeptValue>) {
        self.apply_where(|_| true)
    }

    fn apply_where(&self, is_wanted: impl Fn(&Rule) -> bool) -> (Conversion, Vec<KeptValue>) {
        let mut object = self.input.clone();
        let (mut findings, mut touched) = (Vec::new(), Vec::new());
        let Some(kind) = self.pack.kind_of(self.input) else {
            return (Conversion { object, findings }, Vec::new());
        };
        let is_loose = !self.pack.rewrapped(kind).is_empty();
        let rules = || self.pack.rules_for(kind).filter(|rule| is_wanted(rule));
        // Only a cluster's own schema shows whether the way back leads past a rule's release.
        let is_fixed = |rule: &&Rule| rule.since.is_none() || matches!(self.target, Target::Fields(_));
        let backward = rules().rev().filter(is_fixed).map(|rule| (rule, Side::Before));
        for (rule, side) in backward.chain(rules().map(|rule| (rule, Side::After))) {
            for (section, path) in rule.paths.iter().filter(|(_, path)| self.target.side(path) == Some(side))
            {
                let (object, findings, section) = (&mut object, &mut findings, *section);
                let pass = Pass {
                    run: self,
                    kind,
                    rule,
                    section,
                    path,
                    object,
                    findings,
                    parked: false,
                    lossy: false,
                    is_loose,
                };
                pass.apply(side, &mut touched);
            }
        }
        let changes = kept::changes(self, kind, touched, &object);
        if let Target::All(Side::After) = self.target {
            findings.extend(rules().filter_map(|rule| demands::stop_kind(self, kind, rule)));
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

    /// The finding for an object that waits until the rule's id is accepted. None once it is.
    fn ask(&self, rule: &Rule, at: Location, message: String, fix: &str, accepting: &str) -> Option<Finding> {
        let id = &rule.id;
        let fix = format!(
            "{fix} To {accepting}, pass `--accept {id}` (in a cluster, the annotation `{ACCEPT}: {id}`)."
        );
        (!self.accepts(id)).then(|| Finding::error(id, at, message, fix))
    }
}

impl Pass<'_> {
    fn apply(mut self, side: Side, touched: &mut Vec<Touch>) {
        let rule = self.rule;
        let reported = self.findings.len();
        match &rule.action {
            Action::Reshape(action) if side == Side::Before => reshape::backward(&mut self, action),
            Action::Reshape(action) => reshape::forward(&mut self, action),
            Action::Retype(action) => retype::toward(&mut self, action, side),
            Action::Move(action) => relocate::toward(&mut self, action, side),
            // The others go back by what was kept of them, which `restore` does.
            Action::Remove(_)
            | Action::Rename(_)
            | Action::Rewrite(_)
            | Action::Refuse(_)
            | Action::Inherit(_)
            | Action::Secret(_)
            | Action::Require(_)
            | Action::Stop(_)
                if side == Side::Before => {}
            Action::Remove(action) => remove::forward(&mut self, action),
            Action::Rename(action) => rename::forward(&mut self, action),
            Action::Rewrite(action) => values::rewrite(&mut self, action),
            Action::Refuse(action) => values::refuse(&mut self, action),
            Action::Inherit(action) => values::inherit(&mut self, action),
            Action::Secret(action) => secret::forward(&mut self, action),
            Action::Require(action) => demands::require(&mut self, action),
            Action::Stop(action) => demands::stop(&mut self, action),
            // They work on the whole object, after the fields.
            Action::Replace(_) | Action::Rebuild(_) => {}
        }
        if side == Side::After && rule.action.vacates() {
            self.findings[reported..].iter_mut().for_each(|finding| finding.topic = Topic::RemovedField);
        }
        if self.run.stored.is_some() && self.findings.len() > reported {
            touched.extend(Touch::made_by(&self, side));
        }
    }

    /// Where the kind has fields that gain or lose a list, a path leads through either form.
    fn find<'v>(&self, path: &FieldPath, root: &'v Value) -> Vec<(Location, &'v Value)> {
        if self.is_loose { path.find_loosely(root) } else { path.find(root) }
    }

    /// The places that the rule's path matches, with their values.
    fn matches(&self) -> Vec<(Location, Value)> {
        self.find(self.path, self.object).into_iter().map(|(at, value)| (at, value.clone())).collect()
    }

    /// Whether the rule's field is sensitive, lies inside such a field, or is renamed to one.
    fn is_sensitive(&self) -> bool {
        self.path.keys().any(is_sensitive)
            || self.rule.action.moved().is_some_and(|rename| is_sensitive(&rename.to))
            || self
                .rule
                .action
                .relocated()
                .is_some_and(|it| it.field.keys().chain(it.to.keys()).any(is_sensitive))
    }

    /// A value of the rule's field, as a message may quote it.
    fn show(&self, value: &Value) -> String {
        inline_unless(self.is_sensitive(), value)
    }

    fn is_stored(&self, value: &Value) -> bool {
        let Some(stored) = self.run.stored else { return false };
        // Earlier rules may have changed what is inside the value.
        self.find(self.path, stored).iter().any(|(_, held)| *held == value)
            || (self.rule.action.reshaped().is_none() && self.is_untouched(self.path))
    }

    /// Whether the write leaves what lies around `path` as it is stored.
    fn is_untouched(&self, path: &FieldPath) -> bool {
        let home = self.run.pack.home(self.kind, path).anchor();
        let held = self.run.stored.and_then(|stored| home.get(stored));
        held.is_some() && held == home.get(self.run.input)
    }

    /// Records a finding about `value`, which the rule's path matched.
    fn report(&mut self, value: &Value, finding: Finding) {
        self.findings.push(Finding { rides_along: self.is_stored(value), ..finding });
    }
}
