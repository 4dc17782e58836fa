//! Counts for the metrics.

use std::collections::BTreeMap;

use berth_cluster::Name;

use super::Engine;
use crate::QueueLengths;
use crate::queue::Arrivals;

pub struct Stats {
    pub queues: QueueLengths,
    pub gated: usize,
    /// Pods so far, by the queue that they entered and the event that put them there.
    pub arrivals: Arrivals,
    /// Pending pods, by a plugin that rejects them and its profile.
    pub rejected: BTreeMap<(Name, Name), usize>,
    /// Likewise, those that kube-scheduler's own plugins would place.
    pub blocked_by_custom: BTreeMap<(Name, Name), usize>,
    pub nodes: usize,
    pub pods: usize,
    pub assumed: usize,
}

impl Engine {
    /// Takes time in proportion to the pending pods.
    pub fn stats(&self) -> Stats {
        let mut stats = Stats {
            queues: self.queue.lengths(),
            gated: 0,
            arrivals: self.queue.arrivals.clone(),
            rejected: BTreeMap::new(),
            blocked_by_custom: BTreeMap::new(),
            nodes: self.cluster.node_count(),
            pods: self.cluster.placements().len(),
            assumed: self.reservations.len(),
        };
        for pending in self.queue.all() {
            stats.gated += usize::from(!pending.pod.gates.is_empty() && self.is_ours(&pending.pod));
            let Some(blocked) = &pending.blocked else {
                continue;
            };
            let pipeline = &self.pipelines[blocked.pipeline];
            for (slots, counts) in [
                (&blocked.by, &mut stats.rejected),
                (&blocked.custom, &mut stats.blocked_by_custom),
            ] {
                for slot in slots {
                    let key = (
                        pipeline.name_of(*slot).clone(),
                        pipeline.profile.scheduler_name.clone(),
                    );
                    *counts.entry(key).or_default() += 1;
                }
            }
        }
        stats
    }
}
