//! Builds the patch that forwards the edits of an *alias* (a paused old-kind object) to its *successor*, the new-kind
//! object that manages the live resource.
//!
//! `desired` is the alias converted to the new kind. `link`, our annotation on the successor, records `desired` as it
//! was last forwarded, so the patch is normally the difference between the two. `mark` is our annotation on the alias.
//! A *source* is a tool that keeps applying an object, such as Helm.

use serde_json::{Value, json};

use super::auto_filled::{auto_filled_settings, carried_settings};
use super::declaration::{erase_source_traces, is_declared};
use super::manifest::Manifest;
use super::pause::without_handover_pause;
use super::request::inputs;
use super::successor::active_link;
use super::{Handover, HandoverInput, Link};
use crate::base::names::PREDECESSOR;
use crate::base::{
    Managed, Method, Object, PAUSED, Versioned, Write, annotate, merge_patch, without_removals,
};
use crate::change::Section;

/// The write to the active successor. None if nothing has changed on the alias since `link` was written.
pub fn forward_edits(
    world: &HandoverInput<'_>,
    mark: &Handover,
    (successor, link): (&Value, &Link),
    desired: &Value,
) -> Option<Write> {
    let new_link = active_link(world, mark, desired);
    if new_link == *link {
        return None;
    }
    let mut patch = if link.is_up_to_date_with(world.old, mark) {
        ordinary_edits(mark, link, desired)
    } else if link.switch_backs == mark.switch_backs {
        // Only the alias's UID is new.
        edits_of_recreated_alias((successor, link), desired)
    } else {
        // `manifests` is sorted by age, so the last belongs to the source that has switched.
        edits_after_switch_back(world, (successor, link), new_link.manifests.last(), desired)
    };
    keep_carried_settings(world, (successor, link), desired, &mut patch);
    annotate(&mut patch, PREDECESSOR, Some(&new_link.encode()));
    Some(Write::patch(successor, patch))
}

/// The user's edits to the alias. We also write to the alias ourselves, to copy direct edits of the successor to it.
/// Those values must not be sent back, so they count as forwarded already.
fn ordinary_edits(mark: &Handover, link: &Link, desired: &Value) -> Value {
    let mut baseline = link.clone();
    if let Some(copy) = &mark.last_copy
        && copy.number != link.last_copy_number
    {
        json_patch::merge(&mut baseline.forwarded, &copy.patch);
    }
    baseline.changes_to(desired)
}

fn edits_of_recreated_alias((successor, link): (&Value, &Link), desired: &Value) -> Value {
    // A recreated alias lacks the fields that others had added, so forward no removals.
    let mut patch = without_removals(&link.changes_to(desired));
    // A successor that was applied from a backup looks as if a source applied it, which would stop the forwarding.
    if is_declared(successor) {
        erase_source_traces(successor, &mut patch);
    }
    patch
}

/// The patch after a source that applied the successor has gone back to the old kind, with `manifest`. The alias's spec
/// may be older than the successor's last edit, so of the spec only what that source asks for is forwarded.
fn edits_after_switch_back(
    world: &HandoverInput<'_>,
    (successor, link): (&Value, &Link),
    manifest: Option<&Manifest>,
    desired: &Value,
) -> Value {
    let mut patch = without_removals(&link.changes_to(desired));
    if let Some(manifest) = manifest {
        // `inputs` are an object's spec and pause annotation.
        let before = inputs(world.pack, successor);
        let after = simulate_apply(world, (successor, link), manifest.clone(), before.clone());
        replace_spec_and_pause(&mut patch, &before, &after);
    }
    // The successor must no longer look as if the source applied it, or the forwarding would stop again.
    erase_source_traces(successor, &mut patch);
    patch
}

/// What `successor_inputs` would be if the source had sent `manifest` to the successor.
fn simulate_apply(
    world: &HandoverInput<'_>,
    (successor, link): (&Value, &Link),
    mut manifest: Manifest,
    mut successor_inputs: Value,
) -> Value {
    if manifest.method == Method::Replace {
        // A replace writes every field, but `managedFields` does not show unchanged ones. Use the whole object.
        manifest.inputs = inputs(world.pack, &without_handover_pause(world.old));
    }
    // The same tool's previous manifest, on the successor or else in its link, shows which fields it has dropped.
    let previous_manifest = Manifest::of_all_sources(world.pack, successor)
        .into_iter()
        .filter(Manifest::is_readable_from_object)
        .chain(link.manifests.clone())
        .find(|candidate| manifest.has_same_manager(candidate));
    manifest.apply(previous_manifest.as_ref(), &mut successor_inputs, &auto_filled_settings(successor, link));
    successor_inputs
}

/// Makes `patch` change the spec and the pause annotation exactly from `before` to `after`.
fn replace_spec_and_pause(patch: &mut Value, before: &Value, after: &Value) {
    patch["spec"] = merge_patch(&before["spec"], &after["spec"]);
    annotate(patch, PAUSED, None);
    if after.is_paused() != before.is_paused() {
        // To unpause, this is null.
        patch["metadata"]["annotations"][PAUSED] = json!(after.annotation(PAUSED));
    }
}

/// Keeps `patch` from removing a *carried* setting: a live value that is in the successor's spec only because the
/// provider would otherwise reset it. The removal stays if the alias now has that setting in `initProvider`.
fn keep_carried_settings(
    world: &HandoverInput<'_>,
    (successor, link): (&Value, &Link),
    desired: &Value,
    patch: &mut Value,
) {
    for name in carried_settings(world.succession, successor, link) {
        let at = Section::ForProvider.path().key(&name).location_before_list();
        let is_removed = at.get(patch) == Some(&Value::Null);
        let is_in_init_provider =
            Section::InitProvider.path().key(&name).location_before_list().get(desired).is_some();
        if is_removed && !is_in_init_provider {
            at.remove(patch);
        }
    }
}
