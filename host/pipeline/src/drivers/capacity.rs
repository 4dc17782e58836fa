//! An agent's own check that a node has room, which holds whatever its plugins say.

use std::collections::BTreeMap;
use std::sync::Arc;

use berth_cluster::{Cluster, IntegerColumn, Pod, Scope};

use crate::node_set::NodeSet;

/// Takes out the nodes that lack room for the pod, and returns how many lack it for each reason.
pub(super) fn keep_those_with_room(
    nodes: &mut NodeSet,
    cluster: &mut Cluster,
    pod: &Pod,
) -> BTreeMap<String, usize> {
    let mut shortages = BTreeMap::new();
    let batch = nodes.to_vec();
    for (resource, amount) in pod.requests.iter().chain([("pods", 1)]) {
        // Each resource costs two columns, and a pod may name any number.
        if nodes.is_empty() {
            break;
        }
        let allocatable = column(cluster, "allocatable", resource);
        let requested = column(cluster, "requested", resource);
        let mut short = 0;
        for node in &batch {
            let total = allocatable[*node as usize];
            // A node that states no limit on pods has none.
            let is_unlimited = resource == "pods" && total <= 0;
            if !is_unlimited && amount > total - requested[*node as usize] {
                nodes.remove(*node);
                short += 1;
            }
        }
        if short > 0 {
            let reason = match resource {
                "pods" => "Too many pods".into(),
                _ => format!("Insufficient {resource}"),
            };
            shortages.insert(reason, short);
        }
    }
    shortages
}

fn column(cluster: &mut Cluster, family: &str, resource: &str) -> Arc<[i64]> {
    let name = format!("{family}[{resource}]");
    match IntegerColumn::parse(&name) {
        Some(column) => cluster.integers(column, Scope::Cluster),
        None => vec![0; cluster.node_count()].into(),
    }
}
