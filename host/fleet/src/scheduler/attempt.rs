//! One attempt to place a pod: sample some clusters, score the nodes, and commit to the best.
//!
//! This is the counterpart of kube-scheduler's scheduling cycle, but many attempts run at once.

use std::sync::Arc;

use berth_pipeline::ReserveResult;
use bytes::Bytes;
use tokio::sync::SemaphorePermit;

use super::MultiClusterScheduler;
use super::candidates::{Candidate, Refusals, select_candidates};
use super::commit_outcome::CommitOutcome;
use super::evaluator::{EvaluationError, Scores, agents_scores};
use super::ledger::Cancelled;
use super::policy_summary::PolicySummary;
use super::queued_pod::QueuedPod;
use super::sample::ClusterSample;
use super::sampling::{SampleSize, SamplingRound};
use super::store::Intent;
use super::success::{Progress, Success};
use crate::wire::compact::SampleOptions;
use crate::wire::{PodInfo, SampleRequest};

/// How an attempt ended.
pub enum AttemptOutcome {
    Placed(Success),
    Unplaced(Unplaced),
}

/// Why an attempt did not place the pod.
#[derive(Default)]
pub struct Unplaced {
    /// Some node was chosen, and then refused the pod.
    pub had_conflict: bool,
    pub reasons: Vec<String>,
    /// Some nodes are yet to be tried, so the pod need not wait for the fleet to change.
    pub has_more_to_try: bool,
}

/// The state of one attempt.
pub struct Attempt<'a> {
    scheduler: &'a MultiClusterScheduler,
    queued: &'a QueuedPod,
    /// These outlast the attempt.
    refusals: &'a mut Refusals,
    policy: Arc<PolicySummary>,
    /// One of `parallelDecisionPipelines`. It is given up before any long wait.
    decision_permit: Option<SemaphorePermit<'a>>,
    progress: Progress,
    unplaced: Unplaced,
}

impl<'a> Attempt<'a> {
    /// Waits for the pod's turn, and makes the attempt. `failures` counts the earlier ones.
    pub(super) async fn run(
        scheduler: &'a MultiClusterScheduler,
        queued: &'a QueuedPod,
        failures: u32,
        refusals: &'a mut Refusals,
    ) -> Result<AttemptOutcome, Cancelled> {
        let sampling_permit = scheduler.sampling_permits.acquire(queued.order()).await;
        scheduler.ledger.require_current(queued)?;
        let mut attempt = Self {
            scheduler,
            queued,
            refusals,
            policy: scheduler.policy(),
            decision_permit: None,
            progress: Progress::start(queued),
            unplaced: Unplaced::default(),
        };

        let mut round = attempt.start_sampling(failures);
        round.await_prompt().await;
        // The first permit is kept until the second is free, or samples would go stale in a queue.
        attempt.decision_permit = scheduler.decision_permits.acquire().await.ok();
        drop(sampling_permit);

        loop {
            if let Some(success) = attempt.try_samples(round.take_samples()).await? {
                return Ok(AttemptOutcome::Placed(success));
            }
            // Only a pod that fits nowhere else waits for a slow agent, and it holds up no other.
            attempt.decision_permit = None;
            if attempt.unplaced.has_more_to_try || !round.await_straggler().await {
                break;
            }
        }

        let mut unplaced = attempt.unplaced;
        for (cluster, failure) in round.into_failures() {
            unplaced.reasons.push(format!("{cluster}: {failure}"));
        }
        Ok(AttemptOutcome::Unplaced(unplaced))
    }

    fn start_sampling(&mut self, failures: u32) -> SamplingRound {
        let MultiClusterScheduler {
            agents, sampler, ..
        } = self.scheduler;
        let size = SampleSize::after(
            failures,
            agents.len(),
            sampler.percent_of_clusters,
            self.policy.basis_points,
        );
        self.unplaced.has_more_to_try = !size.is_everything;

        let defaulted = serde_json::from_str(self.queued.pod.json());
        let request = SampleRequest {
            pod_info: PodInfo {
                pod: defaulted.unwrap_or(&self.queued.record.pod),
                retries: failures,
            },
            nodes_to_sample_bp: size.basis_points,
            berth: &SampleOptions {
                most_names: Some(self.refusals.names_needed(self.policy.candidates)),
                ..self.policy.sample_options.clone()
            },
        };
        let request = Bytes::from(serde_json::to_vec(&request).unwrap_or_default());
        let route = format!("samples/{}", sampler.strategy);
        SamplingRound::start(agents, size, sampler.requests_per_pod, &route, &request)
    }

