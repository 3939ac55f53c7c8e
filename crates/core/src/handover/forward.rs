//! The steps for an *alias*: a paused old object whose live resource has moved to its new-kind *successor*. The alias's
//! edits are forwarded, until a *source* (manifest, Helm release or composite) declares the successor or the successor
//! is gone. The alias is then *released*, and forwards nothing. `mark` and `link` are our annotations on the alias and
//! on the successor.

use serde_json::{Value, json};

use super::alias_edits::forward_edits;
use super::attachments::{SecretOwners, move_attachments_to_successor};
use super::copy_back::copy_back;
use super::declaration::{clear_controller_flag, force_next_apply, is_declared};
use super::pause::clear_pause_ownership;
use super::{
    Handover, HandoverInput, Link, LinkedSuccessor, Move, Phase, SettledState, Step, checks, successor,
    write_mark,
};
use crate::base::{EXTERNAL_NAME, Managed, Object, Write};

/// The next step that keeps both objects' values equal. It returns the first of these that has something to do:
///
/// 1. Keep the alias paused and give it the ID.
/// 2. Release the alias, if the successor is gone or is now the one in charge.
/// 3. Forward the alias's edits to the successor.
/// 4. Copy direct edits of the successor back to the alias.
/// 5. Give up the field ownership that those writes gave us.
pub fn forwarding_step(world: &HandoverInput<'_>, mark: &Handover, linked: LinkedSuccessor<'_>) -> Step {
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
        return Step::Done(SettledState::Forwarding);
    }
    let desired = match successor::desired_state(world, mark) {
        Ok(desired) => desired,
        Err(reasons) => return Step::Blocked(reasons),
    };
    if let Some(write) = forward_edits(world, mark, (successor, link), &desired) {
        // If the successor still looks declared here, its source has switched back to the alias.
        let action = if is_declared(successor) { Move::ResumeForwarding } else { Move::Forward };
        return Step::Do(action, write);
    }
    if let Some(write) = copy_back(world, mark, (successor, link), &desired) {
        return Step::Do(Move::CopyBack, write);
    }
    if let Some(step) = give_up_field_ownership(world) {
        return step;
    }
    if let Some(write) = clear_pause_ownership(world.old, mark) {
        return Step::Do(Move::GiveUpFieldOwnership, write);
    }
    Step::Done(SettledState::Forwarding)
}

/// Whether the alias's edits should still be forwarded. Of the two objects, the one that a source declared last is in
/// charge. So a declared successor is in charge, unless the alias has been declared since.
fn is_alias_in_charge(alias: &Value, mark: &Handover, (successor, link): (&Value, &Link)) -> bool {
    if !link.active || successor.is_deleting() {
        return false;
    }
    // The alias was recreated, or a source has switched back to it, since the link was written.
    let alias_has_returned = !link.is_up_to_date_with(alias, mark);
    alias_has_returned || !is_declared(successor)
}

/// The step that stops forwarding.
fn release(world: &HandoverInput<'_>, mark: &Handover) -> Step {
    let mut patch = mark.patch_for_phase(Phase::Released);
    // If a source later switches back to the alias with an unchanged manifest, it might send no request, and our
    // webhook would miss the switch. These two changes make kubectl and a composite, respectively, write again.
    force_next_apply(world.old, &mut patch);
    clear_controller_flag(world.old, &mut patch);
    Step::Do(Move::StopForwarding, Write::patch(world.old, patch))
}

/// The step for a released alias: keep it paused and give it the ID, then give up our field ownership.
pub fn released_step(world: &HandoverInput<'_>, mark: &Handover, linked: LinkedSuccessor<'_>) -> Step {
    maintain_alias(world, mark, linked)
        .or_else(|| give_up_field_ownership(world))
        .unwrap_or(Step::Done(SettledState::Released))
}

/// Keeps an alias paused, gives it the ID, and moves remaining Secrets and Usages to the successor. After a downgrade,
/// the old provider would act on an unpaused alias, and would create a second resource for an alias without the ID.
fn maintain_alias(world: &HandoverInput<'_>, mark: &Handover, linked: LinkedSuccessor<'_>) -> Option<Step> {
    if !world.old.is_paused() {
        // Someone has removed the pause, so the user does not want one. `write_mark` puts our own pause back.
        let new_mark = Handover { user_paused: false, ..mark.clone() };
        return Some(write_mark(world, Move::UpdateAlias, &new_mark, mark.phase));
    }
    // The remaining steps need a successor.
    let successor = world.successor?;
    // Ignore a successor that we never activated: a concurrent run, working from outdated reads, created it late.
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
    move_attachments_to_successor(world, successor, SecretOwners::SuccessorOnly)
}

/// Removes our `managedFields` entries from one of the objects, so that no later apply conflicts with us.
fn give_up_field_ownership(world: &HandoverInput<'_>) -> Option<Step> {
    let objects = world.successor.into_iter().chain([world.old]).chain(world.usages);
    objects
        .filter(|object| !object.is_deleting())
        .find_map(Write::give_up_field_ownership)
        .map(|write| Step::Do(Move::GiveUpFieldOwnership, write))
}
