//! Before a pod takes room that has just been freed, waiting pods of a higher priority get their look.
//!
//! Rounds of waking are paced, and a woken pod may be backing off. Without this, a newcomer could
//! slip in ahead of either.

use berth_cluster::{Facets, Name, NodeId};

use super::Scheduler;
use super::attempt::InFlight;
use super::waiters::{Group, GroupKey};
use super::waking::refilter;
use crate::framework::Decision;
use crate::pod_state::{PodState, QueuedPod};

impl Scheduler {
    /// Queues a pod of a higher priority for an attempt, if one may now fit. Returns whether it has.
    pub(super) fn wake_outranking_pod(&mut self, attempt: &InFlight, decision: &Decision) -> bool {
        let is_outranked = self
            .queue
            .waiters
            .above(attempt.queued.rank())
            .next()
            .is_some();
        is_outranked && self.wake_outranking(&attempt.queued, Self::first_choice(attempt, decision))
    }

    /// Likewise for a pod that is about to take this node, or for a gang, which may take any.
    pub(super) fn wake_outranking(&mut self, taker: &QueuedPod, node: Option<NodeId>) -> bool {
        if self.pacing.is_none() {
            return false;
        }
        for (key, uid) in self.concerned_waiters(taker, node) {
            if self.may_fit(&uid)
                && let Some(mut queued) = self.queue.remove(&uid)
            {
                queued.last_rejection = None;
                queued.attempted_at = self.core.cluster().generation();
                self.queue.arrivals.count("active", "ClusterChange");
                self.queue.insert(queued, PodState::Active);
                return true;
            }
            self.queue
                .waiters
                .note_look(key, self.core.cluster().generation());
        }
        false
    }

    /// Puts a pod back in its place, as if it had not been attempted.
    pub(super) fn give_way(&mut self, attempt: InFlight) {
        let mut queued = attempt.queued;
        queued.attempts -= 1;
        self.queue.insert(queued, PodState::Active);
    }

    /// One pod of each group that has not seen some of what the attempt is about to take, in turn.
    fn concerned_waiters(&self, taker: &QueuedPod, node: Option<NodeId>) -> Vec<(GroupKey, Name)> {
        let Some(profile) = self.core.profiles.find(&taker.pod) else {
            return Vec::new();
        };
        let outranking = self.queue.waiters.above(taker.rank());
        let cluster = self.core.cluster();
        let framework = &self.core.profiles.frameworks[profile];
        let is_concerned = |(key, group): &(&GroupKey, &Group)| {
            let has_room_changed = match node {
                Some(node) => cluster.last_change_on(node, Facets::ROOM) > group.looked_at,
                None => cluster.has_changed(Facets::ROOM, group.looked_at),
            };
            // Some room belongs to no node, such as a quota's or a licence's.
            let is_shared =
                |plugin: &_| framework.rests_on_change(*plugin, cluster, group.looked_at);
            has_room_changed || (key.is_class_of(profile) && group.plugins.iter().any(is_shared))
        };
        // An attempt that asks for writes changes the cluster itself, and would be woken without end.
        let is_rested = |(_, uid): &&(u64, Name)| {
            let rejection = self
                .queue
                .get(uid)
                .and_then(|it| it.last_rejection.as_ref());
            rejection.is_none_or(|it| it.rests_until <= self.now())
        };
        let firsts = outranking
            .filter(is_concerned)
            .filter_map(|(key, group)| Some((*key, group.members().find(is_rested)?)));
        let mut firsts: Vec<_> = firsts.collect();
        firsts.sort_unstable_by_key(|(key, (order, _))| (key.priority, *order));
        firsts
            .into_iter()
            .map(|(key, (_, uid))| (key, uid.clone()))
            .collect()
    }

    fn may_fit(&mut self, uid: &str) -> bool {
        let Some(queued) = self.queue.get(uid) else {
            return false;
        };
        let Some(rejection) = queued
            .last_rejection
            .as_ref()
            .filter(|it| it.can_be_rechecked())
        else {
            return true;
        };
        let mut cycle = self.core.cycles.start_seeded(&queued.pod, self.seed);
        cycle.is_recheck = true;
        let framework = &mut self.core.profiles.frameworks[rejection.profile];
        let cluster = &mut self.core.cache.cluster;
        let before = cluster.work;
        let decision = refilter(rejection, framework, cluster, &mut cycle);
        if let Some(pacing) = &mut self.pacing {
            pacing.pay_for_recheck((cluster.work - before).cost(), cycle.now);
        }
        decision.is_ok_and(|decision| !decision.feasible.is_empty())
    }
}
