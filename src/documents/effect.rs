//! What the pack's rules mean for a path into an object, whatever value it holds.

use super::paths::{self, is_list_entry, key};
use super::spellings::Spellings;
use crate::base::{FieldPath, Location, Part, Segment, inline, join};
use crate::engine::{Finding, Severity};
use crate::rules::{
    Action, Decision, Footprint, Form, Kind, Member, MemberType, Move, OldShape, Pack, Remove, Retype,
    Rewrite, Rule, Section, Shape, Table,
};

pub struct Effect<'a> {
    pub rule: &'a Rule,
    pub impact: Impact<'a>,
    pub old_path: Vec<Part>,
    pub new_path: Vec<Part>,
}

pub enum Impact<'a> {
    /// `new_path` differs where status still has the field.
    Removed(&'a Remove),
    Renamed(&'a Table),
    /// Renamed, with the same value.
    Moved,
    /// Moved, with other values.
    Mapped(&'a Move),
    /// From one scalar type to another.
    Retyped(&'a Retype),
    /// The place is gone, and what becomes of its value is for a person to say.
    Stopped,
    Rewritten(&'a Rewrite),
    Member {
        name: &'a str,
        member: &'a Member,
        shape: &'a Shape,
        was: OldShape,
    },
    /// A member that goes once the decision is accepted.
    Dropped(&'a Decision),
    Unknown(&'a Shape),
    /// The path leads to a map or a list in which something changed.
    Holds,
}

/// None when the path and its value stay as they are.
pub fn of<'a>(pack: &'a Pack, kind: &'a Kind, path: &[Part]) -> Option<Effect<'a>> {
    let written = Spellings::of(pack, kind, path);
    let effect = |rule, impact, new_path| Effect { rule, impact, old_path: path.to_vec(), new_path };
    if let Some(rule) = written.surplus {
        return Some(effect(rule, Impact::Stopped, path.to_vec()));
    }
    // Each rule takes the path where the last one has left it. The first that does more than move it is reported.
    let (mut place, mut found) = (written.old.clone(), None);
    for rule in pack.rules_for(kind) {
        let mut fields = rule.paths.iter().filter(|(_, field)| overlaps(field, &place));
        let Some((impact, next)) = fields.find_map(|(_, field)| impact(pack, rule, field, &place)) else {
            continue;
        };
        // Most users are past that release, and could only be asked to vouch for what they never had.
        if rule.since.is_some() && matches!(impact, Impact::Holds) {
            continue;
        }
        let later = effect(rule, impact, Vec::new());
        let gives_way = |earlier: &Effect<'_>| {
            !later.is_cosmetic() && (earlier.is_cosmetic() || matches!(earlier.impact, Impact::Moved))
        };
        let is_gone = matches!(later.impact, Impact::Removed(_) | Impact::Stopped);
        found = Some(found.filter(|earlier| !gives_way(earlier)).unwrap_or(later));
        place = next;
        if is_gone {
            break;
        }
    }
    let found = found.or_else(|| Some(effect(written.respelled_by?, Impact::Moved, Vec::new())))?;
    let is_gone = matches!(found.impact, Impact::Removed(_) | Impact::Stopped) && place == written.old;
    Some(Effect {
        new_path: if is_gone { path.to_vec() } else { Spellings::of(pack, kind, &place).new },
        ..found
    })
}

/// Whether one of the two leads into the other.
pub fn overlaps(field: &FieldPath, path: &[Part]) -> bool {
    field.segments().iter().zip(path).all(|(step, part)| match step {
        Segment::Key(name) => matches!(part, Part::Key(other) if other == name),
        Segment::Each => is_list_entry(part),
    })
}

fn impact<'a>(
    pack: &'a Pack,
    rule: &'a Rule,
    field: &FieldPath,
    path: &[Part],
) -> Option<(Impact<'a>, Vec<Part>)> {
    let same = |change| Some((change, path.to_vec()));
    let parts = path.split_at_checked(field.segments().len());
    match &rule.action {
        Action::Require(_)
        | Action::Refuse(_)
        | Action::Inherit(_)
        | Action::Replace(_)
        | Action::Rebuild(_) => None,
        Action::Stop(_) => same(Impact::Holds).filter(|_| !field.in_status()),
        Action::Secret(_) => same(if parts.is_some() { Impact::Stopped } else { Impact::Holds }),
        Action::Retype(it) => match parts {
            Some((_, [_, ..])) if it.rewraps() => None,
            Some((_, [])) if !it.rewraps() && it.instead.is_none() => same(Impact::Retyped(it)),
            _ => same(Impact::Holds),
        },
        Action::Move(it) => {
            let Some((way, rest)) = parts else { return same(Impact::Holds) };
            let (to, shared) = (it.destination(field), it.destination(field).shared_with(field));
            let below = to.keys().skip(shared.keys().count()).map(key);
            let new_path = way[..shared.segments().len()].iter().cloned().chain(below).chain(rest.to_vec());
            Some((if it.values.is_empty() { Impact::Moved } else { Impact::Mapped(it) }, new_path.collect()))
        }
        Action::Rewrite(rewrite) if parts.is_some() || rewrite.expected.is_none() => {
            same(Impact::Rewritten(rewrite))
        }
        Action::Rewrite(_) => same(Impact::Holds),
        Action::Remove(_) if parts.is_none() => same(Impact::Holds),
        Action::Remove(remove) if remove.ask && !field.in_status() => same(Impact::Stopped),
        Action::Remove(remove)
            if rule.paths.iter().all(|(it, _)| [Section::Desired, Section::Initial].contains(it)) =>
        {
            let observed = Section::Observed.path().anchor();
            Some((Impact::Removed(remove), [observed.parts(), &path[observed.parts().len()..]].concat()))
        }
        Action::Remove(remove) => same(Impact::Removed(remove)),
        Action::Rename(rename) => {
            let Some(([parent @ .., _], rest)) = parts else { return same(Impact::Holds) };
            let change =
                rename.table.as_ref().map_or(Impact::Moved, |table| Impact::Renamed(pack.table(table)));
            Some((change, [parent, &[key(&rename.to)], rest].concat()))
        }
        Action::Reshape(reshape) => {
            let Some((list, rest)) = parts else { return same(Impact::Holds) };
            let (shape, was) = (pack.shape(reshape), reshape.was);
            match rest {
                [entry] if is_list_entry(entry) && was == OldShape::Map => None,
                [entry, Part::Key(name)] if is_list_entry(entry) => {
                    let is_new_form =
                        was == OldShape::Map && shape.member(name).is_none_or(|(new, _)| new == name);
                    if is_new_form { None } else { member(shape, was, list, entry, name, path) }
                }
                [part @ Part::Key(name)] if !is_list_entry(part) => {
                    member(shape, was, list, &Part::Index(0), name, path)
                }
                _ => same(Impact::Holds),
            }
        }
    }
}

fn member<'a>(
    shape: &'a Shape,
    was: OldShape,
    list: &[Part],
    entry: &Part,
    written: &String,
    path: &[Part],
) -> Option<(Impact<'a>, Vec<Part>)> {
    let Some((name, member)) = shape.member(written) else {
        let decision = shape.decisions.iter().find(|decision| decision.drops.contains(written));
        return Some((decision.map_or(Impact::Unknown(shape), Impact::Dropped), path.to_vec()));
    };
    let new_path = [list, &[entry.clone(), key(name)]].concat();
    let stays = new_path == path && member.names.is_empty() && member.values.is_empty();
    (!stays).then_some((Impact::Member { name, member, shape, was }, new_path))
}

impl Effect<'_> {
    pub fn moves(&self) -> bool {
        self.new_path != self.old_path
    }

    /// The old spelling still works, and is only not the one that the provider reports.
    pub fn is_cosmetic(&self) -> bool {
        matches!(self.impact, Impact::Rewritten(Rewrite { expected: None, .. }))
    }

    /// The same effect on an object that stands at `prefix` inside another.
    pub fn inside(mut self, prefix: &[Part]) -> Self {
        self.old_path = [prefix, &self.old_path].concat();
        self.new_path = [prefix, &self.new_path].concat();
        self
    }

    pub fn message(&self) -> String {
        let (path, why) = (paths::show(&self.old_path), &self.rule.why);
        match self.impact {
            Impact::Moved | Impact::Stopped if self.rule.action.retyped().is_some() => {
                let leaf = self.rule.action.field().map_or("", FieldPath::leaf);
                format!("{path} leads through `{leaf}`, which is written differently: {why}.")
            }
            Impact::Removed(_) | Impact::Renamed(_) | Impact::Moved | Impact::Mapped(_) | Impact::Stopped => {
                format!("{path} was removed: {why}.")
            }
            Impact::Holds if self.rule.action.stopped().is_some() => format!("{path} needs a look: {why}."),
            Impact::Dropped(decision) => format!("{path} was removed: {}.", decision.why),
            Impact::Unknown(_) => format!("{path} does not exist."),
            Impact::Member { was: OldShape::List, member, .. } if member.names.is_empty() => {
                format!("{path} takes fewer values now.")
            }
            Impact::Holds => match self.rule.action.field().map(FieldPath::leaf) {
                Some(leaf) if self.old_path.last() != Some(&key(leaf)) => {
                    format!("{path} is used whole, and its `{leaf}` changed: {why}.")
                }
                _ => format!("{path} is used whole, and it changed: {why}."),
            },
            Impact::Rewritten(_) | Impact::Retyped(_) | Impact::Member { .. } => {
                format!("{path} is written differently: {why}.")
            }
        }
    }

    /// What a person has to do, where the value is not known.
    pub fn advice(&self) -> String {
        let path = paths::show(&self.new_path);
        match (&self.impact, self.rule.action.reshaped()) {
            (Impact::Removed(remove), _) => format!("Delete it. {}", remove.instead),
            (Impact::Dropped(Decision { member, becomes, .. }), _) => {
                format!("Delete it, and make `{member}` {becomes}.")
            }
            (Impact::Unknown(shape), _) => format!("Use only {}.", join(shape.members.keys())),
            (Impact::Moved, _) => format!("Use {path}."),
            (Impact::Mapped(it), _) => {
                let pairs =
                    it.values.iter().map(|pair| format!("{} is {}", inline(&pair.from), inline(&pair.to)));
                format!("Use {path}, where {}.", join(pairs))
            }
            (Impact::Retyped(it), _) => format!("Give {path} a value of type {}.", it.to),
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
                    "Make sure that `{}` is treated as a list of one object, with camelCase keys and numbers as numbers.",
                    reshape.field.leaf()
                )
            }
            (Impact::Stopped | Impact::Holds, _) => self.advice_by_hand(),
        }
    }

    fn advice_by_hand(&self) -> String {
        let is_stopped = matches!(self.impact, Impact::Stopped);
        let is_whole =
            self.rule.action.field().is_some_and(|it| self.old_path.last() == Some(&key(it.leaf())));
        match (self.rule.action.footprint(), self.rule.action.removed()) {
            (_, Some(remove)) if is_stopped => format!("{} Then delete it.", remove.instead),
            (Footprint::Hidden(it), _) if is_stopped => it.fix(),
            (Footprint::Retyped(_), _) if is_stopped => "Only one entry is left: choose it, and drop the index.".to_owned(),
            (Footprint::Retyped(Retype { instead: Some(instead), .. }), _) => instead.clone(),
            (Footprint::Retyped(it), _) if is_whole && it.from == Form::List => {
                "Make sure that the other side is the entry and no list, as with `[0]` at the end of its path.".to_owned()
            }
            (Footprint::Retyped(it), _) if is_whole && it.to == Form::List => {
                "Make sure that the other side is a list, or put `[0]` at the end of this path.".to_owned()
            }
            (Footprint::Stopped(it), _) => it.instead.clone(),
            _ => "Handle its fields one by one, or make sure that the other side has the new form.".to_owned(),
        }
    }

    pub fn finding(&self, severity: Severity, at: Location, fix: impl Into<String>) -> Finding {
        Finding::new(severity, &self.rule.id, at, self.message(), fix)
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
