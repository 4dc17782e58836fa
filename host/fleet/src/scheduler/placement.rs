//! A pod's task: attempt after attempt, until it is placed or cancelled.
//!
//! Each step returns None if the task has nothing more to do, as after a cancellation.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use berth_monitor::labels;
use jiff::Timestamp;
use tokio::sync::SemaphorePermit;
use tokio::time::sleep;

use super::Scheduler;
use super::book::Job;
use super::commit::Verdict;
use super::decision::{Rules, Scores, agents_scores};
use super::sampling::{Breadth, Offer, Survey};
use super::shortlist::{Candidate, Refusals, shortlist};
use super::store::Intent;
use super::success::Success;
use crate::lock;
use crate::wire::{PodInfo, SampleRequest};

const FIRST_PAUSE: Duration = Duration::from_millis(10);
const MOST_REASONS: usize = 10;

/// Why an attempt did not place the pod.
struct Miss {
    result: &'static str,
    reasons: Vec<String>,
    /// There is more to try, so the pod need not wait for the fleet to change.
    is_hopeful: bool,
}

impl Scheduler {
    pub(super) fn start(self: &Arc<Self>, job: Job) {
        tokio::spawn(self.clone().see_through(job));
    }

    async fn see_through(self: Arc<Self>, mut job: Job) -> Option<()> {
        let settled = self.resume(&job).await?;
        job.intent = None;
        let success = match settled {
            Some(success) => success,
            None => self.keep_trying(&job).await?,
        };
        self.record(&job, success).await;
        Some(())
    }

    async fn keep_trying(&self, job: &Job) -> Option<Success> {
        let (mut refusals, mut failures, mut rests) = (Refusals::default(), 0, 0);
        loop {
            let Miss {
                result,
                mut reasons,
                is_hopeful,
            } = match self.attempt(job, failures, &mut refusals).await? {
                Ok(success) => return Some(success),
                Err(miss) => miss,
            };
            self.metrics
                .attempts
                .get_or_create(&labels([("result", result)]))
                .inc();
            if reasons.len() > MOST_REASONS {
                let others = reasons.drain(MOST_REASONS..).len();
                reasons.push(format!("and {others} more"));
            }
            let reason = reasons.join("; ");
            if !is_hopeful && rests == 0 {
                tracing::info!(pod = %job, reason, "no cluster takes the pod for now");
            }
            self.book.explain(job, reason);
            let backoff = lock(&self.rules).backoff;
            (failures, rests) = (failures.saturating_add(1), rests + u32::from(!is_hopeful));
            let pause = if is_hopeful {
                (FIRST_PAUSE * (1 << (failures - 1).min(7))).min(backoff.initial)
            } else {
                backoff.after(rests)
            };
            // Pods that came together would otherwise retry together for ever.
            sleep(pause.mul_f64(0.75 + fastrand::f64() / 4.0)).await;
        }
    }

    /// Settles what the last run may have sent.
    async fn resume(&self, job: &Job) -> Option<Option<Success>> {
        let Some(intent) = &job.intent else {
            return Some(None);
        };
        let Some(peer) = self.peers.iter().find(|peer| peer.name == intent.cluster) else {
            let reason = "its cluster is no longer in remoteClusters, so the outcome of the commit is unknown";
            tracing::warn!(pod = %job, cluster = &*intent.cluster, "{reason}");
            self.book.explain(job, reason.into());
            return None;
        };
        let success = Success::starting(job);
        Some(match self.commit(job, peer, intent, &mut None).await? {
            Verdict::Placed(node, timings) => {
                Some(success.placed(peer.name.clone(), node, timings))
            }
            Verdict::Refused { .. } => None,
        })
    }

    async fn record(&self, job: &Job, success: Success) {
        self.book
            .place(job, success.cluster.clone(), success.node.clone())
            .await;
        success.log(job);
        self.metrics
            .attempts
            .get_or_create(&labels([("result", "placed")]))
            .inc();
        self.metrics.placement_seconds.observe(
            Timestamp::now()
                .duration_since(job.record.accepted_at)
                .as_secs_f64(),
        );
    }

