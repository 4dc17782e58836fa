//! Prefers nodes whose resources would be about equally full.

use berth_sdk::{BatchScore, Nodes, Plugin, Pod, Result, host};
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
struct NodeResourcesBalancedAllocation {
    resources: Vec<Resource>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Resource {
    name: String,
    /// kube-scheduler's arguments have it, and it has no effect there either.
    #[serde(default, rename = "weight")]
    _weight: u8,
}

berth_sdk::export!(NodeResourcesBalancedAllocation: BatchScore);

impl Default for NodeResourcesBalancedAllocation {
    fn default() -> Self {
        Self {
            resources: ["cpu", "memory"]
                .map(|name| Resource {
                    name: name.into(),
                    _weight: 1,
                })
                .into(),
        }
    }
}

impl Plugin for NodeResourcesBalancedAllocation {
    const READS: &[&str] = &["pod:requests", "node:allocatable", "node:requested"];
}

impl BatchScore for NodeResourcesBalancedAllocation {
    type State = Vec<(String, f64)>;

    fn pre_score(&self, pod: &Pod) -> Result<Option<Self::State>> {
        let counts = |(name, request): &(String, f64)| {
            *request > 0.0 || matches!(&**name, "cpu" | "memory" | "ephemeral-storage")
        };
        let requests = self
            .resources
            .iter()
            .map(|it| (it.name.clone(), pod.request(&it.name) as f64));
        let requests: Vec<_> = requests.filter(counts).collect();
        // Pods that request nothing would all pile onto the node that is best balanced already.
        Ok(requests
            .iter()
            .any(|(_, request)| *request > 0.0)
            .then_some(requests))
    }

    fn score_batch(&self, requests: &Self::State, _: &Pod, nodes: &Nodes) -> Result<Vec<f64>> {
        let mut scores = balances(requests, nodes);
        if host::feature("BalancedAllocationByChange") {
            // A pod that changes nothing scores 75. The balance is from 50 to 100, and so is the score.
            let nothing: Vec<_> = requests
                .iter()
                .map(|(name, _)| (name.clone(), 0.0))
                .collect();
            for (score, before) in scores.iter_mut().zip(balances(&nothing, nodes)) {
                *score = 75.0 + (*score - before) / 2.0;
            }
        }
        Ok(scores)
    }
}

/// How equally full each node's resources would be with these requests added.
fn balances(requests: &[(String, f64)], nodes: &Nodes) -> Vec<f64> {
    if let [first, second] = requests {
        let pairs = fractions(nodes, first).zip(fractions(nodes, second));
        return pairs
            .map(|(a, b)| (a - b).abs())
            .map(|gap| if gap > 0.0 { 100.0 - 50.0 * gap } else { 100.0 })
            .collect();
    }
    let columns: Vec<Vec<f64>> = requests
        .iter()
        .map(|request| fractions(nodes, request).collect())
        .collect();
    let score = |node: usize| {
        let present = || {
            columns
                .iter()
                .map(|column| column[node])
                .filter(|fraction| !fraction.is_nan())
        };
        let count = present().count().max(1) as f64;
        let mean = present().sum::<f64>() / count;
        let variance = present()
            .map(|fraction| (fraction - mean) * (fraction - mean))
            .sum::<f64>()
            / count;
        100.0 * (1.0 - variance.sqrt())
    };
    (0..nodes.len()).map(score).collect()
}

/// How full each node would be, up to 1. NaN where the node has none of the resource.
fn fractions(nodes: &Nodes, (name, request): &(String, f64)) -> impl Iterator<Item = f64> {
    nodes
        .allocatable(name)
        .iter()
        .zip(nodes.requested(name))
        .map(move |(total, used)| {
            let total = *total as f64;
            let used = *used as f64 + request;
            (if used < total { used } else { total }) / total
        })
}

#[cfg(test)]
mod tests {
    use berth_sdk::testing::{Cluster, configure, json, offering, requesting};

    use super::NodeResourcesBalancedAllocation as Balanced;

    fn cluster() -> Cluster {
        let whole = offering(json!({"cpu": 4, "memory": "2Gi", "a.b/gpu": 4}));
        Cluster::new()
            .node("a", whole)
            .node("cpu-only", offering(json!({"cpu": 4})))
    }

    #[test]
    fn the_score_falls_with_the_deviation_of_the_fractions() {
        let pod = requesting(json!({"cpu": 1, "memory": "1Gi", "a.b/gpu": 3}));
        assert_eq!(
            cluster().score(&Balanced::default(), pod.clone()),
            [87.5, 100.0]
        );
        let three: Balanced = configure(
            json!({"resources": [{"name": "cpu"}, {"name": "memory"}, {"name": "a.b/gpu"}]}),
        )
        .unwrap();
        assert_eq!(
            cluster().score(&three, pod),
            [100.0 * (1.0 - (0.125_f64 / 3.0).sqrt()), 100.0]
        );
    }

    #[test]
    fn a_pod_that_requests_nothing_is_skipped() {
        assert!(
            cluster()
                .score(&Balanced::default(), requesting(json!({})))
                .is_empty()
        );
    }
}
