//! Moves a managed resource's connection Secrets and Usages between the old object and its *successor*, the object of
//! the new kind. A *store* is a Crossplane `StoreConfig`, through which connection details are published.

use serde_json::{Value, json};

use super::{Move, Step, World, usages};
use crate::base::{Object, Owner, Write, filled, text};

/// A store's Secret has no owner reference, and is writable only by the UID in this label.
const STORE_OWNER_LABEL: &str = "secret.crossplane.io/owner-uid";

/// The next step that moves a Secret or a Usage to the successor. None once all have moved. `co_owner` stays an owner
/// of the Secret, so that the Secret survives the deletion of either object.
pub fn to_successor(world: &World<'_>, successor: &Value, co_owner: Option<&Value>) -> Option<Step> {
    give_secret(world, successor, co_owner)
        .or_else(|| give_published(world, world.old, successor))
        .or_else(|| usages::follow_successor(world))
}

pub fn to_old(world: &World<'_>) -> Option<Step> {
    give_secret(world, world.old, None)
        .or_else(|| give_published(world, world.successor?, world.old))
        .or_else(|| usages::follow_old(world))
}

/// The connection Secret's namespace and name.
pub fn secret_reference(object: &Value) -> Option<(&str, &str)> {
    let reference = &object["spec"]["writeConnectionSecretToRef"];
    filled(&reference["namespace"]).zip(filled(&reference["name"]))
}

/// The name of the `StoreConfig` that `publishConnectionDetailsTo` goes through.
pub fn store_name(object: &Value) -> Option<&str> {
    let target = object["spec"].get("publishConnectionDetailsTo")?;
    Some(filled(&target["configRef"]["name"]).unwrap_or("default"))
}

/// The namespace and name of the published Secret, if the store is this cluster.
pub fn published_reference<'a>(object: &'a Value, store: &'a Value) -> Option<(&'a str, &'a str)> {
    let config = &store["spec"];
    let is_this_cluster =
        ["", "Kubernetes"].contains(&text(&config["type"])) && config["kubernetes"].is_null();
    if !is_this_cluster {
        return None;
    }
    filled(&config["defaultScope"]).zip(filled(&object["spec"]["publishConnectionDetailsTo"]["name"]))
}

/// The Secret's controller, unless that is the old object or a successor of it.
pub fn foreign_controller<'a>(world: &World<'a>) -> Option<Owner<'a>> {
    world.secret?.controller().filter(|owner| !is_old_or_successor(world, *owner))
}

/// Makes `controller` the controller of each Secret that either object owns. A Secret with no owner is left alone: a
/// spec can name any Secret, and the garbage collector would delete that Secret together with its new owner.
pub fn give_secret(world: &World<'_>, controller: &Value, co_owner: Option<&Value>) -> Option<Step> {
    let is_ours = |secret: &&Value| {
        secret.owners().into_iter().any(|owner| is_old_or_successor(world, owner))
            && secret.controller().is_none_or(|owner| is_old_or_successor(world, owner))
    };
    let mut secrets = world.secret.into_iter().chain(world.earlier_secrets).filter(is_ours);
    secrets.find_map(|secret| change_owners(world, secret, controller, co_owner))
}

fn change_owners(
    world: &World<'_>,
    secret: &Value,
    controller: &Value,
    co_owner: Option<&Value>,
) -> Option<Step> {
    let controlling =
        Owner { controller: Some(true), block_owner_deletion: Some(true), ..controller.as_owner() };
    let present = secret.owners();
    let others = present.iter().copied().filter(|owner| !is_old_or_successor(world, *owner));
    let wanted: Vec<_> =
        [controlling].into_iter().chain(co_owner.map(Object::as_owner)).chain(others).collect();
    let is_present = |owner: &Owner<'_>| {
        present.iter().any(|other| other.uid == owner.uid && other.is_controller() == owner.is_controller())
    };
    let is_settled = wanted.len() == present.len() && wanted.iter().all(is_present);
    (!is_settled).then(|| {
        Step::Do(Move::GiveSecret, Write::patch(secret, json!({"metadata": {"ownerReferences": wanted}})))
    })
}

fn give_published(world: &World<'_>, from: &Value, to: &Value) -> Option<Step> {
    let secret = world.published.filter(|secret| secret.label(STORE_OWNER_LABEL) == Some(from.uid()))?;
    let patch = json!({"metadata": {"labels": {STORE_OWNER_LABEL: to.uid()}}});
    Some(Step::Do(Move::GiveSecret, Write::patch(secret, patch)))
}

/// Compares by name and not by UID, so that a reference to the successor of an earlier attempt also matches.
fn is_old_or_successor(world: &World<'_>, owner: Owner<'_>) -> bool {
    owner.name == world.old.name() && world.succession.has_kind_of_owner(owner)
}
