//! Which of a node's pods may be evicted, and which of those should stay if they can.

use std::cmp::Ordering;

use berth_cluster::{Name, NodeId, Placement, Transaction};
use berth_plugin::Failure;

use crate::cycle::CycleContext;
use crate::framework::Framework;

/// A pod that has been taken off its node for a trial.
pub(super) struct Evictable {
    pub placement: Placement,
    /// 0 unless plugins choose the victims.
    pub cost: f64,
}

impl Evictable {
    pub fn most_important_first(&self, other: &Self) -> Ordering {
        let by_priority = || {
            self.placement
                .pod
                .importance()
                .cmp(&other.placement.pod.importance())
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
) -> Result<Vec<Evictable>, Failure> {
    let pods = transaction.pods_on(node);
    let mut chosen: Vec<(Name, f64)> = Vec::new();
    if framework.victim_choosers.is_empty() {
        let outranked = pods
            .iter()
            .filter(|other| other.priority < cycle.pod.priority);
        chosen.extend(outranked.map(|other| (other.uid.clone(), 0.0)));
    } else if !pods.is_empty() {
        let pods = transaction.eviction_order(node);
        let costs = framework.eviction_costs(transaction, cycle, node, &pods)?;
        chosen.extend(
            pods.iter()
                .zip(costs)
                .filter_map(|(pod, cost)| Some((pod.uid.clone(), cost?))),
        );
    }
    let remove = |(uid, cost): (Name, f64)| {
        Some(Evictable {
            placement: transaction.remove_pod(&uid)?,
            cost,
        })
    };
    Ok(chosen.into_iter().filter_map(remove).collect())
}
