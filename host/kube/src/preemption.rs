//! Evicts the victims of a preemption, as kube-scheduler does.

use std::time::Duration;

use berth_cluster::Pod;
use http::StatusCode;
use serde_json::json;

use crate::api::{Api, pod_path};
use crate::backoff::persist;
use crate::error::Error;
use crate::status;

const PATIENCE: Duration = Duration::from_secs(10);

/// Says why on the victim, then deletes it. Returns false if it was gone already.
pub async fn delete_victim(api: &Api, victim: &Pod, preemptor: &Pod) -> Result<bool, Error> {
    let condition = json!({
        "type": "DisruptionTarget",
        "status": "True",
        "reason": "PreemptionByScheduler",
        "message": format!("{}: preempting to accommodate a higher priority pod", preemptor.scheduler_name),
        "lastTransitionTime": status::now(),
    });
    // The UID makes both requests fail on a namesake.
    let patch = json!({"metadata": {"uid": victim.uid}, "status": {"conditions": [condition]}});
    let path = pod_path(victim);
    let options = json!({"preconditions": {"uid": victim.uid}});
    let mark_and_delete = || async {
        api.patch_status(victim, &patch).await?;
        api.delete(&path, &options).await
    };
    match persist(PATIENCE, mark_and_delete).await {
        Ok(_) => Ok(true),
        Err(error) if error.is(StatusCode::NOT_FOUND) => Ok(false),
        Err(error) => api
            .read_back(victim)
            .await?
            .map_or(Ok(false), |_| Err(error)),
    }
}
