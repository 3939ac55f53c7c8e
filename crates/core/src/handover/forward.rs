//! The life of an alias after the handover.

use serde_json::{Value, json};

use super::attachments::to_successor;
use super::copy_back::{copy_back, forget_pause};
use super::declaration::{force_next_apply, give_up_control, is_declared};
use super::{Handover, Link, Move, Ours, Phase, Rest, Step, World, checks, enter, successor};
use crate::base::{EXTERNAL_NAME, Managed, Object, Write};

pub fn forwarding(world: &World<'_>, mark: &Handover, ours: Ours<'_>) -> Step {
    if let Some(step) = upkeep(world, mark, ours) {
        return step;
    }
    let is_ours_to_steer = |(successor, link): &(&Value, &Link)| {
        let has_returned = !link.is_current(world.old, mark);
        link.active && !successor.is_deleting() && (has_returned || !is_declared(successor))
    };
    let Some((successor, link)) = ours.filter(is_ours_to_steer) else {
        let mut patch = mark.enter(Phase::Released);
        // Both make it show when the source comes back.
        force_next_apply(world.old, &mut patch);
        give_up_control(world.old, &mut patch);
        return Step::Do(Move::Release, Write::patch(world.old, patch));
    };
    if world.old.external_name() != successor.external_name() {
        return Step::Blocked(vec![checks::id_differs(world, successor)]);
    }
    // The garbage collector edits an object that is being deleted, and that is no edit to pass on.
    if world.old.is_deleting() {
        return Step::Done(Rest::Forwarding);
    }
    let desired = match successor::desired(world, mark) {
        Ok(desired) => desired,
        Err(reasons) => return Step::Blocked(reasons),
    };
    if let Some(write) = successor::update(world, mark, (successor, link), &desired) {
        return Step::Do(if is_declared(successor) { Move::Reclaim } else { Move::Forward }, write);
    }
    copy_back(world, mark, (successor, link), &desired)
        .map(|write| Step::Do(Move::CopyBack, write))
        .or_else(|| disown(world))
        .or_else(|| forget_pause(world.old, mark).map(|write| Step::Do(Move::Disown, write)))
        .unwrap_or(Step::Done(Rest::Forwarding))
}

pub fn released(world: &World<'_>, mark: &Handover, ours: Ours<'_>) -> Step {
    upkeep(world, mark, ours).or_else(|| disown(world)).unwrap_or(Step::Done(Rest::Released))
}

/// What has to hold for any alias: after a downgrade, one that is unpaused or lacks the ID would act on its own.
fn upkeep(world: &World<'_>, mark: &Handover, ours: Ours<'_>) -> Option<Step> {
    if !world.old.is_paused() {
        return Some(enter(
            world,
            Move::UpdateAlias,
            &Handover { user_paused: false, ..mark.clone() },
            mark.phase,
        ));
    }
    // A successor that is still observe-only is not the one that took over: a slow run created it afterwards.
    let is_stray = ours.is_some_and(|(_, link)| !link.active);
    let successor = world.successor.filter(|successor| !successor.is_deleting() && !is_stray)?;
    match (world.old.external_name(), successor.external_name()) {
        (None, Some(id)) => {
            let patch = json!({"metadata": {"annotations": {EXTERNAL_NAME: id}}});
            Some(Step::Do(Move::UpdateAlias, Write::patch(world.old, patch)))
        }
        (own, successors) if own == successors => to_successor(world, successor, None),
        _ => None,
    }
}

fn disown(world: &World<'_>) -> Option<Step> {
    let objects = world.successor.into_iter().chain([world.old]).chain(world.usages);
    objects
        .filter(|object: &&Value| !object.is_deleting())
        .find_map(Write::disown)
        .map(|write| Step::Do(Move::Disown, write))
}
