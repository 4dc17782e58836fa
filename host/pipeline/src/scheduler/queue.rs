//! The pending pods, and the order in which they are looked at.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use berth_cluster::{Name, Pod, Time};
use berth_plugin::Failure;
use foldhash::HashMap;

use super::line::{Line, Place};
use super::waiters::Waiters;
use crate::framework::Sorter;
use crate::pod_state::{PodState, QueuedPod};
use crate::stats::{Arrivals, QueueLengths};

/// So that new pods are not kept waiting, one is attempted after this many rechecks of its priority.
const MAX_RECHECKS_IN_A_ROW: u32 = 8;

/// UIDs, with the pod whose time comes soonest first.
type ByTime = BTreeMap<(Time, u64), Name>;

/// Each pod is in `pods`, and in the index for its state, unless it is gated or in a gang.
#[derive(Default)]
pub(crate) struct Queue {
    pub arrivals: Arrivals,
    pub(super) waiters: Waiters,
    pods: HashMap<Name, QueuedPod>,
    /// The pods that are due and go first, whatever a QueueSort plugin would say.
    first: BTreeMap<Place, Name>,
    active: Line,
    rechecks: Line,
    backoff: ByTime,
    unschedulable: ByTime,
    rechecks_in_a_row: u32,
    last_order: u64,
}

impl Queue {
    /// A pod that is not in the queue yet. It will go behind the others of its priority.
    pub fn newcomer(&mut self, pod: Arc<Pod>, now: Time) -> QueuedPod {
        QueuedPod::new(pod, self.next_order(), now)
    }

    /// An `order` that is behind every other.
    pub fn next_order(&mut self) -> u64 {
        self.last_order += 1;
        self.last_order
    }

    /// Queues a pod for its next look. `event` is the cause, as the metrics name it.
    pub fn activate(&mut self, queued: QueuedPod, now: Time, event: &'static str) {
        let (state, queue) = if queued.backoff_ends > now && !queued.goes_first {
            (PodState::Backoff, "backoff")
        } else if queued.last_rejection.is_some() {
            (PodState::Recheck, "active")
        } else {
            (PodState::Active, "active")
        };
        self.arrivals.count(queue, event);
        self.insert(queued, state);
    }

    pub fn insert(&mut self, mut queued: QueuedPod, state: PodState) {
        let uid = queued.pod.uid.clone();
        let by_priority = (Reverse(queued.pod.priority), queued.order);
        match state {
            PodState::Active | PodState::Recheck if queued.goes_first => {
                _ = self.first.insert(by_priority, uid.clone())
            }
            PodState::Active => self.active.insert(by_priority, uid.clone()),
            PodState::Recheck => self.rechecks.insert(by_priority, uid.clone()),
            PodState::Backoff => {
                _ = self
                    .backoff
                    .insert((queued.backoff_ends, queued.order), uid.clone())
            }
            PodState::Unschedulable { until } => {
                _ = self
                    .unschedulable
                    .insert((until, queued.order), uid.clone())
            }
            _ => {}
        }
        queued.state = state;
        self.waiters.insert(&queued);
        self.pods.insert(uid, queued);
    }

    /// The pod keeps its state, so that it can be put back as it was.
    pub fn remove(&mut self, uid: &str) -> Option<QueuedPod> {
        let queued = self.pods.remove(uid)?;
        self.waiters.remove(&queued);
        let by_priority = (Reverse(queued.pod.priority), queued.order);
        match queued.state {
            PodState::Active | PodState::Recheck if queued.goes_first => {
                _ = self.first.remove(&by_priority)
            }
            PodState::Active => self.active.remove(by_priority),
            PodState::Recheck => self.rechecks.remove(by_priority),
            PodState::Backoff => _ = self.backoff.remove(&(queued.backoff_ends, queued.order)),
            PodState::Unschedulable { until } => {
                _ = self.unschedulable.remove(&(until, queued.order))
            }
            _ => {}
        }
        Some(queued)
    }

