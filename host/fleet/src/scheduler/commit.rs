//! The scheduler's side of a commit. No pod may run twice, so:
//!
//! 1. The intent is on disk before the request leaves, and a restart finds it.
//! 2. Without a clear answer the pod goes nowhere else. The agent is asked until it says that the
//!    commit has landed, or that it never can.

use std::time::Duration;

use berth_kube::Backoff;
use bytes::Bytes;
use tokio::sync::SemaphorePermit;
use tokio::time::timeout;

use super::MultiClusterScheduler;
use super::commit_outcome::{CommitOutcome, Conclusion};
use super::ledger::Cancelled;
use super::queued_pod::QueuedPod;
use super::remote::RemoteAgent;
use super::store::Intent;
use crate::submission::{InvalidPod, Submission};
use crate::wire::{COMMIT_ROUTE, DecisionExtension, SETTLE_ROUTE, SchedulingDecision, Timings};

/// After this, a commit counts against its cluster, and no longer holds up other pods.
const OVERDUE_AFTER: Duration = Duration::from_secs(1);

/// Whether a commit may have reached its agent already.
#[derive(Clone, Copy)]
enum Delivery {
    Unsent,
    MaybeSent,
}

impl MultiClusterScheduler {
    /// Stores the intent and carries it out. `permit` is dropped if that becomes overdue.
    pub(super) async fn commit(
        &self,
        queued: &QueuedPod,
        agent: &RemoteAgent,
        intent: &Intent,
        permit: &mut Option<SemaphorePermit<'_>>,
    ) -> Result<CommitOutcome, Cancelled> {
        let _committing = self.committing.enter().await;
        let write = self.ledger.start_commit(queued, intent)?;
        write.durable().await;
        let asking = self.ask_until_certain(queued, agent, intent, Delivery::Unsent);
        count_if_overdue(asking, agent, permit).await
    }

    /// Finds out what became of an intent that the last run stored.
    pub(super) async fn resume_commit(
        &self,
        queued: &QueuedPod,
        agent: &RemoteAgent,
        intent: &Intent,
    ) -> Result<CommitOutcome, Cancelled> {
        let _committing = self.committing.enter().await;
        let asking = self.ask_until_certain(queued, agent, intent, Delivery::MaybeSent);
        count_if_overdue(asking, agent, &mut None).await
    }

    /// If the commit is refused, the pod is waiting again when this returns.
    async fn ask_until_certain(
        &self,
        queued: &QueuedPod,
        agent: &RemoteAgent,
        intent: &Intent,
        mut delivery: Delivery,
    ) -> Result<CommitOutcome, Cancelled> {
        let body = match request_body(queued, intent) {
            Ok(body) => body,
            Err(error) => {
                self.ledger.abort_commit(queued);
                return Ok(CommitOutcome::refused_by_node(error.to_string()));
            }
        };
        let mut backoff = Backoff::default();
        let mut timings = Timings::default();
        let mut has_warned = false;
        loop {
            match ask(agent, intent, body.clone(), delivery, timings).await {
                Conclusion::Certain(outcome) => {
                    if let CommitOutcome::Refused { .. } = outcome {
                        self.ledger.abort_commit(queued);
                    }
                    return Ok(outcome);
                }
                Conclusion::Provisional(so_far) => timings = so_far,
                Conclusion::Unknown(cause) => {
                    if !has_warned {
                        has_warned = true;
                        tracing::warn!(
                            pod = %queued,
                            cluster = &*agent.cluster,
                            cause,
                            "the outcome of a commit is unknown"
                        );
                    }
                    let reason = format!("the outcome of the commit is unknown: {cause}");
                    self.ledger.set_reason(queued, reason);
                    backoff.pause().await;
                }
            }
            self.ledger.require_current(queued)?;
            delivery = Delivery::MaybeSent;
        }
    }
}

/// Sends the commit or, if it may have been sent, settles it. Without a ticket it can only be
/// repeated.
async fn ask(
    agent: &RemoteAgent,
    intent: &Intent,
    body: Bytes,
    delivery: Delivery,
    timings: Timings,
) -> Conclusion {
    let is_vela = intent.ticket.is_none();
    match delivery {
        Delivery::Unsent => {
            let answer = agent.client.post(COMMIT_ROUTE, body).await;
            Conclusion::of_commit(answer, is_vela)
        }
        Delivery::MaybeSent if is_vela => {
            let answer = agent.client.post(COMMIT_ROUTE, body).await;
            Conclusion::of_repeated_commit(answer, &intent.node)
        }
        Delivery::MaybeSent => {
            let answer = agent.client.post(SETTLE_ROUTE, body).await;
            Conclusion::of_settlement(answer, timings)
        }
    }
}

/// Awaits a commit. Once it is overdue, it loses the permit and counts against its cluster.
async fn count_if_overdue<T>(
    commit: impl Future<Output = T>,
    agent: &RemoteAgent,
    permit: &mut Option<SemaphorePermit<'_>>,
) -> T {
    let mut commit = std::pin::pin!(commit);
    if let Ok(outcome) = timeout(OVERDUE_AFTER, &mut commit).await {
        return outcome;
    }
    *permit = None;
    agent.overdue_commits.inc();
    let outcome = commit.await;
    agent.overdue_commits.dec();
    outcome
}

/// The submitted pod with the Reserve plugins' annotations, its node and its ticket.
fn request_body(queued: &QueuedPod, intent: &Intent) -> Result<Bytes, InvalidPod> {
    let mut annotated = None;
    if !intent.annotations.is_empty() {
        let mut submission = Submission::parse(queued.record.pod.get().as_bytes())?;
        for (key, value) in &intent.annotations {
            submission.annotate(key, value);
        }
        annotated = Some(submission.to_json()?);
    }
    let decision = SchedulingDecision {
        pod: annotated.as_ref().unwrap_or(&queued.record.pod),
        node_name: &intent.node,
        berth: intent
            .ticket
            .clone()
            .map(|ticket| DecisionExtension { ticket }),
    };
    let json = serde_json::to_vec(&decision).map_err(InvalidPod::Encode)?;
    Ok(json.into())
}
