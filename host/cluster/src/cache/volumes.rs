//! How many volumes each CSI driver has on each node.
//!
//! The answer joins pods, claims, volumes and attachments, which is too slow to repeat for every
//! node at each attempt. So a node's counts are kept until one of the objects behind them changes.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use super::tallies::Anchor;
use super::{Cluster, Facet, Facets, Generation, NodeId, Objects, Scope};
use crate::{Object, Pod};

const CLAIM: &str = "v1/PersistentVolumeClaim";
const VOLUME: &str = "v1/PersistentVolume";
const CLASS: &str = "storage.k8s.io/v1/StorageClass";
const ATTACHMENT: &str = "storage.k8s.io/v1/VolumeAttachment";
const CSI_NODE: &str = "storage.k8s.io/v1/CSINode";

const BETA_CLASS: &str = "metadata.annotations[volume.beta.kubernetes.io/storage-class]";

/// The name of a column of numbers about volumes.
#[derive(Clone, Copy)]
pub(crate) enum VolumeColumn<'a> {
    /// `volumeLimit[DRIVER]`: how many the driver can attach, or -1 if it states no limit.
    Limit(&'a str),
    /// `hasDriver[DRIVER]`: 1 if the node's CSINode lists it.
    Installed(&'a str),
    /// `volumes[DRIVER]`: how many the node's pods use. Those of no CSI driver count under "".
    Used(&'a str),
    /// `attachedVolumes[DRIVER]`: those, and the ones that only a VolumeAttachment still holds.
    Attached(&'a str),
    /// `usesVolume[DRIVER/HANDLE]`: 1 if one of the node's pods does.
    Uses(Anchor),
}

impl<'a> VolumeColumn<'a> {
    pub fn parse(name: &'a str) -> Option<Self> {
        let (family, key) = name.strip_suffix(']')?.split_once('[')?;
        match family {
            "volumeLimit" => Some(Self::Limit(key)),
            "hasDriver" => Some(Self::Installed(key)),
            "volumes" => Some(Self::Used(key)),
            "attachedVolumes" => Some(Self::Attached(key)),
            "usesVolume" => Some(Self::Uses(Anchor::key(key))),
            _ => None,
        }
    }

    /// The kinds that it is made from.
    pub fn kinds(self) -> &'static [&'static str] {
        match self {
            Self::Limit(_) | Self::Installed(_) => &[CSI_NODE],
            Self::Used(_) | Self::Uses(_) => &[CLAIM, VOLUME, CLASS],
            Self::Attached(_) => &[CLAIM, VOLUME, CLASS, ATTACHMENT],
        }
    }

    fn read(self, node: &NodeVolumes) -> i64 {
        let driver = |name| node.drivers.iter().find(|it| it.name == name);
        match self {
            Self::Limit(name) => driver(name).and_then(|it| it.limit).unwrap_or(-1),
            Self::Installed(name) => driver(name).is_some_and(|it| it.is_installed).into(),
            Self::Used(name) => driver(name).map_or(0, |it| it.used),
            Self::Attached(name) => driver(name).map_or(0, |it| it.attached),
            Self::Uses(volume) => node.used.contains(&volume).into(),
        }
    }
}

#[derive(Default)]
pub(super) struct Volumes {
    /// By node id. None until it is read, and again once it may have changed.
    nodes: Vec<Option<NodeVolumes>>,
    /// The nodes whose counts were made from each object, or from its absence.
    dependents: HashMap<Anchor, BTreeSet<NodeId>>,
    synced: Generation,
}

#[derive(Default)]
struct NodeVolumes {
    drivers: Vec<Driver>,
    used: Vec<Anchor>,
    sources: Vec<Anchor>,
}

#[derive(Default)]
struct Driver {
    name: String,
    is_installed: bool,
    limit: Option<i64>,
    used: i64,
    attached: i64,
}

impl Cluster {
    pub(crate) fn volume_column(&mut self, column: VolumeColumn, scope: Scope) -> Arc<[i64]> {
        let mut volumes = self.volumes.take().unwrap_or_default();
        volumes.catch_up(self);
        let count = self.nodes.len() as NodeId;
        let read = |node| column.read(volumes.of(node, self));
        let cells = match scope {
            Scope::Batch(batch) => batch.iter().copied().map(read).collect(),
            Scope::Cluster => (0..count).map(read).collect(),
        };
        self.volumes = Some(volumes);
        cells
    }
}

impl Volumes {
    /// Forgets the counts that may have changed.
    fn catch_up(&mut self, cluster: &mut Cluster) {
        let mut stale = Vec::from_iter(cluster.nodes.len() as NodeId..self.nodes.len() as NodeId);
        let facets = Facets::from(Facet::Requested) | Facet::Identity;
        cluster.changed_nodes(facets, self.synced, |node| stale.push(node));
        self.synced = cluster.generation();

        for kind in [CLAIM, VOLUME, CLASS, ATTACHMENT, CSI_NODE] {
            let Some(store) = cluster.objects.existing_store(kind) else {
                continue;
            };
            let Some(changed) = store.take_changed() else {
                stale.extend(0..self.nodes.len() as NodeId);
                continue;
            };
            for object in changed {
                let source = match kind {
                    ATTACHMENT => {
                        source(kind, "", &object.field("spec.nodeName").unwrap_or_default())
                    }
                    _ => source(kind, &object.namespace, &object.name),
                };
                stale.extend(self.dependents.remove(&source).into_iter().flatten());
            }
        }
        for node in stale {
            self.forget(node);
        }
        self.nodes.resize_with(cluster.nodes.len(), || None);
    }

    fn forget(&mut self, node: NodeId) {
        let Some(old) = self.nodes.get_mut(node as usize).and_then(Option::take) else {
            return;
        };
        for source in old.sources {
            if let Some(nodes) = self.dependents.get_mut(&source) {
                nodes.remove(&node);
                if nodes.is_empty() {
                    self.dependents.remove(&source);
                }
            }
        }
    }

    fn of(&mut self, node: NodeId, cluster: &mut Cluster) -> &NodeVolumes {
        self.nodes[node as usize].get_or_insert_with(|| {
            let counted = count_volumes(node, cluster);
            for source in &counted.sources {
                self.dependents.entry(*source).or_default().insert(node);
            }
            cluster.work.objects_visited += counted.sources.len() as u64;
            counted
        })
    }
}

fn source(kind: &str, namespace: &str, name: &str) -> Anchor {
    Anchor::of((kind, namespace, name))
}

fn count_volumes(node: NodeId, cluster: &mut Cluster) -> NodeVolumes {
    let name = cluster.node(node).name.clone();
    let on_node = vec![("spec.nodeName".into(), name.to_string())];
    let attached = cluster.find_objects(
        ATTACHMENT,
        on_node,
        "spec.source.persistentVolumeName".into(),
    );
    let attached: Vec<String> = serde_json::from_str(&attached).unwrap_or_default();

    let mut counter = Counter {
        objects: &cluster.objects,
        counted: NodeVolumes::default(),
    };
    counter.counted.sources.push(source(ATTACHMENT, "", &name));
    counter.read_limits(&name);
    for pod in cluster.pods_on(node) {
        counter.add_pod(pod);
    }
    let mut lingering = Vec::new();
    for volume in attached {
        if let Some(Volume { driver, id }) = counter.volume_named(&volume)
            && !counter.counted.used.contains(&id)
            && !lingering.contains(&id)
        {
            lingering.push(id);
            counter.driver(&driver).attached += 1;
        }
    }
    counter.counted
}

/// Counts one node's volumes, and notes each object that it looks for.
struct Counter<'a> {
    objects: &'a Objects,
    counted: NodeVolumes,
}

struct Volume {
    /// Empty unless a CSI driver has it.
    driver: String,
    id: Anchor,
}

impl Volume {
    fn new(driver: &str, handle: &str) -> Self {
        Self {
            driver: driver.into(),
            id: Anchor::key(&format!("{driver}/{handle}")),
        }
    }
}

#[derive(Deserialize)]
struct Named {
    name: String,
    allocatable: Option<Allocatable>,
}

#[derive(Deserialize)]
struct Allocatable {
    count: Option<i64>,
}

impl<'a> Counter<'a> {
    fn get(&mut self, kind: &str, namespace: &str, name: &str) -> Option<&'a Object> {
        self.counted.sources.push(source(kind, namespace, name));
        self.objects.get(kind, namespace, name)
    }

    fn driver(&mut self, name: &str) -> &mut Driver {
        let drivers = &mut self.counted.drivers;
        let position = drivers
            .iter()
            .position(|it| it.name == name)
            .unwrap_or_else(|| {
                drivers.push(Driver {
                    name: name.into(),
                    ..Driver::default()
                });
                drivers.len() - 1
            });
        &mut drivers[position]
    }

    fn read_limits(&mut self, node: &str) {
        let drivers = self
            .get(CSI_NODE, "", node)
            .and_then(|it| it.field("spec.drivers"));
        for Named { name, allocatable } in list(drivers.as_deref()) {
            let driver = self.driver(&name);
            driver.is_installed = true;
            driver.limit = allocatable.and_then(|it| it.count);
        }
    }

    fn add_pod(&mut self, pod: &Pod) {
        for Named { name, .. } in list(pod.field("claims").as_deref()) {
            if let Some(volume) = self.volume_claimed(&pod.namespace, &name) {
                self.add_used(volume);
            }
        }
        for position in 0..list::<IgnoredAny>(pod.field("disks").as_deref()).len() {
            self.add_used(Volume::new("", &format!("disk {}/{position}", pod.uid)));
        }
    }

    fn add_used(&mut self, Volume { driver, id }: Volume) {
        if !self.counted.used.contains(&id) {
            self.counted.used.push(id);
            let driver = self.driver(&driver);
            driver.used += 1;
            driver.attached += 1;
        }
    }

    fn volume_named(&mut self, name: &str) -> Option<Volume> {
        let volume = self.get(VOLUME, "", name)?;
        Some(match volume.field("spec.csi.driver") {
            Some(driver) => Volume::new(
                &driver,
                &volume.field("spec.csi.volumeHandle").unwrap_or_default(),
            ),
            None => Volume::new("", name),
        })
    }

    /// A claim with no volume yet counts under its class's provisioner.
    fn volume_claimed(&mut self, namespace: &str, name: &str) -> Option<Volume> {
        let claim = self.get(CLAIM, namespace, name)?;
        if let Some(volume) = claim
            .field("spec.volumeName")
            .and_then(|it| self.volume_named(&it))
        {
            return Some(volume);
        }
        let class = claim
            .field(BETA_CLASS)
            .or_else(|| claim.field("spec.storageClassName"))?;
        let provisioner = self.get(CLASS, "", &class)?.field("provisioner")?;
        let is_in_tree = provisioner.starts_with("kubernetes.io/");
        let driver = if is_in_tree { "" } else { &provisioner };
        Some(Volume::new(driver, &format!("claim {namespace}/{name}")))
    }
}

fn list<T: DeserializeOwned>(json: Option<&str>) -> Vec<T> {
    json.and_then(|json| serde_json::from_str(json).ok())
        .unwrap_or_default()
}
