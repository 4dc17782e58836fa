//! Each sample comes with a ticket, which is good for one commit to each of its nodes.
//!
//! Settling spends it too, so a commit that is held up on the way can never land afterwards.
//! A ticket is good only in the process that issued it and only for a while, so nothing needs storing.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use berth_cluster::Name;
use foldhash::HashMap;

use super::commit::Failure;
use crate::lock;

const LIFETIME: Duration = Duration::from_secs(60);

/// A ticket's serial number, and a node.
type Use = (u64, Name);

pub struct Tickets {
    issuer: String,
    started: Instant,
    issued: AtomicU64,
    spent: Mutex<Spent>,
}

#[derive(Default)]
struct Spent {
    /// Each with why its commit failed.
    uses: HashMap<Use, Option<Failure>>,
    oldest_first: VecDeque<(Duration, Use)>,
}

impl Default for Tickets {
    fn default() -> Self {
        let issuer = format!("{:016x}", crate::unique_number());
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
        // The clock is read under the lock, so a use that was forgotten is always of an expired ticket.
        let mut spent = lock(&self.spent);
        self.parse(ticket).is_some_and(|(serial, issued)| {
            spent.add((serial, node.clone()), issued, self.started.elapsed())
        })
    }

    /// Keeps the cause for whoever settles the commit.
    pub fn note_failure(&self, ticket: &str, node: &Name, failure: &Failure) {
        if let Some((serial, _)) = self.parse(ticket) {
            lock(&self.spent)
                .uses
                .entry((serial, node.clone()))
                .and_modify(|it| *it = Some(failure.clone()));
        }
    }

    pub fn failure(&self, ticket: &str, node: &Name) -> Option<Failure> {
        lock(&self.spent)
            .uses
            .get(&(self.parse(ticket)?.0, node.clone()))?
            .clone()
    }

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
        let (tickets, [a, b]) = (Tickets::default(), ["a", "b"].map(Name::from));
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
