//! Clusters whose objects are as large and as varied as those of a real one.

use serde_json::{Value, json};

use super::storage::{attached_disk, claiming_pod, cloud_class, csi_node};
use super::{Case, PODS_A_NODE, budgets, node_name, nodes};
use crate::objects::{Extend, HOSTNAME, ZONE, object, pod, pod_rule, spread};

/// Three Services for each node, all in one namespace.
pub const SERVICES: Case = Case {
    name: "services",
    nodes: 2000,
    cluster: |count| Box::new(nodes(count, 32).chain(services(3 * count))),
    arrival: |number| vec![member(&format!("new-{number}"), number)],
};

/// Pods of about 6 KB each.
pub const REALISTIC: Case = Case {
    name: "realistic",
    nodes: 1000,
    cluster: |count| Box::new(nodes(count, 32).chain(large_pods(count, PODS_A_NODE))),
    arrival: SERVICES.arrival,
};

/// The most that Kubernetes supports: 150,000 pods, a tenth of them with a disk. Each application
/// has a Service and a budget.
pub const CEILING: Case = Case {
    name: "ceiling",
    nodes: 5000,
    cluster: |count| {
        let disks = |node| {
            let disk = move |slot| {
                let [volume, claim, attachment, pod] = attached_disk(node, slot);
                [volume, claim, attachment, enlarged(pod, node)]
            };
            (0..3).flat_map(disk).chain([csi_node(node, 25)])
        };
        let objects = services(count)
            .chain(budgets(count, 1))
            .chain([cloud_class()]);
        let pods = large_pods(count, PODS_A_NODE - 3).chain((0..count).flat_map(disks));
        Box::new(
            nodes(count, 32)
                .enumerate()
                .map(with_images)
                .chain(objects)
                .chain(pods),
        )
    },
    arrival: |number| {
        let app = number % 500;
        let label = format!("app-{app}");
        let rule = match number % 10 {
            0 => return claiming_pod(number),
            1 | 2 => spread(&label, ZONE),
            3 | 4 => pod_rule("podAntiAffinity", &label, HOSTNAME),
            _ => json!({}),
        };
        vec![enlarged(member(&format!("new-{number}"), app), app).spec(rule)]
    },
};

fn services(count: usize) -> impl Iterator<Item = Value> {
    (0..count).map(|number| {
        let app = format!("app-{number}");
        let spec = json!({"selector": {"app": app}, "ports": [{"port": 80}], "clusterIP": "None"});
        object(
            "v1/Service",
            &app,
            json!({"metadata": {"namespace": "default"}, "spec": spec}),
        )
    })
}

/// As in a StatefulSet, no two have the same labels.
fn member(name: &str, app: usize) -> Value {
    pod(name, "100m")
        .label("app", &format!("app-{app}"))
        .label("statefulset.kubernetes.io/pod-name", name)
}

fn large_pods(nodes: usize, each: usize) -> impl Iterator<Item = Value> {
    (0..nodes * each).map(move |number| {
        let app = number % nodes;
        enlarged(member(&format!("running-{number}"), app), app).on(&node_name(number / each))
    })
}

fn image(number: usize) -> String {
    format!("images.example.com/shop/service-{}:2.4.1", number % 2000)
}

fn enlarged(pod: Value, app: usize) -> Value {
    let setting =
        |number| json!({"name": format!("SHOP_SERVICE_OPTION_{number}"), "value": "x".repeat(48)});
    let probe = json!({"httpGet": {"path": "/ready", "port": 8080}, "timeoutSeconds": 3});
    let container = json!({
        "image": image(app),
        "env": Vec::from_iter((0..50).map(setting)),
        "livenessProbe": probe,
        "readinessProbe": probe,
    });
    pod.spec(json!({"containers": [container]}))
        .annotation("example.com/revision", &"f".repeat(640))
}

fn with_images((number, node): (usize, Value)) -> Value {
    let first = 37 * number;
    let held = |number| json!({"names": [image(number)], "sizeBytes": 200 << 20});
    node.with(json!({"status": {"images": Vec::from_iter((first..first + 50).map(held))}}))
}
