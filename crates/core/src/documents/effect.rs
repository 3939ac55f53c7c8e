//! Works out what the conversion rules do to a field path whose value is unknown, as in a patch or a variable, and
//! words the finding about it. For example, `spec.forProvider.cluster` becomes `spec.forProvider.region`, and its
//! values must be translated by a table.
//!
//! A "reshaped" field changes from a string map or a list to a typed object, which may be inside a one-entry list.
//! Its keys are its "members". So `updates: {day_of_week: "7"}` becomes `updates: [{dayOfWeek: 7}]`.

use std::cmp::Ordering;

use super::context::Context;
use super::paths::{self, is_list_entry, key};
use super::spellings::Spellings;
use crate::base::{FieldPath, Location, Part, Segment, inline, join};
use crate::change::values::{
    Check, Decision, Discard, Mapping, Member, MemberType, OldShape, Reshape, Retype, Rewrite, Shape, Table,
};
use crate::change::{FieldChange, Form, Rule, Section, ValueConversion};
use crate::findings::{Finding, Severity};
use crate::rules::{Kind, Pack};

/// What one rule's `change` does to a path.
pub struct Effect<'a> {
    pub change: FieldChange<'a>,
    pub impact: Impact<'a>,
    pub old_path: Vec<Part>,
    pub new_path: Vec<Part>,
}

/// What happens to the value at the path.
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

/// Follows `path` through the rules of `kind`:
/// 1. Adds or removes list indices to match the old schema, in which the rules name their fields.
/// 2. Applies each rule to the previous rule's result, until one removes the field.
/// 3. Adds or removes list indices in the result to match the new schema.
///
/// The effect has the final path, and the impact of one rule: the first that needs more than a new path, if any does.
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
    let mut current_path = spellings.old.clone();
    let mut reported: Option<Effect<'a>> = None;
    for rule in pack.rules_for(kind) {
        let Some(mut effect) = effect_of_rule(rule, &current_path) else { continue };
        // A rule with `since` is about an earlier release, which most users already have. Do not make them check
        // every map or list that merely contains its field.
        if rule.since.is_some() && matches!(effect.impact, Impact::ContainsChange) {
            continue;
        }
        current_path = std::mem::take(&mut effect.new_path);
        let is_field_gone = effect.impact.is_field_gone();
        if reported.as_ref().is_none_or(|earlier| effect.is_reported_instead_of(earlier)) {
            reported = Some(effect);
        }
        if is_field_gone {
            break;
        }
    }
    let (change, impact) = match reported {
        Some(effect) => (effect.change, effect.impact),
        // If no rule matched, the path can still change because a field along it gains or loses a list.
        None => (spellings.respelled_by?, Impact::Moved),
    };
    // A field that is gone and can be read nowhere else has no new path, so the given path stays.
    let has_no_destination = impact.is_field_gone() && current_path == spellings.old;
    let new_path =
        if has_no_destination { path.to_vec() } else { Spellings::of(pack, kind, &current_path).new };
    Some(Effect { change, impact, old_path: path.to_vec(), new_path })
}

/// The effect of the first of the rule's changes that affects `path`.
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

/// Where a path ends, relative to a changed field. The examples are for the field `a.b`.
#[derive(Clone, Copy, PartialEq, Eq)]
enum PathEnds {
    /// `a`
    Above,
    /// `a.b`
    AtField,
    /// `a.b.c` or `a.b[0]`
    Inside,
}

