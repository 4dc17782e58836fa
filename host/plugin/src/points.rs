//! The table of extension points: every function that a plugin may export, one row each.
//!
//! Loading, type checks, a profile's lists, `onFailure`, metrics and `berth plugin list` all follow
//! from it. CONTRIBUTING.md says how to add a row.

use std::fmt;

use berth_cluster::NodeId;
use wasmtime::component::{ComponentNamedList, Lift, Lower, TypedFunc};

use crate::replies::{Candidate, PreFiltered, Rejection, Reserved, Verdicts};

/// What a guest returns: its answer, or the text of its error.
pub(crate) type Reply<T> = Result<T, String>;

/// What becomes of a pod's attempt when a plugin fails.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnFailure {
    /// The attempt ends, and the pod is retried.
    Reject,
    /// The attempt goes on without the plugin.
    Skip,
}

/// What the host knows of one extension point.
pub struct Row {
    /// The name of its interface in `plugin.wit`, which has one function of the same name.
    pub name: &'static str,
    /// Its `extension_point` label in the metrics, spelled as kube-scheduler's is.
    pub label: &'static str,
    /// The list of a profile that a plugin can join by exporting it.
    pub list: Option<ExtensionPoint>,
    /// What its failure means, unless the plugin's configuration says otherwise.
    pub on_failure: OnFailure,
    /// Whether the guest needs no state from earlier calls, so that its instance may be replaced.
    pub starts_afresh: bool,
    /// Whether it may read the pod and the cluster.
    pub sees_pod: bool,
    /// Whether it may ask for writes.
    pub may_write: bool,
}

impl Row {
    /// What holds unless a row says otherwise.
    const USUAL: Self = Self {
        name: "",
        label: "",
        list: None,
        on_failure: OnFailure::Reject,
        starts_afresh: false,
        sees_pod: true,
        may_write: false,
    };
}

