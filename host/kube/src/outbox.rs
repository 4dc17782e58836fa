//! Carries out the engine's commands. The API server is the bottleneck, so bindings go first.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use berth_cluster::{GroupKey, Name, Pod, Time};
use berth_monitor::Monitor;
use berth_pipeline::{
    Binding, Change, Command, Event, GroupCommand, GroupRef, Preemption, Reason, Report,
};
use parking_lot::{Mutex, MutexGuard};
use serde_json::Value;
use tokio::sync::{Notify, Semaphore, mpsc};
use tokio::time::{Instant, sleep};

use crate::api::Api;
use crate::backoff::persist;
use crate::binding::{self, Outcome};
use crate::events::PodEvent;
use crate::inbox::Inbox;
use crate::writes::Writer;
use crate::{groups, preemption, status};

/// The engine pauses at these backlogs. A short one keeps an urgent pod from queueing behind thousands.
const MAX_ACTIONS: usize = 256;
const MAX_NOTES: usize = 32 << 10;
const ACTIONS_IN_FLIGHT: usize = 64;
const NOTES_IN_FLIGHT: usize = 16;
/// How long a note gives way to bindings.
const LONGEST_DEFERRAL: Duration = Duration::from_secs(10);
/// Counted from when a note is queued, so that a backlog of failing notes clears itself.
const NOTE_PATIENCE: Duration = Duration::from_secs(120);
const POLL: Duration = Duration::from_millis(20);

/// A write that only informs people.
enum Note {
    Event(PodEvent),
    GroupStatus(GroupRef, Value),
    Status {
        pod: Arc<Pod>,
        serial: u64,
        change: StatusChange,
    },
}

enum StatusChange {
    Report(Report),
    Nomination(Option<Name>),
}

/// How many requests have not ended.
#[derive(Default, PartialEq)]
pub struct Unfinished {
    pub actions: usize,
    pub notes: usize,
}

/// The requests that the engine's commands have started.
pub struct Outbox {
    api: Api,
    inbox: Inbox,
    monitor: Arc<Monitor>,
    writer: Writer,
    /// Bindings, writes and preemptions that have not ended.
    actions: AtomicUsize,
    action_slots: Semaphore,
    notes: AtomicUsize,
    /// Two queues, so that trouble with one kind of note does not hold up the other.
    event_queue: mpsc::UnboundedSender<(Instant, Note)>,
    status_queue: mpsc::UnboundedSender<(Instant, Note)>,
    /// For each pod with status writes queued, the one that has not been overtaken.
    latest_status: Mutex<HashMap<Name, u64>>,
    serial: AtomicU64,
    drained: Notify,
}

impl Outbox {
    pub fn start(api: Api, inbox: Inbox, monitor: Arc<Monitor>) -> Arc<Self> {
        let (event_queue, events) = mpsc::unbounded_channel();
        let (status_queue, statuses) = mpsc::unbounded_channel();
        let outbox = Arc::new(Self {
            api,
            inbox,
            monitor,
            writer: Writer::default(),
            actions: AtomicUsize::new(0),
            action_slots: Semaphore::new(ACTIONS_IN_FLIGHT),
            notes: AtomicUsize::new(0),
            event_queue,
            status_queue,
            latest_status: Mutex::default(),
            serial: AtomicU64::new(0),
            drained: Notify::new(),
        });
        tokio::spawn(outbox.clone().write_notes(events));
        tokio::spawn(outbox.clone().write_notes(statuses));
        outbox
    }

    pub fn is_full(&self) -> bool {
        self.actions.load(SeqCst) >= MAX_ACTIONS || self.notes.load(SeqCst) >= MAX_NOTES
    }

    /// Ends when there may be room again. It waits for half the backlog to go, since waking the
    /// engine for each request would cost more than it gains.
    pub async fn drained(&self) {
        tokio::select! {
            () = self.drained.notified() => {}
            () = sleep(10 * POLL) => {}
        }
    }

    pub fn unfinished(&self) -> Unfinished {
        Unfinished {
            actions: self.actions.load(SeqCst),
            notes: self.notes.load(SeqCst),
        }
    }

