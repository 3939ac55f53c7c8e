//! Judges one key of an object in code by what follows it.

use super::written::Written;
use crate::base::{FieldPath, Location, Part, Segment, join};
use crate::documents::context::CHECK_RENDERED;
use crate::documents::effect::{self, Impact};
use crate::documents::references::without_transform;
use crate::documents::{Context, managed, paths};
use crate::engine::Finding;
use crate::rules::{Kind, OldShape, Rule, Section};

pub fn field(
    context: &Context<'_>,
    kind: &Kind,
    rule: &Rule,
    field: &FieldPath,
    value: &Written<'_>,
) -> Vec<Finding> {
    let path = first_entries(field.segments());
    let Some(effect) = effect::of(context.pack, kind, &path) else { return Vec::new() };
    match (rule.action.reshaped(), value.literal()) {
        _ if effect.is_cosmetic() => Vec::new(),
        (Some(reshape), _) if reshape.was == OldShape::Map && value.is_list() => Vec::new(),
        (Some(reshape), _) if reshape.was == OldShape::List || !value.is_computed() => {
            let shape = context.pack.shape(reshape);
            let members =
                shape.members.iter().map(|(name, member)| format!("{name}: <{}>", effect::describe(member)));
            let fix = format!("Write `{}: [{{{}}}]`.", field.leaf(), join(members));
            let message = format!("{field} is written differently: {}.", rule.why);
            vec![Finding { message, fix, ..effect.refusal(Location::default()) }]
        }
        (_, Some(literal)) => managed::probe(context, kind, &path, literal).1,
        (_, None) => without_transform(context, &effect, Location::default()).into_iter().collect(),
    }
}

/// A map or a list that comes from elsewhere may hold any old form.
pub fn computed_holder(
    context: &Context<'_>,
    kind: &Kind,
    name: &str,
    value: &Written<'_>,
) -> Option<Finding> {
    let fields = context.pack.rules_for(kind).flat_map(|rule| &rule.paths);
    let mut in_spec =
        fields.filter(|(section, _)| *section != Section::Observed).map(|(_, field)| field.segments());
    let steps = in_spec.find_map(|steps| {
        Some(&steps[..=steps.iter().position(|step| *step == Segment::Key(name.to_owned()))?])
    })?;
    let effect = effect::of(context.pack, kind, &first_entries(steps))?;
    (matches!(effect.impact, Impact::Holds) && value.is_computed()).then_some(())?;
    context.unchecked(Location::default(), effect.message(), CHECK_RENDERED)
}

/// A member of a field that is a list already, but may still be spelled or typed the old way.
pub fn member(
    context: &Context<'_>,
    kind: &Kind,
    list: &FieldPath,
    name: &str,
    value: &Written<'_>,
) -> Vec<Finding> {
    let at = list.anchor().index(0).key(name);
    match (effect::of(context.pack, kind, at.parts()), value.literal()) {
        (Some(effect), _) if effect.moves() => vec![effect.refusal(at)],
        (_, Some(literal)) => managed::probe(context, kind, at.parts(), literal).1,
        (_, None) => Vec::new(),
    }
}

fn first_entries(steps: &[Segment]) -> Vec<Part> {
    let part = |step: &Segment| match step {
        Segment::Key(name) => paths::key(name),
        Segment::Each => Part::Index(0),
    };
    steps.iter().map(part).collect()
}
