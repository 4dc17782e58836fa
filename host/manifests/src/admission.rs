//! What the API server does to a new pod that bears on its placement.

use std::collections::HashMap;

use berth_cluster::Pod;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::Error;
use crate::inventory::{Inventory, Item, append, set, set_default, slot};

/// A pod whose text has none of these is left as it is, unless the cluster has defaults for all pods.
const TRIGGERS: [&str; 5] = [
    "\"limits\"",
    "hostNetwork",
    "priorityClassName",
    "runtimeClassName",
    "atchLabelKeys",
];
const SYSTEM_CLASSES: [(&str, i32); 2] = [
    ("system-cluster-critical", 2_000_000_000),
    ("system-node-critical", 2_000_001_000),
];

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
        let system = SYSTEM_CLASSES.map(|(name, value)| {
            (
                name.to_owned(),
                PriorityClass {
                    value,
                    ..Default::default()
                },
            )
        });
        let mut admission = Self {
            priority_classes: system.into(),
            ..Self::default()
        };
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
        let class = match spec["priorityClassName"]
            .as_str()
            .filter(|name| !name.is_empty())
        {
            None => self.default_priority.as_ref(),
            Some(name) => self.priority_classes.get(name).or_else(|| {
                tracing::warn!(
                    "{}",
                    item.error(format!(
                        "the input has no PriorityClass {name}, so its priority is 0"
                    ))
                );
                None
            }),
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
        append(
            spec,
            &["tolerations"],
            class["scheduling"]["tolerations"]
                .as_array()
                .cloned()
                .unwrap_or_default(),
        );
    }
}

/// Does to a new pod what every API server does, whatever else its cluster holds.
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

/// A limit with no request implies the request, and with the host's network each port is a host port.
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
            pod_limits
                .retain(|resource, _| container["resources"]["requests"].get(resource).is_none());
            for port in items(container, "ports")
                .filter(|port| uses_host_network && port["hostPort"].as_u64().unwrap_or(0) == 0)
            {
                let number = port["containerPort"].clone();
                set(port, &["hostPort"], number);
            }
        }
    }
    for (resource, amount) in pod_limits {
        set_default(spec, &["resources", "requests", &resource], amount);
    }
}

/// Turns an affinity term's `matchLabelKeys` and `mismatchLabelKeys` into requirements of its selector.
fn merge_label_keys(spec: &mut Value, labels: &Value) {
    let merge = |term: &mut Value| {
        for (list, operator) in [("matchLabelKeys", "In"), ("mismatchLabelKeys", "NotIn")] {
            let keys = term[list]
                .as_array()
                .into_iter()
                .flatten()
                .filter(|_| term.get("labelSelector").is_some());
            let requirement = |key: &Value| {
                Some(
                    json!({"key": key, "operator": operator, "values": [labels.get(key.as_str()?)?]}),
                )
            };
            let requirements = keys.filter_map(requirement).collect();
            append(term, &["labelSelector", "matchExpressions"], requirements);
        }
    };
    for kind in ["/affinity/podAffinity", "/affinity/podAntiAffinity"] {
        let Some(rules) = spec.pointer_mut(kind) else {
            continue;
        };
        items(rules, "requiredDuringSchedulingIgnoredDuringExecution").for_each(merge);
        let preferred = items(rules, "preferredDuringSchedulingIgnoredDuringExecution");
        preferred
            .filter_map(|weighted| slot(weighted, &["podAffinityTerm"]))
            .for_each(merge);
    }
}
