//! Resolves a Kustomize selector, such as a patch's `target`, to the resources and kinds that it selects.
//! "Unknown" resources are those that cannot be read here, such as those from a URL, a chart or a generator.

use serde_json::{Value, json};

use super::resource::Resource;
use super::selector::{Selector, retarget};
use super::step::{Change, Edit, Step, Visibility};
use crate::base::{Location, Part, items};
use crate::documents::{Context, Remark, paths};
use crate::findings::registry::KUSTOMIZE;
use crate::rules::Kind;

pub struct Selection<'s, 'a> {
    pub selected: Vec<&'s Resource>,
    /// The rule pack's kinds among `selected`. If nothing is selected, the kinds that the selector seems to mean.
    pub kinds: Vec<&'a Kind>,
    /// The selector matches no readable resource but may match unknown ones, so a change to it cannot be verified.
    selects_only_unknown: bool,
    has_group: bool,
    /// The tree has unknown resources, and the selector is not limited to one name.
    may_select_unknown: bool,
}

/// A managed resource that a path leads into.
#[derive(Clone, Copy, PartialEq)]
pub struct Owner<'a> {
    pub kind: &'a Kind,
    /// How many parts of the path lead to the resource. 0 unless it is embedded in another object.
    pub depth: usize,
}

impl<'s, 'a> Selection<'s, 'a> {
    /// Converts `selector` in place, and adds to `change` the resources that it selects.
    pub fn resolve(
        context: &Context<'a>,
        visibility: Visibility,
        resources: &[&'s Resource],
        selector: &mut Value,
        change: &mut Change,
    ) -> (Self, Vec<Remark>) {
        let old_selector = Selector::of(selector);
        let mut converted = selector.clone();
        let mut remarks = retarget(context, &mut converted);
        let selected: Vec<_> = resources
            .iter()
            .copied()
            .filter(|resource| old_selector.selects(&resource.value, &resource.names))
            .collect();
        let has_group = old_selector.has_group();
        let selects_only_unknown = selected.is_empty() && visibility != Visibility::All;
        let may_select_unknown = visibility == Visibility::Partial && old_selector.one_name().is_none();

        let mut kinds: Vec<&'a Kind> = if !selected.is_empty() {
            let pack_kinds = context.pack.kinds();
            pack_kinds
                .filter(|kind| selected.iter().any(|resource| kind.is_kind_of(&resource.value)))
                .collect()
        } else if selects_only_unknown || has_group || selects_pack_kind(context, &converted, resources) {
            // A selector that matches nothing may still mean our kinds: for a resource that cannot be read, by its
            // group, or because its resource is converted already.
            old_selector.kinds(context.pack)
        } else {
            Vec::new()
        };
        // Sort replaced kinds first, so that the new kind's checks see the values that the old kind's rules produce.
        kinds.sort_by_key(|kind| context.pack.succession_from(kind).is_none());
        if kinds.is_empty() {
            remarks.clear();
        } else {
            *selector = converted;
        }

        change.resources.extend(selected.iter().map(|resource| resource.origin.clone()));
        if selects_only_unknown {
            change.unresolved.push(old_selector);
        }
        (Self { selected, kinds, selects_only_unknown, has_group, may_select_unknown }, remarks)
    }

    /// The managed resources that `path` leads into: the selected ones themselves, and any that are embedded in them.
    pub fn owners(&self, context: &Context<'a>, path: &[Part]) -> Vec<Owner<'a>> {
        let mut owners: Vec<_> = self.kinds.iter().copied().map(|kind| Owner { kind, depth: 0 }).collect();
        for resource in &self.selected {
            if let Some(owner) = embedded_owner(context, &resource.value, path)
                && !owners.contains(&owner)
            {
                owners.push(owner);
            }
        }
        owners
    }

    /// Makes automatic changes manual if only unknown resources can match. If they may match as well, adds an
    /// `unchecked-value` error instead.
    pub fn block_unverifiable(&self, context: &Context<'_>, remarks: &mut Vec<Remark>) {
        if self.kinds.is_empty() {
            return;
        }
        let mut changes = remarks.iter_mut().filter(|remark| !remark.is_aside && !remark.blocks());
        if self.selects_only_unknown {
            let hint =
                if self.has_group { "" } else { " If it means another API group's kind, add `group`." };
            for remark in changes {
                remark
                    .make_manual(&format!("Its resource is not in sight, so change the two together.{hint}"));
            }
        } else if self.may_select_unknown
            && let Some(first) = changes.next()
        {
            let message = "This may also select resources from a URL, a chart or a generator.".to_owned();
            let fix = "Make sure that those change with it.";
            let finding = context.unchecked(first.finding.path.clone(), message, fix);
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
fn embedded_owner<'a>(context: &Context<'a>, object: &Value, path: &[Part]) -> Option<Owner<'a>> {
    for depth in 1..path.len() {
        if let Some(inner_value) = paths::location(&path[..depth]).get(object)
            && let Some(kind) = context.pack.kind_of(inner_value)
        {
            return Some(Owner { kind, depth });
        }
    }
    None
}

/// The change for a kustomization that cannot be parsed. It blocks the conversion of every resource of the kinds that
/// the file names, which `step.old_value` lists.
pub fn of_unreadable(step: &Step) -> Change {
    let finding = KUSTOMIZE.finding(Location::default(), "It cannot be read.", "Correct it.");
    let edit = Edit {
        location: step.location.clone(),
        value: Value::Null,
        remarks: vec![finding.into()],
        is_understood: false,
    };
    let unresolved = items(&step.old_value).iter().map(|kind| Selector::of(&json!({"kind": kind})));
    Change { edits: vec![edit], resources: Vec::new(), unresolved: unresolved.collect() }
}
