//! The requests that an agent makes of its cluster, which creates pods as well as binding them.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use berth_cluster::{Pod, ResourceVersion};
use berth_monitor::Monitor;
use berth_pipeline::{Binding, Write, WriteFailure};
use http::StatusCode;
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use crate::api::{Api, escaped, parse_pod, pod_path, version_of};
use crate::backoff::persist;
use crate::binding::{Outcome, bind};
use crate::error::Error;
use crate::feed::Feed;
use crate::lease::{Election, Lease};
use crate::resources::Resource;
use crate::takeover::pending_pods;
use crate::writes::Writer;

/// How long a request is repeated. It is short, since a scheduler is waiting for the answer.
const PATIENCE: Duration = Duration::from_secs(3);

/// An agent's client, which limits the requests in flight.
pub struct Gateway {
    api: Api,
    writer: Writer,
    slots: Semaphore,
}

impl Gateway {
    pub async fn connect(
        kubeconfig: Option<&Path>,
        requests_at_once: usize,
        monitor: Arc<Monitor>,
    ) -> anyhow::Result<Self> {
        let api = Api::connect(kubeconfig, None, Some(monitor)).await?;
        Ok(Self {
            api,
            writer: Writer::default(),
            slots: Semaphore::new(requests_at_once),
        })
    }

    /// From now on, writes wait until the lease is held.
    pub fn stand_for(&mut self, election: Election, monitor: &Monitor) -> Lease {
        Lease::guarding(&mut self.api, election, monitor)
    }

    pub fn feed(&self, batches: usize) -> Feed {
        Feed::start(self.api.clone(), batches)
    }

    /// None if the name is taken, which a repeat of this very request may have caused.
    pub async fn create(&self, namespace: &str, pod: &Value) -> Result<Option<Pod>, Error> {
        let _slot = self.slots.acquire().await;
        let path = format!("/api/v1/namespaces/{}/pods", escaped(namespace));
        match persist(PATIENCE, || self.api.create(&path, pod)).await {
            Err(error) if error.is(StatusCode::CONFLICT) => Ok(None),
            reply => parse_pod(&reply?).map(Some),
        }
    }

    /// Reads past every cache.
    pub async fn find(&self, namespace: &str, name: &str) -> Result<Option<Pod>, Error> {
        let _slot = self.slots.acquire().await;
        let path = Resource::core("pods").object(namespace, name);
        match persist(PATIENCE, || self.api.get(&path)).await {
            Err(error) if error.is(StatusCode::NOT_FOUND) => Ok(None),
            reply => parse_pod(&reply?).map(Some),
        }
    }

    /// Deletes this version of an unbound pod, so never one that a binding has reached meanwhile.
    /// Returns false if the pod has changed.
    pub async fn discard(&self, pod: &Pod) -> Result<bool, Error> {
        let _slot = self.slots.acquire().await;
        let path = pod_path(pod);
        let options =
            json!({"preconditions": {"uid": pod.uid, "resourceVersion": version_of(pod)}});
        match persist(PATIENCE, || self.api.delete(&path, &options)).await {
            Err(error) if error.is(StatusCode::CONFLICT) => Ok(false),
            Err(error) if !error.is(StatusCode::NOT_FOUND) => Err(error),
            _ => Ok(true),
        }
    }

    pub async fn pending_pods(&self) -> Result<Vec<Pod>, Error> {
        pending_pods(&self.api).await
    }

    pub async fn write(&self, writes: Vec<Write>) -> Result<Vec<ResourceVersion>, WriteFailure> {
        self.writer.write_all(&self.api, writes, &self.slots).await
    }

    pub async fn bind(&self, binding: &Binding) -> Outcome {
        bind(&self.api, binding, &self.slots).await
    }
}
