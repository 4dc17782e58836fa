//! The [`Cluster`]: every node with its pods, the watched objects, and the indexes over them.
//!
//! This file has its fields and the questions that span them. The methods that change it are in
//! `nodes`, `pods` and `objects`, and a [`Transaction`] changes it tentatively.

mod census;
mod columns;
mod device_classes;
mod devices;
mod facets;
mod field_index;
mod history;
mod images;
mod interner;
mod moves;
mod node_index;
mod node_state;
mod nodes;
mod nominees;
mod object_store;
mod objects;
mod overlay;
mod pod_index;
mod pods;
mod sample;
mod scope;
mod sums;
mod tallies;
mod transaction;
mod usage;
mod volumes;
mod work;

pub(crate) use columns::Source;
pub use columns::{IntegerColumn, ValueColumn};
pub(crate) use devices::{POOLS_COLUMN, STAMPS_COLUMN};
pub use facets::{Facet, Facets};
pub use history::Generation;
pub(crate) use moves::Move;
pub use node_state::Totals;
pub use nominees::OtherPod;
pub use object_store::Unavailable;
pub use objects::{ObjectKey, Objects};
pub use overlay::{ResourceVersion, WriterId};
pub use pod_index::Selection;
pub use pods::Placement;
pub use scope::Scope;
pub use transaction::Transaction;
pub(crate) use volumes::VolumeColumn;
pub use work::Work;

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;

use crate::{AffinityTerm, KubernetesVersion, Name, Pod};

/// A node's position in every column. There are no gaps: the last node takes a removed one's id.
pub type NodeId = u32;

/// Counts every change to the cache, so that no two happen at the same tick.
type Tick = u64;

/// What the scheduler knows of the cluster, as kube-scheduler's cache does.
#[derive(Default)]
pub struct Cluster {
    nodes: Vec<node_state::NodeState>,
    node_ids: HashMap<Name, NodeId>,
    /// Every bound or assumed pod, by UID.
    pods: HashMap<Name, Placement>,
    /// Pods whose node is not known, by its name. They count again if it appears.
    stranded: HashMap<Name, Vec<Arc<Pod>>>,
    /// How many pods on known nodes have each priority.
    priorities: BTreeMap<i32, usize>,
    pod_index: pod_index::PodIndex,
    /// None until a plugin asks for sums of requests.
    usage: Option<Box<usage::Usage>>,
    /// The nominated pods with their nodes, by UID.
    nominees: BTreeMap<Name, (Arc<Pod>, Name)>,
    census: census::Census,
    images: images::Images,
    /// None until a plugin asks about the nodes' volumes.
    volumes: Option<Box<volumes::Volumes>>,
    /// None until a plugin asks about the nodes' devices.
    devices: Option<Box<devices::Devices>>,
    device_classes: device_classes::DeviceClasses,
    version: KubernetesVersion,
    columns: columns::Columns,
    objects: Objects,
    /// Boxed, because the whole `Cluster` is moved into the sandbox for each call of a plugin.
    history: Box<history::History>,
    journal: transaction::Journal,
    is_sample: bool,
    /// Whoever works on the cluster adds to this.
    pub work: Work,
}

impl Cluster {
    /// The version of kube-scheduler whose rules apply.
    pub fn version(&self) -> KubernetesVersion {
        self.version
    }

    /// Changes the rules. Results that plugins gave before are no longer valid.
    pub fn set_version(&mut self, version: KubernetesVersion) {
        self.version = version;
        self.review_device_classes();
        let resized = self
            .placements()
            .filter(|it| !it.assumed && it.pod.is_being_resized);
        let mut resized: Vec<Placement> = resized.cloned().collect();
        resized.sort_by(|a, b| a.pod.uid.cmp(&b.pod.uid));
        for Placement { pod, node, .. } in resized {
            self.confirm(pod.counted_as(version), node);
        }
    }

    /// The present moment, for asking later what has changed since.
    pub fn generation(&self) -> Generation {
        self.history.now()
    }

    /// Whether any of these facets changed after `since`, on any node.
    pub fn has_changed(&self, facets: Facets, since: Generation) -> bool {
        self.history.has_changed(facets, since)
    }

    /// Visits the nodes on which any of these facets changed after `since`, some more than once.
    pub fn changed_nodes(&self, facets: Facets, since: Generation, visit: impl FnMut(NodeId)) {
        self.history.changed(facets, since, visit);
    }

    /// When one of these facets of a node last changed, outside of any transaction.
    pub fn last_change_on(&self, node: NodeId, facets: Facets) -> Generation {
        self.history.last_change_on(node, facets)
    }

    /// Whether a pod that `matters` may have come or gone after `since`.
    pub(crate) fn has_moved(&self, since: Generation, matters: impl Fn(&Move) -> bool) -> bool {
        self.history.has_moved(since, matters)
    }

    /// How many pods match the selection, on each node in scope.
    pub fn count_pods(&self, selection: &Selection, scope: Scope) -> Vec<u32> {
        /// Up to this many nodes, reading their pods beats filling a column for the whole cluster.
        const FEW: usize = 4;
        if let Scope::Batch(batch) = scope
            && batch.len() <= FEW
        {
            let matches = |pod: &&Arc<Pod>| selection.matches(&pod.identity, &self.objects);
            let count_on = |id: &NodeId| self.pods_on(*id).iter().filter(matches).count() as u32;
            return batch.iter().map(count_on).collect();
        }
        let mut counts = vec![0; self.nodes.len()];
        self.pod_index.count(selection, &self.objects, &mut counts);
        match scope.part(counts.len()) {
            Some(batch) => batch.iter().map(|id| counts[*id as usize]).collect(),
            None => counts,
        }
    }

    /// The affinity terms of placed pods that select this pod, each with the nodes of its carriers.
    pub fn terms_selecting(&self, pod: &Pod) -> Vec<(&AffinityTerm, Vec<NodeId>)> {
        self.pod_index.terms_selecting(pod, &self.objects)
    }
}
