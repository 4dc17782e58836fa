//! What the engine hands to one call of a plugin.

use std::sync::Arc;

use berth_cluster::{Cluster, Generation, Pod, ReadLog, Time};

/// What a call can see.
pub struct Call<'a> {
    pub cluster: &'a mut Cluster,
    pub pod: &'a Arc<Pod>,
    pub now: Time,
    /// For `host.random`.
    pub seed: u64,
    /// Receives what the call reads.
    pub reads: &'a mut ReadLog,
}

impl Call<'_> {
    /// The same view, for a call that comes before this one.
    pub(crate) fn reborrow(&mut self) -> Call<'_> {
        Call {
            cluster: self.cluster,
            pod: self.pod,
            now: self.now,
            seed: self.seed,
            reads: self.reads,
        }
    }
}

/// Enough of a call to tell whether a later one sees the same.
pub(crate) struct CallInput {
    pod: Arc<Pod>,
    cluster: Generation,
    now: Time,
}

impl CallInput {
    pub fn of(call: &Call) -> Self {
        Self {
            pod: call.pod.clone(),
            cluster: call.cluster.generation(),
            now: call.now,
        }
    }

    pub fn is_that_of(&self, call: &Call) -> bool {
        Arc::ptr_eq(&self.pod, call.pod)
            && self.cluster == call.cluster.generation()
            && self.now == call.now
    }
}
