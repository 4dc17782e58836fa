//! Counts for the metrics.

use std::collections::BTreeMap;

use berth_cluster::{Cluster, Name};

/// An engine's state in numbers.
#[derive(Default)]
pub struct Stats {
    pub queues: QueueLengths,
    /// Pods of our profiles that have scheduling gates, or that PreEnqueue holds back.
    pub gated: usize,
    pub arrivals: Arrivals,
    /// Pending pods, by a plugin that rejects them and its profile.
    pub rejected: BTreeMap<(Name, Name), usize>,
    /// Likewise, those that kube-scheduler's own plugins would place.
    pub blocked_by_custom: BTreeMap<(Name, Name), usize>,
    /// The gangs that wait, by what for. Every cause is there.
    pub waiting_gangs: BTreeMap<&'static str, usize>,
    pub nodes: usize,
    /// Bound and assumed pods.
    pub pods: usize,
    pub assumed: usize,
}

/// How many pods are in each of kube-scheduler's queues.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct QueueLengths {
    pub active: usize,
    pub backoff: usize,
    pub unschedulable: usize,
}

/// How many pods have entered each queue so far, by the queue and the event that put them there.
#[derive(Clone, Default)]
pub struct Arrivals(pub BTreeMap<(&'static str, &'static str), u64>);

impl Arrivals {
    pub(crate) fn count(&mut self, queue: &'static str, event: &'static str) {
        *self.0.entry((queue, event)).or_default() += 1;
    }

    pub(crate) fn count_failure(&mut self) {
        self.count("unschedulable", "ScheduleAttemptFailure");
    }
}

impl Stats {
    /// With every count of pending pods at 0.
    pub(crate) fn of(cluster: &Cluster, assumed: usize, arrivals: &Arrivals) -> Self {
        Self {
            nodes: cluster.node_count(),
            pods: cluster.placements().len(),
            assumed,
            arrivals: arrivals.clone(),
            ..Self::default()
        }
    }
}
