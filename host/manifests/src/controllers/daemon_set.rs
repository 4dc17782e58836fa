//! How a DaemonSet chooses its nodes, and replaces its pods on them.

use berth_cluster::{Node, Pod, Reach};
use serde_json::{Value, json};

use super::replicas::Revision::{Current, Old};
use super::replicas::{Replicas, Step, has_slot};
use super::spec::{Count, Update};
use crate::error::Error;
use crate::inventory::Item;
use crate::json::{append, items, parsed, set, slot};
use crate::taints::untolerated;

pub const REQUIRED: [&str; 4] = [
    "spec",
    "affinity",
    "nodeAffinity",
    "requiredDuringSchedulingIgnoredDuringExecution",
];
const TOLERATED: [(&str, &str); 6] = [
    ("not-ready", "NoExecute"),
    ("unreachable", "NoExecute"),
    ("disk-pressure", "NoSchedule"),
    ("memory-pressure", "NoSchedule"),
    ("pid-pressure", "NoSchedule"),
    ("unschedulable", "NoSchedule"),
];

#[derive(Clone)]
pub struct Daemons {
    max_surge: usize,
    max_unavailable: usize,
}

impl Daemons {
    pub fn new(nodes: usize, update: &Update) -> Self {
        let rolling = &update.rolling_update;
        let max_unavailable = rolling.max_unavailable.unwrap_or(Count::Pods(1));
        Self {
            max_surge: rolling.max_surge.map_or(0, |it| it.rounded_up(nodes)),
            max_unavailable: max_unavailable.rounded_up(nodes).max(1),
        }
    }

    pub fn steps(&self, replicas: &Replicas) -> Vec<Step> {
        let create = |slot: &usize| Step::Create(Some(*slot), Current);
        if !replicas.vacant().is_empty() {
            return replicas.vacant().iter().map(create).collect();
        }
        if !replicas.unready(Old).is_empty() {
            return replicas.unready(Old).iter().map(Step::delete).collect();
        }
        let old = replicas.ready(Old).iter();
        if self.max_surge == 0 {
            let spare = self.max_unavailable.saturating_sub(replicas.all_unready());
            return old.take(spare).map(Step::delete).collect();
        }

        // With a surge, an old pod goes only once its successor is ready beside it.
        let mut steps = Vec::new();
        let mut surged = 0;
        for pod @ (slot, _) in old {
            if has_slot(replicas.ready(Current), *slot) {
                steps.push(Step::delete(pod));
            } else if has_slot(replicas.unready(Current), *slot) {
                surged += 1;
            } else if surged < self.max_surge {
                steps.push(create(slot));
                surged += 1;
            } else {
                break;
            }
        }
        steps
    }
}

/// The nodes that a template's pods are meant for.
pub struct Territory {
    selectors: Vec<Reach>,
    tolerations: Value,
}

impl Territory {
    /// The template must have the controller's tolerations already.
    pub fn of(template: &Value, item: &Item) -> Result<Self, Error> {
        let spec = &template["spec"];
        let by_labels = spec
            .get("nodeSelector")
            .map(|it| json!({"matchLabels": it}));
        let required = REQUIRED
            .iter()
            .try_fold(template, |value, key| value.get(key));
        let by_name = spec.get("nodeName").filter(|name| *name != "");
        let selectors = [by_labels.as_ref(), required, by_name]
            .into_iter()
            .flatten();
        let parse = |json: &Value| {
            let malformed = || {
                item.error(format!(
                    "spec.template: {json} does not select nodes; are its values in quotes?"
                ))
            };
            Reach::parse(&json.to_string()).ok_or_else(malformed)
        };
        Ok(Self {
            selectors: selectors.map(parse).collect::<Result<_, _>>()?,
            tolerations: spec["tolerations"].clone(),
        })
    }

    /// A NoSchedule taint keeps a new pod off a node, but lets one stay that is there.
    pub fn includes(&self, node: &Node, has_pod: bool) -> bool {
        let lets_stay = |taint: &Value| has_pod && taint["effect"] != "NoExecute";
        self.selectors.iter().all(|reach| reach.includes(node))
            && untolerated(node, &self.tolerations).iter().all(lets_stay)
    }
}

/// Adds what lets a daemon run on a node that is cordoned or in trouble.
pub fn add_tolerations(template: &mut Value) {
    let uses_host_network = template["spec"]["hostNetwork"] == true;
    let of_network = uses_host_network.then_some(("network-unavailable", "NoSchedule"));
    let toleration = |(key, effect)| json!({"key": format!("node.kubernetes.io/{key}"), "operator": "Exists", "effect": effect});
    let mut tolerations: Vec<_> = TOLERATED
        .into_iter()
        .chain(of_network)
        .map(toleration)
        .collect();
    tolerations.retain(|it| !items(&template["spec"]["tolerations"]).contains(it));
    append(template, &["spec", "tolerations"], tolerations);
}

/// Leaves the pod only this node to be scheduled on.
pub fn pin(pod: &mut Value, node: &str) {
    let is_node = json!({"key": "metadata.name", "operator": "In", "values": [node]});
    if let Some(required) = slot(pod, &REQUIRED) {
        set(
            required,
            &["nodeSelectorTerms"],
            json!([{"matchFields": [is_node]}]),
        );
    }
}

/// The node that a daemon's pod is on, or is pinned to.
pub fn node_of(pod: &Pod) -> Option<String> {
    if let Some(node) = &pod.node_name {
        return Some(node.to_string());
    }
    let required = parsed(pod.field(&REQUIRED.join(".")).as_deref());
    let pinned = required.pointer("/nodeSelectorTerms/0/matchFields/0/values/0")?;
    pinned.as_str().map(String::from)
}
