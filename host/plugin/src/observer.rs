use std::sync::Arc;
use std::time::Duration;

use berth_cluster::Pod;

use crate::{ExtensionPoint, Failure};

/// Hears how one plugin fares. It runs on the engine's thread, and has no say in any decision.
pub trait Observer: Send + Sync {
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
