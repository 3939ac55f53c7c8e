//! Giving control back to the old object: after a failed check, or after a downgrade.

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

pub fn roll_back(world: &World<'_>, mark: Option<&Handover>, linked: LinkedSuccessor<'_>) -> Step {
    if world.upgraded && world.old.is_deleting() && world.old.has_finalizer() {
        return Step::Blocked(vec![pending_deletion(world)]);
    }
    let begin = |mark: &Handover| enter(world, Move::BeginRollback, mark, Phase::Retiring);
    let Some(mark) = mark else {
        return match linked {
            // A stale run created this successor after the handover was undone.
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
        // The source of a declared successor would create it again.
        (Phase::Released, _) => forward::released(world, mark, linked),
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

/// The old provider would act on the alias's spec, so that has to describe the resource as it is now. None if it does.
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

/// The resource may have gone with the successor, so the old object stays paused: it would create it again.
pub fn after_deletion(world: &World<'_>, mark: &Handover) -> Step {
    let reasons = vec![checks::successor_deleted(world)];
    enter(world, Move::Abandon(reasons), &Handover { user_paused: true, ..mark.clone() }, Phase::Undoing)
}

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

pub fn undo(world: &World<'_>, mark: &Handover, linked: LinkedSuccessor<'_>) -> Step {
    let old = world.old;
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
    if old.has_finalizer() || (old.external_name().is_some() && !world.upgraded && !old.is_deleting()) {
        finalizers.push(FINALIZER.into());
    }
    // Unpaused, a pending deletion would be carried out by the next old provider that runs.
    let paused = mark.user_paused || old.is_deleting();
    let annotations = json!({HANDOVER: null, PAUSED: paused.then_some("true")});
    Step::Do(
        Move::Unclaim,
        Write::patch(old, json!({"metadata": {"annotations": annotations, "finalizers": finalizers}})),
    )
}

/// Only for an observe-only successor, whose finalizer guards nothing. The provider may not be there to remove it.
fn remove(successor: &Value, link: &Link) -> Step {
    // Only a retired successor gets past the deletion protection.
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

fn disown(world: &World<'_>) -> Step {
    let write = [world.old].into_iter().chain(world.usages).find_map(Write::give_up_field_ownership);
    write.map_or(Step::Done(Rest::Unclaimed), |write| Step::Do(Move::Disown, write))
}
