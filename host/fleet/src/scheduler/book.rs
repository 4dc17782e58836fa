//! Where each accepted pod stands. Changes go to the store under one lock, so they reach the disk in order.

use std::cmp::Reverse;
use std::sync::{Arc, Mutex};

use anyhow::{Context, anyhow};
use berth_cluster::{Name, Pod};
use foldhash::HashMap;
use jiff::Timestamp;
use prometheus_client::metrics::gauge::Gauge;
use serde::Serialize;

use super::gate::Rank;
use super::store::{Accepted, Change, Intent, Placed, Store, Written};
use crate::lock;
use crate::submission::{Key, Submission};

/// One submission of a pod. It is void once the pod is cancelled or replaced.
pub struct Job {
    pub key: Key,
    pub record: Arc<Accepted>,
    pub pod: Arc<Pod>,
    /// Left by the last run.
    pub intent: Option<Intent>,
}

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    namespace: Name,
    name: Name,
    #[serde(flatten)]
    state: State,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
    accepted_at: Timestamp,
}

#[derive(Clone, PartialEq, Serialize)]
#[serde(tag = "state", rename_all = "camelCase")]
enum State {
    Waiting,
    Committing { cluster: Name, node: Name },
    Placed { cluster: Name, node: Name },
    Cancelled,
}

pub enum Refusal {
    Full(usize),
    /// The pod is past waiting. This says where it is.
    TooLate(String),
    Unknown,
    Unreadable(anyhow::Error),
}

struct Entry {
    record: Arc<Accepted>,
    status: Status,
}

pub struct Book {
    /// A placed pod leaves once the store can answer for it.
    entries: Mutex<HashMap<Key, Entry>>,
    store: Store,
    capacity: usize,
    size: Gauge,
}

impl Job {
    pub fn new(key: Key, record: Accepted, pod: Submission) -> Result<Self, String> {
        let pod = Arc::new(pod.into_pod(Some(&record.digest))?);
        Ok(Self {
            key,
            record: Arc::new(record),
            pod,
            intent: None,
        })
    }

    pub fn rank(&self) -> Rank {
        (
            Reverse(self.pod.priority),
            self.pod.created().unwrap_or(self.record.accepted_at),
        )
    }

    fn entry(&self, state: State) -> Entry {
        let status = Status::new(&self.key, state, self.record.accepted_at);
        Entry {
            record: self.record.clone(),
            status,
        }
    }
}

impl Book {
    /// Also returns the pods that the last run left unplaced, the most urgent first.
    pub fn open(store: Store, capacity: usize, size: Gauge) -> anyhow::Result<(Self, Vec<Job>)> {
        let (mut entries, mut jobs) = (HashMap::default(), Vec::new());
        for (key, record, intent) in store.unplaced()? {
            let job = Submission::parse(record.pod.get().as_bytes())
                .and_then(|pod| Job::new(key.clone(), record, pod));
            let job = job
                .map_err(|cause| anyhow!(cause))
                .with_context(|| format!("the stored pod {}/{}", key.0, key.1))?;
            entries.insert(
                key,
                job.entry(intent.as_ref().map_or(State::Waiting, State::of)),
            );
            jobs.push(Job { intent, ..job });
        }
        jobs.sort_by_cached_key(Job::rank);
        size.set(entries.len() as i64);
        Ok((
            Self {
                entries: Mutex::new(entries),
                store,
                capacity,
                size,
            },
            jobs,
        ))
    }

    /// Returns whether the job is new, and so has to be started. It replaces a different pod that still waits.
    pub fn accept(&self, job: &Job) -> Result<(bool, Written), Refusal> {
        let mut entries = lock(&self.entries);
        match self.look_up(&entries, &job.key)? {
            Some((digest, _)) if digest == job.record.digest => {
                return Ok((false, self.store.write(&job.key, Change::Nothing)));
            }
            Some((_, status)) => status.require_waiting()?,
            None if entries.len() >= self.capacity => return Err(Refusal::Full(self.capacity)),
            None => _ = self.size.inc(),
        }
        entries.insert(job.key.clone(), job.entry(State::Waiting));
        Ok((
            true,
            self.store
                .write(&job.key, Change::Accept(job.record.clone())),
        ))
    }

    pub fn status(&self, key: &Key) -> Result<Status, Refusal> {
        Ok(self
            .look_up(&lock(&self.entries), key)?
            .ok_or(Refusal::Unknown)?
            .1)
    }

