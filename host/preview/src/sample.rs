//! The made-up cluster on which `berth plugin check` tries a module when it is given no manifests.

use berth_cluster::{DecodeError, Node, Pod};
use serde_json::json;

const PENDING_PODS: u32 = 6;

/// `size` nodes of a few kinds, each with a pod, and some pending pods.
pub fn sample_cluster(size: u32) -> Result<(Vec<Node>, Vec<Pod>), DecodeError> {
    let nodes = (0..size).map(node).collect::<Result<_, _>>()?;
    let pods = (0..size + PENDING_PODS).map(|number| pod(number, number < size));
    Ok((nodes, pods.collect::<Result<_, _>>()?))
}

fn node(number: u32) -> Result<Node, DecodeError> {
    let name = format!("node-{number}");
    let cpus = 4 << (number % 3);
    let labels = json!({
        "kubernetes.io/hostname": name,
        "topology.kubernetes.io/zone": format!("zone-{}", number % 5),
        "node.kubernetes.io/instance-type": format!("size-{cpus}"),
        "example.com/spot": number.is_multiple_of(4).to_string(),
    });
    let node = json!({
        "metadata": {"name": name, "labels": labels},
        "status": {"allocatable": {"cpu": cpus, "memory": format!("{}Gi", 4 * cpus), "pods": 110}},
    });
    Node::parse(&node.to_string())
}

fn pod(number: u32, is_bound: bool) -> Result<Pod, DecodeError> {
    let requests = json!({"cpu": format!("{}m", 250 << (number % 5)), "memory": "1Gi"});
    let resources = json!({"requests": requests, "limits": requests});
    let labels = json!({"app": format!("app-{}", number % 7)});
    let pod = json!({
        "metadata": {"name": format!("pod-{number}"), "labels": labels},
        "spec": {
            "nodeName": is_bound.then(|| format!("node-{number}")),
            "containers": [{"name": "main", "image": "app:1", "resources": resources}],
        },
    });
    Pod::parse(&pod.to_string())
}