/// What one change does to a path that overlaps its field, and where the path leads afterwards.
fn impact_of<'a>(change: FieldChange<'a>, path: &[Part]) -> Option<(Impact<'a>, Vec<Part>)> {
    // A `Check` rule changes no value. It matters here only if it needs the user's acceptance for a field in the spec.
    // If it rejects the values that match a pattern instead, `transforms::forward_risk` warns about those.
    let needs_acceptance_in_spec = change.only_asks_for_acceptance() && !change.old.in_status();
    if matches!(change.conversion, ValueConversion::Check(_)) && !needs_acceptance_in_spec {
        return None;
    }
    // A rule that only fills in an absent field does nothing to a path that has a value.
    if !change.conversion.converter().reads_value() {
        return None;
    }
    let field_length = change.old.segments().len();
    let path_ends = match path.len().cmp(&field_length) {
        Ordering::Less => PathEnds::Above,
        Ordering::Equal => PathEnds::AtField,
        Ordering::Greater => PathEnds::Inside,
    };
    let (field, rest) = path.split_at(field_length.min(path.len()));
    let impact = match (change.conversion, path_ends) {
        // Without `expected`, the old value still works. Then a path above the field gets this mild impact too.
        (ValueConversion::Rewrite(rewrite), _)
            if path_ends != PathEnds::Above || rewrite.expected.is_none() =>
        {
            Impact::Rewritten(rewrite)
        }
        // A block is a new field that holds one object, in a list or not. Only a path into it can need another index.
        (ValueConversion::Block(_), PathEnds::Above | PathEnds::AtField) => return None,
        (ValueConversion::Block(block), PathEnds::Inside) => {
            let new_path = [field, &with_index_for(block.becomes, rest)].concat();
            return (new_path != path).then_some((Impact::Moved, new_path));
        }
        (_, PathEnds::Above) => Impact::ContainsChange,
        (ValueConversion::Reshape(reshape), _) => return impact_of_reshape(reshape, field, rest, path),
        // The field gains or loses a list. The caller `effect_of_kind_rules` adjusts the index in a path through it.
        (ValueConversion::Retype(retype), PathEnds::Inside) if retype.wraps_or_unwraps_list() => return None,
        // A retype with `instead` converts nothing and only has advice, so it goes to the last arm.
        (ValueConversion::Retype(retype), PathEnds::AtField)
            if !retype.wraps_or_unwraps_list() && retype.instead.is_none() =>
        {
            Impact::Retyped(retype)
        }
        (ValueConversion::Mapping(mapping), _) if mapping.pairs.is_empty() => Impact::Moved,
        (ValueConversion::Mapping(mapping), _) => Impact::MovedWithNewValues(mapping),
        (ValueConversion::Lookup(lookup), _) => Impact::RenamedWithTable(&lookup.table),
        // A removal needs no consent if the rule does not ask for it, or if the field is in status.
        (ValueConversion::Discard(discard), _) if !discard.needs_acceptance || change.old.in_status() => {
            Impact::Removed(discard)
        }
        // No patch can do what any other conversion does, so it is left to a person.
        _ => {
            if change.removes_old_field() {
                Impact::NeedsDecision
            } else {
                Impact::ContainsChange
            }
        }
    };
    let new_path = path_after(change, &impact, path);
    Some((impact, new_path))
}

/// Where `path` leads once `change` has moved or removed its field.
fn path_after(change: FieldChange<'_>, impact: &Impact<'_>, path: &[Part]) -> Vec<Part> {
    if let Some(destination) = change.destination()
        && let Some((field, rest)) = path.split_at_checked(change.old.segments().len())
    {
        // Copy the prefix that both fields share from `path`, which has the list indices.
        let shared = destination.common_prefix(change.old);
        let mut new_path = field[..shared.segments().len()].to_vec();
        new_path.extend(destination.keys().skip(shared.keys().count()).map(key));
        new_path.extend_from_slice(rest);
        return new_path;
    }
    // A field that is removed only from the spec can still be read under `status.atProvider`.
    let is_in_spec =
        |other: FieldChange<'_>| matches!(other.section, Section::ForProvider | Section::InitProvider);
    if matches!(impact, Impact::Removed(_)) && change.rule.field_changes().all(is_in_spec) {
        let observed = Section::AtProvider.path().location_before_list();
        return [observed.parts(), &path[observed.parts().len()..]].concat();
    }
    path.to_vec()
}

/// Adds or removes the list index at the start of `rest`, a path inside a field that holds one object.
/// `[0].a` becomes `a` if the field's `form` is an object, and `a` becomes `[0].a` if it is a list.
fn with_index_for(form: Form, rest: &[Part]) -> Vec<Part> {
    match (form, rest) {
        (Form::Object, [entry, members @ ..]) if is_list_entry(entry) => members.to_vec(),
        (Form::List, [first, ..]) if !is_list_entry(first) => [&[Part::Index(0)], rest].concat(),
        _ => rest.to_vec(),
    }
}

/// For a member that keeps its name and turns from a string into a number. The path is unchanged, so only a patch's
/// transforms show whether the patch is already converted.
static TO_NUMBER: Retype = Retype { from: Form::String, to: Form::Integer, instead: None };

