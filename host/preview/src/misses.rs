//! For `berth explain`: what each Filter says of a pod on its own, the nodes that the pod comes
//! closest to fitting, and what would make it fit there.

use std::collections::BTreeMap;

use berth_cluster::{Cluster, Name, Node, NodeId, Pod};
use berth_pipeline::{Objections, Simulator};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::amounts::written;

/// How many nodes get advice.
const NEAREST: usize = 3;

/// Why a pod does not fit. Unlike a scheduling cycle, it asks every Filter about every node.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Survey {
    pub filters: Vec<Filter>,
    pub nearest_misses: Vec<Miss>,
}

/// One Filter's verdict, on its own.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Filter {
    pub plugin: Name,
    /// How many nodes it rejects.
    pub rejects: usize,
    /// How many of those no other Filter rejects.
    pub alone_rejects: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<String>,
}

/// A node that the pod nearly fits.
#[derive(Serialize)]
pub struct Miss {
    pub node: Name,
    pub obstacles: Vec<Obstacle>,
}

/// One reason for which a Filter rejects a node, with advice on removing it.
#[derive(Serialize)]
pub struct Obstacle {
    pub plugin: Name,
    pub reason: String,
    pub remedy: String,
}

/// The reasons for which one node is rejected, each with its plugin.
type Reasons<'a> = Vec<(&'a Name, &'a str)>;

impl Survey {
    pub fn of(simulator: &mut Simulator, pod: &Pod) -> Self {
        let objections = simulator.survey(pod);
        let cluster = simulator.core().cluster();
        let by_node = reasons_by_node(&objections, cluster.node_count());
        Self {
            filters: objections
                .iter()
                .map(|it| Filter::new(it, &by_node))
                .collect(),
            nearest_misses: nearest_misses(cluster, pod, &by_node),
        }
    }
}

impl Filter {
    fn new(objections: &Objections, by_node: &[Reasons]) -> Self {
        let Objections { plugin, groups } = objections;
        let rejected = groups.iter().flatten().flat_map(|(_, nodes)| nodes);
        let is_alone = |node: NodeId| by_node[node as usize].iter().all(|(by, _)| *by == plugin);
        Self {
            plugin: plugin.clone(),
            rejects: rejected.clone().count(),
            alone_rejects: rejected.filter(|node| is_alone(**node)).count(),
            failure: groups.as_ref().err().map(|failure| failure.cause.clone()),
        }
    }
}

fn reasons_by_node(objections: &[Objections], node_count: usize) -> Vec<Reasons<'_>> {
    let mut by_node = vec![Reasons::new(); node_count];
    for Objections { plugin, groups } in objections {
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
            plugin => format!("meet the rule of {plugin}, or change its configuration"),
        }
    }

    /// The taints that keep the pod off the node, written as `kubectl taint` takes them.
    fn untolerated_taints(&self) -> Vec<String> {
        let tolerations: Vec<Value> = decoded(self.pod.field("spec.tolerations").as_deref());
        let taints: Vec<Value> = decoded(self.node.field("spec.taints").as_deref());
        let mut untolerated = Vec::new();
        for taint in &taints {
            let effect = text(taint, "effect");
            if effect == "PreferNoSchedule" || tolerations.iter().any(|it| tolerates(it, taint)) {
                continue;
            }
            let key = text(taint, "key");
            untolerated.push(match text(taint, "value") {
                "" => format!("{key}:{effect}"),
                value => format!("{key}={value}:{effect}"),
            });
        }
        untolerated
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

fn tolerates(toleration: &Value, taint: &Value) -> bool {
    let is_equal = |key| text(toleration, key) == text(taint, key);
    let covers = |key| text(toleration, key).is_empty() || is_equal(key);
    covers("key") && covers("effect") && (toleration["operator"] == "Exists" || is_equal("value"))
}

/// A string member, or "" if there is none.
fn text<'a>(object: &'a Value, key: &str) -> &'a str {
    object[key].as_str().unwrap_or_default()
}

fn decoded<T: DeserializeOwned + Default>(json: Option<&str>) -> T {
    json.and_then(|json| serde_json::from_str(json).ok())
        .unwrap_or_default()
}
