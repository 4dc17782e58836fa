//! Each pod's own task: attempt after attempt, with backoff, until it is placed or cancelled.

use std::sync::Arc;
use std::time::Duration;

use berth_pipeline::Backoff;
use jiff::Timestamp;
use tokio::time::sleep;

use super::MultiClusterScheduler;
use super::attempt::{Attempt, AttemptOutcome};
use super::candidates::Refusals;
use super::commit_outcome::CommitOutcome;
use super::ledger::Cancelled;
use super::queued_pod::QueuedPod;
use super::store::Intent;
use super::success::{Progress, Success};

/// The pause after a first attempt, if there are more nodes to try.
const FIRST_QUICK_PAUSE: Duration = Duration::from_millis(10);
/// How many reasons a pod's status lists.
const MAX_REASONS: usize = 10;

/// Why a pod's task ended without placing it.
enum Stopped {
    Cancelled,
    /// The last run may have committed the pod to a cluster that is no longer configured.
    ClusterRemoved,
}

impl From<Cancelled> for Stopped {
    fn from(_: Cancelled) -> Self {
        Self::Cancelled
    }
}

impl MultiClusterScheduler {
    /// Starts the pod's task. `unsettled` is a commit that the last run may have sent.
    pub(super) fn start_placing(self: &Arc<Self>, queued: QueuedPod, unsettled: Option<Intent>) {
        let scheduler = self.clone();
        tokio::spawn(async move {
            if let Ok(success) = scheduler.place(&queued, unsettled).await {
                scheduler.record_success(&queued, success).await;
            }
        });
    }

    async fn place(
        &self,
        queued: &QueuedPod,
        unsettled: Option<Intent>,
    ) -> Result<Success, Stopped> {
        if let Some(intent) = unsettled
            && let Some(success) = self.resume(queued, &intent).await?
        {
            return Ok(success);
        }

        let mut refusals = Refusals::default();
        let mut failures = 0_u32;
        // The failed attempts that left nothing more to try.
        let mut exhaustive_failures = 0;
        loop {
            let unplaced = match Attempt::run(self, queued, failures, &mut refusals).await? {
                AttemptOutcome::Placed(success) => return Ok(success),
                AttemptOutcome::Unplaced(unplaced) => unplaced,
            };
            let result = if unplaced.had_conflict {
                "conflict"
            } else {
                "no_node"
            };
            self.metrics.count_attempt(result);
            let reason = join_reasons(unplaced.reasons);
            if !unplaced.has_more_to_try && exhaustive_failures == 0 {
                tracing::info!(pod = %queued, reason, "no cluster takes the pod for now");
            }
            self.ledger.set_reason(queued, reason);

            failures = failures.saturating_add(1);
            let backoff = self.policy().backoff;
            let pause = if unplaced.has_more_to_try {
                quick_pause(failures, backoff)
            } else {
                exhaustive_failures += 1;
                backoff.after(exhaustive_failures)
            };
            // Without jitter, pods that came together would retry together for ever.
            sleep(pause.mul_f64(0.75 + fastrand::f64() / 4.0)).await;
        }
    }

    /// Settles a commit of the last run. Returns `None` if it did not place the pod.
    async fn resume(
        &self,
        queued: &QueuedPod,
        intent: &Intent,
    ) -> Result<Option<Success>, Stopped> {
        let Some(agent) = self
            .agents
            .iter()
            .find(|agent| agent.cluster == intent.cluster)
        else {
            let reason = "its cluster is no longer in remoteClusters, \
                          so the outcome of the commit is unknown";
            tracing::warn!(pod = %queued, cluster = &*intent.cluster, "{reason}");
            self.ledger.set_reason(queued, reason.into());
            return Err(Stopped::ClusterRemoved);
        };
        let progress = Progress::start(queued);
        match self.resume_commit(queued, agent, intent).await? {
            CommitOutcome::Placed { node, timings } => {
                Ok(Some(progress.placed(agent.cluster.clone(), node, timings)))
            }
            CommitOutcome::Refused { .. } => Ok(None),
        }
    }

    async fn record_success(&self, queued: &QueuedPod, success: Success) {
        self.ledger
            .place(queued, &success.cluster, &success.node)
            .await;
        success.log(queued);
        self.metrics.count_attempt("placed");
        let elapsed = Timestamp::now().duration_since(queued.record.accepted_at);
        self.metrics
            .placement_seconds
            .observe(elapsed.as_secs_f64());
    }
}

/// Doubles with each failure, and stays within the configured initial backoff.
fn quick_pause(failures: u32, backoff: Backoff) -> Duration {
    let doublings = (failures - 1).min(7);
    (FIRST_QUICK_PAUSE * (1 << doublings)).min(backoff.initial)
}

fn join_reasons(mut reasons: Vec<String>) -> String {
    if reasons.len() > MAX_REASONS {
        let others = reasons.len() - MAX_REASONS;
        reasons.truncate(MAX_REASONS);
        reasons.push(format!("and {others} more"));
    }
    reasons.join("; ")
}
