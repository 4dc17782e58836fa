//! Reads a cluster from manifest files, for `berth simulate` and the other commands that take `-f`.
//!
//! Manifests lack what a live cluster would add, so this crate stands in for that. `documents`
//! splits files into objects, `workloads` and `claims` make what controllers would, and `admission`
//! and `objects` fill in the API server's defaults. `gaps` warns of what none of them models.

mod admission;
mod claims;
mod documents;
mod error;
mod gaps;
mod inventory;
mod json;
mod objects;
mod orphans;
mod version;
mod workloads;
mod yaml;

pub use admission::apply_defaults;
pub use error::Error;
pub use version::version_record;

use std::collections::HashSet;
use std::path::PathBuf;

use berth_cluster::{Kind, KubernetesVersion, Node, Object, Pod};

use self::admission::Admission;
use self::inventory::Inventory;

/// The cluster that some files describe.
#[derive(Clone)]
pub struct Manifests {
    pub nodes: Vec<Node>,
    /// In the order of the files. A workload's pods stand where the workload does.
    pub pods: Vec<Pod>,
    /// The version of the cluster that a snapshot was taken of.
    pub version: Option<KubernetesVersion>,
    others: Inventory,
}

impl Manifests {
    /// Each path is a file, a folder, or `-` for standard input.
    pub fn read(paths: &[PathBuf]) -> Result<Self, Error> {
        let mut inventory = Inventory::default();
        documents::read(paths, &mut |item| inventory.add(item))?;
        gaps::warn_of_unmodelled_kinds(&inventory);
        let nodes: Vec<Node> = inventory
            .take("v1/Node")
            .map(|item| objects::node(&item))
            .collect::<Result<_, _>>()?;

        let admission = Admission::new(&inventory)?;
        let mut pods = Vec::new();
        let mut uids = HashSet::new();
        for item in inventory.take("v1/Pod") {
            let mut pod = admission.admit(&item)?;
            // The API server gives each copy of a manifest a UID of its own.
            if !uids.insert(pod.uid.clone()) {
                pod = admission.admit(&item.without_uid()?)?;
            }
            let pod = claims::make(pod, &item, &mut inventory)?;
            pods.push((item.order, pod));
        }
        for item in workloads::expand(&mut inventory, pods.iter().map(|(_, pod)| pod))? {
            let pod = claims::make(admission.admit(&item)?, &item, &mut inventory)?;
            pods.push((item.order, pod));
        }
        pods.sort_by_key(|(order, _)| *order);
        let pods: Vec<_> = pods.into_iter().map(|(_, pod)| pod).collect();
        gaps::warn_of_missing_nodes(&pods, &nodes);
        objects::add_namespaces(&mut inventory, &pods);
        Ok(Self {
            nodes,
            pods,
            version: version::recorded(&inventory)?,
            others: inventory,
        })
    }

    /// Warns of what the input has that this version of Kubernetes passes over.
    pub fn warn_of_newer_than(&self, version: KubernetesVersion) {
        version::warn_of_newer(version, &self.pods, &self.others);
    }

    /// The objects of a kind other than Pod and Node.
    ///
    /// They are decoded only now, so that a mistake in a kind that no plugin reads stops nothing.
    pub fn objects(&self, kind: &Kind) -> Result<Vec<Object>, Error> {
        objects::of_kind(&self.others, kind.as_str())
    }
}
