//! Chooses the nodes that an attempt tries to commit its pod to, and their order.

use std::cmp::Ordering;

use berth_cluster::{Name, Pod};
use foldhash::HashSet;

use super::evaluator::Scores;
use super::sample::{ClusterSample, GroupIndex};
use crate::wire::compact::NodeGroup;

/// One sampled node.
#[derive(Clone)]
pub struct Candidate {
    pub group: GroupIndex,
    pub node: Name,
}

/// The outcome of [`select_candidates`].
pub struct Selection {
    /// The best comes first.
    pub candidates: Vec<Candidate>,
    /// How many sampled nodes passed the Filters.
    pub feasible: usize,
    /// Some node that has not refused the pod was left out, or a fresh sample would differ.
    pub has_more: bool,
}

/// Where a pod's commits were refused. Those nodes come last from then on, so that the same few
/// cannot block it for ever.
#[derive(Default)]
pub struct Refusals {
    /// By cluster and name.
    nodes: HashSet<(Name, Name)>,
    clusters: HashSet<Name>,
}

impl Refusals {
    /// How many names of each group it takes to find `candidates` new nodes, and to see whether
    /// there are more.
    pub fn names_needed(&self, candidates: usize) -> usize {
        candidates + self.nodes.len() + 1
    }

    /// Returns whether this refusal is new.
    pub fn insert(&mut self, cluster: &Name, node: &Name, by_whole_cluster: bool) -> bool {
        if by_whole_cluster {
            self.clusters.insert(cluster.clone())
        } else {
            self.nodes.insert((cluster.clone(), node.clone()))
        }
    }

    fn contains(&self, cluster: &Name, node: &Name) -> bool {
        self.clusters.contains(cluster) || self.nodes.contains(&(cluster.clone(), node.clone()))
    }
}

struct Ranked<'a> {
    group: GroupIndex,
    node: &'a Name,
    has_refused: bool,
    is_stalled: bool,
    score: f64,
    tie_breaker: f64,
}

impl Ranked<'_> {
    fn best_first(&self, other: &Self) -> Ordering {
        self.has_refused
            .cmp(&other.has_refused)
            .then(self.is_stalled.cmp(&other.is_stalled))
            .then(other.score.total_cmp(&self.score))
            .then(self.tie_breaker.total_cmp(&other.tie_breaker))
    }
}

/// Up to `count` of the best nodes, with ties in random order. Those that are likely to refuse the
/// pod or to stall come last.
pub fn select_candidates(
    pod: &Pod,
    samples: &[ClusterSample],
    scores: &Scores,
    refusals: &Refusals,
    count: usize,
) -> Selection {
    let mut ranked = Vec::new();
    let mut feasible = 0_usize;
    let mut has_more = false;
    for &(index, score) in scores {
        let (sample, group) = index.get(samples);
        let agent = &sample.agent;
        feasible = feasible.saturating_add(group.count);
        for node in &group.names {
            if agent
                .recent_commits
                .have_filled(node, group, sample.asked_at, pod)
            {
                has_more = true;
                continue;
            }
            ranked.push(Ranked {
                group: index,
                node,
                has_refused: refusals.contains(&agent.cluster, node),
                is_stalled: agent.is_stalled(),
                score,
                tie_breaker: draw_tie_breaker(group),
            });
        }
    }
    ranked.sort_unstable_by(Ranked::best_first);

    let mut candidates = Vec::new();
    let mut seen = HashSet::default();
    for next in ranked {
        // Vela's samples may name a node twice.
        let is_new = seen.insert((next.group.sample, next.node));
        if !is_new {
            continue;
        }
        if candidates.len() == count {
            has_more |= !next.has_refused;
            break;
        }
        candidates.push(Candidate {
            group: next.group,
            node: next.node.clone(),
        });
    }
    Selection {
        candidates,
        feasible,
        has_more,
    }
}

/// A random number for one name of a group, of which the lowest wins.
///
/// A group may list only a few of its nodes. The number is exponential, at a rate of how many nodes
/// each name stands for, so that the group wins as often as if it had listed them all.
fn draw_tie_breaker(group: &NodeGroup) -> f64 {
    let exponential = -(1.0 - fastrand::f64()).ln();
    exponential * group.names.len() as f64 / group.count as f64
}
