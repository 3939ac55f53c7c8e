//! The steps that return a live resource from its *successor* (the new-kind object) to the old object, after a failed
//! check or a provider downgrade. Each function returns the one next step. The order is:
//!
//! 1. [`rollback_step`], for the `rollback` command only: checks that going back is safe, and picks the phase to enter.
//! 2. [`retiring_step`]: *retires* the successor, which makes it observe-only for good.
//! 3. [`undoing_step`]: moves the Secrets and Usages back, deletes the successor, and unpauses the old object.
//!
//! The *mark* is our annotation on the old object, which is a paused *alias* until the last step. `link` is our
//! annotation on the successor, and `linked` is None unless the successor exists and has it. A *source* is a tool that
//! keeps applying an object. A *finding* is a problem for the user, with a fix.

use serde_json::{Value, json};

use super::attachments::{move_attachments_to_old, move_secrets_to_old};
use super::observation::unwanted_changes;
use super::request::inputs;
use super::{
    Awaited, Handover, HandoverInput, Link, LinkedSuccessor, Move, Phase, SettledState, Step, checks,
    forward, successor, write_mark,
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
pub fn rollback_step(
    world: &HandoverInput<'_>,
    mark: Option<&Handover>,
    linked: LinkedSuccessor<'_>,
) -> Step {
    // The upgraded provider ignores the old kind. The old one would finish this deletion, and delete the live resource.
    let is_deletion_stuck =
        world.is_provider_upgraded && world.old.is_deleting() && world.old.has_finalizer();
    if is_deletion_stuck {
        return Step::Blocked(vec![pending_deletion(world)]);
    }
    let Some(mark) = mark else {
        return remove_leftovers(world, linked);
    };
    if world.is_provider_upgraded {
        return Step::Wait(Awaited::Downgrade);
    }
    match mark.phase {
        // The successor is normally still observe-only. If it is not, `undoing_step` goes through `Retiring` first.
        Phase::Adopting => write_mark(world, Move::BeginRollback, mark, Phase::Undoing),
        // The successor is gone, and may have created the resource. The old object has no ID, so it would create
        // another if it got control back.
        Phase::Confirmed if linked.is_none() && !mark.had_id => {
            write_mark(world, Move::StopForwarding, mark, Phase::Released)
        }
        // The successor may be managing the resource already.
        Phase::Confirmed => write_mark(world, Move::BeginRollback, mark, Phase::Retiring),
        Phase::Forwarding => roll_back_alias(world, mark, linked),
        // The successor is gone, or a source applies it and would create it again. So nothing is rolled back.
        Phase::Released => forward::released_step(world, mark, linked),
        Phase::Retiring => retiring_step(world, mark, linked),
        Phase::Undoing => undoing_step(world, mark, linked),
    }
}

/// The rollback step for an old object with no mark, which has control already. Removes what we have left behind.
fn remove_leftovers(world: &HandoverInput<'_>, linked: LinkedSuccessor<'_>) -> Step {
    if let Some((successor, link)) = linked
        && !link.active
    {
        // A concurrent run, working from outdated reads, created this successor after the move was undone.
        return move_secrets_to_old(world).unwrap_or_else(|| delete_successor(successor, link));
    }
    give_up_field_ownership(world)
}

/// The rollback step while the alias's edits are forwarded to the successor. Pending edits are copied first, so that
/// both objects hold the same values.
fn roll_back_alias(world: &HandoverInput<'_>, mark: &Handover, linked: LinkedSuccessor<'_>) -> Step {
    match (forward::forwarding_step(world, mark, linked), linked) {
        (Step::Done(_), Some((successor, _))) => begin_rollback_if_safe(world, mark, successor),
        (forwarding_step, _) => forwarding_step,
    }
}

/// Enters `Retiring`, unless the alias's spec differs from the live resource: the old provider will act on that spec.
fn begin_rollback_if_safe(world: &HandoverInput<'_>, mark: &Handover, successor: &Value) -> Step {
    if is_creating(successor) {
        return Step::Wait(Awaited::Provider);
    }
    let alias_as_new_kind = match successor::desired_state(world, mark) {
        Ok(converted) => converted,
        Err(reasons) => return Step::Blocked(reasons),
    };
    let is_observed = !successor["status"]["atProvider"]["id"].is_null();
    let differences =
        if is_observed { unwanted_changes(world, successor, &alias_as_new_kind) } else { Vec::new() };
    if differences.is_empty() {
        write_mark(world, Move::BeginRollback, &mark.with_successor_uid(successor), Phase::Retiring)
    } else if may_provider_catch_up(world, successor, &alias_as_new_kind, &differences) {
        Step::Wait(Awaited::Provider)
    } else {
        Step::Blocked(differences)
    }
}

/// Whether waiting may end the `differences` between the alias and the live resource. If the successor's spec has the
/// alias's values, the provider is still applying them, or has done so since its last observation.
fn may_provider_catch_up(
    world: &HandoverInput<'_>,
    successor: &Value,
    alias_as_new_kind: &Value,
    differences: &[Finding],
) -> bool {
    let successor_inputs = inputs(world.pack, successor);
    let has_values_of_alias = differences
        .iter()
        .all(|difference| difference.path.get(alias_as_new_kind) == difference.path.get(&successor_inputs));
    has_values_of_alias && !successor.is_paused() && !world.observation_timed_out
}

fn pending_deletion(world: &HandoverInput<'_>) -> Finding {
    let message = format!(
        "It is being deleted, and the old provider would delete the {}.",
        world.succession.replace.noun
    );
    let fix = format!("Do not downgrade yet. {}", checks::recovery_advice(world));
    BEING_DELETED.finding(Location::from_keys(&["metadata", "deletionTimestamp"]), message, fix)
}

/// Whether the provider may be creating the live resource, and has yet to record its ID.
fn is_creating(successor: &Value) -> bool {
    successor.has_unfinished_create() || (successor.external_name().is_none() && successor.was_reconciled())
}

/// Undoes a handover whose successor was deleted. The live resource may have been deleted too, so the old object stays
/// paused. Otherwise the old provider would create the resource again.
pub fn undo_after_successor_deleted(world: &HandoverInput<'_>, mark: &Handover) -> Step {
    let reasons = vec![checks::successor_deleted(world)];
    write_mark(world, Move::Abandon(reasons), &Handover { user_paused: true, ..mark.clone() }, Phase::Undoing)
}

/// The `Retiring` phase: make the successor observe-only, then enter `Undoing`. If the successor created the resource,
/// the old object gets its ID.
pub fn retiring_step(world: &HandoverInput<'_>, mark: &Handover, linked: LinkedSuccessor<'_>) -> Step {
    // A successor with another UID than the mark's means that ours was deleted, and then created again.
    let Some((successor, link)) = linked.filter(|(successor, _)| mark.refers_to(successor)) else {
        return undo_after_successor_deleted(world, mark);
    };
    // Let the provider end a deletion or a creation first. A creation ends with the ID that the old object needs.
    if link.active && (successor.is_deleting() || is_creating(successor)) {
        return Step::Wait(Awaited::Provider);
    }
    let is_retired = link.retired && successor.is_observe_only();
    if !is_retired {
        return Step::Do(Move::Deactivate, successor::retire(successor, link));
    }
    let mut patch = mark.patch_for_phase(Phase::Undoing);
    annotate(&mut patch, EXTERNAL_NAME, world.old.external_name().or(successor.external_name()));
    Step::Do(Move::UpdateAlias, Write::patch(world.old, patch))
}

/// The `Undoing` phase: move the Secrets and Usages back, delete the successor, then remove the mark and our pause.
pub fn undoing_step(world: &HandoverInput<'_>, mark: &Handover, linked: LinkedSuccessor<'_>) -> Step {
    // A successor that can still manage the resource has to be retired first.
    if let Some((successor, link)) = linked
        && (link.active || !successor.is_observe_only())
    {
        return write_mark(world, Move::UpdateAlias, &mark.with_successor_uid(successor), Phase::Retiring);
    }
    // With someone else's object under the successor's name, the Secret and the Usages may belong to that object.
    let is_name_taken = world.successor.is_some() && linked.is_none();
    if !is_name_taken && let Some(step) = move_attachments_to_old(world) {
        return step;
    }
    if let Some((successor, link)) = linked {
        return delete_successor(successor, link);
    }
    restore_old_object(world, mark)
}

/// The last step of undoing: remove the mark and our pause, so that the old object manages the live resource again.
fn restore_old_object(world: &HandoverInput<'_>, mark: &Handover) -> Step {
    let old = world.old;
    let mut finalizers = finalizers_without_provider(old);
    // An alias has lost the provider's finalizer. After a downgrade it needs that back, if it has a live resource.
    let needs_finalizer_back =
        old.external_name().is_some() && !world.is_provider_upgraded && !old.is_deleting();
    if old.has_finalizer() || needs_finalizer_back {
        finalizers.push(FINALIZER.into());
    }
    // An object that is being deleted stays paused, or the old provider would delete its live resource.
    let stays_paused = mark.user_paused || old.is_deleting();
    let annotations = json!({HANDOVER: null, PAUSED: stays_paused.then_some("true")});
    Step::Do(
        Move::RestoreOldObject,
        Write::patch(old, json!({"metadata": {"annotations": annotations, "finalizers": finalizers}})),
    )
}

/// The next step in deleting an observe-only successor. We remove its finalizer ourselves: the finalizer has no cleanup
/// to wait for, and the provider may not be running.
fn delete_successor(successor: &Value, link: &Link) -> Step {
    // Our admission policy refuses the deletion of a successor that is not retired.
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
fn give_up_field_ownership(world: &HandoverInput<'_>) -> Step {
    let mut objects = [world.old].into_iter().chain(world.usages);
    match objects.find_map(Write::give_up_field_ownership) {
        Some(write) => Step::Do(Move::GiveUpFieldOwnership, write),
        None => Step::Done(SettledState::NotHandedOver),
    }
}

/// The finding for a new-kind object whose live resource nothing would manage after a downgrade, because `rollback` has
/// no old object to return it to. `alias` is the old object of the same name, if there is one.
pub fn left_unmanaged_finding(
    succession: Succession<'_>,
    object: &Value,
    alias: Option<&Value>,
) -> Option<Finding> {
    // A released alias forwards nothing, and is not rolled back.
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
