//! Retries a commit that failed after the agent had answered it.
//!
//! With `cutoffBeforeCommit`, the agent answers before it writes, and a scheduler that sends no
//! ticket never asks how the write went. So the agent looks for room in its own cluster.

use std::sync::Arc;
use std::time::Duration;

use berth_cluster::{Name, Pod};
use berth_pipeline::{Backoff, Draw, Strategy};

use super::ClusterAgent;
use super::commit_request::CommitRequest;
use super::driver::EngineDriver;
use super::failure::CommitFailure;
use super::name_locks::NameGuard;
use crate::submission::PodKey;
use crate::wire::Timings;

const MAX_REQUEUE_SLOTS: usize = 4096;
const BACKOFF: Backoff = Backoff {
    initial: Duration::from_millis(250),
    max: Duration::from_secs(30),
};
const EVERY_NODE: Draw = Draw {
    strategy: Strategy::Random,
    basis_points: 10_000,
    only_with_room: true,
};

impl ClusterAgent {
    /// Takes on the duty to retry this pod. Returns `None` if the agent has that duty already, or
    /// has it for too many pods. The commit must then answer after its write.
    pub(super) fn take_requeue_slot(&self, key: &PodKey) -> Option<NameGuard<'_>> {
        let slot = self.requeue_slots.try_lock(key)?;
        (self.requeue_slots.len() <= MAX_REQUEUE_SLOTS).then_some(slot)
    }

    /// Commits the pod to the best node of the moment, until that succeeds or the cluster
    /// keeps refusing the pod.
    pub(super) async fn requeue(&self, mut request: CommitRequest, mut failure: CommitFailure) {
        let name = request.key.to_string();
        let mut refusals = 0;
        for failures in 1..=u32::MAX {
            let cause = failure.to_string();
            let allowed = failure.refusals_allowed();
            refusals = if allowed.is_some() { refusals + 1 } else { 0 };
            if allowed.is_some_and(|allowed| refusals >= allowed) {
                tracing::error!(
                    pod = name,
                    cause,
                    "the cluster keeps refusing a queued pod, so it is dropped"
                );
                return self.metrics.count_commit("dropped");
            }
            tracing::warn!(
                pod = name,
                cause,
                "a provisional commit failed, and the pod is queued here"
            );
            tokio::time::sleep(BACKOFF.after(failures)).await;

            let pod = request.stand_in.clone();
            let best = self.driver.ask(move |driver| best_node(driver, &pod)).await;
            if let Some(node) = best {
                request.node = node;
            }
            match self.commit(&request, &mut Timings::default(), |_| {}).await {
                Ok(node) => {
                    tracing::info!(pod = name, node = &*node, "a queued pod is placed");
                    return;
                }
                Err(next) => failure = next,
            }
        }
    }
}

fn best_node(driver: &mut EngineDriver, pod: &Arc<Pod>) -> Option<Name> {
    let nodes = driver.sample(pod, EVERY_NODE).ok()?.nodes;
    let (best, _) = nodes.into_iter().max_by(|(_, a), (_, b)| a.total_cmp(b))?;
    Some(driver.cluster().node(best).name.clone())
}
