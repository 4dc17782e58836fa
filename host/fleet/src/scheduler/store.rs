//! The accepted pods on disk, in `pods.redb`.
//!
//! One thread writes. All the changes that come during one sync share the next, so that the rate of
//! syncs does not limit the rate of pods.

use std::path::Path;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use anyhow::{Context, bail};
use berth_cluster::Name;
use jiff::Timestamp;
use redb::{Database, ReadableDatabase, ReadableTable, TableDefinition};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tokio::sync::oneshot;

use crate::submission::PodKey;

const FILE: &str = "pods.redb";
/// The version of the tables and of their JSON.
const FORMAT: u64 = 1;
/// Lets more changes gather for the next sync, which saves more time than it costs.
const PAUSE_UNDER_LOAD: Duration = Duration::from_millis(2);
const CACHE_BYTES: usize = 32 << 20;

/// From a namespace and a name to JSON.
type Records = TableDefinition<'static, (&'static str, &'static str), &'static [u8]>;

const META: TableDefinition<&str, u64> = TableDefinition::new("meta");
const ACCEPTED: Records = TableDefinition::new("accepted");
const INTENTS: Records = TableDefinition::new("intents");
const PLACED: Records = TableDefinition::new("placed");

/// A pod that is not placed yet, as it was submitted.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Accepted {
    pub pod: Box<RawValue>,
    pub digest: String,
    pub accepted_at: Timestamp,
}

/// A commit that may have been sent.
#[derive(Clone, Serialize, Deserialize)]
pub struct Intent {
    pub cluster: Name,
    pub node: Name,
    /// Vela's agents issue none.
    pub ticket: Option<String>,
    /// From the Reserve plugins.
    pub annotations: Vec<(String, String)>,
}

/// What is kept of a placed pod: enough to show its status, and to know it if it is submitted
/// again.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Placed {
    pub cluster: Name,
    pub node: Name,
    pub digest: String,
    pub accepted_at: Timestamp,
}

/// A pod that was accepted and not placed, as [`Store::unplaced`] finds it.
pub struct UnplacedPod {
    pub key: PodKey,
    pub record: Accepted,
    pub intent: Option<Intent>,
}

/// A change to one pod's records.
pub enum Change {
    Accept(Arc<Accepted>),
    StartCommit(Intent),
    AbortCommit,
    Place(Placed),
    Forget,
    /// Only waits for the changes before it.
    Nothing,
}

struct Request {
    key: PodKey,
    change: Change,
    done: oneshot::Sender<()>,
}

/// Reads at once, and writes in the background.
pub struct Store {
    database: Arc<Database>,
    writer: mpsc::Sender<Request>,
}

/// A change that is on its way to the disk, behind every earlier one.
pub struct PendingWrite(oneshot::Receiver<()>);

impl PendingWrite {
    /// Waits until the change is on disk.
    ///
    /// If the write fails, the process is about to end, and this never returns.
    pub async fn durable(self) {
        if self.0.await.is_err() {
            std::future::pending().await
        }
    }
}

impl Store {
    /// The receiver tells of a failed write, after which no change is stored.
    pub fn open(dir: &Path) -> anyhow::Result<(Self, oneshot::Receiver<anyhow::Error>)> {
        let path = dir.join(FILE);
        let database = open(&path).with_context(|| format!("cannot open {}", path.display()))?;
        let database = Arc::new(database);
        let (writer, requests) = mpsc::channel();
        let (fail, failure) = oneshot::channel();
        let store = Self {
            database: database.clone(),
            writer,
        };
        let thread = std::thread::Builder::new().name("store".into());
        thread.spawn(move || {
            if let Err(error) = keep_writing(&database, &requests) {
                let _ = fail.send(error.context(format!("cannot write to {}", path.display())));
            }
        })?;
        Ok((store, failure))
    }

    /// Queues a change. It is made whether or not the caller waits for it.
    pub fn write(&self, key: &PodKey, change: Change) -> PendingWrite {
        let (done, written) = oneshot::channel();
        let key = key.clone();
        let _ = self.writer.send(Request { key, change, done });
        PendingWrite(written)
    }

    pub fn placed(&self, key: &PodKey) -> anyhow::Result<Option<Placed>> {
        let table = self.database.begin_read()?.open_table(PLACED)?;
        let Some(json) = table.get((&*key.namespace, &*key.name))? else {
            return Ok(None);
        };
        Ok(Some(serde_json::from_slice(json.value())?))
    }

    pub fn unplaced(&self) -> anyhow::Result<Vec<UnplacedPod>> {
        let reading = self.database.begin_read()?;
        let intents = reading.open_table(INTENTS)?;
        let mut found = Vec::new();
        for row in reading.open_table(ACCEPTED)?.iter()? {
            let (key, accepted) = row?;
            let (namespace, name) = key.value();
            let damaged = || format!("the record of {namespace}/{name} in {FILE} is damaged");
            let record = serde_json::from_slice(accepted.value()).with_context(damaged)?;
            let intent = match intents.get(key.value())? {
                Some(json) => Some(serde_json::from_slice(json.value()).with_context(damaged)?),
                None => None,
            };
            let key = PodKey::new(namespace, name);
            found.push(UnplacedPod {
                key,
                record,
                intent,
            });
        }
        Ok(found)
    }
}

