//! What passes between the engine and its driver.

use std::sync::Arc;

use berth_cluster::{Kind, Name, Node, Object, Pod};
use berth_plugin::ObjectRef;
use serde_json::Value;

use crate::Policy;

#[expect(clippy::large_enum_variant, reason = "most events are pods")]
pub enum Event {
    Node(Change<Node>),
    Pod(Change<Pod>),
    Object(Kind, Change<Object>),
    /// The outcome of [`Command::Write`].
    Written(Ticket, Result<(), String>),
    /// A [`Command::Bind`] can never land. Success needs no event, since the watch shows it.
    BindingRefused(Ticket, String),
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
    Write(Ticket, Vec<Write>),
    Bind(Binding),
    Report(Report),
    Preempt(Preemption),
    ClearNomination(Arc<Pod>),
}

/// Names one reservation, so that a late reply cannot end a newer one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ticket {
    pub(crate) uid: Name,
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
    pub ticket: Ticket,
    pub pod: Arc<Pod>,
    pub node: Name,
    pub annotations: Vec<(String, String)>,
}

/// Why a pod is still pending.
pub struct Report {
    pub pod: Arc<Pod>,
    /// Something failed, as opposed to the pod not fitting.
    pub is_error: bool,
    pub message: String,
    pub nominated_node: Option<Name>,
}

pub struct Preemption {
    pub pod: Arc<Pod>,
    pub node: Name,
    pub victims: Vec<Arc<Pod>>,
}
