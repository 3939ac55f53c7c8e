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

impl<'s, 'a> Selection<'s, 'a> {
    /// Converts the selector `written`, and adds to `change` the resources that it selects.
    pub fn resolve(
        context: &Context<'a>,
        visibility: Visibility,
        resources: &[&'s Resource],
        written: &mut Value,
        change: &mut Change,
    ) -> (Self, Vec<Remark>) {
        let (old, mut converted) = (Selector::of(written), written.clone());
        let mut remarks = retarget(context, &mut converted);
        let new = Selector::of(&converted);
        let selected: Vec<_> = resources
            .iter()
            .copied()
            .filter(|resource| old.selects(&resource.value, &resource.names))
            .collect();
        let is_pack_kind = |resource: &Resource| context.pack.kind_of(&resource.value).is_some();
        let matches_new_selector = |resource: &Resource| new.selects(&resource.value, &resource.names);
        let selects_only_unknown = selected.is_empty() && visibility != Visibility::All;
        // A selector that matches nothing may still name the old kind of a resource that is already converted.
        let is_meant = || {
            selects_only_unknown
                || old.has_group()
                || resources.iter().any(|resource| is_pack_kind(resource) && matches_new_selector(resource))
        };
        let mut kinds = if selected.is_empty() && is_meant() { old.kinds(context.pack) } else { Vec::new() };
        kinds.extend(
            context
                .pack
                .kinds()
                .filter(|kind| selected.iter().any(|resource| kind.is_kind_of(&resource.value))),
        );
        // Sort replaced kinds first, so that the new kind's checks see the values that the old kind's rules produce.
        kinds.sort_by_key(|kind| context.pack.succession_from(kind).is_none());
        change.resources.extend(selected.iter().map(|resource| resource.origin.clone()));
        if kinds.is_empty() {
            remarks.clear();
        } else {
            *written = converted;
        }
        let (has_group, may_select_unknown) =
            (old.has_group(), visibility == Visibility::Partial && old.one_name().is_none());
        if selects_only_unknown {
            change.unresolved.push(old);
        }
        (Self { selected, kinds, selects_only_unknown, has_group, may_select_unknown }, remarks)
    }

    /// The managed resources that `path` leads into, each as its kind and its depth in the path.
    pub fn owners(&self, context: &Context<'a>, path: &[Part]) -> Vec<(usize, &'a Kind)> {
        let mut owners: Vec<_> = self.kinds.iter().map(|kind| (0, *kind)).collect();
        for resource in &self.selected {
            let owner = (1..path.len()).find_map(|length| {
                Some((length, context.pack.kind_of(paths::location(&path[..length]).get(&resource.value)?)?))
            });
            owners.extend(owner.filter(|owner| !owners.contains(owner)));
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
            let finding = context.unchecked(
                first.finding.path.clone(),
                message,
                "Make sure that those change with it.",
            );
            remarks.extend(finding.map(Remark::from));
        }
    }
}

/// The change for a kustomization that cannot be parsed. It blocks the conversion of every resource of the kinds that
/// the file names, which `step.written` lists.
pub fn of_unreadable(step: &Step) -> Change {
    let finding = KUSTOMIZE.finding(Location::default(), "It cannot be read.", "Correct it.");
    let edit = Edit {
        location: step.location.clone(),
        value: Value::Null,
        remarks: vec![finding.into()],
        is_understood: false,
    };
    let unresolved = items(&step.written).iter().map(|kind| Selector::of(&json!({"kind": kind})));
    Change { edits: vec![edit], resources: Vec::new(), unresolved: unresolved.collect() }
}
