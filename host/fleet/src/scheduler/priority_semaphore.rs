//! A semaphore that lets the most urgent pod in first. The pods that wait for it are the
//! scheduler's queue.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::oneshot;

/// The priority, and then the time of creation. The least goes first.
pub type QueueOrder = (Reverse<i32>, Timestamp);

/// Grants permits by [`QueueOrder`], and among equals in the order of arrival.
pub struct PrioritySemaphore(Mutex<State>);

struct State {
    free: usize,
    arrivals: u64,
    waiting: BTreeMap<(QueueOrder, u64), oneshot::Sender<()>>,
}

/// Passes to the next pod when it is dropped.
pub struct Permit<'a>(&'a PrioritySemaphore);

impl PrioritySemaphore {
    pub fn new(free: usize) -> Self {
        Self(Mutex::new(State {
            free,
            arrivals: 0,
            waiting: BTreeMap::new(),
        }))
    }

    /// Must be awaited to its end, or a permit may be lost.
    pub async fn acquire(&self, order: QueueOrder) -> Permit<'_> {
        if let Some(granted) = self.enqueue(order) {
            let _ = granted.await;
        }
        Permit(self)
    }

    /// Takes a free permit, or else returns where one will be granted.
    fn enqueue(&self, order: QueueOrder) -> Option<oneshot::Receiver<()>> {
        let state = &mut *self.0.lock();
        if state.free > 0 {
            state.free -= 1;
            return None;
        }
        let (grant, granted) = oneshot::channel();
        state.arrivals += 1;
        state.waiting.insert((order, state.arrivals), grant);
        Some(granted)
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        let mut state = self.0.0.lock();
        match state.waiting.pop_first() {
            Some((_, grant)) => {
                let _ = grant.send(());
            }
            None => state.free += 1,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn higher_priority_enters_first_then_the_older_then_the_earlier() {
        let semaphore = PrioritySemaphore::new(1);
        let queue = |(priority, second)| {
            semaphore.enqueue((Reverse(priority), Timestamp::constant(second, 0)))
        };
        assert!(queue((0, 0)).is_none());
        let mut line = [(0, 2), (0, 1), (9, 3), (0, 1)].map(|rank| queue(rank).unwrap());
        let order = [(); 4].map(|()| {
            drop(Permit(&semaphore));
            line.iter_mut().position(|called| called.try_recv().is_ok())
        });
        assert_eq!(order, [2, 1, 3, 0].map(Some));
    }
}
