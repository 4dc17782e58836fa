//! Writes to ResourceClaims. The API server lets two claims have one device, so Berth must never take
//! a device for free while a write that allocates it could still land.
//!
//! Each such write names a version of its claim, and follows the write that adds the finalizer.
//! Taking the finalizer off an unallocated claim gives it a new version, which voids them all.

mod protobuf;

use std::time::Duration;

use berth_cluster::{Edit, Kind, Object};
use berth_pipeline::Write;
use bytes::Bytes;
use futures::{StreamExt, stream};
use http::StatusCode;
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::api::Api;
use crate::backoff::Backoff;
use crate::error::Error;
use crate::resources::Resource;

const FINALIZER: &str = "resource.kubernetes.io/delete-protection";
/// The API server drops a request after a minute, so none that it had outlasts this.
const LIFE_OF_REQUEST: Duration = Duration::from_secs(75);
const IN_FLIGHT: usize = 64;

/// Sends a merge patch to a claim, or with the `subresource` "/status" to its status.
pub async fn patch(
    api: &Api,
    claim: &str,
    subresource: &str,
    patch: &Value,
) -> Result<Bytes, Error> {
    let path = format!("{claim}{subresource}");
    match api.merge_patch(&path, patch).await {
        Err(error) if error.is(StatusCode::UNPROCESSABLE_ENTITY) => {
            let patched = protobuf::patched(&api.get_protobuf(claim).await?, patch);
            api.replace_protobuf(&path, patched.ok_or(error)?).await
        }
        reply => reply,
    }
}

pub fn allocates(write: &Write) -> bool {
    write.object.kind == Kind::RESOURCE_CLAIM
        && matches!(&write.edit, Edit::PatchStatus(patch) if patch["status"]["allocation"].is_object())
}

/// Whether a scheduler may be about to allocate this claim.
pub fn is_half_written(claim: &Object) -> bool {
    let finalizers = claim.field("metadata.finalizers").unwrap_or_default();
    finalizers.contains(FINALIZER) && claim.field("status.allocation").is_none()
}

/// Makes sure that no write to this version of a claim can land, and returns the claim as it is then.
pub async fn settle(api: &Api, path: &str, version: &str) -> Option<Object> {
    let deadline = Instant::now() + LIFE_OF_REQUEST;
    let mut backoff = Backoff::default();
    loop {
        let error = match read(api, path).await {
            Err(error) if error.is_definite() => return None,
            Err(error) => error,
            Ok(claim)
                if claim.resource_version().to_string() != version || Instant::now() > deadline =>
            {
                return Some(claim);
            }
            Ok(claim) => match remove_finalizer(api, path, &claim).await {
                Ok(true) => continue,
                Ok(false) => Error::NoAnswer("the claim has no finalizer to remove".into()),
                Err(error) => error,
            },
        };
        api.complain(
            "an allocation has no outcome yet; its devices stay taken",
            &error,
        );
        backoff.pause().await;
    }
}

/// Voids the allocations that an earlier scheduler may have on their way.
pub async fn settle_all(api: Api, claims: Vec<Object>) {
    let resource = Resource::claims();
    let settle_one = async |claim: Object| {
        let path = resource.object(&claim.namespace, &claim.name);
        settle(&api, &path, &claim.resource_version().to_string()).await;
    };
    let all: Vec<_> = claims.into_iter().map(settle_one).collect();
    stream::iter(all)
        .buffer_unordered(IN_FLIGHT)
        .collect()
        .await
}

async fn read(api: &Api, path: &str) -> Result<Object, Error> {
    let json = api.get(path).await?;
    Object::parse(&String::from_utf8_lossy(&json))
        .map_err(|error| Error::Garbled(error.to_string()))
}

/// Returns false if the claim has none.
async fn remove_finalizer(api: &Api, path: &str, claim: &Object) -> Result<bool, Error> {
    if !is_half_written(claim) {
        return Ok(false);
    }
    let mut finalizers: Vec<String> =
        serde_json::from_str(&claim.field("metadata.finalizers").unwrap_or_default())?;
    finalizers.retain(|finalizer| finalizer != FINALIZER);
    let version = claim.resource_version().to_string();
    let change = json!({"metadata": {"resourceVersion": version, "finalizers": finalizers}});
    patch(api, path, "", &change).await.map(|_| true)
}
