//! Nodes coming, changing and going.

use std::sync::Arc;

use super::history::Permanence::Lasting;
use super::node_state::NodeState;
use super::{Cluster, Facet, Facets, NodeId};
use crate::{Node, Pod};

impl Cluster {
    pub fn node_count(&self) -> usize {
        self.nodes.len()
    }

    /// Every node, in order of id.
    pub fn nodes(&self) -> impl Iterator<Item = &Node> {
        self.nodes.iter().map(|state| &state.node)
    }

    pub fn node(&self, id: NodeId) -> &Node {
        &self.nodes[id as usize].node
    }

    pub fn node_id(&self, name: &str) -> Option<NodeId> {
        self.node_ids.get(name).copied()
    }

    /// The sum of a resource over the node's bound and assumed pods.
    pub fn requested(&self, node: &str, resource: &str) -> i64 {
        self.node_id(node)
            .map_or(0, |id| self.nodes[id as usize].requested(resource))
    }

    /// Adds or updates a node, and returns what changed.
    pub fn apply_node(&mut self, node: Node) -> Facets {
        match self.node_id(&node.name) {
            Some(id) => self.update_node(id, node),
            None => self.add_node(node),
        }
    }

    fn add_node(&mut self, node: Node) -> Facets {
        let id = self.nodes.len() as NodeId;
        let early_pods = self.stranded.remove(&node.name).unwrap_or_default();
        self.node_ids.insert(node.name.clone(), id);
        self.images.add(id, &node);
        self.nodes.push(NodeState::new(node));
        self.history.set_node_count(self.nodes.len());
        self.history.touch(id, Facets::ALL, Lasting);
        for pod in &early_pods {
            self.attach(id, pod, Lasting);
            self.note_creation(id, pod);
        }
        Facets::ALL
    }

    fn update_node(&mut self, id: NodeId, new: Node) -> Facets {
        let old = &mut self.nodes[id as usize].node;
        let mut changed = Facets::NONE;
        if old.json() != new.json() {
            changed |= Facet::Object;
        }
        if old.allocatable != new.allocatable {
            changed |= Facet::Allocatable;
        }
        for (path, facet) in Facet::PATHS {
            if old.raw_field(path) != new.raw_field(path) {
                changed |= facet;
            }
        }
        // Objects pick their nodes by label.
        if changed.intersects(Facet::Labels) {
            changed |= Facet::Objects;
        }
        if changed.intersects(Facet::Images) {
            self.images.remove(id, old);
            self.images.add(id, &new);
        }
        *old = new;
        self.history.touch(id, changed, Lasting);
        changed
    }

    /// Returns whether the node was known. Its pods stay, and count again if the name returns.
    pub fn remove_node(&mut self, name: &str) -> bool {
        let Some(id) = self.node_ids.remove(name) else {
            return false;
        };
        // The last node takes the free id, so that ids have no gaps.
        let last = self.nodes.len() as NodeId - 1;
        let left_behind = self.detach_all(id);
        let moving = self.detach_all(last);

        let removed = self.nodes.swap_remove(id as usize).node;
        self.images.remove(id, &removed);
        self.history.set_node_count(self.nodes.len());
        if !left_behind.is_empty() {
            self.stranded.insert(removed.name, left_behind);
        }
        if let Some(NodeState { node, .. }) = self.nodes.get(id as usize) {
            self.node_ids.insert(node.name.clone(), id);
            self.images.renumber(last, id, node);
            self.history.touch(id, Facets::ALL, Lasting);
            for pod in &moving {
                self.attach(id, pod, Lasting);
            }
        }
        true
    }

    fn detach_all(&mut self, id: NodeId) -> Vec<Arc<Pod>> {
        let pods = self.pods_on(id).to_vec();
        for pod in pods.iter().rev() {
            self.detach(id, &pod.uid, Lasting);
        }
        pods
    }
}
