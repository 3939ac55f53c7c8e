//! Picks the next step of a *handover*: moving a live cloud resource from its old object to the *successor*, the object
//! of the new kind. The caller makes the step's one write, reads the objects again, and asks for the next step.
//!
//! The *mark* is our annotation on the old object, and holds the phase. `link` is our annotation on the successor, and
//! `link.active` says that we have let the successor manage the resource. `linked` is the successor with its link, or
//! None if the successor is missing or is not ours. An object's *ID* is its external name.
//!
//! | Phase | What happens | Then |
//! |---|---|---|
//! | no mark | The old object is checked, and paused | `Adopting` |
//! | `Adopting` | An observe-only successor is made, and compared with the live resource | `Confirmed` or `Undoing` |
//! | `Confirmed` | The Secret and the Usages move, and the successor starts to manage | `Forwarding` or `Retiring` |
//! | `Forwarding` | The old object is a paused *alias*, whose edits go to the successor | `Released` or `Retiring` |
//! | `Released` | The user applies the successor directly, so nothing is copied | `Forwarding` |
//! | `Retiring` | The successor may be managing, so it is made observe-only first | `Undoing` |
//! | `Undoing` | The successor is deleted, and the old object is unpaused | no mark |

use serde_json::{Value, json};

use super::attachments::{SecretOwners, move_attachments_to_successor};
use super::observation::{Observation, check_observation};
use super::protection::prune_exemptions_patch;
use super::{
    Actor, Awaited, Handover, HandoverInput, Link, LinkedSuccessor, Move, Phase, Step, checks, forward, helm,
    rescue, successor, undo, write_mark,
};
use crate::base::{
    Managed, Object, UnreadableMark, Versioned, Write, annotation_location, finalizers_without_provider,
};
use crate::findings::Finding;
use crate::findings::registry::UNREADABLE_MARK;

/// A handover that is abandoned with no finding to report is undone, and then begins again.
const START_OVER: Vec<Finding> = Vec::new();

/// Reads both annotations, and picks the step for the current phase. It does no I/O.
pub fn next(world: &HandoverInput<'_>) -> Step {
    let (mark, link) = match read_marks(world) {
        Ok(marks) => marks,
        Err(unreadable) => return Step::Blocked(vec![unreadable_mark(&unreadable)]),
    };
    let linked = world.successor.zip(link.as_ref());
    // A restore from a backup gives both objects new UIDs. Correct the mark first.
    if let Some(mark) = &mark
        && let Some(linked) = linked
        && let Some(corrected_mark) = mark.after_restore(world.old, linked)
    {
        return write_mark(world, Move::Relink, &corrected_mark, corrected_mark.phase);
    }
    if world.actor == Actor::Rollback {
        return undo::rollback_step(world, mark.as_ref(), linked);
    }
    let Some(mark) = &mark else { return first_step(world, linked) };
    if must_wait_for_migrator(world, mark) {
        return Step::Wait(Awaited::Migrator);
    }
    match mark.phase {
        Phase::Adopting => adopting_step(world, mark, linked),
        Phase::Confirmed => confirmed_step(world, mark, linked),
        Phase::Forwarding => forward::forwarding_step(world, mark, linked),
        Phase::Released => forward::released_step(world, mark, linked),
        Phase::Retiring => undo::retiring_step(world, mark, linked),
        Phase::Undoing => undo::undoing_step(world, mark, linked),
    }
}

/// Our in-cluster controller may not move Secrets, so it leaves each phase that might do so to the `migrate` command.
fn must_wait_for_migrator(world: &HandoverInput<'_>, mark: &Handover) -> bool {
    let may_move_secret = match mark.phase {
        // There is a Secret to move only if the live resource existed already.
        Phase::Adopting | Phase::Confirmed => mark.had_id,
        Phase::Forwarding | Phase::Released => false,
        Phase::Retiring | Phase::Undoing => true,
    };
    world.actor == Actor::Controller && may_move_secret
}

/// The old object's mark and the successor's link.
fn read_marks(world: &HandoverInput<'_>) -> Result<(Option<Handover>, Option<Link>), UnreadableMark> {
    let mark = Handover::on(world.old)?;
    let link = match world.successor {
        Some(successor) => Link::on(successor)?,
        None => None,
    };
    Ok((mark, link))
}

