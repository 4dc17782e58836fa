//! The pending pods, and when each is next looked at.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use berth_cluster::{Generation, Name, Pod, Time};
use foldhash::HashMap;

/// Older pods go first, but a new one does not wait for thousands to be parked again.
const MAX_RECHECKS_IN_A_ROW: u32 = 8;

/// A pending pod and its history.
pub(crate) struct Pending {
    pub pod: Arc<Pod>,
    pub queued_at: Time,
    pub attempts: u32,
    pub rejections: u32,
    pub errors: u32,
    pub backoff_ends: Time,
    /// Set while its last rejection may still stand. It is then rechecked before any new attempt.
    pub blocked: Option<Blocked>,
    /// Nodes that Reserve refused. They go last, so that the other feasible nodes get a turn.
    pub refused_nodes: Vec<Name>,
    /// The last message about it, and when that was sent.
    pub reported: Option<(String, Time)>,
    order: u64,
    place: Place,
}

pub(crate) struct Blocked {
    pub pipeline: usize,
    /// The slots of the plugins that rejected it.
    pub by: Vec<usize>,
    /// Those of them that alone stand between it and a node that kube-scheduler would pass.
    pub custom: Vec<usize>,
    /// Reserve refused it, which Filters alone cannot recheck.
    pub in_reserve: bool,
    pub since: Generation,
    /// When to attempt it again, even if nothing has changed.
    pub until: Time,
    /// A search for victims is costly, so changes do not bring the next one forward beyond this.
    pub rests_until: Time,
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    /// It is gated, or another scheduler's.
    Held,
    Active,
    /// Active, but it will probably be parked again.
    Recheck,
    Backoff,
    Parked(Time),
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct QueueLengths {
    pub active: usize,
    pub backoff: usize,
    pub unschedulable: usize,
}

pub type Arrivals = BTreeMap<(&'static str, &'static str), u64>;

#[derive(Default)]
pub(crate) struct Queue {
    pub arrivals: Arrivals,
    pods: HashMap<Name, Pending>,
    active: BTreeMap<(Reverse<i32>, u64), Name>,
    rechecks: BTreeMap<(Reverse<i32>, u64), Name>,
    rechecks_in_a_row: u32,
    backoff: BTreeMap<(Time, u64), Name>,
    parked: BTreeMap<(Time, u64), Name>,
    next_order: u64,
}

impl Queue {
    pub fn newcomer(&mut self, pod: Arc<Pod>, now: Time) -> Pending {
        self.next_order += 1;
        Pending {
            pod,
            queued_at: now,
            attempts: 0,
            rejections: 0,
            errors: 0,
            backoff_ends: Time::ZERO,
            blocked: None,
            refused_nodes: Vec::new(),
            reported: None,
            order: self.next_order,
            place: Place::Held,
        }
    }

    /// Puts a pod behind the others of its priority, once it is queued again.
    pub fn send_to_back(&mut self, pending: &mut Pending) {
        self.next_order += 1;
        pending.order = self.next_order;
    }

    pub fn hold(&mut self, pending: Pending) {
        self.insert(pending, Place::Held);
    }

    /// `event` is the cause, as the metrics name it.
    pub fn activate(&mut self, pending: Pending, now: Time, event: &'static str) {
        let place = match pending.blocked {
            _ if pending.backoff_ends > now => Place::Backoff,
            Some(_) => Place::Recheck,
            None => Place::Active,
        };
        self.count_arrival(
            if place == Place::Backoff {
                "backoff"
            } else {
                "active"
            },
            event,
        );
        self.insert(pending, place);
    }

    pub fn count_arrival(&mut self, queue: &'static str, event: &'static str) {
        *self.arrivals.entry((queue, event)).or_default() += 1;
    }

    pub fn park(&mut self, pending: Pending, until: Time) {
        self.insert(pending, Place::Parked(until));
    }