    async fn attempt(
        &self,
        job: &Job,
        failures: u32,
        refusals: &mut Refusals,
    ) -> Option<Result<Success, Miss>> {
        let pass = self.samplers.enter(job.rank()).await;
        self.book.is_current(job).then_some(())?;
        let (rules, mut success) = (lock(&self.rules).clone(), Success::starting(job));
        let breadth = Breadth::after(
            failures,
            self.peers.len(),
            self.sampler.percent_of_clusters,
            rules.basis_points,
        );
        let pod_info = PodInfo {
            pod: serde_json::from_str(job.pod.json()).unwrap_or(&job.record.pod),
            retries: failures,
        };
        let request = SampleRequest {
            pod_info,
            nodes_to_sample_bp: breadth.basis_points,
            berth: &refusals.wanted(&rules),
        };
        let (route, request) = (
            format!("samples/{}", self.sampler.strategy),
            serde_json::to_vec(&request).unwrap_or_default(),
        );
        let mut survey = Survey::start(
            &self.peers,
            breadth,
            self.sampler.requests_per_pod,
            &route,
            &request.into(),
        );
        survey.await_prompt().await;
        // The pass is kept until a pipeline is free, so that samples do not go stale in a queue.
        let mut slot = self.deciders.acquire().await.ok();
        drop(pass);

        let mut miss = Miss {
            result: "no_node",
            reasons: Vec::new(),
            is_hopeful: !breadth.is_whole,
        };
        loop {
            let offers: Arc<[Offer]> = std::mem::take(&mut survey.offers).into();
            success.sampled(&offers);
            match self.score(job, &offers, &rules).await {
                Err(reason) => miss.reasons.push(reason),
                Ok(scores) => {
                    let list = shortlist(&job.pod, &offers, &scores, refusals, rules.candidates);
                    success.decided(&list);
                    for candidate in &list.candidates {
                        let cluster = offers[candidate.origin.0].peer.name.clone();
                        match self
                            .try_candidate(job, &offers, candidate, &rules, &mut slot)
                            .await?
                        {
                            Verdict::Placed(node, timings) => {
                                return Some(Ok(success.placed(cluster, node, timings)));
                            }
                            Verdict::Refused {
                                cause,
                                by_whole_cluster,
                            } => {
                                miss.reasons.push(format!("{cluster}: {cause}"));
                                miss.is_hopeful |=
                                    refusals.note(cluster, &candidate.node, by_whole_cluster);
                            }
                        }
                        (miss.result, success.refusals) = ("conflict", success.refusals + 1);
                    }
                    miss.is_hopeful |= list.has_more;
                }
            }
            // Only a pod that fits nowhere else waits for a slow agent, and then it holds up no other.
            slot = None;
            if miss.is_hopeful || !survey.await_straggler().await {
                break;
            }
        }
        let silent = survey.silent().map(|cluster| (cluster, "no answer yet"));
        let mut others: Vec<_> = survey
            .reasons
            .iter()
            .map(|(cluster, reason)| (cluster, &**reason))
            .chain(silent)
            .collect();
        others.sort_unstable();
        miss.reasons.extend(
            others
                .iter()
                .map(|(cluster, reason)| format!("{cluster}: {reason}")),
        );
        Some(Err(miss))
    }

    async fn score(
        &self,
        job: &Job,
        offers: &Arc<[Offer]>,
        rules: &Arc<Rules>,
    ) -> Result<Scores, String> {
        if offers.is_empty() || !rules.has_plugins {
            return Ok(agents_scores(offers));
        }
        let (pod, offers, rules) = (job.pod.clone(), offers.clone(), rules.clone());
        self.judge
            .ask(move |judge| judge.judge(&pod, &offers, &rules))
            .await
    }

    async fn try_candidate(
        &self,
        job: &Job,
        offers: &Arc<[Offer]>,
        candidate: &Candidate,
        rules: &Arc<Rules>,
        slot: &mut Option<SemaphorePermit<'_>>,
    ) -> Option<Verdict> {
        let mut promise = None;
        if rules.has_reserve {
            let (pod, offers, rules, Candidate { origin, node }) = (
                job.pod.clone(),
                offers.clone(),
                rules.clone(),
                candidate.clone(),
            );
            match self
                .judge
                .ask(move |judge| judge.promise(&pod, &offers, origin, &node, &rules))
                .await
            {
                Ok(given) => promise = Some(given),
                Err(cause) => {
                    return Some(Verdict::Refused {
                        cause,
                        by_whole_cluster: false,
                    });
                }
            }
        }
        let Offer { peer, ticket, .. } = &offers[candidate.origin.0];
        let claim = peer.recent.note(&candidate.node, &job.pod);
        let annotations = promise
            .iter()
            .flat_map(|promise| &promise.annotations)
            .cloned()
            .collect();
        let intent = Intent {
            cluster: peer.name.clone(),
            node: candidate.node.clone(),
            ticket: ticket.clone(),
            annotations,
        };
        let verdict = self.commit(job, peer, &intent, slot).await;
        claim.ended.get_or_init(Instant::now);
        if let Some(promise) = promise.filter(|_| !matches!(verdict, Some(Verdict::Placed(..)))) {
            let pod = job.pod.clone();
            self.judge
                .tell(move |judge| judge.take_back(promise, &pod, &intent.node));
        }
        verdict
    }
}

impl fmt::Display for Job {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(
            formatter,
            "{}/{}",
            self.key.0.escape_debug(),
            self.key.1.escape_debug()
        )
    }
}
