//! What hangs on a managed resource and has to follow it: its connection Secret and its Usages.

use serde_json::{Value, json};

use super::{Action, Step, World};
use crate::object::{Object, items, text};
use crate::rules::Kind;
use crate::write::Write;

pub const USAGE_CRDS: [&str; 3] = [
    "usages.apiextensions.crossplane.io",
    "usages.protection.crossplane.io",
    "clusterusages.protection.crossplane.io",
];

/// The connection Secret's namespace and name.
pub fn secret_reference(object: &Value) -> Option<(&str, &str)> {
    let reference = &object["spec"]["writeConnectionSecretToRef"];
    let filled = |key| reference[key].as_str().filter(|text: &&str| !text.is_empty());
    filled("namespace").zip(filled("name"))
}

/// The Secret's controller, unless that is the old object or a successor of it.
pub fn foreign_controller<'a>(world: &World<'a>) -> Option<&'a Value> {
    owners(world.secret?).iter().find(|owner| owner["controller"] == true && !is_party(world, owner))
}

/// Makes `controller` the Secret's controller. While `guardian` is an owner too, the Secret survives
/// the deletion of either.
pub fn give_secret(world: &World<'_>, controller: &Value, guardian: Option<&Value>) -> Option<Step> {
    let secret = world.secret.filter(|_| foreign_controller(world).is_none())?;
    let reference = |to: &Value| json!({"apiVersion": to["apiVersion"], "kind": to.kind(), "name": to.name(), "uid": to.uid()});
    let mut controlling = reference(controller);
    json_patch::merge(&mut controlling, &json!({"controller": true, "blockOwnerDeletion": true}));
    let others = owners(secret).iter().filter(|owner| !is_party(world, owner)).cloned();
    let wanted: Vec<_> = [controlling].into_iter().chain(guardian.map(reference)).chain(others).collect();
    let role = |owner: &Value| (owner["uid"].clone(), owner["controller"] == true);
    let settled = wanted.len() == owners(secret).len()
        && wanted.iter().all(|owner| owners(secret).iter().any(|present| role(present) == role(owner)));
    (!settled).then(|| {
        Step::Do(Action::MoveSecret, Write::patch(secret, json!({"metadata": {"ownerReferences": wanted}})))
    })
}

fn owners(secret: &Value) -> &[Value] {
    items(&secret["metadata"]["ownerReferences"])
}

/// By name, not UID, so that a reference to a successor of an earlier attempt is replaced.
fn is_party(world: &World<'_>, owner: &Value) -> bool {
    owner["name"] == world.old.name()
        && (is_kind(owner, world.succession.old) || is_kind(owner, world.succession.new))
}

fn is_kind(reference: &Value, kind: &Kind) -> bool {
    reference.kind() == kind.name && reference.group() == kind.group
}

/// The sides of a Usage, `of` and `by`, that name this object.
pub fn usage_names<'a>(
    usage: &'a Value,
    kind: &'a Kind,
    name: &'a str,
) -> impl Iterator<Item = &'static str> + 'a {
    ["of", "by"].into_iter().filter(move |side| {
        let named = &usage["spec"][side];
        is_kind(named, kind) && text(&named["resourceRef"]["name"]) == name
    })
}

pub fn retarget_usages(world: &World<'_>, from: &Kind, to: &Kind) -> Option<Step> {
    world.usages.iter().find_map(|usage| {
        let side = usage_names(usage, from, world.old.name()).next()?;
        let patch = json!({"spec": {side: {"apiVersion": to.api_version(), "kind": to.name}}});
        Some(Step::Do(Action::RetargetUsage, Write::patch(usage, patch)))
    })
}
