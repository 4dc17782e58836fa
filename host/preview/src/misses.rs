//! For `berth explain`: what each Filter says of a pod on its own, the nodes that the pod comes
//! closest to fitting, and what would make it fit there.

use std::collections::BTreeMap;

use berth_cluster::{Cluster, Name, Node, NodeId, Pod};
use berth_manifests::{untolerated, written};
use berth_pipeline::Objections;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// How many nodes get advice.
const NEAREST: usize = 3;

/// Why a pod does not fit. Unlike a scheduling cycle, it asks every Filter about every node.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Survey {
    pub filters: Vec<Filter>,
    /// Those that hold whatever the node. They are not repeated in `nearest_misses`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub obstacles: Vec<Obstacle>,
    pub nearest_misses: Vec<Miss>,
}

/// One Filter's verdict, on its own.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Filter {
    pub plugin: Name,
    /// How many nodes it rejects.
    pub rejects: usize,
    /// How many of those no other Filter rejects.
    pub alone_rejects: usize,
    /// Whether it rejects the pod whatever the node.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub rejects_pod: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<String>,
}

/// A node that the pod nearly fits.
#[derive(Serialize, Deserialize)]
pub struct Miss {
    pub node: Name,
    pub obstacles: Vec<Obstacle>,
}

/// One reason for which a Filter rejects a node, with advice on removing it.
#[derive(Serialize, Deserialize)]
pub struct Obstacle {
    pub plugin: Name,
    pub reason: String,
    pub remedy: String,
}

/// The reasons for which one node is rejected, each with its plugin.
type Reasons<'a> = Vec<(&'a Name, &'a str)>;

impl Survey {
    pub fn new(cluster: &Cluster, pod: &Pod, objections: &[Objections]) -> Self {
        let by_node = reasons_by_node(objections.iter(), cluster.node_count());
        let filters = objections
            .iter()
            .map(|it| Filter::new(it, &by_node))
            .collect();
        let mut obstacles: Vec<Obstacle> = Vec::new();
        for objection in objections.iter().filter(|it| is_about_pod(it)) {
            let plugin = &objection.plugin;
            for reason in reasons_of(objection) {
                let remedy = remedy_for_pod(pod, plugin, reason);
                if obstacles.iter().all(|earlier| earlier.remedy != remedy) {
                    obstacles.push(Obstacle {
                        plugin: plugin.clone(),
                        reason: reason.clone(),
                        remedy,
                    });
                }
            }
        }
        let about_nodes = objections.iter().filter(|it| !is_about_pod(it));
        let by_node = reasons_by_node(about_nodes, cluster.node_count());
        Self {
            filters,
            obstacles,
            nearest_misses: nearest_misses(cluster, pod, &by_node),
        }
    }
}

fn reasons_of(objections: &Objections) -> impl Iterator<Item = &String> {
    objections
        .groups
        .iter()
        .flatten()
        .flat_map(|(reasons, _)| reasons)
}

/// Whether a Filter has the same to say of every node, because it is the pod that it rejects.
fn is_about_pod(objections: &Objections) -> bool {
    objections.is_outright || reasons_of(objections).any(|reason| missing_claim(reason).is_some())
}

/// The name in a reason that ends as `persistentvolumeclaim "data" not found` does.
fn missing_claim(reason: &str) -> Option<&str> {
    let (kind, name) = reason.strip_suffix("\" not found")?.rsplit_once(" \"")?;
    (kind.ends_with("claim") || kind.ends_with("claim.resource.k8s.io")).then_some(name)
}

fn remedy_for_pod(pod: &Pod, plugin: &str, reason: &str) -> String {
    match missing_claim(reason) {
        Some(name) => format!("create the claim {name} in the namespace {}", pod.namespace),
        None if reason.contains("unbound immediate") => {
            "have a volume made for the claim, or give it a class that waits for its first consumer"
                .into()
        }
        None if reason.contains("ephemeral volume controller") => {
            "wait for kube-controller-manager to create the claim".into()
        }
        None => general_remedy(plugin),
    }
}

fn general_remedy(plugin: &str) -> String {
    format!("meet the rule of {plugin}, or change its configuration")
}

impl Filter {
    fn new(objections: &Objections, by_node: &[Reasons]) -> Self {
        let Objections { plugin, groups, .. } = objections;
        let rejected = groups.iter().flatten().flat_map(|(_, nodes)| nodes);
        let is_alone = |node: NodeId| by_node[node as usize].iter().all(|(by, _)| *by == plugin);
        Self {
            plugin: plugin.clone(),
            rejects: rejected.clone().count(),
            alone_rejects: rejected.filter(|node| is_alone(**node)).count(),
            rejects_pod: is_about_pod(objections),
            failure: groups.as_ref().err().map(|failure| failure.cause.clone()),
        }
    }
}

fn reasons_by_node<'a>(
    objections: impl Iterator<Item = &'a Objections>,
    node_count: usize,
) -> Vec<Reasons<'a>> {
    let mut by_node = vec![Reasons::new(); node_count];
    for Objections { plugin, groups, .. } in objections {
        for (reasons, nodes) in groups.iter().flatten() {
            for node in nodes {
                by_node[*node as usize].extend(reasons.iter().map(|reason| (plugin, &**reason)));
            }
        }
    }
    by_node
}

