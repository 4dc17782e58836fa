//! The steps of `schedule_one`, in the order in which it takes them.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use berth_cluster::{Cluster, Facet, Name, NodeId, Work};
use berth_plugin::Failure;

use super::Scheduler;
use super::witness::latest;
use crate::core::Core;
use crate::cycle::CycleContext;
use crate::framework::{
    Decision, Detail, Diagnosis, Enforced, Nodes, Refusal, RejectedNodes, Request, ReserveResult,
    Shortlist,
};
use crate::messages::{Command, Outcome};
use crate::node_set::NodeSet;
use crate::pod_state::{PodState, QueuedPod};
use crate::preemption::{PostFilter, Search};
use crate::profiles::ProfileId;
use crate::reservations::Reservation;

/// One attempt to place a pod, while it is under way.
pub(super) struct InFlight {
    pub queued: QueuedPod,
    pub profile: ProfileId,
    pub cycle: CycleContext,
    pub work_before: Work,
    /// The label by which its gang keeps it on some of the nodes, and how many those are.
    pub domain: Option<(String, usize)>,
    /// Breaks ties, and picks where a search for victims starts.
    pub random: fastrand::Rng,
}

/// Why Reserve gave an attempt no node.
pub(super) enum Refused {
    Failed(Failure),
    /// Each node that was offered was rejected.
    Rejected {
        /// Reserve's rejections, and those of the Filters if the pod has been rejected before.
        diagnosis: Diagnosis,
        /// How many feasible nodes Reserve has not been offered, in this attempt or an earlier one.
        untried: usize,
        /// Whether Unreserve has asked for writes, which may wake this very pod.
        has_written: bool,
    },
}

impl Scheduler {
    /// Returns None, with the pod back in the queue, if it cannot be attempted at all.
    pub(super) fn start_attempt(&mut self, mut queued: QueuedPod) -> Option<InFlight> {
        let pod = queued.pod.clone();
        let Some(profile) = self.core.profiles.find(&pod) else {
            self.queue.insert(queued, PodState::Gated);
            return None;
        };
        queued.attempts = queued.attempts.saturating_add(1);
        queued.attempted_at = self.core.cluster().generation();
        if let Some(defect) = &pod.defect {
            self.handle_error(queued, &format_args!("the pod cannot be read: {defect}"));
            return None;
        }
        // Each pod's ties are seeded apart, so that a comparison of two policies shows only their rules.
        let occasion = (self.seed, &pod.uid, queued.rejections);
        let seed = BuildHasherDefault::<DefaultHasher>::new().hash_one(occasion);
        let cycles = &mut self.core.cycles;
        cycles.random.seed(seed ^ u64::from(queued.errors));
        let random = cycles.random.fork();
        Some(InFlight {
            cycle: cycles.start(&pod),
            work_before: self.core.cache.cluster.work,
            domain: None,
            queued,
            profile,
            random,
        })
    }

    pub(super) fn filter_and_score(&mut self, attempt: &mut InFlight) -> Result<Decision, Failure> {
        let InFlight { queued, cycle, .. } = attempt;
        let confines = self.confines_of(&queued.pod);
        attempt.domain = confines
            .required
            .as_ref()
            .map(|(label, nodes)| (label.clone(), nodes.len()));
        let Core {
            cache, profiles, ..
        } = &mut self.core;
        let framework = &mut profiles.frameworks[attempt.profile];
        let plugins = framework.lists.clone();
        let request = Request {
            plugins: &plugins,
            nodes: confines
                .required
                .map_or(Nodes::All, |(_, nodes)| Nodes::Among(nodes)),
            nominations: Some(&self.nominations),
            // If Reserve refuses the pod again, it has to know which Filters to wait on.
            detail: if queued.rejections > 0 || self.testimonies.is_some() {
                Detail::Rejections
            } else {
                Detail::Outcome
            },
        };
        let nominated = self
            .nominations
            .node_of(&queued.pod.uid)
            .and_then(|name| cache.cluster.node_id(name));
        let count = framework.sampling.size(cache.cluster.node_count());

        let mut failed = Vec::new();
        let mut decision =
            framework.evaluate(&mut cache.cluster, cycle, request, |cluster, feasible| {
                failed = failed_among(feasible, queued, cluster);
                let near = confines
                    .preferred
                    .map(|near| near.without(&near.without(feasible)));
                let among = near
                    .filter(|near| !near.is_empty() && failed.is_empty() && nominated.is_none());
                Shortlist::of(
                    among.as_ref().unwrap_or(feasible),
                    nominated,
                    &failed,
                    count,
                )
            })?;
        decision.demote(&failed);
        self.witness(attempt, &decision);
        // What was asked for only to be recorded must not change what follows.
        if attempt.queued.rejections == 0 && !decision.feasible.is_empty() {
            decision.diagnosis = Diagnosis::default();
        }
        Ok(decision)
    }