    pub async fn flushed(&self) {
        while self.unfinished() != Unfinished::default() {
            sleep(POLL).await;
        }
    }

    /// `began` is the start of the step that gave the command, on the engine's clock and on ours.
    pub fn dispatch(self: &Arc<Self>, command: Command, began: (Time, Instant)) {
        let this = self.clone();
        match command {
            Command::Bind(binding) => {
                self.statuses().remove(&binding.pod.uid);
                self.act(async move { this.bind(binding, began).await });
            }
            Command::Write(reservation_id, writes) => self.act(async move {
                let written = this
                    .writer
                    .write_all(&this.api, writes, &this.action_slots)
                    .await;
                Some(Event::Written(reservation_id, written))
            }),
            Command::Preempt(preemption) => {
                self.monitor
                    .metrics
                    .record_preemption(preemption.victims.len());
                self.act(async move { this.preempt(preemption).await });
            }
            Command::Group(GroupCommand::SetStatus(group, patch)) => {
                self.note(Note::GroupStatus(group, patch))
            }
            Command::Group(GroupCommand::Warn {
                group,
                scheduler,
                message,
            }) => self.record(PodEvent::ignored_fields(group, scheduler, message)),
            Command::Group(GroupCommand::FindSucceeded(group)) => {
                self.act(async move { this.find_succeeded(&group).await })
            }
            Command::Shadowed(finding) => self.monitor.record_finding(&finding),
            Command::ClearNomination(pod) => self.note_status(pod, StatusChange::Nomination(None)),
            Command::ShowNode(pod, node) => {
                self.note_status(pod, StatusChange::Nomination(Some(node)))
            }
            // As for a pod with scheduling gates, nothing has failed, so there is no event.
            Command::Report(report) if report.reason == Reason::SchedulingGated => {
                self.note_status(report.pod.clone(), StatusChange::Report(report));
            }
            Command::Report(report) => {
                tracing::info!(pod = %report.pod, cause = report.message, "cannot schedule");
                let pod = report.pod.clone();
                let blockers = report.custom_blockers.clone();
                let event = PodEvent::failed_scheduling(pod.clone(), &report.message);
                self.note_status(pod.clone(), StatusChange::Report(report));
                self.record(event);
                if !blockers.is_empty() {
                    self.record(PodEvent::blocked_by_plugins(pod, &blockers));
                }
            }
        }
    }

    pub fn record(&self, event: PodEvent) {
        self.note(Note::Event(event));
    }

    /// Runs a binding, a write or a preemption, and gives the engine the event that it ends with.
    fn act(self: &Arc<Self>, action: impl Future<Output = Option<Event>> + Send + 'static) {
        let this = self.clone();
        this.actions.fetch_add(1, SeqCst);
        tokio::spawn(async move {
            if let Some(event) = action.await {
                this.inbox.send(vec![event]).await;
            }
            if this.actions.fetch_sub(1, SeqCst) == MAX_ACTIONS / 2 {
                this.drained.notify_one();
            }
        });
    }

    async fn bind(&self, binding: Binding, (now, began): (Time, Instant)) -> Option<Event> {
        let metrics = &self.monitor.metrics;
        let profile = &binding.pod.scheduler_name;
        match binding::bind(&self.api, &binding, &self.action_slots).await {
            Outcome::Refused(cause) => {
                metrics.record_attempt(profile, "error", began.elapsed());
                return Some(Event::BindingRefused(binding.reservation_id, cause.into()));
            }
            Outcome::Superseded => {}
            Outcome::Bound => {
                tracing::debug!(pod = %binding.pod, node = &*binding.node, "bound");
                metrics.record_attempt(profile, "scheduled", began.elapsed());
                metrics.record_bound(
                    binding.attempts,
                    now.saturating_sub(binding.queued_at) + began.elapsed(),
                );
                self.record(PodEvent::scheduled(binding.pod, &binding.node));
            }
        }
        None
    }

