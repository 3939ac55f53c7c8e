//! Builds the writes to the *successor*, the new-kind object that takes over a live resource from an old object. In
//! order:
//!
//! 1. [`desired_state`] converts the old object to what the successor should be.
//! 2. [`create`] makes the successor, observe-only.
//! 3. [`activate_or_forward`] lets it manage the resource. The old object becomes a paused *alias*, and each later call
//!    forwards the alias's edits.
//! 4. [`retire`] makes it observe-only again, if the move is undone.
//!
//! `mark` is our annotation on the old object. `Link` is ours on the successor, and records what was last forwarded. A
//! *source* is a tool that keeps applying (*declares*) an object. A *carried* setting is a live value that we wrote
//! into the successor's spec alone, because the provider would otherwise reset it.

use serde_json::{Map, Value, json};

use super::declaration::{erase_source_traces, is_declared, owners_without_controller_flag};
use super::digests::with_digests;
use super::manifest::Manifest;
use super::owners::{filled_by_provider, without_handover_pause};
use super::protection::{add_prune_exemptions, remove_prune_exemptions};
use super::request::inputs;
use super::{Handover, HandoverInput, Link, checks, settings};
use crate::base::names::{PREDECESSOR, PROTECTED};
use crate::base::{
    EXTERNAL_NAME, FINALIZER, Location, Managed, Method, Object, PAUSED, Versioned, Write, annotate,
    is_tracking_key, merge_patch, without_removals,
};
use crate::change::Section;
use crate::engine;
use crate::findings::Finding;

/// Prefixes of the labels and annotations that are the state of the old object itself.
const UNCOPIED_PREFIXES: [&str; 6] = [
    "crossplane.io/external-",
    "crossplane.io/in-use",
    "upjet.crossplane.io/provider-meta",
    "usage.crossplane.io/",
    PAUSED,
    "linode-migrate/",
];

/// The labels, annotations, owners and converted spec that the successor should get from the old object.
pub fn desired_state(world: &HandoverInput<'_>, mark: &Handover) -> Result<Value, Vec<Finding>> {
    // Without status, the result depends on nothing but what the user declared.
    let mut as_user_wrote = world.old.clone();
    Location::from_keys(&["status"]).remove(&mut as_user_wrote);
    remove_prune_exemptions(&mut as_user_wrote);
    let metadata = &as_user_wrote["metadata"];
    let mut conversion = engine::convert(world.pack, &as_user_wrote, &[]);
    if conversion.needs_decision() {
        conversion.findings.retain(Finding::is_error);
        return Err(conversion.findings);
    }
    let mut desired = json!({
        "metadata": {
            "labels": copyable_entries(&metadata["labels"]),
            "annotations": copyable_entries(&metadata["annotations"]),
            "ownerReferences": owners_without_controller_flag(world.old),
        },
        "spec": conversion.object["spec"],
    });
    // We always pause the old object, so only the mark says whether the user wants a pause.
    annotate(&mut desired, PAUSED, mark.user_paused.then_some("true"));
    if let Some(finding) = checks::check_successor_annotation_size(world, &desired) {
        return Err(vec![finding]);
    }
    Ok(desired)
}

/// The labels or annotations that the successor gets too.
fn copyable_entries(map: &Value) -> Map<String, Value> {
    let mut entries = map.as_object().cloned().unwrap_or_default();
    // Argo CD, Flux and others prune an object that has their tracking label or annotation and is not in their
    // manifests. Pruning the successor would delete the live resource.
    entries.retain(|key, _| {
        !is_tracking_key(key) && !UNCOPIED_PREFIXES.iter().any(|prefix| key.starts_with(prefix))
    });
    entries
}

