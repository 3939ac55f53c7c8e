//! Runs one handover, which moves a live database from an object of the old kind to its successor: an object of the new
//! kind with the same name. Afterwards the old object is an alias, whose edits are forwarded to the successor.
//!
//! `drive` loops: it reads the objects, and asks the pure function `handover::next` for the next `Step`. That is a
//! `Move` with the write that makes it, or a wait, or a reason to stop. This file only carries the steps out.

use std::time::Duration;

use linode_migrate_core::base::{Object, Write};
use linode_migrate_core::findings::Finding;
use linode_migrate_core::handover::{self, Actor, Awaited, HandoverInput, Move, SettledState, Step};
use tokio::time::sleep;

use super::Driver;
use super::provider_wait::ProviderWait;
use super::snapshot::Snapshot;
use crate::client::ApiError;

/// Far more than a handover takes. Stops the loop if another writer keeps undoing our moves.
const MAX_ATTEMPTED_MOVES: usize = 100;
/// Crossplane also answers 409 to a delete while its cache shows the object as in use, so pause after a conflict.
const CONFLICT_PAUSE: Duration = Duration::from_millis(50);

/// The moves that `drive` made, and the step at which it stopped.
pub struct DriverOutcome {
    pub moves: Vec<Move>,
    pub step: Step,
}

/// What one call of `drive` remembers between steps.
#[derive(Default)]
struct Progress {
    moves_made: Vec<Move>,
    moves_attempted: usize,
    /// Why this call has given up the handover and begun to undo it. Empty if it has not.
    abandon_reasons: Vec<Finding>,
    provider_wait: Option<ProviderWait>,
}

impl Driver<'_> {
    /// The next step, without taking it. None if the old object is gone.
    pub async fn preview(&self, name: &str) -> Result<Option<Step>, ApiError> {
        let Some(snapshot) = self.read_snapshot(name).await? else { return Ok(None) };
        Ok(Some(handover::next(&self.handover_input(&snapshot))))
    }

    /// Takes steps until the handover is done, is blocked, or has to wait. None if the old object is gone.
    pub async fn drive(&self, name: &str) -> Result<Option<DriverOutcome>, ApiError> {
        let mut progress = Progress::default();
        while progress.moves_attempted < MAX_ATTEMPTED_MOVES {
            let Some(snapshot) = self.read_snapshot(name).await? else { return Ok(None) };
            let timed_out = progress.provider_wait.as_ref().is_some_and(ProviderWait::is_overdue);
            let input = HandoverInput { observation_timed_out: timed_out, ..self.handover_input(&snapshot) };
            let step = handover::next(&input);

            let has_abandoned = !progress.abandon_reasons.is_empty();
            if has_abandoned && is_before_handover(&step) {
                // The undoing is complete. Do not start again: a new attempt would fail the same way.
                let step = Step::Blocked(progress.abandon_reasons);
                return Ok(Some(DriverOutcome { moves: progress.moves_made, step }));
            }
            // The controller does not wait here: its watch calls `drive` again when the successor changes.
            let may_wait = !timed_out && self.actor != Actor::Controller;
            match step {
                Step::Do(next_move, write) => {
                    self.attempt_move(name, &snapshot, next_move, &write, &mut progress).await?;
                }
                Step::Wait(Awaited::Provider) if may_wait => {
                    let wait = progress
                        .provider_wait
                        .get_or_insert_with(|| ProviderWait::begin(self.provider_timeout));
                    self.wait_for_provider(&snapshot, wait).await?;
                }
                last_step => {
                    self.write_alias_status(&input, &last_step).await?;
                    return Ok(Some(DriverOutcome { moves: progress.moves_made, step: last_step }));
                }
            }
        }
        let conflict = ApiError::Refused { code: 409, message: "another writer undoes each step".to_owned() };
        Err(self.record_failure(name, conflict).await)
    }

    /// Sends the write of one move. An outdated `snapshot` is no error: the move is not made, and `drive` reads again.
    async fn attempt_move(
        &self,
        name: &str,
        snapshot: &Snapshot,
        next_move: Move,
        write: &Write,
        progress: &mut Progress,
    ) -> Result<(), ApiError> {
        self.require_secret_access(snapshot)?;
        progress.moves_attempted += 1;
        match &next_move {
            // Note this before the write, which can succeed even if its response is lost.
            Move::Abandon(reasons) => progress.abandon_reasons.clone_from(reasons),
            // A new successor gets the whole `provider_timeout`.
            Move::CreateSuccessor => progress.provider_wait = None,
            // This move can make the successor a Secret's owner, so check that it was not deleted or recreated.
            Move::GiveSecret if !self.is_successor_uid_unchanged(snapshot).await? => return Ok(()),
            _ => {}
        }
        match self.cluster.write(write).await {
            Ok(_) => {}
            Err(ApiError::Outdated(_)) => {
                sleep(CONFLICT_PAUSE).await;
                return Ok(());
            }
            Err(error) => return Err(self.record_failure(name, error).await),
        }
        let description = next_move.description();
        tracing::info!(kind = snapshot.old.kind(), name, step = description);
        self.cluster.record_move_event(&snapshot.old, &next_move).await;
        progress.moves_made.push(next_move);
        Ok(())
    }

    /// Fails if the Secrets could not be read, unless `migrate` only has an alias's edits to forward.
    fn require_secret_access(&self, snapshot: &Snapshot) -> Result<(), ApiError> {
        // Forwarding needs no Secret, so a missing right to read Secrets does not block it.
        let only_forwards = self.actor == Actor::Migrator && handover::is_handed_over(&snapshot.old);
        if !only_forwards && let Some(message) = &snapshot.secrets.forbidden_message {
            return Err(ApiError::Refused { code: 403, message: message.clone() });
        }
        Ok(())
    }

    /// Records `error` in an Event and in the alias's status, if we are the controller, and returns it. A failure to
    /// record is ignored, so that it does not hide `error`.
    async fn record_failure(&self, name: &str, error: ApiError) -> ApiError {
        if let Ok(Some(snapshot)) = self.read_snapshot(name).await {
            let step = Step::Blocked(vec![handover::write_failed_finding(&error.to_string())]);
            drop(self.write_alias_status(&self.handover_input(&snapshot), &step).await);
        }
        error
    }

    /// Whether the live successor has the UID of the one in `snapshot`.
    async fn is_successor_uid_unchanged(&self, snapshot: &Snapshot) -> Result<bool, ApiError> {
        let live = self.read_successor(snapshot.old.name()).await?;
        Ok(live.as_ref().map(Object::uid) == snapshot.successor.as_ref().map(Object::uid))
    }

    /// Copies the successor's status to the alias, and reports a blocked `step` there and in an Event. Does nothing
    /// unless we are the controller.
    async fn write_alias_status(&self, input: &HandoverInput<'_>, step: &Step) -> Result<(), ApiError> {
        if self.actor != Actor::Controller {
            return Ok(());
        }
        let Some(crd) = self.crds.get(self.succession.old) else { return Ok(()) };
        let Some(write) =
            handover::alias_status_patch(input, step, &crd.at_provider_fields, jiff::Timestamp::now())
        else {
            return Ok(());
        };
        if let Step::Blocked(findings) = step {
            self.cluster.record_error_events(input.old, findings).await;
        }
        self.cluster.write(&write).await.map(drop)
    }
}

/// Whether `step` is one that a handover has before it begins: its first move, or the state before that.
fn is_before_handover(step: &Step) -> bool {
    matches!(step, Step::Do(Move::PauseOldObject, _) | Step::Done(SettledState::NotHandedOver))
}
