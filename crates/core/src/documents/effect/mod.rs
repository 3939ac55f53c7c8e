//! Works out what the conversion rules (the pack) do to a field path whose value is unknown, as in a patch or a
//! variable. For example, `spec.forProvider.cluster` becomes `spec.forProvider.region`, and its values must be
//! translated by a table. This file chains the rules. `impact` applies one of them, and `wording` makes the findings.
//!
//! A "reshaped" field changes from a string map or a list to a typed object, which may be inside a one-entry list.
//! Its keys are its "members". So `updates: {day_of_week: "7"}` becomes `updates: [{dayOfWeek: 7}]`.

mod impact;
mod wording;

use self::impact::impact_of;
pub use self::wording::{describe_allowed_values, finding_if_left_unconverted};
use super::paths::is_list_entry;
use super::spellings::Spellings;
use crate::base::{FieldPath, Part, Segment};
use crate::change::values::{Decision, Discard, Mapping, Member, OldShape, Retype, Rewrite, Shape, Table};
use crate::change::{FieldChange, Rule};
use crate::rules::{Kind, Pack};

/// What one rule's `change` does to a path.
pub struct Effect<'a> {
    pub change: FieldChange<'a>,
    pub impact: Impact<'a>,
    pub old_path: Vec<Part>,
    pub new_path: Vec<Part>,
}

pub enum Impact<'a> {
    /// The field is removed. If status still has the field, `new_path` leads there.
    Removed(&'a Discard),
    /// The field is renamed, and a table translates its values: `cluster: us-east-1` becomes `region: us-east`.
    RenamedWithTable(&'a Table),
    /// Only the path changes. The value stays the same.
    Moved,
    /// The field moves, and the rule lists its new values: `isStrict: true` becomes `placementGroupPolicy: strict`.
    MovedWithNewValues(&'a Mapping),
    /// The value changes from one scalar type to another.
    Retyped(&'a Retype),
    /// The field is gone, and the user has to decide what to do with its value.
    NeedsDecision,
    /// A regular expression rewrites the value: `mysql/8.0.30` becomes `mysql/8`.
    Rewritten(&'a Rewrite),
    /// The path leads to a member whose name, position or values change.
    MemberChanged { name: &'a str, member: &'a Member, shape: &'a Shape, was: OldShape },
    /// The path leads to a member that is removed once the user accepts this decision with `--accept`.
    MemberDropped(&'a Decision),
    /// A key that the reshaped field does not have.
    UnknownMember(&'a Shape),
    /// The path leads to a map or a list in which something changed.
    ContainsChange,
}

/// The effect of the rules on `path` in an object of `kind`. None if neither the path nor its value changes.
pub fn on_path<'a>(pack: &'a Pack, kind: &'a Kind, path: &[Part]) -> Option<Effect<'a>> {
    effect_of_kind_rules(pack, kind, path).or_else(|| removal_from_old_kind(pack, kind, path))
}

/// The effect on a path that leads to a field that only the predecessor of `kind` had. Such a path can be left over
/// from a change of kind by hand.
fn removal_from_old_kind<'a>(pack: &'a Pack, kind: &'a Kind, path: &[Part]) -> Option<Effect<'a>> {
    let old_kind = pack.succession_to(kind)?.old;
    let effect = effect_of_kind_rules(pack, old_kind, path)?;
    let is_removed_by_this_upgrade =
        matches!(effect.impact, Impact::Removed(_)) && effect.change.rule.since.is_none();
    is_removed_by_this_upgrade.then_some(effect)
}

/// Follows `path` through the rules of `kind`. They name their fields as the old schema does, so the path is first
/// given the list indices of the old schema, and the result those of the new one.
fn effect_of_kind_rules<'a>(pack: &'a Pack, kind: &'a Kind, path: &[Part]) -> Option<Effect<'a>> {
    let spellings = Spellings::of(pack, kind, path);
    if let Some(change) = spellings.entry_dropped_by {
        return Some(Effect {
            change,
            impact: Impact::NeedsDecision,
            old_path: path.to_vec(),
            new_path: path.to_vec(),
        });
    }
    let (final_path, main_effect) = apply_rules(pack, kind, spellings.old.clone());
    let (change, impact) = match main_effect {
        Some(effect) => (effect.change, effect.impact),
        // If no rule matched, the path can still change because a field along it gains or loses a list.
        None => (spellings.respelled_by?, Impact::Moved),
    };
    // A field that is gone and can be read nowhere else has no new path, so the given path stays.
    let has_no_destination = impact.is_field_gone() && final_path == spellings.old;
    let new_path =
        if has_no_destination { path.to_vec() } else { Spellings::of(pack, kind, &final_path).new };
    Some(Effect { change, impact, old_path: path.to_vec(), new_path })
}

/// Applies each rule to the path that the previous one gave, until one removes the field. Returns the final path, and
/// the one effect to report: the first that needs more than a new path, if any does.
fn apply_rules<'a>(pack: &'a Pack, kind: &'a Kind, mut path: Vec<Part>) -> (Vec<Part>, Option<Effect<'a>>) {
    let mut main_effect: Option<Effect<'a>> = None;
    for rule in pack.rules_for(kind) {
        let Some(mut effect) = effect_of_rule(rule, &path) else { continue };
        // A rule with `since` is about an earlier release, which most users already have. Do not make them check
        // every map or list that merely contains its field.
        if rule.since.is_some() && matches!(effect.impact, Impact::ContainsChange) {
            continue;
        }
        path = std::mem::take(&mut effect.new_path);
        let is_field_gone = effect.impact.is_field_gone();
        if main_effect.as_ref().is_none_or(|earlier| effect.is_reported_instead_of(earlier)) {
            main_effect = Some(effect);
        }
        if is_field_gone {
            break;
        }
    }
    (path, main_effect)
}

fn effect_of_rule<'a>(rule: &'a Rule, path: &[Part]) -> Option<Effect<'a>> {
    for change in rule.field_changes() {
        if overlaps(change.old, path)
            && let Some((impact, new_path)) = impact_of(change, path)
        {
            return Some(Effect { change, impact, old_path: path.to_vec(), new_path });
        }
    }
    None
}

/// Whether either path is a prefix of the other.
pub fn overlaps(field: &FieldPath, path: &[Part]) -> bool {
    field.segments().iter().zip(path).all(|(step, part)| match step {
        Segment::Key(name) => matches!(part, Part::Key(other) if other == name),
        Segment::Each => is_list_entry(part),
    })
}

impl Impact<'_> {
    /// Whether the field is gone, so that no later rule applies to it.
    fn is_field_gone(&self) -> bool {
        matches!(self, Self::Removed(_) | Self::NeedsDecision)
    }
}

impl Effect<'_> {
    /// Whether this effect matters more than an `earlier` rule's effect on the same path.
    fn is_reported_instead_of(&self, earlier: &Effect<'_>) -> bool {
        let is_earlier_minor = earlier.changes_only_spelling() || matches!(earlier.impact, Impact::Moved);
        is_earlier_minor && !self.changes_only_spelling()
    }

    pub fn changes_path(&self) -> bool {
        self.new_path != self.old_path
    }

    /// Whether the old value still works, and only differs in spelling from the value that the provider reports.
    pub fn changes_only_spelling(&self) -> bool {
        matches!(self.impact, Impact::Rewritten(Rewrite { expected: None, .. }))
    }

    /// The same effect on an object at `prefix` inside another.
    pub fn with_path_prefix(mut self, prefix: &[Part]) -> Self {
        self.old_path = [prefix, &self.old_path].concat();
        self.new_path = [prefix, &self.new_path].concat();
        self
    }
}
