//! Where each accepted pod stands. Clients change that through the routes, and each pod's task
//! through its attempts.
//!
//! Changes go to the store under the ledger's one lock, so they reach the disk in order.

use std::sync::Arc;

use anyhow::Context;
use berth_cluster::Name;
use foldhash::HashMap;
use parking_lot::Mutex;
use prometheus_client::metrics::gauge::Gauge;

use super::queued_pod::QueuedPod;
use super::status::{NotWaiting, State, Status};
use super::store::{Accepted, Change, Intent, PendingWrite, Placed, Store, UnplacedPod};
use crate::submission::PodKey;

/// The unplaced pods in memory, in front of the [`Store`], which has the placed ones too.
pub struct PodLedger {
    /// A placed pod leaves once the store can answer for it.
    entries: Mutex<HashMap<PodKey, Entry>>,
    store: Store,
    /// `incomingPodsBufferSize`.
    capacity: usize,
    size: Gauge,
}

struct Entry {
    record: Arc<Accepted>,
    status: Status,
}

/// Why a client's request was refused.
#[derive(Debug, thiserror::Error)]
pub enum LedgerError {
    #[error("{0} pods are unplaced, which fills incomingPodsBufferSize")]
    Full(usize),
    #[error("{0}; once it is gone from there, DELETE it here with ?force=true")]
    NotWaiting(#[from] NotWaiting),
    #[error("no such pod was accepted")]
    NotFound,
    #[error("the store cannot be read: {0:#}")]
    Store(anyhow::Error),
}

/// A client has cancelled this submission, or replaced it with another. Its task has to stop.
pub struct Cancelled;

/// The outcome of [`PodLedger::accept`].
pub struct Acceptance {
    /// False if the same pod was accepted before, and so needs no task.
    pub is_new: bool,
    pub write: PendingWrite,
}

/// A pod that the last run left unplaced.
pub struct Restored {
    pub queued: QueuedPod,
    /// A commit that it may have sent.
    pub unsettled: Option<Intent>,
}

/// What is known of a name, from memory or from the store.
struct Known {
    digest: String,
    status: Status,
}

impl PodLedger {
    /// Also returns the pods that the last run left unplaced, the most urgent first.
    pub fn open(
        store: Store,
        capacity: usize,
        size: Gauge,
    ) -> anyhow::Result<(Self, Vec<Restored>)> {
        let mut entries = HashMap::default();
        let mut restored = Vec::new();
        for UnplacedPod {
            key,
            record,
            intent,
        } in store.unplaced()?
        {
            let queued = QueuedPod::restored(key.clone(), record)
                .with_context(|| format!("the stored pod {key}"))?;
            let state = intent.as_ref().map_or(State::Waiting, State::committing);
            entries.insert(key, Entry::new(&queued, state));
            restored.push(Restored {
                queued,
                unsettled: intent,
            });
        }
        restored.sort_by_cached_key(|restored| restored.queued.order());
        size.set(entries.len() as i64);
        let ledger = Self {
            entries: Mutex::new(entries),
            store,
            capacity,
            size,
        };
        Ok((ledger, restored))
    }

    /// Adds a pod. It replaces a different one of the same name, if that is still waiting.
    pub fn accept(&self, queued: &QueuedPod) -> Result<Acceptance, LedgerError> {
        let QueuedPod { key, record, .. } = queued;
        let mut entries = self.entries.lock();
        match self.look_up(&entries, key)? {
            Some(known) if known.digest == record.digest => {
                // The first submission may not be on disk yet.
                let write = self.store.write(key, Change::Nothing);
                return Ok(Acceptance {
                    is_new: false,
                    write,
                });
            }
            Some(known) => known.status.require_waiting()?,
            None if entries.len() >= self.capacity => return Err(LedgerError::Full(self.capacity)),
            None => {}
        }
        entries.insert(key.clone(), Entry::new(queued, State::Waiting));
        self.size.set(entries.len() as i64);
        let write = self.store.write(key, Change::Accept(record.clone()));
        Ok(Acceptance {
            is_new: true,
            write,
        })
    }

    pub fn status(&self, key: &PodKey) -> Result<Status, LedgerError> {
        let known = self.look_up(&self.entries.lock(), key)?;
        Ok(known.ok_or(LedgerError::NotFound)?.status)
    }

    /// The oldest comes first.
    pub fn unplaced(&self) -> Vec<Status> {
        let mut statuses = Vec::new();
        for entry in self.entries.lock().values() {
            if !entry.status.state.is_placed() {
                statuses.push(entry.status.clone());
            }
        }
        statuses.sort_by_key(|status| status.accepted_at);
        statuses
    }

