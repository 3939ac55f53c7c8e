//! The steps that return a live resource from its *successor* (the new-kind object) to the old object, after a failed
//! check or a provider downgrade. The successor is *retired* (made permanently observe-only), and then deleted. `mark`
//! is our annotation on the old object, which is a paused *alias* until the last step. `link` is our annotation on the
//! successor. A *source* is whatever keeps applying an object.

use serde_json::{Value, json};

use super::attachments::{give_secret, to_old};
use super::request::inputs;
use super::{
    Awaited, Handover, Link, LinkedSuccessor, Move, Phase, Rest, Step, World, checks, enter, forward,
    successor,
};
use crate::base::names::{HANDOVER, TOOL};
use crate::base::{
    EXTERNAL_NAME, FINALIZER, Location, Managed, Object, PAUSED, Versioned, Write, annotate,
    finalizers_without_provider,
};
use crate::findings::Finding;
use crate::findings::registry::{BEING_DELETED, LEFT_UNMANAGED};
use crate::rules::Succession;

/// The next step of the `rollback` command, from any phase.
pub fn roll_back(world: &World<'_>, mark: Option<&Handover>, linked: LinkedSuccessor<'_>) -> Step {
    if world.upgraded && world.old.is_deleting() && world.old.has_finalizer() {
        return Step::Blocked(vec![pending_deletion(world)]);
    }
    let Some(mark) = mark else {
        return clean_up(world, linked);
    };
    if world.upgraded {
        return Step::Wait(Awaited::Downgrade);
    }
    match mark.phase {
        Phase::Adopting => enter(world, Move::BeginRollback, mark, Phase::Undoing),
        // The successor is gone, and may have created the resource. The old object has no ID, so it would create
        // another if it got control back.
        Phase::Confirmed if linked.is_none() && !mark.had_id => {
            enter(world, Move::Release, mark, Phase::Released)
        }
        Phase::Confirmed => enter(world, Move::BeginRollback, mark, Phase::Retiring),
        Phase::Forwarding => roll_back_alias(world, mark, linked),
        // Do not delete a successor that a source applies: the source would create it again.
        Phase::Released => forward::released(world, mark, linked),
        Phase::Retiring => retire(world, mark, linked),
        Phase::Undoing => undo(world, mark, linked),
    }
}

/// The rollback step for an old object with no mark, which has control already. Removes what we have left behind.
fn clean_up(world: &World<'_>, linked: LinkedSuccessor<'_>) -> Step {
    if let Some((successor, link)) = linked
        && !link.active
    {
        // A run with outdated reads created this successor after the handover was undone.
        let co_owner = None;
        return give_secret(world, world.old, co_owner).unwrap_or_else(|| remove(successor, link));
    }
    disown(world)
}

/// The rollback step in the `Forwarding` phase. Forwarding has to finish first, so that both objects hold the same
/// values.
fn roll_back_alias(world: &World<'_>, mark: &Handover, linked: LinkedSuccessor<'_>) -> Step {
    let forwarding_step = forward::forwarding(world, mark, linked);
    if !matches!(forwarding_step, Step::Done(_)) {
        return forwarding_step;
    }
    let Some((successor, _)) = linked else { return forwarding_step };
    if let Some(step) = check_before_rollback(world, mark, successor) {
        return step;
    }
    enter(world, Move::BeginRollback, &mark.with_successor_uid(successor), Phase::Retiring)
}

/// The finding for an object of the new kind that `rollback` does not give back. `alias` is the old object of its name.
pub fn left_unmanaged(succession: Succession<'_>, object: &Value, alias: Option<&Value>) -> Option<Finding> {
    let is_given_back = alias
        .is_some_and(|alias| matches!(Handover::on(alias), Ok(Some(mark)) if mark.phase != Phase::Released));
    if object.is_observe_only() || object.is_deleting() || is_given_back {
        return None;
    }
    let old = &succession.old.name;
    let new = &succession.new.name;
    let noun = &succession.replace.noun;
    let message = format!("The old provider cannot run a {new}, so under it nothing manages this {noun}.");
    let is_our_successor = matches!(Link::on(object), Ok(Some(_)));
    let fix = if is_our_successor {
        format!(
            "Go back to `kind: {old}` in its source, under the same name, and apply that. `{TOOL} rollback` then gives \
             the {noun} back."
        )
    } else {
        format!(
            "Set `managementPolicies: [Observe]` on it. After the downgrade, apply a {old} with another name, a Secret of \
             its own, and the {noun}'s ID as its {EXTERNAL_NAME}."
        )
    };
    Some(LEFT_UNMANAGED.finding(Location::from_keys(&["kind"]), message, fix))
}

fn pending_deletion(world: &World<'_>) -> Finding {
    let message = format!(
        "It is being deleted, and the old provider would delete the {}.",
        world.succession.replace.noun
    );
    let fix = format!("Do not downgrade yet. {}", checks::recovery_advice(world));
    BEING_DELETED.finding(Location::from_keys(&["metadata", "deletionTimestamp"]), message, fix)
}

