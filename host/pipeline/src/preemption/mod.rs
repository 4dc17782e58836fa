//! The search for victims, as in kube-scheduler's DefaultPreemption.
//!
//! It takes pods off a node in a transaction and asks the Filters again, so it honours every
//! plugin without knowing any. It changes nothing: the scheduler acts on what it finds.

mod budgets;
mod dry_run;
mod evictable;
mod gangs;
mod memory;
mod nominee;

pub(crate) use dry_run::Candidate;
pub(crate) use memory::Memory;

use std::sync::Arc;

use berth_cluster::{Cluster, Feature, Name, NodeId, Pod};
use berth_plugin::Failure;
use foldhash::HashSet;

use self::dry_run::{DryRun, Trial};
use self::memory::DryRuns;
use crate::cycle::CycleContext;
use crate::framework::{Diagnosis, Framework, summary};
use crate::gangs::Gangs;
use crate::nominations::Nominations;
use crate::policy::{CandidateSearch, PluginId};
use crate::profiles::ProfileId;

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
        /// The Filters that reject nodes even without their victims, and the plugins that choose
        /// victims. Some come more than once.
        plugins: Vec<PluginId>,
    },
}

/// One pod's search for victims.
pub(crate) struct Search<'a> {
    pub profile: ProfileId,
    pub framework: &'a mut Framework,
    pub memory: &'a mut Memory,
    pub cycle: &'a mut CycleContext,
    pub nominations: &'a Nominations,
    pub gangs: &'a Gangs,
    /// Victims whose deletion was ordered, and may not show yet.
    pub pending_victims: &'a HashSet<Name>,
    /// The nodes on which the pod has failed, the latest last.
    pub failed_nodes: &'a [Name],
}

impl PostFilter {
    /// What kube-scheduler appends to the pod's message.
    pub fn message(&self, cluster: &Cluster) -> String {
        match self {
            Self::Found(Candidate { node, victims, .. })
                if cluster.version().has(Feature::PreemptionPlacementMessage) =>
            {
                format!(
                    " preemption: found a potential placement for pod on node {}, preempting {} victims",
                    cluster.node(*node).name,
                    victims.len()
                )
            }
            Self::Found(_) | Self::Pointless => String::new(),
            Self::Ineligible { reason } => format!(" preemption: not eligible due to {reason}."),
            Self::AwaitsRelease => {
                let reason = "room that is still being freed on the nominated node";
                format!(" preemption: not eligible due to {reason}.")
            }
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
        let mut known = self.recall(cluster);
        let post_filter = self.try_nodes(cluster, &nodes, limits, &mut known)?;
        self.remember(known);
        Ok(post_filter)
    }

    /// Whether a whole search might end differently, now that these nodes may have changed.
    ///
    /// `known_plugins` are those that stood in the way of the last one.
    pub fn could_make_room(
        &mut self,
        cluster: &mut Cluster,
        nodes: &[NodeId],
        known_plugins: &[PluginId],
    ) -> bool {
        let mut known = self.recall(cluster);
        let mut is_promising = false;
        for node in nodes {
            let Ok(dry_run) = self.dry_run(cluster, *node, &mut known) else {
                // A full attempt will report the failure.
                return true;
            };
            is_promising = match &*dry_run {
                DryRun::Fits(_) | DryRun::NoVictimsNeeded => true,
                DryRun::Rejected { blocker, .. } => !known_plugins.contains(blocker),
                DryRun::NoneEvictable => false,
            };
            if is_promising {
                break;
            }
        }
        self.remember(known);
        is_promising
    }

    fn recall(&mut self, cluster: &Cluster) -> DryRuns {
        let class = self
            .framework
            .filter_class(cluster, &self.cycle.pod)
            .filter(|_| self.framework.shares_dry_runs());
        let known = self
            .memory
            .take(class.map(|class| (self.profile, class)), cluster);
        self.cycle.reads.add_all(&known.reads);
        known
    }

    fn remember(&mut self, mut known: DryRuns) {
        known.reads.add_all(&self.cycle.reads);
        self.memory.put_back(known);
    }

    fn dry_run(
        &mut self,
        cluster: &mut Cluster,
        node: NodeId,
        known: &mut DryRuns,
    ) -> Result<Arc<DryRun>, Failure> {
        // Which nominees are rivals differs even between pods that are alike.
        let has_nominees = !self.nominations.on(&cluster.node(node).name).is_empty();
        // Evicting a member of a gang depends on its members elsewhere.
        let has_gangs =
            !self.gangs.is_empty() && cluster.pods_on(node).iter().any(|pod| pod.group.is_some());
        let is_shared = !has_nominees && !has_gangs;
        if is_shared && let Some(dry_run) = known.by_node.get(&node) {
            return Ok(dry_run.clone());
        }
        let mut trial = Trial {
            framework: self.framework,
            cycle: self.cycle,
            nominations: self.nominations,
            node,
        };
        let dry_run = Arc::new(trial.select_victims(
            cluster,
            &self.memory.budgets,
            self.gangs,
            &mut known.may_go_whole,
        )?);
        if is_shared {
            known.by_node.insert(node, dry_run.clone());
        }
        Ok(dry_run)
    }

    fn try_nodes(
        &mut self,
        cluster: &mut Cluster,
        nodes: &[NodeId],
        limits: CandidateSearch,
        known: &mut DryRuns,
    ) -> Result<PostFilter, Failure> {
        let enough = limits.nodes.max(nodes.len() * limits.percent / 100);
        let mut dry_runs = Vec::new();
        let mut found = 0;
        let mut respects_budgets = false;
        for node in nodes {
            if found >= enough && respects_budgets {
                break;
            }
            let dry_run = self.dry_run(cluster, *node, known)?;
            if let DryRun::Fits(candidate) = &*dry_run {
                found += 1;
                respects_budgets |= candidate.violations == 0;
            }
            dry_runs.push(dry_run);
        }

        let mut candidates = Vec::new();
        let mut rejected = Diagnosis::default();
        let mut without_victims = 0;
        let mut plugins = self.framework.victim_choosers.clone();
        for dry_run in &dry_runs {
            match &**dry_run {
                DryRun::Fits(candidate) => candidates.push(candidate),
                DryRun::Rejected { first, blocker } => {
                    rejected.groups.push(first.clone());
                    plugins.extend([first.plugin, *blocker]);
                }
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
            return Ok(PostFilter::Found(best.clone()));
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
            plugins,
        })
    }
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
