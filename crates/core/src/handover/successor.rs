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

pub fn create(world: &World<'_>, desired: Value) -> Write {
    let id = world.old.external_name();
    // Pause a successor with no ID: there is nothing to observe, and the provider would only report errors.
    let object = observe_only(desired, id.is_none());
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
    let link = Link::on(successor).ok()??;
    let link = Link { asked: link.asked.wrapping_add(1), ..link };
    Some(Write::patch(successor, json!({"metadata": {"annotations": {PREDECESSOR: link.encode()}}})))
}

/// Pauses the successor and makes it permanently observe-only, so that it can be deleted safely.
pub fn retire(successor: &Value, earlier: &Link) -> Write {
    let mut patch = merge_patch(successor, &observe_only(successor.clone(), true));
    annotate(
        &mut patch,
        PREDECESSOR,
        Some(&Link { active: false, retired: true, ..earlier.clone() }.encode()),
    );
    Write::patch(successor, patch)
}

/// Forwards what has changed on the alias since `earlier`, the successor's stored link. None if nothing has. For an
/// observe-only successor the changes include the user's policies, so this write activates it.
pub fn update(
    world: &World<'_>,
    mark: &Handover,
    (successor, earlier): (&Value, &Link),
    desired: &Value,
) -> Option<Write> {
    let link = Link {
        alias_uid: world.old.uid().to_owned(),
        active: true,
        forwarded: with_digests(desired),
        turn: mark.turn,
        manifests: Manifest::all_on(world.pack, world.old),
        filled: filled_by_provider(world.old),
        copied: mark.copied.as_ref().map_or(0, |copied| copied.number),
        ..Link::default()
    };
    if link == *earlier {
        return None;
    }
    let mut patch = if !earlier.active {
        let mut patch = earlier.changes_to(desired);
        settings::carry(world, successor, desired, &mut patch);
        patch
    } else if earlier.is_current(world.old, mark) {
        edits(mark, earlier, desired)
    } else {
        // The alias was recreated, or a source has switched back to it. A recreated alias lacks the fields that others
        // had added, so forward no removals.
        let mut patch = without_removals(&earlier.changes_to(desired));
        if earlier.turn != mark.turn {
            reclaim(world, (successor, earlier), &link.manifests, &mut patch);
            undeclare(successor, &mut patch);
        } else if is_declared(successor) {
            // No source has switched. The successor only looks declared because it was applied from a backup.
            undeclare(successor, &mut patch);
        }
        patch
    };
    // Do not forward the removal of a carried setting, unless the alias now sets it in `initProvider`.
    if earlier.active {
        for name in settings::carried(world.succession, successor, earlier) {
            let at = Section::Desired.path().key(&name).anchor();
            let is_initial = Section::Initial.path().key(&name).anchor().get(desired).is_some();
            if at.get(&patch) == Some(&Value::Null) && !is_initial {
                at.remove(&mut patch);
            }
        }
    }
    annotate(&mut patch, PREDECESSOR, Some(&link.encode()));
    Some(Write::patch(successor, patch))
}

/// What has changed on the alias, apart from what was copied there from the successor.
fn edits(mark: &Handover, earlier: &Link, desired: &Value) -> Value {
    let mut agreed = earlier.clone();
    if let Some(copied) = mark.copied.as_ref().filter(|copied| copied.number != earlier.copied) {
        json_patch::merge(&mut agreed.forwarded, &copied.patch);
    }
    agreed.changes_to(desired)
}

/// Handles a source that switches back to the alias. The alias's other values may be older than the successor's last
/// edit, so they are not forwarded. Instead `patch` gets what the source's request would have done to the successor.
fn reclaim(world: &World<'_>, (successor, link): (&Value, &Link), manifests: &[Manifest], patch: &mut Value) {
    let live = inputs(world.pack, successor);
    let mut wanted = live.clone();
    if let Some(mut manifest) = manifests.last().cloned() {
        if manifest.method == Method::Replace {
            // A replace writes every field, but `managedFields` does not show unchanged ones. Use the whole object.
            manifest.inputs = inputs(world.pack, &without_handover_pause(world.old));
        }
        // Find the same tool's previous manifest, on the successor or in its link, to remove what the tool has dropped.
        let shown = Manifest::all_on(world.pack, successor).into_iter().filter(Manifest::shows_on_object);
        let earlier = shown.chain(link.manifests.clone()).find(|earlier| manifest.follows(earlier));
        manifest.apply(earlier.as_ref(), &mut wanted, &settings::unasked(successor, link));
        patch["spec"] = merge_patch(&live["spec"], &wanted["spec"]);
        annotate(patch, PAUSED, None);
        if wanted.is_paused() != live.is_paused() {
            patch["metadata"]["annotations"][PAUSED] = json!(wanted.annotation(PAUSED));
        }
    }
}