/// Makes the object observe-only: the provider then creates, changes and deletes nothing, and writes no Secret.
/// Also sets or removes the pause annotation.
pub(super) fn observe_only(mut object: Value, paused: bool) -> Value {
    let spec = json!({
        "managementPolicies": ["Observe"],
        "deletionPolicy": "Orphan",
        "writeConnectionSecretToRef": null,
        "publishConnectionDetailsTo": null,
    });
    json_patch::merge(&mut object, &json!({"spec": spec}));
    annotate(&mut object, PAUSED, paused.then_some("true"));
    object
}

/// The write that creates the successor, observe-only and with the old object's name and ID.
pub fn create(world: &HandoverInput<'_>, desired: Value) -> Write {
    let id = world.old.external_name();
    // Pause a successor with no ID: there is nothing to observe, and the provider would only report errors.
    let paused = id.is_none();
    let object = observe_only(desired, paused);
    let new = world.succession.new;
    let mut successor =
        json!({"apiVersion": new.api_version(), "kind": new.name, "metadata": {"name": world.old.name()}});
    json_patch::merge(&mut successor, &object);
    annotate(&mut successor, EXTERNAL_NAME, id);
    let link =
        Link { alias_uid: world.old.uid().to_owned(), forwarded: with_digests(&object), ..Link::default() };
    annotate(&mut successor, PREDECESSOR, Some(&link.encode()));
    if world.old.annotation(PROTECTED).is_some() {
        add_prune_exemptions(&mut successor);
    }
    if id.is_some() {
        // If the provider has to add its finalizer, it loses its first observation and waits for its next poll.
        successor["metadata"]["finalizers"] = json!([FINALIZER]);
    }
    Write::Create(successor)
}

/// Increments a counter in our annotation, because any change makes the provider observe now and not at its ten-minute
/// poll. If an observation is in progress, this write makes the provider lose its result.
pub fn request_observation(successor: &Value) -> Option<Write> {
    let Ok(Some(mut link)) = Link::on(successor) else { return None };
    link.observation_requests = link.observation_requests.wrapping_add(1);
    Some(Write::patch(successor, json!({"metadata": {"annotations": {PREDECESSOR: link.encode()}}})))
}

/// Pauses the successor and makes it permanently observe-only, so that it can be deleted safely.
pub fn retire(successor: &Value, stored_link: &Link) -> Write {
    let paused = true;
    let mut patch = merge_patch(successor, &observe_only(successor.clone(), paused));
    let new_link = Link { active: false, retired: true, ..stored_link.clone() };
    annotate(&mut patch, PREDECESSOR, Some(&new_link.encode()));
    Write::patch(successor, patch)
}

/// The write that forwards what has changed on the alias since `stored_link` was written. None if nothing has. An
/// observe-only successor was created without the user's management policies and Secret, so these count as changes, and
/// the first write activates it.
pub fn activate_or_forward(
    world: &HandoverInput<'_>,
    mark: &Handover,
    (successor, stored_link): (&Value, &Link),
    desired: &Value,
) -> Option<Write> {
    let new_link = Link {
        alias_uid: world.old.uid().to_owned(),
        active: true,
        forwarded: with_digests(desired),
        turn: mark.turn,
        manifests: Manifest::of_all_sources(world.pack, world.old),
        filled_by_old_provider: filled_by_provider(world.old),
        last_copy_number: mark.copied.as_ref().map_or(0, |copied| copied.number),
        ..Link::default()
    };
    if new_link == *stored_link {
        return None;
    }
    let mut patch = if stored_link.active {
        let mut edits = if stored_link.is_up_to_date_with(world.old, mark) {
            alias_edits(mark, stored_link, desired)
        } else {
            patch_after_alias_returns(world, (successor, stored_link), &new_link, desired)
        };
        keep_carried_settings(world, (successor, stored_link), desired, &mut edits);
        edits
    } else {
        let mut activation = stored_link.changes_to(desired);
        settings::add_carried_settings(world, successor, desired, &mut activation);
        activation
    };
    annotate(&mut patch, PREDECESSOR, Some(&new_link.encode()));
    Some(Write::patch(successor, patch))
}

