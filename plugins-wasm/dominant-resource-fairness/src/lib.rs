//! Serves namespaces by dominant resource fairness: within a priority, the one that has least goes first.
//!
//! A namespace's share is the largest, over the resources, of what its pods request ÷ what the nodes have.

use std::collections::BTreeMap;

use berth_sdk::pods::{self, Selection};
use berth_sdk::{Nodes, Plugin, Pod, QueueSort, Result};
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
struct DominantResourceFairness {
    resources: Vec<String>,
    /// By namespace. One with twice the weight is served until it has twice the share.
    weights: BTreeMap<String, f64>,
}

berth_sdk::export!(DominantResourceFairness: QueueSort);

impl Default for DominantResourceFairness {
    fn default() -> Self {
        Self {
            resources: ["cpu", "memory", "nvidia.com/gpu"].map(String::from).into(),
            weights: BTreeMap::new(),
        }
    }
}

impl Plugin for DominantResourceFairness {
    const READS: &[&str] = &[
        "pod:metadata.namespace",
        "pod:spec.priority",
        "cluster:allocatable",
        "cluster:pods",
    ];

    fn validate(&self) -> Result<()> {
        match self
            .weights
            .iter()
            .find(|(_, weight)| !(1e-6..=1e6).contains(*weight))
        {
            Some((namespace, _)) => {
                Err(format!("the weight of {namespace} must be from 0.000001 to 1,000,000").into())
            }
            None => Ok(()),
        }
    }
}

impl QueueSort for DominantResourceFairness {
    fn queue_sort(&self, pod: &Pod) -> Result<Vec<f64>> {
        let nodes = Nodes::all();
        let used = pods::requested(
            &Selection::of_namespaces([pod.namespace()]),
            &self.resources,
        );
        let mut share: f64 = 0.0;
        for (resource, used) in self
            .resources
            .iter()
            .zip(used)
            .filter(|(_, used)| *used > 0)
        {
            let total: f64 = nodes
                .allocatable(resource)
                .iter()
                .map(|amount| *amount as f64)
                .sum();
            if total > 0.0 {
                share = share.max(used as f64 / total);
            }
        }
        let weight = self.weights.get(pod.namespace()).copied().unwrap_or(1.0);
        Ok(vec![-pod.get::<f64>("spec.priority")?, share / weight])
    }
}

#[cfg(test)]
mod tests {
    use berth_sdk::testing::{Cluster, configure, json, offering};

    use super::*;

    #[test]
    fn the_key_is_the_priority_and_then_the_weighted_dominant_share() {
        let using = |namespace, requests| json!({"metadata": {"namespace": namespace}, "spec": {"containers": [{"resources": {"requests": requests}}]}});
        let mut cluster = Cluster::new()
            .node("a", offering(json!({"cpu": 10, "nvidia.com/gpu": 4})))
            .pod_on("a", using("vision", json!({"cpu": 1, "nvidia.com/gpu": 2})))
            .pod_on("a", using("web", json!({"cpu": 4})));
        let plugin: DominantResourceFairness =
            configure(json!({"weights": {"vision": 2}})).unwrap();
        let mut key = |namespace, priority| {
            cluster.queue_sort(
                &plugin,
                json!({"metadata": {"namespace": namespace}, "spec": {"priority": priority}}),
            )
        };
        assert_eq!(
            [key("vision", 0), key("web", 0), key("idle", 7)],
            [[0.0, 0.25], [0.0, 0.4], [-7.0, 0.0]]
        );
    }

    #[test]
    fn a_weight_must_be_positive() {
        let refused = configure::<DominantResourceFairness>(json!({"weights": {"web": 0}}));
        assert!(refused.is_err_and(|error| error.to_string().starts_with("the weight of web")));
    }
}
