//! Moves Crossplane's Usages between an old object and its *successor*, the object of the new kind. A Usage is patched
//! to name the other kind, unless it is *declared* (a tool keeps applying it), because the next apply would revert the
//! patch. A declared Usage is left alone, and owns a copy of ours that protects the successor.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::declaration::is_declared;
use super::{Awaited, Move, Step, World};
use crate::base::names::USAGE_COPY;
use crate::base::{Object, Versioned, Write, text};
use crate::rules::{Kind, Succession};

pub const USAGE_CRDS: [&str; 3] = [
    "usages.apiextensions.crossplane.io",
    "usages.protection.crossplane.io",
    "clusterusages.protection.crossplane.io",
];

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
fn sides<'a>(usage: &'a Value, kind: &'a Kind, name: &'a str) -> impl Iterator<Item = &'static str> + 'a {
    ["of", "by"].into_iter().filter(move |side| {
        let named = &usage["spec"][side];
        kind.is_kind_of(named) && text(&named["resourceRef"]["name"]) == name
    })
}

/// Whether the Usage names the old object of that name, or its successor.
pub fn is_usage_of(usage: &Value, succession: Succession<'_>, name: &str) -> bool {
    [succession.old, succession.new].iter().any(|kind| sides(usage, kind, name).next().is_some())
}

/// The copy that a Usage of the old object needs, if it needs one.
pub fn usage_copy(usage: &Value, succession: Succession<'_>, name: &str) -> Option<Value> {
    let protects_old = || sides(usage, succession.old, name).any(|side| side == "of");
    if !is_declared(usage) || usage.is_deleting() || !protects_old() {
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
    json_patch::merge(&mut copy, &body);
    Some(copy)
}

/// The next step that retargets or copies a Usage for the successor. None once all are done.
pub fn follow_successor(world: &World<'_>) -> Option<Step> {
    let Succession { old, new, .. } = world.succession;
    world.usages.iter().find_map(|usage| {
        if !is_declared(usage) {
            return retarget(world, usage, old, new);
        }
        let copy = usage_copy(usage, world.succession, world.old.name())?;
        let exists = world.usages.iter().any(|other| other.key() == copy.key());
        (!exists).then(|| Step::Do(Move::CopyUsage, Write::Create(copy)))
    })
}

/// The next step that retargets a Usage to the old object, or deletes a copy of ours. None once all are done.
pub fn follow_old(world: &World<'_>) -> Option<Step> {
    world.usages.iter().find_map(|usage| match (is_usage_copy(usage), usage.is_deleting()) {
        (false, _) => retarget(world, usage, world.succession.new, world.succession.old),
        (true, false) => Some(Step::Do(Move::RemoveUsageCopy, Write::Delete(usage.clone()))),
        // Until Crossplane removes its finalizer, the copy keeps the successor from being deleted.
        (true, true) => Some(Step::Wait(Awaited::Provider)),
    })
}

fn retarget(world: &World<'_>, usage: &Value, from: &Kind, to: &Kind) -> Option<Step> {
    let side = sides(usage, from, world.old.name()).next()?;
    let patch = json!({"spec": {side: {"apiVersion": to.api_version(), "kind": to.name}}});
    Some(Step::Do(Move::RetargetUsage, Write::patch(usage, patch)))
}
