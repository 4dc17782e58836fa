//! The agent's engine. Checks and reservations happen here one at a time, which is why
//! concurrent commits cannot overcommit a node.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use berth_cluster::{Name, Pod};
use berth_kube::Feed;
use berth_monitor::{Monitor, Publisher};
use berth_pipeline::{
    Agent, Binding, Command, CommitError, Draw, Engine, Event, ReservationId, Sample, Write,
};
use berth_plugin::Failure;
use foldhash::HashMap;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};

use crate::engine_thread::Jobs;

/// What the engine asks of a commit.
pub enum Step {
    Write(ReservationId, Vec<Write>),
    /// For a stand-in, this calls for the pod's creation.
    Bind(Binding),
    Fail(String),
}

pub type Steps = mpsc::UnboundedReceiver<Step>;

pub struct Core {
    pub engine: Agent,
    feed: Feed,
    monitor: Arc<Monitor>,
    /// By the uid of the stand-in and, later, of the pod.
    commits: HashMap<Name, mpsc::UnboundedSender<Step>>,
    /// Created pods that the watch has yet to show, each with its stand-in.
    awaited: Vec<(Name, Name)>,
}

impl Core {
    pub fn new(engine: Agent, mut feed: Feed, monitor: Arc<Monitor>) -> Self {
        feed.follow_kinds(&engine);
        Self {
            engine,
            feed,
            monitor,
            commits: HashMap::default(),
            awaited: Vec::new(),
        }
    }

    /// Samples may lag by `interval`. Commits never do.
    pub async fn run(mut self, mut jobs: Jobs<Self>, interval: Duration) -> Infallible {
        let mut publisher = Publisher::new(self.monitor.clone());
        let (mut next_update, mut has_changed) = (Instant::now(), true);
        let mut alarm = std::pin::pin!(sleep_until(next_update));
        loop {
            let wait_ends = self.engine.expire_waits(self.feed.now());
            self.dispatch();
            let until_wait_ends = wait_ends.map(|end| end.saturating_sub(self.feed.now()));
            let pauses = publisher
                .publish(&self.engine, has_changed)
                .into_iter()
                .chain(until_wait_ends);
            let wakes = pauses
                .map(|pause| Instant::now() + pause)
                .fold(next_update, Instant::min);
            if wakes < alarm.deadline() || alarm.is_elapsed() {
                alarm.as_mut().reset(wakes);
            }
            let is_urgent = !self.commits.is_empty() || !self.engine.core().is_ready();
            has_changed = true;
            tokio::select! {
                Some(job) = jobs.recv() => job(&mut self),
                Some(events) = self.feed.events.recv(), if is_urgent => self.apply(events),
                () = &mut alarm => {
                    let is_due = next_update <= Instant::now();
                    has_changed = is_due && self.feed.apply_waiting(&mut self.engine);
                    if is_due {
                        next_update = Instant::now() + interval;
                    }
                }
            }
        }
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

    /// Room that was handed over stays taken until the watch shows the pod bound or gone.
    pub fn finish(&mut self, stand_in: &Name, uid: Option<&Name>) {
        self.awaited.retain(|(_, known)| known != stand_in);
        self.commits.remove(stand_in);
        uid.and_then(|uid| self.commits.remove(uid));
        self.engine.remove_pod(stand_in);
    }

    fn dispatch(&mut self) {
        let shown: Vec<_> = self
            .awaited
            .extract_if(.., |(uid, _)| self.engine.is_pending(uid))
            .collect();
        for (uid, stand_in) in shown {
            let Some(commit) = self.commits.remove(&stand_in) else {
                continue;
            };
            if let Err(cause) = self.engine.hand_over(&stand_in, &uid) {
                let _ = commit.send(Step::Fail(cause.to_string()));
            }
            self.commits.insert(uid, commit);
        }
        for command in self.engine.take_commands() {
            let (uid, step) = match command {
                Command::Write(reservation_id, writes) => (
                    reservation_id.uid.clone(),
                    Step::Write(reservation_id, writes),
                ),
                Command::Bind(binding) => (binding.reservation_id.uid.clone(), Step::Bind(binding)),
                Command::Report(report) => (report.pod.uid.clone(), Step::Fail(report.message)),
                Command::Preempt(_) | Command::ClearNomination(_) | Command::Shadowed(_) => {
                    continue;
                }
            };
            if let Some(commit) = self.commits.get(&uid) {
                let _ = commit.send(step);
            }
        }
    }
}
