//! Copying the successor's own edits to its alias.
//!
//! A source compares its manifest with the alias, and the old provider acts on the alias after a rollback. Both need
//! it to hold what the successor asks for now.

use serde_json::{Value, json};

use super::declaration::force_next_apply;
use super::manifest::Manifest;
use super::marks::CopiedPatch;
use super::owners::without_handover_pause;
use super::request::{assign, inputs, inputs_of_converted, is_same, leaves};
use super::{Handover, Link, World, settings};
use crate::base::names::HELM_MANIFEST;
use crate::base::{
    FieldPath, Location, Managed, ManagedFields, Object, PAUSED, Versioned, Write, annotate, annotation_at,
    merge_patch,
};
use crate::change::Section;
use crate::engine::to_predecessor;

/// The write to the alias, if the successor has been edited. Everything on the alias must have been forwarded.
pub fn copy_back(
    world: &World<'_>,
    mark: &Handover,
    (successor, link): (&Value, &Link),
    desired: &Value,
) -> Option<Write> {
    let as_old = to_predecessor(world.pack, world.succession, successor);
    // Converted there and back, so that a value which the old kind spells otherwise is copied only once.
    let (successor_inputs, alias_inputs) = (inputs(world.pack, &as_old), inputs_of_converted(desired));
    let carried = settings::carried(world.succession, successor, link);
    let is_successor_only = |at: &Location| {
        let name_in = |section: Section| Some(at.pattern().below(&section.path())?.keys().next()?.to_owned());
        let is_unknown = |name: String| !world.old_settable.is_empty() && !world.old_settable.contains(&name);
        name_in(Section::Desired).is_some_and(|name| carried.contains(&name))
            || name_in(Section::Desired).or_else(|| name_in(Section::Initial)).is_some_and(is_unknown)
    };
    let mut edited = leaves(&[&successor_inputs, &alias_inputs]);
    edited.retain(|at| !is_same(at.get(&successor_inputs), at.get(&alias_inputs)) && !is_successor_only(at));
    if edited.is_empty() {
        return None;
    }
    let (mut alias, mut forwarded) = (world.old.clone(), desired.clone());
    for at in &edited {
        assign(&mut alias, at, at.get(&as_old).cloned());
        assign(&mut forwarded, at, at.get(&successor_inputs).cloned());
    }
    // The alias cannot hold these values if it does not convert to them.
    let converted = inputs(world.pack, &alias);
    if edited.iter().any(|at| !is_same(at.get(&converted), at.get(&successor_inputs))) {
        return None;
    }
    // `assign` takes an empty map away, and the record of what was forwarded has it.
    json_patch::merge(&mut forwarded, &json!({"metadata": {"annotations": {}}}));
    let copied = CopiedPatch { number: link.copied.wrapping_add(1), patch: merge_patch(desired, &forwarded) };
    let mark = Handover { user_paused: successor.is_paused(), copied: Some(copied), ..mark.clone() };
    let mut patch = mark.enter(mark.phase);
    patch["spec"] = merge_patch(&world.old["spec"], &alias["spec"]);
    if let Some(helm) = Manifest::of_helm(world.pack, world.old) {
        annotate(&mut patch, HELM_MANIFEST, Some(&helm.encode()));
    }
    Some(Write::patch(world.old, patch))
}

/// An alias stays paused when the user lifts the pause. This removes the tools' ownership of that annotation. Then a
/// manifest that still has it pauses again, and a manifest that adds and later drops it ends unpaused.
pub fn disown_pause(alias: &Value, mark: &Handover) -> Option<Write> {
    if mark.user_paused {
        return None;
    }
    let pause = annotation_at(PAUSED).pattern();
    let mut patch = Value::Null;
    if without_handover_pause(&alias.last_applied()).is_paused() {
        force_next_apply(alias, &mut patch);
    }
    if alias.managers_of(&pause).next().is_some() {
        patch["metadata"]["managedFields"] =
            alias.managed_fields().map(|entry| without_annotation(entry, &pause)).collect();
    }
    (!patch.is_null()).then(|| Write::patch(alias, patch))
}

fn without_annotation(entry: ManagedFields<'_>, annotation: &FieldPath) -> Value {
    let (mut json, key) = (entry.json.clone(), format!("f:{}", annotation.leaf()));
    Location::from_keys(&["fieldsV1", "f:metadata", "f:annotations", &key]).remove(&mut json);
    json
}
