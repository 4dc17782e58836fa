//! What evicting pods from one node would do.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use berth_cluster::{Cluster, NodeId, Pod, Transaction};
use berth_plugin::Failure;
use ordered_float::OrderedFloat;

use super::budgets::Budgets;
use super::evictable::{Evictable, remove_evictable};
use super::gangs::Fates;
use crate::cycle::CycleContext;
use crate::framework::{Framework, RejectedNodes};
use crate::gangs::{Gangs, Key};
use crate::nominations::Nominations;
use crate::policy::{PluginId, PluginLists};

pub(super) enum DryRun {
    Fits(Candidate),
    /// The node is rejected even without every pod that may be evicted.
    Rejected {
        /// The first rejection, which is the one that kube-scheduler reports.
        first: RejectedNodes,
        /// The plugin that would have to change its mind. It comes later if the first is transient.
        blocker: PluginId,
    },
    NoneEvictable,
    /// The pod fits with all of them back, which only an inconsistent plugin brings about.
    NoVictimsNeeded,
}

/// A node on which the pod fits once the victims have left.
#[derive(Clone)]
pub(crate) struct Candidate {
    pub node: NodeId,
    /// The most important first, and then those of their gangs on other nodes.
    pub victims: Vec<Arc<Pod>>,
    /// How many of them overdraw a disruption budget.
    pub(super) violations: usize,
    /// What the plugins say that evicting them costs.
    cost: f64,
}

/// One pod on one node.
pub(super) struct Trial<'a> {
    pub framework: &'a mut Framework,
    pub cycle: &'a mut CycleContext,
    pub nominations: &'a Nominations,
    pub node: NodeId,
}

/// What stands between a pod and a node.
pub(super) struct Outlook {
    /// The first rejection that will not end by itself.
    pub lasting: Option<RejectedNodes>,
    /// Those that will, such as for a victim's volume that is still attached.
    transient: Vec<RejectedNodes>,
}

impl Trial<'_> {
    /// Chooses victims, and chooses again for as long as they would cut a gang below its minimum.
    pub fn select_victims(
        &mut self,
        cluster: &mut Cluster,
        budgets: &Budgets,
        gangs: &Gangs,
        may_go_whole: &mut BTreeMap<Key, bool>,
    ) -> Result<DryRun, Failure> {
        let mut fates = Fates::new(gangs, &self.cycle.pod);
        loop {
            let mut candidate = match self.select_on_node(cluster, budgets, &fates)? {
                DryRun::Fits(candidate) => candidate,
                other => return Ok(other),
            };
            if let Some(gang) = fates.first_cut(&candidate.victims, cluster) {
                fates.settle(gang, self.framework, cluster, self.cycle, may_go_whole)?;
                continue;
            }
            let elsewhere = fates.doomed_elsewhere(&cluster.node(self.node).name, cluster);
            if !elsewhere.is_empty() {
                candidate.victims.extend(elsewhere);
                let violations = budgets.violations(candidate.victims.iter());
                candidate.violations = violations.into_iter().filter(|it| *it).count();
            }
            return Ok(DryRun::Fits(candidate));
        }
    }

    /// Takes every pod that may be evicted off the node, and then puts back each one that can stay.
    fn select_on_node(
        &mut self,
        cluster: &mut Cluster,
        budgets: &Budgets,
        fates: &Fates,
    ) -> Result<DryRun, Failure> {
        let mut emptied = cluster.begin();
        let mut removed =
            remove_evictable(self.framework, &mut emptied, self.cycle, self.node, fates)?;
        if removed.is_empty() {
            return Ok(DryRun::NoneEvictable);
        }
        let Outlook { lasting, transient } = self.outlook(&mut emptied)?;
        if let Some(rejected) = lasting {
            let blocker = rejected.plugin;
            let first = transient.into_iter().next().unwrap_or(rejected);
            return Ok(DryRun::Rejected { first, blocker });
        }

        removed.sort_by(Evictable::most_important_first);
        let violates = budgets.violations(removed.iter().map(|it| &it.placement.pod));
        // Pods that a budget protects get the first chance to stay.
        let (mut victims, mut turns): (Vec<usize>, Vec<usize>) = (0..removed.len())
            .partition(|position| fates.is_doomed(&removed[*position].placement.pod));
        turns.sort_by_key(|position| !violates[*position]);

        victims.extend(self.reprieve(&mut emptied, &removed, &turns, !transient.is_empty())?);
        if victims.is_empty() {
            return Ok(match transient.into_iter().next() {
                Some(first) => DryRun::Rejected {
                    blocker: first.plugin,
                    first,
                },
                None => DryRun::NoVictimsNeeded,
            });
        }
        victims.sort_unstable();
        Ok(DryRun::Fits(Candidate {
            node: self.node,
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

    /// Puts back, in turn, each pod that leaves enough room. Returns the turns of the others.
    ///
    /// Most can stay. Where a pod's return can only hurt, a run of pods that fits together would
    /// also have fitted one by one, so a few checks stand for many.
    fn reprieve(
        &mut self,
        emptied: &mut Transaction,
        removed: &[Evictable],
        mut turns: &[usize],
        is_hopeful: bool,
    ) -> Result<Vec<usize>, Failure> {
        let could_help = |it: &Evictable| {
            self.framework
                .could_be_helped_by(&it.placement.pod, emptied)
        };
        let longest_run = if removed.iter().any(could_help) {
            1
        } else {
            turns.len()
        };
        let filters = self.framework.lists.clone();

        let mut victims = Vec::new();
        let mut length = longest_run;
        while !turns.is_empty() {
            length = length.min(turns.len().div_ceil(2));
            let (run, rest) = turns.split_at(length);
            let mut reprieve = emptied.begin();
            for position in run {
                reprieve.add_pod(removed[*position].placement.clone());
            }
            let rejected = if is_hopeful {
                self.outlook(&mut reprieve)?.lasting
            } else {
                self.check(&mut reprieve, &filters)?
            };
            if rejected.is_none() {
                reprieve.commit();
                turns = rest;
                length = longest_run.min(2 * length);
            } else if let [victim] = run {
                victims.push(*victim);
                turns = rest;
            } else {
                length /= 2;
            }
        }
        Ok(victims)
    }

    /// Checks the node, and looks past each transient rejection to the Filters behind it.
    pub fn outlook(&mut self, cluster: &mut Cluster) -> Result<Outlook, Failure> {
        let filters = self.framework.lists.clone();
        let mut outlook = Outlook {
            lasting: self.check(cluster, &filters)?,
            transient: Vec::new(),
        };
        let is_transient = |it: &mut RejectedNodes| {
            it.rejection.is_transient() && it.rejection.preemption_may_help
        };
        while let Some(rejected) = outlook.lasting.take_if(is_transient) {
            outlook.transient.push(rejected);
            let others = filters
                .filters_where(|plugin| outlook.transient.iter().all(|it| it.plugin != plugin));
            outlook.lasting = self.check(cluster, &others)?;
        }
        Ok(outlook)
    }

    fn check(
        &mut self,
        cluster: &mut Cluster,
        filters: &PluginLists,
    ) -> Result<Option<RejectedNodes>, Failure> {
        self.framework.check_node(
            cluster,
            self.cycle,
            filters,
            Some(self.nominations),
            self.node,
        )
    }
}

impl Candidate {
    /// kube-scheduler's order of preference, with the plugins' costs after the budgets. The least is chosen.
    pub(super) fn harm(&self) -> impl Ord + use<> {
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
