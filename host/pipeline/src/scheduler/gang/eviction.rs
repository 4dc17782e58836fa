//! Preemption for a gang. Each member that fits nowhere searches for victims as any pod does, but
//! all in one trial, so nobody is evicted unless the gang then fits whole.

use std::sync::Arc;

use berth_cluster::{Cluster, Name, NodeId, Pod, Transaction};
use berth_plugin::Failure;
use foldhash::HashSet;

use super::trial::{Planner, Trial};
use crate::framework::Diagnosis;
use crate::node_set::NodeSet;
use crate::preemption::{Candidate, PostFilter, Search};

/// How many placements may be tried in order to spare victims.
const MAX_SPARING: usize = 10_000;

/// Where the members go once the victims have left.
pub(super) struct Eviction {
    pub seats: Vec<(usize, NodeId)>,
    pub victims: Vec<Arc<Pod>>,
}

impl Planner<'_> {
    pub fn find_victims(
        &mut self,
        cluster: &mut Cluster,
        among: &NodeSet,
    ) -> Result<Option<Eviction>, Failure> {
        let mut victims = Vec::new();
        let trial = self.trial(cluster, false, |planner, cluster, trial| {
            planner.fill(cluster, planner.everyone(), among, trial)?;
            let mut hopeless = HashSet::default();
            for member in std::mem::take(&mut trial.unseated) {
                let class = planner.class_of(cluster, member);
                if trial.lacking.wants(&planner.roster.members[member])
                    && !hopeless.contains(&class)
                    && !planner.seat_by_force(cluster, member, among, trial, &mut victims)?
                {
                    hopeless.insert(class);
                }
            }
            Ok(())
        })?;
        if !trial.is_whole() || victims.is_empty() {
            return Ok(None);
        }
        let mut eviction = Eviction {
            seats: trial.nodes(),
            victims,
        };
        self.spare_victims(cluster, among, &mut eviction)?;
        Ok(Some(eviction))
    }

    /// Whether the gang fits once these pods have left. If so, it returns the trial.
    pub fn fits_without(
        &mut self,
        cluster: &mut Cluster,
        leaving: impl Iterator<Item = Name>,
        among: &NodeSet,
    ) -> Result<Option<Trial>, Failure> {
        let mut later = cluster.begin();
        for uid in leaving {
            later.remove_pod(&uid);
        }
        Ok(Some(self.place(&mut later, among, false)?).filter(Trial::is_whole))
    }

    /// Returns whether the member has a seat. Earlier members' victims may have left enough room.
    fn seat_by_force(
        &mut self,
        cluster: &mut Transaction,
        member: usize,
        among: &NodeSet,
        trial: &mut Trial,
        victims: &mut Vec<Arc<Pod>>,
    ) -> Result<bool, Failure> {
        let Some(diagnosis) = self.seat(cluster, member, among, trial)? else {
            return Ok(true);
        };
        let Some(candidate) = self.search(cluster, member, &diagnosis)? else {
            return Ok(false);
        };
        if !self.may_evict_for_all(cluster, member, &candidate, trial)? {
            return Ok(false);
        }
        let mut step = cluster.begin();
        for victim in &candidate.victims {
            step.remove_pod(&victim.uid);
        }
        if self
            .seat_on(&mut step, member, candidate.node, trial)?
            .is_some()
        {
            return Ok(false);
        }
        step.commit();
        victims.extend(candidate.victims);
        Ok(true)
    }

    /// Asks the Victims plugins again, with the members that are still to come as nominees.
    /// Otherwise a gang could reclaim quota with its first members, and borrow it with the rest.
    fn may_evict_for_all(
        &mut self,
        cluster: &mut Cluster,
        member: usize,
        candidate: &Candidate,
        trial: &Trial,
    ) -> Result<bool, Failure> {
        if self.framework.victim_choosers.is_empty() {
            return Ok(true);
        }
        let members = &self.roster.members;
        let mut to_come: Vec<Arc<Pod>> = members.iter().map(|it| it.pod.clone()).collect();
        to_come.remove(member);
        to_come.retain(|pod| cluster.placement(&pod.uid).is_none());
        to_come.truncate(trial.lacking.total.saturating_sub(1));

        let node = cluster.node(candidate.node).name.clone();
        for pod in &to_come {
            cluster.add_nominee(pod.clone(), node.clone());
        }
        let mut cycle = self.cycle_of(member);
        let mut verdict = Ok(true);
        for victim in &candidate.victims {
            let placement = cluster.placement(&victim.uid);
            if let (Ok(true), Some(node)) =
                (&verdict, placement.and_then(|it| cluster.node_id(&it.node)))
            {
                let costs = self.framework.eviction_costs(
                    cluster,
                    &mut cycle,
                    node,
                    std::slice::from_ref(victim),
                );
                verdict = costs.map(|costs| costs[0].is_some());
            }
        }
        for pod in &to_come {
            cluster.remove_nominee(&pod.uid);
        }
        verdict
    }

    fn search(
        &mut self,
        cluster: &mut Cluster,
        position: usize,
        diagnosis: &Diagnosis,
    ) -> Result<Option<Candidate>, Failure> {
        let member = &self.roster.members[position];
        let failed_nodes: Vec<Name> = member
            .failed
            .iter()
            .map(|node| cluster.node(*node).name.clone())
            .collect();
        let mut cycle = self.cycle_of(position);
        let mut search = Search {
            profile: self.roster.profile,
            framework: self.framework,
            memory: self.past_searches,
            cycle: &mut cycle,
            nominations: self.nominations,
            gangs: self.gangs,
            pending_victims: self.pending_victims,
            failed_nodes: &failed_nodes,
        };
        let mut random = fastrand::Rng::with_seed(member.seed);
        Ok(match search.run(cluster, diagnosis, &mut random)? {
            PostFilter::Found(candidate) => Some(candidate),
            _ => None,
        })
    }

    /// A later member's victims may have made room for an earlier member too.
    fn spare_victims(
        &mut self,
        cluster: &mut Cluster,
        among: &NodeSet,
        eviction: &mut Eviction,
    ) -> Result<(), Failure> {
        let node_of = |victim: &Arc<Pod>| cluster.node_id(&cluster.placement(&victim.uid)?.node);
        let emptied = eviction
            .victims
            .iter()
            .filter_map(node_of)
            .filter(|node| among.contains(*node));
        let seated = eviction.seats.iter().map(|(_, node)| *node);
        let involved = NodeSet::of(cluster.node_count(), emptied.chain(seated));

        eviction
            .victims
            .sort_by(|a, b| a.importance().cmp(&b.importance()));
        // The pods of one gang stay or go together.
        let mut gangs_seen = HashSet::default();
        let mut turns = eviction.victims.clone();
        turns.retain(|it| {
            it.group
                .as_ref()
                .is_none_or(|key| gangs_seen.insert(key.clone()))
        });
        for spared in turns.iter().take(MAX_SPARING / eviction.seats.len()) {
            let mut rest = eviction.victims.clone();
            rest.retain(|it| {
                it.uid != spared.uid && (it.group.is_none() || it.group != spared.group)
            });
            let leaving = rest.iter().map(|victim| victim.uid.clone());
            if !rest.is_empty()
                && let Some(trial) = self.fits_without(cluster, leaving, &involved)?
            {
                *eviction = Eviction {
                    seats: trial.nodes(),
                    victims: rest,
                };
            }
        }
        Ok(())
    }
}
