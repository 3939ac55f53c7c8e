//! Builds the *successor* (the new-kind object that takes over a live resource), and the writes that create, update and
//! retire it. The old object becomes a paused *alias*, whose edits are forwarded. `mark` is our annotation on the old
//! object, and `Link` ours on the successor. A *source* is whatever keeps applying (*declares*) an object. A *carried*
//! setting is one that only the successor has, because the provider would otherwise reset it.

use serde_json::{Map, Value, json};

use super::declaration::{is_declared, uncontrolled_owners, undeclare};
use super::digests::with_digests;
use super::manifest::Manifest;
use super::owners::{filled_by_provider, without_handover_pause};
use super::protection::{add_prune_exemptions, remove_prune_exemptions};
use super::request::inputs;
use super::{Handover, Link, World, checks, settings};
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
pub fn desired(world: &World<'_>, mark: &Handover) -> Result<Value, Vec<Finding>> {
    // Without status, the result depends on nothing but what the user declared.
    let mut declared = world.old.clone();
    Location::from_keys(&["status"]).remove(&mut declared);
    remove_prune_exemptions(&mut declared);
    let metadata = &declared["metadata"];
    let mut conversion = engine::convert(world.pack, &declared, &[]);
    if conversion.needs_decision() {
        conversion.findings.retain(Finding::is_error);
        return Err(conversion.findings);
    }
    let mut desired = json!({
        "metadata": {
            "labels": copyable_entries(&metadata["labels"]),
            "annotations": copyable_entries(&metadata["annotations"]),
            "ownerReferences": uncontrolled_owners(world.old),
        },
        "spec": conversion.object["spec"],
    });
    annotate(&mut desired, PAUSED, mark.user_paused.then_some("true"));
    if let Some(finding) = checks::successor_too_full(world, &desired) {
        return Err(vec![finding]);
    }
    Ok(desired)
}

/// The labels or annotations that the successor gets too.
fn copyable_entries(map: &Value) -> Map<String, Value> {
    let mut entries = map.as_object().cloned().unwrap_or_default();
    // A delivery tool prunes objects that have its tracking key and are not in its manifests. Pruning the successor
    // would delete the live resource.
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
pub fn create(world: &World<'_>, desired: Value) -> Write {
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

/// Increments a counter in our annotation, so that the provider observes now and not at its ten-minute poll. The write
/// makes the provider lose an observation that is in progress.
pub fn request_observation(successor: &Value) -> Option<Write> {
    let Ok(Some(mut link)) = Link::on(successor) else { return None };
    link.asked = link.asked.wrapping_add(1);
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

/// The write that forwards what has changed on the alias since `stored_link` was written. None if nothing has. For an
/// observe-only successor the changes include the user's policies, so this write activates it.
pub fn update(
    world: &World<'_>,
    mark: &Handover,
    (successor, stored_link): (&Value, &Link),
    desired: &Value,
) -> Option<Write> {
    let new_link = Link {
        alias_uid: world.old.uid().to_owned(),
        active: true,
        forwarded: with_digests(desired),
        turn: mark.turn,
        manifests: Manifest::all_on(world.pack, world.old),
        filled: filled_by_provider(world.old),
        copied: mark.copied.as_ref().map_or(0, |copied| copied.number),
        ..Link::default()
    };
    if new_link == *stored_link {
        return None;
    }
    let mut patch;
    if stored_link.active {
        patch = if stored_link.is_current(world.old, mark) {
            alias_edits(mark, stored_link, desired)
        } else {
            patch_after_return(world, (successor, stored_link), &new_link, desired)
        };
        keep_carried_settings(world, (successor, stored_link), desired, &mut patch);
    } else {
        patch = stored_link.changes_to(desired);
        settings::carry(world, successor, desired, &mut patch);
    }
    annotate(&mut patch, PREDECESSOR, Some(&new_link.encode()));
    Some(Write::patch(successor, patch))
}

/// The merge patch of what has changed on the alias, apart from the values that were copied back from the successor.
fn alias_edits(mark: &Handover, stored_link: &Link, desired: &Value) -> Value {
    let mut baseline = stored_link.clone();
    // If the link does not include the last copy yet, count the copied values as forwarded.
    if let Some(copied) = &mark.copied
        && copied.number != stored_link.copied
    {
        json_patch::merge(&mut baseline.forwarded, &copied.patch);
    }
    baseline.changes_to(desired)
}

/// The successor's merge patch after the alias was recreated, or a source has switched back to the alias.
fn patch_after_return(
    world: &World<'_>,
    (successor, stored_link): (&Value, &Link),
    new_link: &Link,
    desired: &Value,
) -> Value {
    // A recreated alias lacks the fields that others had added, so forward no removals.
    let mut patch = without_removals(&stored_link.changes_to(desired));
    let source_has_switched_back = stored_link.turn != new_link.turn;
    if source_has_switched_back {
        reclaim(world, (successor, stored_link), &new_link.manifests, &mut patch);
        undeclare(successor, &mut patch);
    } else if is_declared(successor) {
        // The successor only looks declared because it was applied from a backup.
        undeclare(successor, &mut patch);
    }
    patch
}

/// Takes the removal of any carried setting out of `patch`, unless the alias now has that setting in `initProvider`.
fn keep_carried_settings(
    world: &World<'_>,
    (successor, link): (&Value, &Link),
    desired: &Value,
    patch: &mut Value,
) {
    for name in settings::carried(world.succession, successor, link) {
        let at = Section::Desired.path().key(&name).fixed_prefix();
        let is_removed = at.get(patch) == Some(&Value::Null);
        let is_in_init_provider = Section::Initial.path().key(&name).fixed_prefix().get(desired).is_some();
        if is_removed && !is_in_init_provider {
            at.remove(patch);
        }
    }
}

/// Rewrites the spec and the pause in `patch` to what the returning source's request would have done to the successor.
/// The alias's other values may be older than the successor's last edit, so they are not forwarded. The returning
/// source's manifest is the last of `alias_manifests`.
fn reclaim(
    world: &World<'_>,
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
    let previous_manifest = Manifest::all_on(world.pack, successor)
        .into_iter()
        .filter(Manifest::shows_on_object)
        .chain(link.manifests.clone())
        .find(|candidate| manifest.has_same_manager(candidate));

    let live_inputs = inputs(world.pack, successor);
    let mut new_inputs = live_inputs.clone();
    manifest.apply(previous_manifest.as_ref(), &mut new_inputs, &settings::unasked(successor, link));

    patch["spec"] = merge_patch(&live_inputs["spec"], &new_inputs["spec"]);
    // Drop the pause that `patch` had, and set or remove the pause only if this request changes it.
    annotate(patch, PAUSED, None);
    if new_inputs.is_paused() != live_inputs.is_paused() {
        patch["metadata"]["annotations"][PAUSED] = json!(new_inputs.annotation(PAUSED));
    }
}
