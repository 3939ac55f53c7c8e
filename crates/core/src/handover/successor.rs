//! Builds the writes in the life of a *successor*, the new-kind object that takes over a live resource from an old
//! object. In order:
//!
//! 1. [`desired_state`] converts the old object to what the successor should be. The others get that as `desired`.
//! 2. [`create`] makes the successor, observe-only.
//! 3. [`activate`] lets it manage the resource.
//! 4. [`retire`] makes it observe-only again, if the move is undone.
//!
//! `mark` is our annotation on the old object. `Link` is ours on the successor, under the key `PREDECESSOR`.

use serde_json::{Map, Value, json};

use super::auto_filled::filled_by_provider;
use super::declaration::owners_without_controller_flag;
use super::digests::with_digests;
use super::manifest::Manifest;
use super::protection::{add_prune_exemptions, remove_prune_exemptions};
use super::{Handover, HandoverInput, Link, checks, settings};
use crate::base::names::{PREDECESSOR, PROTECTED};
use crate::base::{
    EXTERNAL_NAME, FINALIZER, Location, Managed, Object, PAUSED, Versioned, Write, annotate, is_tracking_key,
    merge_patch,
};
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

/// Lets the observe-only successor manage the live resource. The patch undoes [`observe_only`]: it goes from what
/// [`create`] recorded in the link to `desired`, which has the user's management policies and Secret.
pub fn activate(
    world: &HandoverInput<'_>,
    mark: &Handover,
    (successor, stored_link): (&Value, &Link),
    desired: &Value,
) -> Write {
    let mut patch = stored_link.changes_to(desired);
    // Add the live values that the spec lacks, and that the provider would otherwise reset.
    settings::add_carried_settings(world, successor, desired, &mut patch);
    annotate(&mut patch, PREDECESSOR, Some(&active_link(world, mark, desired).encode()));
    Write::patch(successor, patch)
}

/// The link of an active successor that has received `desired`.
pub fn active_link(world: &HandoverInput<'_>, mark: &Handover, desired: &Value) -> Link {
    Link {
        alias_uid: world.old.uid().to_owned(),
        active: true,
        forwarded: with_digests(desired),
        switch_backs: mark.switch_backs,
        manifests: Manifest::of_all_sources(world.pack, world.old),
        filled_by_old_provider: filled_by_provider(world.old),
        last_copy_number: mark.last_copy.as_ref().map_or(0, |copy| copy.number),
        ..Link::default()
    }
}

/// Pauses the successor and makes it permanently observe-only, so that it can be deleted safely.
pub fn retire(successor: &Value, stored_link: &Link) -> Write {
    let paused = true;
    let mut patch = merge_patch(successor, &observe_only(successor.clone(), paused));
    let new_link = Link { active: false, retired: true, ..stored_link.clone() };
    annotate(&mut patch, PREDECESSOR, Some(&new_link.encode()));
    Write::patch(successor, patch)
}
