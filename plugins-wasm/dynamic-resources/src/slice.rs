//! ResourceSlices with their devices, and the rules that taint those.

use std::cell::RefCell;
use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use crate::amount::Amount;
use crate::capacity::Capacities;
use crate::claim::{Toleration, or_default};
use crate::selector::{Attribute, Matches, Subject};

pub const SLICE: &str = "resource.k8s.io/v1/ResourceSlice";
pub const TAINT_RULE: &str = "resource.k8s.io/v1/DeviceTaintRule";

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Slice {
    pub metadata: Named,
    pub spec: Spec,
    /// Which of its devices some selectors match. That does not change as they are allocated.
    #[serde(skip)]
    pub matches: RefCell<Matches>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Named {
    pub name: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    pub driver: String,
    pub pool: PoolVersion,
    pub node_name: Option<String>,
    pub node_selector: Option<Value>,
    pub per_device_node_selection: bool,
    pub shared_counters: Vec<CounterSet>,
    #[serde(deserialize_with = "or_default")]
    pub devices: Vec<Device>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PoolVersion {
    pub generation: i64,
    pub resource_slice_count: usize,
}

/// What a pool's devices share, or what one of them takes of that.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CounterSet {
    #[serde(alias = "counterSet")]
    pub name: String,
    pub counters: BTreeMap<String, Counter>,
    compatibility_groups: Option<IgnoredAny>,
}

#[derive(Deserialize)]
pub struct Counter {
    pub value: Amount,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Device {
    pub name: String,
    /// Moved into `subject` by [`Slice::prepare`].
    attributes: BTreeMap<String, Attribute>,
    #[serde(skip)]
    pub subject: Subject,
    pub capacity: Capacities,
    pub allow_multiple_allocations: bool,
    pub consumes_counters: Vec<CounterSet>,
    pub taints: Vec<Taint>,
    pub node_name: Option<String>,
    pub node_selector: Option<Value>,
    pub binds_to_node: bool,
    pub binding_conditions: Vec<String>,
    pub binding_failure_conditions: Vec<String>,
    #[serde(alias = "nodeAllocatableResourceMappings")]
    node_allocatable_resources: Option<IgnoredAny>,
}

#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Taint {
    key: String,
    value: String,
    effect: String,
}

/// The `spec` of a DeviceTaintRule.
#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct TaintRule {
    /// None selects no device.
    device_selector: Option<RuleSelector>,
    pub taint: Taint,
}

#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
struct RuleSelector {
    driver: Option<String>,
    pool: Option<String>,
    device: Option<String>,
}

impl Slice {
    /// Turns each device's attributes and capacities into what selectors see.
    pub fn prepare(&mut self) {
        for device in &mut self.spec.devices {
            let attributes = std::mem::take(&mut device.attributes);
            let capacities = device
                .capacity
                .iter()
                .map(|(name, capacity)| (name.clone(), capacity.value));
            device.subject = Subject::new(
                &self.spec.driver,
                attributes,
                capacities,
                device.allow_multiple_allocations,
            );
        }
    }
}

impl Device {
    /// Whether it comes with a rule from a feature gate that is off by default, and that Berth lacks.
    pub fn is_unsupported(&self) -> bool {
        let mut counters = self.consumes_counters.iter();
        self.node_allocatable_resources.is_some()
            || counters.any(|set| set.compatibility_groups.is_some())
    }
}

impl Taint {
    pub fn repels(&self, tolerations: &[Toleration]) -> bool {
        let is_tolerated = |it: &Toleration| {
            (it.key.is_empty() || it.key == self.key)
                && (it.effect.is_empty() || it.effect == self.effect)
                && (it.operator == "Exists" || it.value == self.value)
        };
        matches!(&*self.effect, "NoSchedule" | "NoExecute") && !tolerations.iter().any(is_tolerated)
    }
}

impl TaintRule {
    pub fn selects(&self, driver: &str, pool: &str, device: &str) -> bool {
        let allows = |wanted: &Option<String>, name| wanted.as_deref().is_none_or(|it| it == name);
        let selector = self.device_selector.as_ref();
        selector.is_some_and(|it| {
            allows(&it.driver, driver) && allows(&it.pool, pool) && allows(&it.device, device)
        })
    }
}
