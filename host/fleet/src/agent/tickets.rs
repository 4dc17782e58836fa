//! Each sample comes with a ticket, which is good for one commit to each of its nodes.
//!
//! Settling spends it too, so a commit that is held up on the way can never land afterwards. A
//! ticket is good only in the process that issued it and only for a while, so nothing needs
//! storing.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use berth_cluster::Name;
use foldhash::HashMap;
use parking_lot::Mutex;

use super::failure::FailureSummary;
use crate::random::unique_number;

const LIFETIME: Duration = Duration::from_secs(60);

/// A ticket's serial number, and a node.
type Use = (u64, Name);

/// Issues tickets of the form `ISSUER.SERIAL.MILLISECONDS`, and remembers their uses.
pub struct Tickets {
    issuer: String,
    started: Instant,
    issued: AtomicU64,
    spent: Mutex<Spent>,
}

#[derive(Default)]
struct Spent {
    /// Each use, with why its commit failed, if it did.
    uses: HashMap<Use, Option<FailureSummary>>,
    /// The same uses, each with its time, for forgetting them.
    oldest_first: VecDeque<(Duration, Use)>,
}

impl Default for Tickets {
    fn default() -> Self {
        let issuer = format!("{:016x}", unique_number());
        Self {
            issuer,
            started: Instant::now(),
            issued: AtomicU64::new(0),
            spent: Mutex::default(),
        }
    }
}

impl Tickets {
    pub fn issue(&self) -> String {
        let serial = self.issued.fetch_add(1, Ordering::Relaxed);
        format!(
            "{}.{serial}.{}",
            self.issuer,
            self.started.elapsed().as_millis()
        )
    }

    /// Returns whether the ticket was still good for this node.
    pub fn spend(&self, ticket: &str, node: &Name) -> bool {
        let Some((serial, issued)) = self.parse(ticket) else {
            return false;
        };
        let mut spent = self.spent.lock();
        // The clock is read under the lock, so a forgotten use is always of an expired ticket.
        let now = self.started.elapsed();
        spent.add((serial, node.clone()), issued, now)
    }

    /// Keeps the cause for whoever settles the commit.
    pub fn note_failure(&self, ticket: &str, node: &Name, failure: FailureSummary) {
        let Some((serial, _)) = self.parse(ticket) else {
            return;
        };
        if let Some(noted) = self.spent.lock().uses.get_mut(&(serial, node.clone())) {
            *noted = Some(failure);
        }
    }

    pub fn failure(&self, ticket: &str, node: &Name) -> Option<FailureSummary> {
        let (serial, _) = self.parse(ticket)?;
        self.spent.lock().uses.get(&(serial, node.clone()))?.clone()
    }

    /// The serial number and the time of issue, if this process issued the ticket.
    fn parse(&self, ticket: &str) -> Option<(u64, Duration)> {
        let (serial, millis) = ticket
            .strip_prefix(&self.issuer)?
            .strip_prefix('.')?
            .split_once('.')?;
        Some((
            serial.parse().ok()?,
            Duration::from_millis(millis.parse().ok()?),
        ))
    }
}

impl Spent {
    /// Records the use, and returns true, unless it is a repeat or the ticket has expired.
    fn add(&mut self, used: Use, issued: Duration, now: Duration) -> bool {
        while let Some((_, old)) = self
            .oldest_first
            .pop_front_if(|(spent, _)| *spent + LIFETIME < now)
        {
            self.uses.remove(&old);
        }
        let is_good = now.checked_sub(issued).is_some_and(|age| age <= LIFETIME)
            && !self.uses.contains_key(&used);
        if is_good {
            self.uses.insert(used.clone(), None);
            self.oldest_first.push_back((now, used));
        }
        is_good
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ticket_is_good_once_for_each_node_and_only_where_it_was_issued() {
        let tickets = Tickets::default();
        let [a, b] = ["a", "b"].map(Name::from);
        let ticket = tickets.issue();
        assert!(!Tickets::default().spend(&ticket, &a));
        assert_eq!(
            [&a, &a, &b].map(|node| tickets.spend(&ticket, node)),
            [true, false, true]
        );
        assert!(tickets.spend(&tickets.issue(), &a));
    }

    #[test]
    fn a_use_is_forgotten_only_once_its_ticket_has_expired() {
        let mut spent = Spent::default();
        let mut add =
            |second| spent.add((0, "a".into()), Duration::ZERO, Duration::from_secs(second));
        assert!(add(0));
        assert!(!(0..200).any(add));
        assert!(spent.uses.is_empty());
    }
}
