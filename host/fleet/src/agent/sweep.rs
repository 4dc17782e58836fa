//! Deletes pods that an agent created and never bound, because it died or because its cluster
//! answered too late.

use std::convert::Infallible;
use std::sync::atomic::Ordering;
use std::time::Duration;

use berth_config::AGENT_SCHEDULER_NAME;
use berth_kube::{Backoff, Error};

use super::ClusterAgent;
use crate::submission::{PodKey, digest_of};

const INTERVAL: Duration = Duration::from_secs(30);

impl ClusterAgent {
    /// Sweeps at intervals. The agent takes no requests before the first clean sweep, since a
    /// binding that its predecessor sent could still land, and take room.
    pub(super) async fn keep_sweeping(&self) -> Infallible {
        let mut backoff = Backoff::default();
        loop {
            match self.sweep().await {
                Ok(true) => {
                    let was_in_charge = self.is_in_charge.swap(true, Ordering::AcqRel);
                    if !was_in_charge {
                        tracing::info!("taking commits, once the cache has every node and pod");
                    }
                    tokio::time::sleep(INTERVAL).await;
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
            if !is_ours || pod.terminating {
                continue;
            }
            let key = PodKey::of(&pod);
            // Whoever holds the lock is committing the pod.
            let Some(_name_lock) = self.name_locks.try_lock(&key) else {
                continue;
            };
            let is_gone = self.backend.discard(&pod).await?;
            if is_gone {
                tracing::info!(pod = %key, "deleted a pod that was left unbound");
            }
            is_clean &= is_gone;
        }
        Ok(is_clean)
    }
}
