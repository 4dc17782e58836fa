//! An agent's answer to "which of your nodes would suit this pod?".

use std::collections::BTreeMap;
use std::sync::Arc;

use berth_cluster::{Cluster, IntegerColumn, NodeId, Pod, Scope, Time};

use super::Engine;
use crate::NodeSet;
use crate::cycle::{Cycle, ids, summary};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Strategy {
    Random,
    RoundRobin,
}

#[derive(Clone, Copy)]
pub struct Draw {
    pub strategy: Strategy,
    /// The share of the cluster to return, in hundredths of a percent.
    pub basis_points: u32,
    /// Leaves out the nodes that a commit's capacity check would refuse, whatever the plugins say.
    pub only_with_room: bool,
}

#[derive(Default)]
pub struct Sample {
    /// Each with the sum of its weighted scores.
    pub nodes: Vec<(NodeId, f64)>,
    pub weights: Vec<i32>,
    /// Why there are no nodes.
    pub message: Option<String>,
}

impl Engine {
    /// Every node is filtered, so a sample is short only if fewer fit. An error is a plugin's failure.
    pub fn sample(&mut self, pod: &Arc<Pod>, draw: Draw, now: Time) -> Result<Sample, String> {
        self.now = self.now.max(now);
        let mut random = self.random.fork();
        let (mut cycle, _) = self.cycle(0, pod);
        let weights = cycle
            .pipeline
            .profile
            .score
            .iter()
            .map(|(_, weight)| *weight)
            .collect();
        let (mut feasible, diagnosis) = cycle.find_feasible(false).map_err(|it| it.to_string())?;
        let node_count = feasible.len();
        let shortages = if draw.only_with_room && !feasible.is_clear() {
            keep_those_with_room(&mut feasible, cycle.scene.cluster, pod)
        } else {
            BTreeMap::new()
        };
        if feasible.is_clear() {
            let message = if shortages.is_empty() {
                diagnosis.message(node_count)
            } else {
                let (_, others) = cycle.find_feasible(true).map_err(|it| it.to_string())?;
                summary(
                    node_count,
                    others
                        .reasons()
                        .chain(shortages.iter().map(|(it, nodes)| (&**it, *nodes))),
                )
            };
            return Ok(Sample {
                nodes: Vec::new(),
                weights,
                message: Some(message),
            });
        }
        let size = (node_count * draw.basis_points.min(10_000) as usize / 10_000).max(1);
        let drawn = match draw.strategy {
            Strategy::Random => cycle.draw_at_random(&feasible, size, &mut random),
            Strategy::RoundRobin => cycle.draw_in_turn(feasible, size),
        };
        let ranking = cycle
            .score(&drawn, |_, _| {})
            .map_err(|it| it.to_string())?;
        Ok(Sample {
            nodes: ranking.nodes.into_iter().zip(ranking.totals).collect(),
            weights,
            message: None,
        })
    }
}

impl Cycle<'_> {
    fn draw_at_random(
        &self,
        feasible: &NodeSet,
        size: usize,
        random: &mut fastrand::Rng,
    ) -> NodeSet {
        let (mut left, mut drawn) = (ids(feasible), self.scene.no_nodes());
        for _ in 0..size.min(left.len()) {
            drawn.insert(left.swap_remove(random.usize(..left.len())) as usize);
        }
        drawn
    }
}

/// The capacity check. Returns how many nodes it took out for each reason.
pub(super) fn keep_those_with_room(
    nodes: &mut NodeSet,
    cluster: &mut Cluster,
    pod: &Pod,
) -> BTreeMap<String, usize> {
    let mut shortages = BTreeMap::new();
    let batch = ids(nodes);
    for (resource, amount) in pod.requests.iter().chain([("pods", 1)]) {
        // Each resource costs two columns, and a pod may name any number.
        if nodes.is_clear() {
            break;
        }
        let [total, used] = ["allocatable", "requested"].map(|family| {
            let name = [family, "[", resource, "]"].concat();
            IntegerColumn::parse(&name)
                .map(|it| cluster.integers(it, Scope::Cluster))
                .unwrap_or_default()
        });
        // A node that states no limit on pods has none.
        let is_short =
            |id: &usize| amount > total[*id] - used[*id] && (resource != "pods" || total[*id] > 0);
        let short = batch
            .iter()
            .map(|id| *id as usize)
            .filter(is_short)
            .map(|id| nodes.remove(id))
            .count();
        if short > 0 {
            let reason = if resource == "pods" {
                "Too many pods".into()
            } else {
                format!("Insufficient {resource}")
            };
            shortages.insert(reason, short);
        }
    }
    shortages
}
