//! The API server's defaulting and admission of a new pod, as far as they bear on its placement.

use std::collections::HashMap;

use berth_cluster::Pod;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::error::Error;
use crate::inventory::{Inventory, Item};
use crate::json::{append, set, set_default, slot};

/// Admission changes a pod only if its JSON has one of these, or if the cluster has defaults for
/// all pods. Any other pod is spared a slow trip through a `Value`.
const TRIGGERS: [&str; 5] = [
    "\"limits\"",
    "hostNetwork",
    "priorityClassName",
    "runtimeClassName",
    "atchLabelKeys", // Both matchLabelKeys and mismatchLabelKeys.
];
const SYSTEM_CLASSES: [(&str, i32); 2] = [
    ("system-cluster-critical", 2_000_000_000),
    ("system-node-critical", 2_000_001_000),
];

/// The input's PriorityClasses, RuntimeClasses and LimitRanges.
#[derive(Default)]
pub struct Admission {
    priority_classes: HashMap<String, PriorityClass>,
    default_priority: Option<PriorityClass>,
    runtime_classes: HashMap<String, Value>,
    /// By namespace.
    container_defaults: HashMap<String, Vec<Limit>>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PriorityClass {
    value: i32,
    global_default: bool,
    preemption_policy: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct LimitRange {
    spec: HashMap<String, Vec<Limit>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Limit {
    r#type: String,
    default_request: Map<String, Value>,
    default: Map<String, Value>,
    max: Map<String, Value>,
    min: Map<String, Value>,
}

impl Admission {
    pub fn new(inventory: &Inventory) -> Result<Self, Error> {
        let mut admission = Self::default();
        for (name, value) in SYSTEM_CLASSES {
            let class = PriorityClass {
                value,
                ..PriorityClass::default()
            };
            admission.priority_classes.insert(name.to_owned(), class);
        }
        for item in inventory.all("scheduling.k8s.io/v1/PriorityClass") {
            admission
                .priority_classes
                .insert(item.name.clone(), item.decode()?);
        }
        let defaults = admission
            .priority_classes
            .values()
            .filter(|class| class.global_default);
        admission.default_priority = defaults.min_by_key(|class| class.value).cloned();
        for item in inventory.all("node.k8s.io/v1/RuntimeClass") {
            admission
                .runtime_classes
                .insert(item.name.clone(), item.value()?);
        }
        for item in inventory.all("v1/LimitRange") {
            let limits = item.decode::<LimitRange>()?.spec.into_values().flatten();
            let defaults = admission
                .container_defaults
                .entry(item.namespace.clone())
                .or_default();
            defaults.extend(limits.filter(|limit| limit.r#type == "Container"));
        }
        Ok(admission)
    }

    /// The pod as the API server would store it.
    pub fn admit(&self, item: &Item) -> Result<Pod, Error> {
        let parse = |json: &str| Pod::parse(json).map_err(|error| item.error(error));
        let limits = self
            .container_defaults
            .get(&item.namespace)
            .map_or(&[][..], Vec::as_slice);
        let is_plain = self.default_priority.is_none()
            && limits.is_empty()
            && !TRIGGERS.iter().any(|it| item.json.contains(it));
        if is_plain {
            return parse(&item.json);
        }
        let mut pod = item.value()?;
        // A pod that comes from a cluster has been through admission already.
        let was_stored = pod["metadata"].get("resourceVersion").is_some();
        let labels = pod["metadata"]["labels"].clone();
        if let Some(spec) = pod.get_mut("spec").filter(|spec| spec.is_object()) {
            default_resources(spec, if was_stored { &[] } else { limits });
            self.set_priority(spec, item);
            if !was_stored {
                self.apply_runtime_class(spec);
                merge_label_keys(spec, &labels);
            }
        }
        parse(&pod.to_string())
    }

    fn set_priority(&self, spec: &mut Value, item: &Item) {
        if spec.get("priority").is_some() {
            return;
        }
        let class = match spec["priorityClassName"].as_str() {
            None | Some("") => self.default_priority.as_ref(),
            Some(name) => {
                let class = self.priority_classes.get(name);
                if class.is_none() {
                    item.warn(format!(
                        "the input has no PriorityClass {name}, so its priority is 0"
                    ));
                }
                class
            }
        };
        if let Some(class) = class {
            set(spec, &["priority"], class.value);
            set_default(spec, &["preemptionPolicy"], class.preemption_policy.clone());
        }
    }

    fn apply_runtime_class(&self, spec: &mut Value) {
        let Some(class) = spec["runtimeClassName"]
            .as_str()
            .and_then(|name| self.runtime_classes.get(name))
        else {
            return;
        };
        set_default(spec, &["overhead"], class["overhead"]["podFixed"].clone());
        for (key, value) in members(&class["scheduling"]["nodeSelector"]) {
            set_default(spec, &["nodeSelector", &key], value);
        }
        if let Some(tolerations) = class["scheduling"]["tolerations"].as_array() {
            append(spec, &["tolerations"], tolerations.clone());
        }
    }
}

/// Gives a new pod the defaults that depend on no other object, such as requests from limits.
pub fn apply_defaults(pod: &mut Value) {
    let labels = pod["metadata"]["labels"].clone();
    if let Some(spec) = pod.get_mut("spec").filter(|spec| spec.is_object()) {
        default_resources(spec, &[]);
        merge_label_keys(spec, &labels);
    }
}

fn members(map: &Value) -> Map<String, Value> {
    map.as_object().cloned().unwrap_or_default()
}

fn items<'a>(parent: &'a mut Value, key: &str) -> impl Iterator<Item = &'a mut Value> + use<'a> {
    parent
        .get_mut(key)
        .and_then(Value::as_array_mut)
        .into_iter()
        .flatten()
}

/// Fills in missing requests from limits, and host ports for a pod on the host's network.
fn default_resources(spec: &mut Value, namespace_limits: &[Limit]) {
    let uses_host_network = spec["hostNetwork"] == true;
    let mut pod_limits = members(&spec["resources"]["limits"]);
    for list in ["initContainers", "containers"] {
        for container in items(spec, list) {
            let own = members(&container["resources"]["limits"]);
            let implied = namespace_limits
                .iter()
                .flat_map(|it| [&it.default_request, &it.default, &it.max, &it.min]);
            for (resource, amount) in [&own].into_iter().chain(implied).flatten() {
                set_default(
                    container,
                    &["resources", "requests", resource],
                    amount.clone(),
                );
            }
            // A pod-level limit implies a request only if no container requests that resource.
            let requests = &container["resources"]["requests"];
            pod_limits.retain(|resource, _| requests.get(resource).is_none());
            if uses_host_network {
                default_host_ports(container);
            }
        }
    }
    for (resource, amount) in pod_limits {
        set_default(spec, &["resources", "requests", &resource], amount);
    }
}

fn default_host_ports(container: &mut Value) {
    for port in items(container, "ports") {
        if port["hostPort"].as_u64().unwrap_or(0) == 0 {
            let number = port["containerPort"].clone();
            set(port, &["hostPort"], number);
        }
    }
}

/// Turns each affinity term's `matchLabelKeys` and `mismatchLabelKeys` into part of its selector.
fn merge_label_keys(spec: &mut Value, labels: &Value) {
    for kind in ["/affinity/podAffinity", "/affinity/podAntiAffinity"] {
        let Some(rules) = spec.pointer_mut(kind) else {
            continue;
        };
        for term in items(rules, "requiredDuringSchedulingIgnoredDuringExecution") {
            merge_into_term(term, labels);
        }
        for weighted in items(rules, "preferredDuringSchedulingIgnoredDuringExecution") {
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
        append(term, &["labelSelector", "matchExpressions"], requirements);
    }
}
