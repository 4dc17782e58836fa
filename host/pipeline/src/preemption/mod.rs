//! The search for victims, as in kube-scheduler's DefaultPreemption.
//!
//! It takes pods off a node in a transaction and asks the Filters again, so it honours every
//! plugin without knowing any. It changes nothing: the scheduler acts on what it finds.

mod budgets;
mod evictable;
mod nominee;

use std::cmp::Reverse;
use std::sync::Arc;

use berth_cluster::{Cluster, Name, NodeId, Pod};
use berth_plugin::Failure;
use foldhash::HashSet;
use ordered_float::OrderedFloat;

use self::budgets::Budgets;
use self::evictable::{Evictable, remove_evictable};
use crate::cycle::CycleContext;
use crate::framework::{Diagnosis, Framework, RejectedNodes, summary};
use crate::nominations::Nominations;
use crate::policy::{CandidateSearch, PluginId, PluginLists};

/// What a search for victims came to.
pub(crate) enum PostFilter {
    Found(Candidate),
    /// The pod may not preempt now, and keeps any nomination.
    Ineligible {
        reason: &'static str,
    },
    /// Its victims have left its nominated node, and a transient rejection has yet to end there.
    AwaitsRelease,
    /// Preemption is off, or no pod could be a victim.
    Pointless,
    /// Evicting pods would make room on no node.
    NoCandidate {
        summary: String,
        /// The Filters that reject nodes even without their victims, and the plugins that choose victims.
        plugins: Vec<PluginId>,
    },
}

/// A node on which the pod fits once the victims have left.
pub(crate) struct Candidate {
    pub node: NodeId,
    /// The most important first.
    pub victims: Vec<Arc<Pod>>,
    /// How many of them overdraw a disruption budget.
    violations: usize,
    /// What the plugins say that evicting them costs.
    cost: f64,
}

/// One pod's search for victims.
pub(crate) struct Search<'a> {
    pub framework: &'a mut Framework,
    pub cycle: &'a mut CycleContext,
    pub nominations: &'a Nominations,
    /// Victims whose deletion was ordered, and may not show yet.
    pub pending_victims: &'a HashSet<Name>,
    /// The nodes on which the pod has failed, the latest last.
    pub failed_nodes: &'a [Name],
}

/// What evicting pods from one node would do.
enum DryRun {
    Fits(Candidate),
    /// The node is rejected even without every pod that may be evicted.
    Rejected(RejectedNodes),
    NoneEvictable,
    /// The pod fits with all of them back, which only an inconsistent plugin brings about.
    NoVictimsNeeded,
}

impl PostFilter {
    /// What kube-scheduler appends to the pod's message.
    pub fn message(&self) -> String {
        match self {
            Self::Found(_) | Self::Pointless => String::new(),
            Self::Ineligible { reason } => format!(" preemption: not eligible due to {reason}."),
            Self::AwaitsRelease => " preemption: not eligible due to room that is still being freed on the nominated node.".into(),
Self::NoCandidate { summary, .. } => format!(" preemption: {summary}"),
        }
    }
}

