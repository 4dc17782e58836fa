//! Which nodes a plugin's read covers.

use std::sync::Arc;

use super::NodeId;

/// The nodes that a read covers.
#[derive(Clone, Copy)]
pub enum Scope<'a> {
    /// These nodes, in ascending order.
    Batch(&'a [NodeId]),
    Cluster,
}

impl Scope<'_> {
    pub(super) fn len(self, node_count: usize) -> usize {
        match self {
            Self::Batch(batch) => batch.len(),
            Self::Cluster => node_count,
        }
    }

    /// The nodes of a batch that is less than the whole cluster.
    pub(super) fn part(&self, node_count: usize) -> Option<&[NodeId]> {
        match self {
            Self::Batch(batch) if batch.len() < node_count => Some(batch),
            _ => None,
        }
    }

    /// The cells in scope. A whole column is shared, so that it is copied only once: into the guest.
    pub(super) fn gather<T: Copy>(self, column: &Arc<[T]>) -> Arc<[T]> {
        match self.part(column.len()) {
            Some(batch) => batch.iter().map(|id| column[*id as usize]).collect(),
            None => column.clone(),
        }
    }
}
