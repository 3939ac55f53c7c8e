//! Works out what the rule pack does to a field path when the value is unknown, as in a patch or a variable.
//! Also words the message and the advice for that. A member is a key inside a reshaped field, which is a field that
//! changes from a map or a list to one typed object.

use super::context::Context;
use super::paths::{self, is_list_entry, key};
use super::spellings::Spellings;
use crate::base::{FieldPath, Location, Part, Segment, inline, join};
use crate::change::values::{
    Check, Decision, Discard, Mapping, Member, MemberType, OldShape, Reshape, Retype, Rewrite, Shape, Table,
};
use crate::change::{FieldChange, Form, Section, ValueConversion};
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
    /// The field is renamed, and its values are translated by the table.
    Renamed(&'a Table),
    /// Renamed, with the same value.
    Moved,
    /// Moved, with other values.
    Mapped(&'a Mapping),
    /// From one scalar type to another.
    Retyped(&'a Retype),
    /// The field is gone, and the user has to decide what to do with its value.
    Stopped,
    /// The value is rewritten with a regular expression.
    Rewritten(&'a Rewrite),
    /// The path leads to a member whose name, position or values change.
    Member { name: &'a str, member: &'a Member, shape: &'a Shape, was: OldShape },
    /// A member that is removed once the user accepts the decision.
    Dropped(&'a Decision),
    /// A key that the reshaped field does not have.
    Unknown(&'a Shape),
    /// The path leads to a map or a list in which something changed.
    Holds,
}

/// The effect of the rules on `path` in an object of `kind`. None if neither the path nor its value changes.
pub fn of<'a>(pack: &'a Pack, kind: &'a Kind, path: &[Part]) -> Option<Effect<'a>> {
    // After a change of kind by hand, a path can still lead to a field that only the old kind had.
    let removed_from_old_kind = || {
        let effect = of_own_rules(pack, pack.succession_to(kind)?.old, path)?;
        (matches!(effect.impact, Impact::Removed(_)) && effect.change.rule.since.is_none()).then_some(effect)
    };
    of_own_rules(pack, kind, path).or_else(removed_from_old_kind)
}

/// Follows `path` through each rule of `kind`, in order.
fn of_own_rules<'a>(pack: &'a Pack, kind: &'a Kind, path: &[Part]) -> Option<Effect<'a>> {
    let written = Spellings::of(pack, kind, path);
    let effect = |change, impact, new_path| Effect { change, impact, old_path: path.to_vec(), new_path };
    if let Some(change) = written.surplus {
        return Some(effect(change, Impact::Stopped, path.to_vec()));
    }
    // Each rule applies to the previous rule's result. The first that does more than move the path is reported.
    let mut place = written.old.clone();
    let mut found = None;
    for rule in pack.rules_for(kind) {
        let mut changes = rule.fields().filter(|change| overlaps(change.old, &place));
        let Some((change, (impact, next))) =
            changes.find_map(|change| Some((change, impact(change, &place)?)))
        else {
            continue;
        };
        // `since` marks a change in an earlier release. Most users never had the form before it, so do not ask them.
        if rule.since.is_some() && matches!(impact, Impact::Holds) {
            continue;
        }
        let later = effect(change, impact, Vec::new());
        let is_overridden = |earlier: &Effect<'_>| {
            !later.is_cosmetic() && (earlier.is_cosmetic() || matches!(earlier.impact, Impact::Moved))
        };
        let is_gone = matches!(later.impact, Impact::Removed(_) | Impact::Stopped);
        found = Some(found.filter(|earlier| !is_overridden(earlier)).unwrap_or(later));
        place = next;
        if is_gone {
            break;
        }
    }
    // If no rule matched, the path can still change because a field along it gains or loses a list.
    let found = found.or_else(|| Some(effect(written.respelled_by?, Impact::Moved, Vec::new())))?;
    let is_gone = matches!(found.impact, Impact::Removed(_) | Impact::Stopped) && place == written.old;
    Some(Effect {
        new_path: if is_gone { path.to_vec() } else { Spellings::of(pack, kind, &place).new },
        ..found
    })
}

/// Whether either path is a prefix of the other.
pub fn overlaps(field: &FieldPath, path: &[Part]) -> bool {
    field.segments().iter().zip(path).all(|(step, part)| match step {
        Segment::Key(name) => matches!(part, Part::Key(other) if other == name),
        Segment::Each => is_list_entry(part),
    })
}

/// What one change does to a path that overlaps its field, and where the path leads afterwards.
fn impact<'a>(change: FieldChange<'a>, path: &[Part]) -> Option<(Impact<'a>, Vec<Part>)> {
    // None if the path ends above the field.
    let split = path.split_at_checked(change.old.segments().len());
    let impact = match (change.conversion, split) {
        (ValueConversion::Check(_), _) if !change.only_stops() || change.old.in_status() => return None,
        (conversion, _) if !conversion.converter().reads_value() => return None,
        (ValueConversion::Rewrite(rewrite), _) if split.is_some() || rewrite.expected.is_none() => {
            Impact::Rewritten(rewrite)
        }
        (ValueConversion::Block(block), _) => {
            let (field, rest) = split?;
            let new_path = [field, &inside(block.becomes, rest)].concat();
            return (!rest.is_empty() && new_path != path).then_some((Impact::Moved, new_path));
        }
        (_, None) => Impact::Holds,
        (ValueConversion::Reshape(reshape), Some((list, rest))) => {
            return impact_inside(reshape, list, rest, path);
        }
        (ValueConversion::Retype(retype), Some((_, [_, ..]))) if retype.rewraps() => return None,
        (ValueConversion::Retype(retype), Some((_, []))) if !retype.rewraps() && retype.instead.is_none() => {
            Impact::Retyped(retype)
        }
        (ValueConversion::Mapping(mapping), _) if mapping.pairs.is_empty() => Impact::Moved,
        (ValueConversion::Mapping(mapping), _) => Impact::Mapped(mapping),
        (ValueConversion::Lookup(lookup), _) => Impact::Renamed(&lookup.table),
        (ValueConversion::Discard(discard), _) if !discard.asks || change.old.in_status() => {
            Impact::Removed(discard)
        }
        // No patch can do what any other conversion does, so it is left to a person.
        _ if change.removes_old_field() => Impact::Stopped,
        _ => Impact::Holds,
    };
    let leaves_only_spec =
        || change.rule.fields().all(|other| [Section::Desired, Section::Initial].contains(&other.section));
    let new_path = match (change.destination(), split) {
        (Some(new), Some((prefix, rest))) => {
            let shared = new.shared_with(change.old);
            let new_keys = new.keys().skip(shared.keys().count()).map(key);
            prefix[..shared.segments().len()].iter().cloned().chain(new_keys).chain(rest.to_vec()).collect()
        }
        // The field is removed only from the spec, so it can still be read under `status.atProvider`.
        _ if matches!(impact, Impact::Removed(_)) && leaves_only_spec() => {
            let observed = Section::Observed.path().anchor();
            [observed.parts(), &path[observed.parts().len()..]].concat()
        }
        _ => path.to_vec(),
    };
    Some((impact, new_path))
}

/// The rest of a path into a field that holds one object, as it is spelled where that field has `form`.
fn inside(form: Form, rest: &[Part]) -> Vec<Part> {
    match (form, rest) {
        (Form::Object, [entry, members @ ..]) if is_list_entry(entry) => members.to_vec(),
        (Form::List, [first, ..]) if !is_list_entry(first) => [&[Part::Index(0)], rest].concat(),
        _ => rest.to_vec(),
    }
}

/// For a member that keeps its name and turns from a string into a number. The path is unchanged, so only a patch's
/// transforms show whether the patch is already converted.
static TO_NUMBER: Retype = Retype { from: Form::String, to: Form::Integer, instead: None };

/// `impact` for a reshaped field. `path` is `field` followed by `rest`.
fn impact_inside<'a>(
    Reshape { was, shape, becomes }: &'a Reshape,
    field: &[Part],
    rest: &[Part],
    path: &[Part],
) -> Option<(Impact<'a>, Vec<Part>)> {
    let mut new_path = [field, &inside(*becomes, rest)].concat();
    let moved = (new_path != path).then(|| (Impact::Moved, new_path.clone()));
    let (is_in_list, written) = match rest {
        [entry] if is_list_entry(entry) && *was == OldShape::Map => return moved,
        [entry, Part::Key(name)] if is_list_entry(entry) => (true, name),
        [part @ Part::Key(name)] if !is_list_entry(part) => (false, name),
        _ => return Some((Impact::Holds, path.to_vec())),
    };
    let known = shape.member(written);
    let has_new_name = *was == OldShape::Map && known.is_none_or(|(name, _)| name == written);
    if has_new_name && is_in_list {
        return moved;
    }
    let Some((name, member)) = known else {
        let decision = shape.decisions.iter().find(|decision| decision.drops.contains(written));
        return Some((decision.map_or(Impact::Unknown(shape), Impact::Dropped), path.to_vec()));
    };
    if has_new_name && *becomes == Form::Object {
        let is_written_as_text = member.old_key.is_none()
            && member.value_type == MemberType::Number
            && !paths::location(path).in_status();
        return is_written_as_text.then_some((Impact::Retyped(&TO_NUMBER), new_path));
    }
    new_path.pop();
    new_path.push(key(name));
    let stays = new_path == path && member.names.is_empty() && member.values.is_empty();
    (!stays).then_some((Impact::Member { name, member, shape, was: *was }, new_path))
}

impl Effect<'_> {
    pub fn moves(&self) -> bool {
        self.new_path != self.old_path
    }

    /// Whether the old value still works, and only differs in spelling from the value that the provider reports.
    pub fn is_cosmetic(&self) -> bool {
        matches!(self.impact, Impact::Rewritten(Rewrite { expected: None, .. }))
    }

    /// The same effect on an object at `prefix` inside another.
    pub fn inside(mut self, prefix: &[Part]) -> Self {
        self.old_path = [prefix, &self.old_path].concat();
        self.new_path = [prefix, &self.new_path].concat();
        self
    }

    pub fn message(&self) -> String {
        let (path, why) = (paths::show(&self.old_path), &self.change.rule.why);
        let leaf = self.change.old.leaf();
        match self.impact {
            Impact::Moved | Impact::Stopped if self.change.changes_type() => {
                format!("{path} leads through `{leaf}`, which is written differently: {why}.")
            }
            Impact::Removed(_) | Impact::Renamed(_) | Impact::Moved | Impact::Mapped(_) | Impact::Stopped => {
                format!("{path} was removed: {why}.")
            }
            Impact::Holds if self.change.only_stops() => format!("{path} needs a look: {why}."),
            Impact::Dropped(decision) => format!("{path} was removed: {}.", decision.why),
            Impact::Unknown(_) => format!("{path} does not exist."),
            Impact::Member { was: OldShape::List, member, .. } if member.names.is_empty() => {
                format!("{path} takes fewer values now.")
            }
            Impact::Holds if self.ends_at_field() => format!("{path} is used whole, and it changed: {why}."),
            Impact::Holds => format!("{path} is used whole, and its `{leaf}` changed: {why}."),
            Impact::Rewritten(_) | Impact::Retyped(_) | Impact::Member { .. } => {
                format!("{path} is written differently: {why}.")
            }
        }
    }

    /// What a person has to do, where the value is not known.
    pub fn advice(&self) -> String {
        let path = paths::show(&self.new_path);
        match (&self.impact, self.change.reshape()) {
            (Impact::Removed(remove), _) => format!("Delete it. {}", remove.instead),
            (Impact::Dropped(Decision { member, becomes, .. }), _) => {
                format!("Delete it, and make `{member}` {becomes}.")
            }
            (Impact::Unknown(shape), _) => format!("Use only {}.", join(shape.members.keys())),
            (Impact::Moved, _) => format!("Use {path}."),
            (Impact::Mapped(mapping), _) => {
                let pairs = mapping
                    .pairs
                    .iter()
                    .map(|pair| format!("{} is {}", inline(&pair.from), inline(&pair.to)));
                format!("Use {path}, where {}.", join(pairs))
            }
            (Impact::Retyped(retype), _) => format!("Give {path} a value of type {}.", retype.to),
            (Impact::Renamed(table), _) => {
                let irregular = table.iter().find(|(old, new)| !old.starts_with(*new)).or(table.first());
                let example =
                    irregular.map(|(old, new)| format!(" ({old} becomes {new})")).unwrap_or_default();
                format!("Use {path}, whose values differ{example}.")
            }
            (Impact::Rewritten(Rewrite { expected: Some(expected), .. }), _) => {
                format!("Make it {expected}.")
            }
            (Impact::Rewritten(Rewrite { pattern, to, .. }), _) => {
                format!("Write values that match `{}` as `{to}`.", pattern.0)
            }
            (Impact::Member { member, .. }, _) => format!("Use {path}, which is {}.", describe(member)),
            (Impact::Holds, Some(reshape)) if reshape.was == OldShape::Map => {
                format!(
                    "Make sure that `{}` is treated as {}, with camelCase keys and numbers as numbers.",
                    self.change.old.leaf(),
                    if reshape.becomes == Form::List { "a list of one object" } else { "one object" }
                )
            }
            (Impact::Stopped | Impact::Holds, _) => self.advice_by_hand(),
        }
    }

    fn ends_at_field(&self) -> bool {
        self.old_path.last() == Some(&key(self.change.old.leaf()))
    }

    fn advice_by_hand(&self) -> String {
        let is_stopped = matches!(self.impact, Impact::Stopped);
        match self.change.conversion {
            ValueConversion::Discard(discard) if is_stopped => format!("{} Then delete it.", discard.instead),
            ValueConversion::Secret(secret) if is_stopped => secret.fix(self.change.old.leaf()),
            ValueConversion::Retype(_) if is_stopped => "Only one entry is left: choose it, and drop the index.".to_owned(),
            ValueConversion::Retype(Retype { instead: Some(instead), .. }) | ValueConversion::Check(Check { instead, .. }) => instead.clone(),
            ValueConversion::Retype(Retype { from: Form::List, .. }) if self.ends_at_field() => {
                "Make sure that the other side is the entry and no list, as with `[0]` at the end of its path.".to_owned()
            }
            ValueConversion::Retype(Retype { to: Form::List, .. }) if self.ends_at_field() => {
                "Make sure that the other side is a list, or put `[0]` at the end of this path.".to_owned()
            }
            _ => "Handle its fields one by one, or make sure that the other side has the new form.".to_owned(),
        }
    }

    pub fn finding(&self, severity: Severity, at: Location, fix: impl Into<String>) -> Finding {
        Finding::new(severity, &self.change.rule.id, at, self.message(), fix)
    }

    /// The finding for a change that cannot be made automatically.
    pub fn refusal(&self, at: Location) -> Finding {
        self.finding(Severity::Error, at, self.advice())
    }
}

pub fn describe(member: &Member) -> String {
    match (member.value_type, member.names.first()) {
        (MemberType::Number, Some((name, number))) => format!("a number ({name} is {number})"),
        (MemberType::Number, None) => "a number".to_owned(),
        (MemberType::String, _) if member.values.is_empty() => "a string".to_owned(),
        (MemberType::String, _) => member.values.join(" or "),
    }
}

/// The finding for a path that is used where no transform can convert its value.
pub fn without_transform(context: &Context<'_>, effect: &Effect<'_>, at: Location) -> Option<Finding> {
    match effect.impact {
        _ if effect.is_cosmetic() => None,
        Impact::Removed(_) | Impact::Dropped(_) | Impact::Unknown(_) | Impact::Stopped => {
            Some(effect.refusal(at))
        }
        _ if effect.moves() => Some(effect.refusal(at)),
        _ => context.unchecked(at, effect.message(), &effect.advice()),
    }
}
