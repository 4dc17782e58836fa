//! When the agent takes requests: it waits for the Lease, sweeps up after its predecessor, serves,
//! and at a signal lets the running commits end.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use berth_kube::{Lease, Signals};
use tokio::time::timeout;

use super::ClusterAgent;

/// Within the 30 seconds that Kubernetes gives a pod by default.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(25);
const RELEASE_TIMEOUT: Duration = Duration::from_secs(3);

impl ClusterAgent {
    /// Whether it takes requests.
    pub(super) fn is_ready(&self) -> bool {
        self.is_in_charge.load(Ordering::Acquire) && self.monitor.is_ready()
    }

    /// Returns after a signal, or fails once the Lease is lost.
    pub(super) async fn serve(
        self: Arc<Self>,
        lease: Option<Lease>,
        mut signals: Signals,
    ) -> anyhow::Result<()> {
        let Some(mut lease) = lease else {
            self.lead(&mut signals).await;
            return Ok(());
        };
        tokio::select! {
            _ = lease.acquire() => tracing::info!("elected"),
            () = signals.next() => return Ok(()),
        }
        let has_drained = tokio::select! {
            _ = lease.hold() => anyhow::bail!("lost the lease"),
            has_drained = self.lead(&mut signals) => has_drained,
        };
        // While a commit may still write, a successor has to wait for the Lease to expire.
        if has_drained {
            let _ = timeout(RELEASE_TIMEOUT, lease.release()).await;
        }
        Ok(())
    }

    /// Takes requests until a signal. Returns whether every commit has ended.
    async fn lead(&self, signals: &mut Signals) -> bool {
        tokio::select! {
            never = self.keep_sweeping() => match never {},
            () = signals.next() => self.is_in_charge.store(false, Ordering::Release),
        }
        let has_drained = tokio::select! {
            drained = timeout(DRAIN_TIMEOUT, self.committing.close()) => drained.is_ok(),
            () = signals.next() => false,
        };
        let queued_pods = self.requeue_slots.len();
        if has_drained && queued_pods == 0 {
            tracing::info!("stopped");
        } else {
            tracing::warn!(queued_pods, "stopped with commits unfinished");
        }
        has_drained
    }
}