    /// Commits to the best nodes of these samples in turn, until one takes the pod.
    async fn try_samples(
        &mut self,
        samples: Arc<[ClusterSample]>,
    ) -> Result<Option<Success>, Cancelled> {
        self.progress.sampled(&samples);
        let scores = match self.score(&samples).await {
            Ok(scores) => scores,
            Err(error) => {
                self.unplaced.reasons.push(error.to_string());
                return Ok(None);
            }
        };
        let selection = select_candidates(
            &self.queued.pod,
            &samples,
            &scores,
            self.refusals,
            self.policy.candidates,
        );
        self.progress.selected(&selection);

        for candidate in &selection.candidates {
            let cluster = &samples[candidate.group.sample].agent.cluster;
            match self.try_candidate(&samples, candidate).await? {
                CommitOutcome::Placed { node, timings } => {
                    return Ok(Some(self.progress.placed(cluster.clone(), node, timings)));
                }
                CommitOutcome::Refused {
                    cause,
                    by_whole_cluster,
                } => {
                    let is_new = self
                        .refusals
                        .insert(cluster, &candidate.node, by_whole_cluster);
                    self.unplaced.has_more_to_try |= is_new;
                    self.unplaced.had_conflict = true;
                    self.unplaced.reasons.push(format!("{cluster}: {cause}"));
                    self.progress.refused();
                }
            }
        }
        self.unplaced.has_more_to_try |= selection.has_more;
        Ok(None)
    }

    async fn score(&self, samples: &Arc<[ClusterSample]>) -> Result<Scores, EvaluationError> {
        if samples.is_empty() || !self.policy.has_filter_or_score {
            return Ok(agents_scores(samples));
        }
        let pod = self.queued.pod.clone();
        let samples = samples.clone();
        let policy = self.policy.clone();
        let evaluator = &self.scheduler.evaluator;
        evaluator
            .ask(move |evaluator| evaluator.evaluate(&pod, &samples, &policy))
            .await
    }

    /// Reserve, the commit and, unless that places the pod, Unreserve.
    async fn try_candidate(
        &mut self,
        samples: &Arc<[ClusterSample]>,
        candidate: &Candidate,
    ) -> Result<CommitOutcome, Cancelled> {
        let reserved = match self.reserve(samples, candidate).await {
            Ok(reserved) => reserved,
            Err(error) => return Ok(CommitOutcome::refused_by_node(error.to_string())),
        };
        let ClusterSample { agent, ticket, .. } = &samples[candidate.group.sample];
        let intent = Intent {
            cluster: agent.cluster.clone(),
            node: candidate.node.clone(),
            ticket: ticket.clone(),
            annotations: match &reserved {
                Some(result) => result.annotations.clone(),
                None => Vec::new(),
            },
        };

        let recent = agent.recent_commits.start(&intent.node, &self.queued.pod);
        let permit = &mut self.decision_permit;
        let outcome = self
            .scheduler
            .commit(self.queued, agent, &intent, permit)
            .await;
        recent.end();

        let is_placed = matches!(outcome, Ok(CommitOutcome::Placed { .. }));
        if !is_placed && let Some(result) = reserved {
            let pod = self.queued.pod.clone();
            let evaluator = &self.scheduler.evaluator;
            evaluator.tell(move |evaluator| evaluator.unreserve(&result, &pod, &intent.node));
        }
        outcome
    }

    /// Returns `None` if there are no Reserve plugins.
    async fn reserve(
        &self,
        samples: &Arc<[ClusterSample]>,
        candidate: &Candidate,
    ) -> Result<Option<ReserveResult>, EvaluationError> {
        if !self.policy.has_reserve {
            return Ok(None);
        }
        let pod = self.queued.pod.clone();
        let samples = samples.clone();
        let policy = self.policy.clone();
        let Candidate { group, node } = candidate.clone();
        let evaluator = &self.scheduler.evaluator;
        let reserving = evaluator
            .ask(move |evaluator| evaluator.reserve(&pod, &samples, group, &node, &policy));
        Ok(Some(reserving.await?))
    }
}
