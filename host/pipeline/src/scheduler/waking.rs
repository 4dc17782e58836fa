//! When an unschedulable pod is worth another attempt. This does the job of kube-scheduler's queueing hints.
//!
//! Changes pile up, and a round then queues the pods whose rejecting plugins read something that
//! changed. Each is first rechecked, by those plugins alone and on the changed nodes alone.
//! A nominated pod is rechecked after any change, since any Filter may spoil its node.

use std::time::Duration;

use berth_cluster::{Cluster, Facet, Facets, Kind, Name, Time};

use berth_plugin::ExtensionPoint;

use super::Scheduler;
use crate::cycle::CycleContext;
use crate::framework::{Detail, Framework, Nodes, Request};
use crate::node_set::NodeSet;
use crate::pod_state::{LastRejection, PodState, QueuedPod};
use crate::preemption::{Search, could_make_room, may_preempt};

// Each pause is about ten times the cost of the work before it, so that unschedulable pods take a
// tenth of the engine's time.
const PAUSE_FOR_EACH_UNSCHEDULABLE: Duration = Duration::from_micros(1);
const PAUSE_FOR_EACH_RECHECK: Duration = Duration::from_micros(200);
const PAUSE_FOR_EACH_DRY_RUN: Duration = Duration::from_micros(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

impl Scheduler {
    /// Queues a pod for a full attempt.
    pub(crate) fn wake(&mut self, uid: &str) {
        if let Some(queued) = self.queue.remove(uid) {
            self.enqueue(queued, "ForceActivate");
        }
    }

    /// None while nothing has changed.
    pub(super) fn next_round_of_waking(&self) -> Option<Time> {
        (!self.core.cache.changes.is_empty()).then_some(self.next_round)
    }

    /// Runs a round of waking, if one is due.
    pub(super) fn wake_on_changes(&mut self) {
        let now = self.now();
        if self.next_round_of_waking().is_none_or(|due| due > now) {
            return;
        }
        let unschedulable = self.queue.unschedulable().len();
        let concerned = self.take_concerned_pods();
        let pause = PAUSE_FOR_EACH_UNSCHEDULABLE * unschedulable as u32
            + PAUSE_FOR_EACH_RECHECK * concerned.len() as u32;
        self.next_round = now + pause.min(LONGEST_PAUSE);
        for queued in concerned {
            let rejection = queued.last_rejection.as_ref();
            let until = rejection.map_or(now, |it| it.rests_until.min(it.retry_at));
            if until > now {
                self.queue.insert(queued, PodState::Unschedulable { until });
            } else {
                self.queue.activate(queued, now, "ClusterChange");
            }
        }
    }

    /// Takes out of the queue the unschedulable pods that the changes so far could help.
    pub(crate) fn take_concerned_pods(&mut self) -> Vec<QueuedPod> {
        let changes = std::mem::take(&mut self.core.cache.changes);
        if changes.is_empty() {
            return Vec::new();
        }
        let is_concerned = |queued: &&QueuedPod| {
            let Some(rejection) = &queued.last_rejection else {
                return false;
            };
            let framework = &self.core.profiles.frameworks[rejection.profile];
            let concerns = |plugin: &_| changes.concern(framework.declared(*plugin));
            changes.include_node_set()
                || rejection.plugins.iter().any(concerns)
                || self.nominations.node_of(&queued.pod.uid).is_some()
                // Preemption starts only once no node is feasible, which any change may bring about.
                || (rejection.point == ExtensionPoint::Reserve && may_preempt(framework, self.core.cluster(), &queued.pod))
        };
        let uids: Vec<Name> = self
            .queue
            .unschedulable()
            .filter(is_concerned)
            .map(|queued| queued.pod.uid.clone())
            .collect();
        uids.iter()
            .filter_map(|uid| self.queue.remove(uid))
            .collect()
    }

    /// Puts the pod back as unschedulable if its last rejection stands, and otherwise returns it.
    pub(super) fn recheck(&mut self, mut queued: QueuedPod) -> Option<QueuedPod> {
        let Some(mut rejection) = queued.last_rejection.take() else {
            return Some(queued);
        };
        let framework = &mut self.core.profiles.frameworks[rejection.profile];
        let cluster = &mut self.core.cache.cluster;
        let mut cycle = self.core.cycles.start(&queued.pod);
        cycle.is_recheck = true;
        if rejection.point != ExtensionPoint::Filter
            || may_have_ended(&rejection, framework, cluster, &mut cycle)
        {
            return Some(queued);
        }
        let mut search = Search {
            framework,
            cycle: &mut cycle,
            nominations: &self.nominations,
            pending_victims: &self.pending_victims,
            failed_nodes: &queued.failed_nodes,
        };
        if search.is_nomination_spoilt(cluster) {
            return Some(queued);
        }
        rejection.rests_until = rest_after(&cycle);
        rejection.since = cluster.generation();
        let until = rejection.retry_at;
        queued.last_rejection = Some(rejection);
        self.queue.insert(queued, PodState::Unschedulable { until });
        None
    }
}

/// When a pod has rested long enough to pay for its cycle's dry runs.
pub(super) fn rest_after(cycle: &CycleContext) -> Time {
    cycle.now + PAUSE_FOR_EACH_DRY_RUN * cycle.dry_runs
}

/// Asks the plugins that rejected the pod about the nodes that have changed since.
fn may_have_ended(
    rejection: &LastRejection,
    framework: &mut Framework,
    cluster: &mut Cluster,
    cycle: &mut CycleContext,
) -> bool {
    let filters = framework
        .lists
        .filters_where(|plugin| rejection.plugins.contains(&plugin));
    let request = Request {
        plugins: &filters,
        nodes: changed_nodes(rejection, framework, cluster),
        nominations: None,
        detail: Detail::Outcome,
    };
    let Ok(decision) = framework.filter(cluster, cycle, request) else {
        // A full attempt will report the failure.
        return true;
    };
    let diagnosis = &decision.diagnosis;
    !decision.feasible.is_empty()
        || diagnosis
            .retry_at()
            .is_some_and(|time| time < rejection.retry_at)
        || could_make_room(framework, cluster, cycle, &filters, diagnosis)
        || cycle.first_ban_ends < rejection.retry_at
}

/// The nodes whose verdicts may have changed since the rejection, going by what its plugins declare.
fn changed_nodes(rejection: &LastRejection, framework: &Framework, cluster: &Cluster) -> Nodes {
    let since = rejection.since;
    let mut local = Facets::from(Facet::Identity);
    for plugin in &rejection.plugins {
        let declared = framework.declared(*plugin);
        let kind_has_changed = |kind: &Kind| cluster.kind_has_changed(kind.as_str(), since);
        if cluster.has_changed(declared.cluster_wide(), since)
            || declared.whole_kinds.iter().any(kind_has_changed)
        {
            return Nodes::All;
        }
        local |= declared.local();
    }
    let mut changed = NodeSet::none(cluster.node_count());
    cluster.changed_nodes(local, since, |node| changed.insert(node));
    Nodes::Among(changed)
}
