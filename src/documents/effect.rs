//! What the pack's rules mean for a path into an object, whatever value it holds.

use super::paths::{self, is_list_entry, key};
use crate::base::{FieldPath, Location, Part, Segment, join};
use crate::engine::{Finding, Severity};
use crate::rules::{
    Action, Decision, Kind, Member, MemberType, OldShape, Pack, Remove, Rewrite, Rule, Section, Shape, Table,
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
    let rules = pack.rules_for(kind).flat_map(|rule| rule.paths.iter().map(move |(_, field)| (rule, field)));
    let effects = rules.filter(|(_, field)| overlaps(field, path)).filter_map(|(rule, field)| {
        let (impact, new_path) = impact(pack, rule, field, path)?;
        Some(Effect { rule, impact, old_path: path.to_vec(), new_path })
    });
    effects.min_by_key(Effect::is_cosmetic)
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
        Action::Refuse(_) | Action::Inherit(_) | Action::Replace(_) | Action::Rebuild(_) => None,
        Action::Rewrite(rewrite) if parts.is_some() || rewrite.expected.is_none() => {
            same(Impact::Rewritten(rewrite))
        }
        Action::Rewrite(_) => same(Impact::Holds),
        Action::Remove(_) if parts.is_none() => same(Impact::Holds),
        Action::Remove(remove) if !rule.paths.iter().any(|(section, _)| *section == Section::Observed) => {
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
            Impact::Removed(_) | Impact::Renamed(_) | Impact::Moved => format!("{path} was removed: {why}."),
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
            Impact::Rewritten(_) | Impact::Member { .. } => format!("{path} is written differently: {why}."),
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
            (Impact::Holds, _) => {
                "Handle its fields one by one, or make sure that the other side has the new form.".to_owned()
            }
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
