//! A classic priority: the mean share of CPU and memory that would be left free.

use berth_sdk::{Node, Plugin, Pod, Score};

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct LeastRequestedPriority {}

berth_sdk::export!(LeastRequestedPriority: Score);

impl Plugin for LeastRequestedPriority {
    const READS: &[&str] = &["pod:requests", "node:allocatable", "node:requested"];
}

impl Score for LeastRequestedPriority {
    fn score(&self, pod: &Pod, node: Node) -> f64 {
        let cpu = percent_left(
            node.free("cpu"),
            pod.request("cpu"),
            node.allocatable("cpu"),
        );
        let memory = percent_left(
            node.free("memory"),
            pod.request("memory"),
            node.allocatable("memory"),
        );
        (cpu + memory) / 2.0
    }
}

fn percent_left(free: i64, request: i64, total: i64) -> f64 {
    if free > request {
        (free - request) as f64 / total as f64 * 100.0
    } else {
        0.0
    }
}

#[cfg(test)]
mod tests {
    use berth_sdk::testing::{Cluster, json, offering, requesting};

    use super::LeastRequestedPriority;

    #[test]
    fn asking_for_one_and_a_half_of_four_leaves_62_and_a_half() {
        let mut cluster = Cluster::new()
            .node("a", offering(json!({"cpu": 4, "memory": "4Gi"})))
            .node("empty", json!({}));
        let pod = requesting(json!({"cpu": "1.5", "memory": "1.5Gi"}));
        assert_eq!(cluster.score(&LeastRequestedPriority {}, pod), [62.5, 0.0]);
    }
}