/// [`impact_of`] for a reshaped field. `path` is `field` followed by `rest`.
fn impact_of_reshape<'a>(
    reshape: &'a Reshape,
    field: &[Part],
    rest: &[Part],
    path: &[Part],
) -> Option<(Impact<'a>, Vec<Part>)> {
    let Reshape { was, shape, becomes } = reshape;
    let was_map = *was == OldShape::Map;
    let mut new_path = [field, &with_index_for(*becomes, rest)].concat();
    let has_list_index = rest.first().is_some_and(is_list_entry);
    let member_key = match rest {
        // `updates[0]`: the old map had no entries, so the path is already about the new object.
        [_] if has_list_index && was_map => return (new_path != path).then_some((Impact::Moved, new_path)),
        // `updates[0].KEY` or `updates.KEY`
        [_, Part::Key(name)] if has_list_index => name,
        [Part::Key(name)] if !has_list_index => name,
        // The whole field, a whole entry of the old list, or a path below a member.
        _ => return Some((Impact::ContainsChange, path.to_vec())),
    };
    // The lookup takes a member's old or new key, and returns the new one as `name`.
    let known_member = shape.member(member_key);
    let needs_no_rename = was_map && known_member.is_none_or(|(name, _)| name == member_key);
    // The old map had no list index, so this path was written for the new form. At most its index has to go.
    if needs_no_rename && has_list_index {
        return (new_path != path).then_some((Impact::Moved, new_path));
    }
    let Some((name, member)) = known_member else {
        let decision = shape.decisions.iter().find(|decision| decision.drops.contains(member_key));
        return Some((decision.map_or(Impact::UnknownMember(shape), Impact::MemberDropped), path.to_vec()));
    };
    // A map becomes an object, and the key stays, so the path is right. But the old map held its numbers as strings.
    // If it had this very key, the value that is written here may still be such a string.
    if needs_no_rename && *becomes == Form::Object {
        let may_be_text = member.old_key.is_none()
            && member.value_type == MemberType::Number
            && !paths::location(path).in_status();
        return may_be_text.then_some((Impact::Retyped(&TO_NUMBER), new_path));
    }
    // Replace the member's key with its new name.
    new_path.pop();
    new_path.push(key(name));
    let is_unchanged = new_path == path && member.names.is_empty() && member.values.is_empty();
    if is_unchanged {
        return None;
    }
    Some((Impact::MemberChanged { name, member, shape, was: *was }, new_path))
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
        let is_earlier_minor = earlier.is_cosmetic() || matches!(earlier.impact, Impact::Moved);
        is_earlier_minor && !self.is_cosmetic()
    }

    pub fn changes_path(&self) -> bool {
        self.new_path != self.old_path
    }

    /// Whether the old value still works, and only differs in spelling from the value that the provider reports.
    pub fn is_cosmetic(&self) -> bool {
        matches!(self.impact, Impact::Rewritten(Rewrite { expected: None, .. }))
    }

    /// The same effect on an object at `prefix` inside another.
    pub fn with_path_prefix(mut self, prefix: &[Part]) -> Self {
        self.old_path = [prefix, &self.old_path].concat();
        self.new_path = [prefix, &self.new_path].concat();
        self
    }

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
                    if reshape.becomes == Form::List { "a list of one object" } else { "one object" }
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
        let is_stopped = matches!(self.impact, Impact::NeedsDecision);
        match self.change.conversion {
            ValueConversion::Discard(discard) if is_stopped => format!("{} Then delete it.", discard.instead),
            ValueConversion::Secret(secret) if is_stopped => secret.fix(self.change.old.leaf()),
            ValueConversion::Retype(_) if is_stopped => {
                "Only one entry is left: choose it, and drop the index.".to_owned()
            }
            ValueConversion::Retype(Retype { instead: Some(instead), .. })
            | ValueConversion::Check(Check { instead, .. }) => instead.clone(),
            ValueConversion::Retype(Retype { from: Form::List, .. }) if self.old_path_ends_at_field() => {
                "Make sure that the other side is the entry and no list, as with `[0]` at the end of its path.".to_owned()
            }
            ValueConversion::Retype(Retype { to: Form::List, .. }) if self.old_path_ends_at_field() => {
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

    /// The finding for a change that cannot be made automatically.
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
pub fn finding_without_transform(
    context: &Context<'_>,
    effect: &Effect<'_>,
    at: Location,
) -> Option<Finding> {
    if effect.is_cosmetic() {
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
