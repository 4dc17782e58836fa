use berth_sdk::{BatchScore, Nodes, Pod, Result};
use serde::Deserialize;

use crate::NodeResourcesFit;

#[derive(Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Strategy {
    r#type: Type,
    resources: Vec<Resource>,
    requested_to_capacity_ratio: Ratio,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
enum Type {
    LeastAllocated,
    MostAllocated,
    RequestedToCapacityRatio,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Resource {
    name: String,
    /// 0 stands for 1.
    #[serde(default)]
    weight: u8,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Ratio {
    shape: Vec<Point>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Point {
    utilization: u8,
    score: u8,
}

impl Default for Strategy {
    fn default() -> Self {
        let resources = ["cpu", "memory"]
            .map(|name| Resource {
                name: name.into(),
                weight: 1,
            })
            .into();
        Self {
            r#type: Type::LeastAllocated,
            resources,
            requested_to_capacity_ratio: Ratio::default(),
        }
    }
}

impl Strategy {
    pub fn validate(&self) -> Result<()> {
        let shape = &self.requested_to_capacity_ratio.shape;
        let complaint =
            if self.resources.is_empty() || self.resources.iter().any(|it| it.weight > 100) {
                "scoringStrategy.resources needs at least one resource, with weights from 1 to 100"
            } else if self.r#type == Type::RequestedToCapacityRatio && shape.is_empty() {
                "scoringStrategy.requestedToCapacityRatio.shape needs at least one point"
            } else if shape
                .iter()
                .any(|point| point.utilization > 100 || point.score > 10)
            {
                "a point of the shape has a utilization from 0 to 100 and a score from 0 to 10"
            } else if !shape.is_sorted_by(|a, b| a.utilization < b.utilization) {
                "the points of the shape must be in order of rising utilization"
            } else {
                return Ok(());
            };
        Err(complaint.into())
    }
}

impl Ratio {
    /// It truncates as kube-scheduler does: on a steep shape a fraction is worth several points.
    fn score(&self, percent: f64) -> f64 {
        let percent = percent as i32;
        let point = |point: &Point| (i32::from(point.utilization), i32::from(point.score) * 10);
        let after = self
            .shape
            .iter()
            .map(point)
            .find(|(utilization, _)| percent <= *utilization);
        let before = self
            .shape
            .iter()
            .map(point)
            .rfind(|(utilization, _)| *utilization < percent);
        f64::from(match (before, after) {
            (Some((x0, y0)), Some((x1, y1))) => y0 + (y1 - y0) * (percent - x0) / (x1 - x0),
            _ => before.or(after).map_or(0, |(_, score)| score),
        })
    }
}

impl BatchScore for NodeResourcesFit {
    type State = ();

    fn pre_score(&self, _: &Pod) -> Result<Option<()>> {
        Ok(Some(()))
    }

    fn score_batch(&self, (): &(), pod: &Pod, nodes: &Nodes) -> Result<Vec<f64>> {
        let strategy = &self.scoring_strategy;
        let mut mean = Mean {
            sums: vec![0.0; nodes.len()],
            weights: vec![0.0; nodes.len()],
        };
        for Resource { name, weight } in &strategy.resources {
            let request = match &**name {
                "cpu" | "memory" => pod.non_zero_request(name),
                // A pod is not drawn to, or kept from, a device that it does not use.
                other if other != "ephemeral-storage" && pod.request(name) == 0 => continue,
                _ => pod.request(name),
            } as f64;
            let amounts = nodes
                .allocatable(name)
                .iter()
                .zip(nodes.non_zero_requested(name));
            // Infinite or NaN where the node has none of the resource.
            let percents =
                amounts.map(|(total, used)| (*used as f64 + request) * 100.0 / *total as f64);
            let capped = |percent: f64| if percent < 100.0 { percent } else { 100.0 };
            let weight = f64::from(*weight.max(&1));
            match strategy.r#type {
                Type::LeastAllocated => {
                    mean.add(percents, |percent| (100.0 - capped(percent), weight))
                }
                Type::MostAllocated => mean.add(percents, |percent| (capped(percent), weight)),
                Type::RequestedToCapacityRatio => mean.add(percents, |percent| {
                    let score = strategy.requested_to_capacity_ratio.score(capped(percent));
                    (score, if score > 0.0 { weight } else { 0.0 })
                }),
            }
        }
        Ok(mean.finish())
    }
}

/// A weighted mean for each node.
struct Mean {
    sums: Vec<f64>,
    weights: Vec<f64>,
}

impl Mean {
    fn add(
        &mut self,
        percents: impl Iterator<Item = f64>,
        score_and_weight: impl Fn(f64) -> (f64, f64),
    ) {
        for ((sum, weights), percent) in self.sums.iter_mut().zip(&mut self.weights).zip(percents) {
            let (score, weight) = score_and_weight(percent);
            let weight = if percent < f64::INFINITY { weight } else { 0.0 };
            *sum += score * weight;
            *weights += weight;
        }
    }

    fn finish(mut self) -> Vec<f64> {
        for (sum, weight) in self.sums.iter_mut().zip(self.weights) {
            *sum /= if weight > 1.0 { weight } else { 1.0 };
        }
        self.sums
    }
}

#[cfg(test)]
mod tests {
    use berth_sdk::testing::{Cluster, configure, json, offering, requesting};

    use crate::NodeResourcesFit;

    #[test]
    fn each_strategy_scores_a_node_that_would_be_a_quarter_and_half_full() {
        let shape = |points: &[(u8, u8)]| {
            let shape: Vec<_> = points
                .iter()
                .map(|(x, y)| json!({"utilization": x, "score": y}))
                .collect();
            json!({"type": "RequestedToCapacityRatio", "requestedToCapacityRatio": {"shape": shape}})
        };
        let weighted = json!([{"name": "cpu", "weight": 3}, {"name": "memory"}, {"name": "a.b/gpu", "weight": 9}]);
        let mut cluster = Cluster::new().node(
            "a",
            offering(json!({"cpu": 4, "memory": "2Gi", "a.b/gpu": 1})),
        );
        for (strategy, expected) in [
            (json!({}), 62.5),
            (json!({"type": "MostAllocated"}), 37.5),
            (
                json!({"type": "MostAllocated", "resources": weighted}),
                31.25,
            ),
            (json!({"resources": [{"name": "ephemeral-storage"}]}), 0.0),
            (shape(&[(0, 0), (100, 10)]), 37.5),
            (shape(&[(30, 0), (40, 8)]), 80.0),
        ] {
            let plugin: NodeResourcesFit = configure(json!({"scoringStrategy": strategy})).unwrap();
            assert_eq!(
                cluster.score(&plugin, requesting(json!({"cpu": 1, "memory": "1Gi"}))),
                [expected],
                "{strategy}"
            );
        }
    }

    #[test]
    fn a_ratio_without_a_shape_is_refused() {
        let refused = configure::<NodeResourcesFit>(
            json!({"scoringStrategy": {"type": "RequestedToCapacityRatio"}}),
        );
        assert!(
            refused
                .err()
                .unwrap()
                .to_string()
                .contains("at least one point")
        );
    }
}
