//! The cluster behind an agent. [`Gateway`] documents each request.

use berth_cluster::Pod;
use berth_kube::{Error, Gateway, Outcome};
use berth_pipeline::{Binding, Cause, Write};

use super::simulated::Simulated;
use crate::submission::{Key, Submission};

pub enum Backend {
    Real(Gateway),
    Simulated(Simulated),
}

impl Backend {
    pub async fn create(&self, key: &Key, manifest: Submission) -> Result<Option<Pod>, Error> {
        match self {
            Self::Real(gateway) => gateway.create(&key.0, manifest.object()).await,
            Self::Simulated(cluster) => {
                cluster.create(key, manifest).await.map_err(Error::NoAnswer)
            }
        }
    }

    pub async fn find(&self, key: &Key) -> Result<Option<Pod>, Error> {
        match self {
            Self::Real(gateway) => gateway.find(&key.0, &key.1).await,
            Self::Simulated(cluster) => Ok(cluster.find(key)),
        }
    }

    pub async fn discard(&self, pod: &Pod) -> Result<bool, Error> {
        match self {
            Self::Real(gateway) => gateway.discard(pod).await,
            Self::Simulated(cluster) => Ok(cluster.discard(pod).await),
        }
    }

    pub async fn pending_pods(&self) -> Result<Vec<Pod>, Error> {
        match self {
            Self::Real(gateway) => gateway.pending_pods().await,
            Self::Simulated(_) => Ok(Vec::new()),
        }
    }

    pub async fn write(&self, writes: Vec<Write>) -> Result<(), Cause> {
        match self {
            Self::Real(gateway) => Ok(gateway.write(writes).await?),
            Self::Simulated(_) => {
                Err("a simulated cluster takes no writes from Reserve plugins".into())
            }
        }
    }

    pub async fn bind(&self, binding: &Binding) -> Outcome {
        match self {
            Self::Real(gateway) => gateway.bind(binding).await,
            Self::Simulated(cluster) => cluster
                .bind(binding)
                .await
                .map_or_else(Outcome::Refused, |()| Outcome::Bound),
        }
    }
}
