//! The writes that plugins ask for.

use std::collections::HashMap;
use std::time::Duration;

use berth_cluster::{Edit, Kind, ResourceVersion};
use berth_pipeline::{Write, WriteFailure};
use http::StatusCode;
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::api::Api;
use crate::backoff::persist;
use crate::error::Error;
use crate::resources::{Envelope, Resource};

const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Debug, thiserror::Error)]
#[error("writing {object} failed: {cause}")]
struct WriteError {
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
    /// A write to a watched kind names the version that it changes, so a repeat cannot land twice.
    pub async fn write_all(
        &self,
        api: &Api,
        writes: Vec<Write>,
    ) -> Result<Vec<ResourceVersion>, WriteFailure> {
        let mut landed = Vec::new();
        // A second write to one object follows on from the first.
        let mut versions = HashMap::new();
        for mut write in writes {
            if let Some(version) = versions.remove(&write.object) {
                write.resource_version = version;
            }
            let version = match self.write(api, &write).await {
                Ok(version) => version,
                Err(cause) => {
                    let cause = WriteError {
                        object: write.object.to_string(),
                        cause,
                    }
                    .into();
                    return Err(WriteFailure { landed, cause });
                }
            };
            landed.push(match &version {
                Some(version) => version.parse().unwrap_or(0),
                // A deletion's answer may have no version. It is later than the one that it named.
                None => write
                    .resource_version
                    .and_then(|it| it.parse::<u64>().ok()?.checked_add(1))
                    .unwrap_or(0),
            });
            versions.insert(write.object, version);
        }
        Ok(landed)
    }

    /// Returns the object's new version, if the answer has one.
    async fn write(&self, api: &Api, write: &Write) -> Result<Option<String>, Error> {
        let Write {
            object,
            edit,
            resource_version,
        } = write;
        let resource = self.resource(api, &object.kind).await?;
        let path = resource.object(&object.namespace, &object.name);
        let reply = match edit {
            Edit::Patch(patch) => {
                let patch = only_for(resource_version, patch);
                persist(PATIENCE, || api.merge_patch(&path, &patch)).await?
            }
            Edit::PatchStatus(patch) => {
                let patch = only_for(resource_version, patch);
                let path = format!("{path}/status");
                persist(PATIENCE, || api.merge_patch(&path, &patch)).await?
            }
            Edit::Create(body) => {
                let collection = resource.collection_in(&object.namespace);
                persist(PATIENCE, || api.create(&collection, body)).await?
            }
            Edit::Delete => {
                let options = json!({"preconditions": {"resourceVersion": resource_version}});
                match persist(PATIENCE, || api.delete(&path, &options)).await {
                    Err(error) if error.is(StatusCode::NOT_FOUND) => return Ok(None),
                    reply => reply?,
                }
            }
        };
        let version = serde_json::from_slice::<Envelope>(&reply)?
            .metadata
            .resource_version;
        Ok(Some(version).filter(|it| !it.is_empty()))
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

/// The patch, made to fail on any other version of its object.
fn only_for(version: &Option<String>, patch: &Value) -> Value {
    let mut patch = patch.clone();
    if let Some(version) = version {
        json_patch::merge(
            &mut patch,
            &json!({"metadata": {"resourceVersion": version}}),
        );
    }
    patch
}