    pub(super) fn find_victims(
        &mut self,
        attempt: &mut InFlight,
        decision: &Decision,
    ) -> Result<PostFilter, Failure> {
        let mut search = Search {
            profile: attempt.profile,
            framework: &mut self.core.profiles.frameworks[attempt.profile],
            memory: &mut self.past_searches,
            cycle: &mut attempt.cycle,
            nominations: &self.nominations,
            gangs: &self.gangs,
            pending_victims: &self.pending_victims,
            failed_nodes: &attempt.queued.failed_nodes,
        };
        search.run(
            &mut self.core.cache.cluster,
            &decision.diagnosis,
            &mut attempt.random,
        )
    }

    fn witness(&mut self, attempt: &InFlight, decision: &Decision) {
        if self.testimonies.is_some() {
            let framework = &self.core.profiles.frameworks[attempt.profile];
            let evidence = framework.evidence(
                self.core.cluster(),
                &attempt.cycle,
                decision,
                &attempt.random,
            );
            self.testify(&attempt.queued.pod, evidence);
        }
    }

    /// The node that `reserve_best` will offer first.
    pub(super) fn first_choice(attempt: &InFlight, decision: &Decision) -> Option<NodeId> {
        let position = decision.ranking.best(&mut attempt.random.clone())?;
        Some(decision.ranking.nodes[position])
    }

    pub(super) fn run_shadows(&mut self, attempt: &mut InFlight, decision: &Decision) {
        let framework = &mut self.core.profiles.frameworks[attempt.profile];
        if !framework.has_shadows() {
            return;
        }
        let compared = decision.ranking.undemoted();
        let enforced = Enforced {
            node: Self::first_choice(attempt, decision),
            among: (compared.len() < decision.feasible.len()).then_some(compared),
            nominations: &self.nominations,
        };
        let findings =
            framework.run_shadows(&mut self.core.cache.cluster, &mut attempt.cycle, &enforced);
        self.core
            .commands
            .extend(findings.into_iter().map(Command::Shadowed));
    }

    /// Offers Reserve the best nodes, as many as the profile allows, until it accepts one.
    pub(super) fn reserve_best(
        &mut self,
        attempt: &mut InFlight,
        decision: Decision,
    ) -> Result<(Name, ReserveResult), Refused> {
        let InFlight { queued, random, .. } = attempt;
        let Decision {
            feasible,
            mut diagnosis,
            mut ranking,
            ..
        } = decision;
        let Core {
            cache,
            profiles,
            cycles,
            writes,
            ..
        } = &mut self.core;
        let framework = &mut profiles.frameworks[attempt.profile];
        let unsent = writes.unsent();
        for _ in 0..framework.commit_candidates {
            let Some(node) = ranking.take_best(random) else {
                break;
            };
            let name = cache.cluster.node(node).name.clone();
            match framework.reserve(&mut cache.cluster, cycles, writes, &queued.pod, node) {
                Ok(result) => return Ok((name, result)),
                Err(Refusal::Failed(failure)) => return Err(Refused::Failed(failure)),
                Err(Refusal::Rejected(plugin, rejection)) => {
                    let rejected = RejectedNodes {
                        plugin,
                        plugin_name: framework.name_of(plugin).clone(),
                        rejection,
                        nodes: vec![node],
                    };
                    if let Some(testimony) = latest(&mut self.testimonies) {
                        testimony.evidence.add_refusal(&rejected, &cache.cluster);
                    }
                    diagnosis.groups.push(rejected);
                }
            }
            queued.note_failure_on(name);
        }
        let untried = feasible.len() - failed_among(&feasible, queued, &cache.cluster).len();
        let has_written = writes.unsent() > unsent;
        Err(Refused::Rejected {
            diagnosis,
            untried,
            has_written,
        })
    }

    pub(super) fn assume(
        &mut self,
        queued: QueuedPod,
        node: Name,
        result: ReserveResult,
    ) -> Reservation {
        let cache = &mut self.core.cache;
        match self.nominations.remove(&mut cache.cluster, &queued.pod.uid) {
            Some(nominated) if nominated == node => {
                cache.changes.note_freed(Facet::Nominated.into())
            }
            // The room that was kept for the pod is free again.
            Some(nominated) => cache.note_nomination_ended(&nominated),
            None => {}
        }
        self.note_attempt(&queued, Outcome::Placed);
        if let Some(testimony) = latest(&mut self.testimonies) {
            testimony.node = Some(node.clone());
        }
        Reservation::assume(&mut self.core, queued, node, result)
    }
}

/// The feasible nodes on which this pod has failed, the latest last.
fn failed_among(feasible: &NodeSet, queued: &QueuedPod, cluster: &Cluster) -> Vec<NodeId> {
    let failed = queued
        .failed_nodes
        .iter()
        .filter_map(|name| cluster.node_id(name));
    failed.filter(|node| feasible.contains(*node)).collect()
}
