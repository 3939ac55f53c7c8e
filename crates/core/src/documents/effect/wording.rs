//! Words the finding about an `Effect`, which is what the conversion rules do to one field path. `message` says what
//! changed, and `advice` what to do. A "member" is a key of a field that becomes a typed object.

use super::{Effect, Impact};
use crate::base::{Location, inline, join};
use crate::change::values::{Check, Decision, Member, MemberType, OldShape, Retype, Rewrite};
use crate::change::{JsonType, ValueConversion};
use crate::documents::context::Context;
use crate::documents::paths::{self, key};
use crate::findings::{Finding, Severity};

impl Effect<'_> {
    pub fn message(&self) -> String {
        let path = paths::show(&self.old_path);
        let why = &self.change.rule.why;
        let leaf = self.change.old.leaf();
        match self.impact {
            Impact::Moved | Impact::NeedsDecision if self.change.changes_type() => {
                format!("{path} leads through `{leaf}`, which is written differently: {why}.")
            }
            Impact::Removed(_)
            | Impact::RenamedWithTable(_)
            | Impact::Moved
            | Impact::MovedWithNewValues(_)
            | Impact::NeedsDecision => {
                format!("{path} was removed: {why}.")
            }
            Impact::ContainsChange if self.change.only_asks_for_acceptance() => {
                format!("{path} needs a look: {why}.")
            }
            Impact::MemberDropped(decision) => format!("{path} was removed: {}.", decision.why),
            Impact::UnknownMember(_) => format!("{path} does not exist."),
            Impact::MemberChanged { was: OldShape::List, member, .. } if member.names.is_empty() => {
                format!("{path} takes fewer values now.")
            }
            Impact::ContainsChange if self.old_path_ends_at_field() => {
                format!("{path} is used whole, and it changed: {why}.")
            }
            Impact::ContainsChange => format!("{path} is used whole, and its `{leaf}` changed: {why}."),
            Impact::Rewritten(_) | Impact::Retyped(_) | Impact::MemberChanged { .. } => {
                format!("{path} is written differently: {why}.")
            }
        }
    }

    /// What a person has to do, where the value is not known.
    pub fn advice(&self) -> String {
        let path = paths::show(&self.new_path);
        match (&self.impact, self.change.reshape()) {
            (Impact::Removed(discard), _) => format!("Delete it. {}", discard.instead),
            (Impact::MemberDropped(Decision { member, becomes, .. }), _) => {
                format!("Delete it, and make `{member}` {becomes}.")
            }
            (Impact::UnknownMember(shape), _) => format!("Use only {}.", join(shape.members.keys())),
            (Impact::Moved, _) => format!("Use {path}."),
            (Impact::MovedWithNewValues(mapping), _) => {
                let pairs = mapping
                    .pairs
                    .iter()
                    .map(|pair| format!("{} is {}", inline(&pair.from), inline(&pair.to)));
                format!("Use {path}, where {}.", join(pairs))
            }
            (Impact::Retyped(retype), _) => format!("Give {path} a value of type {}.", retype.to),
            (Impact::RenamedWithTable(table), _) => {
                // The best example is a value whose new form is not just the start of the old one.
                let example = table.iter().find(|(old, new)| !old.starts_with(*new)).or(table.first());
                match example {
                    Some((old, new)) => format!("Use {path}, whose values differ ({old} becomes {new})."),
                    None => format!("Use {path}, whose values differ."),
                }
            }
            (Impact::Rewritten(Rewrite { expected: Some(expected), .. }), _) => {
                format!("Make it {expected}.")
            }
            (Impact::Rewritten(Rewrite { pattern, to, .. }), _) => {
                format!("Write values that match `{}` as `{to}`.", pattern.0)
            }
            (Impact::MemberChanged { member, .. }, _) => {
                format!("Use {path}, which is {}.", describe_allowed_values(member))
            }
            (Impact::ContainsChange, Some(reshape)) if reshape.was == OldShape::Map => {
                format!(
                    "Make sure that `{}` is treated as {}, with camelCase keys and numbers as numbers.",
                    self.change.old.leaf(),
                    if reshape.becomes == JsonType::List { "a list of one object" } else { "one object" }
                )
            }
            (Impact::NeedsDecision | Impact::ContainsChange, _) => self.advice_by_hand(),
        }
    }

    fn old_path_ends_at_field(&self) -> bool {
        self.old_path.last() == Some(&key(self.change.old.leaf()))
    }

    /// The advice for a change that no transform can make. "The other side" is where the value is copied from or to.
    fn advice_by_hand(&self) -> String {
        let needs_decision = matches!(self.impact, Impact::NeedsDecision);
        match self.change.conversion {
            ValueConversion::Discard(discard) if needs_decision => format!("{} Then delete it.", discard.instead),
            ValueConversion::Secret(secret) if needs_decision => secret.fix(self.change.old.leaf()),
            ValueConversion::Retype(_) if needs_decision => {
                "Only one entry is left: choose it, and drop the index.".to_owned()
            }
            ValueConversion::Retype(Retype { manual_fix: Some(instead), .. })
            | ValueConversion::Check(Check { instead, .. }) => instead.clone(),
            ValueConversion::Retype(Retype { from: JsonType::List, .. }) if self.old_path_ends_at_field() => {
                "Make sure that the other side is the entry and no list, as with `[0]` at the end of its path.".to_owned()
            }
            ValueConversion::Retype(Retype { to: JsonType::List, .. }) if self.old_path_ends_at_field() => {
                "Make sure that the other side is a list, or put `[0]` at the end of this path.".to_owned()
            }
            _ => "Handle its fields one by one, or make sure that the other side has the new form.".to_owned(),
        }
    }

    pub fn finding(&self, severity: Severity, at: Location, fix: impl Into<String>) -> Finding {
        Finding::new(severity, &self.change.rule.id, at, self.message(), fix)
    }

    /// The finding for a change that is made automatically: a note, or a warning if the change has a `risk`.
    pub fn automatic_change_finding(&self, at: Location, fix: String, risk: Option<String>) -> Finding {
        match risk {
            Some(risk) => self.finding(Severity::Warning, at, format!("{fix} {risk}")),
            None => self.finding(Severity::Note, at, fix),
        }
    }

    pub fn manual_change_error(&self, at: Location) -> Finding {
        self.finding(Severity::Error, at, self.advice())
    }
}

/// Says which values a member takes, such as "a number" or "weekly or monthly".
pub fn describe_allowed_values(member: &Member) -> String {
    match (member.value_type, member.names.first()) {
        (MemberType::Number, Some((name, number))) => format!("a number ({name} is {number})"),
        (MemberType::Number, None) => "a number".to_owned(),
        (MemberType::String, _) if member.values.is_empty() => "a string".to_owned(),
        (MemberType::String, _) => member.values.join(" or "),
    }
}

/// The finding for a path that is used where no Crossplane patch transform can convert its value. It is an error,
/// which the user can accept only if the path is still valid. None if accepted, or if the old value still works.
pub fn finding_if_left_unconverted(
    context: &Context<'_>,
    effect: &Effect<'_>,
    at: Location,
) -> Option<Finding> {
    if effect.changes_only_spelling() {
        return None;
    }
    let is_gone = matches!(
        effect.impact,
        Impact::Removed(_) | Impact::MemberDropped(_) | Impact::UnknownMember(_) | Impact::NeedsDecision
    );
    if is_gone || effect.changes_path() {
        return Some(effect.manual_change_error(at));
    }
    // The path still works, and its value may already have the new form.
    context.unchecked_value_error(at, effect.message(), &effect.advice())
}
