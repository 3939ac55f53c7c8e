//! Chooses the timeout of each watch request. An idle watch is known to be *in sync*, to have missed no event, when the
//! API server ends it on time. So short watches give fresh data, and long ones cost fewer requests.

use std::time::Duration;

use tokio::sync::watch;
use tokio::time::Instant;

/// The timeout of the first short watch after a reconnect or a new demand. An admission review may wait for its end.
const SHORTEST_WATCH_SECONDS: u32 = 1;
/// The timeout of a watch while a `ShortWatchDemand` is active.
const SHORT_WATCH_SECONDS: u32 = 5;
/// The timeout under `WatchTimeouts::Heartbeat`.
const HEARTBEAT_WATCH_SECONDS: u32 = 10;
/// The timeout when nobody needs fresh data. It is close to the most that kube allows.
pub(super) const LONG_WATCH_SECONDS: u32 = 290;
/// A `ShortWatchDemand` stays active for this long after its last renewal.
const DEMAND_ACTIVE_FOR: Duration = Duration::from_mins(1);
/// How late the API server may end a short watch. After that the connection counts as dead.
pub(super) const GRACE_SECONDS: u32 = 2;
/// The longest time between two `WatchEvent::InSync` of a healthy watch, while a `ShortWatchDemand` is active.
pub const MAX_SYNC_GAP: Duration = Duration::from_secs((SHORT_WATCH_SECONDS + GRACE_SECONDS) as u64);
/// Like `MAX_SYNC_GAP`, for the heartbeat watch, with extra time for a slow API server to open the next watch.
pub const MAX_HEARTBEAT_SYNC_GAP: Duration =
    Duration::from_secs(HEARTBEAT_WATCH_SECONDS as u64).saturating_add(MAX_SYNC_GAP);

#[derive(Clone, Copy)]
pub enum WatchTimeouts<'d> {
    AlwaysLong,
    /// Always use fairly short watches. If one does not end on time, the client is replaced, which makes every other
    /// watch reconnect too. So a replica needs only one such watch.
    Heartbeat,
    /// Use short watches while the demand is active, and long ones otherwise.
    ShortOnDemand(&'d ShortWatchDemand),
}

impl WatchTimeouts<'_> {
    /// The timeout of the next watch. `was_interrupted`: a new demand or a reconnect cut the previous watch short.
    pub(super) fn watch_seconds(self, was_interrupted: bool) -> u32 {
        let short_seconds = match self {
            Self::Heartbeat => HEARTBEAT_WATCH_SECONDS,
            Self::ShortOnDemand(demand) if ShortWatchDemand::is_active(*demand.renewed_at.borrow()) => {
                SHORT_WATCH_SECONDS
            }
            Self::AlwaysLong | Self::ShortOnDemand(_) => return LONG_WATCH_SECONDS,
        };
        if was_interrupted { SHORTEST_WATCH_SECONDS } else { short_seconds }
    }

    /// Completes when the `ShortWatchDemand` becomes active. Never completes for the other variants.
    pub(super) async fn await_new_demand(self) {
        match self {
            Self::ShortOnDemand(demand) => drop(demand.renewed_at.subscribe().changed().await),
            Self::AlwaysLong | Self::Heartbeat => std::future::pending().await,
        }
    }
}

/// Lets a reader ask for short watches. It is active until `DEMAND_ACTIVE_FOR` after the last call of `renew`.
#[derive(Default)]
pub struct ShortWatchDemand {
    /// The time of the last renewal. The running watches subscribe to it, and are woken only when it becomes active.
    renewed_at: watch::Sender<Option<Instant>>,
}

impl ShortWatchDemand {
    fn is_active(renewed_at: Option<Instant>) -> bool {
        renewed_at.is_some_and(|at| at.elapsed() < DEMAND_ACTIVE_FOR)
    }

    /// Activates or extends the demand. Only an activation interrupts the running watches, which are long until then.
    pub fn renew(&self) {
        self.renewed_at.send_if_modified(|renewed_at| {
            let was_active = Self::is_active(*renewed_at);
            *renewed_at = Some(Instant::now());
            !was_active
        });
    }
}
