//! Copies direct edits of a *successor* (the new-kind object) to its *alias* (the paused old object). Delivery tools
//! compare their manifests with the alias, and the old provider acts on the alias after a rollback. So the alias must
//! hold the successor's current values. `mark` and `link` are our annotations on the alias and on the successor.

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

/// The write to the alias, if the successor has been edited. `desired` is the alias converted to the new kind. Call
/// this only after all edits of the alias have been forwarded, so that each difference is an edit of the successor.
pub fn copy_back(
    world: &World<'_>,
    mark: &Handover,
    (successor, link): (&Value, &Link),
    desired: &Value,
) -> Option<Write> {
    let as_old = to_predecessor(world.pack, world.succession, successor);
    // Inputs are the fields that a user sets. Both sides here are in the new kind's form.
    // Compare after converting to the old kind and back. Otherwise a value that the round trip changes would be copied
    // again at every step.
    let successor_inputs = inputs(world.pack, &as_old);
    let alias_inputs = inputs_of_converted(desired);
    // Skip settings that we added only to keep the provider from resetting them, and fields that the old kind lacks.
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
    // Copy nothing if the edited alias does not convert back to the successor's values.
    let converted = inputs(world.pack, &alias);
    if edited.iter().any(|at| !is_same(at.get(&converted), at.get(&successor_inputs))) {
        return None;
    }
    // `link.forwarded` has the values last sent to the successor. The alias's mark gets a numbered patch for them, so
    // that this copy is not sent back as an edit. They always have an annotations map, which `assign` may have removed.
    json_patch::merge(&mut forwarded, &json!({"metadata": {"annotations": {}}}));
    let copied = CopiedPatch { number: link.copied.wrapping_add(1), patch: merge_patch(desired, &forwarded) };
    let mark = Handover { user_paused: successor.is_paused(), copied: Some(copied), ..mark.clone() };
    // A patch that writes the updated mark, and keeps the phase.
    let mut patch = mark.enter(mark.phase);
    patch["spec"] = merge_patch(&world.old["spec"], &alias["spec"]);
    // Our write takes over Helm's fields in `managedFields`, so save the manifest that is derived from them.
    if let Some(helm) = Manifest::of_helm(world.pack, world.old) {
        annotate(&mut patch, HELM_MANIFEST, Some(&helm.encode()));
    }
    Some(Write::patch(world.old, patch))
}

/// An alias keeps its pause annotation even when the user has unpaused it. This removes every manager's ownership of
/// the annotation, so that we can see when a later apply sets or drops it.
pub fn disown_pause(alias: &Value, mark: &Handover) -> Option<Write> {
    if mark.user_paused {
        return None;
    }
    let pause = annotation_at(PAUSED).pattern();
    let mut patch = Value::Null;
    // If the last client-side apply had the user's pause, make the next one send it again.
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
