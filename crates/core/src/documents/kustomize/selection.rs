//! Resolves a Kustomize selector, such as a patch's `target`, to the resources and kinds that it selects.
//!
//! A build can also have resources that are unreadable here, such as those from a URL, a chart or a generator. They are
//! not converted with the selector, so a change to a selector that may match them is not made without the user.
//! The pack is the set of conversion rules.

use serde_json::{Value, json};

use super::resource::Resource;
use super::selector::{Selector, rewrite_for_new_kinds};
use super::step::{Edit, ReadableResources, Step, StepEdits};
use crate::base::{Location, Part, items};
use crate::documents::{Context, Remark, paths};
use crate::findings::registry::KUSTOMIZE;
use crate::rules::Kind;

pub struct Selection<'s, 'a> {
    pub selected: Vec<&'s Resource>,
    /// The rule pack's kinds among `selected`. If nothing is selected, the kinds that the selector seems to mean.
    pub kinds: Vec<&'a Kind>,
    unreadable_matches: UnreadableMatches,
    /// Whether the selector names an API group.
    has_group: bool,
}

/// Whether a selector may match unreadable resources.
#[derive(Clone, Copy, PartialEq, Eq)]
enum UnreadableMatches {
    No,
    /// It matches readable resources, and is not limited to one name, so it may match unreadable ones as well.
    Also,
    /// It matches no readable resource, so anything that it matches is unreadable.
    Only,
}

impl UnreadableMatches {
    fn of(selector: &Selector, selected: &[&Resource], readable_resources: ReadableResources) -> Self {
        match readable_resources {
            ReadableResources::AssumedInThisRepository | ReadableResources::Partial
                if selected.is_empty() =>
            {
                Self::Only
            }
            ReadableResources::Partial if selector.one_name().is_none() => Self::Also,
            _ => Self::No,
        }
    }
}

/// A managed resource that a path leads into.
#[derive(Clone, Copy, PartialEq)]
pub struct ManagedOnPath<'a> {
    pub kind: &'a Kind,
    /// How many parts of the path lead to the resource. 0 unless it is embedded in another object.
    pub depth: usize,
}

impl<'s, 'a> Selection<'s, 'a> {
    /// Matches `selector` against `resources`. `readable_resources` says whether the build also has unreadable ones.
    ///
    /// If the selector means one of the pack's kinds, it is rewritten in place for the new kinds, and the remarks say
    /// how. What it selects is added to `step_edits`, since those resources must be converted together with it.
    pub fn resolve(
        context: &Context<'a>,
        readable_resources: ReadableResources,
        resources: &[&'s Resource],
        selector: &mut Value,
        step_edits: &mut StepEdits,
    ) -> (Self, Vec<Remark>) {
        let old_selector = Selector::of(selector);
        let selected: Vec<_> = resources
            .iter()
            .copied()
            .filter(|resource| old_selector.selects(&resource.value, &resource.names))
            .collect();
        let unreadable_matches = UnreadableMatches::of(&old_selector, &selected, readable_resources);
        let has_group = old_selector.has_group();

        let mut new_selector = selector.clone();
        let rewrite_remarks = rewrite_for_new_kinds(context, &mut new_selector);
        let mut kinds = if selected.is_empty() {
            guess_kinds(context, &old_selector, &new_selector, resources, unreadable_matches)
        } else {
            pack_kinds_among(context, &selected)
        };
        // Replaced kinds go first, so that the new kind's checks see the values that the old kind's rules produce.
        kinds.sort_by_key(|kind| context.pack.succession_from(kind).is_none());

        step_edits.resources.extend(selected.iter().map(|resource| resource.origin.clone()));
        if unreadable_matches == UnreadableMatches::Only {
            step_edits.unmatched_selectors.push(old_selector);
        }
        let selection = Self { selected, kinds, unreadable_matches, has_group };
        if !selection.has_pack_kinds() {
            return (selection, Vec::new());
        }
        *selector = new_selector;
        (selection, rewrite_remarks)
    }

    pub fn has_pack_kinds(&self) -> bool {
        !self.kinds.is_empty()
    }

    /// The managed resources that `path` leads into: the selected ones themselves, and any that are embedded in them.
    pub fn managed_on_path(&self, context: &Context<'a>, path: &[Part]) -> Vec<ManagedOnPath<'a>> {
        let mut managed_on_path: Vec<_> =
            self.kinds.iter().copied().map(|kind| ManagedOnPath { kind, depth: 0 }).collect();
        for resource in &self.selected {
            if let Some(embedded) = embedded_on_path(context, &resource.value, path)
                && !managed_on_path.contains(&embedded)
            {
                managed_on_path.push(embedded);
            }
        }
        managed_on_path
    }

    /// Blocks the automatic changes among `remarks` if the selector may match unreadable resources.
    pub fn block_if_unreadable_may_match(&self, context: &Context<'_>, remarks: &mut Vec<Remark>) {
        if !self.has_pack_kinds() {
            return;
        }
        let mut changes = remarks.iter_mut().filter(|remark| remark.is_automatic_change());
        match self.unreadable_matches {
            UnreadableMatches::No => {}
            // One error, which the user can lift by accepting `unchecked-value`.
            UnreadableMatches::Also => {
                let Some(first) = changes.next() else { return };
                let message = "This may also select resources from a URL, a chart or a generator.".to_owned();
                let fix = "Make sure that those change with it.";
                let finding = context.unchecked_value_error(first.finding.path.clone(), message, fix);
                remarks.extend(finding.map(Remark::from));
            }
            UnreadableMatches::Only => {
                let hint =
                    if self.has_group { "" } else { " If it means another API group's kind, add `group`." };
                for remark in changes {
                    remark.make_manual(&format!(
                        "Its resource is not in sight, so change the two together.{hint}"
                    ));
                }
            }
        }
    }
}

fn pack_kinds_among<'a>(context: &Context<'a>, resources: &[&Resource]) -> Vec<&'a Kind> {
    let is_present = |kind: &Kind| resources.iter().any(|resource| kind.is_kind_of(&resource.value));
    context.pack.kinds().filter(|kind| is_present(kind)).collect()
}

