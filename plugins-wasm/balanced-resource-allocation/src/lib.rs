//! A classic priority: how close the shares of CPU and memory in use would be.

use berth_sdk::{Node, Plugin, Pod, Score};

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct BalancedResourceAllocation {}

berth_sdk::export!(BalancedResourceAllocation: Score);

impl Plugin for BalancedResourceAllocation {
    const READS: &[&str] = &["pod:requests", "node:allocatable", "node:requested"];
}

impl Score for BalancedResourceAllocation {
    fn score(&self, pod: &Pod, node: Node) -> f64 {
        let cpu = (node.requested("cpu") as f64 + pod.request("cpu") as f64)
            / node.allocatable("cpu") as f64;
        let memory = (node.requested("memory") as f64 + pod.request("memory") as f64)
            / node.allocatable("memory") as f64;
        // A node with none of a resource gives NaN or infinity, and fails this test too.
        if cpu < 1.0 && memory < 1.0 {
            100.0 * (1.0 - (cpu - memory).abs())
        } else {
            0.0
        }
    }
}

#[cfg(test)]
mod tests {
    use berth_sdk::testing::{Cluster, json, offering, requesting};

    use super::BalancedResourceAllocation;

    #[test]
    fn a_gap_costs_its_size_and_a_full_resource_costs_everything() {
        let node = |cpu: u32| offering(json!({"cpu": cpu, "memory": "4Gi"}));
        let mut cluster = Cluster::new()
            .node("a", node(4))
            .node("b", node(2))
            .node("c", node(1))
            .node("d", node(0));
        let pod = requesting(json!({"cpu": 1, "memory": "1Gi"}));
        assert_eq!(
            cluster.score(&BalancedResourceAllocation {}, pod),
            [100.0, 75.0, 0.0, 0.0]
        );
    }
}
