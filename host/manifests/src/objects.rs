//! The defaults that a cluster gives to nodes and other objects. Those for pods are in `admission`.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use berth_cluster::{Kind, Node, Object};
use serde_json::{Value, json};

use crate::error::Error;
use crate::inventory::{Inventory, Item};
use crate::json::set_default;

/// The kinds that this crate or a stock plugin reads, each with whether it is namespaced.
pub const KNOWN_KINDS: [(&str, bool); 36] = [
    ("scheduling.k8s.io/v1alpha2/PodGroup", true),
    ("scheduling.k8s.io/v1beta1/PodGroup", true),
    ("scheduling.volcano.sh/v1beta1/PodGroup", true),
    ("scheduling.x-k8s.io/v1alpha1/ElasticQuota", true),
    ("scheduling.x-k8s.io/v1alpha1/PodGroup", true),
    ("v1/Pod", true),
    ("v1/Node", false),
    ("v1/Namespace", false),
    ("v1/ConfigMap", true),
    ("v1/LimitRange", true),
    ("v1/PersistentVolume", false),
    ("v1/PersistentVolumeClaim", true),
    ("v1/ReplicationController", true),
    ("v1/ResourceQuota", true),
    ("v1/Service", true),
    ("apps/v1/DaemonSet", true),
    ("apps/v1/Deployment", true),
    ("apps/v1/ReplicaSet", true),
    ("apps/v1/StatefulSet", true),
    ("autoscaling/v1/HorizontalPodAutoscaler", true),
    ("autoscaling/v2/HorizontalPodAutoscaler", true),
    ("batch/v1/CronJob", true),
    ("batch/v1/Job", true),
    ("node.k8s.io/v1/RuntimeClass", false),
    ("policy/v1/PodDisruptionBudget", true),
    (Kind::DEVICE_CLASS, false),
    (Kind::DEVICE_TAINT_RULE, false),
    (Kind::RESOURCE_CLAIM, true),
    (Kind::RESOURCE_CLAIM_TEMPLATE, true),
    (Kind::RESOURCE_SLICE, false),
    ("scheduling.k8s.io/v1/PriorityClass", false),
    ("storage.k8s.io/v1/CSIDriver", false),
    ("storage.k8s.io/v1/CSINode", false),
    ("storage.k8s.io/v1/CSIStorageCapacity", true),
    ("storage.k8s.io/v1/StorageClass", false),
    ("storage.k8s.io/v1/VolumeAttachment", false),
];

const DEFAULT_CLASS_KEYS: [&str; 2] = [
    "storageclass.kubernetes.io/is-default-class",
    "storageclass.beta.kubernetes.io/is-default-class",
];

/// What a kubelet reports unless told otherwise.
const DEFAULT_POD_SLOTS: &str = "110";

/// A value that is not a string, in a map such as `metadata.annotations`.
#[derive(Debug, thiserror::Error)]
#[error("{path}: expected a string, and found {found}; put it in quotes")]
struct NotAString {
    path: String,
    found: Value,
}

/// Decodes a node. What is allocatable defaults to its capacity, as it does with a kubelet.
pub fn node(item: &Item) -> Result<Node, Error> {
    let node = Node::parse(&item.json).map_err(|error| item.error(error))?;
    if node.allocatable.get("pods") > 0 {
        return Ok(node);
    }
    let mut value = item.value()?;
    let capacity = value["status"]["capacity"].clone();
    let slots = capacity
        .get("pods")
        .cloned()
        .unwrap_or_else(|| DEFAULT_POD_SLOTS.into());
    set_default(&mut value, &["status", "allocatable"], capacity);
    set_default(&mut value, &["status", "allocatable", "pods"], slots);
    Node::parse(&value.to_string()).map_err(|error| item.error(error))
}

/// Adds each namespace that has pods but no object, since namespace selectors need one.
pub fn add_namespaces(inventory: &mut Inventory, names: BTreeSet<&str>) {
    for name in names {
        let json = json!({"metadata": {"name": name}}).to_string();
        inventory.add_if_absent(Item {
            kind: "v1/Namespace".into(),
            name: name.into(),
            json,
            ..Item::default()
        });
    }
}

/// Decodes an object, with its defaults. `default_class` is for a claim that names no class.
pub fn decode(item: &Item, default_class: Option<&str>) -> Result<Object, Error> {
    let mut value = item.value()?;
    match &*item.kind {
        "v1/Namespace" => set_default(
            &mut value,
            &["metadata", "labels", "kubernetes.io/metadata.name"],
            &*item.name,
        ),
        "v1/PersistentVolume" => set_default(&mut value, &["status", "phase"], "Available"),
        // A claim that comes from a cluster has been given any default class already.
        "v1/PersistentVolumeClaim" if value["metadata"]["resourceVersion"].is_null() => {
            set_default(&mut value, &["spec", "storageClassName"], default_class);
        }
        _ => {}
    }
    check_text_maps(&value, &item.kind).map_err(|cause| item.error(cause))?;
    Object::parse(&value.to_string()).map_err(|error| item.error(error))
}

/// Finds unquoted numbers and booleans in maps of strings. They are a common slip in YAML, and
/// would otherwise make a plugin fail far from the cause.
fn check_text_maps(value: &Value, kind: &str) -> Result<(), NotAString> {
    if !KNOWN_KINDS.iter().any(|(known, _)| *known == kind) {
        return Ok(());
    }
    let own = match kind {
        "v1/Service" | "v1/ReplicationController" => "/spec/selector",
        "v1/ConfigMap" => "/data",
        _ => "/spec/selector/matchLabels",
    };
    for pointer in ["/metadata/annotations", own] {
        let Some(Value::Object(map)) = value.pointer(pointer) else {
            continue;
        };
        if let Some((key, found)) = map.iter().find(|(_, value)| !value.is_string()) {
            return Err(NotAString {
                path: format!("{}.{key}", pointer[1..].replace('/', ".")),
                found: found.clone(),
            });
        }
    }
    Ok(())
}

/// Of several, the newest counts, and then the first by name. One that is yet to be created is the newest.
pub fn default_storage_class(inventory: &Inventory) -> Result<Option<String>, Error> {
    let mut defaults = Vec::new();
    for class in inventory.all("storage.k8s.io/v1/StorageClass") {
        let metadata = &class.value()?["metadata"];
        if DEFAULT_CLASS_KEYS
            .iter()
            .any(|key| metadata["annotations"][key] == "true")
        {
            // The API server writes times in UTC, so they sort as text.
            let created = metadata["creationTimestamp"].as_str().map(String::from);
            defaults.push((created.is_none(), created, Reverse(&*class.name)));
        }
    }
    Ok(defaults
        .into_iter()
        .max()
        .map(|(_, _, Reverse(name))| name.into()))
}
