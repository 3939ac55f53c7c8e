//! Moves a managed resource's connection Secrets and Usages between the old object and its *successor*, the object of
//! the new kind. A *store* is a Crossplane `StoreConfig`, through which connection details are published.

use serde_json::{Value, json};

use super::{HandoverInput, Move, Step, usages};
use crate::base::{Object, Owner, Write, non_empty_text, text};

/// A store's Secret has no owner reference, and is writable only by the UID in this label.
const STORE_OWNER_LABEL: &str = "secret.crossplane.io/owner-uid";

/// Which of the two objects own the connection Secret once the successor is its controller.
#[derive(Clone, Copy, PartialEq)]
pub enum SecretOwners {
    /// The Secret survives the deletion of either object.
    Both,
    SuccessorOnly,
}

/// The next step that moves a Secret or a Usage to the successor. None once all have moved.
pub fn move_attachments_to_successor(
    world: &HandoverInput<'_>,
    successor: &Value,
    owners: SecretOwners,
) -> Option<Step> {
    let co_owner = (owners == SecretOwners::Both).then_some(world.old);
    move_secrets_to(world, successor, co_owner)
        .or_else(|| move_published_secret(world, world.old, successor))
        .or_else(|| usages::move_to_successor(world))
}

/// The next step that moves a Secret or a Usage back to the old object. None once all have moved.
pub fn move_attachments_to_old(world: &HandoverInput<'_>) -> Option<Step> {
    if let Some(step) = move_secrets_to_old(world) {
        return Some(step);
    }
    if let Some(successor) = world.successor
        && let Some(step) = move_published_secret(world, successor, world.old)
    {
        return Some(step);
    }
    usages::move_to_old(world)
}

pub fn move_secrets_to_old(world: &HandoverInput<'_>) -> Option<Step> {
    let co_owner = None;
    move_secrets_to(world, world.old, co_owner)
}

/// The connection Secret's namespace and name.
pub fn secret_reference(object: &Value) -> Option<(&str, &str)> {
    let reference = &object["spec"]["writeConnectionSecretToRef"];
    non_empty_text(&reference["namespace"]).zip(non_empty_text(&reference["name"]))
}

/// The name of the `StoreConfig` that `publishConnectionDetailsTo` goes through.
pub fn store_name(object: &Value) -> Option<&str> {
    let target = object["spec"].get("publishConnectionDetailsTo")?;
    Some(non_empty_text(&target["configRef"]["name"]).unwrap_or("default"))
}

/// The namespace and name of the published Secret, if the store is this cluster.
pub fn published_reference<'a>(object: &'a Value, store: &'a Value) -> Option<(&'a str, &'a str)> {
    let config = &store["spec"];
    let is_this_cluster =
        ["", "Kubernetes"].contains(&text(&config["type"])) && config["kubernetes"].is_null();
    if !is_this_cluster {
        return None;
    }
    non_empty_text(&config["defaultScope"])
        .zip(non_empty_text(&object["spec"]["publishConnectionDetailsTo"]["name"]))
}

/// The Secret's controller, unless that is the old object or a successor of it.
pub fn foreign_controller<'a>(world: &HandoverInput<'a>) -> Option<Owner<'a>> {
    world.secret?.controller().filter(|owner| !is_old_or_successor(world, *owner))
}

/// Makes `controller` the controller of each Secret that either object owns. A Secret with no owner is left alone: a
/// spec can name any Secret, and the garbage collector would delete that Secret together with its new owner.
fn move_secrets_to(world: &HandoverInput<'_>, controller: &Value, co_owner: Option<&Value>) -> Option<Step> {
    let secrets = world.secret.into_iter().chain(world.earlier_secrets);
    secrets
        .filter(|secret| is_ours_to_move(world, secret))
        .find_map(|secret| change_owners(world, secret, controller, co_owner))
}

/// Whether one of the two objects owns the Secret, and nothing else controls it.
fn is_ours_to_move(world: &HandoverInput<'_>, secret: &Value) -> bool {
    secret.owners().into_iter().any(|owner| is_old_or_successor(world, owner))
        && secret.controller().is_none_or(|owner| is_old_or_successor(world, owner))
}

/// The step that makes `controller` and `co_owner` the Secret's owners, beside any unrelated owners that it has. None
/// if the Secret has exactly these owners already.
fn change_owners(
    world: &HandoverInput<'_>,
    secret: &Value,
    controller: &Value,
    co_owner: Option<&Value>,
) -> Option<Step> {
    let stored_owners = secret.owners();
    let mut wanted_owners =
        vec![Owner { controller: Some(true), block_owner_deletion: Some(true), ..controller.as_owner() }];
    if let Some(co_owner) = co_owner {
        wanted_owners.push(co_owner.as_owner());
    }
    wanted_owners.extend(stored_owners.iter().copied().filter(|owner| !is_old_or_successor(world, *owner)));

    let is_stored = |wanted: &Owner<'_>| {
        stored_owners
            .iter()
            .any(|stored| stored.uid == wanted.uid && stored.is_controller() == wanted.is_controller())
    };
    if wanted_owners.len() == stored_owners.len() && wanted_owners.iter().all(is_stored) {
        return None;
    }
    let patch = json!({"metadata": {"ownerReferences": wanted_owners}});
    Some(Step::Do(Move::GiveSecret, Write::patch(secret, patch)))
}

/// The step that gives a store's Secret to `to`. None if there is no such Secret, or if it does not belong to `from`.
fn move_published_secret(world: &HandoverInput<'_>, from: &Value, to: &Value) -> Option<Step> {
    let secret = world.published_secret?;
    if secret.label(STORE_OWNER_LABEL) != Some(from.uid()) {
        return None;
    }
    let patch = json!({"metadata": {"labels": {STORE_OWNER_LABEL: to.uid()}}});
    Some(Step::Do(Move::GiveSecret, Write::patch(secret, patch)))
}

/// Whether the owner is the old object or its successor. This compares by name and not by UID, so that a reference to
/// the successor of an earlier attempt also matches.
fn is_old_or_successor(world: &HandoverInput<'_>, owner: Owner<'_>) -> bool {
    owner.name == world.old.name() && world.succession.has_kind_of_owner(owner)
}
