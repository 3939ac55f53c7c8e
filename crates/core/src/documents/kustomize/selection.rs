//! Resolves a Kustomize selector, such as a patch's `target`, to the resources and kinds that it selects.
//! "Unknown" resources are those that cannot be read here, such as those from a URL, a chart or a generator. They are
//! not converted with the selector, so a change to a selector that may match them is not made without the user.
//! The pack is the set of conversion rules, and a remark is a finding with its location.

use serde_json::{Value, json};

use super::resource::Resource;
use super::selector::{Selector, rewrite_for_new_kinds};
use super::step::{Edit, Step, StepEdits, Visibility};
use crate::base::{Location, Part, items};
use crate::documents::{Context, Remark, paths};
use crate::findings::registry::KUSTOMIZE;
use crate::rules::Kind;

pub struct Selection<'s, 'a> {
    pub selected: Vec<&'s Resource>,
    /// The rule pack's kinds among `selected`. If nothing is selected, the kinds that the selector seems to mean.
    pub kinds: Vec<&'a Kind>,
    unknown_matches: UnknownMatches,
    /// Whether the selector names an API group.
    has_group: bool,
}

/// Whether a selector may match unknown resources.
#[derive(Clone, Copy, PartialEq, Eq)]
enum UnknownMatches {
    No,
    /// It matches readable resources, and is not limited to one name, so it may match unknown ones as well.
    Also,
    /// It matches no readable resource, so anything that it matches is unknown.
    Only,
}

/// A managed resource that a path leads into.
#[derive(Clone, Copy, PartialEq)]
pub struct ManagedOnPath<'a> {
    pub kind: &'a Kind,
    /// How many parts of the path lead to the resource. 0 unless it is embedded in another object.
    pub depth: usize,
}

impl<'s, 'a> Selection<'s, 'a> {
    /// Matches `selector` against `resources`. `visibility` says whether the build also has unknown ones.
    ///
    /// If the selector means one of the pack's kinds, it is rewritten in place for the new kinds, and the remarks say
    /// how. What it selects is added to `step_edits`, since those resources must be converted together with it.
    pub fn resolve(
        context: &Context<'a>,
        visibility: Visibility,
        resources: &[&'s Resource],
        selector: &mut Value,
        step_edits: &mut StepEdits,
    ) -> (Self, Vec<Remark>) {
        let old_selector = Selector::of(selector);
        let mut converted = selector.clone();
        let mut remarks = rewrite_for_new_kinds(context, &mut converted);
        let selected: Vec<_> = resources
            .iter()
            .copied()
            .filter(|resource| old_selector.selects(&resource.value, &resource.names))
            .collect();
        let has_group = old_selector.has_group();
        let unknown_matches = if selected.is_empty() && visibility != Visibility::All {
            UnknownMatches::Only
        } else if visibility == Visibility::Partial && old_selector.one_name().is_none() {
            UnknownMatches::Also
        } else {
            UnknownMatches::No
        };
        let selects_only_unknown = unknown_matches == UnknownMatches::Only;

        let mut kinds: Vec<&'a Kind> = if !selected.is_empty() {
            let pack_kinds = context.pack.kinds();
            pack_kinds
                .filter(|kind| selected.iter().any(|resource| kind.is_kind_of(&resource.value)))
                .collect()
        } else if selects_only_unknown || has_group || selects_pack_kind(context, &converted, resources) {
            // The selector matches nothing, but there is a sign that it means the pack's kinds: its resource may be
            // unknown, or it names a group, or its rewritten form matches a resource that is converted already.
            old_selector.kinds(context.pack)
        } else {
            Vec::new()
        };
        // Sort replaced kinds first, so that the new kind's checks see the values that the old kind's rules produce.
        kinds.sort_by_key(|kind| context.pack.succession_from(kind).is_none());
        if kinds.is_empty() {
            // The selector is not about the pack's kinds, even if it has the name of one. Leave it as it is.
            remarks.clear();
        } else {
            *selector = converted;
        }

        step_edits.resources.extend(selected.iter().map(|resource| resource.origin.clone()));
        if selects_only_unknown {
            step_edits.unmatched_selectors.push(old_selector);
        }
        (Self { selected, kinds, unknown_matches, has_group }, remarks)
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

    /// Makes automatic changes manual if only unknown resources can match. If they may match as well, adds an
    /// `unchecked-value` error instead.
    pub fn block_if_unknown_may_match(&self, context: &Context<'_>, remarks: &mut Vec<Remark>) {
        if self.kinds.is_empty() {
            return;
        }
        let mut changes =
            remarks.iter_mut().filter(|remark| !remark.is_report_only && !remark.blocks_conversion());
        if self.unknown_matches == UnknownMatches::Only {
            let hint =
                if self.has_group { "" } else { " If it means another API group's kind, add `group`." };
            for remark in changes {
                remark
                    .make_manual(&format!("Its resource is not in sight, so change the two together.{hint}"));
            }
        } else if self.unknown_matches == UnknownMatches::Also
            && let Some(first) = changes.next()
        {
            let message = "This may also select resources from a URL, a chart or a generator.".to_owned();
            let fix = "Make sure that those change with it.";
            let finding = context.unchecked_value_error(first.finding.path.clone(), message, fix);
            remarks.extend(finding.map(Remark::from));
        }
    }
}

/// Whether `selector` selects one of `resources` whose kind is in the rule pack.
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

/// The change for a kustomization that cannot be parsed. It blocks the conversion of every resource of the kinds that
/// the file names, which `step.old_value` lists.
pub fn block_kinds_of_unreadable_file(step: &Step) -> StepEdits {
    let finding = KUSTOMIZE.finding(Location::default(), "It cannot be read.", "Correct it.");
    let edit = Edit {
        location: step.location.clone(),
        value: Value::Null,
        remarks: vec![finding.into()],
        is_understood: false,
    };
    let unmatched_selectors = items(&step.old_value).iter().map(|kind| Selector::of(&json!({"kind": kind})));
    StepEdits { edits: vec![edit], resources: Vec::new(), unmatched_selectors: unmatched_selectors.collect() }
}
