//! Each Filter's verdict on every node, where an attempt stops at a node's first rejection.

use std::sync::Arc;

use berth_cluster::{Name, NodeId, Pod};
use berth_plugin::Failure;

use super::Engine;

/// Reasons, and the nodes that they hold for.
type RuledOut = (Vec<String>, Vec<NodeId>);

pub struct Objections {
    pub plugin: Name,
    /// Empty if every node passes.
    pub groups: Result<Vec<RuledOut>, Failure>,
}

impl Engine {
    pub fn survey(&mut self, pod: &Arc<Pod>) -> Vec<Objections> {
        let Some(pipeline) = self.pipeline_of(pod) else {
            return Vec::new();
        };
        let (mut cycle, _) = self.cycle(pipeline, pod);
        let slots = cycle.pipeline.profile.filter.clone();
        let objections = slots.into_iter().map(|slot| {
            let groups = cycle
                .filter(cycle.scene.all_nodes(), |other| other == slot)
                .map(|filtered| {
                    cycle
                        .diagnose(&filtered)
                        .groups
                        .into_iter()
                        .map(|it| (it.rejection.reasons, it.nodes))
                        .collect()
                });
            Objections {
                plugin: cycle.pipeline.name_of(slot).clone(),
                groups,
            }
        });
        objections.collect()
    }
}
