//! The writes that plugins ask for.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use berth_cluster::{Edit, Kind, ResourceVersion};
use berth_pipeline::{Write, WriteFailure};
use http::StatusCode;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use crate::api::Api;
use crate::backoff::persist;
use crate::claims;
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
        slots: &Semaphore,
    ) -> Result<Vec<ResourceVersion>, WriteFailure> {
        let slot = slots.acquire().await;
        let mut landed = Vec::new();
        // A second write to one object follows on from the first.
        let mut versions = HashMap::new();
        for mut write in writes {
            if let Some(version) = versions.remove(&write.object) {
                write.resource_version = version;
            }
            let was_in_doubt = AtomicBool::new(false);
            let version = match self.write(api, &write, &was_in_doubt).await {
                Ok(version) => version,
                Err(cause) => {
                    drop(slot);
                    let mut read_back = None;
                    if was_in_doubt.into_inner() && claims::allocates(&write) {
                        let path =
                            Resource::claims().object(&write.object.namespace, &write.object.name);
                        let version = write.resource_version.as_deref().unwrap_or_default();
                        read_back = claims::settle(api, &path, version).await.map(Box::new);
                    }
                    let cause = WriteError {
                        object: write.object.to_string(),
                        cause,
                    }
                    .into();
                    return Err(WriteFailure {
                        landed,
                        cause,
                        read_back,
                    });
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
    ///
    /// `was_in_doubt` is set if a patch got no definite answer, so that it may land in spite of an error.
    async fn write(
        &self,
        api: &Api,
        write: &Write,
        was_in_doubt: &AtomicBool,
    ) -> Result<Option<String>, Error> {
        let Write {
            object,
            edit,
            resource_version,
        } = write;
        let resource = self.resource(api, &object.kind).await?;
        let path = resource.object(&object.namespace, &object.name);
        let reply = match edit {
            Edit::Patch(patch) | Edit::PatchStatus(patch) => {
                let patch = only_for(resource_version, patch);
                let subresource = if matches!(edit, Edit::PatchStatus(_)) {
                    "/status"
                } else {
                    ""
                };
                let send = || async {
                    let reply = if object.kind == Kind::RESOURCE_CLAIM {
                        claims::patch(api, &path, subresource, &patch).await
                    } else {
                        api.merge_patch(&format!("{path}{subresource}"), &patch)
                            .await
                    };
                    was_in_doubt.fetch_or(
                        reply.as_ref().is_err_and(|error| !error.is_definite()),
                        Relaxed,
                    );
                    reply
                };
                persist(PATIENCE, send).await?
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