/// The nodes with the fewest obstacles, and among those the ones that lack the least.
fn nearest_misses(cluster: &Cluster, pod: &Pod, by_node: &[Reasons]) -> Vec<Miss> {
    let mut rejected = Vec::new();
    for (id, reasons) in (0..).zip(by_node) {
        if !reasons.is_empty() {
            let node = cluster.node(id);
            rejected.push(RejectedNode {
                cluster,
                pod,
                node,
                reasons,
            });
        }
    }
    rejected.sort_by_cached_key(|node| (node.reasons.len(), node.distance()));
    rejected
        .iter()
        .take(NEAREST)
        .map(RejectedNode::to_miss)
        .collect()
}

/// A node that plugins have rejected. It words advice from their reasons, and judges nothing.
struct RejectedNode<'a> {
    cluster: &'a Cluster,
    pod: &'a Pod,
    node: &'a Node,
    reasons: &'a Reasons<'a>,
}

/// A resource of which the pod asks for more than the node has free.
struct Shortage<'a> {
    resource: &'a str,
    asked: i64,
    free: i64,
}

impl RejectedNode<'_> {
    fn to_miss(&self) -> Miss {
        let obstacles = self.reasons.iter().map(|&(plugin, reason)| Obstacle {
            plugin: plugin.clone(),
            reason: reason.to_owned(),
            remedy: self.remedy(plugin, reason),
        });
        Miss {
            node: self.node.name.clone(),
            obstacles: obstacles.collect(),
        }
    }

    /// The shortage that a reason such as `Insufficient cpu` stands for.
    fn shortage<'r>(&self, reason: &'r str) -> Option<Shortage<'r>> {
        let resource = reason.strip_prefix("Insufficient ")?;
        let asked = self.pod.requests.get(resource);
        let requested = self.cluster.requested(&self.node.name, resource);
        let free = self.node.allocatable.get(resource) - requested;
        (asked > 0 && asked > free).then_some(Shortage {
            resource,
            asked,
            free,
        })
    }

    /// How far the pod is from fitting. A shortage adds the thousandths of the request that are
    /// lacking, and any other obstacle adds 1000.
    fn distance(&self) -> i128 {
        let distances = self
            .reasons
            .iter()
            .map(|(_, reason)| match self.shortage(reason) {
                Some(Shortage { asked, free, .. }) => {
                    1000 - 1000 * i128::from(free) / i128::from(asked)
                }
                None => 1000,
            });
        distances.sum()
    }

    fn remedy_for_shortage(&self, shortage: Shortage) -> String {
        let Shortage {
            resource,
            asked,
            free,
        } = shortage;
        let lacking = written(resource, asked.saturating_sub(free));
        let mut ways = Vec::new();
        if asked <= self.node.allocatable.get(resource) {
            ways.push(format!("free {lacking} of {resource} on the node"));
        }
        if free > 0 {
            ways.push(format!(
                "request at most {} of {resource}",
                written(resource, free)
            ));
        }
        if ways.is_empty() {
            return format!("give the node {lacking} more {resource}");
        }
        ways.join(", or ")
    }

    fn remedy(&self, plugin: &str, reason: &str) -> String {
        if let Some(shortage) = self.shortage(reason) {
            return self.remedy_for_shortage(shortage);
        }
        match plugin {
            "NodeResourcesFit" => "remove a pod from the node".into(),
            "NodeUnschedulable" => "uncordon the node".into(),
            "NodePorts" => "choose another hostPort, or remove the pod that has it".into(),
            "TaintToleration" => format!("tolerate {}", self.untolerated_taints().join(", ")),
            "NodeAffinity" => match self.missing_labels() {
                labels if labels.is_empty() => "widen the pod's required node affinity".into(),
                labels => format!(
                    "label the node {}, or change the pod's nodeSelector",
                    labels.join(", ")
                ),
            },
            "PodTopologySpread" => "raise maxSkew, or make room in an emptier domain".into(),
            "InterPodAffinity" => {
                "relax the affinity term, or move the pods that it selects".into()
            }
            "VolumeBinding" | "VolumeZone" => {
                "give the claim a volume that the node can reach".into()
            }
            plugin => general_remedy(plugin),
        }
    }

    /// The taints that keep the pod off the node, written as `kubectl taint` takes them.
    fn untolerated_taints(&self) -> Vec<String> {
        let tolerations: Value = decoded(self.pod.field("spec.tolerations").as_deref());
        let written = |taint: &Value| match ["key", "value", "effect"].map(|key| text(taint, key)) {
            [key, "", effect] => format!("{key}:{effect}"),
            [key, value, effect] => format!("{key}={value}:{effect}"),
        };
        untolerated(self.node, &tolerations)
            .iter()
            .map(written)
            .collect()
    }

    /// The entries of the pod's `nodeSelector` that the node lacks.
    fn missing_labels(&self) -> Vec<String> {
        let wanted: BTreeMap<String, String> =
            decoded(self.pod.field("spec.nodeSelector").as_deref());
        let labels: BTreeMap<String, String> =
            decoded(self.node.field("metadata.labels").as_deref());
        wanted
            .iter()
            .filter(|(key, value)| labels.get(*key) != Some(value))
            .map(|(key, value)| format!("{key}={value}"))
            .collect()
    }
}

/// A string member, or "" if there is none.
fn text<'a>(object: &'a Value, key: &str) -> &'a str {
    object[key].as_str().unwrap_or_default()
}

fn decoded<T: DeserializeOwned + Default>(json: Option<&str>) -> T {
    json.and_then(|json| serde_json::from_str(json).ok())
        .unwrap_or_default()
}
