//! Warns of input that would make or block pods in a cluster, and does neither here.

use std::collections::{BTreeMap, HashSet};

use berth_cluster::{Node, Pod};
use serde_json::Value;

use crate::inventory::{Inventory, Item};
use crate::objects::KNOWN_KINDS;

/// These hold a pod template, and make no pods from it.
const INERT_KINDS: [&str; 2] = ["v1/PodTemplate", "apps/v1/ControllerRevision"];

/// One warning for each kind, at its first object.
pub fn warn_of_unmodelled_kinds(inventory: &Inventory) {
    for kind in inventory.kinds() {
        let is_quota = kind == "v1/ResourceQuota";
        let is_read = KNOWN_KINDS.iter().any(|(known, _)| *known == kind);
        // It is read only for its selector.
        let is_modelled = is_read && kind != "v1/ReplicationController";
        if is_modelled || INERT_KINDS.contains(&kind) {
            continue;
        }
        let mut items = inventory.all(kind).filter(|it| is_quota || makes_pods(it));
        let Some(first) = items.next() else {
            continue;
        };
        let gap = if is_quota {
            "pods are not checked against it"
        } else {
            "no pods are made for it"
        };
        first.warn(match items.count() {
            0 => format!("this kind is not simulated, so {gap}"),
            more => format!("this kind is not simulated, so {gap}, nor for {more} more"),
        });
    }
}

pub fn warn_of_missing_nodes(pods: &[Pod], nodes: &[Node]) {
    let known: HashSet<_> = nodes.iter().map(|node| &node.name).collect();
    let mut lost: BTreeMap<&str, usize> = BTreeMap::new();
    for pod in pods.iter().filter(|pod| !pod.finished) {
        if let Some(node) = pod.node_name.as_ref().filter(|it| !known.contains(it)) {
            *lost.entry(node).or_default() += 1;
        }
    }
    if let Some((first, _)) = lost.first_key_value() {
        tracing::warn!(
            "pods are bound to nodes that the input lacks, such as {first}, and are not placed again (pods: {}, nodes: {})",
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