fn unreadable_mark(unreadable: &UnreadableMark) -> Finding {
    // Reads: "The annotation NAME cannot be read: CAUSE."
    let message = format!("The annotation {unreadable}.");
    UNREADABLE_MARK.finding(annotation_location(unreadable.name), message, "Use the release that wrote it.")
}

/// The step for an old object with no mark: check it, then pause it and enter `Adopting`.
fn first_step(world: &HandoverInput<'_>, linked: LinkedSuccessor<'_>) -> Step {
    let unknown_chart_paths = helm::unknown_chart_paths(world);
    let mark = Handover { unknown_chart_paths, ..Handover::initial(world.old) };
    let obstacles = obstacles_to_starting(world, &mark, linked);
    if !obstacles.is_empty() {
        return Step::Blocked(obstacles);
    }
    // If the old object was recreated while its successor exists, link the two again. Our admission webhook normally
    // adds this mark at the creation, but misses it if its cache is stale.
    if let Some(successor) = world.successor
        && let Some(relinking_mark) = Handover::for_recreated_alias(world.old, successor)
    {
        return write_mark(world, Move::Relink, &relinking_mark, relinking_mark.phase);
    }
    if !world.is_provider_upgraded {
        return Step::Wait(Awaited::Upgrade);
    }
    // Wait for the deletion of an active successor to end, because it may delete the live resource too.
    if linked.is_some_and(|(successor, link)| link.active && successor.is_deleting()) {
        return Step::Wait(Awaited::Provider);
    }
    if must_wait_for_migrator(world, &mark) {
        return Step::Wait(Awaited::Migrator);
    }
    write_mark(world, Move::PauseOldObject, &mark, Phase::Adopting)
}

/// The problems of the old object, then of its conversion to the new kind, then of an existing new-kind object.
fn obstacles_to_starting(
    world: &HandoverInput<'_>,
    mark: &Handover,
    linked: LinkedSuccessor<'_>,
) -> Vec<Finding> {
    let mut obstacles = checks::obstacles(world);
    if let Err(conversion_errors) = successor::desired_state(world, mark) {
        obstacles.extend(conversion_errors);
    }
    if let Some((successor, link)) = linked {
        let id = world.old.external_name();
        let names_another_resource = id.is_some() && id != successor.external_name();
        if link.active && names_another_resource {
            obstacles.push(checks::id_differs(world, successor));
        }
    } else if let Some(foreign_object) = world.successor {
        obstacles.push(checks::name_taken(world, foreign_object));
    }
    obstacles
}

/// The `Adopting` phase: create the successor observe-only, then confirm it or start to undo.
fn adopting_step(world: &HandoverInput<'_>, mark: &Handover, linked: LinkedSuccessor<'_>) -> Step {
    // An earlier handover has activated this successor, so it needs no check.
    if let Some((successor, Link { active: true, .. })) = linked {
        return confirm(world, mark, successor);
    }
    let desired = match convert_and_check_old_object(world, mark) {
        Ok(desired) => desired,
        Err(reasons) => return abandon_adoption(world, mark, reasons),
    };
    if !world.is_provider_upgraded {
        return Step::Wait(Awaited::Upgrade);
    }
    let is_id_added_or_removed = world.old.external_name().is_some() != mark.had_id;
    if is_id_added_or_removed {
        return abandon_adoption(world, mark, START_OVER);
    }
    match (world.successor, linked) {
        (None, _) => Step::Do(Move::CreateSuccessor, successor::create(world, desired)),
        (_, Some((successor, link))) => match check_successor(world, mark, (successor, link), &desired) {
            Observation::Confirmed => confirm(world, mark, successor),
            Observation::Pending => Step::Wait(Awaited::Provider),
            Observation::Refuted(reasons) => abandon_adoption(world, mark, reasons),
        },
        (Some(foreign_object), None) => name_taken_step(world, mark, foreign_object),
    }
}

/// The metadata and spec that the successor should have, or the reasons why the old object cannot be handed over.
fn convert_and_check_old_object(world: &HandoverInput<'_>, mark: &Handover) -> Result<Value, Vec<Finding>> {
    let desired = successor::desired_state(world, mark)?;
    let obstacles = checks::obstacles(world);
    if obstacles.is_empty() { Ok(desired) } else { Err(obstacles) }
}

