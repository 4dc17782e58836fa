//! Plugins' writes, from when they are asked for until the API server has answered.
//!
//! The writes of one call, or of one reservation, are a batch, and are sent in order. A batch waits
//! for the earlier ones that write to the same objects. Its plugin saw those laid over the cache, so
//! it takes the versions that they made, and it fails if they do.
//!
//! PostFilter and Unreserve write in order to free something. Later pods may be reserved on the
//! strength of that, so their bindings wait for the outcome. So do their allocations of devices,
//! which nothing could take back.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use berth_cluster::{DecodeError, Kind, Name, Pod, ResourceVersion, Time, Transaction, WriterId};
use berth_plugin::{ExtensionPoint, ObjectRef, ObjectWrite};
use foldhash::HashMap;

use crate::messages::{Cause, Command, ReservationId, Write};

/// No pod is attempted while this many batches wait their turn.
const MAX_WAITING: usize = 256;
/// How often Unreserve or PostBind is called again after its writes have failed.
const MAX_FAILURES: u32 = 5;
/// Without this bound, a line of calls behind an object that always fails would cost its square.
const MAX_REPEATS: u32 = 30;
const FIRST_PAUSE: Duration = Duration::from_millis(500);

#[derive(Default)]
pub(crate) struct Writes {
    open: HashMap<WriterId, Batch>,
    /// Those of `open` that have not been sent.
    waiting: BTreeSet<WriterId>,
    /// The open batches that write to each object, oldest first.
    turns: HashMap<ObjectRef, VecDeque<WriterId>>,
    repeats: BTreeMap<(Time, WriterId), Notice>,
    /// Those of `open` that may free something.
    freeing: BTreeSet<WriterId>,
}

pub(crate) struct Batch {
    pub id: ReservationId,
    pub writes: Vec<Write>,
    /// The call that asked for them. None for Reserve, whose pod is retried if they fail.
    pub notice: Option<Notice>,
    /// Whether it is PostFilter's or Unreserve's, and shows in the cache.
    pub may_free: bool,
}

/// A call that tells a plugin what has become of a pod, and decides nothing.
#[derive(Clone)]
pub(crate) struct Notice {
    pub point: ExtensionPoint,
    pub plugin: Name,
    pub pod: Arc<Pod>,
    /// Empty for PostFilter.
    pub node: Name,
    /// How often the call's own writes have failed.
    pub failures: u32,
    /// How often it has been repeated, for that or because writes that it followed had failed.
    pub repeats: u32,
}

/// Shows a write in the cache, if its kind is watched, and notes the version that it changes.
pub(crate) fn lay_over(
    transaction: &mut Transaction,
    writer: WriterId,
    write: &ObjectWrite,
) -> Result<Write, DecodeError> {
    let ObjectWrite { object, edit } = write.clone();
    let objects = transaction.objects();
    let mut resource_version = None;
    if objects.is_watched(&object.kind) {
        let seen = objects.get(&object.kind, &object.namespace, &object.name);
        resource_version = match objects.latest_version(object.key()) {
            Some(version) => Some(version.to_string()),
            None => seen
                .and_then(|it| it.field("metadata.resourceVersion"))
                .map(String::from),
        };
        transaction.write(writer, object.key(), edit.clone())?;
    }
    Ok(Write {
        object,
        edit,
        resource_version,
    })
}

impl Batch {
    fn writes_claims(&self) -> bool {
        self.writes
            .iter()
            .any(|write| write.object.kind == Kind::RESOURCE_CLAIM)
    }

    fn is_reservation_of_claims(&self) -> bool {
        self.notice.is_none() && self.writes_claims()
    }
}

impl Writes {
    /// Batches must be added in the order in which they were laid over the cache.
    pub fn add(&mut self, batch: Batch) {
        let writer = batch.id.serial;
        for write in &batch.writes {
            let turns = self.turns.entry(write.object.clone()).or_default();
            if turns.back() != Some(&writer) {
                turns.push_back(writer);
            }
        }
        if batch.may_free {
            self.freeing.insert(writer);
        }
        self.waiting.insert(writer);
        self.open.insert(writer, batch);
    }

    pub fn is_open(&self, id: &ReservationId) -> bool {
        self.open.contains_key(&id.serial)
    }

    /// Whether a plugin that looked at this serial may have seen something as freed that is not yet.
    pub fn is_freeing_before(&self, serial: u64) -> bool {
        self.freeing.first().is_some_and(|first| *first < serial)
    }

    /// How many batches have not been sent.
    pub fn unsent(&self) -> usize {
        self.waiting.len()
    }

