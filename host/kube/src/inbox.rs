//! The channel from the I/O thread to the engine's.

use berth_pipeline::{Event, Policy};
use tokio::sync::mpsc;

/// Sends events to the engine, in batches.
#[derive(Clone)]
pub struct Inbox(mpsc::Sender<Vec<Event>>);

impl Inbox {
    /// Senders wait while this many batches are unread.
    pub(crate) fn new(batches: usize) -> (Self, mpsc::Receiver<Vec<Event>>) {
        let (sender, receiver) = mpsc::channel(batches);
        (Self(sender), receiver)
    }

    /// Events that come after the engine has stopped are dropped.
    pub async fn send(&self, events: Vec<Event>) {
        if !events.is_empty() {
            let _ = self.0.send(events).await;
        }
    }

    /// Sends a new policy from a thread that is outside the runtime.
    pub(crate) fn reload(&self, policy: Policy) {
        let _ = self.0.blocking_send(vec![Event::Reloaded(policy)]);
    }
}
