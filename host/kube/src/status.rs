//! The PodScheduled condition and the nominated node.

use berth_cluster::Pod;
use berth_pipeline::Reason;
use http::StatusCode;
use serde_json::{Value, json};

use crate::api::{Api, version_of};
use crate::error::Error;

const MAX_CONFLICTS: usize = 5;

pub fn now() -> String {
    format!("{:.0}", jiff::Timestamp::now())
}

/// A patch that applies only to this version of the pod, so it can never mark a bound pod as unscheduled.
pub fn unscheduled(
    pod: &Pod,
    reason: Reason,
    message: &str,
    nominated_node: Option<&str>,
) -> Value {
    let field = |path| {
        pod.field(path)
            .and_then(|json| serde_json::from_str::<Value>(&json).ok())
            .unwrap_or_default()
    };
    let conditions = field("status.conditions");
    let earlier = conditions
        .as_array()
        .into_iter()
        .flatten()
        .find(|it| it["type"] == "PodScheduled" && it["status"] == "False");
    let condition = json!({
        "type": "PodScheduled",
        "status": "False",
        "reason": reason,
        "message": message,
        "observedGeneration": field("metadata.generation"),
        "lastTransitionTime": earlier.and_then(|it| it["lastTransitionTime"].as_str()).map_or_else(now, String::from),
    });
    let mut patch = nomination(pod, nominated_node);
    patch["status"]["conditions"] = json!([condition]);
    patch
}

pub fn nomination(pod: &Pod, node: Option<&str>) -> Value {
    json!({"metadata": {"resourceVersion": version_of(pod)}, "status": {"nominatedNodeName": node}})
}

/// Patches a pod for as long as it is pending. `patch` returns None once it has been overtaken.
pub async fn write(
    api: &Api,
    pod: &Pod,
    patch: impl Fn(&Pod) -> Option<Value>,
) -> Result<(), Error> {
    let mut current = None;
    let mut conflicts = 0;
    loop {
        let Some(patch) = patch(current.as_ref().unwrap_or(pod)) else {
            return Ok(());
        };
        match api.patch_status(pod, &patch).await {
            Err(error) if error.is(StatusCode::CONFLICT) && conflicts < MAX_CONFLICTS => {
                conflicts += 1
            }
            Err(error) if !error.is(StatusCode::NOT_FOUND) => return Err(error),
            _ => return Ok(()),
        }
        current = api
            .read_back(pod)
            .await?
            .filter(|current| current.node_name.is_none());
        if current.is_none() {
            return Ok(());
        }
    }
}