    pub fn is_backed_up(&self) -> bool {
        self.waiting.len() >= MAX_WAITING
    }

    /// Sends each batch whose turn has come.
    pub fn send(&mut self, commands: &mut Vec<Command>) {
        self.waiting.retain(|writer| {
            let batch = &self.open[writer];
            let has_turn = |write: &Write| self.turns[&write.object].front() == Some(writer);
            let frees_devices = |earlier| self.open[earlier].writes_claims();
            let may_count_on_freeing =
                batch.is_reservation_of_claims() && self.freeing.range(..writer).any(frees_devices);
            let is_sent = batch.writes.iter().all(has_turn) && !may_count_on_freeing;
            if is_sent {
                commands.push(Command::Write(batch.id.clone(), batch.writes.clone()));
            }
            !is_sent
        });
    }

    /// Takes a batch out, whatever its outcome.
    pub fn close(&mut self, writer: WriterId) -> Option<Batch> {
        let batch = self.open.remove(&writer)?;
        self.waiting.remove(&writer);
        self.freeing.remove(&writer);
        for write in &batch.writes {
            if let Some(turns) = self.turns.get_mut(&write.object) {
                turns.retain(|other| *other != writer);
                if turns.is_empty() {
                    self.turns.remove(&write.object);
                }
            }
        }
        Some(batch)
    }

    /// Takes out every batch, in no particular order.
    pub fn close_all(&mut self) -> Vec<Batch> {
        self.waiting.clear();
        self.freeing.clear();
        self.turns.clear();
        self.open.drain().map(|(_, batch)| batch).collect()
    }

    /// Makes the next batch that writes to an object follow on from this version.
    pub fn pass_on(&mut self, object: &ObjectRef, version: ResourceVersion) {
        let next = self
            .turns
            .get(object)
            .and_then(|turns| self.open.get_mut(turns.front()?));
        let writes = next.into_iter().flat_map(|batch| &mut batch.writes);
        for write in writes.filter(|write| write.object == *object) {
            // The plugin may have seen a later version, which somebody else made.
            let seen = write
                .resource_version
                .as_ref()
                .and_then(|it| it.parse().ok());
            write.resource_version = Some(version.max(seen.unwrap_or(0)).to_string());
        }
    }

    /// Closes the batches that were worked out on top of a failed one's writes, and returns them.
    pub fn close_followers(&mut self, of: &Batch, failed: &[Write]) -> Vec<Batch> {
        let mut followers = Vec::new();
        let mut spoilt: Vec<(ObjectRef, WriterId)> = failed
            .iter()
            .map(|write| (write.object.clone(), 0))
            .collect();
        if of.may_free && of.writes_claims() {
            let later = self
                .waiting
                .range(of.id.serial..)
                .map(|writer| &self.open[writer]);
            for batch in later.filter(|it| it.is_reservation_of_claims()) {
                spoilt.push((batch.writes[0].object.clone(), batch.id.serial - 1));
            }
        }
        while let Some((object, after)) = spoilt.pop() {
            let later = self
                .turns
                .get(&object)
                .into_iter()
                .flatten()
                .filter(|writer| **writer > after);
            for writer in later.copied().collect::<Vec<_>>() {
                if let Some(batch) = self.close(writer) {
                    spoilt.extend(
                        batch
                            .writes
                            .iter()
                            .map(|write| (write.object.clone(), writer)),
                    );
                    followers.push(batch);
                }
            }
        }
        followers.sort_by_key(|batch| batch.id.serial);
        followers
    }

    /// Has a plugin called again, once the watch has had time to show what it conflicted with.
    pub fn repeat_later(&mut self, writer: WriterId, mut notice: Notice, cause: &Cause, now: Time) {
        // The pod's next attempt calls PostFilter again.
        if notice.point == ExtensionPoint::PostFilter
            || notice.failures > MAX_FAILURES
            || notice.repeats == MAX_REPEATS
        {
            tracing::warn!(plugin = &*notice.plugin, pod = %notice.pod, cause = cause.to_string(), "the writes of {} have failed", notice.point);
            return;
        }
        let pause = FIRST_PAUSE * (1 << notice.failures.saturating_sub(1));
        notice.repeats += 1;
        self.repeats.insert((now + pause, writer), notice);
    }

    pub fn next_repeat(&self) -> Option<Time> {
        self.repeats.keys().next().map(|(time, _)| *time)
    }

    pub fn take_due_repeat(&mut self, now: Time) -> Option<Notice> {
        let first = self
            .repeats
            .first_entry()
            .filter(|entry| entry.key().0 <= now)?;
        Some(first.remove())
    }
}
