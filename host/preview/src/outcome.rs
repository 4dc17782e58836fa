//! What a simulation comes to.

use std::sync::Arc;

use berth_cluster::{Name, Pod};
use berth_manifests::WorkloadName;
use berth_pipeline::{Device, Shortage};
use serde::Serialize;

use crate::failures::PluginFailures;

/// What a simulation came to. It serialises as the output of `berth simulate -o json`.
#[derive(Default, Serialize)]
pub struct Outcome {
    pub placements: Vec<Placement>,
    /// The running pods that their own workloads delete, in scaling down or in a rollout.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub deleted: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub stuck: Vec<Stuck>,
    pub stats: Stats,
}

/// One pod's node, or the message that says why it has none.
#[derive(Default, Serialize)]
pub struct Placement {
    pub pod: String,
    #[serde(skip)]
    pub subject: Option<Arc<Pod>>,
    pub node: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub victims: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub devices: Vec<Device>,
    /// For a pod with no node, its requests for devices.
    #[serde(rename = "deviceRequests", skip_serializing_if = "Vec::is_empty")]
    pub shortages: Vec<Shortage>,
    /// The shadow plugins that would have decided otherwise.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub shadows: Vec<Dissent>,
}

/// A workload whose controller waits for a pod that is not placed.
#[derive(Serialize)]
pub struct Stuck {
    pub workload: String,
    pub message: String,
}

/// What a shadow plugin would have done with a pod.
#[derive(Serialize)]
pub struct Dissent {
    pub plugin: Name,
    pub node: Option<Name>,
    pub reason: String,
}

/// A simulation's totals.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Stats {
    pub placed: usize,
    pub unschedulable: usize,
    pub plugin_failures: PluginFailures,
    pub cache_hits: u64,
    pub scheduling_seconds: f64,
}

impl Placement {
    pub fn new(pod: &Arc<Pod>) -> Self {
        Self {
            pod: pod.to_string(),
            subject: Some(pod.clone()),
            ..Self::default()
        }
    }

    pub fn workload(&self) -> Option<WorkloadName> {
        WorkloadName::of(self.subject.as_ref()?)
    }
}
