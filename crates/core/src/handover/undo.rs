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
    let begin = |mark: &Handover| enter(world, Move::BeginRollback, mark, Phase::Retiring);
    let Some(mark) = mark else {
        return match linked {
            // A run with outdated reads created this successor after the handover was undone.
            Some((successor, link)) if !link.active => {
                give_secret(world, world.old, None).unwrap_or_else(|| remove(successor, link))
            }
            _ => disown(world),
        };
    };
    match (mark.phase, linked) {
        _ if world.upgraded => Step::Wait(Awaited::Downgrade),
        (Phase::Retiring, _) => retire(world, mark, linked),
        (Phase::Undoing, _) => undo(world, mark, linked),
        // Do not delete a successor that a source applies: the source would create it again.
        (Phase::Released, _) => forward::released(world, mark, linked),
        // Finish forwarding first, so that both objects hold the same values.
        (Phase::Forwarding, _) => match (forward::forwarding(world, mark, linked), linked) {
            (Step::Done(_), Some((successor, _))) => check_before_rollback(world, mark, successor)
                .unwrap_or_else(|| begin(&mark.with_successor_uid(successor))),
            (step, _) => step,
        },
        (Phase::Confirmed, None) if !mark.had_id => enter(world, Move::Release, mark, Phase::Released),
        (Phase::Confirmed, _) => begin(mark),
        (Phase::Adopting, _) => enter(world, Move::BeginRollback, mark, Phase::Undoing),
    }
}

/// The finding for an object of the new kind that `rollback` does not give back. `alias` is the old object of its name.
pub fn left_unmanaged(succession: Succession<'_>, object: &Value, alias: Option<&Value>) -> Option<Finding> {
    let mark = alias.and_then(|alias| Handover::on(alias).ok()?);
    if object.is_observe_only()
        || object.is_deleting()
        || mark.is_some_and(|mark| mark.phase != Phase::Released)
    {
        return None;
    }
    let (old, new, noun) = (&succession.old.name, &succession.new.name, &succession.replace.noun);
    let message = format!("The old provider cannot run a {new}, so under it nothing manages this {noun}.");
    let fix = if Link::on(object).is_ok_and(|link| link.is_some()) {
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

/// The old provider will act on the alias's spec, so the spec has to match the live resource. None if it does, and
/// otherwise the step that waits or blocks.
fn check_before_rollback(world: &World<'_>, mark: &Handover, successor: &Value) -> Option<Step> {
    if is_creating(successor) {
        return Some(Step::Wait(Awaited::Provider));
    }
    let desired = match successor::desired(world, mark) {
        Ok(desired) => desired,
        Err(reasons) => return Some(Step::Blocked(reasons)),
    };
    let is_observed = !successor["status"]["atProvider"]["id"].is_null();
    let reasons = if is_observed { checks::differences(world, successor, &desired) } else { Vec::new() };
    // If the successor asks for the same value, the change is in progress or has ended since the last observation.
    let asked = inputs(world.pack, successor);
    let is_under_way = reasons.iter().all(|reason| reason.path.get(&desired) == reason.path.get(&asked));
    if reasons.is_empty() {
        None
    } else if is_under_way && !successor.is_paused() && !world.overdue {
        Some(Step::Wait(Awaited::Provider))
    } else {
        Some(Step::Blocked(reasons))
    }
}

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
    let old = world.old;
    // A successor that can still manage the resource has to be retired first.
    if let Some((successor, _)) =
        linked.filter(|(successor, link)| link.active || !successor.is_observe_only())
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
    let mut finalizers = finalizers_without_provider(old);
    // Keep the provider's finalizer, or restore it after a downgrade if the object has a live resource.
    if old.has_finalizer() || (old.external_name().is_some() && !world.upgraded && !old.is_deleting()) {
        finalizers.push(FINALIZER.into());
    }
    // An object that is being deleted stays paused, or the old provider would delete its live resource.
    let paused = mark.user_paused || old.is_deleting();
    let annotations = json!({HANDOVER: null, PAUSED: paused.then_some("true")});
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
    let write = match (successor.is_deleting(), successor.has_finalizer()) {
        (false, _) => Write::Delete(successor.clone()),
        (true, true) => Write::patch(
            successor,
            json!({"metadata": {"finalizers": finalizers_without_provider(successor)}}),
        ),
        (true, false) => return Step::Wait(Awaited::Provider),
    };
    Step::Do(Move::RemoveSuccessor, write)
}

/// Removes our `managedFields` entries from the old object and its Usages, so that no later apply conflicts with us.
fn disown(world: &World<'_>) -> Step {
    let write = [world.old].into_iter().chain(world.usages).find_map(Write::give_up_field_ownership);
    write.map_or(Step::Done(Rest::Unclaimed), |write| Step::Do(Move::Disown, write))
}
