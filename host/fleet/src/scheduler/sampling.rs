//! Asks some clusters for nodes. An agent that lags behind the others is not waited for.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use berth_cluster::{Name, Node};
use bytes::Bytes;
use http::StatusCode;
use serde::Deserialize;
use tokio::sync::{Semaphore, mpsc};
use tokio::time::{Instant, timeout_at};

use super::peer::{Peer, TIMEOUT, shorten};
use crate::lock;
use crate::wire::compact::{self, Group};
use crate::wire::plain;

/// Added to twice the quickest agent's time.
const LEEWAY: Duration = Duration::from_millis(250);
/// How many requests a lagging agent may have open: to notice that it is back, and for pods that fit nowhere else.
const MOST_PROBES: (usize, usize) = (2, 64);

/// One cluster's sample.
pub struct Offer {
    pub peer: Arc<Peer>,
    pub asked_at: std::time::Instant,
    pub ticket: Option<String>,
    /// What the scores are a weighted sum over.
    pub weight: f64,
    pub groups: Vec<Group>,
}

/// How much of the fleet one attempt looks at.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Breadth {
    pub clusters: usize,
    pub basis_points: u32,
    pub is_whole: bool,
}

#[derive(Default)]
pub struct Pace(Mutex<Timing>);

#[derive(Clone, Copy, Default)]
struct Timing {
    latest: Duration,
    open_requests: usize,
    is_failing: bool,
}

/// An error says why the cluster has nothing to offer.
type Reply = (Name, Result<Offer, String>);

pub struct Survey {
    pub offers: Vec<Offer>,
    /// By cluster.
    pub reasons: Vec<(Name, String)>,
    replies: mpsc::UnboundedReceiver<Reply>,
    /// Each with whether it is worth waiting for.
    silent: Vec<(Arc<Peer>, bool)>,
    patience: Duration,
}

impl Breadth {
    pub fn after(failures: u32, clusters: usize, percent: usize, basis_points: u32) -> Self {
        let asked = ((clusters * percent).div_ceil(100).max(1) << failures.min(16)).min(clusters);
        let basis_points = (basis_points.max(1) << (2 * failures.min(7))).min(10_000);
        Self {
            clusters: asked,
            basis_points,
            is_whole: asked == clusters && basis_points == 10_000,
        }
    }
}

impl Survey {
    /// Each lagging or stalled agent that is drawn brings one more into the draw.
    pub fn start(
        peers: &[Arc<Peer>],
        breadth: Breadth,
        at_once: usize,
        route: &str,
        request: &Bytes,
    ) -> Self {
        let mut peers: Vec<_> = peers
            .iter()
            .map(|peer| (peer, *lock(&peer.pace.0)))
            .collect();
        fastrand::shuffle(&mut peers);
        let patience = peers
            .iter()
            .map(|(_, timing)| timing.latest)
            .min()
            .unwrap_or_default()
            * 2
            + LEEWAY;
        let most_probes = if breadth.is_whole {
            MOST_PROBES.1
        } else {
            MOST_PROBES.0
        };
        let ((sender, replies), slots) =
            (mpsc::unbounded_channel(), Arc::new(Semaphore::new(at_once)));
        let mut survey = Self {
            offers: Vec::new(),
            reasons: Vec::new(),
            replies,
            silent: Vec::new(),
            patience,
        };
        let mut prompt = 0;
        for (peer, timing) in peers {
            let is_prompt = timing.latest < patience;
            if prompt == breadth.clusters {
                break;
            } else if peer.is_stalled() && !breadth.is_whole {
                survey
                    .reasons
                    .push((peer.name.clone(), "it leaves commits open".into()));
                continue;
            } else if !is_prompt && timing.open_requests >= most_probes {
                survey
                    .reasons
                    .push((peer.name.clone(), "the agent is not answering".into()));
                continue;
            }
            prompt += usize::from(is_prompt);
            survey.silent.push((peer.clone(), is_prompt));
            lock(&peer.pace.0).open_requests += 1;
            let (peer, route, request, sender) = (
                peer.clone(),
                route.to_owned(),
                request.clone(),
                sender.clone(),
            );
            let slots = is_prompt.then(|| slots.clone());
            tokio::spawn(async move {
                let _slot =
                    futures::future::OptionFuture::from(slots.map(Semaphore::acquire_owned)).await;
                sender.send((peer.name.clone(), ask(peer, &route, request).await))
            });
        }
        survey.patience *= prompt.div_ceil(at_once).max(1) as u32;
        survey
    }

