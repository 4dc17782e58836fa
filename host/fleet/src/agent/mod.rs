//! The agent of one cluster: it samples that cluster's nodes, and commits pods to them.

mod backend;
mod commit;
mod core;
mod names;
mod requeue;
mod routes;
mod samples;
mod simulated;
mod strays;
mod tickets;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use berth_kube::{Election, Feed, Gateway, Lease, Signals};
use berth_manifests::Manifests;
use berth_monitor::{Labels, Monitor};
use berth_pipeline::{Event, Policy};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use tokio::sync::{RwLock, Semaphore};
use tokio::time::timeout;

use self::backend::Backend;
use self::core::Core;
use self::names::NameLocks;
use self::simulated::Simulated;
use self::tickets::Tickets;
use crate::engine_thread::{Handle, io_runtime};
use crate::server::Server;
use crate::{Reload, Security};

const MOST_COMMITS: usize = 4096;
/// Within the 30 seconds that Kubernetes gives a pod by default.
const LONGEST_SHUTDOWN: Duration = Duration::from_secs(25);

pub struct Settings {
    pub config: berth_config::Agent,
    pub cluster: Cluster,
    pub security: Security,
    /// Where to serve the probes and the metrics.
    pub listen: Option<SocketAddr>,
    pub monitor: Arc<Monitor>,
}

pub enum Cluster {
    Real {
        kubeconfig: Option<PathBuf>,
        election: Option<Election>,
    },
    Simulated(Manifests),
}

/// What the requests share.
struct Agent {
    config: berth_config::Agent,
    core: Handle<Core>,
    backend: Backend,
    tickets: Tickets,
    names: NameLocks,
    /// The pods that it has answered for and not yet written.
    custody: NameLocks,
    monitor: Arc<Monitor>,
    /// No earlier agent's binding can land any more, and this one is not stopping.
    is_in_charge: AtomicBool,
    /// Each commit holds it for reading, so that a shutdown can wait for them all.
    running: RwLock<()>,
    commit_slots: Arc<Semaphore>,
    sample_slots: Semaphore,
    commits: Family<Labels, Counter>,
    samples: Family<Labels, Counter>,
}

/// Serves until SIGTERM or SIGINT. `follow` is given the way to reload, and its result is kept until then.
pub fn run<T>(
    settings: Settings,
    engine: berth_pipeline::Agent,
    follow: impl FnOnce(Reload) -> anyhow::Result<T>,
) -> anyhow::Result<()> {
    let Settings {
        config,
        cluster,
        security,
        listen,
        monitor,
    } = settings;
    let server = Server::new(&config.listen, security)?;
    let (runtime, (handle, jobs)) = (io_runtime()?, Handle::<Core>::new());
    let reloads = handle.clone();
    let _follower = follow(Box::new(move |policy: Policy| {
        reloads.tell(|core| core.apply(vec![Event::Reloaded(policy)]))
    }))?;
    let outcome = runtime.block_on(async {
        let signals = Signals::catch()?;
        let (backend, feed, lease) = connect(cluster, &config, &monitor).await?;
        if let Some(address) = listen {
            monitor.clone().listen(address).await?;
        }
        let core = Core::new(engine, feed, monitor.clone());
        let agent = Arc::new(Agent::new(config, handle, backend, monitor));
        server.start(agent.clone()).await?;
        tokio::select! {
            never = core.run(jobs, agent.config.update_interval) => match never {},
            outcome = tokio::spawn(agent.clone().serve(lease, signals)) => outcome?,
        }
    });
    runtime.shutdown_background();
    outcome
}

async fn connect(
    cluster: Cluster,
    config: &berth_config::Agent,
    monitor: &Monitor,
) -> anyhow::Result<(Backend, Feed, Option<Lease>)> {
    match cluster {
        Cluster::Real {
            kubeconfig,
            election,
        } => {
            let mut gateway =
                Gateway::connect(kubeconfig.as_deref(), config.binding_pipelines).await?;
            let lease = election.map(|election| gateway.stand_for(election, monitor));
            let feed = gateway.feed(config.update_queue);
            Ok((Backend::Real(gateway), feed, lease))
        }
        Cluster::Simulated(manifests) => {
            let (simulated, feed) = Simulated::start(manifests, config.update_queue).await;
            Ok((Backend::Simulated(simulated), feed, None))
        }
    }
}

impl Agent {
    fn new(
        config: berth_config::Agent,
        core: Handle<Core>,
        backend: Backend,
        monitor: Arc<Monitor>,
    ) -> Self {
        let (commits, samples) = (Family::default(), Family::default());
        monitor
            .metrics
            .register("berth_agent_commits", "Commits, by result", commits.clone());
        monitor
            .metrics
            .register("berth_agent_samples", "Samples, by result", samples.clone());
        Self {
            sample_slots: Semaphore::new(config.sampling_pipelines),
            commit_slots: Arc::new(Semaphore::new(MOST_COMMITS)),
            tickets: Tickets::default(),
            names: NameLocks::default(),
            custody: NameLocks::default(),
            is_in_charge: AtomicBool::new(false),
            running: RwLock::default(),
            config,
            core,
            backend,
            monitor,
            commits,
            samples,
        }
    }

    fn is_open(&self) -> bool {
        self.is_in_charge.load(Ordering::Acquire) && self.monitor.is_ready()
    }

    async fn serve(
        self: Arc<Self>,
        mut lease: Option<Lease>,
        mut signals: Signals,
    ) -> anyhow::Result<()> {
        if let Some(lease) = &mut lease {
            tokio::select! {
                _ = lease.acquire() => tracing::info!("elected"),
                () = signals.next() => return Ok(()),
            }
        }
        let deposed = async {
            match &mut lease {
                Some(lease) => lease.hold().await,
                None => std::future::pending().await,
            }
        };
        let has_drained = tokio::select! {
            _ = deposed => anyhow::bail!("lost the lease"),
            has_drained = self.lead(&mut signals) => has_drained,
        };
        if let Some(lease) = lease.as_mut().filter(|_| has_drained) {
            let _ = timeout(Duration::from_secs(3), lease.release()).await;
        }
        Ok(())
    }

    /// Returns whether every commit has ended.
    async fn lead(&self, signals: &mut Signals) -> bool {
        tokio::select! {
            never = self.keep_sweeping() => match never {},
            () = signals.next() => self.is_in_charge.store(false, Ordering::Release),
        }
        let has_drained = tokio::select! {
            drained = timeout(LONGEST_SHUTDOWN, self.running.write()) => drained.map(std::mem::forget).is_ok(),
            () = signals.next() => false,
        };
        match (has_drained, self.custody.len()) {
            (true, 0) => tracing::info!("stopped"),
            (_, queued_pods) => tracing::warn!(queued_pods, "stopped with commits unfinished"),
        }
        has_drained
    }
}
