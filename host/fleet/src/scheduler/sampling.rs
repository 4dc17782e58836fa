//! The first step of an attempt: asks some clusters for samples, all at once.
//!
//! An agent is *prompt* if its latest answer came nearly as quickly as the quickest agent's. Only
//! those are waited for. The others are still asked, so that their recovery is noticed.

use std::sync::Arc;
use std::time::Duration;

use berth_cluster::Name;
use bytes::Bytes;
use tokio::sync::{Semaphore, mpsc};
use tokio::time::{Instant, timeout_at};

use super::remote::RemoteAgent;
use super::sample::{ClusterSample, NoSample};

/// An agent is prompt within twice the quickest agent's latency, plus this.
const LEEWAY: Duration = Duration::from_millis(250);
/// How many requests a slow agent may have open, just to notice that it is back.
const MAX_PROBES: usize = 2;
/// How many it may have open for pods that fit nowhere else.
const MAX_LAST_RESORT_REQUESTS: usize = 64;

/// How much of the fleet one attempt looks at.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SampleSize {
    pub clusters: usize,
    /// The share of each cluster's nodes, in hundredths of a percent.
    pub basis_points: u32,
    /// It covers every node of every cluster.
    pub is_everything: bool,
}

impl SampleSize {
    /// Each failed attempt doubles the clusters, and quadruples the share of nodes.
    pub fn after(failures: u32, clusters: usize, percent: usize, basis_points: u32) -> Self {
        let at_first = (clusters * percent).div_ceil(100).max(1);
        let asked = (at_first << failures.min(16)).min(clusters);
        let basis_points = (basis_points.max(1) << (2 * failures.min(7))).min(10_000);
        Self {
            clusters: asked,
            basis_points,
            is_everything: asked == clusters && basis_points == 10_000,
        }
    }
}

/// One attempt's requests for samples, and what has come of them so far.
pub struct SamplingRound {
    samples: Vec<ClusterSample>,
    /// By cluster.
    failures: Vec<(Name, NoSample)>,
    pending: Vec<Pending>,
    replies: mpsc::UnboundedReceiver<Reply>,
    /// How long the prompt agents are waited for.
    timeout: Duration,
}

/// An agent that has yet to answer.
struct Pending {
    agent: Arc<RemoteAgent>,
    is_prompt: bool,
}

type Reply = (Name, Result<ClusterSample, NoSample>);

impl SamplingRound {
    /// Asks agents in random order, until `size.clusters` prompt ones have been asked. At most
    /// `at_once` of the requests to those are open at a time.
    pub fn start(
        agents: &[Arc<RemoteAgent>],
        size: SampleSize,
        at_once: usize,
        route: &str,
        request: &Bytes,
    ) -> Self {
        let mut agents: Vec<_> = agents
            .iter()
            .map(|agent| (agent, agent.responsiveness.snapshot()))
            .collect();
        fastrand::shuffle(&mut agents);
        let quickest = agents.iter().map(|(_, snapshot)| snapshot.latency).min();
        let prompt_within = quickest.unwrap_or_default() * 2 + LEEWAY;
        let max_open_if_slow = if size.is_everything {
            MAX_LAST_RESORT_REQUESTS
        } else {
            MAX_PROBES
        };

        let (sender, replies) = mpsc::unbounded_channel();
        let permits = Arc::new(Semaphore::new(at_once));
        let mut failures = Vec::new();
        let mut pending = Vec::new();
        let mut prompt_count = 0;
        for (agent, snapshot) in agents {
            if prompt_count == size.clusters {
                break;
            }
            if agent.is_stalled() && !size.is_everything {
                failures.push((agent.cluster.clone(), NoSample::Stalled));
                continue;
            }
            let is_prompt = snapshot.latency < prompt_within;
            if !is_prompt && snapshot.open_requests >= max_open_if_slow {
                failures.push((agent.cluster.clone(), NoSample::Unresponsive));
                continue;
            }
            prompt_count += usize::from(is_prompt);
            pending.push(Pending {
                agent: agent.clone(),
                is_prompt,
            });
            // A slow agent takes no permit, since it would keep the prompt ones waiting.
            let permits = is_prompt.then(|| permits.clone());
            spawn_request(
                agent.clone(),
                route.to_owned(),
                request.clone(),
                permits,
                sender.clone(),
            );
        }

        let waves = prompt_count.div_ceil(at_once).max(1);
        Self {
            samples: Vec::new(),
            failures,
            pending,
            replies,
            timeout: prompt_within * waves as u32,
        }
    }

    /// Waits for the prompt agents. Any that is late counts as slow from now on.
    pub async fn await_prompt(&mut self) {
        let deadline = Instant::now() + self.timeout;
        while self.pending.iter().any(|pending| pending.is_prompt) {
            let Ok(Some(reply)) = timeout_at(deadline, self.replies.recv()).await else {
                break;
            };
            self.record(reply);
        }
        for late in self.pending.iter().filter(|pending| pending.is_prompt) {
            late.agent.responsiveness.assume_latency(self.timeout * 2);
        }
    }

    /// Waits for one more agent, however slow. Returns false if all have answered.
    pub async fn await_straggler(&mut self) -> bool {
        let Some(reply) = self.replies.recv().await else {
            return false;
        };
        self.record(reply);
        true
    }

    /// The samples that have come since the last call.
    pub fn take_samples(&mut self) -> Arc<[ClusterSample]> {
        std::mem::take(&mut self.samples).into()
    }

    /// Why each of the other clusters gave no nodes, in the order of their names.
    pub fn into_failures(self) -> Vec<(Name, NoSample)> {
        let mut failures = self.failures;
        for pending in self.pending {
            failures.push((pending.agent.cluster.clone(), NoSample::Pending));
        }
        failures.sort_unstable_by(|(a, _), (b, _)| a.cmp(b));
        failures
    }

    fn record(&mut self, (cluster, outcome): Reply) {
        self.pending
            .retain(|pending| pending.agent.cluster != cluster);
        match outcome {
            Ok(sample) => self.samples.push(sample),
            Err(failure) => self.failures.push((cluster, failure)),
        }
    }
}

/// The request has a task of its own, since it may lead a batch and so must outlive the attempt.
fn spawn_request(
    agent: Arc<RemoteAgent>,
    route: String,
    request: Bytes,
    permits: Option<Arc<Semaphore>>,
    replies: mpsc::UnboundedSender<Reply>,
) {
    agent.responsiveness.start_request();
    tokio::spawn(async move {
        let _permit = match &permits {
            Some(permits) => permits.acquire().await.ok(),
            None => None,
        };
        let cluster = agent.cluster.clone();
        let outcome = ClusterSample::fetch(agent, &route, request).await;
        let _ = replies.send((cluster, outcome));
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sample_widens_to_every_node_of_every_cluster() {
        let widening = (0..5).map(|failures| SampleSize::after(failures, 10, 33, 200));
        let widening: Vec<_> = widening
            .map(|it| (it.clusters, it.basis_points, it.is_everything))
            .collect();
        assert_eq!(
            widening,
            [
                (4, 200, false),
                (8, 800, false),
                (10, 3200, false),
                (10, 10_000, true),
                (10, 10_000, true)
            ]
        );
        assert_eq!(SampleSize::after(0, 10, 0, 1).clusters, 1);
        assert!(
            [1, 10_000]
                .iter()
                .all(|bp| SampleSize::after(u32::MAX, 50_000, 0, *bp).is_everything)
        );
    }
}