/// Checks that the alias's spec matches the live resource, because the old provider will act on that spec. Returns the
/// step that waits or blocks, or None if the rollback may begin.
fn check_before_rollback(world: &World<'_>, mark: &Handover, successor: &Value) -> Option<Step> {
    if is_creating(successor) {
        return Some(Step::Wait(Awaited::Provider));
    }
    let desired = match successor::desired(world, mark) {
        Ok(desired) => desired,
        Err(reasons) => return Some(Step::Blocked(reasons)),
    };
    let is_observed = !successor["status"]["atProvider"]["id"].is_null();
    if !is_observed {
        return None;
    }
    let differences = checks::differences(world, successor, &desired);
    if differences.is_empty() {
        return None;
    }
    // If the successor asks for the same values as the alias, the change is in progress or has ended since the last
    // observation. Waiting resolves that, unless the successor is paused.
    let successor_inputs = inputs(world.pack, successor);
    let is_under_way = differences
        .iter()
        .all(|difference| difference.path.get(&desired) == difference.path.get(&successor_inputs));
    if is_under_way && !successor.is_paused() && !world.overdue {
        Some(Step::Wait(Awaited::Provider))
    } else {
        Some(Step::Blocked(differences))
    }
}

/// Whether the provider may be creating the live resource, and has yet to record its ID.
fn is_creating(successor: &Value) -> bool {
    successor.has_unfinished_create() || (successor.external_name().is_none() && successor.was_reconciled())
}

/// Undoes a handover whose successor was deleted. The live resource may have been deleted too, so the old object stays
/// paused. Otherwise the old provider would create the resource again.
pub fn after_deletion(world: &World<'_>, mark: &Handover) -> Step {
    let reasons = vec![checks::successor_deleted(world)];
    enter(world, Move::Abandon(reasons), &Handover { user_paused: true, ..mark.clone() }, Phase::Undoing)
}

/// The `Retiring` phase: make the successor observe-only, then enter `Undoing`. If the successor created the resource,
/// the old object gets its ID.
pub fn retire(world: &World<'_>, mark: &Handover, linked: LinkedSuccessor<'_>) -> Step {
    let Some((successor, link)) = linked.filter(|(successor, _)| mark.refers_to(successor)) else {
        return after_deletion(world, mark);
    };
    // Let the provider end a deletion or a creation first. A creation ends with the ID that the old object needs.
    if link.active && (successor.is_deleting() || is_creating(successor)) {
        return Step::Wait(Awaited::Provider);
    }
    if !link.retired || !successor.is_observe_only() {
        return Step::Do(Move::Deactivate, successor::retire(successor, link));
    }
    let mut patch = mark.enter(Phase::Undoing);
    annotate(&mut patch, EXTERNAL_NAME, world.old.external_name().or(successor.external_name()));
    Step::Do(Move::UpdateAlias, Write::patch(world.old, patch))
}

/// The `Undoing` phase: move the Secrets and Usages back, delete the successor, then remove the mark and our pause.
pub fn undo(world: &World<'_>, mark: &Handover, linked: LinkedSuccessor<'_>) -> Step {
    // A successor that can still manage the resource has to be retired first.
    if let Some((successor, link)) = linked
        && (link.active || !successor.is_observe_only())
    {
        return enter(world, Move::UpdateAlias, &mark.with_successor_uid(successor), Phase::Retiring);
    }
    // With someone else's object under the successor's name, the Secret and the Usages may belong to that object.
    let is_name_taken = world.successor.is_some() && linked.is_none();
    if !is_name_taken && let Some(step) = to_old(world) {
        return step;
    }
    if let Some((successor, link)) = linked {
        return remove(successor, link);
    }
    unclaim(world, mark)
}

/// The last step of undoing: remove the mark and our pause, so that the old object manages the live resource again.
fn unclaim(world: &World<'_>, mark: &Handover) -> Step {
    let old = world.old;
    let mut finalizers = finalizers_without_provider(old);
    // An alias has lost the provider's finalizer. After a downgrade it needs that back, if it has a live resource.
    let needs_finalizer_back = old.external_name().is_some() && !world.upgraded && !old.is_deleting();
    if old.has_finalizer() || needs_finalizer_back {
        finalizers.push(FINALIZER.into());
    }
    // An object that is being deleted stays paused, or the old provider would delete its live resource.
    let stays_paused = mark.user_paused || old.is_deleting();
    let annotations = json!({HANDOVER: null, PAUSED: stays_paused.then_some("true")});
    Step::Do(
        Move::Unclaim,
        Write::patch(old, json!({"metadata": {"annotations": annotations, "finalizers": finalizers}})),
    )
}

/// The next step in deleting an observe-only successor. We remove its finalizer ourselves: the finalizer has no cleanup
/// to wait for, and the provider may not be running.
fn remove(successor: &Value, link: &Link) -> Step {
    // Our deletion protection refuses to delete a successor that is not retired.
    if !link.retired && !successor.is_deleting() {
        return Step::Do(Move::Deactivate, successor::retire(successor, link));
    }
    if !successor.is_deleting() {
        return Step::Do(Move::RemoveSuccessor, Write::Delete(successor.clone()));
    }
    if successor.has_finalizer() {
        let patch = json!({"metadata": {"finalizers": finalizers_without_provider(successor)}});
        return Step::Do(Move::RemoveSuccessor, Write::patch(successor, patch));
    }
    Step::Wait(Awaited::Provider)
}

/// Removes our `managedFields` entries from the old object and its Usages, so that no later apply conflicts with us.
fn disown(world: &World<'_>) -> Step {
    let mut objects = [world.old].into_iter().chain(world.usages);
    match objects.find_map(Write::give_up_field_ownership) {
        Some(write) => Step::Do(Move::Disown, write),
        None => Step::Done(Rest::Unclaimed),
    }
}
