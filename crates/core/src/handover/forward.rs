//! The steps for an *alias*: a paused old object whose live resource has moved to its new-kind *successor*. The alias's
//! edits are forwarded, until a *source* (manifest, Helm release or composite) declares the successor or the successor
//! is gone. The alias is then *released*, and forwards nothing. `mark` and `link` are our annotations on the alias and
//! on the successor.

use serde_json::{Value, json};

use super::attachments::to_successor;
use super::copy_back::{copy_back, disown_pause};
use super::declaration::{force_next_apply, give_up_control, is_declared};
use super::{Handover, Link, LinkedSuccessor, Move, Phase, Rest, Step, World, checks, enter, successor};
use crate::base::{EXTERNAL_NAME, Managed, Object, Write};

/// Keeps both objects' values equal: forwards the alias's edits, copies the successor's edits back, and then gives up
/// our field ownership. Releases the alias if it is no longer in charge.
pub fn forwarding(world: &World<'_>, mark: &Handover, linked: LinkedSuccessor<'_>) -> Step {
    if let Some(step) = maintain_alias(world, mark, linked) {
        return step;
    }
    let Some((successor, link)) = linked else {
        return release(world, mark);
    };
    if !is_alias_in_charge(world.old, mark, (successor, link)) {
        return release(world, mark);
    }
    if world.old.external_name() != successor.external_name() {
        return Step::Blocked(vec![checks::id_differs(world, successor)]);
    }
    // The garbage collector edits an object that is being deleted, and those edits must not be forwarded.
    if world.old.is_deleting() {
        return Step::Done(Rest::Forwarding);
    }
    let desired = match successor::desired(world, mark) {
        Ok(desired) => desired,
        Err(reasons) => return Step::Blocked(reasons),
    };
    if let Some(write) = successor::update(world, mark, (successor, link), &desired) {
        let action = if is_declared(successor) { Move::Reclaim } else { Move::Forward };
        return Step::Do(action, write);
    }
    if let Some(write) = copy_back(world, mark, (successor, link), &desired) {
        return Step::Do(Move::CopyBack, write);
    }
    if let Some(step) = disown(world) {
        return step;
    }
    if let Some(write) = disown_pause(world.old, mark) {
        return Step::Do(Move::Disown, write);
    }
    Step::Done(Rest::Forwarding)
}

/// Whether the alias's edits should still be forwarded. Of the two objects, the one that a source declared last is in
/// charge. So a declared successor is in charge, unless the alias has been declared since.
fn is_alias_in_charge(alias: &Value, mark: &Handover, (successor, link): (&Value, &Link)) -> bool {
    if !link.active || successor.is_deleting() {
        return false;
    }
    // The alias was recreated, or a source has switched back to it, since the link was written.
    let alias_has_returned = !link.is_current(alias, mark);
    alias_has_returned || !is_declared(successor)
}

/// The step that stops forwarding.
fn release(world: &World<'_>, mark: &Handover) -> Step {
    let mut patch = mark.enter(Phase::Released);
    // These two calls ensure that a source which switches back to the alias sends a write that the webhook detects.
    force_next_apply(world.old, &mut patch);
    give_up_control(world.old, &mut patch);
    Step::Do(Move::Release, Write::patch(world.old, patch))
}

/// The step for a released alias: keep it paused and identified, then give up our field ownership.
pub fn released(world: &World<'_>, mark: &Handover, linked: LinkedSuccessor<'_>) -> Step {
    maintain_alias(world, mark, linked).or_else(|| disown(world)).unwrap_or(Step::Done(Rest::Released))
}

/// Keeps an alias paused, gives it the ID, and moves remaining Secrets and Usages to the successor. After a downgrade,
/// the old provider would act on an unpaused alias, and would create a second resource for an alias without the ID.
fn maintain_alias(world: &World<'_>, mark: &Handover, linked: LinkedSuccessor<'_>) -> Option<Step> {
    if !world.old.is_paused() {
        // Someone has removed the pause, so the user does not want one. `enter` puts our own pause back.
        let new_mark = Handover { user_paused: false, ..mark.clone() };
        return Some(enter(world, Move::UpdateAlias, &new_mark, mark.phase));
    }
    // The remaining steps need a successor.
    let successor = world.successor?;
    // Ignore an inactive successor: a run with outdated reads created it after the handover.
    let is_stray = linked.is_some_and(|(_, link)| !link.active);
    if successor.is_deleting() || is_stray {
        return None;
    }
    let alias_id = world.old.external_name();
    let successor_id = successor.external_name();
    if alias_id.is_none()
        && let Some(id) = successor_id
    {
        let patch = json!({"metadata": {"annotations": {EXTERNAL_NAME: id}}});
        return Some(Step::Do(Move::UpdateAlias, Write::patch(world.old, patch)));
    }
    if alias_id != successor_id {
        return None;
    }
    // An alias keeps no share of the Secret.
    let co_owner = None;
    to_successor(world, successor, co_owner)
}

/// Removes our `managedFields` entries from one of the objects, so that no later apply conflicts with us.
fn disown(world: &World<'_>) -> Option<Step> {
    let objects = world.successor.into_iter().chain([world.old]).chain(world.usages);
    objects
        .filter(|object| !object.is_deleting())
        .find_map(Write::give_up_field_ownership)
        .map(|write| Step::Do(Move::Disown, write))
}
