//! Places a gang's members one by one in a transaction, through the ordinary Filters, Scores and Reserve.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use berth_cluster::{Cluster, Name, NodeId, Placement, Transaction};
use berth_plugin::Failure;
use foldhash::HashSet;

use super::roster::{Demand, Roster};
use crate::cycle::{CycleContext, Cycles};
use crate::framework::{
    Detail, Diagnosis, Evidence, Framework, Nodes, Refusal, RejectedNodes, Request, ReserveResult,
    Shortlist,
};
use crate::gangs::Gangs;
use crate::node_set::NodeSet;
use crate::nominations::Nominations;
use crate::preemption::Memory;
use crate::writes::Writes;

/// How often a gang is tried again with its misfits first.
const MAX_REORDERINGS: usize = 4;

/// Tries one gang, as often as it takes. Members are known by their positions in the roster.
pub(super) struct Planner<'a> {
    pub roster: &'a Roster,
    pub framework: &'a mut Framework,
    pub cycles: &'a mut Cycles,
    /// The gang's own are not among them.
    pub nominations: &'a Nominations,
    pub gangs: &'a Gangs,
    pub past_searches: &'a mut Memory,
    pub pending_victims: &'a HashSet<Name>,
    /// Whether each seat is to have its evidence.
    pub is_witnessed: bool,
}

/// How far one try has got.
pub(super) struct Trial {
    pub seats: Vec<Seat>,
    pub lacking: Demand,
    /// The members that were wanted and fit nowhere.
    pub unseated: Vec<usize>,
    /// Why, for the first of each class among them.
    pub misfits: Vec<(usize, Diagnosis)>,
}

/// A member's node, which Reserve has accepted.
pub(super) struct Seat {
    pub member: usize,
    pub node: NodeId,
    pub result: ReserveResult,
    pub evidence: Evidence,
}

impl Trial {
    pub fn is_whole(&self) -> bool {
        self.lacking.total == 0
    }

    pub fn nodes(&self) -> Vec<(usize, NodeId)> {
        self.seats
            .iter()
            .map(|seat| (seat.member, seat.node))
            .collect()
    }
}

