//! The multi-cluster scheduler: it stores each pod, then finds it a node through the clusters' agents.

mod batch;
mod book;
mod commit;
mod decision;
mod gate;
mod metrics;
mod peer;
mod placement;
mod routes;
mod sampling;
mod shortlist;
mod store;
mod success;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use berth_config::{MultiCluster, Sampler};
use berth_kube::Signals;
use berth_monitor::Monitor;
use berth_pipeline::Policy;
use tokio::sync::{RwLock, Semaphore};
use tokio::time::timeout;

use self::book::Book;
use self::decision::{Judge, Rules};
use self::gate::Gate;
use self::metrics::Metrics;
use self::peer::Peer;
use self::store::Store;
use crate::engine_thread::{Handle, io_runtime};
use crate::server::Server;
use crate::{Reload, Security};

/// A commit that takes longer is settled after the next start.
const LONGEST_SHUTDOWN: Duration = Duration::from_secs(10);

pub struct Settings {
    pub config: MultiCluster,
    pub state_dir: PathBuf,
    pub security: Security,
    /// Where to serve the probes and the metrics.
    pub listen: Option<SocketAddr>,
    pub monitor: Arc<Monitor>,
}

/// What the pods' tasks share.
struct Scheduler {
    book: Book,
    peers: Vec<Arc<Peer>>,
    sampler: Sampler,
    judge: Handle<Judge>,
    rules: Arc<Mutex<Arc<Rules>>>,
    samplers: Gate,
    deciders: Semaphore,
    /// Each commit holds it for reading, so that a shutdown can wait for them all.
    committing: RwLock<()>,
    metrics: Metrics,
}

/// Serves until SIGTERM or SIGINT. `follow` is given the way to reload, and its result is kept until then.
pub fn run<T>(
    settings: Settings,
    policy: Policy,
    follow: impl FnOnce(Reload) -> anyhow::Result<T>,
) -> anyhow::Result<()> {
    let Settings {
        config,
        state_dir,
        security,
        listen,
        monitor,
    } = settings;
    let server = Server::new(&config.listen, security)?;
    let metrics = Metrics::register(&monitor);
    let peers = config
        .clusters
        .iter()
        .map(|cluster| Peer::new(cluster, &metrics).map(Arc::new));
    let peers = peers.collect::<anyhow::Result<_>>()?;
    let (store, broken) = Store::open(&state_dir)?;
    let (book, jobs) = Book::open(store, config.buffer, metrics.unplaced.clone())?;

    let mut judge = Judge::new(policy, monitor.clone());
    let (handle, mut questions) = Handle::<Judge>::new();
    let reloads = handle.clone();
    let _follower = follow(Box::new(move |policy| {
        reloads.tell(|judge| judge.reload(policy))
    }))?;
    let scheduler = Arc::new(Scheduler {
        book,
        peers,
        sampler: config.sampler,
        judge: handle,
        rules: judge.rules(),
        samplers: Gate::new(config.samplers),
        deciders: Semaphore::new(config.decision_pipelines),
        committing: RwLock::default(),
        metrics,
    });

    let runtime = io_runtime()?;
    let outcome = runtime.block_on(async {
        let signals = Signals::catch()?;
        if let Some(address) = listen {
            monitor.clone().listen(address).await?;
        }
        server.start(scheduler.clone()).await?;
        tracing::info!(
            clusters = scheduler.peers.len(),
            unplaced = jobs.len(),
            "taking pods"
        );
        jobs.into_iter().for_each(|job| scheduler.start(job));
        monitor.set_ready(true);
        let judging = async {
            while let Some(question) = questions.recv().await {
                question(&mut judge);
            }
        };
        tokio::select! {
            () = judging => Ok(()),
            Ok(error) = broken => Err(error),
            stopped = tokio::spawn(scheduler.clone().stop_at(signals, monitor)) => Ok(stopped?),
        }
    });
    runtime.shutdown_background();
    outcome
}

impl Scheduler {
    async fn stop_at(self: Arc<Self>, mut signals: Signals, monitor: Arc<Monitor>) {
        signals.next().await;
        monitor.set_ready(false);
        tokio::select! {
            drained = timeout(LONGEST_SHUTDOWN, self.committing.write()) => std::mem::forget(drained),
            () = signals.next() => {}
        }
        tracing::info!(unplaced = self.metrics.unplaced.get(), "stopped");
    }
}
