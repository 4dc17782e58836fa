use berth_sdk::k8s::Shape;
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
    shape: Shape,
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
            } else {
                return shape.validate();
            };
        Err(complaint.into())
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
                    let score = strategy
                        .requested_to_capacity_ratio
                        .shape
                        .score(capped(percent));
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