impl Search<'_> {
    /// Finds the node on which making room does the least harm.
    pub fn run(
        &mut self,
        cluster: &mut Cluster,
        diagnosis: &Diagnosis,
        random: &mut fastrand::Rng,
    ) -> Result<PostFilter, Failure> {
        let Some(limits) = self.framework.preemption else {
            return Ok(PostFilter::Pointless);
        };
        if self.cycle.pod.may_preempt
            && let Some(waiting) = self.reason_to_wait(cluster, diagnosis)?
        {
            return Ok(waiting);
        }
        if !may_have_victims(self.framework, cluster, &self.cycle.pod) {
            return Ok(PostFilter::Pointless);
        }
        if !self.cycle.pod.may_preempt {
            return Ok(PostFilter::Ineligible {
                reason: "preemptionPolicy=Never",
            });
        }
        let mut nodes = diagnosis.resolvable_nodes();
        // The search stops early, so a random start keeps it from always hitting the same nodes.
        let offset = random.usize(..nodes.len().max(1));
        nodes.rotate_left(offset);
        self.try_nodes(cluster, &nodes, limits)
    }

    fn try_nodes(
        &mut self,
        cluster: &mut Cluster,
        nodes: &[NodeId],
        limits: CandidateSearch,
    ) -> Result<PostFilter, Failure> {
        let budgets = Budgets::of(cluster);
        let enough = limits.nodes.max(nodes.len() * limits.percent / 100);
        let mut candidates: Vec<Candidate> = Vec::new();
        let mut rejected = Diagnosis::default();
        let mut without_victims = 0;
        for node in nodes {
            if candidates.len() >= enough && candidates.iter().any(|it| it.violations == 0) {
                break;
            }
            match self.select_victims(cluster, *node, &budgets)? {
                DryRun::Fits(candidate) => candidates.push(candidate),
                DryRun::Rejected(group) => rejected.groups.push(group),
                DryRun::NoneEvictable => without_victims += 1,
                DryRun::NoVictimsNeeded => {}
            }
        }
        let failed_at = |candidate: &Candidate| {
            let name = &cluster.node(candidate.node).name;
            self.failed_nodes.iter().position(|failed| failed == name)
        };
        if let Some(best) = candidates
            .into_iter()
            .min_by_key(|it| (failed_at(it), it.harm()))
        {
            return Ok(PostFilter::Found(best));
        }
        let node_count = cluster.node_count();
        let other_reasons = [
            (
                "No preemption victims found for incoming pod",
                without_victims,
            ),
            (
                "Preemption is not helpful for scheduling",
                node_count - nodes.len(),
            ),
        ];
        Ok(PostFilter::NoCandidate {
            summary: summary(node_count, rejected.reasons().chain(other_reasons)),
            plugins: [rejected.plugins(), self.framework.victim_choosers.clone()].concat(),
        })
    }

    /// Takes every pod that may be evicted off the node, and then puts back each one that can stay.
    fn select_victims(
        &mut self,
        cluster: &mut Cluster,
        node: NodeId,
        budgets: &Budgets,
    ) -> Result<DryRun, Failure> {
        let mut emptied = cluster.begin();
        let mut removed = remove_evictable(self.framework, &mut emptied, self.cycle, node)?;
        if removed.is_empty() {
            return Ok(DryRun::NoneEvictable);
        }
        let filters = self.framework.lists.clone();
        let nominations = Some(self.nominations);
        let Outlook { lasting, transient } = outlook(
            self.framework,
            &mut emptied,
            self.cycle,
            &filters,
            nominations,
            node,
        )?;
        if let Some(rejected) = lasting {
            return Ok(DryRun::Rejected(rejected));
        }
        let is_hopeful = !transient.is_empty();

        removed.sort_by(Evictable::most_important_first);
        let violates = budgets.violations(removed.iter().map(|it| &it.placement.pod));
        // Pods that a budget protects get the first chance to stay.
        let mut turns: Vec<usize> = (0..removed.len()).collect();
        turns.sort_by_key(|position| !violates[*position]);
        let mut victims = Vec::new();
        for position in turns {
            let mut reprieve = emptied.begin();
            reprieve.add_pod(removed[position].placement.clone());
            let rejected = if is_hopeful {
                outlook(
                    self.framework,
                    &mut reprieve,
                    self.cycle,
                    &filters,
                    nominations,
                    node,
                )?
                .lasting
            } else {
                self.framework
                    .check_node(&mut reprieve, self.cycle, &filters, nominations, node)?
            };
            match rejected {
                None => reprieve.commit(),
                Some(_) => victims.push(position),
            }
        }
        if victims.is_empty() {
            let rejected = transient.into_iter().next();
            return Ok(rejected.map_or(DryRun::NoVictimsNeeded, DryRun::Rejected));
        }
        victims.sort_unstable();
        Ok(DryRun::Fits(Candidate {
            node,
            victims: victims
                .iter()
                .map(|position| removed[*position].placement.pod.clone())
                .collect(),
            cost: victims.iter().map(|position| removed[*position].cost).sum(),
            violations: victims
                .iter()
                .filter(|position| violates[**position])
                .count(),
        }))
    }
}

