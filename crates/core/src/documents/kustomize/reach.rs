//! What one selector of a step reaches, and whether it reaches the same after conversion.

use serde_json::{Value, json};

use super::resource::Resource;
use super::selector::{Selector, retarget};
use super::step::{Change, Edit, Sight, Step};
use crate::base::{Location, Object, Part, items};
use crate::documents::silence::IGNORE;
use crate::documents::{Context, Remark, paths};
use crate::findings::Finding;
use crate::findings::registry::KUSTOMIZE;
use crate::rules::Kind;

pub struct Reach<'s, 'a> {
    pub selected: Vec<&'s Resource>,
    /// The pack's kinds among those. Where nothing is selected, the kinds that it seems to mean.
    pub kinds: Vec<&'a Kind>,
    /// What it selects is out of sight, so nothing can be tried.
    is_blind: bool,
    has_group: bool,
    /// It may select more than is in sight.
    is_open: bool,
}

impl<'s, 'a> Reach<'s, 'a> {
    /// Converts the selector `written`, and ties `change` to what it selects before or after.
    pub fn follow(
        context: &Context<'a>,
        sight: Sight,
        resources: &[&'s Resource],
        written: &mut Value,
        change: &mut Change,
    ) -> (Self, Vec<Remark>) {
        let (old, mut converted) = (Selector::of(written), written.clone());
        let mut remarks = retarget(context, &mut converted);
        let new = Selector::of(&converted);
        let selected: Vec<_> =
            resources.iter().copied().filter(|it| old.selects(&it.value, &it.names)).collect();
        let is_ours = |it: &Resource| context.pack.kind_of(&it.value).is_some();
        let is_selected_later =
            |it: &Resource| it.converted(context).is_ok_and(|value| new.selects(value, &it.names));
        let is_blind = selected.is_empty() && sight != Sight::All;
        let is_meant =
            || is_blind || old.has_group() || resources.iter().any(|it| is_ours(it) && is_selected_later(it));
        let mut kinds = if selected.is_empty() && is_meant() { old.kinds(context.pack) } else { Vec::new() };
        kinds
            .extend(context.pack.kinds().filter(|kind| selected.iter().any(|it| kind.is_kind_of(&it.value))));
        // A successor's checks must see what its predecessor's rules have converted.
        kinds.sort_by_key(|kind| context.pack.succession_from(kind).is_none());
        change.resources.extend(selected.iter().map(|it| it.origin.clone()));
        if kinds.is_empty() {
            remarks.clear();
        } else {
            let strays = resources.iter().filter(|it| {
                it.converted(context).is_ok() && old.selects(&it.value, &it.names) != is_selected_later(it)
            });
            let strays: Vec<_> = strays.collect();
            remarks.extend(
                strays.first().map(|it| stray(it, is_selected_later(it), converted != *written).into()),
            );
            change.resources.extend(strays.iter().map(|it| it.origin.clone()));
            *written = converted;
        }
        let (has_group, is_open) = (old.has_group(), sight == Sight::Part && !old.has_one_name());
        change.seeks.extend(is_blind.then_some(old));
        (Self { selected, kinds, is_blind, has_group, is_open }, remarks)
    }

    /// The managed resources that `path` leads into, each as its kind and the length of the way to it.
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

    /// Stops the changes that would have to agree with resources which cannot be seen.
    pub fn limit(&self, context: &Context<'_>, remarks: &mut Vec<Remark>) {
        if self.kinds.is_empty() {
            return;
        }
        let mut changes = remarks.iter_mut().filter(|remark| !remark.is_aside && !remark.blocks());
        if self.is_blind {
            let doubt =
                if self.has_group { "" } else { " If it means another API group's kind, add `group`." };
            for remark in changes {
                remark.leave(&format!("Its resource is not in sight, so change the two together.{doubt}"));
            }
        } else if let Some(first) = changes.next().filter(|_| self.is_open) {
            let message = "This may also select resources from a URL, a chart or a generator.".to_owned();
            let doubt = context.unchecked(
                first.finding.path.clone(),
                message,
                "Make sure that those change with it.",
            );
            remarks.extend(doubt.map(Remark::from));
        }
    }
}

fn stray(resource: &Resource, is_selected_later: bool, is_retargeted: bool) -> Finding {
    let (object, at) = (resource.value.key(), Location::from_keys(&["kind"]));
    if !is_selected_later {
        let message = format!("After conversion this would no longer select {object}.");
        return KUSTOMIZE.finding(at, message, "Write one entry for each kind, with its `group` and `kind`.");
    }
    let message = format!("This does not select {object} today, and would after conversion.");
    let if_meant = if is_retargeted {
        "change it by hand".to_owned()
    } else {
        format!("add the comment `{IGNORE}: {KUSTOMIZE}`")
    };
    KUSTOMIZE.finding(at, message, format!("If that is meant, {if_meant}. If not, narrow it with `name`."))
}

/// `step.written` lists the kinds that the text names.
pub fn of_unreadable(step: &Step) -> Change {
    let finding = KUSTOMIZE.finding(Location::default(), "It cannot be read.", "Correct it.");
    let edit = Edit {
        spot: step.spot.clone(),
        value: Value::Null,
        remarks: vec![finding.into()],
        is_understood: false,
    };
    let seeks = items(&step.written).iter().map(|kind| Selector::of(&json!({"kind": kind})));
    Change { edits: vec![edit], resources: Vec::new(), seeks: seeks.collect() }
}
