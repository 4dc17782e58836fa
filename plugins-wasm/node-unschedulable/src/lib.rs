//! Keeps pods off cordoned nodes.

use berth_sdk::k8s::{Effect, Taint, Toleration};
use berth_sdk::{BatchFilter, Nodes, Plugin, Pod, PreFilter, Rejection, Result, Verdicts};

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct NodeUnschedulable {}

berth_sdk::export!(NodeUnschedulable: BatchFilter);

impl Plugin for NodeUnschedulable {
    const READS: &[&str] = &["pod:spec.tolerations", "node:spec.unschedulable"];
}

impl BatchFilter for NodeUnschedulable {
    type State = ();

    fn pre_filter(&self, pod: &Pod) -> Result<PreFilter<()>> {
        let cordon = Taint {
            key: "node.kubernetes.io/unschedulable".into(),
            value: String::new(),
            effect: Effect::NoSchedule,
        };
        let tolerations: Vec<Toleration> = pod.get("spec.tolerations")?;
        Ok(if cordon.is_tolerated(&tolerations) {
            PreFilter::Skip
        } else {
            PreFilter::Proceed(())
        })
    }

    fn filter_batch(&self, (): &(), _: &Pod, nodes: &Nodes) -> Result<Verdicts> {
        let mut verdicts = Verdicts::passing(nodes.len());
        let cordoned = nodes.field("spec.unschedulable").is_any_of(&["true"]);
        verdicts.reject(
            cordoned,
            Rejection::unresolvable("node(s) were unschedulable"),
        );
        Ok(verdicts)
    }
}

#[cfg(test)]
mod tests {
    use berth_sdk::testing::{Cluster, json};

    use super::NodeUnschedulable;

    #[test]
    fn only_a_toleration_gets_past_a_cordon() {
        let node = |cordoned: bool| json!({"spec": {"unschedulable": cordoned}});
        let mut cluster = Cluster::new().node("a", node(true)).node("b", node(false));
        assert_eq!(
            cluster.filter(&NodeUnschedulable {}, json!({})),
            ["node(s) were unschedulable", "pass"]
        );
        let tolerant = json!({"spec": {"tolerations": [{"operator": "Exists"}]}});
        assert_eq!(
            cluster.filter(&NodeUnschedulable {}, tolerant),
            ["pass", "pass"]
        );
    }
}
