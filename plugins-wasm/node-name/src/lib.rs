//! Keeps a pod that names a node on that node.

use berth_sdk::{BatchFilter, Nodes, Plugin, Pod, PreFilter, Rejection, Result, Verdicts};

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct NodeName {}

berth_sdk::export!(NodeName: BatchFilter);

impl Plugin for NodeName {
    const READS: &[&str] = &["pod:spec.nodeName", "node:metadata.name"];
}

impl BatchFilter for NodeName {
    type State = String;

    fn pre_filter(&self, pod: &Pod) -> Result<PreFilter<String>> {
        Ok(match pod.field("spec.nodeName") {
            None | Some("") => PreFilter::Skip,
            Some(name) => PreFilter::Proceed(name.into()),
        })
    }

    fn filter_batch(&self, name: &String, _: &Pod, nodes: &Nodes) -> Result<Verdicts> {
        let mut verdicts = Verdicts::passing(nodes.len());
        let others = nodes
            .field("metadata.name")
            .is_any_of(&[name])
            .into_iter()
            .map(|named| !named);
        verdicts.reject(
            others,
            Rejection::unresolvable("node(s) didn't match the requested node name"),
        );
        Ok(verdicts)
    }
}

#[cfg(test)]
mod tests {
    use berth_sdk::testing::{Cluster, json};

    use super::NodeName;

    #[test]
    fn a_named_node_is_the_only_one_that_passes() {
        let mut cluster = Cluster::new().node("a", json!({})).node("b", json!({}));
        assert_eq!(cluster.filter(&NodeName {}, json!({})), ["pass", "pass"]);
        let verdicts = cluster.filter(&NodeName {}, json!({"spec": {"nodeName": "b"}}));
        assert_eq!(
            verdicts,
            ["node(s) didn't match the requested node name", "pass"]
        );
    }
}
