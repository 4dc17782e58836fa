//! The nodes cache: what the scheduler knows about nodes, pods and watched objects.
//!
//! It holds facts and no verdicts, does no I/O and has one owner.

mod cache;
mod model;
mod reads;
mod version;

pub use cache::{
    Cluster, Facet, Facets, Generation, IntegerColumn, NodeId, ObjectKey, Objects, OtherPod,
    Placement, ResourceVersion, Scope, Selection, Totals, Transaction, Unavailable, ValueColumn,
    Work, WriterId,
};
pub use model::{
    AffinityTerm, DecodeError, Edit, GroupApi, GroupKey, Kind, Labels, Node, Object, Owner, Path,
    Pod, PodGroup, Reach, Resources, Selector, TermKind,
};
pub use reads::{DeclarationError, Declarations, ReadLog, Reader, Refusal};
pub use version::{Feature, KubernetesVersion, VersionError};

/// A name or a UID, cheap to clone.
pub type Name = std::sync::Arc<str>;

/// Time since the Unix epoch. Drivers supply it, and it never goes back.
pub type Time = std::time::Duration;
