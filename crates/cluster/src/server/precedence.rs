//! Which sweep goes first. The provider waits for the kinds whose fields change their type, and for no other.

use tokio::sync::{Mutex, MutexGuard, watch};

#[derive(Default)]
pub struct Precedence {
    /// Each urgent sweep holds a receiver.
    urgent: watch::Sender<()>,
    line: Mutex<()>,
}

pub enum Turn<'a> {
    Urgent { _held: watch::Receiver<()> },
    InLine { _held: MutexGuard<'a, ()>, urgent: &'a watch::Sender<()> },
}

impl Precedence {
    pub fn urgent(&self) -> Turn<'_> {
        Turn::Urgent { _held: self.urgent.subscribe() }
    }

    /// One at a time, which bounds the pages that are held in memory.
    pub async fn in_line(&self) -> Turn<'_> {
        Turn::InLine { _held: self.line.lock().await, urgent: &self.urgent }
    }
}

impl Turn<'_> {
    /// Waits while another sweep is more urgent.
    pub async fn give_way(&self) {
        if let Self::InLine { urgent, .. } = self {
            urgent.closed().await;
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_sweep_in_line_waits_for_every_urgent_one() {
        let precedence = Precedence::default();
        let in_line = precedence.in_line().await;
        let may_go = |turn: &Turn<'_>| turn.give_way().now_or_never().is_some();
        assert!(may_go(&in_line) && precedence.in_line().now_or_never().is_none());
        let (first, second) = (precedence.urgent(), precedence.urgent());
        assert!(may_go(&first) && may_go(&second) && !may_go(&in_line));
        drop(first);
        assert!(!may_go(&in_line));
        drop(second);
        assert!(may_go(&in_line));
    }
}