/// What stands between a pod and a node.
struct Outlook {
    /// The first rejection that will not end by itself.
    lasting: Option<RejectedNodes>,
    /// Those that will, such as for a victim's volume that is still attached.
    transient: Vec<RejectedNodes>,
}

/// Checks a node, and looks past each transient rejection to the Filters behind it.
fn outlook(
    framework: &mut Framework,
    cluster: &mut Cluster,
    cycle: &mut CycleContext,
    filters: &PluginLists,
    nominations: Option<&Nominations>,
    node: NodeId,
) -> Result<Outlook, Failure> {
    let mut outlook = Outlook {
        lasting: framework.check_node(cluster, cycle, filters, nominations, node)?,
        transient: Vec::new(),
    };
    let is_transient =
        |it: &mut RejectedNodes| it.rejection.is_transient() && it.rejection.preemption_may_help;
    while let Some(rejected) = outlook.lasting.take_if(is_transient) {
        outlook.transient.push(rejected);
        let others =
            filters.filters_where(|plugin| outlook.transient.iter().all(|it| it.plugin != plugin));
        outlook.lasting = framework.check_node(cluster, cycle, &others, nominations, node)?;
    }
    Ok(outlook)
}

/// Whether some `filters` would pass one of the diagnosis's nodes without its evictable pods.
///
/// This is a cheap guess at whether a whole search is worth making. It errs towards yes.
pub(crate) fn could_make_room(
    framework: &mut Framework,
    cluster: &mut Cluster,
    cycle: &mut CycleContext,
    filters: &PluginLists,
    diagnosis: &Diagnosis,
) -> bool {
    if !may_preempt(framework, cluster, &cycle.pod) {
        return false;
    }
    diagnosis.resolvable_nodes().into_iter().any(|node| {
        let mut emptied = cluster.begin();
        match remove_evictable(framework, &mut emptied, cycle, node) {
            Ok(removed) if removed.is_empty() => return false,
            Ok(_) => {}
            // A full attempt will report the failure.
            Err(_) => return true,
        }
        let outlook = outlook(framework, &mut emptied, cycle, filters, None, node);
        !outlook.is_ok_and(|it| it.lasting.is_some())
    })
}

/// Whether the pod is allowed to preempt, and there may be a victim for it.
pub(crate) fn may_preempt(framework: &Framework, cluster: &Cluster, pod: &Pod) -> bool {
    framework.preemption.is_some() && pod.may_preempt && may_have_victims(framework, cluster, pod)
}

fn may_have_victims(framework: &Framework, cluster: &Cluster, pod: &Pod) -> bool {
    let is_up_to_plugins = !framework.victim_choosers.is_empty();
    cluster
        .lowest_priority()
        .is_some_and(|lowest| is_up_to_plugins || lowest < pod.priority)
}

impl Candidate {
    /// kube-scheduler's order of preference, with the plugins' costs after the budgets. The least is chosen.
    fn harm(&self) -> impl Ord + use<> {
        let top = self.victims.iter().min_by_key(|pod| pod.importance());
        let highest_priority = top.map(|pod| pod.priority);
        // The offset makes each victim add to the sum, even at a negative priority.
        let priorities = self
            .victims
            .iter()
            .map(|pod| i64::from(pod.priority) + (1 << 31));
        let priority_sum: i64 = priorities.sum();
        let age = Reverse(top.map(|pod| pod.start_time()));
        (
            self.violations,
            OrderedFloat(self.cost),
            highest_priority,
            priority_sum,
            self.victims.len(),
            age,
        )
    }
}
