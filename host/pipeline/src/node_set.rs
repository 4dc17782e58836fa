//! Sets of nodes, as one bit for each id.

use berth_cluster::NodeId;
use fixedbitset::FixedBitSet;

/// Some of a cluster's nodes.
#[derive(Clone, Default)]
pub(crate) struct NodeSet(FixedBitSet);

impl NodeSet {
    pub fn none(node_count: usize) -> Self {
        Self(FixedBitSet::with_capacity(node_count))
    }

    pub fn all(node_count: usize) -> Self {
        let mut set = Self::none(node_count);
        set.0.insert_range(..);
        set
    }

    pub fn of(node_count: usize, nodes: impl IntoIterator<Item = NodeId>) -> Self {
        let mut set = Self::none(node_count);
        for node in nodes {
            set.insert(node);
        }
        set
    }

    /// How many nodes the cluster has, in the set or not.
    pub fn node_count(&self) -> usize {
        self.0.len()
    }

    pub fn len(&self) -> usize {
        self.0.count_ones(..)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_clear()
    }

    pub fn contains(&self, node: NodeId) -> bool {
        self.0.contains(node as usize)
    }

    pub fn is_disjoint(&self, other: &Self) -> bool {
        self.0.is_disjoint(&other.0)
    }

    pub fn insert(&mut self, node: NodeId) {
        self.0.insert(node as usize);
    }

    /// The node may have joined the cluster after the set was made.
    pub fn remove(&mut self, node: NodeId) {
        if (node as usize) < self.node_count() {
            self.0.remove(node as usize);
        }
    }

    pub fn add_all(&mut self, other: &Self) {
        self.0.union_with(&other.0);
    }

    pub fn remove_all(&mut self, other: &Self) {
        self.0.difference_with(&other.0);
    }

    pub fn without(&self, other: &Self) -> Self {
        let mut rest = self.clone();
        rest.remove_all(other);
        rest
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }

    /// Makes room for the nodes of a cluster that has grown.
    pub fn grow(&mut self, node_count: usize) {
        self.0.grow(node_count);
    }

    /// In ascending order.
    pub fn iter(&self) -> impl Iterator<Item = NodeId> {
        self.0.ones().map(|node| node as NodeId)
    }

    /// In ascending order.
    pub fn to_vec(&self) -> Vec<NodeId> {
        const BITS: NodeId = usize::BITS;
        let mut ids = Vec::with_capacity(self.len());
        for (first, block) in (0..).step_by(BITS as usize).zip(self.0.as_slice()) {
            // Most nodes pass most Filters, and writing a run is many times faster than finding its bits.
            if *block == usize::MAX {
                ids.extend(first..first + BITS);
                continue;
            }
            let mut rest = *block;
            while rest != 0 {
                ids.push(first + rest.trailing_zeros());
                rest &= rest - 1;
            }
        }
        ids
    }
}
