//! A leader that vanished may have Bindings on their way, for room that its successor thinks is free.
//!
//! Each Binding names a version of its pod. Once every pending pod has a new version, all are void.

use std::time::Duration;

use berth_cluster::{Name, Pod};
use futures::{StreamExt, stream};
use http::StatusCode;
use serde_json::json;
use tokio::time::Instant;

use crate::api::{Api, escaped};
use crate::backoff::{Backoff, persist};
use crate::error::Error;
use crate::resources::Resource;

const MARK: &str = "berth.dev/takeover";
const IN_FLIGHT: usize = 64;
/// The API server drops a request after a minute, so no Binding that it had outlasts this.
const PATIENCE: Duration = Duration::from_secs(75);

pub async fn void_earlier_bindings(api: &Api, scheduler_names: &[Name]) {
    let mut backoff = Backoff::default();
    let pods = loop {
        match pending_pods(api).await {
            Ok(pods) => break pods,
            Err(error) => api.complain("cannot list the pending pods; trying again", &error),
        }
        backoff.pause().await;
    };
    let started = Instant::now();
    let mark = &jiff::Timestamp::now().to_string();
    let ours = pods
        .iter()
        .filter(|pod| scheduler_names.contains(&pod.scheduler_name) && pod.gates.is_empty());
    let void = async |pod: &Pod| {
        let patch = json!({"metadata": {"annotations": {MARK: mark}}});
        let request = || async {
            match api.patch_status(pod, &patch).await {
                Err(error) if !error.is(StatusCode::NOT_FOUND) => {
                    api.complain("cannot void the last leader's binding", &error);
                    Err(error)
                }
                _ => Ok(()),
            }
        };
        let _ = persist(PATIENCE.saturating_sub(started.elapsed()), request).await;
    };
    stream::iter(ours.map(void).collect::<Vec<_>>())
        .buffer_unordered(IN_FLIGHT)
        .collect()
        .await
}

pub async fn pending_pods(api: &Api) -> Result<Vec<Pod>, Error> {
    let query = format!("&fieldSelector={}", escaped("spec.nodeName="));
    let mut pods = Vec::new();
    Resource::core("pods")
        .list(api, &query, |json| pods.extend(Pod::salvage(json)))
        .await?;
    Ok(pods)
}
