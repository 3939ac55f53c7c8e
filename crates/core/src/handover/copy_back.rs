//! Copies direct edits of a *successor* (the new-kind object) to its *alias* (the paused old object). Delivery tools
//! compare their manifests with the alias, and the old provider acts on the alias after a rollback. So the alias must
//! hold the successor's current values.
//!
//! `mark` and `link` are our annotations on the alias and on the successor. An object's *inputs* are the fields that a
//! user sets (the spec and the pause annotation), converted to the new kind. To *forward* is to copy in the usual
//! direction, from the alias to the successor.

use serde_json::{Value, json};

use super::declaration::force_next_apply;
use super::manifest::Manifest;
use super::marks::CopiedPatch;
use super::owners::without_handover_pause;
use super::request::{assign_and_prune, inputs, inputs_of_converted, is_equivalent, leaf_locations};
use super::{Handover, HandoverInput, Link, settings};
use crate::base::names::HELM_MANIFEST;
use crate::base::{
    FieldPath, Location, Managed, ManagedFields, Object, PAUSED, Versioned, Write, annotate,
    annotation_location, merge_patch,
};
use crate::change::Section;
use crate::engine::to_old_kind;

/// The write that copies the successor's edits to the alias. None if there are no edits, or if the old kind cannot
/// express them. `desired` is the alias converted to the new kind.
///
/// Call this only after all edits of the alias have been forwarded, so that each remaining difference between the two
/// objects is an edit of the successor.
pub fn copy_back(
    world: &HandoverInput<'_>,
    mark: &Handover,
    (successor, link): (&Value, &Link),
    desired: &Value,
) -> Option<Write> {
    // Convert the successor to the old kind and back, as happens to any value that we copy. Otherwise a value that this
    // round trip changes would always differ, and be copied again at every step.
    let successor_as_old_kind = to_old_kind(world.pack, world.succession, successor);
    let successor_inputs = inputs(world.pack, &successor_as_old_kind);
    let alias_inputs = inputs_of_converted(desired);

    let carried_settings = settings::carried_settings(world.succession, successor, link);
    let mut edited_fields = leaf_locations(&[&successor_inputs, &alias_inputs]);
    edited_fields.retain(|at| {
        let differs = !is_equivalent(at.get(&successor_inputs), at.get(&alias_inputs));
        differs && !stays_on_successor(world, &carried_settings, at)
    });
    if edited_fields.is_empty() {
        return None;
    }

    // Copy nothing unless the edited alias converts back to the successor's values.
    let edited_alias = with_fields_from(world.old, &successor_as_old_kind, &edited_fields);
    let edited_alias_inputs = inputs(world.pack, &edited_alias);
    let is_faithful_copy =
        edited_fields.iter().all(|at| is_equivalent(at.get(&edited_alias_inputs), at.get(&successor_inputs)));
    if !is_faithful_copy {
        return None;
    }

    let new_mark = Handover {
        // The alias itself is always paused, so the successor's pause is copied into the mark.
        user_paused: successor.is_paused(),
        copied: Some(record_of_copy(link, desired, &successor_inputs, &edited_fields)),
        ..mark.clone()
    };
    // One patch writes both the new mark, in the same phase, and the new spec.
    let mut patch = new_mark.patch_for_phase(mark.phase);
    patch["spec"] = merge_patch(&world.old["spec"], &edited_alias["spec"]);
    // We derive Helm's manifest from the fields that Helm owns in `managedFields`. This write takes the edited fields
    // away from Helm, so save the manifest in an annotation.
    if let Some(helm_manifest) = Manifest::of_helm(world.pack, world.old) {
        annotate(&mut patch, HELM_MANIFEST, Some(&helm_manifest.encode()));
    }
    Some(Write::patch(world.old, patch))
}

/// Whether the field at `at` is never copied to the alias. That holds for a setting that the old kind lacks, and for
/// the `carried_settings`, which the successor has only to keep the provider from resetting them.
fn stays_on_successor(world: &HandoverInput<'_>, carried_settings: &[String], at: &Location) -> bool {
    if let Some(name) = setting_name(at, Section::ForProvider) {
        carried_settings.contains(&name) || old_kind_lacks(world, &name)
    } else if let Some(name) = setting_name(at, Section::InitProvider) {
        old_kind_lacks(world, &name)
    } else {
        false
    }
}

/// The first key of `at` below `section`, such as `updates` for `spec.forProvider.updates.duration`. None if `at` is
/// outside the section.
fn setting_name(at: &Location, section: Section) -> Option<String> {
    let path_in_section = at.pattern().below(&section.path())?;
    path_in_section.keys().next().map(str::to_owned)
}

fn old_kind_lacks(world: &HandoverInput<'_>, setting: &str) -> bool {
    let allows_any_setting = world.old_kind_settings.is_empty();
    !allows_any_setting && !world.old_kind_settings.iter().any(|name| name == setting)
}

/// A copy of `object` in which each of `fields` is as in `donor`. A field that `donor` lacks is removed.
fn with_fields_from(object: &Value, donor: &Value, fields: &[Location]) -> Value {
    let mut copy = object.clone();
    for at in fields {
        assign_and_prune(&mut copy, at, at.get(donor).cloned());
    }
    copy
}

/// Records for the alias's mark how this copy changes `desired`. Forwarding sends whatever has changed in `desired`, so
/// without the record it would take the copied values for an edit of the alias, and send them back to the successor.
fn record_of_copy(
    link: &Link,
    desired: &Value,
    successor_inputs: &Value,
    edited_fields: &[Location],
) -> CopiedPatch {
    let mut desired_after_copy = with_fields_from(desired, successor_inputs, edited_fields);
    // `desired` always has an annotations map. Put the map back if it went with the removal of the pause annotation.
    json_patch::merge(&mut desired_after_copy, &json!({"metadata": {"annotations": {}}}));
    CopiedPatch {
        number: link.last_copy_number.wrapping_add(1),
        patch: merge_patch(desired, &desired_after_copy),
    }
}

/// The write that removes every field manager's ownership of the alias's pause annotation. None if the user wants the
/// pause, or if there is nothing to change.
///
/// We keep an alias paused even when the user wants the resource to run. So an apply that adds the user's own pause
/// would not change the value, and we would miss it. If nobody owns the annotation, that apply does change
/// `managedFields`.
pub fn clear_pause_ownership(alias: &Value, mark: &Handover) -> Option<Write> {
    if mark.user_paused {
        return None;
    }
    let pause_path = annotation_location(PAUSED).pattern();
    let mut patch = Value::Null;
    // A client-side apply of an unchanged manifest sends nothing. If that manifest has the user's pause, force a
    // request.
    if without_handover_pause(&alias.last_applied()).is_paused() {
        force_next_apply(alias, &mut patch);
    }
    let pause_has_owner = alias.managers_of(&pause_path).next().is_some();
    if pause_has_owner {
        patch["metadata"]["managedFields"] =
            alias.managed_fields().map(|entry| without_annotation(entry, &pause_path)).collect();
    }
    if patch.is_null() { None } else { Some(Write::patch(alias, patch)) }
}

/// The `managedFields` entry as JSON, without its ownership of the annotation.
fn without_annotation(entry: ManagedFields<'_>, annotation: &FieldPath) -> Value {
    let mut json = entry.json.clone();
    let key = format!("f:{}", annotation.leaf());
    Location::from_keys(&["fieldsV1", "f:metadata", "f:annotations", &key]).remove(&mut json);
    json
}
