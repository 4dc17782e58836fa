//! With `cutoffBeforeCommit`, a scheduler that sends no ticket never asks how the write went.
//! If it fails, the agent keeps the pod and looks for room in its own cluster.

use std::time::Duration;

use berth_pipeline::{Backoff, Draw, Engine, Strategy};

use super::Agent;
use super::commit::{Failure, Order};
use super::names::NameGuard;
use crate::submission::Key;
use crate::wire::Timings;

const MOST_IN_CUSTODY: usize = 4096;
const BACKOFF: Backoff = Backoff {
    initial: Duration::from_millis(250),
    max: Duration::from_secs(30),
};
const EVERY_NODE: Draw = Draw {
    strategy: Strategy::Random,
    basis_points: 10_000,
    only_with_room: true,
};

impl Agent {
    /// None if it has this pod already, or too many. The commit must then answer after its write.
    pub(super) fn take_custody(&self, key: &Key) -> Option<NameGuard<'_>> {
        self.custody
            .try_lock(key)
            .filter(|_| self.custody.len() <= MOST_IN_CUSTODY)
    }

    pub(super) async fn requeue(&self, mut order: Order, mut failure: Failure) {
        let name = format!("{}/{}", order.key.0, order.key.1);
        for failures in 1.. {
            let cause = failure.cause();
            tracing::warn!(
                pod = name,
                cause,
                "a provisional commit failed, and the pod is queued here"
            );
            tokio::time::sleep(BACKOFF.after(failures)).await;
            let pod = order.stand_in.clone();
            let best = self.core.ask(move |core| {
                let nodes = core.sample(&pod, EVERY_NODE).ok()?.nodes;
                let (best, _) = nodes.into_iter().max_by(|a, b| a.1.total_cmp(&b.1))?;
                Some(core.engine.core().cluster().node(best).name.clone())
            });
            order.node = best.await.unwrap_or(order.node);
            match self.commit(&order, &mut Timings::default(), |_| {}).await {
                Ok(node) => {
                    return tracing::info!(pod = name, node = &*node, "a queued pod is placed");
                }
                Err(next) => failure = next,
            }
        }
    }
}