impl Planner<'_> {
    /// Runs `body` in a transaction. That is committed only if it `may_commit`, and the gang is whole.
    pub fn trial(
        &mut self,
        cluster: &mut Cluster,
        may_commit: bool,
        body: impl FnOnce(&mut Self, &mut Transaction, &mut Trial) -> Result<(), Failure>,
    ) -> Result<Trial, Failure> {
        let mut trial = Trial {
            seats: Vec::new(),
            lacking: self.roster.demand.clone(),
            unseated: Vec::new(),
            misfits: Vec::new(),
        };
        let mut transaction = cluster.begin();
        let outcome = body(self, &mut transaction, &mut trial);
        if may_commit && outcome.is_ok() && trial.is_whole() {
            transaction.commit();
            return Ok(trial);
        }
        drop(transaction);

        // None of Reserve's writes was sent, so those of Unreserve are dropped too.
        let mut dropped = cluster.begin();
        for Seat {
            member,
            node,
            result,
            ..
        } in trial.seats.iter().rev()
        {
            let (pod, node) = (
                &self.roster.members[*member].pod,
                dropped.node(*node).name.clone(),
            );
            self.framework.unreserve(
                &mut dropped,
                self.cycles,
                &mut Writes::default(),
                pod,
                result,
                &node,
            );
        }
        outcome.map(|()| trial)
    }

    /// Tries the gang on some nodes, in the room that is free.
    pub fn place(
        &mut self,
        cluster: &mut Cluster,
        among: &NodeSet,
        may_commit: bool,
    ) -> Result<Trial, Failure> {
        let mut order = self.everyone();
        let mut in_order = |planner: &mut Self, order: &[usize]| {
            planner.trial(cluster, may_commit, |planner, cluster, trial| {
                planner.fill(cluster, order.to_vec(), among, trial)
            })
        };
        let mut best = in_order(self, &order)?;
        let mut unseated = best.unseated.clone();

        // Members that could go anywhere may have taken the only nodes that the others can use.
        let members = &self.roster.members;
        let mut have_led = HashSet::default();
        for _ in 0..MAX_REORDERINGS {
            let Some(misfit) = unseated.first() else {
                break;
            };
            have_led.insert(members[order[0]].class.get());
            if best.is_whole()
                || best.seats.is_empty()
                || have_led.contains(&members[*misfit].class.get())
            {
                break;
            }
            let go_first: HashSet<usize> = unseated.into_iter().collect();
            order.sort_by_key(|member| !go_first.contains(member));
            let trial = in_order(self, &order)?;
            unseated = trial.unseated.clone();
            if trial.seats.len() > best.seats.len() {
                best = trial;
            }
        }
        Ok(best)
    }

    pub fn everyone(&self) -> Vec<usize> {
        (0..self.roster.members.len()).collect()
    }

    /// Seats each of these members that fits, until the gang is whole.
    pub fn fill(
        &mut self,
        cluster: &mut Transaction,
        members: Vec<usize>,
        among: &NodeSet,
        trial: &mut Trial,
    ) -> Result<(), Failure> {
        trial.unseated = members;
        // A member may fit only beside a later one, for which it has affinity.
        let mut may_fit_now = true;
        while std::mem::take(&mut may_fit_now) && !trial.is_whole() {
            trial.misfits.clear();
            let mut hopeless = HashSet::default();
            for member in std::mem::take(&mut trial.unseated) {
                if !trial.lacking.wants(&self.roster.members[member]) {
                    continue;
                }
                if !hopeless.is_empty() && hopeless.contains(&self.class_of(cluster, member)) {
                    trial.unseated.push(member);
                } else if let Some(diagnosis) = self.seat(cluster, member, among, trial)? {
                    hopeless.insert(self.class_of(cluster, member));
                    trial.unseated.push(member);
                    trial.misfits.push((member, diagnosis));
                } else {
                    may_fit_now = !trial.unseated.is_empty();
                }
            }
        }
        if let Some(first) = trial.seats.first().filter(|_| !trial.is_whole()) {
            self.class_of(cluster, first.member);
        }
        Ok(())
    }

    /// Seats a member on its best node that Reserve accepts, or else says why there is none.
    pub fn seat(
        &mut self,
        cluster: &mut Transaction,
        position: usize,
        among: &NodeSet,
        trial: &mut Trial,
    ) -> Result<Option<Diagnosis>, Failure> {
        let member = &self.roster.members[position];
        let mut cycle = self.cycle_of(position);
        let request = Request {
            plugins: &self.framework.lists.clone(),
            nodes: Nodes::Among(among.clone()),
            nominations: Some(self.nominations),
            detail: if self.is_witnessed {
                Detail::Rejections
            } else {
                Detail::Outcome
            },
        };
        let count = self.framework.sampling.size(cluster.node_count());
        let mut decision =
            self.framework
                .evaluate(cluster, &mut cycle, request, |_, feasible| {
                    Shortlist::of(feasible, member.nominated, &member.failed, count)
                })?;
        decision.demote(&member.failed);

        let mut ties = fastrand::Rng::with_seed(member.seed);
        let mut evidence =
            (self.is_witnessed).then(|| self.framework.evidence(cluster, &cycle, &decision, &ties));
        // What was asked for only to be recorded must not change what follows.
        if !decision.feasible.is_empty() {
            decision.diagnosis = Diagnosis::default();
        }
        while let Some(node) = decision.ranking.take_best(&mut ties) {
            let Some(rejected) = self.seat_on(cluster, position, node, trial)? else {
                if let Some((seat, evidence)) = trial.seats.last_mut().zip(evidence) {
                    seat.evidence = evidence;
                }
                return Ok(None);
            };
            if let Some(evidence) = &mut evidence {
                evidence.add_refusal(&rejected, cluster);
            }
            decision.diagnosis.groups.push(rejected);
        }
        Ok(Some(decision.diagnosis))
    }

    /// Seats a member on this node, unless Reserve rejects it.
    pub fn seat_on(
        &mut self,
        cluster: &mut Transaction,
        member: usize,
        node: NodeId,
        trial: &mut Trial,
    ) -> Result<Option<RejectedNodes>, Failure> {
        let pod = &self.roster.members[member].pod;
        let mut step = cluster.begin();
        let result =
            match self
                .framework
                .reserve(&mut step, self.cycles, &mut Writes::default(), pod, node)
            {
                Ok(result) => result,
                Err(Refusal::Failed(failure)) => return Err(failure),
                Err(Refusal::Rejected(plugin, rejection)) => {
                    let plugin_name = self.framework.name_of(plugin).clone();
                    return Ok(Some(RejectedNodes {
                        plugin,
                        plugin_name,
                        rejection,
                        nodes: vec![node],
                    }));
                }
            };
        let placement = Placement {
            pod: result.annotate(pod),
            node: step.node(node).name.clone(),
            assumed: true,
        };
        step.add_pod(placement);
        step.commit();
        trial
            .lacking
            .take(self.roster.members[member].role.as_deref());
        trial.seats.push(Seat {
            member,
            node,
            result,
            evidence: Evidence::default(),
        });
        Ok(None)
    }

    pub fn cycle_of(&mut self, member: usize) -> CycleContext {
        let member = &self.roster.members[member];
        self.cycles.start_seeded(&member.pod, member.seed)
    }

    pub fn class_of(&self, cluster: &Cluster, member: usize) -> u64 {
        let member = &self.roster.members[member];
        *member.class.get_or_init(|| {
            let class = self.framework.filter_class(cluster, &member.pod);
            let class = class.as_deref().unwrap_or(member.pod.uid.as_bytes());
            BuildHasherDefault::<DefaultHasher>::new().hash_one(class)
        })
    }
}
