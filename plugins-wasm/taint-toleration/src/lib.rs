//! Keeps pods off nodes whose taints they do not tolerate, and avoids PreferNoSchedule taints.

use berth_sdk::k8s::{Effect, Taint, Toleration};
use berth_sdk::{
    BatchFilter, BatchScore, Nodes, Normalize, Plugin, Pod, PreFilter, Rejection, Result, Verdicts,
    normalize,
};

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct TaintToleration {}

berth_sdk::export!(TaintToleration: BatchFilter, BatchScore, Normalize);

impl Plugin for TaintToleration {
    const READS: &[&str] = &["pod:spec.tolerations", "node:spec.taints", "no-cycle-state"];
}

impl BatchFilter for TaintToleration {
    type State = Vec<Toleration>;

    fn pre_filter(&self, pod: &Pod) -> Result<PreFilter<Self::State>> {
        Ok(PreFilter::Proceed(pod.get("spec.tolerations")?))
    }

    fn filter_batch(&self, tolerations: &Self::State, _: &Pod, nodes: &Nodes) -> Result<Verdicts> {
        nodes.field("spec.taints").judge(|taints| {
            let repels = Taint::list(taints)?
                .iter()
                .any(|taint| taint.repels(tolerations));
            Ok(repels
                .then(|| Rejection::unresolvable("node(s) had untolerated taint(s)"))
                .into())
        })
    }
}

impl BatchScore for TaintToleration {
    type State = Vec<Toleration>;

    fn pre_score(&self, pod: &Pod) -> Result<Option<Self::State>> {
        pod.get("spec.tolerations").map(Some)
    }

    fn score_batch(&self, tolerations: &Self::State, _: &Pod, nodes: &Nodes) -> Result<Vec<f64>> {
        let discourages = |taint: &&Taint| {
            taint.effect == Effect::PreferNoSchedule && !taint.is_tolerated(tolerations)
        };
        nodes
            .field("spec.taints")
            .map(|taints| Ok(Taint::list(taints)?.iter().filter(discourages).count() as f64))
    }
}

impl Normalize for TaintToleration {
    fn normalize(&self, scores: &mut [f64]) {
        normalize::share_of_highest(scores);
        normalize::reverse(scores);
    }
}

#[cfg(test)]
mod tests {
    use berth_sdk::testing::{Cluster, json};

    use super::TaintToleration;

    #[test]
    fn a_toleration_must_match_key_value_and_effect() {
        let node =
            json!({"spec": {"taints": [{"key": "k", "value": "v", "effect": "NoSchedule"}]}});
        let mut cluster = Cluster::new().node("a", node);
        for (toleration, passes) in [
            (json!({"key": "k", "value": "v"}), true),
            (
                json!({"key": "k", "operator": "Exists", "effect": ""}),
                true,
            ),
            (json!({"operator": "Exists"}), true),
            (json!({"key": "k"}), false),
            (json!({"key": "j", "operator": "Exists"}), false),
            (
                json!({"key": "k", "value": "v", "effect": "NoExecute"}),
                false,
            ),
        ] {
            let pod = json!({"spec": {"tolerations": [toleration]}});
            assert_eq!(
                cluster.filter(&TaintToleration {}, pod) == ["pass"],
                passes,
                "{toleration}"
            );
        }
    }

    #[test]
    fn soft_taints_count_against_a_node_without_rejecting_it() {
        let taints = ["a", "b", "c"].map(|key| json!({"key": key, "effect": "PreferNoSchedule"}));
        let mut cluster = Cluster::new()
            .node("a", json!({"spec": {"taints": taints}}))
            .node("b", json!({}));
        let pod = json!({"spec": {"tolerations": [{"key": "a"}]}});
        assert_eq!(
            cluster.filter(&TaintToleration {}, pod.clone()),
            ["pass", "pass"]
        );
        assert_eq!(cluster.score(&TaintToleration {}, pod), [2.0, 0.0]);
    }
}
