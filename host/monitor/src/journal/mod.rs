//! The record of decisions, for `berth why` and the live page.
//!
//! The engine's thread only puts entries in an inbox. Another thread encodes and saves them, so a
//! slow or full disk costs records at most, and never holds up a pod.

mod record;
mod segment;
mod shelf;

pub use record::{Decision, Record};

use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, mpsc};
use std::thread;
use std::time::Duration;

use berth_pipeline::{Command, Scheduler};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::gauge::Gauge;

use self::record::Entry;
use self::shelf::Shelf;
use crate::lock;
use crate::metrics::Metrics;

const SAVE_EVERY: Duration = Duration::from_millis(200);
const LONGEST_FINISH: Duration = Duration::from_secs(2);
const MAX_INBOX: usize = 32 << 10;
const MAX_DECISIONS: usize = 100;
const MAX_MATCHES: usize = 20;

pub struct Journal {
    inbox: Mutex<Vec<Entry>>,
    shelf: Mutex<Shelf>,
    /// A copy of the shelf's, which can be read while the disk hangs.
    fault: Mutex<Option<String>>,
    dropped: Counter,
    is_unsaved: Gauge,
}

impl Journal {
    /// Goes on with the record in `folder`, or keeps one in memory.
    pub fn open(
        folder: Option<PathBuf>,
        max_bytes: usize,
        metrics: &Metrics,
    ) -> io::Result<Arc<Self>> {
        let journal = Arc::new(Self {
            inbox: Mutex::default(),
            shelf: Mutex::new(Shelf::open(folder, max_bytes)),
            fault: Mutex::default(),
            dropped: Counter::default(),
            is_unsaved: Gauge::default(),
        });
        let help = "Decisions that came faster than they could be recorded";
        metrics.register("berth_decisions_dropped", help, journal.dropped.clone());
        let help = "1 while decisions cannot be saved in the state folder";
        metrics.register("berth_decisions_unsaved", help, journal.is_unsaved.clone());

        let weak = Arc::downgrade(&journal);
        let keep_saving = move || {
            while let Some(journal) = weak.upgrade() {
                journal.save();
                drop(journal);
                thread::sleep(SAVE_EVERY);
            }
        };
        thread::Builder::new()
            .name("decisions".into())
            .spawn(keep_saving)?;
        Ok(journal)
    }

    /// Records the decisions of the step that gave these commands.
    pub fn note_step(&self, scheduler: &mut Scheduler, commands: &[Command]) {
        let entries = record::entries(scheduler, commands);
        if entries.is_empty() {
            return;
        }
        let mut inbox = lock(&self.inbox);
        if inbox.len() < MAX_INBOX {
            inbox.extend(entries);
        } else {
            self.dropped.inc_by(entries.len() as u64);
        }
    }

    /// Saves the last decisions, unless the disk hangs.
    pub fn finish(self: Arc<Self>) {
        let (saving, saved) = mpsc::channel::<()>();
        let _ = thread::Builder::new().spawn(move || {
            self.save();
            drop(saving);
        });
        let _ = saved.recv_timeout(LONGEST_FINISH);
    }

    fn save(&self) {
        drop(self.up_to_date());
    }

    fn up_to_date(&self) -> MutexGuard<'_, Shelf> {
        let mut shelf = lock(&self.shelf);
        let entries = std::mem::take(&mut *lock(&self.inbox));
        shelf.add(&entries);
        self.is_unsaved.set(shelf.fault.is_some().into());
        lock(&self.fault).clone_from(&shelf.fault);
        shelf
    }

    /// Why decisions are not reaching the disk.
    pub fn fault(&self) -> Option<String> {
        lock(&self.fault).clone()
    }

    /// The latest decisions on `NAMESPACE/NAME`, the newest first. It reads the disk.
    pub fn decisions(&self, pod: &str) -> Vec<Decision> {
        let mut found = Vec::new();
        self.up_to_date().read(|segment| {
            found.extend(segment.decisions(pod, MAX_DECISIONS - found.len())?);
            Ok(found.len() < MAX_DECISIONS)
        });
        found
    }

    /// Some pods whose `NAMESPACE/NAME` contains the text. It reads the disk.
    ///
    /// Those that have exactly this name come first, and then the latest.
    pub fn search(&self, part: &str) -> Vec<String> {
        let mut exact: Vec<String> = Vec::new();
        let mut others = Vec::new();
        self.up_to_date().read(|segment| {
            for pod in segment::pods(&segment.read()?).filter(|pod| pod.contains(part)) {
                let is_exact =
                    pod == part || pod.split_once('/').is_some_and(|(_, name)| name == part);
                let found = if is_exact { &mut exact } else { &mut others };
                if found.len() < MAX_MATCHES && found.iter().all(|earlier| earlier != pod) {
                    found.push(pod.into());
                }
            }
            Ok(!part.is_empty() || others.len() < MAX_MATCHES)
        });
        exact.into_iter().chain(others).take(MAX_MATCHES).collect()
    }
}

#[cfg(test)]
mod tests;
