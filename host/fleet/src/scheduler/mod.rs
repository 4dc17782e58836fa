//! The multi-cluster scheduler: it stores each pod, then finds it a node through the clusters'
//! agents.
//!
//! A pod arrives in `routes`, and the `ledger` keeps it in the `store`. It then gets a task of its
//! own in `placement`, which makes one `attempt` after another. The steps of an attempt are:
//!
//! 1. `sampling`: ask some agents, which are in `remote`, for a `sample` of fitting nodes;
//! 2. `evaluator`: run the scheduler's own plugins on those, on the main thread;
//! 3. `candidates`: choose the best few;
//! 4. `commit`: have a candidate's agent create and bind the pod.
//!
//! This file starts the parts, and holds what they share.

mod attempt;
mod candidates;
mod commit;
mod commit_outcome;
mod evaluator;
mod ledger;
mod metrics;
mod placement;
mod policy_summary;
mod priority_semaphore;
mod queued_pod;
mod remote;
mod routes;
mod sample;
mod sampling;
mod status;
mod store;
mod success;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use berth_config::{MultiCluster, Sampler};
use berth_kube::Signals;
use berth_monitor::Monitor;
use berth_pipeline::Policy;
use berth_server::{Security, Server};
use tokio::sync::{Semaphore, watch};
use tokio::time::timeout;

use self::evaluator::SampleEvaluator;
use self::ledger::{PodLedger, Restored};
use self::metrics::Metrics;
use self::policy_summary::PolicySummary;
use self::priority_semaphore::PrioritySemaphore;
use self::remote::RemoteAgent;
use self::store::Store;
use crate::engine_thread::{Handle, Reload, io_runtime};
use crate::in_flight::InFlight;

/// How long a shutdown waits for commits. One that takes longer is settled after the next start.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(10);

/// What the scheduler is started with, beside its policy.
pub struct Settings {
    pub config: MultiCluster,
    /// Where the accepted pods are stored.
    pub state_dir: PathBuf,
    pub security: Security,

    pub monitor: Arc<Monitor>,
}

/// What the routes and the pods' tasks share.
struct MultiClusterScheduler {
    ledger: PodLedger,
    agents: Vec<Arc<RemoteAgent>>,
    sampler: Sampler,
    evaluator: Handle<SampleEvaluator>,
    policy: watch::Receiver<Arc<PolicySummary>>,
    /// `parallelNodeSamplers`. The pods that wait here are the scheduling queue.
    sampling_permits: PrioritySemaphore,
    /// `parallelDecisionPipelines`.
    decision_permits: Semaphore,
    committing: InFlight,
    metrics: Metrics,
}

/// Serves until SIGTERM or SIGINT.
///
/// `follow` is given the way to reload the policy. What it returns is kept until the scheduler
/// stops.
pub fn run<T>(
    settings: Settings,
    policy: Policy,
    follow: impl FnOnce(Reload) -> anyhow::Result<T>,
) -> anyhow::Result<()> {
    let Settings {
        config,
        state_dir,
        security,
        monitor,
    } = settings;
    let server = Server::new(crate::REST_API, &config.listen, security)?;
    let metrics = Metrics::register(&monitor);
    let mut agents = Vec::new();
    for cluster in &config.clusters {
        agents.push(Arc::new(RemoteAgent::new(cluster, &metrics)?));
    }
    let (store, store_failure) = Store::open(&state_dir)?;
    let (ledger, restored) = PodLedger::open(store, config.buffer, metrics.unplaced.clone())?;

    let mut evaluator = SampleEvaluator::new(policy, monitor.clone());
    let (handle, mut calls) = Handle::<SampleEvaluator>::new();
    let reloads = handle.clone();
    let _follower = follow(Box::new(move |policy| {
        reloads.tell(|evaluator| evaluator.reload(policy))
    }))?;
    let scheduler = Arc::new(MultiClusterScheduler {
        ledger,
        agents,
        sampler: config.sampler,
        evaluator: handle,
        policy: evaluator.watch_policy(),
        sampling_permits: PrioritySemaphore::new(config.samplers),
        decision_permits: Semaphore::new(config.decision_pipelines),
        committing: InFlight::default(),
        metrics,
    });

    let runtime = io_runtime()?;
    let outcome = runtime.block_on(async {
        let signals = Signals::catch()?;

        server.start(routes::api(scheduler.clone())).await?;
        tracing::info!(
            clusters = scheduler.agents.len(),
            unplaced = restored.len(),
            "taking pods"
        );
        for Restored { queued, unsettled } in restored {
            scheduler.start_placing(queued, unsettled);
        }
        monitor.set_ready(true);

        let stopping = tokio::spawn(scheduler.clone().stop_at_signal(signals, monitor));
        let evaluating = async {
            while let Some(call) = calls.recv().await {
                call(&mut evaluator);
            }
        };
        tokio::select! {
            () = evaluating => Ok(()),
            Ok(error) = store_failure => Err(error),
            stopped = stopping => Ok(stopped?),
        }
    });
    runtime.shutdown_background();
    outcome
}

impl MultiClusterScheduler {
    fn policy(&self) -> Arc<PolicySummary> {
        self.policy.borrow().clone()
    }

    /// Returns after a signal, once the running commits have ended. A second signal cuts that
    /// short.
    async fn stop_at_signal(self: Arc<Self>, mut signals: Signals, monitor: Arc<Monitor>) {
        signals.next().await;
        monitor.set_ready(false);
        tokio::select! {
            _ = timeout(DRAIN_TIMEOUT, self.committing.close()) => {}
            () = signals.next() => {}
        }
        tracing::info!(unplaced = self.metrics.unplaced.get(), "stopped");
    }
}
