//! A classic priority: the fewer pods on a node, the better.

use std::num::NonZeroU32;

use berth_sdk::{Node, Plugin, Pod, Score};

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct DumbSpreadingPriority {
    /// The number of pods at which a node scores 0.
    denominator: Option<NonZeroU32>,
}

berth_sdk::export!(DumbSpreadingPriority: Score);

impl Plugin for DumbSpreadingPriority {
    const READS: &[&str] = &["node:requested"];
}

impl Score for DumbSpreadingPriority {
    fn score(&self, _: &Pod, node: Node) -> f64 {
        let denominator = i64::from(self.denominator.map_or(10, NonZeroU32::get));
        100.0 * (denominator - denominator.min(node.requested("pods") + 1)) as f64
            / denominator as f64
    }
}

#[cfg(test)]
mod tests {
    use berth_sdk::testing::{Cluster, configure, json};

    use super::DumbSpreadingPriority;

    #[test]
    fn each_pod_costs_one_part_of_the_denominator() {
        let mut cluster = Cluster::new()
            .node("a", json!({}))
            .node("b", json!({}))
            .pod_on("b", json!({}))
            .pod_on("b", json!({}));
        let plugin = configure::<DumbSpreadingPriority>;
        assert_eq!(
            cluster.score(&plugin(json!({})).unwrap(), json!({})),
            [90.0, 70.0]
        );
        assert_eq!(
            cluster.score(&plugin(json!({"denominator": 2})).unwrap(), json!({})),
            [50.0, 0.0]
        );
        assert!(plugin(json!({"denominator": 0})).is_err());
    }
}
