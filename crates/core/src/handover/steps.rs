//! Picks the next step in moving a live resource from its old object to the *successor*, the object of the new kind.
//!
//! The old object's `mark` is our annotation on it, and holds the phase. The successor's `link` annotation points back.
//!
//! | Phase | What happens | Then |
//! |---|---|---|
//! | no mark | The old object is checked, and paused | `Adopting` |
//! | `Adopting` | The successor is created observe-only, and compared with the live resource | `Confirmed` or `Undoing` |
//! | `Confirmed` | The Secret and the Usages move, and the successor starts to manage | `Forwarding` or `Retiring` |
//! | `Forwarding` | The old object is an *alias*: paused, with its edits copied to the successor | `Released` or `Retiring` |
//! | `Released` | The user applies the successor directly, so nothing is copied | `Forwarding` |
//! | `Retiring` | The successor may be managing, so it is made observe-only first | `Undoing` |
//! | `Undoing` | The successor is deleted, and the old object is unpaused | no mark |

use serde_json::json;

use super::attachments::to_successor;
use super::checks::{self, Observation};
use super::protection::prune_exemptions_patch;
use super::{
    Actor, Awaited, Handover, Link, LinkedSuccessor, Move, Phase, Step, World, enter, forward, helm, rescue,
    successor, undo,
};
use crate::base::{
    Managed, Object, Unreadable, Versioned, Write, annotation_at, finalizers_without_provider,
};
use crate::findings::Finding;
use crate::findings::registry::UNREADABLE_MARK;

/// Reads both annotations, and picks the step for the current phase. It does no I/O.
pub fn next(world: &World<'_>) -> Step {
    let marks = Handover::on(world.old)
        .and_then(|mark| Ok((mark, world.successor.map(Link::on).transpose()?.flatten())));
    let (mark, link) = match marks {
        Ok(marks) => marks,
        Err(unreadable) => return Step::Blocked(vec![unreadable_mark(&unreadable)]),
    };
    let linked = world.successor.zip(link.as_ref());
    // A restore from a backup gives both objects new UIDs. Correct the mark first.
    if let Some(mark) =
        mark.as_ref().zip(linked).and_then(|(mark, linked)| mark.after_restore(world.old, linked))
    {
        return enter(world, Move::Relink, &mark, mark.phase);
    }
    if world.actor == Actor::Rollback {
        return undo::roll_back(world, mark.as_ref(), linked);
    }
    let Some(mark) = &mark else { return begin(world, linked) };
    // Moving a Secret, in either direction, needs rights that the controller lacks.
    let needs_migrator = mark.had_id || matches!(mark.phase, Phase::Retiring | Phase::Undoing);
    match mark.phase {
        Phase::Forwarding => forward::forwarding(world, mark, linked),
        Phase::Released => forward::released(world, mark, linked),
        _ if world.actor == Actor::Controller && needs_migrator => Step::Wait(Awaited::Migrator),
        Phase::Adopting => adopt(world, mark, linked),
        Phase::Confirmed => complete(world, mark, linked),
        Phase::Retiring => undo::retire(world, mark, linked),
        Phase::Undoing => undo::undo(world, mark, linked),
    }
}

fn unreadable_mark(unreadable: &Unreadable) -> Finding {
    let message = format!("The annotation {unreadable}.");
    UNREADABLE_MARK.finding(annotation_at(unreadable.name), message, "Use the release that wrote it.")
}

/// The step for an old object with no mark: check it, then pause it and enter `Adopting`.
fn begin(world: &World<'_>, linked: LinkedSuccessor<'_>) -> Step {
    let old = world.old;
    let id = old.external_name();
    let mark =
        &Handover { unknown_chart_paths: helm::unknown_chart_paths(world), ..Handover::of_unclaimed(old) };
    let mut obstacles = checks::obstacles(world);
    if let Err(reasons) = successor::desired(world, mark) {
        obstacles.extend(reasons);
    }
    match (world.successor, linked) {
        (Some(foreign), None) => obstacles.push(checks::name_taken(world, foreign)),
        (_, Some((successor, link))) if link.active && id.is_some() && id != successor.external_name() => {
            obstacles.push(checks::id_differs(world, successor));
        }
        _ => {}
    }
    if !obstacles.is_empty() {
        return Step::Blocked(obstacles);
    }
    // The old object was recreated while its successor exists. The webhook adds this mark, unless its cache is stale.
    if let Some(mark) = world.successor.and_then(|successor| Handover::relinking(old, successor)) {
        return enter(world, Move::Relink, &mark, mark.phase);
    }
    if !world.upgraded {
        return Step::Wait(Awaited::Upgrade);
    }
    // The live resource may be deleted together with this successor.
    if linked.is_some_and(|(successor, link)| link.active && successor.is_deleting()) {
        return Step::Wait(Awaited::Provider);
    }
    // Only the `migrate` command hands over a resource that exists.
    if world.actor == Actor::Controller && mark.had_id {
        return Step::Wait(Awaited::Migrator);
    }
    enter(world, Move::Claim, mark, Phase::Adopting)
}

