mod columns;
mod generation;
mod images;
mod interner;
mod node_state;
mod nodes;
mod objects;
mod pod_index;
mod pods;
mod sample;
mod tallies;

pub use columns::{IntegerColumn, Scope, ValueColumn};
pub use generation::{Facet, Facets, Generation};
pub use node_state::Totals;
pub use objects::{Objects, WriterId};
pub use pod_index::Selection;
pub use pods::Placement;

use std::sync::Arc;

use foldhash::HashMap;

use crate::{AffinityTerm, Name, Pod};

/// A node's position in every column. There are no gaps: the last node takes a removed one's id.
pub type NodeId = u32;

#[derive(Default)]
pub struct Cluster {
    nodes: Vec<node_state::NodeState>,
    node_ids: HashMap<Name, NodeId>,
    /// Every bound or assumed pod, by UID.
    pods: HashMap<Name, pods::Placement>,
    /// Pods whose node is not known, by its name. They count again if it appears.
    stranded: HashMap<Name, Vec<Arc<Pod>>>,
    /// How many pods on known nodes have each priority.
    priorities: std::collections::BTreeMap<i32, usize>,
    pod_index: pod_index::PodIndex,
    images: images::Images,
    columns: columns::Columns,
    objects: Objects,
    history: generation::History,
    is_sample: bool,
}

impl Cluster {
    pub fn generation(&self) -> Generation {
        self.history.now
    }

    /// When any of these facets last changed, on any node.
    pub fn last_change(&self, facets: Facets) -> Generation {
        self.history.latest(facets)
    }

    /// Visits the nodes on which any of these facets changed after `since`, some more than once.
    pub fn changed_nodes(&self, facets: Facets, since: Generation, visit: impl FnMut(NodeId)) {
        self.history.changed(facets, since, visit);
    }

    pub fn count_pods(&self, selection: &Selection, scope: Scope) -> Vec<u32> {
        /// Up to this many nodes, reading their pods beats filling a column for the whole cluster.
        const FEW: usize = 4;
        match scope {
            Scope::Batch(batch) if batch.len() <= FEW => {
                let matches = |pod: &&Arc<Pod>| selection.matches(&pod.identity, &self.objects);
                batch
                    .iter()
                    .map(|id| self.pods_on(*id).iter().filter(matches).count() as u32)
                    .collect()
            }
            _ => {
                let mut counts = vec![0; self.nodes.len()];
                self.pod_index.count(selection, &self.objects, &mut counts);
                match scope.part(counts.len()) {
                    Some(batch) => batch.iter().map(|id| counts[*id as usize]).collect(),
                    None => counts,
                }
            }
        }
    }

    /// The affinity terms of placed pods that select this pod, each with the nodes of its carriers.
    pub fn terms_selecting(&self, pod: &Pod) -> Vec<(&AffinityTerm, Vec<NodeId>)> {
        self.pod_index.terms_selecting(pod, &self.objects)
    }
}
