//! Tells whether a workload's template is still the one that made a pod.
//!
//! A stored template has defaults that a written one lacks, and a pod also has what admission added.
//! So two need not be equal: the old one must have all that the new one states, and nothing more
//! than the API server could have added.

use berth_cluster::{Path, Pod};
use serde_json::Value;

use crate::amounts::amount;
use crate::json::{containers, items, members, parsed, text};

/// Admission adds to these only by rules that the input can show.
const OF_PLACEMENT: [&str; 7] = [
    "priorityClassName",
    "nodeSelector",
    "affinity",
    "topologySpreadConstraints",
    "hostNetwork",
    "resourceClaims",
    "resources",
];
/// The keys that the API server fills in in a template, each with its value. An empty one varies.
const DEFAULTS: [(&str, &str); 22] = [
    ("apiVersion", "v1"),
    ("defaultMode", "420"),
    ("divisor", "0"),
    ("dnsPolicy", "ClusterFirst"),
    ("expirationSeconds", "3600"),
    ("failureThreshold", "3"),
    ("imagePullPolicy", ""),
    ("path", "/"),
    ("periodSeconds", "10"),
    ("protocol", "TCP"),
    ("pullPolicy", ""),
    ("restartPolicy", "Always"),
    ("schedulerName", "default-scheduler"),
    ("scheme", "HTTP"),
    ("serviceAccount", ""),
    ("serviceAccountName", "default"),
    ("successThreshold", "1"),
    ("terminationGracePeriodSeconds", "30"),
    ("terminationMessagePath", "/dev/termination-log"),
    ("terminationMessagePolicy", "File"),
    ("timeoutSeconds", "1"),
    ("volumeMode", "Filesystem"),
];

/// What a comparison with a pod can tell.
#[derive(Clone, Copy, PartialEq)]
pub enum Likeness {
    Differs,
    Same,
    /// The pod is from a snapshot, which leaves things out, or has what a webhook may have added.
    SameAsFarAsKnown,
}

/// Whether a new template makes other pods than an old one did.
pub fn templates_differ(new: &Value, old: &Value) -> bool {
    let mut but_for_defaults = Comparison {
        allows_defaults: true,
        ..Comparison::default()
    };
    let has_lost_label = members(&old["metadata"]["labels"])
        .any(|(key, _)| new["metadata"]["labels"][key].is_null() && !is_of_controller(key));
    has_lost_label
        || !Comparison::default().has_all(old, new, "")
        || !but_for_defaults.has_all(&new["spec"], &old["spec"], "")
}

fn is_of_controller(label: &str) -> bool {
    ["pod-template-hash", "controller-uid", "job-name"]
        .iter()
        .any(|end| label.ends_with(end))
}

/// Whether the template states a request that its pod does not have.
pub fn requests_differ(template: &Value, pod: &Pod) -> bool {
    let spec = parsed(pod.raw_field(Path::new("spec")));
    containers(&template["spec"]).any(|container| {
        let made = containers(&spec).find(|it| it["name"] == container["name"]);
        let requests = |it: &Value| it["resources"]["requests"].clone();
        made.is_none_or(|made| {
            !Comparison::default().has_all(&requests(made), &requests(container), "requests")
        })
    })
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
        has_guessed: containers(&old["spec"]).count() > containers(&new["spec"]).count(),
        allows_defaults: false,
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
        earlier.is_none_or(|earlier| {
            keeps(container, earlier, "resources") && host_ports(container) == host_ports(earlier)
        })
    };
    // Admission tolerates a node's troubles, and on some clusters the taints named after extended resources.
    let keeps_toleration = |toleration: &Value| {
        let key = toleration["key"].as_str().unwrap_or_default();
        key.starts_with("node.kubernetes.io/")
            || containers(old).any(|it| !it["resources"]["requests"][key].is_null())
            || items(&new["tolerations"])
                .iter()
                .any(|it| it["key"] == toleration["key"])
    };
    !OF_PLACEMENT.iter().all(|key| keeps(new, old, key))
        || !containers(new).all(keeps_resources)
        || !items(&old["tolerations"]).iter().all(keeps_toleration)
}

fn host_ports(container: &Value) -> usize {
    let ports = items(&container["ports"]).iter();
    ports.filter(|port| !is_zero(&port["hostPort"])).count()
}

#[derive(Default)]
struct Comparison {
    is_scrubbed: bool,
    /// Whether `whole` may lack what the API server fills in.
    allows_defaults: bool,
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
        let is_default = |(name, value): &(&str, &str)| {
            *name == key && (value.is_empty() || text(part) == *value)
        };
        if whole.is_null() && self.allows_defaults && DEFAULTS.iter().any(is_default) {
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
    const OTHERS: [&str; 13] = [
        "labels",
        "requests",
        "limits",
        "ports",
        "hostPort",
        "initContainers",
        "volumes",
        "tolerations",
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
