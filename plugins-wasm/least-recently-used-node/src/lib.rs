//! Prefers the nodes that have gone longest without a new pod.

use berth_sdk::{BatchScore, Nodes, Normalize, Plugin, Pod, Result, host, normalize};
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct LeastRecentlyUsedNode {}

berth_sdk::export!(LeastRecentlyUsedNode: BatchScore, Normalize);

impl Plugin for LeastRecentlyUsedNode {
    const READS: &[&str] = &["time", "node:lastPodAdded"];
}

impl BatchScore for LeastRecentlyUsedNode {
    type State = i64;

    fn pre_score(&self, _: &Pod) -> Result<Option<i64>> {
        Ok(Some(host::now()))
    }

    fn score_batch(&self, now: &i64, _: &Pod, nodes: &Nodes) -> Result<Vec<f64>> {
        // Another cluster's clock may be ahead.
        Ok(nodes
            .last_pod_added()
            .iter()
            .map(|time| now.saturating_sub(*time).max(0) as f64)
            .collect())
    }
}

impl Normalize for LeastRecentlyUsedNode {
    fn normalize(&self, scores: &mut [f64]) {
        normalize::share_of_highest(scores);
        scores.iter_mut().for_each(|score| *score = score.trunc());
    }
}

#[cfg(test)]
mod tests {
    use berth_sdk::testing::{Cluster, json};

    use super::*;

    #[test]
    fn the_longest_idle_node_scores_100() {
        let created = |second| json!({"metadata": {"creationTimestamp": format!("1970-01-01T00:00:{second}Z")}});
        let nodes = ["never", "once", "ahead"]
            .into_iter()
            .fold(Cluster::new(), |it, name| it.node(name, json!({})));
        let mut cluster = nodes
            .pod_on("once", created(20))
            .pod_on("ahead", created(40))
            .at(30_000);
        let mut scores = cluster.score(&LeastRecentlyUsedNode {}, json!({}));
        LeastRecentlyUsedNode {}.normalize(&mut scores);
        assert_eq!(scores, [100.0, 33.0, 0.0]);
    }
}
