//! Reads a cluster from manifest files, as the API server and the controllers would make it.

mod admission;
mod documents;
mod inventory;
mod objects;
mod workloads;

pub use admission::apply_defaults;

use std::path::PathBuf;

use berth_cluster::{Kind, Node, Object, Pod};

use self::admission::Admission;
use self::inventory::Inventory;

/// One message that names the file, the place and the cause.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

#[derive(Clone)]
pub struct Manifests {
    pub nodes: Vec<Node>,
    /// In the order of the files, with a workload's pods in its place.
    pub pods: Vec<Pod>,
    others: Inventory,
}

impl Manifests {
    /// Each path is a file, a folder, or `-` for standard input.
    pub fn read(paths: &[PathBuf]) -> Result<Self, Error> {
        let mut inventory = Inventory::default();
        documents::read(paths, &mut |item| inventory.add(item))?;
        let nodes = inventory
            .take("v1/Node")
            .map(|item| objects::node(&item))
            .collect::<Result<_, _>>()?;

        let admission = Admission::new(&inventory)?;
        let pods = inventory
            .take("v1/Pod")
            .map(|item| Ok((item.order, admission.admit(&item)?)));
        let mut pods = pods.collect::<Result<Vec<_>, Error>>()?;
        for item in workloads::expand(&mut inventory, pods.iter().map(|(_, pod)| pod))? {
            pods.push((item.order, admission.admit(&item)?));
        }
        pods.sort_by_key(|(order, _)| *order);
        let pods: Vec<_> = pods.into_iter().map(|(_, pod)| pod).collect();
        objects::add_namespaces(&mut inventory, &pods);
        Ok(Self {
            nodes,
            pods,
            others: inventory,
        })
    }

    /// Other kinds are decoded only when asked for, so a fault in an unrelated object stops nothing.
    pub fn objects(&self, kind: &Kind) -> Result<Vec<Object>, Error> {
        objects::of_kind(&self.others, kind.as_str())
    }
}
