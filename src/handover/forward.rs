//! The life of an alias after the handover.

use serde_json::{Value, json};

use super::attachments::{give_secret, retarget_usages};
use super::steps::{Ours, enter};
use super::{Action, Handover, Phase, Rest, Step, World, checks, successor};
use crate::crossplane::{EXTERNAL_NAME, Managed};
use crate::object::Object;
use crate::write::Write;

pub fn forwarding(world: &World<'_>, mark: Handover, ours: Ours<'_>) -> Step {
    if let Some(step) = upkeep(world, mark) {
        return step;
    }
    let Some((successor, link)) = ours.filter(|(it, _)| !it.is_deleting() && !successor::is_declared(it))
    else {
        return enter(world, Action::Release, mark, Phase::Released);
    };
    if world.old.external_name() != successor.external_name() {
        return Step::Blocked(vec![checks::id_differs(world, successor)]);
    }
    // The garbage collector edits an object that is being deleted, and that is no edit to pass on.
    if world.old.is_deleting() {
        return Step::Done(Rest::Forwarding);
    }
    match successor::desired(world, mark) {
        Err(reasons) => Step::Blocked(reasons),
        Ok(desired) => successor::update(world, successor, link, &desired)
            .map(|write| Step::Do(Action::Forward, write))
            .or_else(|| disown(world))
            .unwrap_or(Step::Done(Rest::Forwarding)),
    }
}

pub fn released(world: &World<'_>, mark: Handover) -> Step {
    upkeep(world, mark).or_else(|| disown(world)).unwrap_or(Step::Done(Rest::Released))
}

/// What has to hold for any alias: after a downgrade, one that is unpaused or lacks the ID would act on its own.
fn upkeep(world: &World<'_>, mark: Handover) -> Option<Step> {
    if !world.old.is_paused() {
        return Some(enter(world, Action::UpdateAlias, Handover { user_paused: false, ..mark }, mark.phase));
    }
    let successor = world.successor.filter(|successor| !successor.is_deleting())?;
    match (world.old.external_name(), successor.external_name()) {
        (None, Some(id)) => {
            let patch = json!({"metadata": {"annotations": {EXTERNAL_NAME: id}}});
            Some(Step::Do(Action::UpdateAlias, Write::patch(world.old, patch)))
        }
        (own, successors) if own == successors => give_secret(world, successor, None)
            .or_else(|| retarget_usages(world, world.succession.old, world.succession.new)),
        _ => None,
    }
}

fn disown(world: &World<'_>) -> Option<Step> {
    let objects = world.successor.into_iter().chain([world.old]).chain(world.usages);
    objects
        .filter(|object: &&Value| !object.is_deleting())
        .find_map(Write::disown)
        .map(|write| Step::Do(Action::Disown, write))
}
