//! The engine's loop. It has a thread to itself, and all I/O runs on another.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use berth_cluster::{Kind, Pod};
use berth_monitor::{Journal, Monitor, Publisher};
use berth_pipeline::{Attempt, Engine, Policy, Question, Scheduler};
use tokio::runtime::Runtime;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, timeout};

use crate::api::Api;
use crate::claims;
use crate::events::PodEvent;
use crate::feed::Feed;
use crate::inbox::Inbox;
use crate::lease::{Election, Lease, Predecessor};
use crate::outbox::{Outbox, Unfinished};
use crate::signals::Signals;
use crate::takeover::void_earlier_bindings;

const INBOX_BATCHES: usize = 1024;
/// With the release of the lease, within the 30 seconds that Kubernetes gives a pod by default.
const LONGEST_SHUTDOWN: Duration = Duration::from_secs(25);

/// What a scheduler needs to connect to its cluster.
pub struct Settings {
    pub kubeconfig: Option<PathBuf>,
    pub election: Option<Election>,
    pub monitor: Arc<Monitor>,
    pub journal: Option<Arc<Journal>>,
    /// The leader answers these between two steps. The sender must limit how much of its time they take.
    pub questions: mpsc::Receiver<Question>,
}

/// A connection to a cluster, ready to run a scheduler on it.
pub struct Connection {
    runtime: Runtime,
    driver: Driver,
    lease: Option<Lease>,
}

/// Reaches a running scheduler from any thread but its own.
pub struct Handle {
    inbox: Inbox,
    outbox: Arc<Outbox>,
}

struct Driver {
    api: Api,
    feed: Feed,
    signals: Signals,
    outbox: Arc<Outbox>,
    monitor: Arc<Monitor>,
    publisher: Publisher,
    journal: Option<Arc<Journal>>,
    questions: mpsc::Receiver<Question>,
}

/// What the driver's loop does beside keeping the cache warm.
#[derive(Clone, Copy, PartialEq)]
enum Mode {
    StandBy,
    /// Ends once every first list has arrived.
    StandByUntilReady,
    Lead,
}

impl Handle {
    pub fn reload(&self, policy: Policy) {
        self.inbox.reload(policy);
    }

    pub fn report_rollback(&self, pod: Arc<Pod>, message: &str) {
        self.outbox.record(PodEvent::rolled_back(pod, message));
    }
}

impl Connection {
    /// Starts to list nodes and pods.
    pub fn connect(
        Settings {
            kubeconfig,
            election,
            monitor,
            journal,
            questions,
        }: Settings,
    ) -> anyhow::Result<Self> {
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .thread_name("io")
            .enable_all()
            .build()?;
        let (driver, lease) = runtime.block_on(async {
            let signals = Signals::catch()?;
            let mut api = Api::connect(kubeconfig.as_deref(), None, Some(monitor.clone())).await?;
            let lease = election.map(|election| Lease::guarding(&mut api, election, &monitor));
            let feed = Feed::start(api.clone(), INBOX_BATCHES);
            let outbox = Outbox::start(api.clone(), feed.inbox.clone(), monitor.clone());
            let publisher = Publisher::new(monitor.clone());
            anyhow::Ok((
                Driver {
                    api,
                    feed,
                    signals,
                    outbox,
                    monitor,
                    publisher,
                    journal,
                    questions,
                },
                lease,
            ))
        })?;
        Ok(Self {
            runtime,
            driver,
            lease,
        })
    }

    pub fn handle(&self) -> Handle {
        Handle {
            inbox: self.driver.feed.inbox.clone(),
            outbox: self.driver.outbox.clone(),
        }
    }

    /// Schedules until SIGTERM or SIGINT, then finishes what is in flight. Losing the lease is an error.
    pub fn run(self, mut engine: Scheduler) -> anyhow::Result<()> {
        let Self {
            runtime,
            mut driver,
            lease,
        } = self;
        if driver.journal.is_some() {
            engine.keep_testimonies();
        }
        let outcome = runtime.block_on(async {
            driver.feed.follow_kinds(&engine);
            let Some(lease) = lease else {
                driver.lead(&mut engine, std::future::pending::<()>()).await;
                driver.finish().await;
                return Ok(());
            };
            driver.run_elected(&mut engine, lease).await
        });
        runtime.shutdown_background();
        if let Some(journal) = driver.journal {
            journal.finish();
        }
        outcome
    }
}

impl Driver {
    /// Stands by until it is elected, then leads until a signal comes or the lease is lost.
    async fn run_elected(
        &mut self,
        engine: &mut Scheduler,
        mut lease: Lease,
    ) -> anyhow::Result<()> {
        let (elect, elected) = oneshot::channel();
        let (resign, resigned) = oneshot::channel::<()>();
        // On the other thread, so that no plugin can delay a renewal.
        let mut tenure: JoinHandle<Option<String>> = tokio::spawn(async move {
            let _ = elect.send(lease.acquire().await);
            tokio::select! {
                successor = lease.hold() => return Some(successor),
                Ok(()) = resigned => lease.release().await,
            }
            None
        });
        let Some(Ok(predecessor)) = self.drive(engine, Mode::StandBy, elected).await else {
            return Ok(());
        };
        tracing::info!("elected");
        if predecessor == Predecessor::Vanished {
            let api = self.api.clone();
            let names = engine.core().profiles().scheduler_names();
            let voiding = tokio::spawn(async move { void_earlier_bindings(&api, &names).await });
            let voided = async {
                tokio::select! {
                    _ = voiding => Ok(()),
                    successor = &mut tenure => Err(deposed(successor.ok().flatten())),
                }
            };
            // The lease is not released, so that the next leader voids them instead.
            let Some(voided) = self.drive(engine, Mode::StandBy, voided).await else {
                return Ok(());
            };
            voided?;
        }
        if predecessor != Predecessor::None {
            self.feed.relist_pods(engine).await;
            self.feed.relist(&Kind::resource_claim(), engine).await;
        }
        tracing::info!("leading");
        if let Some(successor) = self.lead(engine, &mut tenure).await {
            return Err(deposed(successor.ok().flatten()));
        }
        let calls = engine.unsent_writes();
        if calls > 0 {
            tracing::warn!(calls, "stopping before plugins' writes have had their turn");
        }
        if self.finish().await && resign.send(()).is_ok() {
            let _ = timeout(Duration::from_secs(3), tenure).await;
        }
        Ok(())
    }

