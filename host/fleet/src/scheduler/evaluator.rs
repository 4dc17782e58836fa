//! Runs the scheduler's own plugins on the agents' samples, on the engine's thread.
//!
//! The plugins see one node for each group, since a group's nodes are alike in all that they read.

use std::sync::Arc;
use std::time::SystemTime;

use berth_cluster::{Cluster, Node, Pod, Time};
use berth_monitor::Monitor;
use berth_pipeline::{Evaluator, Policy, ReserveError, ReserveResult};
use tokio::sync::watch;

use super::policy_summary::{CLUSTER_LABEL, PolicySummary};
use super::sample::{ClusterSample, GroupIndex, total_weight};
use crate::random::unique_number;
use crate::wire::compact::NodeGroup;

/// Adapts samples to the engine's [`Evaluator`], and publishes the summary of each new policy.
pub struct SampleEvaluator {
    evaluator: Evaluator,
    policy: watch::Sender<Arc<PolicySummary>>,
    monitor: Arc<Monitor>,
}

/// The groups that pass, each with its final score.
pub type Scores = Vec<(GroupIndex, f64)>;

/// Why the scheduler's plugins accepted no node, or did not reserve the one that was chosen.
#[derive(Debug, thiserror::Error)]
pub enum EvaluationError {
    #[error("the policy changed during the attempt")]
    PolicyChanged,
    #[error(transparent)]
    Plugin(#[from] berth_plugin::Failure),
    #[error("no sampled node passes the scheduler's filters: {}", .reasons.join(", "))]
    NoFeasibleNode { reasons: Vec<String> },
    #[error("the node cannot be read")]
    UnreadableNode,
    #[error(transparent)]
    Reserve(#[from] ReserveError),
}

impl SampleEvaluator {
    pub fn new(policy: Policy, monitor: Arc<Monitor>) -> Self {
        let summary = Arc::new(PolicySummary::of(&policy));
        let evaluator = Evaluator::new(policy, unique_number());
        monitor.follow_plugins(evaluator.profiles());
        Self {
            evaluator,
            policy: watch::Sender::new(summary),
            monitor,
        }
    }

    /// Lets other threads read the summary of the current policy.
    pub fn watch_policy(&self) -> watch::Receiver<Arc<PolicySummary>> {
        self.policy.subscribe()
    }

    pub fn reload(&mut self, policy: Policy) {
        let summary = Arc::new(PolicySummary::of(&policy));
        self.evaluator.reload(policy);
        self.monitor.follow_plugins(self.evaluator.profiles());
        self.policy.send_replace(summary);
    }

    /// Runs Filter and Score on every group. `policy` is the one that the samples were asked under.
    pub fn evaluate(
        &mut self,
        pod: &Arc<Pod>,
        samples: &[ClusterSample],
        policy: &Arc<PolicySummary>,
    ) -> Result<Scores, EvaluationError> {
        self.require_current(policy)?;
        // A node's id in the view is its position in both lists.
        let mut indexes = Vec::new();
        let mut nodes = Vec::new();
        for index in GroupIndex::all(samples) {
            let (sample, group) = index.get(samples);
            if let Some(node) = read_node(sample, group, policy) {
                indexes.push(index);
                nodes.push((&*sample.agent.cluster, node, &group.totals));
            }
        }

        let view = Cluster::of_sample(nodes);
        let evaluation = self.evaluator.evaluate(pod, view, now())?;
        if evaluation.nodes.is_empty() {
            let reasons = evaluation.reasons;
            return Err(EvaluationError::NoFeasibleNode { reasons });
        }
        let weight = total_weight(&evaluation.weights);
        let scores = evaluation.nodes.into_iter().map(|(id, score)| {
            let index = indexes[id as usize];
            (index, final_score(samples, index, score, weight))
        });
        Ok(scores.collect())
    }

    /// Runs Reserve for the node of this name, which is in the group at `index`.
    pub fn reserve(
        &mut self,
        pod: &Arc<Pod>,
        samples: &[ClusterSample],
        index: GroupIndex,
        name: &str,
        policy: &Arc<PolicySummary>,
    ) -> Result<ReserveResult, EvaluationError> {
        self.require_current(policy)?;
        let (sample, group) = index.get(samples);
        let node = read_node(sample, group, policy).ok_or(EvaluationError::UnreadableNode)?;
        let view = Cluster::of_sample([(&*sample.agent.cluster, node, &group.totals)]);
        Ok(self.evaluator.reserve(pod, view, name, now())?)
    }

    /// Runs Unreserve, after a commit that did not place the pod.
    pub fn unreserve(&mut self, result: &ReserveResult, pod: &Arc<Pod>, node: &str) {
        self.evaluator.unreserve(result, pod, node);
    }

    /// A sample has only what the plugins read when it was asked for, so newer ones cannot use it.
    fn require_current(&self, policy: &Arc<PolicySummary>) -> Result<(), EvaluationError> {
        if Arc::ptr_eq(&self.policy.borrow(), policy) {
            Ok(())
        } else {
            Err(EvaluationError::PolicyChanged)
        }
    }
}

/// The scores of a scheduler that has no plugins of its own.
pub fn agents_scores(samples: &[ClusterSample]) -> Scores {
    GroupIndex::all(samples)
        .map(|index| (index, final_score(samples, index, 0.0, 0.0)))
        .collect()
}

/// The weighted mean over the agent's plugins and the scheduler's own, so that clusters with
/// different plugins compare fairly.
fn final_score(
    samples: &[ClusterSample],
    index: GroupIndex,
    own_score: f64,
    own_weight: f64,
) -> f64 {
    let (sample, group) = index.get(samples);
    (group.score + own_score) / (sample.weight + own_weight).max(1.0)
}

fn read_node(sample: &ClusterSample, group: &NodeGroup, policy: &PolicySummary) -> Option<Node> {
    let node = Node::parse(group.node.get()).ok()?;
    if policy.reads_cluster_label {
        node.with_label(CLUSTER_LABEL, &sample.agent.cluster).ok()
    } else {
        Some(node)
    }
}

fn now() -> Time {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}
