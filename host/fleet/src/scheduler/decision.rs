//! The scheduler's own plugins.

use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use berth_cluster::{Cluster, Node, Path, Pod, Time};
use berth_monitor::Monitor;
use berth_pipeline::{Backoff, Evaluator, Policy, ReserveResult, Sampling};
use berth_plugin::ExtensionPoint;

use super::sampling::{Offer, total_weight};
use crate::lock;
use crate::wire::compact::{Group, Wanted};

/// Tells the scheduler's plugins which cluster a node is in.
const CLUSTER_LABEL: &str = "berth.dev/cluster";

/// What an attempt needs to know of the policy, away from the engine's thread.
pub struct Rules {
    pub wanted: Wanted,
    pub basis_points: u32,
    pub candidates: usize,
    pub backoff: Backoff,
    pub has_plugins: bool,
    pub has_reserve: bool,
    reads_cluster_label: bool,
}

pub struct Judge {
    evaluator: Evaluator,
    rules: Arc<Mutex<Arc<Rules>>>,
    monitor: Arc<Monitor>,
}

/// The positions of an offer and of one of its groups.
pub type Origin = (usize, usize);

/// The groups that pass, each with its final score.
pub type Scores = Vec<(Origin, f64)>;

impl Judge {
    pub fn new(policy: Policy, monitor: Arc<Monitor>) -> Self {
        let rules = Arc::new(Mutex::new(Arc::new(Rules::of(&policy))));
        let evaluator = Evaluator::new(policy, crate::unique_number());
        monitor.follow_plugins(evaluator.profiles());
        Self {
            evaluator,
            rules,
            monitor,
        }
    }

    pub fn rules(&self) -> Arc<Mutex<Arc<Rules>>> {
        self.rules.clone()
    }

    pub fn reload(&mut self, policy: Policy) {
        let rules = Rules::of(&policy);
        self.evaluator.reload(policy);
        self.monitor.follow_plugins(self.evaluator.profiles());
        *lock(&self.rules) = Arc::new(rules);
    }

    /// An error says why no node passes.
    pub fn judge(
        &mut self,
        pod: &Arc<Pod>,
        offers: &[Offer],
        rules: &Arc<Rules>,
    ) -> Result<Scores, String> {
        self.require_current(rules)?;
        let nodes = groups(offers).filter_map(|(origin, offer, group)| {
            Some((
                origin,
                (&*offer.peer.name, rules.node(offer, group)?, &group.totals),
            ))
        });
        let (origins, nodes): (Vec<_>, Vec<_>) = nodes.unzip();
        let judgement = self
            .evaluator
            .evaluate(pod, Cluster::of_sample(nodes), now())
            .map_err(|failure| failure.to_string())?;
        if judgement.nodes.is_empty() {
            return Err(format!(
                "no sampled node passes the scheduler's filters: {}",
                judgement.reasons.join(", ")
            ));
        }
        let weight = total_weight(&judgement.weights);
        let scores = judgement
            .nodes
            .into_iter()
            .map(|(id, score)| (origins[id as usize], score));
        Ok(scores
            .map(|(origin, score)| (origin, final_score(offers, origin, score, weight)))
            .collect())
    }

    pub fn promise(
        &mut self,
        pod: &Arc<Pod>,
        offers: &[Offer],
        (offer, group): Origin,
        name: &str,
        rules: &Arc<Rules>,
    ) -> Result<ReserveResult, String> {
        self.require_current(rules)?;
        let (offer, group) = (&offers[offer], &offers[offer].groups[group]);
        let node = rules.node(offer, group).ok_or("the node cannot be read")?;
        self.evaluator
            .reserve(
                pod,
                Cluster::of_sample([(&*offer.peer.name, node, &group.totals)]),
                name,
                now(),
            )
            .map_err(|error| error.to_string())
    }

    pub fn take_back(&mut self, result: ReserveResult, pod: &Arc<Pod>, node: &str) {
        self.evaluator.unreserve(&result, pod, node);
    }

    /// A sample has only what the plugins read when it was asked for.
    fn require_current(&self, rules: &Arc<Rules>) -> Result<(), String> {
        let is_current = Arc::ptr_eq(&lock(&self.rules), rules);
        if is_current {
            Ok(())
        } else {
            Err("the policy changed during the attempt".into())
        }
    }
}

impl Rules {
    fn of(policy: &Policy) -> Self {
        let profile = policy.profiles.first();
        let runs = |point| profile.is_some_and(|profile| !profile.lists[point].is_empty());
        let has_reserve = runs(ExtensionPoint::Reserve);
        let mut wanted = Wanted {
            defaulted: true,
            ..Wanted::default()
        };
        for spec in profile.iter().flat_map(|profile| &profile.plugins) {
            let declared = spec.plugin.declared();
            wanted
                .parts
                .extend(declared.node_parts().into_iter().map(String::from));
            wanted.last_pod_added |= declared.last_pod_added || declared.everything;
        }
        if has_reserve {
            wanted.parts.insert("metadata.name".into());
        }
        let label = format!("metadata.labels[{CLUSTER_LABEL}]");
        let covers_label = |part: &String| Path::new(part).covers(Path::new(&label));
        Self {
            basis_points: match profile.map(|profile| profile.sampling) {
                Some(Sampling::BasisPoints(basis_points)) => basis_points,
                _ => 10_000,
            },
            candidates: profile.map_or(1, |profile| profile.commit_candidates),
            backoff: policy.backoff,
            has_plugins: runs(ExtensionPoint::Filter) || runs(ExtensionPoint::Score),
            has_reserve,
            reads_cluster_label: wanted.parts.iter().any(covers_label),
            wanted,
        }
    }

    fn node(&self, offer: &Offer, group: &Group) -> Option<Node> {
        let node = Node::parse(group.node.get()).ok()?;
        if self.reads_cluster_label {
            node.with_label(CLUSTER_LABEL, &offer.peer.name).ok()
        } else {
            Some(node)
        }
    }
}

/// For a scheduler without plugins of its own.
pub fn agents_scores(offers: &[Offer]) -> Scores {
    groups(offers)
        .map(|(origin, ..)| (origin, final_score(offers, origin, 0.0, 0.0)))
        .collect()
}

fn groups(offers: &[Offer]) -> impl Iterator<Item = (Origin, &Offer, &Group)> {
    offers.iter().enumerate().flat_map(|(position, offer)| {
        offer
            .groups
            .iter()
            .enumerate()
            .map(move |(within, group)| ((position, within), offer, group))
    })
}

/// The weighted mean over both sides' plugins, so that clusters with different plugins compare fairly.
fn final_score(offers: &[Offer], (offer, group): Origin, own_score: f64, own_weight: f64) -> f64 {
    (offers[offer].groups[group].score + own_score) / (offers[offer].weight + own_weight).max(1.0)
}

fn now() -> Time {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}
