//! Warns of input that would make or block pods in a cluster, and does neither here.

use std::collections::{BTreeMap, HashSet};

use berth_cluster::{Node, Pod};
use serde_json::Value;

use crate::admission::subject_of;
use crate::inventory::{Inventory, Item};
use crate::json::members;
use crate::objects::KNOWN_KINDS;

/// These hold a pod template, and make no pods from it.
const INERT_KINDS: [&str; 2] = ["v1/PodTemplate", "apps/v1/ControllerRevision"];

/// Kinds that change or block pods by rules which cannot be run here, each with what is left out.
const UNMODELLED: [(&str, &str); 7] = [
    (
        "HorizontalPodAutoscaler",
        "only its fewest and most replicas are simulated, and no load",
    ),
    (
        "ScaledObject",
        "this kind is not simulated, so it scales nothing",
    ),
    (
        "VerticalPodAutoscaler",
        "this kind is not simulated, so it changes no requests",
    ),
    (
        "MutatingWebhookConfiguration",
        "webhooks are not called, so it changes no pod",
    ),
    (
        "ValidatingWebhookConfiguration",
        "webhooks are not called, so it refuses no pod",
    ),
    (
        "MutatingAdmissionPolicy",
        "this kind is not simulated, so it changes no pod",
    ),
    (
        "ValidatingAdmissionPolicy",
        "this kind is not simulated, so it refuses no pod",
    ),
];

/// One warning for each kind, at its first object.
pub fn warn_of_unmodelled_kinds(inventory: &Inventory) {
    for kind in inventory.kinds() {
        let name = kind.rsplit('/').next().unwrap_or_default();
        let is_modelled = KNOWN_KINDS.iter().any(|(known, _)| *known == kind);
        if let Some((_, gap)) = UNMODELLED.iter().find(|(known, _)| *known == name) {
            warn_once(inventory.all(kind), gap);
        } else if !is_modelled && !INERT_KINDS.contains(&kind) {
            let workloads = inventory.all(kind).filter(|item| makes_pods(item));
            warn_once(
                workloads,
                "this kind is not simulated, so no pods are made for it",
            );
        }
    }
}

/// Warns of the parts of admission that are left out, where they would apply to something new.
pub fn warn_of_unchecked_rules(inventory: &Inventory, pods: &[Pod]) {
    let is_new =
        |pod: &&Pod| pod.node_name.is_none() && pod.field("metadata.resourceVersion").is_none();
    let growing: HashSet<&str> = pods
        .iter()
        .filter(is_new)
        .map(|pod| &*pod.namespace)
        .collect();
    let in_growing = |kind| {
        inventory
            .all(kind)
            .filter(|item| growing.contains(&*item.namespace))
    };

    let is_guarded = |namespace: &&Item| {
        let labels = &namespace.value().unwrap_or_default()["metadata"]["labels"];
        let level = &labels["pod-security.kubernetes.io/enforce"];
        growing.contains(&*namespace.name) && level.is_string() && level != "privileged"
    };
    let guarded = inventory.all("v1/Namespace").filter(is_guarded);
    warn_once(
        guarded,
        "its new pods are not checked against its pod security level",
    );

    let has_other_keys = |quota: &&Item| {
        let quota = quota.value().unwrap_or_default();
        members(&quota["spec"]["hard"]).any(|(key, _)| subject_of(key).is_none())
    };
    let quotas = in_growing("v1/ResourceQuota").filter(has_other_keys);
    warn_once(
        quotas,
        "only pods are checked against it, and no claims or other objects",
    );
    let ranges =
        in_growing("v1/LimitRange").filter(|it| it.json.contains("\"PersistentVolumeClaim\""));
    warn_once(ranges, "only pods are checked against it, and no claims");
}

fn warn_once<'a>(mut items: impl Iterator<Item = &'a Item>, gap: &str) {
    if let Some(first) = items.next() {
        first.warn(match items.count() {
            0 => gap.into(),
            more => format!("{gap}; the same goes for {more} more"),
        });
    }
}

pub fn warn_of_missing_nodes<'a>(pods: impl Iterator<Item = &'a Pod>, nodes: &[Node]) {
    let known: HashSet<_> = nodes.iter().map(|node| &node.name).collect();
    let mut lost: BTreeMap<&str, usize> = BTreeMap::new();
    for pod in pods.filter(|pod| !pod.finished) {
        if let Some(node) = pod.node_name.as_ref().filter(|it| !known.contains(it)) {
            *lost.entry(node).or_default() += 1;
        }
    }
    if let Some((first, _)) = lost.first_key_value() {
        tracing::warn!(
            "pods are bound to nodes that the input lacks, such as {first}; only those whose templates are in the input are made again (pods: {}, nodes: {})",
            lost.values().sum::<usize>(),
            lost.len()
        );
    }
}

fn makes_pods(item: &Item) -> bool {
    item.json.contains("\"containers\"") && item.value().is_ok_and(|it| has_pod_spec(&it))
}

fn has_pod_spec(value: &Value) -> bool {
    match value {
        Value::Object(map) => value["containers"][0].is_object() || map.values().any(has_pod_spec),
        Value::Array(items) => items.iter().any(has_pod_spec),
        _ => false,
    }
}
