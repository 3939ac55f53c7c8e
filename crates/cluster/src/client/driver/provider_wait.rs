//! Waits for the provider to *observe* the successor, the new-kind object that is to take over a database: to read the
//! database from the cloud's API into that object's status.
//!
//! The provider observes when the successor changes, and otherwise only every ten minutes. So we request an observation
//! by writing to the successor. But a write also makes the provider discard a running observation. So we wait until the
//! first has ended, and then pause as long as it took. The pauses double, in case a later observation takes longer.

use std::time::Duration;

use linode_migrate_core::base::{ConditionStatus, Managed, Object};
use linode_migrate_core::handover;
use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::Driver;
use super::snapshot::Snapshot;
use crate::client::{ApiError, pauses_up_to};

/// The shortest pause before we request another observation. Each observation is four calls to the cloud's API.
const MIN_OBSERVE_PAUSE: Duration = Duration::from_secs(2);
/// The longest such pause. The provider aborts an observation after this long.
const MAX_OBSERVE_PAUSE: Duration = Duration::from_mins(3);
/// The longest pause between two reads of the successor, while we wait for the provider.
const MAX_POLL_PAUSE: Duration = Duration::from_secs(2);

/// The timers of one wait, which can span many calls of `wait_for_provider`.
pub(super) struct ProviderWait {
    began: Instant,
    deadline: Instant,
    /// None while the successor is not `Synced`.
    next_request: Option<ScheduledRequest>,
}

/// A request for an observation that is not sent yet.
#[derive(Clone, Copy)]
struct ScheduledRequest {
    due: Instant,
    /// The pause that ends at `due`.
    pause: Duration,
}

impl Driver<'_> {
    /// Returns when the successor has changed, the deadline has passed, or another observation has been requested.
    pub(super) async fn wait_for_provider(
        &self,
        snapshot: &Snapshot,
        wait: &mut ProviderWait,
    ) -> Result<(), ApiError> {
        wait.update_schedule(snapshot.successor.as_ref());
        let has_changed = self.poll_successor(snapshot, wait.wake_at()).await?;
        if has_changed || wait.is_overdue() {
            return Ok(());
        }
        let Some(due_request) = wait.next_request else { return Ok(()) };
        wait.schedule_request(due_request.pause * 2);
        let Some(write) = snapshot.successor.as_ref().and_then(handover::request_observation) else {
            return Ok(());
        };
        match self.cluster.write(&write).await {
            // `Outdated`: the successor has changed after all, and the caller reads it again.
            Ok(_) | Err(ApiError::Outdated(_)) => Ok(()),
            Err(error) => Err(error),
        }
    }

    /// Reads the successor repeatedly until it differs from `snapshot`, or `until` has passed. Returns whether it does.
    async fn poll_successor(&self, snapshot: &Snapshot, until: Instant) -> Result<bool, ApiError> {
        for pause in pauses_up_to(MAX_POLL_PAUSE).skip(1) {
            if Instant::now() >= until {
                break;
            }
            sleep(pause).await;
            if self.read_successor(snapshot.old.name()).await? != snapshot.successor {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

impl ProviderWait {
    pub fn begin(provider_timeout: Duration) -> Self {
        let began = Instant::now();
        Self { began, deadline: began + provider_timeout, next_request: None }
    }

    /// Schedules the first request once the successor is `Synced`. While it is not, the provider is still observing or
    /// will retry by itself, so nothing is requested.
    fn update_schedule(&mut self, successor: Option<&Value>) {
        let is_synced =
            successor.is_some_and(|object| object.condition("Synced").status == ConditionStatus::True);
        if !is_synced {
            self.next_request = None;
        } else if self.next_request.is_none() {
            self.schedule_request(self.began.elapsed());
        }
    }

    fn schedule_request(&mut self, pause: Duration) {
        let pause = pause.clamp(MIN_OBSERVE_PAUSE, MAX_OBSERVE_PAUSE);
        self.next_request = Some(ScheduledRequest { due: Instant::now() + pause, pause });
    }

    pub fn is_overdue(&self) -> bool {
        Instant::now() >= self.deadline
    }

    /// When to stop polling: at the next request, or at the deadline if that comes first.
    fn wake_at(&self) -> Instant {
        match self.next_request {
            Some(request) => request.due.min(self.deadline),
            None => self.deadline,
        }
    }
}