/// Opens or creates the file, checks its format, and makes sure that every table exists.
fn open(path: &Path) -> anyhow::Result<Database> {
    let mut options = std::fs::File::options();
    options.read(true).write(true).create(true);
    // Pods may have secrets in their environment.
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.open(path)?;
    let database = match Database::builder().set_cache_size(CACHE_BYTES).create(path) {
        Err(redb::DatabaseError::DatabaseAlreadyOpen) => bail!("another scheduler is using it"),
        opened => opened?,
    };
    let writing = database.begin_write()?;
    let mut meta = writing.open_table(META)?;
    match meta.insert("format", FORMAT)?.map(|old| old.value()) {
        None | Some(FORMAT) => {}
        Some(newer) => {
            bail!(
                "it has format {newer}, and this version of Berth reads format {FORMAT}; upgrade Berth"
            )
        }
    }
    drop(meta);
    for table in [ACCEPTED, INTENTS, PLACED] {
        writing.open_table(table)?;
    }
    writing.commit()?;
    // Without this, a power cut could take the new file's name, and every pod with it.
    if let Some(dir) = path.parent() {
        std::fs::File::open(dir)?.sync_all()?;
    }
    Ok(database)
}

fn keep_writing(database: &Database, requests: &mpsc::Receiver<Request>) -> anyhow::Result<()> {
    while let Ok(first) = requests.recv() {
        let group: Vec<_> = std::iter::once(first).chain(requests.try_iter()).collect();
        let writing = database.begin_write()?;
        apply(&writing, &group)?;
        writing.commit()?;
        let is_busy = group.len() > 1;
        for request in group {
            let _ = request.done.send(());
        }
        if is_busy {
            std::thread::sleep(PAUSE_UNDER_LOAD);
        }
    }
    Ok(())
}

fn apply(writing: &redb::WriteTransaction, group: &[Request]) -> anyhow::Result<()> {
    let mut accepted = writing.open_table(ACCEPTED)?;
    let mut intents = writing.open_table(INTENTS)?;
    let mut placed = writing.open_table(PLACED)?;
    for Request { key, change, .. } in group {
        let key = (&*key.namespace, &*key.name);
        match change {
            Change::Accept(record) => {
                accepted.insert(key, &*serde_json::to_vec(record)?)?;
            }
            Change::StartCommit(intent) => {
                intents.insert(key, &*serde_json::to_vec(intent)?)?;
            }
            Change::AbortCommit => {
                intents.remove(key)?;
            }
            Change::Place(record) => {
                placed.insert(key, &*serde_json::to_vec(record)?)?;
                accepted.remove(key)?;
                intents.remove(key)?;
            }
            Change::Forget => {
                placed.remove(key)?;
                accepted.remove(key)?;
                intents.remove(key)?;
            }
            Change::Nothing => {}
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn prepare(dir: &Path, format: u64, records: &[(Records, &str, &str)]) {
        let writing = Database::create(dir.join("pods.redb"))
            .unwrap()
            .begin_write()
            .unwrap();
        writing
            .open_table(TableDefinition::<&str, u64>::new("meta"))
            .unwrap()
            .insert("format", format)
            .unwrap();
        for (table, name, json) in records {
            writing
                .open_table(*table)
                .unwrap()
                .insert(("shop", *name), json.as_bytes())
                .unwrap();
        }
        writing.commit().unwrap();
    }

    /// These records are what users have on disk. A new format adds a test, and leaves this one
    /// alone.
    #[test]
    fn format_1_opens_whole() {
        let dir = tempfile::tempdir().unwrap();
        let records = [
            (
                "accepted",
                "cart",
                r#"{"pod":{"spec":{}},"digest":"d1","acceptedAt":"2026-01-02T03:04:05Z"}"#,
            ),
            (
                "intents",
                "cart",
                r#"{"cluster":"edge","node":"n1","ticket":"t","annotations":[["k","v"]]}"#,
            ),
            (
                "placed",
                "db",
                r#"{"cluster":"cloud","node":"n2","digest":"d2","acceptedAt":"2026-01-02T03:04:05Z"}"#,
            ),
        ];
        prepare(
            dir.path(),
            1,
            &records.map(|(table, name, json)| (Records::new(table), name, json)),
        );

        let (store, _) = Store::open(dir.path()).unwrap();
        let [pod] = &store.unplaced().unwrap()[..] else {
            panic!("expected one pod")
        };
        let placed = store.placed(&PodKey::new("shop", "db")).unwrap();
        assert_eq!(pod.key, PodKey::new("shop", "cart"));
        let read = [
            serde_json::to_string(&pod.record),
            serde_json::to_string(&pod.intent),
            serde_json::to_string(&placed),
        ];
        assert_eq!(read.map(Result::unwrap), records.map(|record| record.2));
    }

    #[test]
    fn a_newer_format_is_refused_and_left_alone() {
        let dir = tempfile::tempdir().unwrap();
        prepare(dir.path(), 2, &[]);
        for _ in 0..2 {
            let error = format!("{:#}", Store::open(dir.path()).err().unwrap());
            assert!(error.contains("pods.redb: it has format 2"), "{error}");
        }
    }
}