/// The pack's kinds that a selector means, when it matches none of `resources`. A bare `kind: Bucket` may well mean
/// another provider's kind, so this is empty without one of three further signs.
fn guess_kinds<'a>(
    context: &Context<'a>,
    old_selector: &Selector,
    new_selector: &Value,
    resources: &[&Resource],
    unreadable_matches: UnreadableMatches,
) -> Vec<&'a Kind> {
    let may_be_unreadable = unreadable_matches == UnreadableMatches::Only;
    let is_converted_already = || selects_pack_kind(context, new_selector, resources);
    if may_be_unreadable || old_selector.has_group() || is_converted_already() {
        old_selector.kinds(context.pack)
    } else {
        Vec::new()
    }
}

fn selects_pack_kind(context: &Context<'_>, selector: &Value, resources: &[&Resource]) -> bool {
    let selector = Selector::of(selector);
    resources.iter().any(|resource| {
        context.pack.kind_of(&resource.value).is_some() && selector.selects(&resource.value, &resource.names)
    })
}

/// The outermost managed resource inside `object` that `path` leads into.
fn embedded_on_path<'a>(context: &Context<'a>, object: &Value, path: &[Part]) -> Option<ManagedOnPath<'a>> {
    for depth in 1..path.len() {
        if let Some(inner_value) = paths::location(&path[..depth]).get(object)
            && let Some(kind) = context.pack.kind_of(inner_value)
        {
            return Some(ManagedOnPath { kind, depth });
        }
    }
    None
}

/// Blocks the conversion of every resource of the kinds that an unparsable kustomization names, which `step.old_value`
/// lists. The result is an edit that always has an error, with a selector that ties each of those kinds to it.
pub fn block_kinds_of_unreadable_file(step: &Step) -> StepEdits {
    let finding = KUSTOMIZE.finding(Location::default(), "It cannot be read.", "Correct it.");
    let edit = Edit {
        location: step.location.clone(),
        value: Value::Null,
        remarks: vec![finding.into()],
        is_fully_checked: false,
    };
    let unmatched_selectors =
        items(&step.unconverted_value).iter().map(|kind| Selector::of(&json!({"kind": kind})));
    StepEdits { edits: vec![edit], resources: Vec::new(), unmatched_selectors: unmatched_selectors.collect() }
}
