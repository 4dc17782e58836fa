//! A pod from when the engine first sees it until the watch shows it bound.
//!
//! `docs/architecture.md` has a diagram of its states.

use std::sync::Arc;
use std::time::Duration;

use berth_cluster::{Generation, Name, Pod, ReadLog, Time};

use berth_plugin::ExtensionPoint;

use crate::policy::PluginId;
use crate::profiles::ProfileId;

/// A rejected pod is attempted at least this often, in case a plugin's declarations are wrong.
pub(crate) const LONGEST_UNSCHEDULABLE: Duration = Duration::from_secs(300);

/// Where a pod is on its way to a node.
///
/// The queue holds it in the first six states, and the reservations in the last four.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum PodState {
    /// It has scheduling gates, or belongs to another scheduler.
    Gated,
    /// It waits for an attempt.
    Active,
    /// Something has changed, so it waits for a look at whether its last rejection still stands.
    Recheck,
    /// It is due for an attempt or a recheck, but its last attempt was too recent.
    Backoff,
    /// Its last attempt failed, or PreEnqueue holds it back. It waits for a change that could help, or else for this time.
    Unschedulable { until: Time },
    /// It waits with its gang, for which another member stands in the queue.
    InGang,
    /// It is in its scheduling cycle.
    InFlight,
    /// It has a node, and the writes that Reserve asked for are under way.
    Writing,
    /// It has waited for objects since one time, and the first of its waits times out at the other.
    Waiting { since: Time, deadline: Time },
    /// It could be bound, and waits for the rest of its group or for writes that free something.
    Ready,
    /// Its binding has been sent, and may land at any moment.
    Binding,
}

/// A pending pod with its state and its history, like kube-scheduler's `QueuedPodInfo`.
pub(crate) struct QueuedPod {
    pub pod: Arc<Pod>,
    pub state: PodState,
    /// Its place among the pods of its priority.
    pub order: u64,
    /// It goes before the others of its priority, since its gang holds room.
    pub goes_first: bool,
    pub queued_at: Time,
    pub attempts: u32,
    /// The state of the cluster at its last attempt.
    pub attempted_at: Generation,
    /// The attempts in which it fitted nowhere.
    pub rejections: u32,
    /// The attempts since its last rejection in which something failed.
    pub errors: u32,
    pub backoff_ends: Time,
    /// Set while its last rejection may still stand. It is then rechecked before any new attempt.
    pub last_rejection: Option<LastRejection>,
    /// The nodes that Reserve rejected, or on which a write, a wait, a binding or an eviction failed,
    /// the latest last. They go behind the others, so that a retry does not repeat its failure.
    pub failed_nodes: Vec<Name>,
    /// Some of `failed_nodes` are there though Reserve accepted them.
    pub has_lost_node: bool,
    /// The failed attempts in which PostFilter or Unreserve asked for writes.
    pub remedies: u32,
    /// Since when its victims have been gone, and what they used has not been freed.
    pub awaits_release_since: Option<Time>,
    /// The last message about it, and when that was sent.
    pub reported: Option<(String, Time)>,
}

/// Why a pod is unschedulable, and so what could change that.
pub(crate) struct LastRejection {
    pub profile: ProfileId,
    /// The plugins that rejected it.
    pub plugins: Vec<PluginId>,
    /// Those of them that alone stand between it and a node that kube-scheduler would pass.
    pub custom_blockers: Vec<PluginId>,
    /// PreEnqueue, Filter or Reserve. Only a rejection by Filters can be rechecked on its own.
    pub point: ExtensionPoint,
    /// A PreFilter rejected the pod, whatever the node.
    pub is_outright: bool,
    /// It is that of the pod's whole gang, which only a whole attempt can look at again.
    pub is_of_gang: bool,
    /// When the rejection was last known to stand.
    pub since: Generation,
    /// What it rests on, if it is by Filters.
    pub reads: ReadLog,
    /// The same for all pods that the Filters cannot tell apart.
    pub class: u64,
    /// When to attempt it again, even if nothing has changed.
    pub retry_at: Time,
    /// No change brings another attempt before this time, because the last one asked for writes.
    pub rests_until: Time,
    /// No change brings another search for victims before this time, which pays for the last one.
    pub next_search: Time,
}

impl LastRejection {
    /// Whether the Filters that rejected the pod can tell by themselves if that still stands.
    pub fn can_be_rechecked(&self) -> bool {
        self.point == ExtensionPoint::Filter && !self.is_of_gang
    }

    /// A rejection that stands as of `since`, until something changes.
    pub fn new(
        profile: ProfileId,
        point: ExtensionPoint,
        plugins: Vec<PluginId>,
        since: Generation,
    ) -> Self {
        Self {
            profile,
            plugins,
            custom_blockers: Vec::new(),
            point,
            is_outright: false,
            is_of_gang: false,
            since,
            reads: ReadLog::default(),
            class: 0,
            retry_at: Time::MAX,
            rests_until: Time::ZERO,
            next_search: Time::ZERO,
        }
    }
}

impl QueuedPod {
    pub fn new(pod: Arc<Pod>, order: u64, now: Time) -> Self {
        Self {
            pod,
            state: PodState::InFlight,
            order,
            goes_first: false,
            queued_at: now,
            attempts: 0,
            attempted_at: Generation::default(),
            rejections: 0,
            errors: 0,
            backoff_ends: Time::ZERO,
            last_rejection: None,
            failed_nodes: Vec::new(),
            has_lost_node: false,
            remedies: 0,
            awaits_release_since: None,
            reported: None,
        }
    }

    /// Whether PreEnqueue held it back when it was last looked at.
    pub fn is_held(&self) -> bool {
        self.last_rejection
            .as_ref()
            .is_some_and(|it| it.point == ExtensionPoint::PreEnqueue)
    }

    /// Its priority, or just above that if it goes first.
    pub fn rank(&self) -> i32 {
        self.pod.priority.saturating_add(self.goes_first.into())
    }

    pub fn has_said(&self, message: &str) -> bool {
        self.reported
            .as_ref()
            .is_some_and(|(last, _)| last == message)
    }

    /// Whether the message is worth sending. If so, it counts as sent.
    pub fn is_news(&mut self, message: &str, now: Time) -> bool {
        let is_repeat = self
            .reported
            .as_ref()
            .is_some_and(|(last, time)| last == message && now < *time + LONGEST_UNSCHEDULABLE);
        if !is_repeat {
            self.reported = Some((message.into(), now));
        }
        !is_repeat
    }

    pub fn note_failure_on(&mut self, node: Name) {
        self.failed_nodes.retain(|earlier| *earlier != node);
        self.failed_nodes.push(node);
    }
}
