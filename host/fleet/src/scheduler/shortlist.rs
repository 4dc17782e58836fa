//! The choice of the nodes to try.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use berth_cluster::{Name, Node, Pod};
use foldhash::HashSet;

use super::decision::{Origin, Rules, Scores};
use super::sampling::Offer;
use crate::lock;
use crate::wire::compact::{Group, Wanted};

const MOST_RECENT: usize = 64;
/// A commit that has been open for longer has surely reached the agent.
const LONGEST_JOURNEY: Duration = Duration::from_secs(1);

/// This scheduler's latest commits to one cluster, which a sample may not have counted.
#[derive(Default)]
pub struct Recent(Mutex<VecDeque<Arc<Claim>>>);

pub struct Claim {
    node: Name,
    pod: Arc<Pod>,
    started: Instant,
    pub ended: OnceLock<Instant>,
}

#[derive(Clone)]
pub struct Candidate {
    pub origin: Origin,
    pub node: Name,
}

/// Where a pod was refused. Those nodes come last, so that the same few cannot block it for ever.
#[derive(Default)]
pub struct Refusals {
    nodes: HashSet<(Name, Name)>,
    clusters: HashSet<Name>,
}

pub struct Shortlist {
    pub candidates: Vec<Candidate>,
    pub eligible: usize,
    /// Some node that has not refused the pod was left out, or a fresh sample would differ.
    pub has_more: bool,
}

impl Refusals {
    /// Enough names of each group to fill a shortlist with new nodes, and to see whether there are more.
    pub fn wanted(&self, rules: &Rules) -> Wanted {
        Wanted {
            most_names: Some(rules.candidates + self.nodes.len() + 1),
            ..rules.wanted.clone()
        }
    }

    /// Returns whether this is news.
    pub fn note(&mut self, cluster: Name, node: &Name, by_whole_cluster: bool) -> bool {
        if by_whole_cluster {
            self.clusters.insert(cluster)
        } else {
            self.nodes.insert((cluster, node.clone()))
        }
    }
}

impl Recent {
    pub fn note(&self, node: &Name, pod: &Arc<Pod>) -> Arc<Claim> {
        let claim = Arc::new(Claim {
            node: node.clone(),
            pod: pod.clone(),
            started: Instant::now(),
            ended: OnceLock::new(),
        });
        let mut recent = lock(&self.0);
        recent.truncate(MOST_RECENT - 1);
        recent.push_front(claim.clone());
        claim
    }

    fn has_filled(&self, node: &Name, group: &Group, sampled_at: Instant, pod: &Pod) -> bool {
        let recent = lock(&self.0);
        let since = recent
            .iter()
            .take_while(|claim| claim.started + LONGEST_JOURNEY > sampled_at);
        let unseen = since.filter(|claim| {
            claim.node == *node && claim.ended.get().is_none_or(|at| *at > sampled_at)
        });
        let rivals: Vec<_> = unseen.map(|claim| &claim.pod).collect();
        let is_short = |node: &Node, resource, amount: i64| {
            let amounts = rivals.iter().map(|rival| rival.requests.get(resource));
            let needed = amounts
                .chain([group.totals.requested.get(resource)])
                .fold(amount, i64::saturating_add);
            needed > node.allocatable.get(resource)
        };
        let is_full = |node: Node| {
            pod.requests
                .iter()
                .any(|(resource, amount)| is_short(&node, resource, amount))
        };
        !rivals.is_empty() && Node::parse(group.node.get()).is_ok_and(is_full)
    }
}

/// The best nodes, with ties in random order. Those that are likely to refuse or to stall come last.
pub fn shortlist(
    pod: &Pod,
    offers: &[Offer],
    scores: &Scores,
    refusals: &Refusals,
    length: usize,
) -> Shortlist {
    let (mut ranked, mut eligible, mut is_stale) = (Vec::new(), 0_usize, false);
    for (origin, score) in scores {
        let Offer {
            peer,
            groups,
            asked_at,
            ..
        } = &offers[origin.0];
        let group @ Group { names, count, .. } = &groups[origin.1];
        eligible = eligible.saturating_add(*count);
        for node in names {
            if peer.recent.has_filled(node, group, *asked_at, pod) {
                is_stale = true;
                continue;
            }
            let has_refused = refusals.clusters.contains(&peer.name)
                || refusals.nodes.contains(&(peer.name.clone(), node.clone()));
            let doubts = (has_refused, peer.is_stalled());
            // An exponential race, in which a name runs for all the nodes that it stands for.
            let draw = -(1.0 - fastrand::f64()).ln() * names.len() as f64 / *count as f64;
            ranked.push((doubts, *score, draw, *origin, node));
        }
    }
    ranked.sort_unstable_by(|a, b| {
        a.0.cmp(&b.0)
            .then(b.1.total_cmp(&a.1))
            .then(a.2.total_cmp(&b.2))
    });
    // Vela's samples may name a node twice.
    let mut seen = HashSet::default();
    let mut distinct = ranked
        .iter()
        .filter(|(.., origin, node)| seen.insert((origin.0, *node)));
    let best = distinct.by_ref().take(length);
    let candidates = best
        .map(|(.., origin, node)| Candidate {
            origin: *origin,
            node: Name::clone(node),
        })
        .collect();
    Shortlist {
        candidates,
        eligible,
        has_more: is_stale
            || distinct
                .next()
                .is_some_and(|((has_refused, ..), ..)| !has_refused),
    }
}
