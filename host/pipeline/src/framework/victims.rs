//! Asks the plugins which of a node's pods preemption may evict, and what each eviction costs.

use std::sync::Arc;
use std::time::Duration;

use berth_cluster::{Cluster, NodeId, Pod, ReadLog};
use berth_plugin::{Candidate, Eviction, Failure};

use super::Framework;
use crate::cycle::CycleContext;

impl Framework {
    /// For each of `pods`, which are on the node: the cost of evicting it, or None if it must stay.
    pub fn eviction_costs(
        &mut self,
        cluster: &mut Cluster,
        cycle: &mut CycleContext,
        node: NodeId,
        pods: &[Arc<Pod>],
    ) -> Result<Vec<Option<f64>>, Failure> {
        let mut joint = vec![Candidate::default(); pods.len()];
        for plugin in &self.victim_choosers {
            let running = &mut self.plugins[*plugin];
            let mut reads = ReadLog::default();
            let answers = match running
                .plugin
                .victims(cycle.call(cluster, &mut reads), node, pods)
            {
                Ok(answers) => answers,
                Err(failure) => {
                    running.tolerate(failure, cycle)?;
                    continue;
                }
            };
            // It took objects for missing that may protect a pod.
            if reads.forbidden_kind(cluster).is_some() {
                return Ok(vec![None; pods.len()]);
            }
            for (joint, answer) in joint.iter_mut().zip(answers) {
                joint.eviction = joint.eviction.max(answer.eviction);
                joint.cost += answer.cost;
                if let Some(millis) = answer
                    .retry_at
                    .filter(|_| answer.eviction == Eviction::Forbidden)
                {
                    let ends = Duration::from_millis(millis.max(0) as u64);
                    cycle.first_ban_ends = cycle.first_ban_ends.min(ends);
                }
            }
        }
        let cost = |(joint, pod): (Candidate, &Arc<Pod>)| match joint.eviction {
            Eviction::ByPriority if pod.priority < cycle.pod.priority => Some(joint.cost),
            Eviction::Allowed => Some(joint.cost),
            Eviction::ByPriority | Eviction::Forbidden => None,
        };
        Ok(joint.into_iter().zip(pods).map(cost).collect())
    }
}
