//! Copies direct edits of a *successor* (the new-kind object) to its *alias* (the paused old object). Delivery tools
//! compare their manifests with the alias, and the old provider acts on the alias after a rollback. So the alias must
//! hold the successor's current values.
//!
//! `mark` and `link` are our annotations on the alias and on the successor. An object's *inputs* are the fields that a
//! user sets (the spec and the pause annotation), converted to the new kind. To *forward* is to copy in the usual
//! direction, from the alias to the successor.

use serde_json::{Value, json};

use super::auto_filled::carried_settings;
use super::manifest::Manifest;
use super::marks::CopiedPatch;
use super::request::{assign_and_prune, inputs, inputs_of_converted, is_equivalent, leaf_locations};
use super::{Handover, HandoverInput, Link};
use crate::base::names::HELM_MANIFEST;
use crate::base::{Location, Managed, Versioned, Write, annotate, merge_patch};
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
    let edited_fields = fields_to_copy(world, (successor, link), &successor_inputs, desired);
    if edited_fields.is_empty() {
        return None;
    }
    let edited_alias = with_fields_from(world.old, &successor_as_old_kind, &edited_fields);
    let is_faithful_copy = agree_on(&edited_fields, &inputs(world.pack, &edited_alias), &successor_inputs);
    if !is_faithful_copy {
        return None;
    }
    let new_mark = Handover {
        // The alias itself is always paused, so the successor's pause is copied into the mark.
        user_paused: successor.is_paused(),
        last_copy: Some(record_of_copy(link, desired, &successor_inputs, &edited_fields)),
        ..mark.clone()
    };
    Some(write_spec_and_mark(world, &edited_alias["spec"], &new_mark))
}

/// The fields on which the successor differs from the alias, except those that stay on the successor.
fn fields_to_copy(
    world: &HandoverInput<'_>,
    (successor, link): (&Value, &Link),
    successor_inputs: &Value,
    desired: &Value,
) -> Vec<Location> {
    let alias_inputs = inputs_of_converted(desired);
    let carried = carried_settings(world.succession, successor, link);
    let mut fields = leaf_locations(&[successor_inputs, &alias_inputs]);
    fields.retain(|at| {
        let differs = !is_equivalent(at.get(successor_inputs), at.get(&alias_inputs));
        differs && !stays_on_successor(world, &carried, at)
    });
    fields
}

fn agree_on(fields: &[Location], left: &Value, right: &Value) -> bool {
    fields.iter().all(|at| is_equivalent(at.get(left), at.get(right)))
}

fn write_spec_and_mark(world: &HandoverInput<'_>, spec: &Value, mark: &Handover) -> Write {
    let mut patch = mark.patch_for_phase(mark.phase);
    patch["spec"] = merge_patch(&world.old["spec"], spec);
    // We derive Helm's manifest from the fields that Helm owns in `managedFields`. This write takes the edited fields
    // away from Helm, so save the manifest in an annotation.
    if let Some(helm_manifest) = Manifest::of_helm(world.pack, world.old) {
        annotate(&mut patch, HELM_MANIFEST, Some(&helm_manifest.encode()));
    }
    Write::patch(world.old, patch)
}

/// Whether the field at `at` is never copied to the alias. That holds for a setting that the old kind lacks, and for
/// the `carried` settings, which the successor has only to keep the provider from resetting them.
fn stays_on_successor(world: &HandoverInput<'_>, carried: &[String], at: &Location) -> bool {
    if let Some(name) = setting_name(at, Section::ForProvider) {
        carried.contains(&name) || old_kind_lacks(world, &name)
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
