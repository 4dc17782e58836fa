//! Deletes pods that an agent created and never bound, because it died or its cluster answered too late.

use std::convert::Infallible;
use std::sync::atomic::Ordering;
use std::time::Duration;

use berth_config::AGENT_SCHEDULER_NAME;
use berth_kube::{Backoff, Error};

use super::Agent;
use crate::submission::{digest_of, key_of};

const EVERY: Duration = Duration::from_secs(30);

impl Agent {
    /// The first sweep comes before any commit: a stray's binding could still land, and take room.
    pub(super) async fn keep_sweeping(&self) -> Infallible {
        let mut backoff = Backoff::default();
        loop {
            match self.sweep().await {
                Ok(true) => {
                    if !self.is_in_charge.swap(true, Ordering::AcqRel) {
                        tracing::info!("taking commits, once the cache has every node and pod");
                    }
                    tokio::time::sleep(EVERY).await;
                }
                Ok(false) => backoff.pause().await,
                Err(error) => {
                    tracing::warn!(
                        cause = error.to_string(),
                        "cannot look for pods that were left unbound"
                    );
                    backoff.pause().await;
                }
            }
        }
    }

    /// Returns whether none is left.
    async fn sweep(&self) -> Result<bool, Error> {
        let mut is_clean = true;
        for pod in self.backend.pending_pods().await? {
            let is_ours = &*pod.scheduler_name == AGENT_SCHEDULER_NAME && digest_of(&pod).is_some();
            if is_ours
                && !pod.terminating
                && let Some(_name) = self.names.try_lock(&key_of(&pod))
            {
                let is_gone = self.backend.discard(&pod).await?;
                if is_gone {
                    tracing::info!(pod = %format_args!("{}/{}", pod.namespace, pod.name), "deleted a pod that was left unbound");
                }
                is_clean &= is_gone;
            }
        }
        Ok(is_clean)
    }
}
