//! The nodes that a pod comes closest to fitting, and what would make it fit.

use std::collections::BTreeMap;

use berth_cluster::{Cluster, Name, Node, NodeId, Pod};
use berth_pipeline::{Objections, Simulator};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::amounts::written;

const NEAREST: usize = 3;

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
    pub rejects: usize,
    /// The nodes that no other Filter rejects.
    pub alone_rejects: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<String>,
}

#[derive(Serialize)]
pub struct Miss {
    pub node: Name,
    pub obstacles: Vec<Obstacle>,
}

#[derive(Serialize)]
pub struct Obstacle {
    pub plugin: Name,
    pub reason: String,
    pub remedy: String,
}

impl Survey {
    pub fn of(simulator: &mut Simulator, pod: &Pod) -> Self {
        let objections = simulator.survey(pod);
        let cluster = simulator.core().cluster();
        let mut by_node = vec![Vec::new(); cluster.node_count()];
        for Objections { plugin, groups } in &objections {
            for (reasons, nodes) in groups.iter().flatten() {
                nodes.iter().for_each(|node| {
                    by_node[*node as usize].extend(reasons.iter().map(|it| (plugin, it)))
                });
            }
        }
        let filter = |Objections { plugin, groups }: &Objections| {
            let rejected = || groups.iter().flatten().flat_map(|(_, nodes)| nodes);
            let is_alone = |node: &&NodeId| {
                by_node[**node as usize]
                    .iter()
                    .all(|(other, _)| *other == plugin)
            };
            let failure = groups.as_ref().err().map(|failure| failure.cause.clone());
            Filter {
                plugin: plugin.clone(),
                rejects: rejected().count(),
                alone_rejects: rejected().filter(is_alone).count(),
                failure,
            }
        };

        let mut misses: Vec<_> = (0..)
            .zip(&by_node)
            .filter(|(_, obstacles)| !obstacles.is_empty())
            .collect();
        misses.sort_by_cached_key(|(id, obstacles)| {
            let site = Site {
                cluster,
                pod,
                node: cluster.node(*id),
            };
            (
                obstacles.len(),
                obstacles
                    .iter()
                    .map(|(_, reason)| site.distance(reason))
                    .sum::<i128>(),
            )
        });
        let miss = |(id, obstacles): &(NodeId, &Vec<(&Name, &String)>)| {
            let site = Site {
                cluster,
                pod,
                node: cluster.node(*id),
            };
            let obstacle = |(plugin, reason): &(&Name, &String)| Obstacle {
                plugin: Name::clone(plugin),
                reason: String::clone(reason),
                remedy: site.remedy(plugin, reason),
            };
            Miss {
                node: site.node.name.clone(),
                obstacles: obstacles.iter().map(obstacle).collect(),
            }
        };
        Self {
            filters: objections.iter().map(filter).collect(),
            nearest_misses: misses.iter().take(NEAREST).map(miss).collect(),
        }
    }
}

/// It only words advice. The verdicts are the plugins'.
struct Site<'a> {
    cluster: &'a Cluster,
    pod: &'a Pod,
    node: &'a Node,
}

impl Site<'_> {
    /// The resource that a reason names, with what the pod asks for and what is free.
    fn shortage<'a>(&self, reason: &'a str) -> Option<(&'a str, i64, i64)> {
        let resource = reason.strip_prefix("Insufficient ")?;
        let free =
            self.node.allocatable.get(resource) - self.cluster.requested(&self.node.name, resource);
        Some((resource, self.pod.requests.get(resource), free))
            .filter(|(_, asked, free)| *asked > 0 && asked > free)
    }

    /// In thousandths of the request. Any other obstacle counts as all of it.
    fn distance(&self, reason: &str) -> i128 {
        self.shortage(reason).map_or(1000, |(_, asked, free)| {
            1000 - 1000 * i128::from(free) / i128::from(asked)
        })
    }

    fn remedy(&self, plugin: &str, reason: &str) -> String {
        if let Some((resource, asked, free)) = self.shortage(reason) {
            let [lacking, room] =
                [asked.saturating_sub(free), free].map(|amount| written(resource, amount));
            let ways = [
                (asked <= self.node.allocatable.get(resource))
                    .then(|| format!("free {lacking} of {resource} on the node")),
                (free > 0).then(|| format!("request at most {room} of {resource}")),
            ];
            let ways = ways.into_iter().flatten().collect::<Vec<_>>().join(", or ");
            return if ways.is_empty() {
                format!("give the node {lacking} more {resource}")
            } else {
                ways
            };
        }
        match plugin {
            "NodeResourcesFit" => "remove a pod from the node".into(),
            "NodeUnschedulable" => "uncordon the node".into(),
            "NodePorts" => "choose another hostPort, or remove the pod that has it".into(),
            "TaintToleration" => format!("tolerate {}", self.hard_taints().join(", ")),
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

    fn hard_taints(&self) -> Vec<String> {
        let tolerations: Vec<Value> = decoded(self.pod.field("spec.tolerations").as_deref());
        let taints: Vec<Value> = decoded(self.node.field("spec.taints").as_deref());
        let is_tolerated = |taint: &Value| {
            let fits = |it: &Value, key| {
                it[key]
                    .as_str()
                    .is_none_or(|own| own.is_empty() || taint[key] == own)
            };
            let has_value = |it: &Value| {
                it["operator"] == "Exists"
                    || it["value"].as_str().unwrap_or("") == taint["value"].as_str().unwrap_or("")
            };
            tolerations
                .iter()
                .any(|it| fits(it, "key") && fits(it, "effect") && has_value(it))
        };
        let hard = taints
            .iter()
            .filter(|taint| taint["effect"] != "PreferNoSchedule" && !is_tolerated(taint));
        hard.map(|taint| {
            let [key, value, effect] =
                ["key", "value", "effect"].map(|part| taint[part].as_str().unwrap_or_default());
            format!(
                "{key}{}{value}:{effect}",
                if value.is_empty() { "" } else { "=" }
            )
        })
        .collect()
    }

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

fn decoded<T: DeserializeOwned + Default>(json: Option<&str>) -> T {
    json.and_then(|json| serde_json::from_str(json).ok())
        .unwrap_or_default()
}
