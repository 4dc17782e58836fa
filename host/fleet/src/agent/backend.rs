//! The agent's requests to its cluster, which is real or simulated. [`Gateway`] documents each.

use berth_cluster::{Pod, ResourceVersion};
use berth_kube::{Error, Gateway, Outcome};
use berth_pipeline::{Binding, Write, WriteFailure};

use super::simulated::SimulatedCluster;
use crate::submission::{PodKey, Submission};

/// Where pods are created, bound and deleted.
pub enum Backend {
    Real(Gateway),
    Simulated(SimulatedCluster),
}

impl Backend {
    pub async fn create(&self, key: &PodKey, manifest: &Submission) -> Result<Option<Pod>, Error> {
        match self {
            Self::Real(gateway) => gateway.create(&key.namespace, manifest.object()).await,
            Self::Simulated(cluster) => {
                let created = cluster.create(key, manifest.clone()).await;
                created.map_err(Error::no_answer)
            }
        }
    }

    pub async fn find(&self, key: &PodKey) -> Result<Option<Pod>, Error> {
        match self {
            Self::Real(gateway) => gateway.find(&key.namespace, &key.name).await,
            Self::Simulated(cluster) => Ok(cluster.find(key)),
        }
    }

    pub async fn discard(&self, pod: &Pod) -> Result<bool, Error> {
        match self {
            Self::Real(gateway) => gateway.discard(pod).await,
            Self::Simulated(cluster) => {
                cluster.delete(pod).await;
                Ok(true)
            }
        }
    }

    pub async fn pending_pods(&self) -> Result<Vec<Pod>, Error> {
        match self {
            Self::Real(gateway) => gateway.pending_pods().await,
            Self::Simulated(_) => Ok(Vec::new()),
        }
    }

    pub async fn write(&self, writes: Vec<Write>) -> Result<Vec<ResourceVersion>, WriteFailure> {
        match self {
            Self::Real(gateway) => gateway.write(writes).await,
            Self::Simulated(_) => Err("a simulated cluster takes no writes from plugins".into()),
        }
    }

    pub async fn bind(&self, binding: &Binding) -> Outcome {
        match self {
            Self::Real(gateway) => gateway.bind(binding).await,
            Self::Simulated(cluster) => match cluster.bind(binding).await {
                Ok(()) => Outcome::Bound,
                Err(error) => Outcome::Refused(error.to_string()),
            },
        }
    }
}
