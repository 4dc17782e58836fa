//! An agent's answer to "which of your nodes would suit this pod?".

use std::collections::BTreeMap;
use std::sync::Arc;

use berth_cluster::{NodeId, Pod, Time};
use berth_plugin::Failure;

use super::agent::Agent;
use super::capacity::keep_those_with_room;
use crate::framework::{Detail, Nodes, Request, Shortlist, summary};
use crate::node_set::NodeSet;

/// How a sample is picked from the feasible nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Strategy {
    Random,
    RoundRobin,
}

/// What sample a scheduler asks for.
#[derive(Clone, Copy)]
pub struct Draw {
    pub strategy: Strategy,
    /// The share of the cluster to return, in hundredths of a percent.
    pub basis_points: u32,
    /// Leaves out the nodes that a commit's capacity check would refuse, whatever the plugins say.
    pub only_with_room: bool,
}

/// Some of the nodes that a pod fits on.
#[derive(Default)]
pub struct Sample {
    /// Each with the sum of its weighted scores.
    pub nodes: Vec<(NodeId, f64)>,
    /// The weights of the Score plugins.
    pub weights: Vec<i32>,
    /// Why there are no nodes.
    pub message: Option<String>,
}

impl Agent {
    /// Every node is filtered, so a sample is short only if fewer nodes fit.
    pub fn sample(&mut self, pod: &Arc<Pod>, draw: Draw, now: Time) -> Result<Sample, Failure> {
        let cycles = &mut self.core.cycles;
        cycles.advance_to(now);
        let mut random = cycles.random.fork();
        let mut cycle = cycles.start(pod);
        let framework = &mut self.core.profiles.frameworks[Self::PROFILE];
        let cluster = &mut self.core.cache.cluster;
        let plugins = framework.lists.clone();
        let request = |detail| Request {
            plugins: &plugins,
            nodes: Nodes::All,
            nominations: Some(&self.nominations),
            detail,
        };

        let node_count = cluster.node_count();
        let count = (node_count * draw.basis_points.min(10_000) as usize / 10_000).max(1);
        let mut shortages = BTreeMap::new();
        let decision = framework.evaluate(
            cluster,
            &mut cycle,
            request(Detail::Outcome),
            |cluster, feasible| {
                let mut among = feasible.clone();
                if draw.only_with_room {
                    shortages = keep_those_with_room(&mut among, cluster, pod);
                }
                match draw.strategy {
                    _ if among.is_empty() => Shortlist::Nothing,
                    Strategy::Random => {
                        Shortlist::Among(draw_at_random(&among, count, &mut random))
                    }
                    Strategy::RoundRobin => Shortlist::InTurn { among, count },
                }
            },
        )?;

        let mut sample = Sample {
            nodes: decision.ranking.iter().collect(),
            weights: plugins.score_weights(),
            message: None,
        };
        if decision.feasible.is_empty() {
            sample.message = Some(decision.diagnosis.message(node_count));
        } else if sample.nodes.is_empty() {
            // The capacity check took the last nodes, so nobody has yet asked about the others.
            let whole = framework.filter(cluster, &mut cycle, request(Detail::Rejections))?;
            let shortages = shortages.iter().map(|(reason, nodes)| (&**reason, *nodes));
            sample.message = Some(summary(
                node_count,
                whole.diagnosis.reasons().chain(shortages),
            ));
        }
        Ok(sample)
    }
}

fn draw_at_random(among: &NodeSet, count: usize, random: &mut fastrand::Rng) -> NodeSet {
    let mut left = among.to_vec();
    let mut drawn = NodeSet::none(among.node_count());
    for _ in 0..count.min(left.len()) {
        drawn.insert(left.swap_remove(random.usize(..left.len())));
    }
    drawn
}
