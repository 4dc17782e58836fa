//! The writes that Reserve plugins ask for.

use std::collections::HashMap;
use std::time::Duration;

use berth_cluster::{Kind, Object, ResourceVersion};
use berth_pipeline::Write;
use parking_lot::Mutex;

use crate::api::Api;
use crate::backoff::persist;
use crate::error::Error;
use crate::resources::Resource;

const PATIENCE: Duration = Duration::from_secs(10);

/// One of a reservation's writes failed. Those before it have landed.
#[derive(Debug, thiserror::Error)]
#[error("writing {object} failed: {cause}")]
pub struct WriteError {
    object: String,
    cause: Error,
}

/// Sends writes, and remembers the path of each kind.
#[derive(Default)]
pub struct Writer {
    resources: Mutex<HashMap<Kind, Resource>>,
}

impl Writer {
    /// Returns the version that each write gave its object.
    ///
    /// Each names the version that it changes, so a repeat cannot land twice. After a failure the
    /// pod is judged afresh, on whatever did land.
    pub async fn write_all(
        &self,
        api: &Api,
        writes: Vec<Write>,
    ) -> Result<Vec<ResourceVersion>, WriteError> {
        let mut landed = Vec::new();
        // A second write to one object follows on from the first.
        let mut versions = HashMap::new();
        for Write {
            object,
            mut patch,
            resource_version,
        } in writes
        {
            let write = async {
                let path = self
                    .resource(api, &object.kind)
                    .await?
                    .object(&object.namespace, &object.name);
                let version = versions.remove(&path).unwrap_or(resource_version);
                // The engine has applied the patch, so it is a map, and so is its metadata.
                patch["metadata"]["resourceVersion"] = version.into();
                let reply = persist(PATIENCE, || api.merge_patch(&path, &patch)).await?;
                let written = Object::parse(&String::from_utf8_lossy(&reply))
                    .map_err(|error| Error::Garbled(error.to_string()))?;
                versions.insert(
                    path,
                    written.field("metadata.resourceVersion").map(String::from),
                );
                landed.push(written.resource_version());
                Ok(())
            };
            write.await.map_err(|cause| WriteError {
                object: object.to_string(),
                cause,
            })?;
        }
        Ok(landed)
    }

    async fn resource(&self, api: &Api, kind: &str) -> Result<Resource, Error> {
        if let Some(resource) = self.resources.lock().get(kind) {
            return Ok(resource.clone());
        }
        let kind =
            Kind::parse(kind).ok_or_else(|| Error::Garbled(format!("{kind} is not a kind")))?;
        let resource = Resource::discover(api, &kind).await?;
        self.resources.lock().insert(kind, resource.clone());
        Ok(resource)
    }
}
