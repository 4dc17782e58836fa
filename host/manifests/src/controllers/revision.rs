//! Tells whether a workload's template is still the one that made a pod.
//!
//! A stored template has defaults that a written one lacks, and a pod also has what admission added.
//! So two need not be equal: the old one must have all that the new one states, and no more of what
//! bears on placement.

use berth_cluster::Pod;
use serde_json::Value;

use crate::amounts::amount;
use crate::json::{containers, items, members, parsed};

/// Admission adds to these only by rules that the input can show.
const OF_PLACEMENT: [&str; 6] = [
    "nodeSelector",
    "affinity",
    "topologySpreadConstraints",
    "hostNetwork",
    "resourceClaims",
    "resources",
];
/// Admission and controllers add to these, so only a template shows that something has left them.
const OF_TEMPLATES: [&str; 5] = [
    "containers",
    "initContainers",
    "volumes",
    "tolerations",
    "env",
];

/// What a comparison with a pod can tell.
#[derive(Clone, Copy, PartialEq)]
pub enum Likeness {
    Differs,
    Same,
    /// The pod is from a snapshot, which leaves out some of what the template states.
    SameAsFarAsKnown,
}

/// Whether a new template makes other pods than an old one did.
pub fn templates_differ(new: &Value, old: &Value) -> bool {
    let holders = [(&new["spec"], &old["spec"])].into_iter();
    let mut holders = holders.chain(containers(&new["spec"]).zip(containers(&old["spec"])));
    let has_lost_item = holders.any(|(new, old)| {
        let is_shorter = |key: &&str| items(&new[key]).len() < items(&old[key]).len();
        OF_TEMPLATES
            .iter()
            .chain(&["command", "args"])
            .any(is_shorter)
    });
    has_lost_item || !Comparison::default().has_all(old, new, "") || has_lost_rule(new, old)
}

/// `new` is the template after admission.
pub fn compare_with_pod(new: &Value, pod: &Pod, is_daemon: bool) -> Likeness {
    let mut new = new.clone();
    let mut old = parsed(Some(pod.json()));
    for value in [&mut new, &mut old].into_iter().filter(|_| is_daemon) {
        // The controller replaces it with the name of the pod's node.
        if let Some(Value::Object(affinity)) = value.pointer_mut("/spec/affinity") {
            affinity.remove("nodeAffinity");
        }
    }
    // The API server gives every container this field, and a snapshot drops it.
    let is_scrubbed = old["metadata"]["resourceVersion"].is_string()
        && old["spec"]["containers"][0]["terminationMessagePath"].is_null();
    let mut comparison = Comparison {
        is_scrubbed,
        has_guessed: false,
    };
    let has_all = comparison.has_all(&old["spec"], &new["spec"], "")
        && ["labels", "annotations"]
            .iter()
            .all(|map| comparison.has_all(&old["metadata"][map], &new["metadata"][map], map));
    match (
        has_all && !has_lost_rule(&new, &old),
        comparison.has_guessed,
    ) {
        (false, _) => Likeness::Differs,
        (true, false) => Likeness::Same,
        (true, true) => Likeness::SameAsFarAsKnown,
    }
}

/// Whether the old one states something about placement that the new one does not.
fn has_lost_rule(new: &Value, old: &Value) -> bool {
    let (new, old) = (&new["spec"], &old["spec"]);
    let keeps = |new: &Value, old: &Value, key: &str| {
        Comparison::default().has_all(&new[key], &old[key], key)
    };
    let keeps_resources = |container: &Value| {
        let earlier = containers(old).find(|it| it["name"] == container["name"]);
        earlier.is_none_or(|earlier| keeps(container, earlier, "resources"))
    };
    !OF_PLACEMENT.iter().all(|key| keeps(new, old, key)) || !containers(new).all(keeps_resources)
}

#[derive(Default)]
struct Comparison {
    is_scrubbed: bool,
    /// Whether it has taken something for unchanged that the snapshot does not show.
    has_guessed: bool,
}

impl Comparison {
    /// Whether `whole` has everything that `part` states. Both stand at `key`.
    fn has_all(&mut self, whole: &Value, part: &Value, key: &str) -> bool {
        if whole.is_null() && self.is_scrubbed && !is_in_snapshots(key) {
            self.has_guessed |= !is_zero(part);
            return true;
        }
        match part {
            Value::Object(_) if key == "requests" || key == "limits" => {
                members(part).all(|(name, it)| {
                    amount(name, it).unwrap_or(0) == amount(name, &whole[name]).unwrap_or(0)
                })
            }
            // A snapshot keeps these maps whole, whatever their keys.
            Value::Object(_) if ["labels", "nodeSelector", "matchLabels"].contains(&key) => {
                members(part).all(|(name, value)| whole[name] == *value)
            }
            Value::Object(map) => map
                .iter()
                .all(|(key, value)| self.has_all(&whole[key], value, key)),
            Value::Array(list) if key == "command" || key == "args" => items(whole) == list,
            // Of a container's mounts, a snapshot keeps at most their options.
            Value::Array(_) if key == "volumeMounts" && self.is_scrubbed => true,
            Value::Array(list) => list.iter().all(|item| {
                items(whole)
                    .iter()
                    .any(|other| self.has_all(other, item, key))
            }),
            _ => {
                whole == part || (whole.is_null() && is_zero(part)) || is_same_quantity(whole, part)
            }
        }
    }
}

/// Whether a snapshot is sure to have this field if the pod has.
fn is_in_snapshots(key: &str) -> bool {
    const OTHERS: [&str; 14] = [
        "labels",
        "requests",
        "limits",
        "ports",
        "hostPort",
        "initContainers",
        "volumes",
        "tolerations",
        "priorityClassName",
        "runtimeClassName",
        "schedulingGates",
        "nodeAffinity",
        "podAffinity",
        "podAntiAffinity",
    ];
    OF_PLACEMENT.contains(&key) || OTHERS.contains(&key) || key.ends_with("IgnoredDuringExecution")
}

/// The API server does not store these.
fn is_zero(value: &Value) -> bool {
    match value {
        Value::Object(map) => map.values().all(is_zero),
        Value::Array(list) => list.is_empty(),
        _ => value.is_null() || *value == false || *value == 0 || *value == "",
    }
}

/// The API server rewrites `1024Mi` as `1Gi`, and `1` as `"1"`.
fn is_same_quantity(a: &Value, b: &Value) -> bool {
    amount("cpu", a).is_some_and(|a| Some(a) == amount("cpu", b))
}
