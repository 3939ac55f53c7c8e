//! What one selector of a step selects.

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
    /// The pack's kinds among those. Where nothing is selected, the kinds that it seems to mean.
    pub kinds: Vec<&'a Kind>,
    /// Its resources are not in the files that can be read, so the change cannot be tested.
    selects_only_unknown: bool,
    has_group: bool,
    /// It may also select resources that cannot be read.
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
        let is_selected_later = |resource: &Resource| new.selects(&resource.value, &resource.names);
        let selects_only_unknown = selected.is_empty() && visibility != Visibility::All;
        // A target that selects nothing may have been left behind when its resource was converted.
        let is_meant = || {
            selects_only_unknown
                || old.has_group()
                || resources.iter().any(|resource| is_pack_kind(resource) && is_selected_later(resource))
        };
        let mut kinds = if selected.is_empty() && is_meant() { old.kinds(context.pack) } else { Vec::new() };
        kinds.extend(
            context
                .pack
                .kinds()
                .filter(|kind| selected.iter().any(|resource| kind.is_kind_of(&resource.value))),
        );
        // A successor's checks must see what its predecessor's rules have converted.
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

    /// Blocks the changes that depend on resources which cannot be read.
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

/// `step.written` lists the kinds that the text names.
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
