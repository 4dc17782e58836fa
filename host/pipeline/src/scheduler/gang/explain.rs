//! What an attempt of a gang would come to, for `berth explain`.

use std::sync::Arc;

use berth_cluster::Pod;

use super::Scheduler;
use super::plan::{Plan, Remedy};
use super::setback::Setback;
use crate::messages::Preemption;
use crate::scheduler::Explanation;

impl Scheduler {
    /// Replaces the outcome for a pod on its own with that for its gang. The verdicts on nodes stay.
    pub(in crate::scheduler) fn explain_in_gang(
        &mut self,
        pod: &Arc<Pod>,
        alone: Explanation,
    ) -> Explanation {
        let Some(key) = self.short_gang_of(pod).filter(|_| pod.gates.is_empty()) else {
            return alone;
        };
        let waiting = |setback: Setback, nodes| Explanation {
            message: Some(setback.message(&key)),
            nodes,
            ..Explanation::default()
        };
        let roster = match self.roster(&key) {
            Ok(Some(roster)) => roster,
            Ok(None) => return alone,
            Err(setback) => return waiting(setback, alone.nodes),
        };
        let plan = self.plan(&roster, false);
        let node_among = |seats: &[(usize, _)]| {
            let (_, node) = seats
                .iter()
                .find(|(member, _)| roster.members[*member].pod.uid == pod.uid)?;
            Some(self.core.cluster().node(*node).name.clone())
        };
        match plan {
            Ok(Plan::Fits(trial)) => match node_among(&trial.nodes()) {
                // Its devices depend on those of the members before it.
                Some(node) => Explanation {
                    node: Some(node),
                    nodes: alone.nodes,
                    ..Explanation::default()
                },
                None => alone,
            },
            Ok(Plan::Lacks(shortfall)) => {
                let mut explanation =
                    waiting(Setback::of_shortfall(&roster, &shortfall), alone.nodes);
                if let Remedy::Evict(eviction) = shortfall.remedy {
                    let node = node_among(&eviction.seats);
                    explanation.preemption = node.map(|node| Preemption {
                        pod: pod.clone(),
                        node,
                        victims: eviction.victims,
                    });
                }
                explanation
            }
            Err(failure) => waiting(Setback::of_failure(&failure), alone.nodes),
        }
    }
}
