//! Finds chart values that get lost when a Helm chart switches from an old-kind object (the *alias*) to its new-kind
//! *successor*. The successor exists already, so Helm adopts it. Without server-side apply (*client-side* Helm, or
//! `Method::ManifestDiff`), it sends nothing for an object that it adopts. So a release that changes both the kind and,
//! say, `clusterSize` leaves `clusterSize` as it was.
//!
//! 1. [`unknown_chart_paths`] runs when the resource moves to the successor, to prepare for step 2.
//! 2. [`unsent_changes`] runs in our webhook before a Helm upgrade, and predicts the losses. The webhook may not read
//!    Helm's release records, so it works from a *reconstruction* of the deployed manifest, made from `managedFields`.
//! 3. [`unapplied_values`] runs afterwards, and finds the losses that have happened.
//!
//! An object's `inputs` are its spec and its pause annotation, converted to the new kind. Anyone who may write Secrets
//! can forge a release record, so a record only leads to a refusal or a report, and no value is ever taken from it.

use serde_json::Value;

use super::auto_filled::auto_filled_settings;
use super::helm_record::helm_release;
use super::manifest::{HelmChanges, Manifest};
use super::request::{inputs, is_equivalent, leaf_locations, with_defaults};
use super::{Handover, HandoverInput, Link};
use crate::base::{EXTERNAL_NAME, Location, Managed, Method, Object, PAUSED, Versioned, annotation_location};
use crate::rules::{Pack, Succession};

/// The limit on the total length of the paths from `unknown_chart_paths`, which are stored in an annotation. A real
/// chart stays far below it.
const MAX_PATH_BYTES: usize = 512;

/// The paths at which the reconstruction differs from the deployed manifest, because someone has edited the field by
/// hand. Without this list, the webhook would blame each such difference on the next release.
pub fn unknown_chart_paths(world: &HandoverInput<'_>) -> Vec<String> {
    let Some(manifest) = deployed_client_side_manifest(world) else { return Vec::new() };
    let deployed = inputs(world.pack, manifest);
    let reconstructed =
        Manifest::of_helm(world.pack, world.old).map(|manifest| manifest.inputs).unwrap_or_default();
    let mut paths = Vec::new();
    let mut total_bytes = 0;
    for at in leaf_locations(&[&deployed]) {
        if is_equivalent(at.get(&deployed), at.get(&reconstructed)) {
            continue;
        }
        let path = at.to_string();
        total_bytes += path.len();
        if total_bytes > MAX_PATH_BYTES {
            break;
        }
        paths.push(path);
    }
    paths
}

/// The old object's manifest in the deployed revision of its release. None if that revision used server-side apply.
fn deployed_client_side_manifest<'a>(world: &HandoverInput<'a>) -> Option<&'a Value> {
    let deployed = world.helm_revisions.iter().find(|revision| {
        revision.status == "deployed" && Some(revision.release()) == helm_release(world.old)
    })?;
    if deployed.is_client_side { deployed.manifest(world.succession, world.old.name()) } else { None }
}

/// The changes in the next release's `manifest` that client-side Helm would fail to make, while the deployed revision
/// has the old kind. `link`, our annotation on the successor, holds the reconstruction.
pub fn unsent_changes(
    pack: &Pack,
    succession: Succession<'_>,
    manifest: &Value,
    alias: &Value,
    (successor, link): (&Value, &Link),
) -> HelmChanges {
    let reconstructed = link.manifests.iter().find(|recorded| recorded.method == Method::ManifestDiff);
    if succession.old.is_kind_of(manifest) {
        return lost_pause(manifest, reconstructed, successor);
    }
    // The kind changes, so Helm sends nothing, and every change in the manifest is lost.
    let unknown_manager = "";
    let next_manifest = Manifest::new(Method::ManifestDiff, unknown_manager, inputs(pack, manifest));
    let auto_filled = auto_filled_settings(successor, link);
    let mut changes = next_manifest.helm_changes(reconstructed, &inputs(pack, successor), &auto_filled);
    doubt_unknown_chart_paths(alias, &mut changes);
    let names_another_resource =
        manifest.external_name().is_some_and(|id| Some(id) != successor.external_name());
    if names_another_resource {
        changes.certain.push(annotation_location(EXTERNAL_NAME));
    }
    changes
}

/// If the chart keeps the old kind, Helm patches the alias as usual, and only a newly added pause is lost. We keep the
/// alias paused, so that patch changes nothing, and there is no edit to pass on to the successor.
fn lost_pause(manifest: &Value, reconstructed: Option<&Manifest>, successor: &Value) -> HelmChanges {
    let pause = annotation_location(PAUSED);
    let had_pause = reconstructed.is_some_and(|deployed| deployed.has_field(&pause));
    let adds_pause = manifest.is_paused() && !had_pause;
    let certain = if adds_pause && !successor.is_paused() { vec![pause] } else { Vec::new() };
    HelmChanges { certain, possible: Vec::new() }
}

/// Moves each change at one of the alias's [`unknown_chart_paths`] from `certain` to `possible`.
fn doubt_unknown_chart_paths(alias: &Value, changes: &mut HelmChanges) {
    let Ok(Some(mark)) = Handover::on(alias) else { return };
    let is_unknown = |at: &mut Location| mark.unknown_chart_paths.contains(&at.to_string());
    changes.possible.extend(changes.certain.extract_if(.., is_unknown));
}

/// The values that a release changed and that never reached the successor: each changed from the manifest `before` to
/// `after`, is still the same in `deployed`, and differs on the successor. None means that `after` removed the field.
pub fn unapplied_values(
    pack: &Pack,
    before: &Value,
    after: &Value,
    deployed: &Value,
    successor: &Value,
) -> Vec<(Location, Option<Value>)> {
    let inputs_before = with_defaults(inputs(pack, before));
    let inputs_after = with_defaults(inputs(pack, after));
    let deployed_inputs = with_defaults(inputs(pack, deployed));
    let live_inputs = with_defaults(inputs(pack, successor));
    let mut unapplied = Vec::new();
    for at in leaf_locations(&[&inputs_before, &inputs_after]) {
        let new_value = at.get(&inputs_after);
        let has_changed = !is_equivalent(new_value, at.get(&inputs_before));
        let is_still_wanted = is_equivalent(new_value, at.get(&deployed_inputs));
        let has_arrived = is_equivalent(new_value, at.get(&live_inputs));
        if has_changed && is_still_wanted && !has_arrived {
            unapplied.push((at, new_value.cloned()));
        }
    }
    unapplied
}
