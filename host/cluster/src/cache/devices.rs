//! Which pools of devices each node can reach, and when they last changed.
//!
//! An allocated claim names its devices by pool, and only a pool's slices say where those are. The
//! host keeps that join, so that a plugin can tell which nodes a change concerns without reading
//! every claim.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::interner::Interner;
use super::node_index::{Key, NodeIndex};
use super::{Cluster, Facet, Facets, Generation, NodeId, Scope};
use crate::model::Reach;
use crate::{Kind, Name, Object};

/// The names of the two columns.
pub(crate) const POOLS_COLUMN: &str = "devicePools";
pub(crate) const STAMPS_COLUMN: &str = "deviceStamp";

/// Shared by all clusters, so that a plugin which meets several never sees one stamp twice.
static LAST_STAMP: AtomicI64 = AtomicI64::new(0);

fn next_stamp() -> i64 {
    LAST_STAMP.fetch_add(1, Relaxed) + 1
}

/// A driver, and the name of one of its pools.
type PoolKey = (Name, Name);

pub(super) struct Devices {
    /// Its members are a slice's name with that of one device, or with "" for all of them.
    index: NodeIndex,
    index_stamp: u64,
    slices: HashMap<Name, Slice>,
    pools: HashMap<PoolKey, Pool>,
    /// By node id. None until it is read, and again once it may have changed.
    nodes: Vec<Option<NodePools>>,
    pub texts: Interner,
    synced: Generation,
}

/// What a slice has put in the index.
struct Slice {
    pool: PoolKey,
    entries: Vec<(Key, Arc<Reach>)>,
}

#[derive(Default)]
struct Pool {
    slices: usize,
    /// When one of its slices last changed.
    slices_stamp: i64,
    /// The nodes that have it in their `NodePools`, and some that no longer do.
    nodes: BTreeSet<NodeId>,
}

struct NodePools {
    /// The id of its value in the column of pools.
    text: u32,
    stamp: i64,
}

/// An item of a node's value in the column of pools.
#[derive(Serialize)]
struct Row<'a> {
    driver: &'a str,
    pool: &'a str,
    stamp: i64,
    /// The slices that the node can reach. One that selects nodes for each device has a list of those.
    slices: BTreeMap<&'a str, Option<Vec<&'a str>>>,
}

/// The parts of a device, or of an allocation's result, that say where it is.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Whereabouts<'a> {
    name: String,
    driver: String,
    pool: String,
    #[serde(borrow)]
    node_name: Option<&'a RawValue>,
    #[serde(borrow)]
    node_selector: Option<&'a RawValue>,
    #[serde(borrow)]
    all_nodes: Option<&'a RawValue>,
}

impl Default for Devices {
    fn default() -> Self {
        Self {
            index: NodeIndex::new(""),
            index_stamp: 0,
            slices: HashMap::default(),
            pools: HashMap::default(),
            nodes: Vec::new(),
            texts: Interner::default(),
            synced: Generation::default(),
        }
    }
}

impl Cluster {
    /// For each node, the id of the pools that it can reach.
    pub(crate) fn device_pools(&mut self, scope: Scope) -> Arc<[u32]> {
        self.device_column(scope, |node| node.text)
    }

    /// For each node, a number that changes with the slices or the allocations of those pools.
    pub(crate) fn device_stamps(&mut self, scope: Scope) -> Arc<[i64]> {
        self.device_column(scope, |node| node.stamp)
    }

    fn device_column<T>(&mut self, scope: Scope, cell: impl Fn(&NodePools) -> T) -> Arc<[T]> {
        let mut devices = self.devices.take().unwrap_or_default();
        devices.catch_up(self);
        let count = self.nodes.len() as NodeId;
        let read = |node| cell(devices.of(node, self));
        let cells = match scope {
            Scope::Batch(batch) => batch.iter().copied().map(read).collect(),
            Scope::Cluster => (0..count).map(read).collect(),
        };
        self.devices = Some(devices);
        cells
    }
}

impl Devices {
    fn catch_up(&mut self, cluster: &mut Cluster) {
        let mut stale = Vec::from_iter(cluster.nodes.len() as NodeId..self.nodes.len() as NodeId);
        let facets = Facets::from(Facet::Labels) | Facet::Identity;
        cluster.changed_nodes(facets, self.synced, |node| stale.push(node));
        self.synced = cluster.generation();

        self.follow_slices(cluster, &mut stale);
        for node in stale {
            if let Some(old) = self.nodes.get_mut(node as usize).and_then(Option::take) {
                self.texts.release(old.text);
            }
        }
        self.nodes.resize_with(cluster.nodes.len(), || None);
        self.follow_claims(cluster);
    }

