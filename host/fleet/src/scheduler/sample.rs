//! One cluster's sample: asking its agent, and reading the answer in either Berth's form or Vela's.

use std::sync::Arc;
use std::time::Instant;

use berth_cluster::Node;
use bytes::Bytes;
use http::StatusCode;
use serde::Deserialize;

use super::remote::{NoAnswer, RemoteAgent, truncate};
use crate::wire::compact::{CompactSample, NodeGroup};
use crate::wire::plain::SampledNode;

/// The statuses that are the pod's fault, and so no reason to avoid the agent.
const POD_FAULTS: [StatusCode; 3] = [
    StatusCode::BAD_REQUEST,
    StatusCode::PAYLOAD_TOO_LARGE,
    StatusCode::INTERNAL_SERVER_ERROR,
];

/// Some nodes of one cluster that pass its agent's Filters. There is at least one.
pub struct ClusterSample {
    pub agent: Arc<RemoteAgent>,
    pub asked_at: Instant,
    /// Vela's agents issue none.
    pub ticket: Option<String>,
    /// The total weight of the agent's Score plugins.
    pub weight: f64,
    pub groups: Vec<NodeGroup>,
}

/// Why a cluster gave an attempt no nodes.
#[derive(Debug, thiserror::Error)]
pub enum NoSample {
    #[error("it leaves commits open")]
    Stalled,
    #[error("the agent is not answering")]
    Unresponsive,
    #[error("no answer yet")]
    Pending,
    #[error(transparent)]
    NoAnswer(#[from] NoAnswer),
    #[error("{message}")]
    Failed { status: StatusCode, message: String },
    #[error("the sample cannot be read: {0}")]
    Unreadable(serde_json::Error),
    /// With the agent's explanation, if it gave one.
    #[error("{}", .0.as_deref().unwrap_or("no node fits"))]
    Empty(Option<String>),
}

/// Where a group of nodes is in a list of samples.
#[derive(Clone, Copy)]
pub struct GroupIndex {
    pub sample: usize,
    pub group: usize,
}

impl GroupIndex {
    pub fn get(self, samples: &[ClusterSample]) -> (&ClusterSample, &NodeGroup) {
        let sample = &samples[self.sample];
        (sample, &sample.groups[self.group])
    }

    /// Every group of every sample.
    pub fn all(samples: &[ClusterSample]) -> impl Iterator<Item = Self> {
        samples.iter().enumerate().flat_map(|(sample, of_cluster)| {
            (0..of_cluster.groups.len()).map(move |group| Self { sample, group })
        })
    }
}

/// The body of an answer. An agent fills one field, or neither if it has no nodes.
#[derive(Default, Deserialize)]
struct Body {
    berth: Option<CompactSample>,
    #[serde(alias = "Nodes")]
    nodes: Option<Vec<SampledNode>>,
}

impl ClusterSample {
    /// Asks the agent, and ends the request that the caller has started in its `responsiveness`.
    pub async fn fetch(
        agent: Arc<RemoteAgent>,
        route: &str,
        request: Bytes,
    ) -> Result<Self, NoSample> {
        let asked_at = Instant::now();
        let body = fetch_body(&agent, route, request).await;
        let cluster = &*agent.cluster;
        match &body {
            Ok(_) => {
                let was_failing = agent.responsiveness.record_success(asked_at.elapsed());
                if was_failing {
                    tracing::info!(cluster, "a cluster can be sampled again");
                }
            }
            Err(NoSample::Failed { status, .. }) if POD_FAULTS.contains(status) => {
                agent.responsiveness.ignore_request();
            }
            Err(error) => {
                let was_failing = agent.responsiveness.record_failure();
                if !was_failing {
                    tracing::warn!(
                        cluster,
                        cause = error.to_string(),
                        "cannot sample a cluster"
                    );
                }
            }
        }
        let body = body?;
        agent.batcher.set_enabled(body.berth.is_some());
        Self::read(body, agent, asked_at)
    }

    fn read(body: Body, agent: Arc<RemoteAgent>, asked_at: Instant) -> Result<Self, NoSample> {
        let mut sample = Self {
            agent,
            asked_at,
            ticket: None,
            weight: 0.0,
            groups: Vec::new(),
        };
        let mut message = None;
        if let Some(compact) = body.berth {
            sample.ticket = Some(compact.ticket);
            sample.weight = total_weight(&compact.weights);
            sample.groups = compact.groups;
            message = compact.message;
        }
        for node in body.nodes.unwrap_or_default() {
            sample.add_plain(node);
        }
        if sample.groups.is_empty() {
            return Err(NoSample::Empty(message.as_deref().map(truncate)));
        }
        Ok(sample)
    }

    /// Adds one of Vela's nodes as a group of its own, unless it cannot be read.
    fn add_plain(&mut self, sampled: SampledNode) {
        let Some(node) = Node::salvage(sampled.node.get()) else {
            return;
        };
        let Ok(totals) = sampled.totals() else {
            return;
        };
        let score = sampled.score.unwrap_or_default();
        self.weight = score.score_plugins_count as f64;
        self.groups.push(NodeGroup {
            node: sampled.node,
            totals,
            score: score.accumulated_score as f64,
            count: 1,
            names: vec![node.name],
        });
    }
}

async fn fetch_body(agent: &RemoteAgent, route: &str, request: Bytes) -> Result<Body, NoSample> {
    let answer = agent.batcher.post(&agent.client, route, request).await?;
    if answer.status != StatusCode::OK {
        return Err(NoSample::Failed {
            status: answer.status,
            message: answer.message(),
        });
    }
    let body: Option<Body> = serde_json::from_slice(&answer.body).map_err(NoSample::Unreadable)?;
    Ok(body.unwrap_or_default())
}

/// What a weighted sum of scores is divided by, to give their mean.
pub fn total_weight(weights: &[i32]) -> f64 {
    weights.iter().map(|weight| f64::from(*weight).abs()).sum()
}
