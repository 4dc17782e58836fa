//! Reads a cluster from manifest files, for `berth simulate` and the other commands that take `-f`.
//!
//! Manifests lack what a live cluster would add, so this crate stands in for that. `documents`
//! splits files into objects, `workloads` makes the pods that controllers would, and `admission`
//! and `objects` fill in the API server's defaults.

mod admission;
mod documents;
mod error;
mod inventory;
mod json;
mod objects;
mod orphans;
mod workloads;
mod yaml;

pub use admission::apply_defaults;
pub use error::Error;

use std::path::PathBuf;

use berth_cluster::{Kind, Node, Object, Pod};

use self::admission::Admission;
use self::inventory::Inventory;

/// The cluster that some files describe.
#[derive(Clone)]
pub struct Manifests {
    pub nodes: Vec<Node>,
    /// In the order of the files. A workload's pods stand where the workload does.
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
        let mut pods = Vec::new();
        for item in inventory.take("v1/Pod") {
            pods.push((item.order, admission.admit(&item)?));
        }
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

    /// The objects of a kind other than Pod and Node.
    ///
    /// They are decoded only now, so that a mistake in a kind that no plugin reads stops nothing.
    pub fn objects(&self, kind: &Kind) -> Result<Vec<Object>, Error> {
        objects::of_kind(&self.others, kind.as_str())
    }
}