    /// Undoes `remove`.
    pub fn put_back(&mut self, pending: Pending) {
        let place = pending.place;
        self.insert(pending, place);
    }

    fn insert(&mut self, mut pending: Pending, place: Place) {
        let (uid, order) = (pending.pod.uid.clone(), pending.order);
        pending.place = place;
        match place {
            Place::Held => None,
            Place::Active => self
                .active
                .insert((Reverse(pending.pod.priority), order), uid.clone()),
            Place::Recheck => self
                .rechecks
                .insert((Reverse(pending.pod.priority), order), uid.clone()),
            Place::Backoff => self
                .backoff
                .insert((pending.backoff_ends, order), uid.clone()),
            Place::Parked(until) => self.parked.insert((until, order), uid.clone()),
        };
        self.pods.insert(uid, pending);
    }

    pub fn contains(&self, uid: &str) -> bool {
        self.pods.contains_key(uid)
    }

    pub fn remove(&mut self, uid: &str) -> Option<Pending> {
        let pending = self.pods.remove(uid)?;
        match pending.place {
            Place::Held => None,
            Place::Active => self
                .active
                .remove(&(Reverse(pending.pod.priority), pending.order)),
            Place::Recheck => self
                .rechecks
                .remove(&(Reverse(pending.pod.priority), pending.order)),
            Place::Backoff => self.backoff.remove(&(pending.backoff_ends, pending.order)),
            Place::Parked(until) => self.parked.remove(&(until, pending.order)),
        };
        Some(pending)
    }

    /// Activates the pods whose time has come.
    pub fn advance(&mut self, now: Time) {
        let due = |timers: &BTreeMap<(Time, u64), Name>| {
            timers
                .first_key_value()
                .filter(|((time, _), _)| *time <= now)
                .map(|(_, uid)| uid.clone())
        };
        while let Some(mut pending) = due(&self.parked).and_then(|uid| self.remove(&uid)) {
            pending.blocked = None;
            self.activate(pending, now, "UnschedulableTimeout");
        }
        while let Some(pending) = due(&self.backoff).and_then(|uid| self.remove(&uid)) {
            self.activate(pending, now, "BackoffComplete");
        }
    }

    pub fn pop(&mut self) -> Option<Pending> {
        let (active, recheck) = (
            self.active.first_key_value(),
            self.rechecks.first_key_value(),
        );
        let recheck = recheck.filter(|(key, _)| {
            let lets_pass = |(priority, _): &(_, _)| {
                *priority == key.0 && self.rechecks_in_a_row >= MAX_RECHECKS_IN_A_ROW
            };
            active.is_none_or(|(other, _)| *key < other && !lets_pass(other))
        });
        self.rechecks_in_a_row = if recheck.is_some() {
            self.rechecks_in_a_row.saturating_add(1)
        } else {
            0
        };
        // Backoff only protects other pods, so it is cut short when there are none.
        let next = recheck
            .or(active)
            .map(|(_, uid)| uid)
            .or_else(|| self.backoff.values().next())?
            .clone();
        self.remove(&next)
    }

    pub fn has_work(&self) -> bool {
        !self.active.is_empty() || !self.rechecks.is_empty() || !self.backoff.is_empty()
    }

    pub fn lengths(&self) -> QueueLengths {
        QueueLengths {
            active: self.active.len(),
            backoff: self.backoff.len(),
            unschedulable: self.parked.len() + self.rechecks.len(),
        }
    }

    pub fn next_timer(&self) -> Option<Time> {
        self.parked.keys().next().map(|(time, _)| *time)
    }

    pub fn parked(&self) -> impl ExactSizeIterator<Item = &Pending> {
        self.parked.values().map(|uid| &self.pods[uid])
    }

    /// In no particular order.
    pub fn all(&self) -> impl Iterator<Item = &Pending> {
        self.pods.values()
    }

    /// In no particular order.
    pub fn uids(&self) -> impl Iterator<Item = &Name> {
        self.pods.keys()
    }
}