    /// Activates the pods whose time has come.
    pub fn fire_timers(&mut self, now: Time) {
        while let Some(uid) = first_due(&self.unschedulable, now)
            && let Some(mut queued) = self.remove(&uid)
        {
            // A pod that only had its search put off is rechecked, and any other is attempted.
            queued
                .last_rejection
                .take_if(|it| it.retry_at <= now || queued.remedies > 0);
            self.activate(queued, now, "UnschedulableTimeout");
        }
        while let Some(uid) = first_due(&self.backoff, now)
            && let Some(queued) = self.remove(&uid)
        {
            self.activate(queued, now, "BackoffComplete");
        }
    }

    /// Orders the due pods by a plugin's keys. Returns those whose attempts its failure must end.
    pub fn sort(&mut self, sorter: &mut Sorter) -> Vec<(Name, Failure)> {
        let pod_of = |uid: &Name| &self.pods[uid].pod;
        let mut failed = self.active.sort(sorter, pod_of);
        failed.extend(self.rechecks.sort(sorter, pod_of));
        failed
    }

    /// Takes the pod that is to be looked at next.
    pub fn pop(&mut self) -> Option<QueuedPod> {
        let next = if let Some(uid) = self.first_in_turn() {
            Some(uid)
        } else if self.is_turn_of_recheck() {
            self.rechecks_in_a_row = self.rechecks_in_a_row.saturating_add(1);
            self.rechecks.head().map(|head| head.uid)
        } else {
            self.rechecks_in_a_row = 0;
            // Backoff only protects other pods, so it is cut short when there are none.
            self.active
                .head()
                .map(|head| head.uid)
                .or_else(|| self.backoff.values().next())
        };
        let uid = next?.clone();
        let mut queued = self.remove(&uid)?;
        queued.state = PodState::InFlight;
        Some(queued)
    }

    /// A pod that goes first, unless one of a higher priority is due.
    fn first_in_turn(&self) -> Option<&Name> {
        let ((Reverse(priority), _), uid) = self.first.first_key_value()?;
        let mut heads = [&self.active, &self.rechecks]
            .into_iter()
            .filter_map(Line::head);
        heads
            .all(|head| self.pods[head.uid].pod.priority <= *priority)
            .then_some(uid)
    }

    fn is_turn_of_recheck(&self) -> bool {
        match (self.rechecks.head(), self.active.head()) {
            (None, _) => false,
            (Some(_), None) => true,
            (Some(recheck), Some(active)) => {
                let must_give_way =
                    recheck.ranks_with(&active) && self.rechecks_in_a_row >= MAX_RECHECKS_IN_A_ROW;
                recheck < active && !must_give_way
            }
        }
    }

    /// Whether `pop` would return a pod.
    pub fn has_work(&self) -> bool {
        self.first.len() + self.active.len() + self.rechecks.len() + self.backoff.len() > 0
    }

    pub fn len(&self) -> usize {
        self.pods.len()
    }

    pub fn lengths(&self) -> QueueLengths {
        let first_active = self
            .first
            .values()
            .filter(|uid| self.pods[*uid].state == PodState::Active)
            .count();
        QueueLengths {
            active: self.active.len() + first_active,
            backoff: self.backoff.len(),
            // Most rechecks leave their pod unschedulable.
            unschedulable: self.unschedulable.len() + self.rechecks.len() + self.first.len()
                - first_active,
        }
    }

    /// When the first unschedulable pod is due for another attempt.
    pub fn next_timer(&self) -> Option<Time> {
        self.unschedulable.keys().next().map(|(time, _)| *time)
    }

    pub fn unschedulable(&self) -> impl ExactSizeIterator<Item = &QueuedPod> {
        self.unschedulable.values().map(|uid| &self.pods[uid])
    }

    pub fn get(&self, uid: &str) -> Option<&QueuedPod> {
        self.pods.get(uid)
    }

    /// Every pod, in no particular order.
    pub fn pods(&self) -> impl Iterator<Item = &QueuedPod> {
        self.pods.values()
    }

    /// Every pod's UID, in no particular order.
    pub fn uids(&self) -> impl Iterator<Item = &Name> {
        self.pods.keys()
    }
}

fn first_due(timers: &ByTime, now: Time) -> Option<Name> {
    let ((time, _), uid) = timers.first_key_value()?;
    (*time <= now).then(|| uid.clone())
}
