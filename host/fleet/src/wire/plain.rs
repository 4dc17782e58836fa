//! A sample as Vela writes it: whole nodes, each with a list of its pods.

use std::collections::BTreeMap;

use berth_cluster::{Cluster, NodeId, Pod, Resources, Totals};
use berth_pipeline::Sample;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Amounts {
    milli_cpu: i64,
    memory_bytes: i64,
    ephemeral_storage: i64,
    extended_resources: Option<BTreeMap<String, i64>>,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Score {
    pub accumulated_score: i64,
    pub score_plugins_count: usize,
}

#[derive(Deserialize)]
pub struct Sampled {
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

pub fn encode(
    sample: &Sample,
    cluster: &Cluster,
    is_queued: impl Fn(&Pod) -> bool,
) -> serde_json::Result<Value> {
    let sampled = |(id, score): &(NodeId, f64)| {
        let (node, totals) = (cluster.node(*id), cluster.totals(*id));
        let pods = |queued| {
            Value::from_iter(
                cluster
                    .pods_on(*id)
                    .iter()
                    .filter(|it| is_queued(it) == queued)
                    .map(|it| summary(it)),
            )
        };
        let left = node
            .allocatable
            .iter()
            .map(|(name, total)| (name, total.saturating_sub(totals.limits.get(name))));
        let mut object: Value = serde_json::from_str(node.json())?;
        for section in ["spec", "status"] {
            if object[section].is_null() {
                object[section] = json!({});
            }
        }
        (object["Pods"], object["QueuedPods"]) = (pods(false), pods(true));
        object["availableResources"] = json!(Amounts::from_iter(left));
        object["totalResources"] = json!(Amounts::from_iter(node.allocatable.iter()));
        object["lastPodAddedTimestamp"] = (totals.last_pod_added / 1000).into();
        let score = Score {
            accumulated_score: score.round() as i64,
            score_plugins_count: sample.weights.len(),
        };
        let score = Some(score).filter(|score| score.score_plugins_count > 0);
        Ok(json!({"node": object, "SamplingScore": score, "clusterName": ""}))
    };
    Ok(json!({"nodes": sample.nodes.iter().map(sampled).collect::<serde_json::Result<Vec<_>>>()?}))
}

fn summary(pod: &Pod) -> Value {
    let affinity = pod
        .field("spec.affinity")
        .and_then(|json| serde_json::from_str::<Value>(&json).ok());
    let resources = Amounts::from_iter(pod.limits().iter());
    json!({"Namespace": pod.namespace, "Name": pod.name, "Affinity": affinity, "TotalResources": resources})
}

impl Sampled {
    /// Vela counts limits alone, so they stand for the requests too.
    pub fn totals(&self) -> serde_json::Result<Totals> {
        let usage: Usage = serde_json::from_str(self.node.get())?;
        let total = usage.total_resources.unwrap_or_default();
        let available: Resources = usage
            .available_resources
            .as_ref()
            .unwrap_or(&total)
            .iter()
            .collect();
        let used = total
            .iter()
            .map(|(name, total)| (name, total.saturating_sub(available.get(name)).max(0)));
        let used: Resources = used.collect();
        Ok(Totals {
            pods: [usage.pods, usage.queued_pods]
                .iter()
                .flatten()
                .map(Vec::len)
                .sum::<usize>() as u32,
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
                    _ = amounts
                        .extended_resources
                        .get_or_insert_default()
                        .insert(name.into(), amount)
                }
            }
        }
        amounts
    }
}