    /// Voids the allocations that an earlier scheduler may have on their way, and then schedules.
    async fn lead<T>(
        &mut self,
        engine: &mut Scheduler,
        until: impl Future<Output = T>,
    ) -> Option<T> {
        let mut until = std::pin::pin!(until);
        let ended = self
            .drive(engine, Mode::StandByUntilReady, &mut until)
            .await;
        if ended.is_some() || !engine.core().is_ready() {
            return ended;
        }
        let claims = engine.core().cluster().objects().all(Kind::RESOURCE_CLAIM);
        let half_written: Vec<_> = claims
            .filter(|it| claims::is_half_written(it))
            .cloned()
            .collect();
        if !half_written.is_empty() {
            let settling = tokio::spawn(claims::settle_all(self.api.clone(), half_written));
            let settled = async {
                tokio::select! {
                    _ = settling => None,
                    outcome = &mut until => Some(outcome),
                }
            };
            if let Some(outcome) = self.drive(engine, Mode::StandBy, settled).await? {
                return Some(outcome);
            }
            self.feed.relist(&Kind::resource_claim(), engine).await;
        }
        self.drive(engine, Mode::Lead, until).await
    }

    /// Keeps the cache warm, and schedules if it leads. Returns None at a signal, or when the mode ends.
    async fn drive<T>(
        &mut self,
        engine: &mut Scheduler,
        mode: Mode,
        until: impl Future<Output = T>,
    ) -> Option<T> {
        let mut until = std::pin::pin!(until);
        let leads = mode == Mode::Lead;
        self.monitor.set_leading(leads);
        let mut question = None;
        while !self.signals.has_come() {
            let has_news = self.feed.apply_waiting(engine);
            if mode == Mode::StandByUntilReady && engine.core().is_ready() {
                self.publisher.note_change();
                return None;
            }
            let is_paused = leads && self.outbox.is_full();
            let has_worked = leads && !is_paused && self.step(engine);
            let until_publishing = self.publisher.publish(engine, has_news || has_worked);
            // It comes after a step, which has brought the engine's clock up to date.
            if let Some(question) = question.take().or_else(|| self.questions.try_recv().ok()) {
                self.monitor.unobserved(|| engine.answer(question));
                continue;
            }
            if has_worked {
                continue;
            }
            let deadline = engine.next_deadline().filter(|_| leads && !is_paused);
            let until_deadline = deadline.map(|deadline| deadline.saturating_sub(self.feed.now()));
            let pause = until_deadline.into_iter().chain(until_publishing).min();
            tokio::select! {
                () = self.signals.next() => return None,
                outcome = &mut until => return Some(outcome),
                Some(events) = self.feed.events.recv(), if !is_paused => {
                    self.feed.apply(engine, events);
                    self.publisher.note_change();
                }
                Some(asked) = self.questions.recv() => question = Some(asked),
                () = self.outbox.drained(), if is_paused => {}
                () = sleep(pause.unwrap_or_default()), if pause.is_some() => {}
            }
        }
        self.signals.next().await;
        None
    }

    /// Lets the engine do one thing, and sends off its commands. Returns false if it had nothing to do.
    fn step(&mut self, engine: &mut Scheduler) -> bool {
        let started = Instant::now();
        let now = self.feed.now();
        let has_worked = engine.step(now);
        let took = started.elapsed();
        let metrics = &self.monitor.metrics;
        match engine.take_attempt() {
            Some(Attempt { pod, outcome, .. }) => {
                metrics.record_decision(&pod.scheduler_name, outcome, took)
            }
            None if has_worked => metrics.record_recheck(),
            None => {}
        }
        let commands = engine.take_commands();
        if let Some(journal) = &self.journal {
            journal.note_step(engine, &commands);
        }
        for command in commands {
            self.outbox.dispatch(command, (now, started));
        }
        has_worked
    }

    /// Returns whether every binding has ended.
    async fn finish(&mut self) -> bool {
        self.monitor.set_ready(false);
        self.feed.events.close();
        tracing::info!(
            bindings = self.outbox.unfinished().actions,
            "stopping once the requests in flight have ended"
        );
        tokio::select! {
            _ = timeout(LONGEST_SHUTDOWN, self.outbox.flushed()) => {}
            () = self.signals.next() => {}
        }
        let unfinished = self.outbox.unfinished();
        if unfinished == Unfinished::default() {
            tracing::info!("stopped");
        } else {
            tracing::warn!(
                bindings = unfinished.actions,
                events = unfinished.notes,
                "stopped with requests unfinished"
            );
        }
        unfinished.actions == 0
    }
}

/// A leader that has lost its lease exits, since the pods that it has assumed may be wrong by now.
fn deposed(successor: Option<String>) -> anyhow::Error {
    match successor.filter(|name| !name.is_empty()) {
        Some(name) => anyhow::anyhow!("lost the lease to {name}"),
        None => anyhow::anyhow!("lost the lease"),
    }
}