    pub async fn await_prompt(&mut self) {
        let deadline = Instant::now() + self.patience;
        while self.silent.iter().any(|(_, is_prompt)| *is_prompt) {
            let Ok(Some(reply)) = timeout_at(deadline, self.replies.recv()).await else {
                break;
            };
            self.take(reply);
        }
        for (peer, _) in self.silent.iter().filter(|(_, is_prompt)| *is_prompt) {
            lock(&peer.pace.0).latest = self.patience * 2;
        }
    }

    /// Returns false if there is none.
    pub async fn await_straggler(&mut self) -> bool {
        self.replies
            .recv()
            .await
            .map(|reply| self.take(reply))
            .is_some()
    }

    pub fn silent(&self) -> impl Iterator<Item = &Name> {
        self.silent.iter().map(|(peer, _)| &peer.name)
    }

    fn take(&mut self, (cluster, reply): Reply) {
        self.silent.retain(|(peer, _)| peer.name != cluster);
        match reply {
            Ok(offer) => self.offers.push(offer),
            Err(reason) => self.reasons.push((cluster, reason)),
        }
    }
}

async fn ask(peer: Arc<Peer>, route: &str, request: Bytes) -> Result<Offer, String> {
    let started = Instant::now();
    let sample = match peer.sample(route, request).await {
        Ok(answer) if answer.status == StatusCode::OK => {
            serde_json::from_slice::<Option<Sample>>(&answer.body)
                .map_err(|error| format!("the sample cannot be read: {error}"))
        }
        // The fault is this pod's, and no reason to avoid the agent.
        Ok(answer) if [400, 413, 500].contains(&answer.status.as_u16()) => {
            lock(&peer.pace.0).open_requests -= 1;
            return Err(answer.message());
        }
        Ok(answer) => Err(answer.message()),
        Err(silence) => Err(silence.cause),
    };
    let was_failing = {
        let mut timing = lock(&peer.pace.0);
        timing.open_requests -= 1;
        timing.latest = if sample.is_ok() {
            started.elapsed()
        } else {
            TIMEOUT
        };
        std::mem::replace(&mut timing.is_failing, sample.is_err())
    };
    match &sample {
        Err(cause) if !was_failing => {
            tracing::warn!(cluster = &*peer.name, cause, "cannot sample a cluster")
        }
        Ok(_) if was_failing => {
            tracing::info!(cluster = &*peer.name, "a cluster can be sampled again")
        }
        _ => {}
    }
    sample?
        .unwrap_or_default()
        .into_offer(peer, started.into_std())
}

#[derive(Default, Deserialize)]
struct Sample {
    berth: Option<compact::Reply>,
    #[serde(alias = "Nodes")]
    nodes: Option<Vec<plain::Sampled>>,
}

impl Sample {
    fn into_offer(self, peer: Arc<Peer>, asked_at: std::time::Instant) -> Result<Offer, String> {
        let (mut offer, mut message) = (
            Offer {
                peer,
                asked_at,
                ticket: None,
                weight: 0.0,
                groups: Vec::new(),
            },
            None,
        );
        offer.peer.batches.allow(self.berth.is_some());
        if let Some(reply) = self.berth {
            (offer.ticket, offer.groups, message) =
                (Some(reply.ticket), reply.groups, reply.message);
            offer.weight = total_weight(&reply.weights);
        }
        for sampled in self.nodes.into_iter().flatten() {
            let Some((node, totals)) = Node::salvage(sampled.node.get()).zip(sampled.totals().ok())
            else {
                continue;
            };
            let score = sampled.score.unwrap_or_default();
            offer.weight = score.score_plugins_count as f64;
            offer.groups.push(Group {
                node: sampled.node,
                totals,
                score: score.accumulated_score as f64,
                count: 1,
                names: vec![node.name],
            });
        }
        if offer.groups.is_empty() {
            Err(message.as_deref().map_or("no node fits".into(), shorten))
        } else {
            Ok(offer)
        }
    }
}

pub fn total_weight(weights: &[i32]) -> f64 {
    weights.iter().map(|weight| f64::from(*weight).abs()).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sample_widens_to_every_node_of_every_cluster() {
        let widening = (0..5).map(|failures| Breadth::after(failures, 10, 33, 200));
        let widening: Vec<_> = widening
            .map(|it| (it.clusters, it.basis_points, it.is_whole))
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
        assert_eq!(Breadth::after(0, 10, 0, 1).clusters, 1);
        assert!(
            [1, 10_000]
                .iter()
                .all(|bp| Breadth::after(u32::MAX, 50_000, 0, *bp).is_whole)
        );
    }
}
