//! Which sweep goes first. The provider waits for the kinds whose fields change their type, and for no other.

use tokio::sync::{Mutex, MutexGuard, watch};

#[derive(Default)]
pub struct Precedence {
    /// Each urgent sweep holds a receiver.
    urgent: watch::Sender<()>,
    queue: Mutex<()>,
}

pub enum Turn<'a> {
    Urgent { _held: watch::Receiver<()> },
    Queued { _held: MutexGuard<'a, ()>, urgent: &'a watch::Sender<()> },
}

impl Precedence {
    pub fn urgent(&self) -> Turn<'_> {
        Turn::Urgent { _held: self.urgent.subscribe() }
    }

    /// One at a time, which bounds the pages that are held in memory.
    pub async fn queued(&self) -> Turn<'_> {
        Turn::Queued { _held: self.queue.lock().await, urgent: &self.urgent }
    }
}

impl Turn<'_> {
    /// Waits while another sweep is more urgent.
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
        let precedence = Precedence::default();
        let queued = precedence.queued().await;
        let may_go = |turn: &Turn<'_>| turn.wait_for_urgent().now_or_never().is_some();
        assert!(may_go(&queued) && precedence.queued().now_or_never().is_none());
        let (first, second) = (precedence.urgent(), precedence.urgent());
        assert!(may_go(&first) && may_go(&second) && !may_go(&queued));
        drop(first);
        assert!(!may_go(&queued));
        drop(second);
        assert!(may_go(&queued));
    }
}
