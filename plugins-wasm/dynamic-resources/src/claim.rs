//! ResourceClaims and DeviceClasses.

use std::time::Duration;

use berth_sdk::k8s::NodeSelector;
use berth_sdk::{Nodes, ObjectRef, Pod};
use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use crate::amount::Amounts;

pub const CLAIM: &str = "resource.k8s.io/v1/ResourceClaim";
pub const CLASS: &str = "resource.k8s.io/v1/DeviceClass";
pub const FINALIZER: &str = "resource.kubernetes.io/delete-protection";
/// A request may have this many alternatives, and the first is worth as many points.
const MAX_ALTERNATIVES: usize = 8;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Claim {
    pub metadata: Metadata,
    pub spec: Spec,
    #[serde(deserialize_with = "or_default")]
    pub status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    pub name: String,
    pub namespace: String,
    pub annotations: Value,
    pub deletion_timestamp: Option<String>,
    pub finalizers: Vec<String>,
    owner_references: Vec<Owner>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Owner {
    name: String,
    uid: Option<String>,
    controller: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Spec {
    pub devices: Devices,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Devices {
    #[serde(deserialize_with = "or_default")]
    pub requests: Vec<Request>,
    pub constraints: Vec<Constraint>,
    pub config: Vec<Config>,
}

#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Request {
    pub name: String,
    pub exactly: Option<Alternative>,
    pub first_available: Vec<Alternative>,
}

/// One way to meet a request: its `exactly`, or an item of its `firstAvailable`.
#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Alternative {
    /// Empty for `exactly`.
    pub name: String,
    pub device_class_name: String,
    pub selectors: Vec<Selector>,
    pub allocation_mode: String,
    /// 0 stands for 1.
    pub count: u64,
    pub admin_access: bool,
    pub tolerations: Vec<Toleration>,
    pub capacity: Option<CapacityRequests>,
    pub derived_attributes: Option<IgnoredAny>,
}

#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct CapacityRequests {
    pub requests: Amounts,
}

#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Selector {
    pub cel: Expression,
}

#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Expression {
    pub expression: String,
}

#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Toleration {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub key: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub operator: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub value: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub effect: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    toleration_seconds: Option<i64>,
}

#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Constraint {
    /// Empty for all requests.
    pub requests: Vec<String>,
    pub match_attribute: Option<String>,
    pub distinct_attribute: Option<String>,
}

/// Settings for the driver, which are only passed on.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Config {
    pub requests: Vec<String>,
    pub opaque: Value,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub allocation: Option<Allocation>,
    pub reserved_for: Vec<Value>,
    pub devices: Vec<DeviceStatus>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Allocation {
    pub devices: Results,
    node_selector: Option<NodeSelector>,
    pub allocation_timestamp: Option<jiff::Timestamp>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Results {
    pub results: Vec<Allocated>,
}

/// One device of an allocation.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Allocated {
    request: String,
    pub driver: String,
    pub pool: String,
    pub device: String,
    pub admin_access: Option<bool>,
    #[serde(rename = "shareID")]
    pub share_id: Option<String>,
    pub consumed_capacity: Amounts,
    pub binding_conditions: Vec<String>,
    pub binding_failure_conditions: Vec<String>,
}

/// What a driver reports of an allocated device.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct DeviceStatus {
    pub driver: String,
    pub pool: String,
    pub device: String,
    #[serde(rename = "shareID")]
    pub share_id: Option<String>,
    #[serde(deserialize_with = "or_default")]
    pub conditions: Vec<Value>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Class {
    pub spec: ClassSpec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ClassSpec {
    pub selectors: Vec<Selector>,
    pub config: Vec<Config>,
}

impl Claim {
    pub fn reference(&self) -> ObjectRef {
        ObjectRef::new(CLAIM, &self.metadata.namespace, &self.metadata.name)
    }

    pub fn is_owned_by(&self, pod: &Pod) -> bool {
        let mut owners = self.metadata.owner_references.iter();
        owners.any(|owner| owner.controller && names(pod, &owner.name, owner.uid.as_deref()))
    }

    pub fn is_reserved_for(&self, pod: &Pod) -> bool {
        self.other_users(pod).len() < self.status.reserved_for.len()
    }

    /// The entries of `reservedFor` that are not this pod.
    pub fn other_users(&self, pod: &Pod) -> Vec<&Value> {
        let is_other = |user: &&Value| {
            !names(
                pod,
                user["name"].as_str().unwrap_or_default(),
                user["uid"].as_str(),
            )
        };
        self.status.reserved_for.iter().filter(is_other).collect()
    }

    /// For each node, whether a pod there could use the claim's allocation.
    pub fn availability(&self, nodes: &Nodes, binding_timeout: Duration) -> Vec<bool> {
        let selector = self
            .status
            .allocation
            .as_ref()
            .and_then(|it| it.node_selector.as_ref());
        match selector {
            _ if self.cannot_bind(binding_timeout) => vec![false; nodes.len()],
            Some(selector) => selector.select(nodes),
            None => vec![true; nodes.len()],
        }
    }

    /// What the alternatives that it has been allocated are worth.
    pub fn score(&self) -> u32 {
        let is_chosen = |name: &str| self.results().iter().any(|result| result.request == name);
        let score = |request: &Request| {
            let mut alternatives = request.first_available.iter();
            let chosen = alternatives.position(|it| is_chosen(&request.name_of(it)))?;
            Some(request.score_of(chosen))
        };
        self.spec.devices.requests.iter().filter_map(score).sum()
    }

    pub fn results(&self) -> &[Allocated] {
        let allocation = self.status.allocation.as_ref();
        allocation.map_or(&[], |allocation| &allocation.devices.results)
    }
}

/// A pod in a manifest has no UID, and is known by its name.
fn names(pod: &Pod, name: &str, uid: Option<&str>) -> bool {
    match pod.field("metadata.uid") {
        Some(own) => uid == Some(own),
        None => name == pod.name(),
    }
}

impl Request {
    pub fn alternatives(&self) -> &[Alternative] {
        match &self.exactly {
            Some(only) => std::slice::from_ref(only),
            None => &self.first_available,
        }
    }

    /// As results and constraints spell it: `REQUEST` or `REQUEST/ALTERNATIVE`.
    pub fn name_of(&self, alternative: &Alternative) -> String {
        match self.exactly {
            Some(_) => self.name.clone(),
            None => format!("{}/{}", self.name, alternative.name),
        }
    }

    /// Whether a constraint's or a configuration's list of requests takes in this alternative.
    pub fn is_covered(&self, alternative: &Alternative, listed: &[String]) -> bool {
        let covers = |name: &String| match name.split_once('/') {
            Some((request, within)) => request == self.name && within == alternative.name,
            None => *name == self.name,
        };
        listed.is_empty() || listed.iter().any(covers)
    }

    pub fn score_of(&self, alternative: usize) -> u32 {
        match self.exactly {
            Some(_) => 0,
            None => MAX_ALTERNATIVES.saturating_sub(alternative) as u32,
        }
    }
}

impl Alternative {
    /// None if it asks for all the devices that match.
    pub fn count(&self) -> Option<usize> {
        (self.allocation_mode != "All").then(|| self.count.max(1).try_into().unwrap_or(usize::MAX))
    }
}

/// For `deserialize_with`: the API server writes some empty lists as null.
pub fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    deserializer: D,
) -> Result<T, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}
