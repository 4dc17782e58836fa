//! Which of a node's pods may be evicted, and which of those should stay if they can.

use std::cmp::{Ordering, Reverse};

use berth_cluster::{Name, NodeId, Placement, Transaction};
use berth_plugin::Failure;

use super::gangs::Fates;
use crate::cycle::CycleContext;
use crate::framework::Framework;

/// A pod that has been taken off its node for a trial.
pub(super) struct Evictable {
    pub placement: Placement,
    /// 0 unless plugins choose the victims.
    pub cost: f64,
    is_vital: bool,
}

impl Evictable {
    /// Among pods of one priority, those that would take their gangs with them come first.
    pub fn most_important_first(&self, other: &Self) -> Ordering {
        let by_priority = || {
            let [a, b] = [self, other].map(|it| {
                (
                    Reverse(it.placement.pod.priority),
                    !it.is_vital,
                    it.placement.pod.importance(),
                )
            });
            a.cmp(&b)
        };
        other.cost.total_cmp(&self.cost).then_with(by_priority)
    }
}

/// Takes the pods off a node that may be evicted for the cycle's pod, and returns them.
pub(super) fn remove_evictable(
    framework: &mut Framework,
    transaction: &mut Transaction,
    cycle: &mut CycleContext,
    node: NodeId,
    fates: &Fates,
) -> Result<Vec<Evictable>, Failure> {
    let pods = transaction.pods_on(node);
    let mut chosen: Vec<(Name, f64)> = Vec::new();
    if framework.victim_choosers.is_empty() {
        let outranked = pods
            .iter()
            .filter(|other| other.priority < cycle.pod.priority && !fates.is_spared(other));
        chosen.extend(outranked.map(|other| (other.uid.clone(), 0.0)));
    } else if !pods.is_empty() {
        let mut pods = transaction.eviction_order(node);
        pods.retain(|pod| !fates.is_spared(pod));
        let costs = framework.eviction_costs(transaction, cycle, node, &pods)?;
        chosen.extend(pods.iter().zip(costs).filter_map(|(pod, cost)| {
            Some((
                pod.uid.clone(),
                cost.or(fates.is_doomed(pod).then_some(0.0))?,
            ))
        }));
    }
    let remove = |(uid, cost): (Name, f64)| {
        let placement = transaction.remove_pod(&uid)?;
        Some(Evictable {
            is_vital: fates.is_vital(&placement.pod),
            placement,
            cost,
        })
    };
    Ok(chosen.into_iter().filter_map(remove).collect())
}
