//! The fields that Kubernetes has gained since 1.34, added to objects that were generated without them.

use serde_json::{Value, json};

use super::{Generator, IMAGES};
use crate::objects::{Extend, PREFERRED, REQUIRED};

const RESTART_ALL: &str = "RestartAllContainersOnContainerExits";

impl Generator {
    /// Adds what an API server of version 1.`minor` keeps, if it lets tolerations compare.
    pub fn with_newer_fields(&mut self, minor: u16, object: Value) -> Value {
        match object["kind"].as_str().unwrap() {
            "Node" => self.newer_node(minor, object),
            "Pod" => self.newer_pod(minor, object),
            "CSIDriver" if minor >= 37 => {
                object.spec(json!({"preventPodSchedulingIfMissing": self.chance(50)}))
            }
            _ => object,
        }
    }

    fn newer_node(&mut self, minor: u16, mut node: Value) -> Value {
        if minor >= 35 && self.chance(20) {
            let taint = json!({"key": "sla", "value": self.pick(&["800", "950", "0950", "high"]),
                "effect": self.pick(&["NoSchedule", "PreferNoSchedule"])});
            push(&mut node["spec"]["taints"], taint);
        }
        if minor >= 36 && self.chance(60) {
            node["status"]["declaredFeatures"] = json!([RESTART_ALL]);
        }
        node
    }

    fn newer_pod(&mut self, minor: u16, mut pod: Value) -> Value {
        if minor >= 35 && self.chance(40) {
            let toleration = json!({"key": "sla", "operator": self.pick(&["Gt", "Lt"]), "value": self.pick(&["800", "900"])});
            push(&mut pod["spec"]["tolerations"], toleration);
        }
        // 1.34 takes in the namespaces that such a selector excludes.
        if minor >= 35 && self.chance(30) {
            exclude_a_namespace(&mut pod);
        }
        if minor >= 35 && self.chance(20) {
            let image = json!({"reference": self.pick(&IMAGES).0});
            push(
                &mut pod["spec"]["volumes"],
                json!({"name": "model", "image": image}),
            );
        }
        if minor >= 36 && self.chance(12) {
            let rule = json!({"action": self.pick(&["RestartAllContainers", "RestartAllContainers", "Restart"]),
                "exitCodes": {"operator": "In", "values": [42]}});
            let container = json!({"restartPolicy": "Never", "restartPolicyRules": [rule]});
            pod = pod.spec(json!({"containers": [container]}));
        }
        if pod["status"]["phase"] == "Running" && self.chance(30) {
            let status = self.resize_status(minor, &pod);
            pod = pod.with(json!({"status": status}));
        }
        pod
    }

    /// What the kubelet reports while the pod's size differs from its spec.
    fn resize_status(&mut self, minor: u16, pod: &Value) -> Value {
        let mut amounts = || json!({"cpu": self.pick(&["100m", "1", "2"]), "memory": self.pick(&["64Mi", "1Gi", "3Gi"])});
        let sizes = json!({"allocatedResources": amounts(), "resources": {"requests": amounts()}});
        let pending = |it: &mut Self| json!([{"type": "PodResizePending", "status": "True", "reason": it.pick(&["Infeasible", "Deferred"])}]);
        let status = json!({}).with(json!({"conditions": self.maybe(40, pending)}));
        if minor >= 36 && pod["spec"].get("resources").is_some() {
            return status.with(sizes);
        }
        let container = json!({"name": "main", "image": "app", "imageID": "", "ready": true, "restartCount": 0});
        status.with(json!({"containerStatuses": [container.with(sizes)]}))
    }
}

fn exclude_a_namespace(pod: &mut Value) {
    let selector =
        json!({"matchExpressions": [{"key": "team", "operator": "NotIn", "values": ["shop"]}]});
    for kind in ["podAffinity", "podAntiAffinity"] {
        for term in [
            format!("{REQUIRED}/0"),
            format!("{PREFERRED}/0/podAffinityTerm"),
        ] {
            if let Some(term) = pod.pointer_mut(&format!("/spec/affinity/{kind}/{term}")) {
                term["namespaceSelector"] = selector.clone();
            }
        }
    }
}

pub(super) fn push(list: &mut Value, item: Value) {
    match list {
        Value::Array(items) => items.push(item),
        absent => *absent = json!([item]),
    }
}
