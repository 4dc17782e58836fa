//! A cache of nodes that were sampled from other clusters, with totals in the place of pods.

use std::hash::Hash;

use super::{Cluster, NodeId, Totals};
use crate::Node;

impl Cluster {
    /// Each node's id is its position. Names may repeat, so each is keyed by its cluster as well.
    pub fn of_sample<'a>(nodes: impl IntoIterator<Item = (&'a str, Node, &'a Totals)>) -> Self {
        let mut sample = Self {
            is_sample: true,
            ..Self::default()
        };
        for (position, (cluster, mut node, totals)) in nodes.into_iter().enumerate() {
            node.name = format!("{position}/{cluster}/{}", node.name).into();
            sample.apply_node(node);
            sample.nodes[position].set_totals(totals);
        }
        sample
    }

    /// Whether it came from [`of_sample`](Self::of_sample), and so has no pods.
    pub fn is_sample(&self) -> bool {
        self.is_sample
    }

    /// What the node's pods add up to.
    pub fn totals(&self, node: NodeId) -> Totals {
        self.nodes[node as usize].totals()
    }

    /// Nodes with equal loads have equal totals, and this copies nothing.
    pub fn load(&self, node: NodeId, with_last_pod_added: bool) -> impl Hash + Eq {
        let state = &self.nodes[node as usize];
        (
            state.load(),
            with_last_pod_added.then_some(state.last_pod_added),
        )
    }

    /// Visits the nodes that have one of these names. In a sample, several may have the same.
    pub fn for_each_named(&self, names: &[String], mut visit: impl FnMut(NodeId)) {
        if !self.is_sample {
            names
                .iter()
                .filter_map(|name| self.node_id(name))
                .for_each(visit);
            return;
        }
        for (id, node) in (0..).zip(self.nodes()) {
            let own_name = node.field("metadata.name");
            if own_name.is_some_and(|own| names.iter().any(|name| *name == own)) {
                visit(id);
            }
        }
    }
}
