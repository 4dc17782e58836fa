//! A pod's device claims, as far as the engine itself looks at them.
//!
//! The DynamicResources plugin decides everything about devices. This is for telling people what it
//! has decided, and for standing in for the cluster's controller in a simulation.

use std::fmt;

use berth_cluster::{Cluster, Kind, Object, Pod};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::cache::Cache;
use crate::messages::Change;

/// A device that a pod has been given.
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Device {
    pub claim: String,
    pub request: String,
    pub driver: String,
    pub pool: String,
    pub device: String,
}

/// A request for devices, of a pod that fits nowhere.
#[derive(Clone, Deserialize, Serialize)]
pub struct Shortage {
    /// None for an extended resource, whose claim is made only once the pod has a node.
    pub claim: Option<String>,
    /// Its name in the claim, or else the extended resource.
    pub request: String,
    /// What it asks for, such as "2 of gpu.example.com".
    pub wants: String,
    /// How many nodes could meet this request if it were the pod's only one.
    pub nodes: usize,
}

impl fmt::Display for Device {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}/{}/{}", self.driver, self.pool, self.device)
    }
}

impl fmt::Display for Shortage {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Self {
            claim,
            request,
            wants,
            ..
        } = self;
        match claim {
            Some(claim) => write!(formatter, "{wants} (claim {claim}, request {request})"),
            None => write!(formatter, "{wants} (resource {request})"),
        }
    }
}

pub(crate) fn are_needed_by(pod: &Pod, cluster: &Cluster) -> bool {
    pod.field("spec.resourceClaims")
        .is_some_and(|json| json != "[]")
        || cluster.device_classes_of(pod).next().is_some()
}

/// The names of the claims that the pod lists, and of those that were made from its templates.
pub(crate) fn claim_names(pod: &Pod) -> Vec<String> {
    let entries = ["spec.resourceClaims", "status.resourceClaimStatuses"].into_iter();
    let entries = entries.flat_map(|path| parse_list::<Value>(pod.field(path).as_deref()));
    entries
        .filter_map(|entry| Some(entry["resourceClaimName"].as_str()?.into()))
        .collect()
}

/// The devices of the claims that are reserved for the pod.
pub(crate) fn held_by(pod: &Pod, cluster: &mut Cluster) -> Vec<Device> {
    let mut devices = Vec::new();
    for claim in reserved_for(pod, cluster) {
        let results = claim.field("status.allocation.devices.results");
        let results = parse_list::<Device>(results.as_deref()).into_iter();
        devices.extend(results.map(|device| Device {
            claim: claim.name.to_string(),
            ..device
        }));
    }
    devices
}

/// Takes a pod that has gone out of its claims, and frees those that nobody else uses, as the
/// cluster's controller soon would.
pub(crate) fn release(pod: &Pod, cache: &mut Cache) {
    for claim in reserved_for(pod, &mut cache.cluster) {
        let mut users = parse_list::<Value>(claim.field("status.reservedFor").as_deref());
        users.retain(|user| user["name"] != *pod.name);
        let status = if users.is_empty() {
            Value::Null
        } else {
            json!({"reservedFor": users})
        };
        let Ok(released) = claim.patched(&json!({"status": status})) else {
            continue;
        };
        // The claim for an extended resource is made afresh for each node.
        let is_extended = claim
            .field("metadata.annotations[resource.kubernetes.io/extended-resource-claim]")
            .is_some();
        let change = if is_extended {
            Change::Deleted(claim)
        } else {
            Change::Applied(released)
        };
        cache.change_objects(&Kind::resource_claim(), change);
    }
}

fn reserved_for(pod: &Pod, cluster: &mut Cluster) -> Vec<Object> {
    if !are_needed_by(pod, cluster) {
        return Vec::new();
    }
    let matching = vec![
        ("status.reservedFor[*].name".into(), pod.name.to_string()),
        ("metadata.namespace".into(), pod.namespace.to_string()),
    ];
    let names = cluster.find_objects(Kind::RESOURCE_CLAIM, matching, "metadata.name".into());
    let claim = |name: String| {
        cluster
            .objects()
            .get(Kind::RESOURCE_CLAIM, &pod.namespace, &name)
            .cloned()
    };
    parse_list(Some(&names))
        .into_iter()
        .filter_map(claim)
        .collect()
}

pub(crate) fn parse_list<T: serde::de::DeserializeOwned>(json: Option<&str>) -> Vec<T> {
    json.and_then(|json| serde_json::from_str(json).ok())
        .unwrap_or_default()
}
