//! What passes between the engine and its driver.

use std::sync::Arc;

use berth_cluster::{Kind, Name, Node, Object, Pod, Time};
use berth_plugin::ObjectRef;
use serde_json::Value;

use crate::Policy;

#[expect(clippy::large_enum_variant, reason = "most events are pods")]
pub enum Event {
    Node(Change<Node>),
    Pod(Change<Pod>),
    Object(Kind, Change<Object>),
    /// The outcome of [`Command::Write`].
    Written(ReservationId, Result<(), String>),
    /// A [`Command::Bind`] can never land. Success needs no event, since the watch shows it.
    BindingRefused(ReservationId, String),
    /// A victim of this preemption could not be deleted.
    PreemptionFailed(Preemption, String),
    Reloaded(Policy),
}

pub enum Change<T> {
    Applied(T),
    Deleted(T),
    /// All that exist. Any other is gone.
    Listed(Vec<T>),
}

pub enum Command {
    Write(ReservationId, Vec<Write>),
    Bind(Binding),
    Report(Report),
    Preempt(Preemption),
    ClearNomination(Arc<Pod>),
    /// Only to be logged and counted.
    Shadowed(Finding),
}

/// Names one reservation, so that a late reply cannot end a newer one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ReservationId {
    pub uid: Name,
    pub(crate) serial: u64,
}

pub struct Write {
    pub object: ObjectRef,
    /// A JSON merge patch.
    pub patch: Value,
    /// The version that the plugin saw.
    pub resource_version: Option<String>,
}

pub struct Binding {
    pub reservation_id: ReservationId,
    pub pod: Arc<Pod>,
    pub node: Name,
    pub annotations: Vec<(String, String)>,
    /// With the one that succeeded.
    pub attempts: u32,
    pub queued_at: Time,
}

/// Why a pod is still pending.
pub struct Report {
    pub pod: Arc<Pod>,
    /// Something failed, as opposed to the pod not fitting.
    pub is_error: bool,
    pub message: String,
    pub nominated_node: Option<Name>,
    /// If kube-scheduler's own plugins would place the pod, the others that do not let them.
    pub custom_blockers: Vec<Name>,
}

pub struct Preemption {
    pub pod: Arc<Pod>,
    pub node: Name,
    pub victims: Vec<Arc<Pod>>,
}

/// How the last step ended, if it attempted a pod.
pub struct Attempt {
    pub pod: Arc<Pod>,
    pub outcome: Outcome,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Outcome {
    Placed,
    Unschedulable,
    Failed,
}

/// A shadow plugin's view of one decision.
pub struct Finding {
    pub plugin: Name,
    pub pod: Arc<Pod>,
    /// The node that the enforced plugins chose.
    pub enforced: Option<Name>,
    pub opinion: Opinion,
}

#[derive(Debug, PartialEq)]
pub enum Opinion {
    Agrees,
    /// With no node, the pod would have stayed pending.
    Differs {
        node: Option<Name>,
        reason: String,
    },
    Fails(String),
    /// It is over its time budget, or its watched objects are not listed yet.
    Skipped,
}
