//! The steps from the old object to an active successor.

use serde_json::json;

use super::attachments::to_successor;
use super::checks::{self, Observation};
use super::protection::prune_exemptions_patch;
use super::{
    Actor, Awaited, Handover, Link, Move, Ours, Phase, Step, World, enter, forward, helm, rescue, successor,
    undo,
};
use crate::base::{
    Managed, Object, Unreadable, Versioned, Write, annotation_at, finalizers_without_provider,
};
use crate::findings::Finding;
use crate::findings::registry::UNREADABLE_MARK;

pub fn next(world: &World<'_>) -> Step {
    let marks = Handover::on(world.old)
        .and_then(|mark| Ok((mark, world.successor.map(Link::on).transpose()?.flatten())));
    let (mark, link) = match marks {
        Ok(marks) => marks,
        Err(unreadable) => return Step::Blocked(vec![unreadable_mark(&unreadable)]),
    };
    let ours = world.successor.zip(link.as_ref());
    if let Some(mark) = mark.as_ref().zip(ours).and_then(|(mark, ours)| mark.after_restore(world.old, ours)) {
        return enter(world, Move::Relink, &mark, mark.phase);
    }
    if world.actor == Actor::Rollback {
        return undo::roll_back(world, mark.as_ref(), ours);
    }
    let Some(mark) = &mark else { return begin(world, ours) };
    // Undoing may have a Secret to give back.
    let needs_migrator = mark.adopted || matches!(mark.phase, Phase::Retiring | Phase::Undoing);
    match mark.phase {
        Phase::Forwarding => forward::forwarding(world, mark, ours),
        Phase::Released => forward::released(world, mark, ours),
        _ if world.actor == Actor::Controller && needs_migrator => Step::Wait(Awaited::Migrator),
        Phase::Adopting => adopt(world, mark, ours),
        Phase::Confirmed => complete(world, mark, ours),
        Phase::Retiring => undo::retire(world, mark, ours),
        Phase::Undoing => undo::undo(world, mark, ours),
    }
}

fn unreadable_mark(unreadable: &Unreadable) -> Finding {
    let message = format!("The annotation {unreadable}.");
    UNREADABLE_MARK.finding(annotation_at(unreadable.name), message, "Use the release that wrote it.")
}

fn begin(world: &World<'_>, ours: Ours<'_>) -> Step {
    let old = world.old;
    let id = old.external_name();
    let mark = &Handover { lacks_chart_value: helm::lacks_chart_value(world), ..Handover::of_unclaimed(old) };
    let mut obstacles = checks::obstacles(world);
    if let Err(reasons) = successor::desired(world, mark) {
        obstacles.extend(reasons);
    }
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
    // Admission does this too, unless its cache is behind.
    if let Some(mark) = world.successor.and_then(|successor| Handover::relinking(old, successor)) {
        return enter(world, Move::Relink, &mark, mark.phase);
    }
    match ours {
        _ if !world.upgraded => Step::Wait(Awaited::Upgrade),
        // The successor is being deleted, and its live resource may be deleted with it.
        Some((successor, link)) if link.active && successor.is_deleting() => Step::Wait(Awaited::Provider),
        _ if world.actor == Actor::Controller && mark.adopted => Step::Wait(Awaited::Migrator),
        _ => enter(world, Move::Claim, mark, Phase::Adopting),
    }
}

fn adopt(world: &World<'_>, mark: &Handover, ours: Ours<'_>) -> Step {
    let abandon = |reasons| enter(world, Move::Abandon(reasons), mark, Phase::Undoing);
    let confirm =
        |successor| enter(world, Move::Confirm, &mark.with_successor_uid(successor), Phase::Confirmed);
    if let Some((successor, Link { active: true, .. })) = ours {
        return confirm(successor);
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
        (None, _) => Step::Do(Move::CreateSuccessor, successor::create(world, desired)),
        // Its source has applied the new kind with the ID, which admission allows during a pending deletion.
        (Some(foreign), None) if mark.rescued && rescue::manages_same_resource(world.old, foreign) => {
            to_successor(world, foreign, None)
                .unwrap_or_else(|| become_alias(world, Move::Complete, mark, Phase::Released))
        }
        (Some(foreign), None) => abandon(vec![checks::name_taken(world, foreign)]),
        (Some(successor), _) if successor.is_deleting() => abandon(Vec::new()),
        (_, Some((successor, link))) if link.retired || successor.external_name() != id => {
            abandon(Vec::new())
        }
        (Some(successor), _) if !mark.adopted => confirm(successor),
        (Some(successor), _) => match checks::observation(world, successor, &desired) {
            Observation::Confirmed => confirm(successor),
            Observation::Pending => Step::Wait(Awaited::Provider),
            Observation::Refuted(reasons) => abandon(reasons),
        },
    }
}

fn complete(world: &World<'_>, mark: &Handover, ours: Ours<'_>) -> Step {
    let Some((successor, link)) =
        ours.filter(|(successor, _)| mark.refers_to(successor) && !successor.is_deleting())
    else {
        // Starting over is safe only with an ID to observe. Without one it would create the resource again.
        return if mark.adopted {
            undo::after_deletion(world, mark)
        } else {
            become_alias(world, Move::Release, mark, Phase::Released)
        };
    };
    let move_attachment = || to_successor(world, successor, Some(world.old));
    if link.active {
        return move_attachment()
            .unwrap_or_else(|| become_alias(world, Move::Complete, mark, Phase::Forwarding));
    }
    // Time may have passed since the confirmation, so the last step that can be taken back checks again.
    let abandon = |reasons| enter(world, Move::Abandon(reasons), mark, Phase::Retiring);
    let desired = match successor::desired(world, mark) {
        Ok(desired) => desired,
        Err(reasons) => return Step::Blocked(reasons),
    };
    if link.retired || successor.external_name() != world.old.external_name() {
        return abandon(Vec::new());
    }
    if mark.adopted {
        match checks::observation(world, successor, &desired) {
            Observation::Pending => return Step::Wait(Awaited::Provider),
            Observation::Refuted(reasons) => return abandon(reasons),
            Observation::Confirmed => {}
        }
    }
    if let Some(step) = move_attachment() {
        return step;
    }
    match successor::update(world, mark, (successor, link), &desired) {
        Some(write) => Step::Do(Move::Activate, write),
        None => Step::Wait(Awaited::Provider),
    }
}

/// Also removes the provider's finalizer. No controller is left to remove it, so deleting the alias would hang.
fn become_alias(world: &World<'_>, action: Move, mark: &Handover, phase: Phase) -> Step {
    // Deleting an alias deletes no live resource, so a source that switches kind may prune it.
    let mut patch = prune_exemptions_patch(world.old, false).unwrap_or_default();
    json_patch::merge(&mut patch, &mark.enter(phase));
    patch["metadata"]["finalizers"] = json!(finalizers_without_provider(world.old));
    Step::Do(action, Write::patch(world.old, patch))
}
