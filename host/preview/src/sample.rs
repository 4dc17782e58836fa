use berth_cluster::{DecodeError, Node, Pod};
use serde_json::json;

const PENDING: u32 = 6;

/// Nodes of a few kinds, each with a pod, and some pending pods.
pub fn sample_cluster(size: u32) -> Result<(Vec<Node>, Vec<Pod>), DecodeError> {
    let node = |number: u32| {
        let (name, cpus) = (format!("node-{number}"), 4 << (number % 3));
        let labels = json!({
            "kubernetes.io/hostname": name,
            "topology.kubernetes.io/zone": format!("zone-{}", number % 5),
            "node.kubernetes.io/instance-type": format!("size-{cpus}"),
            "example.com/spot": number.is_multiple_of(4).to_string(),
        });
        let room = json!({"cpu": cpus, "memory": format!("{}Gi", 4 * cpus), "pods": 110});
        Node::parse(
            &json!({"metadata": {"name": name, "labels": labels}, "status": {"allocatable": room}})
                .to_string(),
        )
    };
    let pod = |number: u32| {
        let requests = json!({"cpu": format!("{}m", 250 << (number % 5)), "memory": "1Gi"});
        let spec = json!({
            "nodeName": (number < size).then(|| format!("node-{number}")),
            "containers": [{"name": "main", "image": "app:1", "resources": {"requests": requests, "limits": requests}}],
        });
        let metadata = json!({"name": format!("pod-{number}"), "labels": {"app": format!("app-{}", number % 7)}});
        Pod::parse(&json!({"metadata": metadata, "spec": spec}).to_string())
    };
    Ok((
        (0..size).map(node).collect::<Result<_, _>>()?,
        (0..size + PENDING).map(pod).collect::<Result<_, _>>()?,
    ))
}
