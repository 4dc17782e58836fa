//! The fields of the built-in workloads. Each kind has only some of them.

use berth_cluster::{Labels, Owner, Selector};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::error::Error;
use crate::inventory::Item;

pub const CRON_JOB: &str = "batch/v1/CronJob";
pub const DAEMON_SET: &str = "apps/v1/DaemonSet";
pub const DEPLOYMENT: &str = "apps/v1/Deployment";
pub const JOB: &str = "batch/v1/Job";
pub const REPLICA_SET: &str = "apps/v1/ReplicaSet";
pub const REPLICATION_CONTROLLER: &str = "v1/ReplicationController";
pub const STATEFUL_SET: &str = "apps/v1/StatefulSet";

/// A StatefulSet's names are fixed, so it comes first and takes them.
pub const KINDS: [&str; 7] = [
    STATEFUL_SET,
    DAEMON_SET,
    DEPLOYMENT,
    REPLICA_SET,
    REPLICATION_CONTROLLER,
    CRON_JOB,
    JOB,
];

/// A workload as the input has it.
pub struct Written {
    pub item: Item,
    pub metadata: Metadata,
    /// For a CronJob, that of its Jobs.
    pub spec: Spec,
    pub status: Value,
    /// None if it is empty, since that adopts nothing.
    pub selector: Option<Selector>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Object {
    metadata: Metadata,
    spec: Spec,
    status: Value,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    pub uid: Option<String>,
    pub labels: Labels,
    pub annotations: Value,
    pub resource_version: Option<Value>,
    pub owner_references: Vec<Owner>,
    pub deletion_timestamp: Option<Value>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    pub replicas: Option<u32>,
    pub selector: Value,
    pub template: Option<Map<String, Value>>,
    pub paused: bool,
    #[serde(alias = "updateStrategy")]
    pub strategy: Update,

    pub ordinals: Ordinals,
    pub pod_management_policy: String,
    pub volume_claim_templates: Vec<Value>,

    pub parallelism: Option<u32>,
    pub completions: Option<u32>,
    pub completion_mode: String,
    pub suspend: bool,
    pub backoff_limit: Option<u32>,
    pub pod_failure_policy: Value,
    job_template: Option<Box<Object>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Ordinals {
    pub start: u32,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Update {
    pub r#type: String,
    pub rolling_update: RollingUpdate,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RollingUpdate {
    pub max_surge: Option<Count>,
    pub max_unavailable: Option<Count>,
    pub partition: u32,
}

/// A number of pods, or a percentage of them.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "Value")]
pub enum Count {
    Pods(u32),
    Percent(u32),
}

impl TryFrom<Value> for Count {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let count = match &value {
            Value::String(text) => text
                .strip_suffix('%')
                .and_then(|it| it.parse().ok())
                .map(Self::Percent),
            _ => value
                .as_u64()
                .and_then(|it| it.try_into().ok())
                .map(Self::Pods),
        };
        count.ok_or_else(|| format!("expected a number or a percentage, and found {value}"))
    }
}

impl Count {
    pub fn rounded_up(self, total: usize) -> usize {
        match self {
            Self::Pods(count) => count as usize,
            Self::Percent(percent) => total.saturating_mul(percent as usize).div_ceil(100),
        }
    }

    pub fn rounded_down(self, total: usize) -> usize {
        match self {
            Self::Pods(count) => count as usize,
            Self::Percent(percent) => total.saturating_mul(percent as usize) / 100,
        }
    }
}

impl Written {
    pub fn decode(item: &Item) -> Result<Self, Error> {
        let Object {
            metadata,
            mut spec,
            status,
        } = item.decode()?;
        if let Some(job) = spec.job_template.take() {
            spec = Spec {
                suspend: spec.suspend || job.spec.suspend,
                ..job.spec
            };
        }
        if item.kind == REPLICATION_CONTROLLER {
            spec.selector = json!({"matchLabels": spec.selector});
        }
        let selector: Option<Selector> = serde_json::from_value(spec.selector.clone())
            .map_err(|error| item.error(format!("spec.selector: {error}")))?;
        Ok(Self {
            item: item.clone(),
            metadata,
            spec,
            status,
            selector: selector.filter(|selector| !selector.is_empty()),
        })
    }

    /// Why the API server would not take it, of the reasons that bear on which pods it has.
    pub fn defect(&self) -> Option<&'static str> {
        let selector = self.selector.as_ref()?;
        let labels = self
            .spec
            .template
            .as_ref()?
            .get("metadata")
            .map(|it| it["labels"].clone());
        let labels: Labels = serde_json::from_value(labels.unwrap_or_default()).unwrap_or_default();
        if !selector.matches(&labels) {
            return Some("its selector does not match its template's labels");
        }
        let earlier = Self::decode(self.item.replaced.as_ref()?).ok()?.selector?;
        (earlier != *selector && self.item.kind != REPLICATION_CONTROLLER)
            .then_some("its selector cannot change")
    }

    pub fn is_stored(&self) -> bool {
        self.metadata.resource_version.is_some()
    }

    pub fn template(&self) -> Option<Value> {
        self.spec.template.clone().map(Value::from)
    }
}