    async fn preempt(&self, preemption: Preemption) -> Option<Event> {
        let Preemption { pod, node, victims } = &preemption;
        let _slot = self.action_slots.acquire().await;
        for victim in victims {
            match preemption::delete_victim(&self.api, victim, pod).await {
                Ok(false) => {}
                Ok(true) => {
                    // A gang's other members go with it, wherever they are.
                    let node = victim.node_name.as_ref().unwrap_or(node);
                    tracing::info!(%pod, %victim, node = &**node, "preempted");
                    self.record(PodEvent::preempted(victim.clone(), pod, node));
                }
                Err(error) => {
                    let cause = format!("preempting {victim} failed: {error}");
                    return Some(Event::PreemptionFailed(preemption, cause.into()));
                }
            }
        }
        None
    }

    async fn find_succeeded(&self, group: &GroupKey) -> Option<Event> {
        let _slot = self.action_slots.acquire().await;
        match persist(NOTE_PATIENCE, || groups::find_succeeded(&self.api, group)).await {
            Ok(pods) => {
                let events = pods.into_iter().map(|pod| Event::Pod(Change::Applied(pod)));
                self.inbox.send(events.collect()).await;
            }
            Err(error) => self
                .api
                .complain("cannot list a gang's finished pods", &error),
        }
        None
    }

    fn statuses(&self) -> MutexGuard<'_, HashMap<Name, u64>> {
        self.latest_status.lock()
    }

    fn note_status(&self, pod: Arc<Pod>, change: StatusChange) {
        let serial = self.serial.fetch_add(1, SeqCst);
        self.statuses().insert(pod.uid.clone(), serial);
        self.note(Note::Status {
            pod,
            serial,
            change,
        });
    }

    fn note(&self, note: Note) {
        self.notes.fetch_add(1, SeqCst);
        let queue = match note {
            Note::Event(_) => &self.event_queue,
            Note::Status { .. } | Note::GroupStatus(..) => &self.status_queue,
        };
        // The receiver lives as long as the runtime.
        let _ = queue.send((Instant::now(), note));
    }

    async fn write_notes(self: Arc<Self>, mut queue: mpsc::UnboundedReceiver<(Instant, Note)>) {
        let slots = Arc::new(Semaphore::new(NOTES_IN_FLIGHT));
        while let Some((queued, note)) = queue.recv().await {
            let slot = slots.clone().acquire_owned().await;
            while self.action_slots.available_permits() == 0
                && self.notes.load(SeqCst) < MAX_NOTES / 2
                && queued.elapsed() < LONGEST_DEFERRAL
            {
                sleep(POLL).await;
            }
            let this = self.clone();
            tokio::spawn(async move {
                this.write_note(note, NOTE_PATIENCE.saturating_sub(queued.elapsed()))
                    .await;
                this.notes.fetch_sub(1, SeqCst);
                drop(slot);
            });
        }
    }

    async fn write_note(&self, note: Note, patience: Duration) {
        let written = match &note {
            Note::Event(event) => persist(patience, || event.write(&self.api)).await,
            Note::GroupStatus(group, patch) => {
                persist(patience, || groups::write_status(&self.api, group, patch)).await
            }
            Note::Status {
                pod,
                serial,
                change,
            } => {
                let is_latest =
                    |statuses: &HashMap<Name, u64>| statuses.get(&pod.uid) == Some(serial);
                let patch = |current: &Pod| {
                    is_latest(&self.statuses()).then(|| status_patch(current, change))
                };
                let written = persist(patience, || status::write(&self.api, pod, patch)).await;
                let mut statuses = self.statuses();
                if is_latest(&statuses) {
                    statuses.remove(&pod.uid);
                }
                written
            }
        };
        if let Err(error) = written {
            let what = match note {
                Note::Event(_) => "an event",
                Note::GroupStatus(..) => "a PodGroup's status",
                Note::Status { .. } => "a pod's status",
            };
            self.api.complain(&format!("cannot write {what}"), &error);
        }
    }
}

fn status_patch(pod: &Pod, change: &StatusChange) -> Value {
    match change {
        StatusChange::Report(report) => status::unscheduled(
            pod,
            report.reason,
            &report.message,
            report.nominated_node.as_deref(),
        ),
        StatusChange::Nomination(node) => status::nomination(pod, node.as_deref()),
    }
}
