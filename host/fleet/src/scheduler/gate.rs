//! A semaphore that lets the most urgent pod in first.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Mutex;

use jiff::Timestamp;
use tokio::sync::oneshot;

use crate::lock;

/// The priority, and then the age.
pub type Rank = (Reverse<i32>, Timestamp);

pub struct Gate(Mutex<Line>);

struct Line {
    free: usize,
    arrivals: u64,
    waiting: BTreeMap<(Rank, u64), oneshot::Sender<()>>,
}

pub struct Pass<'a>(&'a Gate);

impl Gate {
    pub fn new(free: usize) -> Self {
        Self(Mutex::new(Line {
            free,
            arrivals: 0,
            waiting: BTreeMap::new(),
        }))
    }

    /// Must be awaited to its end, or a pass may be lost.
    pub async fn enter(&self, rank: Rank) -> Pass<'_> {
        if let Some(called) = self.queue(rank) {
            let _ = called.await;
        }
        Pass(self)
    }

    fn queue(&self, rank: Rank) -> Option<oneshot::Receiver<()>> {
        let line = &mut *lock(&self.0);
        if line.free > 0 {
            line.free -= 1;
            return None;
        }
        let (call, called) = oneshot::channel();
        line.arrivals += 1;
        line.waiting.insert((rank, line.arrivals), call);
        Some(called)
    }
}

impl Drop for Pass<'_> {
    fn drop(&mut self) {
        let mut line = lock(&self.0.0);
        match line.waiting.pop_first() {
            Some((_, call)) => _ = call.send(()),
            None => line.free += 1,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn higher_priority_enters_first_then_the_older_then_the_earlier() {
        let gate = Gate::new(1);
        let queue =
            |(priority, second)| gate.queue((Reverse(priority), Timestamp::constant(second, 0)));
        assert!(queue((0, 0)).is_none());
        let mut line = [(0, 2), (0, 1), (9, 3), (0, 1)].map(|rank| queue(rank).unwrap());
        let order = [(); 4].map(|()| {
            drop(Pass(&gate));
            line.iter_mut().position(|called| called.try_recv().is_ok())
        });
        assert_eq!(order, [2, 1, 3, 0].map(Some));
    }
}