    pub fn unplaced(&self) -> Vec<Status> {
        let mut all: Vec<_> = lock(&self.entries)
            .values()
            .map(|entry| entry.status.clone())
            .collect();
        all.retain(|status| !matches!(status.state, State::Placed { .. }));
        all.sort_by_key(|status| status.accepted_at);
        all
    }

    /// With `force`, also forgets a pod that is in a cluster or may be. It stays there.
    pub fn cancel(&self, key: &Key, force: bool) -> Result<(Status, Written), Refusal> {
        let mut entries = lock(&self.entries);
        let (_, mut status) = self.look_up(&entries, key)?.ok_or(Refusal::Unknown)?;
        match status.require_waiting() {
            Ok(()) => (status.state, status.reason) = (State::Cancelled, None),
            Err(refusal) if !force => return Err(refusal),
            Err(_) => {}
        }
        entries.remove(key);
        self.size.set(entries.len() as i64);
        Ok((status, self.store.write(key, Change::Forget)))
    }

    pub fn is_current(&self, job: &Job) -> bool {
        self.update(job, |_| ()).is_some()
    }

    pub fn explain(&self, job: &Job, reason: String) {
        self.update(job, |status| status.reason = Some(reason));
    }

    /// None if the job is void. Otherwise it can no longer be cancelled.
    pub fn intend(&self, job: &Job, intent: &Intent) -> Option<Written> {
        self.advance(job, State::of(intent), Change::Intend(intent.clone()))
    }

    /// The intended commit can never land.
    pub fn withdraw(&self, job: &Job) {
        self.advance(job, State::Waiting, Change::Withdraw);
    }

    pub async fn place(&self, job: &Job, cluster: Name, node: Name) {
        let state = State::Placed {
            cluster: cluster.clone(),
            node: node.clone(),
        };
        let placed = Placed {
            cluster,
            node,
            digest: job.record.digest.clone(),
            accepted_at: job.record.accepted_at,
        };
        let Some(written) = self.advance(job, state, Change::Place(placed)) else {
            return;
        };
        written.durable().await;
        let mut entries = lock(&self.entries);
        if entries.get(&job.key).is_some_and(|entry| entry.is_of(job)) {
            entries.remove(&job.key);
            self.size.set(entries.len() as i64);
        }
    }

    fn advance(&self, job: &Job, state: State, change: Change) -> Option<Written> {
        self.update(job, |status| {
            status
                .reason
                .take_if(|_| matches!(state, State::Placed { .. }));
            status.state = state;
            self.store.write(&job.key, change)
        })
    }

    fn update<T>(&self, job: &Job, change: impl FnOnce(&mut Status) -> T) -> Option<T> {
        lock(&self.entries)
            .get_mut(&job.key)
            .filter(|entry| entry.is_of(job))
            .map(|entry| change(&mut entry.status))
    }

    /// The pod's digest and status.
    fn look_up(
        &self,
        entries: &HashMap<Key, Entry>,
        key: &Key,
    ) -> Result<Option<(String, Status)>, Refusal> {
        if let Some(entry) = entries.get(key) {
            return Ok(Some((entry.record.digest.clone(), entry.status.clone())));
        }
        let placed = self.store.placed(key).map_err(Refusal::Unreadable)?;
        Ok(placed.map(
            |Placed {
                 cluster,
                 node,
                 digest,
                 accepted_at,
             }| {
                (
                    digest,
                    Status::new(key, State::Placed { cluster, node }, accepted_at),
                )
            },
        ))
    }
}

impl Entry {
    fn is_of(&self, job: &Job) -> bool {
        Arc::ptr_eq(&self.record, &job.record)
    }
}

impl State {
    fn of(intent: &Intent) -> Self {
        Self::Committing {
            cluster: intent.cluster.clone(),
            node: intent.node.clone(),
        }
    }
}

impl Status {
    fn new((namespace, name): &Key, state: State, accepted_at: Timestamp) -> Self {
        Self {
            namespace: namespace.clone(),
            name: name.clone(),
            state,
            reason: None,
            accepted_at,
        }
    }

    fn require_waiting(&self) -> Result<(), Refusal> {
        let (verb, cluster, node) = match &self.state {
            State::Waiting | State::Cancelled => return Ok(()),
            State::Committing { cluster, node } => ("is being committed to", cluster, node),
            State::Placed { cluster, node } => ("was placed on", cluster, node),
        };
        Err(Refusal::TooLate(format!(
            "{}/{} {verb} node {node} of cluster {cluster}",
            self.namespace, self.name
        )))
    }
}
