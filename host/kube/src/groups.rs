//! The requests that are about a PodGroup.

use berth_cluster::{GroupApi, GroupKey, Pod};
use berth_pipeline::GroupRef;
use http::StatusCode;
use serde_json::Value;

use crate::api::{Api, escaped};
use crate::error::Error;
use crate::resources::Resource;

/// If the group has changed meanwhile, the watch shows that, and the engine works out its status again.
pub async fn write_status(api: &Api, group: &GroupRef, patch: &Value) -> Result<(), Error> {
    let path = Resource::pod_groups(group.kind).object(&group.key.namespace, &group.key.name);
    let reply = match api.merge_patch(&format!("{path}/status"), patch).await {
        // Volcano's older definitions have no such subresource.
        Err(error) if error.is(StatusCode::NOT_FOUND) && group.key.api == GroupApi::Volcano => {
            api.merge_patch(&path, patch).await
        }
        reply => reply,
    };
    match reply {
        Err(error) if !error.is(StatusCode::CONFLICT) && !error.is(StatusCode::NOT_FOUND) => {
            Err(error)
        }
        _ => Ok(()),
    }
}

pub async fn find_succeeded(api: &Api, group: &GroupKey) -> Result<Vec<Pod>, Error> {
    let selector = format!(
        "metadata.namespace={},status.phase=Succeeded",
        group.namespace
    );
    let query = format!("&fieldSelector={}", escaped(&selector));
    let mut members = Vec::new();
    let keep_member = |json: &str| {
        if json.contains(&*group.name) {
            members.extend(Pod::salvage(json).filter(|pod| pod.group.as_deref() == Some(group)));
        }
    };
    Resource::core("pods")
        .list(api, &query, keep_member)
        .await?;
    Ok(members)
}
