//! Short ways to write Kubernetes objects.

use serde_json::{Value, json};

pub const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
pub const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";
pub const HOSTNAME: &str = "kubernetes.io/hostname";
pub const ZONE: &str = "topology.kubernetes.io/zone";

/// The kind is written like `apps/v1/ReplicaSet`.
pub fn object(kind: &str, name: &str, rest: Value) -> Value {
    let (api_version, kind) = kind.rsplit_once('/').unwrap();
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}}).with(rest)
}

pub fn node(name: &str, cpus: u32) -> Value {
    let room = json!({"cpu": cpus.to_string(), "memory": "8G", "pods": "110"});
    object(
        "v1/Node",
        name,
        json!({"metadata": {"labels": {HOSTNAME: name}}, "status": {"capacity": room, "allocatable": room}}),
    )
}

/// A pending pod of the scheduler `berth`.
pub fn pod(name: &str, cpu: &str) -> Value {
    let container =
        json!({"name": "main", "image": "app", "resources": {"requests": {"cpu": cpu}}});
    object(
        "v1/Pod",
        name,
        json!({"metadata": {"namespace": "default"}, "spec": {"schedulerName": "berth", "containers": [container]}}),
    )
}

pub fn list(items: impl IntoIterator<Item = Value>) -> String {
    json!({"apiVersion": "v1", "kind": "List", "items": items.into_iter().collect::<Vec<_>>()})
        .to_string()
}

pub fn name_of(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap()
}

/// Written like `apps/v1/ReplicaSet`.
pub fn kind_of(object: &Value) -> String {
    format!(
        "{}/{}",
        object["apiVersion"].as_str().unwrap(),
        object["kind"].as_str().unwrap()
    )
}

pub fn condition<'a>(pod: &'a Value, r#type: &str) -> Option<&'a Value> {
    pod["status"]["conditions"]
        .as_array()?
        .iter()
        .find(|condition| condition["type"] == r#type)
}

/// A required term of `podAffinity` or `podAntiAffinity` on the label `app`, as a pod's spec.
pub fn pod_rule(kind: &str, app: &str, key: &str) -> Value {
    json!({"affinity": {kind: {REQUIRED: [{"topologyKey": key, "labelSelector": {"matchLabels": {"app": app}}}]}}})
}

/// A hard spread constraint on the label `app`, as a pod's spec.
pub fn spread(app: &str, key: &str) -> Value {
    json!({"topologySpreadConstraints": [{"maxSkew": 1, "topologyKey": key, "whenUnsatisfiable": "DoNotSchedule",
        "labelSelector": {"matchLabels": {"app": app}}}]})
}

/// Merges maps key by key and lists position by position.
pub fn merge(base: &mut Value, extra: Value) {
    match (base, extra) {
        (Value::Object(base), Value::Object(extra)) => {
            extra
                .into_iter()
                .filter(|(_, value)| !value.is_null())
                .for_each(|(key, value)| merge(base.entry(key).or_insert(Value::Null), value));
        }
        (Value::Array(base), Value::Array(extra)) => {
            base.resize(base.len().max(extra.len()), Value::Null);
            base.iter_mut()
                .zip(extra)
                .for_each(|(base, extra)| merge(base, extra));
        }
        (base, extra) => *base = extra,
    }
}

pub trait Extend: Sized {
    fn with(self, extra: Value) -> Self;

    fn spec(self, spec: Value) -> Self {
        self.with(json!({"spec": spec}))
    }

    fn label(self, key: &str, value: &str) -> Self {
        self.with(json!({"metadata": {"labels": {key: value}}}))
    }

    fn annotation(self, key: &str, value: &str) -> Self {
        self.with(json!({"metadata": {"annotations": {key: value}}}))
    }

    fn on(self, node: &str) -> Self {
        self.spec(json!({"nodeName": node}))
    }

    fn mounting(self, claim: &str) -> Self {
        self.spec(
            json!({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": claim}}]}),
        )
    }
}

impl Extend for Value {
    fn with(mut self, extra: Value) -> Self {
        merge(&mut self, extra);
        self
    }
}
