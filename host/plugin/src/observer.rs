//! The hook through which metrics and rollback hear of each call.

use std::sync::Arc;
use std::time::Duration;

use berth_cluster::Pod;

use crate::failure::Failure;
use crate::points::ExtensionPoint;

/// Is told of one plugin's calls. It runs on the engine's thread, and affects no decision.
pub trait Observer: Send + Sync {
    /// A call has ended, with a usable answer unless there is a `failure`.
    fn called(
        &self,
        point: ExtensionPoint,
        pod: &Arc<Pod>,
        took: Duration,
        failure: Option<&Failure>,
    );

    /// The result cache answered for this many nodes.
    fn spared(&self, nodes: usize);
}
