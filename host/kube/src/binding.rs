//! Binds a pod, and never reports a refusal while any request that was sent could still land.
//!
//! Each Binding names the pod's UID and resourceVersion. Once the pod has another version and is
//! still unbound, every Binding sent so far is void.

use std::time::Duration;

use berth_cluster::Pod;
use berth_pipeline::{Binding, Reason};
use http::StatusCode;
use serde_json::{Map, Value, json};
use tokio::sync::Semaphore;
use tokio::time::Instant;

use crate::api::{Api, parse_pod, pod_path, version_of};
use crate::backoff::Backoff;
use crate::error::Error;
use crate::status;

/// How long a Binding is repeated before the pod is changed in order to void it.
const PATIENCE: Duration = Duration::from_secs(30);
const MAX_CONFLICTS: u32 = 10;

/// How a binding ended. None of these leaves a request that could still land.
pub enum Outcome {
    Bound,
    /// The pod is gone, going, or bound elsewhere. The watch will tell the engine.
    Superseded,
    Refused(String),
}

struct Attempt<'a> {
    api: &'a Api,
    binding: &'a Binding,
    version: String,
    /// Since when a request with this version may have been waiting to land.
    in_doubt: Option<Instant>,
    conflicts: u32,
}

/// A request holds one of `slots`, and a pause between two holds none.
pub async fn bind(api: &Api, binding: &Binding, slots: &Semaphore) -> Outcome {
    let mut attempt = Attempt {
        api,
        binding,
        version: version_of(&binding.pod),
        in_doubt: None,
        conflicts: 0,
    };
    let mut backoff = Backoff::default();

    loop {
        let slot = slots.acquire().await;
        let error = match attempt.step().await {
            Ok(Some(outcome)) => return outcome,
            Ok(None) => continue,
            Err(error) => error,
        };
        drop(slot);
        api.complain("a binding has no outcome yet; its room stays taken", &error);
        backoff.pause().await;
    }
}

impl Attempt<'_> {
    /// None calls for another step at once, and an error for one after a pause.
    async fn step(&mut self) -> Result<Option<Outcome>, Error> {
        let Err(error) = self.send().await else {
            return Ok(Some(Outcome::Bound));
        };
        let refused = format!("binding to node {} failed: {error}", self.binding.node);
        if !error.is_definite() {
            // Even a 429 may come from a proxy that has passed the request on.
            if self.in_doubt.get_or_insert_with(Instant::now).elapsed() < PATIENCE {
                return Err(error);
            }
        } else if self.in_doubt.is_none()
            && !error.is(StatusCode::CONFLICT)
            && !error.is(StatusCode::NOT_FOUND)
        {
            return Ok(Some(Outcome::Refused(refused)));
        }

        // A conflict may follow our own success.
        let Some(current) = self.api.read_back(&self.binding.pod).await? else {
            return Ok(Some(Outcome::Superseded));
        };
        if let Some(outcome) = self.outcome_shown_by(&current) {
            return Ok(Some(outcome));
        }
        if version_of(&current) != self.version {
            self.version = version_of(&current);
            self.in_doubt = None;
            self.conflicts += 1;
            let was_resized = current.requests != self.binding.pod.requests;
            return Ok((was_resized || self.conflicts > MAX_CONFLICTS)
                .then_some(Outcome::Refused(refused)));
        }
        if self.in_doubt.is_some() && !self.void_requests(&current, &refused).await? {
            return Err(error);
        }
        Ok(Some(Outcome::Refused(refused)))
    }

    async fn send(&self) -> Result<(), Error> {
        let Binding {
            pod,
            node,
            annotations,
            ..
        } = self.binding;
        let annotations: Map<_, _> = annotations
            .iter()
            .map(|(key, value)| (key.clone(), Value::from(&**value)))
            .collect();
        let binding = json!({
            "apiVersion": "v1",
            "kind": "Binding",
            "metadata": {"name": pod.name, "uid": pod.uid, "resourceVersion": self.version, "annotations": annotations},
            "target": {"kind": "Node", "name": node},
        });
        self.api
            .create(&format!("{}/binding", pod_path(pod)), &binding)
            .await
            .map(drop)
    }

    fn outcome_shown_by(&self, current: &Pod) -> Option<Outcome> {
        match &current.node_name {
            Some(node) if *node == self.binding.node => Some(Outcome::Bound),
            Some(_) => Some(Outcome::Superseded),
            None => current.terminating.then_some(Outcome::Superseded),
        }
    }

    /// Writes the failure on the unbound pod, and returns whether that gave it a new version.
    async fn void_requests(&self, current: &Pod, cause: &str) -> Result<bool, Error> {
        let mut patch = status::unscheduled(current, Reason::SchedulerError, cause, None);
        // It makes the patch a change, even if the message is as before.
        patch["status"]["conditions"][0]["lastProbeTime"] = status::now().into();
        let patched = parse_pod(&self.api.patch_status(current, &patch).await?)?;
        Ok(version_of(&patched) != self.version)
    }
}
