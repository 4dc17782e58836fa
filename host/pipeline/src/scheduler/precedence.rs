//! Before a pod takes room that has just been freed, waiting pods of a higher priority get their look.
//!
//! Rounds of waking are paced, and a woken pod may be backing off. Without this, a newcomer could
//! slip in ahead of either.

use berth_cluster::{Facets, Name};
use berth_plugin::ExtensionPoint;

use super::Scheduler;
use super::attempt::InFlight;
use super::waiters::{Group, GroupKey};
use super::waking::refilter;
use crate::framework::Decision;
use crate::pod_state::PodState;

impl Scheduler {
    /// Queues a pod of a higher priority for an attempt, if one may now fit. Returns whether it has.
    pub(super) fn wake_outranking_pod(&mut self, attempt: &InFlight, decision: &Decision) -> bool {
        if self.pacing.is_none() {
            return false;
        }
        for (key, uid) in self.concerned_waiters(attempt, decision) {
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
    fn concerned_waiters(&self, attempt: &InFlight, decision: &Decision) -> Vec<(GroupKey, Name)> {
        let mut outranking = self
            .queue
            .waiters
            .above(attempt.queued.pod.priority)
            .peekable();
        let Some(node) = outranking
            .peek()
            .and_then(|_| Self::first_choice(attempt, decision))
        else {
            return Vec::new();
        };
        let cluster = self.core.cluster();
        let framework = &self.core.profiles.frameworks[attempt.profile];
        let freed_at = cluster.last_change_on(node, Facets::ROOM);
        let is_concerned = |(key, group): &(&GroupKey, &Group)| {
            // Some room belongs to no node, such as a quota's or a licence's.
            let is_shared =
                |plugin: &_| framework.rests_on_change(*plugin, cluster, group.looked_at);
            freed_at > group.looked_at
                || (key.is_class_of(attempt.profile) && group.plugins.iter().any(is_shared))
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
            .filter(|it| it.point == ExtensionPoint::Filter)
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