    /// Brings the index up to date, and adds to `stale` the nodes that the changes concern.
    fn follow_slices(&mut self, cluster: &mut Cluster, stale: &mut Vec<NodeId>) {
        let Some(store) = cluster.objects.existing_store(Kind::RESOURCE_SLICE) else {
            return;
        };
        let changed = store.take_changed();
        let names: BTreeSet<Name> = match &changed {
            Some(changed) => changed.iter().map(|slice| slice.name.clone()).collect(),
            None => (store.keys().map(|(_, name)| name))
                .chain(self.slices.keys())
                .cloned()
                .collect(),
        };
        let mut reaches = foldhash::HashSet::default();
        for name in &names {
            if let Some(old) = self.slices.remove(name) {
                self.remove_slice(old, stale);
            }
            if let Some(object) = store.view(&(Name::default(), name.clone())) {
                let slice = Slice::of(object);
                reaches.extend(slice.entries.iter().map(|(_, reach)| reach.clone()));
                self.add_slice(name, slice, stale);
            }
        }
        cluster.work.objects_visited += names.len() as u64;
        stale.extend(cluster.nodes_reached(&reaches));
    }

    fn add_slice(&mut self, name: &Name, slice: Slice, stale: &mut Vec<NodeId>) {
        for (key, reach) in &slice.entries {
            self.index.insert(key, reach, &mut self.index_stamp);
        }
        let pool = self.pools.entry(slice.pool.clone()).or_default();
        pool.slices += 1;
        pool.slices_stamp = next_stamp();
        stale.extend(std::mem::take(&mut pool.nodes));
        self.slices.insert(name.clone(), slice);
    }

    fn remove_slice(&mut self, slice: Slice, stale: &mut Vec<NodeId>) {
        for (key, reach) in &slice.entries {
            self.index.delete(key, reach, &mut self.index_stamp);
        }
        let pool = self.pools.entry(slice.pool.clone()).or_default();
        pool.slices -= 1;
        pool.slices_stamp = next_stamp();
        stale.extend(std::mem::take(&mut pool.nodes));
        if pool.slices == 0 {
            self.pools.remove(&slice.pool);
        }
    }

    /// Gives a new stamp to the nodes of each pool in which a changed claim has or had a device.
    fn follow_claims(&mut self, cluster: &mut Cluster) {
        let Some(store) = cluster.objects.existing_store(Kind::RESOURCE_CLAIM) else {
            return;
        };
        let Some(changed) = store.take_changed() else {
            for node in self.nodes.iter_mut().flatten() {
                node.stamp = next_stamp();
            }
            return;
        };
        let mut pools = BTreeSet::new();
        for claim in &changed {
            for result in list(claim, "status.allocation.devices.results") {
                pools.insert((result.driver.into(), result.pool.into()));
            }
        }
        for pool in pools.iter().filter_map(|key| self.pools.get(key)) {
            let stamp = next_stamp();
            for node in &pool.nodes {
                if let Some(Some(node)) = self.nodes.get_mut(*node as usize) {
                    node.stamp = stamp;
                }
            }
        }
    }

    fn of(&mut self, node: NodeId, cluster: &Cluster) -> &NodePools {
        self.nodes[node as usize].get_or_insert_with(|| {
            let groups = self.index.groups_of(cluster.node(node));
            let mut rows: BTreeMap<&PoolKey, Row> = BTreeMap::new();
            for (slice, device) in groups.iter().flat_map(|group| &group.members) {
                let key = &self.slices[slice].pool;
                let pool = self.pools.entry(key.clone()).or_default();
                pool.nodes.insert(node);
                let row = rows.entry(key).or_insert_with(|| Row {
                    driver: &key.0,
                    pool: &key.1,
                    stamp: pool.slices_stamp,
                    slices: BTreeMap::new(),
                });
                let devices = row.slices.entry(slice).or_default();
                if !device.is_empty() {
                    devices.get_or_insert_default().push(device);
                }
            }
            let rows: Vec<Row> = rows.into_values().collect();
            let text = serde_json::to_string(&rows).ok();
            NodePools {
                text: self
                    .texts
                    .acquire(text.as_deref().filter(|_| !rows.is_empty())),
                stamp: next_stamp(),
            }
        })
    }
}

impl Slice {
    fn of(slice: &Object) -> Self {
        let text = |path| Name::from(slice.field(path).unwrap_or_default());
        let key = |device: &str| (slice.name.clone(), Name::from(device));
        let mut entries = Vec::new();
        let own = ["spec.nodeName", "spec.nodeSelector", "spec.allNodes"];
        match own
            .iter()
            .find_map(|path| Reach::parse(slice.raw_field(path)?))
        {
            Some(reach) => entries.push((key(""), Arc::new(reach))),
            None => {
                for device in list(slice, "spec.devices") {
                    let fields = [device.node_name, device.node_selector, device.all_nodes];
                    let reach = fields
                        .iter()
                        .find_map(|field| Reach::parse((*field)?.get()));
                    entries.extend(reach.map(|reach| (key(&device.name), Arc::new(reach))));
                }
            }
        }
        Self {
            pool: (text("spec.driver"), text("spec.pool.name")),
            entries,
        }
    }
}

fn list<'a>(object: &'a Object, path: &str) -> Vec<Whereabouts<'a>> {
    let json = object.raw_field(path);
    json.and_then(|json| serde_json::from_str(json).ok())
        .unwrap_or_default()
}
