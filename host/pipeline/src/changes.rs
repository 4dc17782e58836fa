//! What has changed in the cluster since unschedulable pods were last considered.

use berth_cluster::{Declarations, Facet, Facets, Kind};

/// A summary of changes. It says what sort of thing changed, and the cluster's history says where.
#[derive(Default)]
pub(crate) struct Changes {
    facets: Facets,
    /// The facets that changed in a way that may leave more room.
    freed: Facets,
    kinds: Vec<Kind>,
}

impl Changes {
    pub fn is_empty(&self) -> bool {
        self.facets.is_empty() && self.kinds.is_empty()
    }

    /// Notes a change that leaves no more room than before, such as a pod's arrival.
    pub fn note(&mut self, facets: Facets) {
        self.facets |= facets;
    }

    /// Notes a change that may leave more room, such as a pod's departure.
    pub fn note_freed(&mut self, facets: Facets) {
        self.facets |= facets;
        self.freed |= facets;
    }

    pub fn note_kind(&mut self, kind: &Kind) {
        // A namespace's labels decide which selectors match its pods.
        if *kind == Kind::namespace() {
            self.note_freed(Facets::PODS);
        }
        if !self.kinds.contains(kind) {
            self.kinds.push(kind.clone());
        }
    }

    /// Whether a node has come or gone, which concerns every pod.
    pub fn include_node_set(&self) -> bool {
        self.facets.intersects(Facet::Identity)
    }

    /// Whether some node may have more room, or be in another rack.
    pub fn may_help_a_gang(&self) -> bool {
        !self.freed.is_empty()
            || self
                .facets
                .intersects(Facets::from(Facet::Labels) | Facet::Allocatable)
    }

    /// Whether they could end a rejection by a plugin that declares these reads.
    pub fn concern(&self, declared: &Declarations) -> bool {
        declared.could_be_helped(self.facets, false)
            || declared.could_be_helped(self.freed, true)
            || declared.kinds.iter().any(|kind| self.kinds.contains(kind))
    }
}
