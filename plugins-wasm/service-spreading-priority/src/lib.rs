//! A classic priority: the fewer pods of the same Service on a node, the better.

use berth_sdk::k8s::service_selector;
use berth_sdk::pods::Selection;
use berth_sdk::{BatchScore, Nodes, Normalize, Plugin, Pod, Result, normalize};

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct ServiceSpreadingPriority {}

berth_sdk::export!(ServiceSpreadingPriority: BatchScore, Normalize);

impl Plugin for ServiceSpreadingPriority {
    const READS: &[&str] = &[
        "pod:metadata.namespace",
        "pod:metadata.labels",
        "node:pods",
        "objects:v1/Service",
    ];
}

impl BatchScore for ServiceSpreadingPriority {
    type State = Option<Selection>;

    fn pre_score(&self, pod: &Pod) -> Result<Option<Self::State>> {
        let selector = service_selector(pod)?;
        Ok(Some(
            (!selector.is_empty()).then(|| Selection::new(pod.namespace(), selector)),
        ))
    }

    fn score_batch(&self, peers: &Self::State, _: &Pod, nodes: &Nodes) -> Result<Vec<f64>> {
        Ok(match peers {
            Some(peers) => nodes.count_pods(peers).into_iter().map(f64::from).collect(),
            None => vec![0.0; nodes.len()],
        })
    }
}

impl Normalize for ServiceSpreadingPriority {
    fn normalize(&self, scores: &mut [f64]) {
        normalize::share_of_highest(scores);
        normalize::reverse(scores);
    }
}

#[cfg(test)]
mod tests {
    use berth_sdk::testing::{Cluster, json, labelled};

    use super::*;

    #[test]
    fn only_pods_of_the_same_service_count() {
        let app = |name: &str| labelled(json!({"app": name}));
        let service = json!({"metadata": {"name": "web", "namespace": "default"}, "spec": {"selector": {"app": "web"}}});
        let nodes = Cluster::new()
            .node("a", json!({}))
            .node("b", json!({}))
            .node("c", json!({}))
            .object("v1/Service", service);
        let mut cluster = nodes
            .pod_on("a", app("web"))
            .pod_on("a", app("web"))
            .pod_on("b", app("web"))
            .pod_on("c", app("db"));
        for (name, expected) in [("web", [0.0, 50.0, 100.0]), ("db", [100.0; 3])] {
            let mut scores = cluster.score(&ServiceSpreadingPriority {}, app(name));
            ServiceSpreadingPriority {}.normalize(&mut scores);
            assert_eq!(scores, expected, "{name}");
        }
    }
}
