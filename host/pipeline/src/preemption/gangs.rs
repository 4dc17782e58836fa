//! Keeps preemption from cutting a running gang below its minimum. Such a gang goes whole, or not at all.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use berth_cluster::{Cluster, Placement, Pod};
use berth_plugin::Failure;

use crate::cycle::CycleContext;
use crate::framework::Framework;
use crate::gangs::{Gangs, Key};

/// What one dry run has settled about the gangs on its node.
pub(super) struct Fates<'a> {
    gangs: &'a Gangs,
    doomed: BTreeSet<Key>,
    spared: BTreeSet<Key>,
}

impl<'a> Fates<'a> {
    /// No pod evicts a member of its own gang.
    pub fn new(gangs: &'a Gangs, preemptor: &Pod) -> Self {
        let own = gangs.of(preemptor).and(preemptor.group.clone());
        Self {
            gangs,
            doomed: BTreeSet::new(),
            spared: BTreeSet::from_iter(own),
        }
    }

    pub fn is_doomed(&self, pod: &Pod) -> bool {
        pod.group
            .as_ref()
            .is_some_and(|key| self.doomed.contains(key))
    }

    pub fn is_spared(&self, pod: &Pod) -> bool {
        pod.group
            .as_ref()
            .is_some_and(|key| self.spared.contains(key))
    }

    /// Whether its gang has no pod to spare, as far as can be told at a glance.
    pub fn is_vital(&self, pod: &Pod) -> bool {
        self.gangs.of(pod).is_some_and(|(gang, group)| {
            group.is_indivisible || gang.bound.len() <= group.min_members
        })
    }

    /// A gang that these victims would leave running, and short.
    pub fn first_cut(&self, victims: &[Arc<Pod>], cluster: &Cluster) -> Option<Key> {
        let mut losses: BTreeMap<&Key, usize> = BTreeMap::new();
        for victim in victims.iter().filter(|it| !self.is_doomed(it)) {
            if let Some(key) = &victim.group
                && self.gangs.get(key).is_some_and(|it| {
                    it.bound.contains(&victim.uid) || it.unbound.contains(&victim.uid)
                })
            {
                *losses.entry(key).or_default() += 1;
            }
        }
        losses.into_iter().find_map(|(key, lost)| {
            let gang = self.gangs.get(key)?;
            let group = gang.group()?;
            let left = gang.placements(cluster).count().saturating_sub(lost);
            let is_short = group.is_indivisible || left + gang.succeeded() < group.min_members;
            (left > 0 && is_short).then(|| key.clone())
        })
    }

    /// Dooms the gang if each of its pods could be evicted on its own, and otherwise spares it.
    ///
    /// `known` has the answers that the search has had so far.
    pub fn settle(
        &mut self,
        key: Key,
        framework: &mut Framework,
        cluster: &mut Cluster,
        cycle: &mut CycleContext,
        known: &mut BTreeMap<Key, bool>,
    ) -> Result<(), Failure> {
        let may_go = match known.get(&key) {
            Some(may_go) => *may_go,
            None => may_all_go(self.members(&key, cluster), framework, cluster, cycle)?,
        };
        known.insert(key.clone(), may_go);
        if may_go {
            &mut self.doomed
        } else {
            &mut self.spared
        }
        .insert(key);
        Ok(())
    }

    /// The pods of the doomed gangs that are not on this node.
    pub fn doomed_elsewhere(&self, node: &str, cluster: &Cluster) -> Vec<Arc<Pod>> {
        let members = self
            .doomed
            .iter()
            .flat_map(|key| self.members(key, cluster));
        members
            .filter(|it| *it.node != *node)
            .map(|it| it.pod)
            .collect()
    }

    fn members(&self, key: &Key, cluster: &Cluster) -> Vec<Placement> {
        let gang = self.gangs.get(key).into_iter();
        gang.flat_map(|gang| gang.placements(cluster))
            .cloned()
            .collect()
    }
}

fn may_all_go(
    members: Vec<Placement>,
    framework: &mut Framework,
    cluster: &mut Cluster,
    cycle: &mut CycleContext,
) -> Result<bool, Failure> {
    for Placement { pod, node, .. } in members {
        let may_go = match cluster.node_id(&node) {
            _ if framework.victim_choosers.is_empty() => pod.priority < cycle.pod.priority,
            Some(node) => framework.eviction_costs(cluster, cycle, node, &[pod])?[0].is_some(),
            None => true,
        };
        if !may_go {
            return Ok(false);
        }
    }
    Ok(true)
}
