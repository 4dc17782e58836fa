//! Keeps two pods from using one host port.

use berth_sdk::{BatchFilter, Nodes, Plugin, Pod, PreFilter, Result, Verdict, Verdicts};
use serde::Deserialize;

const EVERY_ADDRESS: &str = "0.0.0.0";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct NodePorts {}

#[derive(Deserialize)]
struct Port {
    ip: String,
    protocol: String,
    port: i32,
}

berth_sdk::export!(NodePorts: BatchFilter);

impl Plugin for NodePorts {
    const READS: &[&str] = &["pod:hostPorts", "node:pods@freed"];
}

impl BatchFilter for NodePorts {
    type State = Vec<Port>;

    fn pre_filter(&self, pod: &Pod) -> Result<PreFilter<Vec<Port>>> {
        let wanted: Vec<Port> = pod.get("hostPorts")?;
        Ok(if wanted.is_empty() {
            PreFilter::Skip
        } else {
            PreFilter::Proceed(wanted)
        })
    }

    fn filter_batch(&self, wanted: &Vec<Port>, _: &Pod, nodes: &Nodes) -> Result<Verdicts> {
        nodes.field("pods:hostPorts").judge(|rows| {
            let rows: Vec<(Vec<Port>,)> = serde_json::from_str(rows.unwrap_or("[]"))?;
            let mut used = rows.iter().flat_map(|(ports,)| ports);
            let is_free = !used.any(|used| wanted.iter().any(|wanted| wanted.clashes_with(used)));
            Ok(Verdict::require(
                is_free,
                "node(s) didn't have free ports for the requested pod ports",
            ))
        })
    }
}

impl Port {
    fn clashes_with(&self, other: &Self) -> bool {
        (self.port, &self.protocol) == (other.port, &other.protocol)
            && (self.ip == other.ip || self.ip == EVERY_ADDRESS || other.ip == EVERY_ADDRESS)
    }
}

#[cfg(test)]
mod tests {
    use berth_sdk::testing::{Cluster, json};

    use super::NodePorts;

    #[test]
    fn ports_clash_on_number_protocol_and_overlapping_addresses() {
        let pod = |port| json!({"spec": {"containers": [{"ports": [port]}]}});
        let mut cluster = Cluster::new()
            .node("a", json!({}))
            .pod_on("a", pod(json!({"hostPort": 80, "hostIP": "10.0.0.1"})));
        for (port, passes) in [
            (json!({"hostPort": 80}), false),
            (json!({"hostPort": 80, "hostIP": "10.0.0.1"}), false),
            (json!({"hostPort": 80, "hostIP": "10.0.0.2"}), true),
            (json!({"hostPort": 80, "hostIP": "::"}), true),
            (json!({"hostPort": 80, "protocol": "UDP"}), true),
            (json!({"hostPort": 81}), true),
        ] {
            assert_eq!(
                cluster.filter(&NodePorts {}, pod(port.clone())) == ["pass"],
                passes,
                "{port}"
            );
        }
    }
}
