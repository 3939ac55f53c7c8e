//! The way from the old object to an active successor.

use serde_json::{Value, json};

use super::attachments::{give_secret, retarget_usages};
use super::checks::{self, Observation};
use super::{Action, Actor, Awaited, Handover, Link, Phase, Step, World, forward, successor, undo};
use crate::crossplane::{Managed, finalizers_without_provider};
use crate::engine::Finding;
use crate::object::{Object, annotation_at};
use crate::versioned::{Unreadable, Versioned};
use crate::write::Write;

/// A successor that we created, with its mark.
pub type Ours<'a> = Option<(&'a Value, &'a Link)>;

pub fn next(world: &World<'_>) -> Step {
    let marks = Handover::on(world.old)
        .and_then(|mark| Ok((mark, world.successor.map(Link::on).transpose()?.flatten())));
    let (mark, link) = match marks {
        Ok(marks) => marks,
        Err(unreadable) => return Step::Blocked(vec![unreadable_mark(&unreadable)]),
    };
    let ours = world.successor.zip(link.as_ref());
    if world.actor == Actor::Rollback {
        return undo::roll_back(world, mark, ours);
    }
    let Some(mark) = mark else { return begin(world, ours) };
    // Undoing may have a Secret to give back.
    let needs_migrator = mark.adopted || (mark.phase == Phase::Undoing && ours.is_some());
    match mark.phase {
        Phase::Forwarding => forward::forwarding(world, mark, ours),
        Phase::Released => forward::released(world, mark),
        _ if world.actor == Actor::Controller && needs_migrator => Step::Wait(Awaited::Migrator),
        Phase::Adopting => adopt(world, mark, ours),
        Phase::Confirmed => complete(world, mark, ours),
        Phase::Undoing => undo::undo(world, mark, ours),
    }
}

fn unreadable_mark(unreadable: &Unreadable) -> Finding {
    let message = format!("The annotation {unreadable}.");
    checks::error(
        "unreadable-mark",
        annotation_at(unreadable.name),
        message,
        "Use the release that wrote it.",
    )
}

pub fn enter(world: &World<'_>, action: Action, mark: Handover, phase: Phase) -> Step {
    Step::Do(action, Write::patch(world.old, mark.enter(phase)))
}

fn begin(world: &World<'_>, ours: Ours<'_>) -> Step {
    let old = world.old;
    let id = old.external_name();
    let mark = Handover { phase: Phase::Adopting, adopted: id.is_some(), user_paused: old.is_paused() };
    let mut obstacles = checks::obstacles(world);
    obstacles.extend(successor::desired(world, mark).err().into_iter().flatten());
    let existing = ours.filter(|(_, link)| link.active).map(|(successor, _)| successor);
    match (world.successor, ours) {
        (Some(foreign), None) => obstacles.push(checks::name_taken(world, foreign)),
        (_, Some((successor, link))) if link.active && id.is_some() && id != successor.external_name() => {
            obstacles.push(checks::id_differs(world, successor));
        }
        _ => {}
    }
    if !obstacles.is_empty() {
        return Step::Blocked(obstacles);
    }
    match existing {
        _ if !world.upgraded => Step::Wait(Awaited::Upgrade),
        // Its successor is on its way out, and the ID with it.
        Some(successor) if successor.is_deleting() => Step::Wait(Awaited::Provider),
        Some(_) if !old.was_reconciled() => enter(world, Action::Relink, mark, Phase::Forwarding),
        _ if world.actor == Actor::Controller && mark.adopted => Step::Wait(Awaited::Migrator),
        _ => enter(world, Action::Claim, mark, Phase::Adopting),
    }
}

fn adopt(world: &World<'_>, mark: Handover, ours: Ours<'_>) -> Step {
    let abandon = |reasons| enter(world, Action::Abandon(reasons), mark, Phase::Undoing);
    let confirm = || enter(world, Action::Confirm, mark, Phase::Confirmed);
    if ours.is_some_and(|(_, link)| link.active) {
        return confirm();
    }
    let obstacles = checks::obstacles(world);
    let desired = match successor::desired(world, mark) {
        Ok(desired) if obstacles.is_empty() => desired,
        Ok(_) => return abandon(obstacles),
        Err(reasons) => return abandon(reasons),
    };
    let id = world.old.external_name();
    match (world.successor, ours) {
        _ if !world.upgraded => Step::Wait(Awaited::Upgrade),
        // The user changed the ID after the claim. Starting over needs no explanation.
        _ if id.is_some() != mark.adopted => abandon(Vec::new()),
        (None, _) => Step::Do(Action::CreateSuccessor, successor::create(world, desired)),
        (Some(foreign), None) => abandon(vec![checks::name_taken(world, foreign)]),
        (Some(successor), _) if successor.is_deleting() => abandon(vec![checks::successor_deleted(world)]),
        (Some(successor), _) if successor.external_name() != id => abandon(Vec::new()),
        _ if !mark.adopted => confirm(),
        (Some(successor), _) => match checks::observation(world, successor, &desired) {
            Observation::Confirmed => confirm(),
            Observation::Pending => Step::Wait(Awaited::Provider),
            Observation::Refuted(reasons) => abandon(reasons),
        },
    }
}

fn complete(world: &World<'_>, mark: Handover, ours: Ours<'_>) -> Step {
    let Some((successor, link)) = ours.filter(|(successor, _)| !successor.is_deleting()) else {
        // Starting over is safe only with an ID to observe. Without one it would create the resource again.
        return if mark.adopted {
            enter(world, Action::Abandon(vec![checks::successor_deleted(world)]), mark, Phase::Undoing)
        } else {
            become_alias(world, Action::Release, mark, Phase::Released)
        };
    };
    let moving = || {
        give_secret(world, successor, Some(world.old))
            .or_else(|| retarget_usages(world, world.succession.old, world.succession.new))
    };
    if link.active {
        return moving().unwrap_or_else(|| become_alias(world, Action::Complete, mark, Phase::Forwarding));
    }
    // Time may have passed since the confirmation, so the last step that can be taken back checks again.
    let abandon = |reasons| enter(world, Action::Abandon(reasons), mark, Phase::Undoing);
    let desired = match successor::desired(world, mark) {
        Ok(desired) => desired,
        Err(reasons) => return Step::Blocked(reasons),
    };
    if successor.external_name() != world.old.external_name() {
        return abandon(Vec::new());
    }
    match mark.adopted.then(|| checks::observation(world, successor, &desired)) {
        Some(Observation::Pending) => Step::Wait(Awaited::Provider),
        Some(Observation::Refuted(reasons)) => abandon(reasons),
        Some(Observation::Confirmed) | None => moving()
            .or_else(|| {
                Some(Step::Do(Action::Activate, successor::update(world, successor, link, &desired)?))
            })
            .unwrap_or(Step::Wait(Awaited::Provider)),
    }
}

/// No controller is left to remove the provider's finalizer, so deleting the alias would hang on it.
fn become_alias(world: &World<'_>, action: Action, mark: Handover, phase: Phase) -> Step {
    let mut patch = mark.enter(phase);
    patch["metadata"]["finalizers"] = json!(finalizers_without_provider(world.old));
    Step::Do(action, Write::patch(world.old, patch))
}
