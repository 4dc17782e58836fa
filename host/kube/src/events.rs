//! Kubernetes events, in kube-scheduler's words.

use std::sync::{Arc, LazyLock};

use berth_cluster::{Name, Pod};
use berth_pipeline::GroupRef;
use http::StatusCode;
use jiff::Timestamp;
use serde::Serialize;
use serde_json::json;

use crate::api::{Api, escaped};
use crate::error::Error;

const MAX_NOTE_BYTES: usize = 1024;
/// Leaves room for a suffix in a name of 253 bytes.
const MAX_PREFIX_BYTES: usize = 230;
const MAX_INSTANCE_BYTES: usize = 128;

/// In a pod, the pod's name.
static HOST: LazyLock<String> =
    LazyLock::new(|| std::env::var("HOSTNAME").unwrap_or_else(|_| std::process::id().to_string()));

/// The object that an event is about.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Regarding {
    api_version: &'static str,
    kind: &'static str,
    namespace: Name,
    name: Name,
    uid: Name,
}

/// An event about a pod or its group, ready to be written.
pub struct PodEvent {
    regarding: Regarding,
    scheduler: Name,
    /// The type, the reason and the action.
    kind: [&'static str; 3],
    note: String,
    time: Timestamp,
    /// Fixed beforehand, so that a repeated request cannot make a second event.
    suffix: u64,
}

impl PodEvent {
    pub fn scheduled(pod: Arc<Pod>, node: &str) -> Self {
        let note = format!("Successfully assigned {pod} to {node}");
        Self::new(pod, ["Normal", "Scheduled", "Binding"], note)
    }

    pub fn failed_scheduling(pod: Arc<Pod>, message: &str) -> Self {
        Self::new(
            pod,
            ["Warning", "FailedScheduling", "Scheduling"],
            message.into(),
        )
    }

    pub fn blocked_by_plugins(pod: Arc<Pod>, plugins: &[Name]) -> Self {
        let note = format!(
            "Only {} keeps this pod off the nodes that have room. A cluster autoscaler cannot see that, and will add no node.",
            plugins.join(", ")
        );
        Self::new(pod, ["Warning", "BlockedByPlugin", "Scheduling"], note)
    }

    pub fn rolled_back(pod: Arc<Pod>, message: &str) -> Self {
        Self::new(
            pod,
            ["Warning", "PluginRolledBack", "Reloading"],
            message.into(),
        )
    }

    pub fn preempted(victim: Arc<Pod>, preemptor: &Pod, node: &str) -> Self {
        let note = format!("Preempted by pod {} on node {node}", preemptor.uid);
        Self {
            scheduler: preemptor.scheduler_name.clone(),
            ..Self::new(victim, ["Normal", "Preempted", "Preempting"], note)
        }
    }

    pub fn ignored_fields(group: GroupRef, scheduler: Name, message: String) -> Self {
        let regarding = Regarding {
            api_version: group.kind.trim_end_matches("/PodGroup"),
            kind: "PodGroup",
            namespace: group.key.namespace.clone(),
            name: group.key.name.clone(),
            uid: group.uid,
        };
        Self::about(
            regarding,
            scheduler,
            ["Warning", "IgnoredFields", "Scheduling"],
            message,
        )
    }

    fn new(pod: Arc<Pod>, kind: [&'static str; 3], note: String) -> Self {
        let regarding = Regarding {
            api_version: "v1",
            kind: "Pod",
            namespace: pod.namespace.clone(),
            name: pod.name.clone(),
            uid: pod.uid.clone(),
        };
        Self::about(regarding, pod.scheduler_name.clone(), kind, note)
    }

    fn about(
        regarding: Regarding,
        scheduler: Name,
        kind: [&'static str; 3],
        mut note: String,
    ) -> Self {
        if note.len() > MAX_NOTE_BYTES {
            note.replace_range(note.floor_char_boundary(MAX_NOTE_BYTES - 4).., " ...");
        }
        Self {
            scheduler,
            regarding,
            kind,
            note,
            time: Timestamp::now(),
            suffix: fastrand::u64(..),
        }
    }

    pub async fn write(&self, api: &Api) -> Result<(), Error> {
        let Self {
            regarding,
            scheduler,
            kind: [r#type, reason, action],
            note,
            time,
            suffix,
        } = self;
        let prefix = regarding.name[..regarding.name.floor_char_boundary(MAX_PREFIX_BYTES)]
            .trim_end_matches(['-', '.']);
        let instance = format!("{scheduler}-{}", *HOST);
        let event = json!({
            "apiVersion": "events.k8s.io/v1",
            "kind": "Event",
            "metadata": {"name": format!("{prefix}.{suffix:x}")},
            "eventTime": format!("{time:.6}"),
            "type": r#type,
            "reason": reason,
            "action": action,
            "note": note,
            "reportingController": scheduler,
            "reportingInstance": instance[..instance.floor_char_boundary(MAX_INSTANCE_BYTES)],
            "regarding": regarding,
        });
        match api
            .create(
                &format!(
                    "/apis/events.k8s.io/v1/namespaces/{}/events",
                    escaped(&regarding.namespace)
                ),
                &event,
            )
            .await
        {
            Err(error) if !error.is(StatusCode::CONFLICT) => Err(error),
            _ => Ok(()),
        }
    }
}
