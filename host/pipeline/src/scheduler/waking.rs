//! When an unschedulable pod is worth another attempt. This does the job of kube-scheduler's queueing hints.
//!
//! Changes pile up, and a round then queues the pods whose rejecting plugins read something that
//! changed. Each is first rechecked, by those plugins alone and on the changed nodes alone.
//! A nominated pod is rechecked after any change, since any Filter may spoil its node.

use std::time::Duration;

use berth_cluster::{Cluster, Facet, Facets, Kind, Name, Time, Work};
use berth_plugin::{ExtensionPoint, Failure};

use super::Scheduler;
use crate::cycle::CycleContext;
use crate::framework::{Decision, Detail, Framework, Nodes, Request};
use crate::node_set::NodeSet;
use crate::pod_state::{LastRejection, PodState, QueuedPod};
use crate::preemption::{Search, may_preempt};

// The parts of a round that call no plugin, and so are not counted as work.
const COST_OF_PASSING_OVER: Duration = Duration::from_nanos(50);
const COST_OF_REQUEUEING: Duration = Duration::from_micros(2);

impl Scheduler {
    /// Queues a pod for a full attempt.
    pub(crate) fn wake(&mut self, uid: &str) {
        if let Some(queued) = self.queue.remove(uid) {
            self.enqueue(queued, "ForceActivate");
        }
    }

    /// None while nothing has changed.
    pub(super) fn next_round_of_waking(&self) -> Option<Time> {
        let pacing = self.pacing.as_ref()?;
        (!self.core.cache.changes.is_empty()).then(|| pacing.next_round())
    }

    /// Runs a round of waking, if one is due.
    pub(super) fn wake_on_changes(&mut self) {
        let now = self.now();
        if self.next_round_of_waking().is_none_or(|due| due > now) {
            return;
        }
        let unschedulable = self.queue.unschedulable().len();
        let concerned = self.take_concerned_pods();
        if let Some(pacing) = &mut self.pacing {
            let cost = COST_OF_PASSING_OVER * unschedulable as u32
                + COST_OF_REQUEUEING * concerned.len() as u32;
            pacing.start_round(now);
            pacing.pay_for_recheck(cost, now);
        }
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
|| (rejection.is_of_gang && !queued.is_held() && changes.may_help_a_gang())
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
        let mut cycle = self.core.cycles.start(&queued.pod);
        cycle.is_recheck = true;
        if !rejection.can_be_rechecked() {
            return Some(queued);
        }
        let until = match self.look_again(&queued, &mut rejection, &mut cycle) {
            Finding::MayHaveEnded => return Some(queued),
            Finding::SearchPutOff => rejection.next_search.min(rejection.retry_at),
            Finding::Stands => {
                rejection.since = self.core.cluster().generation();
                rejection.reads.add_all(&cycle.reads);
                rejection.retry_at
            }
        };
        queued.last_rejection = Some(rejection);
        self.queue.insert(queued, PodState::Unschedulable { until });
        None
    }

    fn look_again(
        &mut self,
        queued: &QueuedPod,
        rejection: &mut LastRejection,
        cycle: &mut CycleContext,
    ) -> Finding {
        let cluster = &mut self.core.cache.cluster;
        let before = cluster.work;
        let mut search = Search {
            profile: rejection.profile,
            framework: &mut self.core.profiles.frameworks[rejection.profile],
            memory: &mut self.past_searches,
            cycle,
            nominations: &self.nominations,
            gangs: &self.gangs,
            pending_victims: &self.pending_victims,
            failed_nodes: &queued.failed_nodes,
        };
        let decision = refilter(rejection, search.framework, cluster, search.cycle);
        let is_spoilt = search.is_nomination_spoilt(cluster);
        let now = search.cycle.now;
        if let Some(pacing) = &mut self.pacing {
            pacing.pay_for_recheck((cluster.work - before).cost(), now);
        }

        // A full attempt will report a failure.
        let Ok(Decision {
            feasible,
            diagnosis,
            ..
        }) = decision
        else {
            return Finding::MayHaveEnded;
        };
        let ends_sooner = diagnosis
            .retry_at()
            .is_some_and(|time| time < rejection.retry_at);
        // Otherwise its message would go on naming a cause that has been put right.
        let has_new_cause =
            rejection.is_outright && !diagnosis.is_outright && !diagnosis.groups.is_empty();
        if !feasible.is_empty() || ends_sooner || is_spoilt || has_new_cause {
            return Finding::MayHaveEnded;
        }

        let nodes = diagnosis.resolvable_nodes();
        // A nomination that is not spoilt keeps the pod from evicting anyone else.
        let is_nominated = self.nominations.node_of(&queued.pod.uid).is_some();
        if nodes.is_empty() || is_nominated || !may_preempt(search.framework, cluster, &queued.pod)
        {
            return Finding::Stands;
        }
        if self.pacing.is_some() && now < rejection.next_search {
            return Finding::SearchPutOff;
        }
        let before = cluster.work;
        let is_promising = search.could_make_room(cluster, &nodes, &rejection.plugins);
        rejection.next_search = self.pay_for_search(before, queued.pod.priority);
        if is_promising || cycle.first_ban_ends < rejection.retry_at {
            Finding::MayHaveEnded
        } else {
            Finding::Stands
        }
    }

    /// Charges for the work since `before`, and returns when the pod may search for victims again.
    pub(super) fn pay_for_search(&mut self, before: Work, priority: i32) -> Time {
        let (work, now) = (self.core.cluster().work - before, self.now());
        // Pods of a lower priority do not make it wait longer.
        let rivals = || self.queue.waiters.count_from(priority);
        match &mut self.pacing {
            Some(pacing) if work.pods_moved > 0 => pacing.pay_for_search(work.cost(), rivals, now),
            _ => now,
        }
    }
}

/// What a recheck makes of a rejection.
enum Finding {
    Stands,
    /// The pod fits nowhere as it is, and has yet to pay for its last search for victims.
    SearchPutOff,
    MayHaveEnded,
}

/// Asks the plugins that rejected the pod about the nodes that have changed since.
pub(super) fn refilter(
    rejection: &LastRejection,
    framework: &mut Framework,
    cluster: &mut Cluster,
    cycle: &mut CycleContext,
) -> Result<Decision, Failure> {
    let filters = framework
        .lists
        .filters_where(|plugin| rejection.plugins.contains(&plugin));
    let request = Request {
        plugins: &filters,
        nodes: changed_nodes(rejection, framework, cluster),
        nominations: None,
        detail: Detail::Outcome,
    };
    framework.filter(cluster, cycle, request)
}

/// The nodes whose verdicts may have changed since the rejection.
fn changed_nodes(rejection: &LastRejection, framework: &Framework, cluster: &Cluster) -> Nodes {
    let since = rejection.since;
    let mut local = Facets::from(Facet::Identity);
    let is_outdated = rejection.reads.is_outdated(cluster, since);
    for plugin in &rejection.plugins {
        let declared = framework.declared(*plugin);
        let kind_has_changed = |kind: &Kind| cluster.kind_has_changed(kind.as_str(), since);
        // What the plugins that choose victims read is not followed, so their declarations decide.
        let may_have_read_it = is_outdated || framework.victim_choosers.contains(plugin);
        if may_have_read_it
            && (cluster.has_changed(declared.cluster_wide(), since)
                || declared.whole_kinds.iter().any(kind_has_changed))
        {
            return Nodes::All;
        }
        local |= declared.local();
    }
    let mut changed = NodeSet::none(cluster.node_count());
    cluster.changed_nodes(local, since, |node| changed.insert(node));
    Nodes::Among(changed)
}
