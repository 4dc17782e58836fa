//! Warns of input that would make or block pods in a cluster, and does neither here.

use std::collections::{BTreeMap, HashMap, HashSet};

use berth_cluster::{Node, Pod};
use serde_json::Value;

use crate::admission::subject_of;
use crate::inventory::{Inventory, Item};
use crate::json::{items, members, parsed};
use crate::objects::KNOWN_KINDS;
use crate::taints::untolerated;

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
        } else if !is_modelled {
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
    let is_new = |pod: &&Pod| pod.node_name.is_none() && !pod.is_stored();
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

/// Warns of what kubelets and the controllers of nodes would do.
pub fn warn_of_work_on_nodes(inventory: &Inventory, pods: &[Pod], nodes: &[Node]) {
    const VERSION: &str = "metadata.resourceVersion";
    let by_name: HashMap<_, _> = nodes.iter().map(|node| (&node.name, node)).collect();
    let bound = || {
        let live = pods.iter().filter(|pod| !pod.finished && !pod.terminating);
        live.filter_map(|pod| Some((pod, *by_name.get(pod.node_name.as_ref()?)?)))
    };

    let evicts = |node: &Node| {
        node.raw_field("spec.taints")
            .is_some_and(|it| it.contains("NoExecute"))
    };
    let is_evicted = |(pod, node): &(&Pod, &Node)| {
        let mut tolerations = items(&parsed(pod.field("spec.tolerations").as_deref())).to_vec();
        tolerations.retain(|it| it["tolerationSeconds"].is_null());
        let taints = untolerated(node, &tolerations.into());
        taints.iter().any(|taint| taint["effect"] == "NoExecute")
    };
    if let Some((pod, node)) = bound().filter(|(_, node)| evicts(node)).find(is_evicted) {
        let node = &node.name;
        tracing::warn!(
            "a NoExecute taint would evict pods such as {pod}, which is not simulated; try --drain {node}"
        );
    }

    let is_uninvited = |(pod, node): &(&Pod, &Node)| {
        !pod.is_stored() && pod.owner().is_none() && node.field(VERSION).is_some()
    };
    if let Some((pod, _)) = bound().find(is_uninvited) {
        tracing::warn!(
            "new pods such as {pod} name their node, so they go there unchecked; the kubelet may refuse them"
        );
    }

    if let Some(new_node) = nodes.iter().find(|node| node.field(VERSION).is_none()) {
        let lacks_template = |(pod, node): &(&Pod, &Node)| {
            let owner = node.field(VERSION).and_then(|_| pod.owner());
            owner.is_some_and(|it| {
                it.kind == "DaemonSet"
                    && inventory
                        .get("apps/v1/DaemonSet", &pod.namespace, &it.name)
                        .is_none()
            })
        };
        if let Some((pod, _)) = bound().find(lacks_template) {
            tracing::warn!(
                "new nodes such as {} get no daemon like {pod}, since the input lacks its DaemonSet",
                new_node.name
            );
        }
    }
}

/// An operator's kind may hold no containers, and only say how many it wants, or how large.
fn makes_pods(item: &Item) -> bool {
    const SIGNS: [&str; 4] = ["containers", "replicas", "instances", "requests"];
    SIGNS.iter().any(|key| item.json.contains(key))
        && item.value().is_ok_and(|it| describes_pods(&it["spec"]))
}

fn describes_pods(value: &Value) -> bool {
    match value {
        Value::Object(map) => {
            value["containers"][0].is_object()
                || value["replicas"].is_number()
                || value["instances"].is_number()
                || !value["resources"]["requests"]["cpu"].is_null()
                || map.values().any(describes_pods)
        }
        Value::Array(items) => items.iter().any(describes_pods),
        _ => false,
    }
}
