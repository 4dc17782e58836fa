//! The agent of one cluster: it samples that cluster's nodes, and commits pods to them.
//!
//! Requests arrive in `routes`, on the I/O threads, and go on to `samples` or `commit`. Those ask
//! the engine, which `driver` runs on the main thread, and write to the cluster through `backend`.
//! This file starts the parts, and holds what they share.

mod backend;
mod commit;
mod commit_request;
mod driver;
mod failure;
mod lifecycle;
mod metrics;
mod name_locks;
mod requeue;
mod routes;
mod samples;
mod simulated;
mod sweep;
mod tickets;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use berth_kube::{Election, Feed, Gateway, Lease, Signals};
use berth_manifests::Manifests;
use berth_monitor::Monitor;
use berth_pipeline::{Event, Policy};
use berth_server::{Security, Server};
use tokio::sync::Semaphore;

use self::backend::Backend;
use self::driver::EngineDriver;
use self::metrics::Metrics;
use self::name_locks::NameLocks;
use self::simulated::SimulatedCluster;
use self::tickets::Tickets;
use crate::engine_thread::{Handle, Reload, io_runtime};
use crate::in_flight::InFlight;

/// With this many under way, further commits are answered with 503.
const MAX_COMMITS: usize = 4096;

/// What an agent is started with, beside its engine.
pub struct Settings {
    pub config: berth_config::Agent,
    pub cluster: ClusterSource,
    pub security: Security,

    pub monitor: Arc<Monitor>,
}

/// The cluster that an agent serves.
pub enum ClusterSource {
    Real {
        kubeconfig: Option<PathBuf>,
        election: Option<Election>,
    },
    /// One in memory, which starts as these manifests describe it.
    Simulated(Box<Manifests>),
}

/// What the requests share.
struct ClusterAgent {
    config: berth_config::Agent,
    driver: Handle<EngineDriver>,
    backend: Arc<Backend>,
    tickets: Tickets,
    /// Held by whoever commits, settles or sweeps the pod of that name.
    name_locks: NameLocks,
    /// The pods that it has answered for early, and has to retry itself if the write fails.
    requeue_slots: NameLocks,
    /// No earlier agent's binding can land any more, and this one is not stopping.
    is_in_charge: AtomicBool,
    committing: InFlight,
    commit_permits: Arc<Semaphore>,
    /// Bounds the samples that can be queued for the engine ahead of a commit.
    sample_permits: Semaphore,
    monitor: Arc<Monitor>,
    metrics: Metrics,
}

/// Serves until SIGTERM or SIGINT.
///
/// `follow` is given the way to reload the policy. What it returns is kept until the agent stops.
pub fn run<T>(
    settings: Settings,
    engine: berth_pipeline::Agent,
    follow: impl FnOnce(Reload) -> anyhow::Result<T>,
) -> anyhow::Result<()> {
    let Settings {
        config,
        cluster,
        security,
        monitor,
    } = settings;
    let server = Server::new(crate::REST_API, &config.listen, security)?;
    let runtime = io_runtime()?;
    let (handle, calls) = Handle::<EngineDriver>::new();
    let reloads = handle.clone();
    let _follower = follow(Box::new(move |policy: Policy| {
        reloads.tell(|driver| driver.apply(vec![Event::Reloaded(policy)]))
    }))?;
    let outcome = runtime.block_on(async {
        let signals = Signals::catch()?;
        let (backend, feed, lease) = connect(cluster, &config, &monitor).await?;

        let backend = Arc::new(backend);
        let driver = EngineDriver::new(engine, feed, backend.clone(), monitor.clone());
        let agent = Arc::new(ClusterAgent::new(config, handle, backend, monitor));
        server.start(routes::api(agent.clone())).await?;
        let serving = tokio::spawn(agent.clone().serve(lease, signals));
        tokio::select! {
            never = driver.run(calls, agent.config.update_interval) => match never {},
            outcome = serving => outcome?,
        }
    });
    runtime.shutdown_background();
    outcome
}

async fn connect(
    cluster: ClusterSource,
    config: &berth_config::Agent,
    monitor: &Arc<Monitor>,
) -> anyhow::Result<(Backend, Feed, Option<Lease>)> {
    match cluster {
        ClusterSource::Real {
            kubeconfig,
            election,
        } => {
            let mut gateway = Gateway::connect(
                kubeconfig.as_deref(),
                config.binding_pipelines,
                monitor.clone(),
            )
            .await?;
            let lease = election.map(|election| gateway.stand_for(election, monitor));
            let feed = gateway.feed(config.update_queue);
            Ok((Backend::Real(gateway), feed, lease))
        }
        ClusterSource::Simulated(manifests) => {
            let (cluster, feed) = SimulatedCluster::start(*manifests, config.update_queue).await;
            Ok((Backend::Simulated(cluster), feed, None))
        }
    }
}

impl ClusterAgent {
    fn new(
        config: berth_config::Agent,
        driver: Handle<EngineDriver>,
        backend: Arc<Backend>,
        monitor: Arc<Monitor>,
    ) -> Self {
        Self {
            tickets: Tickets::default(),
            name_locks: NameLocks::default(),
            requeue_slots: NameLocks::default(),
            is_in_charge: AtomicBool::new(false),
            committing: InFlight::default(),
            commit_permits: Arc::new(Semaphore::new(MAX_COMMITS)),
            sample_permits: Semaphore::new(config.sampling_pipelines),
            metrics: Metrics::register(&monitor),
            config,
            driver,
            backend,
            monitor,
        }
    }
}
