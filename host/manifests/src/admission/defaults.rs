//! The defaults that the API server gives a new pod, and that depend on no other object.

use serde_json::{Value, json};

use crate::json::{append, containers, items, items_mut, members, set, set_default, slot};

/// The taints of a node that is down.
pub const LOST_NODE_TAINTS: [&str; 2] = [
    "node.kubernetes.io/not-ready",
    "node.kubernetes.io/unreachable",
];

/// Gives a new pod all of them, such as requests from limits.
pub fn apply_defaults(pod: &mut Value) {
    let labels = pod["metadata"]["labels"].clone();
    if let Some(spec) = pod.get_mut("spec").filter(|spec| spec.is_object()) {
        default_containers(spec);
        default_pod_requests(spec);
        merge_label_keys(spec, &labels);
    }
}

/// Fills in missing requests from limits, and host ports for a pod on the host's network.
pub fn default_containers(spec: &mut Value) {
    let uses_host_network = spec["hostNetwork"] == true;
    for list in ["initContainers", "containers"] {
        for container in items_mut(spec, list) {
            for (resource, amount) in members(&container["resources"]["limits"].clone()) {
                set_default(
                    container,
                    &["resources", "requests", resource],
                    amount.clone(),
                );
            }
            if uses_host_network {
                default_host_ports(container);
            }
        }
    }
}

/// A pod-level limit implies a request only if no container requests that resource.
pub fn default_pod_requests(spec: &mut Value) {
    for (resource, amount) in members(&spec["resources"]["limits"].clone()) {
        if containers(spec).all(|it| it["resources"]["requests"][resource].is_null()) {
            set_default(spec, &["resources", "requests", resource], amount.clone());
        }
    }
}

/// What the admission plugin DefaultTolerationSeconds adds, unless the pod has its own.
pub fn tolerate_lost_nodes(spec: &mut Value) {
    for key in LOST_NODE_TAINTS {
        let covers =
            |value: &Value, wanted: &str| value.is_null() || value == "" || value == wanted;
        let is_for_key = |it: &Value| covers(&it["key"], key) && covers(&it["effect"], "NoExecute");
        if !items(&spec["tolerations"]).iter().any(is_for_key) {
            let toleration = json!({"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300});
            append(spec, &["tolerations"], vec![toleration]);
        }
    }
}

fn default_host_ports(container: &mut Value) {
    for port in items_mut(container, "ports") {
        if port["hostPort"].as_u64().unwrap_or(0) == 0 {
            let number = port["containerPort"].clone();
            set(port, &["hostPort"], number);
        }
    }
}

/// Turns each term's and constraint's `matchLabelKeys` and `mismatchLabelKeys` into part of its selector.
pub fn merge_label_keys(spec: &mut Value, labels: &Value) {
    for constraint in items_mut(spec, "topologySpreadConstraints") {
        merge_into_term(constraint, labels);
    }
    for kind in ["/affinity/podAffinity", "/affinity/podAntiAffinity"] {
        let Some(rules) = spec.pointer_mut(kind) else {
            continue;
        };
        for term in items_mut(rules, "requiredDuringSchedulingIgnoredDuringExecution") {
            merge_into_term(term, labels);
        }
        for weighted in items_mut(rules, "preferredDuringSchedulingIgnoredDuringExecution") {
            if let Some(term) = slot(weighted, &["podAffinityTerm"]) {
                merge_into_term(term, labels);
            }
        }
    }
}

fn merge_into_term(term: &mut Value, labels: &Value) {
    if term.get("labelSelector").is_none() {
        return;
    }
    for (list, operator) in [("matchLabelKeys", "In"), ("mismatchLabelKeys", "NotIn")] {
        let mut requirements = Vec::new();
        for key in term[list].as_array().into_iter().flatten() {
            if let Some(value) = key.as_str().and_then(|key| labels.get(key)) {
                requirements.push(json!({"key": key, "operator": operator, "values": [value]}));
            }
        }
        // A pod that is made from another has them already.
        requirements.retain(|it| !items(&term["labelSelector"]["matchExpressions"]).contains(it));
        append(term, &["labelSelector", "matchExpressions"], requirements);
    }
}
