//! A lock with two priorities, which orders the sweeps. A sweep converts all stored objects of one kind.
//! A sweep is urgent if a field of its kind changes type, because the provider cannot start until those objects are
//! converted. Urgent sweeps never wait. The others are queued: one runs at a time, and pauses while an urgent one runs.

use tokio::sync::{Mutex, MutexGuard, watch};

#[derive(Default)]
pub struct SweepLock {
    /// Counts the urgent sweeps: each holds a receiver, so `closed` completes when none is running.
    urgent: watch::Sender<()>,
    queue: Mutex<()>,
}

/// A sweep holds this while it runs.
pub enum SweepGuard<'a> {
    Urgent { _held: watch::Receiver<()> },
    Queued { _held: MutexGuard<'a, ()>, urgent: &'a watch::Sender<()> },
}

impl SweepLock {
    pub fn urgent(&self) -> SweepGuard<'_> {
        SweepGuard::Urgent { _held: self.urgent.subscribe() }
    }

    /// Waits until no other queued sweep runs. That limits how many pages of objects are in memory.
    pub async fn queued(&self) -> SweepGuard<'_> {
        SweepGuard::Queued { _held: self.queue.lock().await, urgent: &self.urgent }
    }
}

impl SweepGuard<'_> {
    /// In a queued sweep, waits until no urgent sweep is running. In an urgent sweep, returns immediately.
    pub async fn wait_for_urgent(&self) {
        if let Self::Queued { urgent, .. } = self {
            urgent.closed().await;
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_queued_sweep_waits_for_every_urgent_one() {
        let precedence = SweepLock::default();
        let queued = precedence.queued().await;
        let may_go = |turn: &SweepGuard<'_>| turn.wait_for_urgent().now_or_never().is_some();
        assert!(may_go(&queued) && precedence.queued().now_or_never().is_none());
        let first = precedence.urgent();
        let second = precedence.urgent();
        assert!(may_go(&first) && may_go(&second) && !may_go(&queued));
        drop(first);
        assert!(!may_go(&queued));
        drop(second);
        assert!(may_go(&queued));
    }
}