/// Turns the table into [`ExtensionPoint`] and [`Functions`].
macro_rules! extension_points {
    ($(
        $(#[$doc:meta])*
        $point:ident: fn $function:ident($($argument:ty),*) -> $reply:ty { $($key:ident: $value:expr),* }
    )*) => {
        /// A function that a plugin may export.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum ExtensionPoint {
            $($(#[$doc])* $point,)*
        }

        impl ExtensionPoint {
            pub const ALL: [Self; [$(Self::$point),*].len()] = [$(Self::$point),*];

            pub const fn row(self) -> &'static Row {
                match self {
                    $(Self::$point => &Row { $($key: $value,)* ..Row::USUAL },)*
                }
            }
        }

        /// The functions that one instance exports, each checked against its type.
        pub(crate) struct Functions {
            $(pub $function: Option<TypedFunc<($($argument,)*), ($reply,)>>,)*
        }

        impl Functions {
            pub fn find(exports: &mut impl Exports) -> wasmtime::Result<Self> {
                Ok(Self { $($function: exports.typed(ExtensionPoint::$point)?,)* })
            }
        }
    };
}

// New rows go at the end, because a row's position seeds the random numbers that its calls get.
extension_points! {
    /// Names the functions that are really implemented, for languages that must export them all.
    Implemented: fn implemented() -> Vec<String> {
        name: "implemented", label: "Configure", sees_pod: false
    }
    /// Takes the plugin's configuration, and returns its declarations.
    Configure: fn configure(String) -> Reply<Vec<String>> {
        name: "configure", label: "Configure", sees_pod: false
    }
    /// Looks at the pod once, before any node.
    PreFilter: fn pre_filter() -> Reply<PreFiltered> {
        name: "pre-filter", label: "PreFilter", list: Some(Self::Filter), starts_afresh: true
    }
    /// Passes or rejects each node of a batch.
    Filter: fn filter(Vec<NodeId>) -> Reply<Verdicts> {
        name: "filter", label: "Filter", list: Some(Self::Filter)
    }
    /// Says whether the pod is to be scored at all.
    PreScore: fn pre_score() -> Reply<bool> {
        name: "pre-score", label: "PreScore", on_failure: OnFailure::Skip, starts_afresh: true
    }
    /// Scores each node of a batch.
    Score: fn score(Vec<NodeId>) -> Reply<Vec<f64>> {
        name: "score", label: "Score", list: Some(Self::Score), on_failure: OnFailure::Skip
    }
    /// Brings raw scores into the range from 0 to 100.
    Normalize: fn normalize(Vec<f64>) -> Reply<Vec<f64>> {
        name: "normalize", label: "ScoreExtensionNormalize", on_failure: OnFailure::Skip,
        sees_pod: false
    }
    /// Accepts or refuses the chosen node, and may ask for annotations, writes and waits.
    Reserve: fn reserve(NodeId) -> Reply<Reserved> {
        name: "reserve", label: "Reserve", list: Some(Self::Reserve), starts_afresh: true,
        may_write: true
    }
    /// Hears that a reservation on the named node has ended without a binding.
    Unreserve: fn unreserve(String) -> Reply<()> {
        name: "unreserve", label: "Unreserve", on_failure: OnFailure::Skip, may_write: true
    }
    /// Gives the pod a key, by which the queue is sorted.
    QueueSort: fn queue_sort() -> Reply<Vec<f64>> {
        name: "queue-sort", label: "QueueSort", list: Some(Self::QueueSort),
        on_failure: OnFailure::Skip, starts_afresh: true
    }
    /// Holds the pod back, or lets it be attempted.
    PreEnqueue: fn pre_enqueue() -> Reply<Option<Rejection>> {
        name: "pre-enqueue", label: "PreEnqueue", list: Some(Self::PreEnqueue), starts_afresh: true
    }
    /// Says which of a node's pods may be evicted for the pod, and at what cost.
    Victims: fn victims(NodeId, Vec<u32>) -> Reply<Vec<Candidate>> {
        name: "victims", label: "Victims", list: Some(Self::PostFilter), starts_afresh: true
    }
    /// Hears that no node fits, and may ask for writes.
    PostFilter: fn post_filter(Vec<NodeId>) -> Reply<String> {
        name: "post-filter", label: "PostFilter", list: Some(Self::PostFilter),
        on_failure: OnFailure::Skip, starts_afresh: true, may_write: true
    }
    /// Hears that the pod is bound to the named node, and may ask for writes.
    PostBind: fn post_bind(String) -> Reply<()> {
        name: "post-bind", label: "PostBind", list: Some(Self::PostBind),
        on_failure: OnFailure::Skip, starts_afresh: true, may_write: true
    }
}

/// Looks up an instance's functions.
pub(crate) trait Exports {
    /// None if the function is not exported, and an error if it has another type.
    fn typed<A, R>(&mut self, point: ExtensionPoint) -> wasmtime::Result<Option<TypedFunc<A, R>>>
    where
        A: ComponentNamedList + Lower,
        R: ComponentNamedList + Lift;
}

impl ExtensionPoint {
    /// The points for which a profile has a list of plugins. The others run along with these.
    pub fn with_lists() -> impl Iterator<Item = Self> {
        Self::ALL
            .into_iter()
            .filter(|point| point.row().list == Some(*point))
    }

    /// Whether it may rely on what PreFilter has left in the guest.
    pub(crate) fn has_cycle_state(self) -> bool {
        matches!(
            self,
            Self::PreScore | Self::Reserve | Self::Victims | Self::PostFilter
        )
    }

    /// As `plugin.wit` spells it.
    pub fn name(self) -> &'static str {
        self.row().name
    }

    pub(crate) fn interface(self) -> String {
        format!("berth:plugin/{self}@0.1.0")
    }
}

impl fmt::Display for ExtensionPoint {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.name())
    }
}