/// Whether the observe-only successor may take over, with the metadata and spec of `desired`.
fn check_successor(
    world: &HandoverInput<'_>,
    mark: &Handover,
    (successor, link): (&Value, &Link),
    desired: &Value,
) -> Observation {
    // A retired successor is observe-only for good.
    let can_never_take_over =
        successor.is_deleting() || link.retired || successor.external_name() != world.old.external_name();
    if can_never_take_over {
        return Observation::Refuted(START_OVER);
    }
    // Without an ID no live resource exists yet, so the provider has nothing to observe.
    if mark.had_id { check_observation(world, successor, desired) } else { Observation::Confirmed }
}

/// The `Adopting` step when an object that we did not create has the successor's name. That ends the handover, with one
/// exception: if the `recover` command is saving the resource of a deleted old object (`mark.rescued`), and that other
/// object manages the same resource already, it takes the successor's place.
fn name_taken_step(world: &HandoverInput<'_>, mark: &Handover, foreign_object: &Value) -> Step {
    let takes_over = mark.rescued && rescue::manages_same_resource(world.old, foreign_object);
    if !takes_over {
        return abandon_adoption(world, mark, vec![checks::name_taken(world, foreign_object)]);
    }
    move_attachments_to_successor(world, foreign_object, SecretOwners::SuccessorOnly)
        .unwrap_or_else(|| become_alias(world, Move::Complete, mark, Phase::Released))
}

fn confirm(world: &HandoverInput<'_>, mark: &Handover, successor: &Value) -> Step {
    write_mark(world, Move::Confirm, &mark.with_successor_uid(successor), Phase::Confirmed)
}

fn abandon_adoption(world: &HandoverInput<'_>, mark: &Handover, reasons: Vec<Finding>) -> Step {
    write_mark(world, Move::Abandon(reasons), mark, Phase::Undoing)
}

/// The `Confirmed` phase: move the Secret and the Usages, activate the successor, then make the old object an alias.
fn confirmed_step(world: &HandoverInput<'_>, mark: &Handover, linked: LinkedSuccessor<'_>) -> Step {
    let confirmed_successor =
        linked.filter(|(successor, _)| mark.refers_to(successor) && !successor.is_deleting());
    let Some((successor, link)) = confirmed_successor else {
        // The confirmed successor was deleted. Starting over is safe only with an ID to observe. Without an ID, a new
        // successor would create the resource again.
        return if mark.had_id {
            undo::undo_after_successor_deleted(world, mark)
        } else {
            become_alias(world, Move::StopForwarding, mark, Phase::Released)
        };
    };
    if !link.active {
        return activate(world, mark, (successor, link));
    }
    move_attachments_to_successor(world, successor, SecretOwners::Both)
        .unwrap_or_else(|| become_alias(world, Move::Complete, mark, Phase::Forwarding))
}

/// The next step toward letting a confirmed successor manage the live resource. Time may have passed since the
/// confirmation, so this checks the successor again, and only then moves the Secret and the Usages.
fn activate(world: &HandoverInput<'_>, mark: &Handover, (successor, link): (&Value, &Link)) -> Step {
    let desired = match successor::desired_state(world, mark) {
        Ok(desired) => desired,
        Err(reasons) => return Step::Blocked(reasons),
    };
    match check_successor(world, mark, (successor, link), &desired) {
        Observation::Confirmed => {
            if let Some(step) = move_attachments_to_successor(world, successor, SecretOwners::Both) {
                return step;
            }
            Step::Do(Move::Activate, successor::activate(world, mark, (successor, link), &desired))
        }
        Observation::Pending => Step::Wait(Awaited::Provider),
        // Another run may be activating the successor right now. `Retiring` writes to the successor, which makes that
        // run's write fail with a conflict.
        Observation::Refuted(reasons) => write_mark(world, Move::Abandon(reasons), mark, Phase::Retiring),
    }
}

/// Enters `phase` and removes the provider's finalizer. No provider reconciles an alias, so its deletion would hang.
fn become_alias(world: &HandoverInput<'_>, action: Move, mark: &Handover, phase: Phase) -> Step {
    // Remove our do-not-prune annotations: deleting an alias deletes no live resource, so Helm, Flux or Argo CD may
    // prune it when the manifest switches to the new kind.
    let wants_exemptions = false;
    let mut patch = prune_exemptions_patch(world.old, wants_exemptions).unwrap_or_default();
    json_patch::merge(&mut patch, &mark.patch_for_phase(phase));
    patch["metadata"]["finalizers"] = json!(finalizers_without_provider(world.old));
    Step::Do(action, Write::patch(world.old, patch))
}
