//! The writes that Reserve plugins ask for.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use berth_cluster::{Kind, Object};
use berth_pipeline::Write;

use crate::api::{Api, Error};
use crate::resources::Resource;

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
    /// Nothing is repeated: after any failure the pod is judged afresh, on whatever did land.
    pub async fn write_all(&self, api: &Api, writes: Vec<Write>) -> Result<(), WriteError> {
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
                let reply = api.merge_patch(&path, &patch).await?;
                let written = Object::parse(&String::from_utf8_lossy(&reply))
                    .map_err(|error| Error::Garbled(error.to_string()))?;
                versions.insert(
                    path,
                    written.field("metadata.resourceVersion").map(String::from),
                );
                Ok(())
            };
            write.await.map_err(|cause| WriteError {
                object: object.to_string(),
                cause,
            })?;
        }
        Ok(())
    }

    async fn resource(&self, api: &Api, kind: &str) -> Result<Resource, Error> {
        let known = || {
            self.resources
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
        };
        if let Some(resource) = known().get(kind) {
            return Ok(resource.clone());
        }
        let kind =
            Kind::parse(kind).ok_or_else(|| Error::Garbled(format!("{kind} is not a kind")))?;
        let resource = Resource::discover(api, &kind).await?;
        known().insert(kind, resource.clone());
        Ok(resource)
    }
}
