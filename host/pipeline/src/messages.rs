//! What passes between the engine and its driver.

use std::sync::Arc;

use berth_cluster::{
    Edit, GroupKey, Kind, KubernetesVersion, Name, Node, Object, Pod, ResourceVersion, Time,
    Unavailable,
};
use berth_plugin::ObjectRef;

use crate::policy::Policy;

/// Why a request to the API server failed. The engine only passes it on, into a pod's message.
pub type Cause = Box<dyn std::error::Error + Send + Sync>;

/// Something that has happened, as the driver tells the engine.
#[expect(clippy::large_enum_variant, reason = "most events are pods")]
pub enum Event {
    Node(Change<Node>),
    Pod(Change<Pod>),
    /// Part of a list of all pods. A list that fails starts again with a first page.
    PodPage {
        pods: Vec<Pod>,
        is_first: bool,
    },
    /// The pages so far have had all the pods that exist, as [`Change::Listed`] has.
    PodsListed,
    Object(Kind, Change<Object>),
    /// This kind cannot be watched. That holds until it is listed.
    Unavailable(Kind, Unavailable),
    /// The outcome of [`Command::Write`]: the version that each write gave its object.
    Written(ReservationId, Result<Vec<ResourceVersion>, WriteFailure>),
    /// A [`Command::Bind`] can never land. Success needs no event, since the watch shows it.
    BindingRefused(ReservationId, Cause),
    /// A victim of this preemption could not be deleted.
    PreemptionFailed(Preemption, Cause),
    /// The API server's version. It comes before any pod that this version has stored.
    ServerVersion(KubernetesVersion),
    /// A new policy. It takes over once the kinds that it reads are listed.
    Reloaded(Policy),
}

/// What a watch reports.
pub enum Change<T> {
    Applied(T),
    Deleted(T),
    /// All that exist. Any other is gone.
    Listed(Vec<T>),
}

/// Something that the engine asks its driver to do.
pub enum Command {
    /// Make these writes in order, and always answer with [`Event::Written`].
    Write(ReservationId, Vec<Write>),
    /// Bind a pod, and send [`Event::BindingRefused`] if that can never land.
    Bind(Binding),
    /// Tell people, in the pod's status and an event.
    Report(Report),
    /// Delete the victims, and send [`Event::PreemptionFailed`] if one cannot be.
    Preempt(Preemption),
    /// Show in `nominatedNodeName` the node on which a pod waits for its binding.
    ShowNode(Arc<Pod>, Name),
    /// Remove `nominatedNodeName` from the pod's status.
    ClearNomination(Arc<Pod>),
    /// Only to be logged and counted.
    Shadowed(Finding),
    Group(GroupCommand),
}

/// Something to do about a PodGroup.
pub enum GroupCommand {
    /// Send this merge patch to its status. It names a version, and a conflict needs no answer.
    SetStatus(GroupRef, serde_json::Value),
    /// Tell people in an event.
    Warn {
        group: GroupRef,
        scheduler: Name,
        message: String,
    },
    /// Send an [`Event::Pod`] for each of its pods that has succeeded, which the watch leaves out.
    FindSucceeded(Arc<GroupKey>),
}

/// A PodGroup that exists.
#[derive(Clone)]
pub struct GroupRef {
    pub kind: &'static str,
    pub key: Arc<GroupKey>,
    pub uid: Name,
}

/// Names one reservation, or one call that asked for writes, so that a late reply ends no newer one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ReservationId {
    pub uid: Name,
    pub(crate) serial: u64,
}

/// A change that a plugin makes to an object.
#[derive(Clone)]
pub struct Write {
    pub object: ObjectRef,
    pub edit: Edit,
    /// The version that it changes. None if the kind is not watched, or the object is new.
    pub resource_version: Option<String>,
}

/// One of several writes failed, and those after it were not sent.
pub struct WriteFailure {
    /// The version that each write before it gave its object.
    pub landed: Vec<ResourceVersion>,
    pub cause: Cause,
    /// Its object as it is now, if the write may have landed although it was reported to have failed.
    pub read_back: Option<Box<Object>>,
}

impl From<&str> for WriteFailure {
    fn from(cause: &str) -> Self {
        Self {
            landed: Vec::new(),
            cause: cause.into(),
            read_back: None,
        }
    }
}

/// A pod, and the node that it is to be bound to.
pub struct Binding {
    pub reservation_id: ReservationId,
    pub pod: Arc<Pod>,
    pub node: Name,
    pub annotations: Vec<(String, String)>,
    /// How many attempts it took, the one that succeeded included.
    pub attempts: u32,
    pub queued_at: Time,
}

/// Why a pod is still pending.
pub struct Report {
    pub pod: Arc<Pod>,
    pub reason: Reason,
    pub message: String,
    pub nominated_node: Option<Name>,
    /// The custom plugins that reject nodes which kube-scheduler's own plugins all pass.
    pub custom_blockers: Vec<Name>,
    /// It only repeats the last one, so that the pod's event does not expire.
    pub is_reminder: bool,
}

/// The reason in a pod's PodScheduled condition. An autoscaler adds nodes only for `Unschedulable`.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
pub enum Reason {
    Unschedulable,
    /// Something failed, as opposed to the pod not fitting.
    SchedulerError,
    /// A PreEnqueue plugin holds the pod back, or its gang is not complete.
    SchedulingGated,
    /// A plugin that declares `quota` has rejected it, whatever the node.
    QuotaExceeded,
}

/// The victims that must leave a node for a pod to fit there.
pub struct Preemption {
    pub pod: Arc<Pod>,
    pub node: Name,
    pub victims: Vec<Arc<Pod>>,
}

/// How the last step ended, if it attempted a pod.
pub struct Attempt {
    pub pod: Arc<Pod>,
    pub outcome: Outcome,
    /// Reserve refused the nodes that it was offered, and another attempt may well succeed.
    pub(crate) is_worth_repeating: bool,
}

/// The three ways in which an attempt ends.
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

/// What would have happened with a shadow plugin enforced.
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
