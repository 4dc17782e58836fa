//! A sample as Vela writes it: whole nodes, each with a list of its pods.
//!
//! An agent writes this form for Vela's scheduler, and a scheduler reads it from Vela's agents.

use std::collections::BTreeMap;

use berth_cluster::{Cluster, NodeId, Pod, Resources, Totals};
use berth_pipeline::Sample;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

/// Vela's form of a list of resources.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Amounts {
    milli_cpu: i64,
    memory_bytes: i64,
    ephemeral_storage: i64,
    extended_resources: Option<BTreeMap<String, i64>>,
}

/// What an agent's Score plugins gave a node.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Score {
    pub accumulated_score: i64,
    pub score_plugins_count: usize,
}

/// One entry of a sample.
#[derive(Deserialize)]
pub struct SampledNode {
    pub node: Box<RawValue>,
    #[serde(rename = "SamplingScore", alias = "samplingScore")]
    pub score: Option<Score>,
}

/// What Vela adds to a Node object.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Usage {
    #[serde(rename = "Pods", alias = "pods")]
    pods: Option<Vec<IgnoredAny>>,
    #[serde(rename = "QueuedPods", alias = "queuedPods")]
    queued_pods: Option<Vec<IgnoredAny>>,
    available_resources: Option<Amounts>,
    total_resources: Option<Amounts>,
    last_pod_added_timestamp: i64,
}

/// Writes a sample. The pods that are being committed are listed apart, as `QueuedPods`.
pub fn encode(
    sample: &Sample,
    cluster: &Cluster,
    is_committing: impl Fn(&Pod) -> bool,
) -> serde_json::Result<Value> {
    let mut nodes = Vec::with_capacity(sample.nodes.len());
    for &(id, score) in &sample.nodes {
        let node = node_with_usage(cluster, id, &is_committing)?;
        let score = Score {
            accumulated_score: score.round() as i64,
            score_plugins_count: sample.weights.len(),
        };
        let score = (score.score_plugins_count > 0).then_some(score);
        nodes.push(json!({"node": node, "SamplingScore": score, "clusterName": ""}));
    }
    Ok(json!({"nodes": nodes}))
}

/// The Node object, with the fields of [`Usage`] added.
fn node_with_usage(
    cluster: &Cluster,
    id: NodeId,
    is_committing: impl Fn(&Pod) -> bool,
) -> serde_json::Result<Value> {
    let node = cluster.node(id);
    let totals = cluster.totals(id);
    let mut pods = Vec::new();
    let mut queued_pods = Vec::new();
    for pod in cluster.pods_on(id).iter() {
        if is_committing(pod) {
            queued_pods.push(summary(pod));
        } else {
            pods.push(summary(pod));
        }
    }
    let available = node
        .allocatable
        .iter()
        .map(|(name, total)| (name, total.saturating_sub(totals.limits.get(name))));

    let mut object: Value = serde_json::from_str(node.json())?;
    for section in ["spec", "status"] {
        if object[section].is_null() {
            object[section] = json!({});
        }
    }
    object["Pods"] = pods.into();
    object["QueuedPods"] = queued_pods.into();
    object["availableResources"] = json!(Amounts::from_iter(available));
    object["totalResources"] = json!(Amounts::from_iter(node.allocatable.iter()));
    object["lastPodAddedTimestamp"] = (totals.last_pod_added / 1000).into();
    Ok(object)
}

fn summary(pod: &Pod) -> Value {
    let affinity = pod
        .field("spec.affinity")
        .and_then(|json| serde_json::from_str::<Value>(&json).ok());
    let resources = Amounts::from_iter(pod.limits().iter());
    json!({
        "Namespace": pod.namespace,
        "Name": pod.name,
        "Affinity": affinity,
        "TotalResources": resources,
    })
}

impl SampledNode {
    /// What the node's pods use. Vela counts limits alone, so they stand for the requests too.
    pub fn totals(&self) -> serde_json::Result<Totals> {
        let usage: Usage = serde_json::from_str(self.node.get())?;
        let total = usage.total_resources.unwrap_or_default();
        let available = usage.available_resources.as_ref().unwrap_or(&total);
        let available: Resources = available.iter().collect();
        let used = total
            .iter()
            .map(|(name, total)| (name, total.saturating_sub(available.get(name)).max(0)));
        let used: Resources = used.collect();
        let pods = usage.pods.map_or(0, |pods| pods.len());
        let queued_pods = usage.queued_pods.map_or(0, |pods| pods.len());
        Ok(Totals {
            pods: (pods + queued_pods) as u32,
            non_zero_requested: ["cpu", "memory"].map(|name| used.get(name).unsigned_abs()),
            requested: used.clone(),
            limits: used,
            last_pod_added: usage.last_pod_added_timestamp.saturating_mul(1000),
        })
    }
}

impl Amounts {
    fn iter(&self) -> impl Iterator<Item = (&str, i64)> {
        let extended = self
            .extended_resources
            .iter()
            .flatten()
            .map(|(name, amount)| (&**name, *amount));
        [
            ("cpu", self.milli_cpu),
            ("memory", self.memory_bytes),
            ("ephemeral-storage", self.ephemeral_storage),
        ]
        .into_iter()
        .chain(extended)
    }
}

impl<'a> FromIterator<(&'a str, i64)> for Amounts {
    fn from_iter<I: IntoIterator<Item = (&'a str, i64)>>(resources: I) -> Self {
        let mut amounts = Self::default();
        for (name, amount) in resources {
            match name {
                "cpu" => amounts.milli_cpu = amount,
                "memory" => amounts.memory_bytes = amount,
                "ephemeral-storage" => amounts.ephemeral_storage = amount,
                _ => {
                    let extended = amounts.extended_resources.get_or_insert_default();
                    extended.insert(name.into(), amount);
                }
            }
        }
        amounts
    }
}
