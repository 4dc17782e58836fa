//! Runs the agent's engine on the main thread. It feeds the engine the cluster's events, and passes
//! the engine's commands to the commits that they belong to.
//!
//! Checks and reservations happen here one at a time, which is why concurrent commits cannot
//! overcommit a node.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use berth_cluster::{Cluster, Name, Pod};
use berth_kube::Feed;
use berth_monitor::{Monitor, Publisher};
use berth_pipeline::{
    Agent, Binding, Command, CommitError, Draw, Engine, Event, ReservationId, Sample, Write,
};
use berth_plugin::Failure;
use foldhash::HashMap;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};

use super::backend::Backend;
use super::failure::CommitFailure;
use crate::engine_thread::Calls;

/// What the engine asks of a commit.
pub enum Step {
    /// For a stand-in, this calls for the pod's creation.
    Bind(Binding),
    Fail(CommitFailure),
}

/// The steps of one commit, in order.
pub type Steps = mpsc::UnboundedReceiver<Step>;

/// Owns the agent's engine and its watches.
pub struct EngineDriver {
    engine: Agent,
    feed: Feed,
    backend: Arc<Backend>,
    monitor: Arc<Monitor>,
    /// The running commits, by the UID of the stand-in and, later, of the pod.
    commits: HashMap<Name, mpsc::UnboundedSender<Step>>,
    /// The UIDs of created pods that the watch has yet to show, each with its stand-in's.
    awaited: Vec<(Name, Name)>,
}

impl EngineDriver {
    pub fn new(
        engine: Agent,
        mut feed: Feed,
        backend: Arc<Backend>,
        monitor: Arc<Monitor>,
    ) -> Self {
        feed.follow_kinds(&engine);
        Self {
            engine,
            feed,
            backend,
            monitor,
            commits: HashMap::default(),
            awaited: Vec::new(),
        }
    }

    /// Runs the calls as they come, and applies the watches' events once in each `interval`.
    ///
    /// So samples may lag by `interval`. Commits never do: while one runs, events apply at once.
    pub async fn run(mut self, mut calls: Calls<Self>, interval: Duration) -> Infallible {
        let mut publisher = Publisher::new(self.monitor.clone());
        let mut next_update = Instant::now();
        let mut has_changed = true;
        let mut alarm = std::pin::pin!(sleep_until(next_update));
        loop {
            let next_timeout = self.engine.expire_waits(self.feed.now());
            self.hand_over_watched_pods();
            self.dispatch_commands();
            let until_timeout = next_timeout.map(|at| at.saturating_sub(self.feed.now()));
            let until_publishing = publisher.publish(&self.engine, has_changed);

            let mut wake_at = next_update;
            for pause in [until_publishing, until_timeout].into_iter().flatten() {
                wake_at = wake_at.min(Instant::now() + pause);
            }
            // An alarm that rings too early is harmless, and cheaper than resetting it each time.
            if wake_at < alarm.deadline() || alarm.is_elapsed() {
                alarm.as_mut().reset(wake_at);
            }

            let is_urgent = !self.commits.is_empty() || !self.engine.core().is_ready();
            has_changed = true;
            tokio::select! {
                Some(call) = calls.recv() => call(&mut self),
                Some(events) = self.feed.events.recv(), if is_urgent => self.apply(events),
                () = &mut alarm => {
                    has_changed = false;
                    if next_update <= Instant::now() {
                        has_changed = self.feed.apply_waiting(&mut self.engine);
                        next_update = Instant::now() + interval;
                    }
                }
            }
        }
    }

    pub fn cluster(&self) -> &Cluster {
        self.engine.core().cluster()
    }

    pub fn apply(&mut self, events: Vec<Event>) {
        self.feed.apply(&mut self.engine, events);
    }

    pub fn sample(&mut self, pod: &Arc<Pod>, draw: Draw) -> Result<Sample, Failure> {
        self.engine.sample(pod, draw, self.feed.now())
    }

    pub fn is_committing(&self, pod: &Pod) -> bool {
        self.commits.contains_key(&pod.uid)
    }

    /// Checks the node against the latest events, and reserves it for a stand-in.
    ///
    /// On success, the caller must call [`Self::finish`] at last.
    pub fn reserve(&mut self, stand_in: Arc<Pod>, node: &Name) -> Result<Steps, CommitError> {
        self.feed.apply_waiting(&mut self.engine);
        let uid = stand_in.uid.clone();
        self.engine.reserve(stand_in, node, self.feed.now())?;
        let (sender, steps) = mpsc::unbounded_channel();
        self.commits.insert(uid, sender);
        Ok(steps)
    }

    /// Gives the stand-in's room to this pod, as soon as the watch shows it.
    pub fn await_pod(&mut self, uid: Name, stand_in: Name) {
        self.awaited.push((uid, stand_in));
    }

    /// Ends a commit, and frees any room that its stand-in still holds.
    ///
    /// Room that was handed over stays taken until the watch shows the pod bound or gone.
    pub fn finish(&mut self, stand_in: &Name, uid: Option<&Name>) {
        self.awaited.retain(|(_, known)| known != stand_in);
        self.commits.remove(stand_in);
        if let Some(uid) = uid {
            self.commits.remove(uid);
        }
        self.engine.remove_pod(stand_in);
    }

    fn hand_over_watched_pods(&mut self) {
        let shown: Vec<_> = self
            .awaited
            .extract_if(.., |(uid, _)| self.engine.is_pending(uid))
            .collect();
        for (uid, stand_in) in shown {
            let Some(commit) = self.commits.remove(&stand_in) else {
                continue;
            };
            if let Err(cause) = self.engine.hand_over(&stand_in, &uid) {
                let _ = commit.send(Step::Fail(cause.into()));
            }
            self.commits.insert(uid, commit);
        }
    }

    /// Writes belong to no commit, since they must be answered even if that has ended.
    fn write(&self, id: ReservationId, writes: Vec<Write>) {
        let backend = self.backend.clone();
        let inbox = self.feed.inbox.clone();
        tokio::spawn(async move {
            let outcome = backend.write(writes).await;
            inbox.send(vec![Event::Written(id, outcome)]).await;
        });
    }

    fn dispatch_commands(&mut self) {
        for command in self.engine.take_commands() {
            let (uid, step) = match command {
                Command::Write(id, writes) => {
                    self.write(id, writes);
                    continue;
                }
                Command::Bind(binding) => (binding.reservation_id.uid.clone(), Step::Bind(binding)),
                Command::Report(report) => {
                    let failure = CommitFailure::Abandoned(report.message);
                    (report.pod.uid.clone(), Step::Fail(failure))
                }
                Command::Preempt(_)
                | Command::ShowNode(..)
                | Command::ClearNomination(_)
                | Command::Group(_)
                | Command::Shadowed(_) => {
                    continue;
                }
            };
            if let Some(commit) = self.commits.get(&uid) {
                let _ = commit.send(step);
            }
        }
    }
}
