//! Reads a cluster from manifest files, for `berth simulate` and the other commands that take `-f`.
//!
//! Manifests lack what a live cluster would add, so this crate stands in for that. `documents`
//! splits files into objects, `admission` and `objects` do the API server's part, and `controllers`
//! and `budgets` that of kube-controller-manager. `gaps` warns of what none of them models.

mod admission;
mod amounts;
mod budgets;
mod controllers;
mod documents;
mod error;
mod gaps;
mod inventory;
mod json;
mod objects;
mod pod_index;
mod taints;
mod version;
mod workload_name;
mod yaml;

pub use admission::apply_defaults;
pub use amounts::written;
pub use budgets::Budget;
pub use controllers::{Controllers, DaemonSets, Effect, MoreError, MoreReplicas, Purpose, Refused};
pub use error::Error;
pub use taints::untolerated;
pub use version::version_record;
pub use workload_name::WorkloadName;

use std::path::PathBuf;

use berth_cluster::{Kind, KubernetesVersion, Node, Object, Pod};

use self::inventory::Inventory;

/// The cluster that some files describe.
#[derive(Clone)]
pub struct Manifests {
    pub nodes: Vec<Node>,
    /// In the order of the files. A workload's pods stand where the workload does.
    pub pods: Vec<Pod>,
    /// The running pods that their workloads have deleted as their first step.
    pub deleted: Vec<Pod>,
    /// The version of the cluster that a snapshot was taken of.
    pub version: Option<KubernetesVersion>,
    pub controllers: Controllers,
}

impl Manifests {
    /// The cluster as it stands, for an [inspection](Purpose::Inspection).
    pub fn read(paths: &[PathBuf]) -> Result<Self, Error> {
        Self::read_for(Purpose::Inspection, paths, "default")
    }

    /// Each path is a file, a folder, or `-` for standard input. `namespace` is for objects that state none.
    pub fn read_for(purpose: Purpose, paths: &[PathBuf], namespace: &str) -> Result<Self, Error> {
        let mut inventory = Inventory::default();
        documents::read(paths, namespace, &mut |item| inventory.add(item))?;
        gaps::warn_of_unmodelled_kinds(&inventory);
        let nodes: Vec<Node> = inventory
            .take("v1/Node")
            .map(|item| objects::node(&item))
            .collect::<Result<_, _>>()?;
        let version = version::recorded(&inventory)?;
        let (controllers, pods, deleted) = controllers::start(inventory, &nodes, purpose)?;
        gaps::warn_of_missing_nodes(pods.iter().chain(&deleted), &nodes);
        if purpose == Purpose::Simulation {
            gaps::warn_of_work_on_nodes(controllers.inventory(), &pods, &nodes);
        }
        gaps::warn_of_unchecked_rules(controllers.inventory(), &pods);
        Ok(Self {
            nodes,
            pods,
            deleted,
            version,
            controllers,
        })
    }

    /// Warns of what the input has that this version of Kubernetes passes over.
    pub fn warn_of_newer_than(&self, version: KubernetesVersion) {
        version::warn_of_newer(version, &self.pods, self.controllers.inventory());
    }

    /// See [`Controllers::objects`].
    pub fn objects(&self, kind: &Kind) -> Result<Vec<Object>, Error> {
        self.controllers.objects(kind)
    }

    pub fn budgets(&self) -> Result<Vec<Budget<'_>>, Error> {
        budgets::all(
            self.controllers.inventory(),
            &self.pods,
            !self.deleted.is_empty(),
        )
    }
}