/// The merge patch of the user's edits to the alias. We also write to the alias ourselves, to copy direct edits of the
/// successor to it. Those values (`mark.copied`) must not be sent back.
fn alias_edits(mark: &Handover, stored_link: &Link, desired: &Value) -> Value {
    let mut baseline = stored_link.clone();
    // If `forwarded` does not include our last copy yet, add it, so that it does not show as a change.
    if let Some(copied) = &mark.copied
        && copied.number != stored_link.last_copy_number
    {
        json_patch::merge(&mut baseline.forwarded, &copied.patch);
    }
    baseline.changes_to(desired)
}

/// The successor's merge patch after the alias was recreated, or after a source that applied the successor has switched
/// back to the old kind. It also erases the signs that a source applies the successor, so that forwarding goes on.
fn patch_after_alias_returns(
    world: &HandoverInput<'_>,
    (successor, stored_link): (&Value, &Link),
    new_link: &Link,
    desired: &Value,
) -> Value {
    // A recreated alias lacks the fields that others had added, so forward no removals.
    let mut patch = without_removals(&stored_link.changes_to(desired));
    let source_has_switched_back = stored_link.turn != new_link.turn;
    if source_has_switched_back {
        replay_source_request(world, (successor, stored_link), &new_link.manifests, &mut patch);
        erase_source_traces(successor, &mut patch);
    } else if is_declared(successor) {
        // The successor only looks declared because it was applied from a backup.
        erase_source_traces(successor, &mut patch);
    }
    patch
}

/// Takes the removal of any carried setting out of `patch`, unless the alias now has that setting in `initProvider`.
fn keep_carried_settings(
    world: &HandoverInput<'_>,
    (successor, link): (&Value, &Link),
    desired: &Value,
    patch: &mut Value,
) {
    for name in settings::carried_settings(world.succession, successor, link) {
        let at = Section::ForProvider.path().key(&name).location_before_list();
        let is_removed = at.get(patch) == Some(&Value::Null);
        let is_in_init_provider =
            Section::InitProvider.path().key(&name).location_before_list().get(desired).is_some();
        if is_removed && !is_in_init_provider {
            at.remove(patch);
        }
    }
}

/// For a source that has switched back to the alias: replaces the spec and the pause in `patch` with what that source's
/// request would have done, had it gone to the successor. The alias's other values may be older than the successor's
/// last edit, so they are not forwarded. The source's manifest is the newest, and so the last, of `alias_manifests`.
///
/// An object's `inputs` are its spec and its pause annotation, converted to the new kind.
fn replay_source_request(
    world: &HandoverInput<'_>,
    (successor, link): (&Value, &Link),
    alias_manifests: &[Manifest],
    patch: &mut Value,
) {
    let Some(mut manifest) = alias_manifests.last().cloned() else { return };
    if manifest.method == Method::Replace {
        // A replace writes every field, but `managedFields` does not show unchanged ones. Use the whole object.
        manifest.inputs = inputs(world.pack, &without_handover_pause(world.old));
    }
    // Find the same tool's previous manifest, on the successor or in its link, to remove what the tool has dropped.
    let previous_manifest = Manifest::of_all_sources(world.pack, successor)
        .into_iter()
        .filter(Manifest::is_readable_from_object)
        .chain(link.manifests.clone())
        .find(|candidate| manifest.has_same_manager(candidate));

    let live_inputs = inputs(world.pack, successor);
    let mut new_inputs = live_inputs.clone();
    manifest.apply(
        previous_manifest.as_ref(),
        &mut new_inputs,
        &settings::auto_filled_settings(successor, link),
    );

    patch["spec"] = merge_patch(&live_inputs["spec"], &new_inputs["spec"]);
    // Take the pause out of `patch`. Put it back (as null, to unpause) only if this request changes it.
    annotate(patch, PAUSED, None);
    if new_inputs.is_paused() != live_inputs.is_paused() {
        patch["metadata"]["annotations"][PAUSED] = json!(new_inputs.annotation(PAUSED));
    }
}
