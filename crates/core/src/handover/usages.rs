//! Moves Crossplane's Usages between an old object and its *successor*, the object of the new kind. A Usage is patched
//! to name the other kind, unless it is *declared* (a tool keeps applying it), because the next apply would revert the
//! patch. A declared Usage is left alone, and owns a copy of ours that protects the successor.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::declaration::is_declared;
use super::{Awaited, HandoverInput, Move, Step};
use crate::base::names::USAGE_COPY;
use crate::base::{Object, Versioned, Write, text};
use crate::rules::{Kind, Succession};

pub const USAGE_CRDS: [&str; 3] = [
    "usages.apiextensions.crossplane.io",
    "usages.protection.crossplane.io",
    "clusterusages.protection.crossplane.io",
];

/// Our annotation on a copy. `of` is the original Usage's name.
#[derive(Deserialize, Serialize)]
struct CopyMark {
    of: String,
}

impl Versioned for CopyMark {
    const NAME: &'static str = USAGE_COPY;
}

pub fn is_usage_copy(usage: &Value) -> bool {
    usage.annotation(USAGE_COPY).is_some()
}

/// Which of the Usage's two references, `of` and `by`, name the object with this kind and name.
fn references_naming<'a>(
    usage: &'a Value,
    kind: &'a Kind,
    name: &'a str,
) -> impl Iterator<Item = &'static str> + 'a {
    ["of", "by"].into_iter().filter(move |side| {
        let reference = &usage["spec"][side];
        kind.is_kind_of(reference) && text(&reference["resourceRef"]["name"]) == name
    })
}

/// Whether the Usage names the old object of that name, or its successor.
pub fn is_usage_of(usage: &Value, succession: Succession<'_>, name: &str) -> bool {
    [succession.old, succession.new].iter().any(|kind| references_naming(usage, kind, name).next().is_some())
}

/// Builds our copy of `usage`, which names the successor in place of the old object `name`. None unless the Usage is
/// declared, is not being deleted, and protects that old object.
pub fn usage_copy(usage: &Value, succession: Succession<'_>, name: &str) -> Option<Value> {
    if !is_declared(usage) || usage.is_deleting() {
        return None;
    }
    let protects_old_object = references_naming(usage, succession.old, name).any(|side| side == "of");
    if !protects_old_object {
        return None;
    }
    let new = succession.new;
    let mut copy = json!({"apiVersion": usage["apiVersion"], "kind": usage.kind()});
    // Without `by` and without the composite's labels, the copy lasts exactly as long as the original.
    let body = json!({
        "metadata": {
            "name": format!("{}-{}", usage.name(), new.name.to_lowercase()),
            "namespace": usage["metadata"]["namespace"],
            "annotations": {USAGE_COPY: CopyMark { of: usage.name().to_owned() }.encode()},
            "ownerReferences": [usage.as_owner()],
        },
        "spec": {
            "of": {"apiVersion": new.api_version(), "kind": new.name, "resourceRef": {"name": name}},
            "reason": format!("{} names its predecessor", usage.key()),
            "replayDeletion": usage["spec"]["replayDeletion"],
        },
    });
    // Merging leaves out the fields that are null, such as the namespace of a cluster-scoped Usage.
    json_patch::merge(&mut copy, &body);
    Some(copy)
}

/// The next step that retargets or copies a Usage for the successor. None once all are done.
pub fn move_to_successor(world: &HandoverInput<'_>) -> Option<Step> {
    let Succession { old, new, .. } = world.succession;
    world.usages.iter().find_map(|usage| {
        if is_declared(usage) { create_copy(world, usage) } else { retarget(world, usage, old, new) }
    })
}

/// The step that creates our copy of a declared Usage. None if the Usage needs no copy, or has one.
fn create_copy(world: &HandoverInput<'_>, usage: &Value) -> Option<Step> {
    let copy = usage_copy(usage, world.succession, world.old.name())?;
    let copy_exists = world.usages.iter().any(|other| other.key() == copy.key());
    if copy_exists { None } else { Some(Step::Do(Move::CopyUsage, Write::Create(copy))) }
}

/// The next step that retargets a Usage to the old object, or deletes a copy of ours. None once all are done.
pub fn move_to_old(world: &HandoverInput<'_>) -> Option<Step> {
    let Succession { old, new, .. } = world.succession;
    world.usages.iter().find_map(|usage| {
        if is_usage_copy(usage) { Some(delete_copy(usage)) } else { retarget(world, usage, new, old) }
    })
}

fn delete_copy(copy: &Value) -> Step {
    if copy.is_deleting() {
        // Until Crossplane removes its finalizer, the copy keeps the successor from being deleted.
        return Step::Wait(Awaited::Provider);
    }
    Step::Do(Move::RemoveUsageCopy, Write::Delete(copy.clone()))
}

/// The step that changes one of the Usage's references from the kind `from` to the kind `to`. None if no reference
/// names our object under `from`.
fn retarget(world: &HandoverInput<'_>, usage: &Value, from: &Kind, to: &Kind) -> Option<Step> {
    let side = references_naming(usage, from, world.old.name()).next()?;
    let patch = json!({"spec": {side: {"apiVersion": to.api_version(), "kind": to.name}}});
    Some(Step::Do(Move::RetargetUsage, Write::patch(usage, patch)))
}
