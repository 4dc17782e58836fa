//! The engine's loop. It has a thread to itself, and all I/O runs on another.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::Context;
use berth_cluster::{Kind, Time};
use berth_pipeline::{Engine, Event, Policy};
use tokio::net::TcpListener;
use tokio::runtime::Runtime;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, timeout};

use crate::api::Api;
use crate::outbox::Outbox;
use crate::probes::Probes;
use crate::watch::{Nodes, Pods, follow};

const INBOX_BATCHES: usize = 1024;
/// Within the 30 seconds that Kubernetes gives a pod by default.
const LONGEST_SHUTDOWN: Duration = Duration::from_secs(25);

pub struct Settings {
    pub kubeconfig: Option<PathBuf>,
    /// Where to serve the probes and the metrics.
    pub listen: Option<SocketAddr>,
}

/// The way to the engine.
#[derive(Clone)]
pub(crate) struct Inbox(mpsc::Sender<Vec<Event>>);

impl Inbox {
    /// Events that come after the engine has stopped are of no use to anyone.
    pub async fn send(&self, events: Vec<Event>) {
        if !events.is_empty() {
            let _ = self.0.send(events).await;
        }
    }
}

pub struct Scheduler {
    runtime: Runtime,
    driver: Driver,
}

struct Driver {
    api: Api,
    inbox: Inbox,
    events: mpsc::Receiver<Vec<Event>>,
    signals: mpsc::UnboundedReceiver<()>,
    outbox: Arc<Outbox>,
    probes: Arc<Probes>,
    watches: BTreeMap<Kind, JoinHandle<()>>,
    /// The wall clock at one instant. Time is counted from there, so that it never goes back.
    epoch: (Time, Instant),
}

impl Scheduler {
    /// Starts to serve the probes and to list nodes and pods.
    pub fn connect(settings: Settings) -> anyhow::Result<Self> {
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .thread_name("io")
            .enable_all()
            .build()?;
        let driver = runtime.block_on(Driver::start(settings))?;
        Ok(Self { runtime, driver })
    }

    /// Hands a new policy to the engine, from any thread but its own.
    pub fn reloader(&self) -> impl FnMut(Policy) + Send + use<> {
        let Inbox(sender) = self.driver.inbox.clone();
        move |policy| _ = sender.blocking_send(vec![Event::Reloaded(policy)])
    }

    /// Schedules until SIGTERM or SIGINT, then finishes what is in flight.
    pub fn run(self, mut engine: Engine) {
        let Self { runtime, mut driver } = self;
        runtime.block_on(async {
            driver.schedule(&mut engine).await;
            driver.finish().await;
        });
        runtime.shutdown_background();
    }
}

impl Driver {
    async fn start(Settings { kubeconfig, listen }: Settings) -> anyhow::Result<Self> {
        let (signal_sender, signals) = mpsc::unbounded_channel();
        for kind in [SignalKind::terminate(), SignalKind::interrupt()] {
            let (mut stream, sender) = (signal(kind).context("cannot catch signals")?, signal_sender.clone());
            tokio::spawn(async move { while stream.recv().await.is_some() && sender.send(()).is_ok() {} });
        }
        let api = Api::connect(kubeconfig.as_deref()).await?;
        let probes = Arc::new(Probes::new());
        if let Some(address) = listen {
            let listener =
                TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))?;
            tracing::info!(address = %listener.local_addr()?, "serving probes and metrics");
            tokio::spawn(probes.clone().serve(listener));
        }
        let (sender, events) = mpsc::channel(INBOX_BATCHES);
        let inbox = Inbox(sender);
        tokio::spawn(follow(Nodes, api.clone(), inbox.clone()));
        tokio::spawn(follow(Pods, api.clone(), inbox.clone()));
        let outbox = Outbox::start(api.clone(), inbox.clone(), probes.clone());
        let epoch = (SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default(), Instant::now());
        Ok(Self { api, inbox, events, signals, outbox, probes, watches: BTreeMap::new(), epoch })
    }

    fn now(&self) -> Time {
        self.epoch.0 + self.epoch.1.elapsed()
    }

    async fn schedule(&mut self, engine: &mut Engine) {
        self.follow_kinds(engine);
        while self.signals.is_empty() {
            // Only those that are there now, so that a flood of events cannot starve the pods.
            for _ in 0..self.events.len() {
                let Ok(events) = self.events.try_recv() else { break };
                self.apply(engine, events);
            }
            let is_paused = self.outbox.is_full();
            let has_worked = !is_paused && engine.step(self.now());
            engine.commands().into_iter().for_each(|command| self.outbox.dispatch(command));
            self.probes.publish(engine);
            if has_worked {
                continue;
            }
            let until_deadline = engine.next_deadline().map(|deadline| deadline.saturating_sub(self.now()));
            tokio::select! {
                _ = self.signals.recv() => return,
                Some(events) = self.events.recv(), if !is_paused => self.apply(engine, events),
                () = self.outbox.drained(), if is_paused => {}
                () = sleep(until_deadline.unwrap_or_default()), if !is_paused && until_deadline.is_some() => {}
            }
        }
        self.signals.recv().await;
    }

    fn apply(&mut self, engine: &mut Engine, events: Vec<Event>) {
        let now = self.now();
        for event in events {
            let may_change_policy =
                matches!(event, Event::Reloaded(_) | Event::Object(_, berth_pipeline::Change::Listed(_)));
            engine.apply(event, now);
            if may_change_policy {
                self.follow_kinds(engine);
            }
        }
    }

    /// Starts and stops watches to match what the plugins read.
    fn follow_kinds(&mut self, engine: &Engine) {
        let wanted = engine.watched_kinds();
        self.watches.extract_if(.., |kind, _| !wanted.contains(kind)).for_each(|(_, watch)| watch.abort());
        for kind in wanted {
            let start =
                |kind: &Kind| tokio::spawn(follow(kind.clone(), self.api.clone(), self.inbox.clone()));
            self.watches.entry(kind).or_insert_with_key(start);
        }
    }

    async fn finish(&mut self) {
        self.probes.stop();
        self.events.close();
        tracing::info!(
            bindings = self.outbox.unfinished().0,
            "stopping once the requests in flight have ended"
        );
        tokio::select! {
            _ = timeout(LONGEST_SHUTDOWN, self.outbox.flushed()) => {}
            _ = self.signals.recv() => {}
        }
        match self.outbox.unfinished() {
            (0, 0) => tracing::info!("stopped"),
            (bindings, events) => tracing::warn!(bindings, events, "stopped with requests unfinished"),
        }
    }
}