/// The `Adopting` phase: create the successor observe-only, then confirm it or start to undo.
fn adopt(world: &World<'_>, mark: &Handover, linked: LinkedSuccessor<'_>) -> Step {
    let abandon = |reasons| enter(world, Move::Abandon(reasons), mark, Phase::Undoing);
    let confirm =
        |successor| enter(world, Move::Confirm, &mark.with_successor_uid(successor), Phase::Confirmed);
    if let Some((successor, Link { active: true, .. })) = linked {
        return confirm(successor);
    }
    let obstacles = checks::obstacles(world);
    let desired = match successor::desired(world, mark) {
        Ok(desired) if obstacles.is_empty() => desired,
        Ok(_) => return abandon(obstacles),
        Err(reasons) => return abandon(reasons),
    };
    let id = world.old.external_name();
    if !world.upgraded {
        return Step::Wait(Awaited::Upgrade);
    }
    // With no finding to report, the handover is undone and then begins again.
    let restart = || abandon(Vec::new());
    let is_id_added_or_removed = id.is_some() != mark.had_id;
    if is_id_added_or_removed {
        return restart();
    }
    let Some(successor) = world.successor else {
        return Step::Do(Move::CreateSuccessor, successor::create(world, desired));
    };
    let Some((_, link)) = linked else {
        // We did not create this successor. While the old object's deletion is pending, the user may apply one with the
        // same ID, and it then takes over.
        if mark.rescued && rescue::manages_same_resource(world.old, successor) {
            return to_successor(world, successor, None)
                .unwrap_or_else(|| become_alias(world, Move::Complete, mark, Phase::Released));
        }
        return abandon(vec![checks::name_taken(world, successor)]);
    };
    if successor.is_deleting() || link.retired || successor.external_name() != id {
        return restart();
    }
    // No live resource exists yet, so the provider has nothing to observe.
    if !mark.had_id {
        return confirm(successor);
    }
    match checks::observation(world, successor, &desired) {
        Observation::Confirmed => confirm(successor),
        Observation::Pending => Step::Wait(Awaited::Provider),
        Observation::Refuted(reasons) => abandon(reasons),
    }
}

/// The `Confirmed` phase: move the Secret and the Usages, activate the successor, then make the old object an alias.
fn complete(world: &World<'_>, mark: &Handover, linked: LinkedSuccessor<'_>) -> Step {
    let Some((successor, link)) =
        linked.filter(|(successor, _)| mark.refers_to(successor) && !successor.is_deleting())
    else {
        // The confirmed successor was deleted. Starting over is safe only with an ID to observe. Without an ID, a new
        // successor would create the resource again.
        return if mark.had_id {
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
    // Time may have passed since the confirmation, so check again before the successor starts to manage.
    let abandon = |reasons| enter(world, Move::Abandon(reasons), mark, Phase::Retiring);
    let desired = match successor::desired(world, mark) {
        Ok(desired) => desired,
        Err(reasons) => return Step::Blocked(reasons),
    };
    if link.retired || successor.external_name() != world.old.external_name() {
        return abandon(Vec::new());
    }
    if mark.had_id {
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

/// Enters `phase` and removes the provider's finalizer. No provider reconciles an alias, so its deletion would hang.
fn become_alias(world: &World<'_>, action: Move, mark: &Handover, phase: Phase) -> Step {
    // Deleting an alias deletes no live resource, so a source that switches kind may prune it.
    let mut patch = prune_exemptions_patch(world.old, false).unwrap_or_default();
    json_patch::merge(&mut patch, &mark.enter(phase));
    patch["metadata"]["finalizers"] = json!(finalizers_without_provider(world.old));
    Step::Do(action, Write::patch(world.old, patch))
}