    /// Forgets a waiting pod, and returns its last status.
    ///
    /// With `force`, it also forgets a pod that is in a cluster or may be. That pod stays there.
    pub fn cancel(&self, key: &PodKey, force: bool) -> Result<(Status, PendingWrite), LedgerError> {
        let mut entries = self.entries.lock();
        let known = self.look_up(&entries, key)?;
        let mut status = known.ok_or(LedgerError::NotFound)?.status;
        match status.require_waiting() {
            Ok(()) => {
                status.state = State::Cancelled;
                status.reason = None;
            }
            Err(_) if force => {}
            Err(error) => return Err(error.into()),
        }
        entries.remove(key);
        self.size.set(entries.len() as i64);
        Ok((status, self.store.write(key, Change::Forget)))
    }

    /// Checks that this submission is still the one to place.
    pub fn require_current(&self, queued: &QueuedPod) -> Result<(), Cancelled> {
        current_status(&mut self.entries.lock(), queued)?;
        Ok(())
    }

    /// Says in the pod's status why it is not placed yet.
    pub fn set_reason(&self, queued: &QueuedPod, reason: String) {
        if let Ok(status) = current_status(&mut self.entries.lock(), queued) {
            status.reason = Some(reason);
        }
    }

    /// Stores the intent. From here on, only `force` can cancel the pod.
    pub fn start_commit(
        &self,
        queued: &QueuedPod,
        intent: &Intent,
    ) -> Result<PendingWrite, Cancelled> {
        let change = Change::StartCommit(intent.clone());
        self.transition(queued, State::committing(intent), change)
    }

    /// Returns the pod to waiting, once it is certain that its commit can never land.
    pub fn abort_commit(&self, queued: &QueuedPod) {
        // No need to wait for the disk: after a crash, the commit is just settled again.
        let _ = self.transition(queued, State::Waiting, Change::AbortCommit);
    }

    /// Records that the pod is bound, and returns once that is on disk.
    pub async fn place(&self, queued: &QueuedPod, cluster: &Name, node: &Name) {
        let state = State::Placed {
            cluster: cluster.clone(),
            node: node.clone(),
        };
        let placed = Placed {
            cluster: cluster.clone(),
            node: node.clone(),
            digest: queued.record.digest.clone(),
            accepted_at: queued.record.accepted_at,
        };
        let Ok(write) = self.transition(queued, state, Change::Place(placed)) else {
            return;
        };
        write.durable().await;
        let mut entries = self.entries.lock();
        if current_status(&mut entries, queued).is_ok() {
            entries.remove(&queued.key);
            self.size.set(entries.len() as i64);
        }
    }

    fn transition(
        &self,
        queued: &QueuedPod,
        state: State,
        change: Change,
    ) -> Result<PendingWrite, Cancelled> {
        let mut entries = self.entries.lock();
        let status = current_status(&mut entries, queued)?;
        if state.is_placed() {
            status.reason = None;
        }
        status.state = state;
        Ok(self.store.write(&queued.key, change))
    }

    fn look_up(
        &self,
        entries: &HashMap<PodKey, Entry>,
        key: &PodKey,
    ) -> Result<Option<Known>, LedgerError> {
        if let Some(entry) = entries.get(key) {
            return Ok(Some(Known {
                digest: entry.record.digest.clone(),
                status: entry.status.clone(),
            }));
        }
        let Some(placed) = self.store.placed(key).map_err(LedgerError::Store)? else {
            return Ok(None);
        };
        let state = State::Placed {
            cluster: placed.cluster,
            node: placed.node,
        };
        Ok(Some(Known {
            digest: placed.digest,
            status: Status::new(key, state, placed.accepted_at),
        }))
    }
}

impl Entry {
    fn new(queued: &QueuedPod, state: State) -> Self {
        Self {
            record: queued.record.clone(),
            status: Status::new(&queued.key, state, queued.record.accepted_at),
        }
    }
}

/// The status of this very submission, and not of a later one that has the same name.
fn current_status<'a>(
    entries: &'a mut HashMap<PodKey, Entry>,
    queued: &QueuedPod,
) -> Result<&'a mut Status, Cancelled> {
    match entries.get_mut(&queued.key) {
        Some(entry) if Arc::ptr_eq(&entry.record, &queued.record) => Ok(&mut entry.status),
        _ => Err(Cancelled),
    }
}
