//! One pod's passage through a pipeline.

mod diagnosis;
mod filter;
mod preemption;
mod ranking;
mod score;
mod shadow;

pub(crate) use diagnosis::{Diagnosis, Group, summary};
pub(crate) use preemption::{Candidate, Preempted};
pub(crate) use ranking::Ranking;
pub(crate) use shadow::{Enforced, Trial};

use std::sync::Arc;
use std::time::Duration;

use berth_cluster::{Cluster, NodeId, Pod, ReadLog, Time};
use berth_plugin::Call;

use crate::NodeSet;
use crate::nominations::Nominations;
use crate::pipeline::Pipeline;

pub(crate) struct Cycle<'a> {
    pub pipeline: &'a mut Pipeline,
    pub scene: Scene<'a>,
    pub nominations: &'a Nominations,
    /// Counts the node results that the cache supplies.
    pub cache_hits: &'a mut u64,
    /// How many "what if" evaluations of one node it has made.
    pub trials: u32,
}

/// What plugins see during a cycle.
pub(crate) struct Scene<'a> {
    pub cluster: &'a mut Cluster,
    pub pod: &'a Arc<Pod>,
    pub now: Time,
    /// Different for each cycle, and never 0.
    pub serial: u64,
    pub seed: u64,
    pub is_recheck: bool,
}

impl Cycle<'_> {
    /// When the pod has rested about ten times as long as its trials took.
    pub fn rested_at(&self) -> Time {
        self.scene.now + Duration::from_micros(500) * self.trials
    }
}

impl Scene<'_> {
    pub fn call<'a>(&'a mut self, reads: &'a mut ReadLog) -> Call<'a> {
        Call {
            cluster: self.cluster,
            pod: self.pod,
            now: self.now,
            seed: self.seed,
            reads,
        }
    }

    pub fn no_nodes(&self) -> NodeSet {
        NodeSet::with_capacity(self.cluster.node_count())
    }

    pub fn all_nodes(&self) -> NodeSet {
        let mut nodes = self.no_nodes();
        nodes.insert_range(..);
        nodes
    }
}

/// A set's ids, in ascending order.
pub(crate) fn ids(nodes: &NodeSet) -> Vec<NodeId> {
    const BITS: NodeId = usize::BITS;
    let mut ids = Vec::with_capacity(nodes.count_ones(..));
    for (first, block) in (0..).step_by(BITS as usize).zip(nodes.as_slice()) {
        let mut rest = *block;
        // Most nodes pass most Filters, and a run is written many times faster than its bits are found.
        if rest == usize::MAX {
            ids.extend(first..first + BITS);
            continue;
        }
        while rest != 0 {
            ids.push(first + rest.trailing_zeros());
            rest &= rest - 1;
        }
    }
    ids
}
