//! The pods on disk. One thread writes, and all that waits meanwhile shares its next sync.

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

use crate::submission::Key;

const FILE: &str = "pods.redb";
const FORMAT: u64 = 1;
/// Under load, larger groups save more time than this costs.
const GATHERING: Duration = Duration::from_millis(2);
const CACHE_BYTES: usize = 32 << 20;

/// From a namespace and a name to JSON.
type Records = TableDefinition<'static, (&'static str, &'static str), &'static [u8]>;

const META: TableDefinition<&str, u64> = TableDefinition::new("meta");
const ACCEPTED: Records = TableDefinition::new("accepted");
const INTENTS: Records = TableDefinition::new("intents");
const PLACED: Records = TableDefinition::new("placed");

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
    pub annotations: Vec<(String, String)>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Placed {
    pub cluster: Name,
    pub node: Name,
    pub digest: String,
    pub accepted_at: Timestamp,
}

pub enum Change {
    Accept(Arc<Accepted>),
    Intend(Intent),
    Withdraw,
    Place(Placed),
    Forget,
    /// Only waits for the changes before it.
    Nothing,
}

type Request = (Key, Change, oneshot::Sender<()>);

pub struct Store {
    database: Arc<Database>,
    writer: mpsc::Sender<Request>,
}

/// A change that is on its way to the disk, behind every earlier one.
pub struct Written(oneshot::Receiver<()>);

impl Written {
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
        let database =
            Arc::new(open(&path).with_context(|| format!("cannot open {}", path.display()))?);
        let ((writer, requests), (fail, broken)) = (mpsc::channel(), oneshot::channel());
        let store = Self {
            database: database.clone(),
            writer,
        };
        std::thread::Builder::new()
            .name("store".into())
            .spawn(move || {
                if let Err(error) = keep_writing(&database, &requests) {
                    let _ = fail.send(error.context(format!("cannot write to {}", path.display())));
                }
            })?;
        Ok((store, broken))
    }

    pub fn write(&self, key: &Key, change: Change) -> Written {
        let (done, written) = oneshot::channel();
        let _ = self.writer.send((key.clone(), change, done));
        Written(written)
    }

    pub fn placed(&self, key: &Key) -> anyhow::Result<Option<Placed>> {
        let table = self.database.begin_read()?.open_table(PLACED)?;
        let found = table.get((&*key.0, &*key.1))?;
        Ok(found
            .map(|json| serde_json::from_slice(json.value()))
            .transpose()?)
    }

    pub fn unplaced(&self) -> anyhow::Result<Vec<(Key, Accepted, Option<Intent>)>> {
        let reading = self.database.begin_read()?;
        let (intents, mut found) = (reading.open_table(INTENTS)?, Vec::new());
        for row in reading.open_table(ACCEPTED)?.iter()? {
            let (key, accepted) = row?;
            let (namespace, name) = key.value();
            let damaged = || format!("the record of {namespace}/{name} in {FILE} is damaged");
            let intent = intents
                .get(key.value())?
                .map(|json| serde_json::from_slice(json.value()));
            let accepted = serde_json::from_slice(accepted.value()).with_context(damaged)?;
            found.push((
                (namespace.into(), name.into()),
                accepted,
                intent.transpose().with_context(damaged)?,
            ));
        }
        Ok(found)
    }
}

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
    [ACCEPTED, INTENTS, PLACED]
        .into_iter()
        .try_for_each(|table| writing.open_table(table).map(drop))?;
    writing.commit()?;
    // Or a power cut could take the new file's name, and every pod with it.
    path.parent()
        .map(|dir| std::fs::File::open(dir)?.sync_all())
        .transpose()?;
    Ok(database)
}

fn keep_writing(database: &Database, requests: &mpsc::Receiver<Request>) -> anyhow::Result<()> {
    while let Ok(first) = requests.recv() {
        let group: Vec<_> = std::iter::once(first).chain(requests.try_iter()).collect();
        let writing = database.begin_write()?;
        apply(&writing, &group)?;
        writing.commit()?;
        let is_busy = group.len() > 1;
        group.into_iter().for_each(|(_, _, done)| _ = done.send(()));
        if is_busy {
            std::thread::sleep(GATHERING);
        }
    }
    Ok(())
}

fn apply(writing: &redb::WriteTransaction, group: &[Request]) -> anyhow::Result<()> {
    let [accepted, intents, placed] =
        [ACCEPTED, INTENTS, PLACED].map(|table| writing.open_table(table));
    let (mut accepted, mut intents, mut placed) = (accepted?, intents?, placed?);
    for ((namespace, name), change, _) in group {
        let key = (&**namespace, &**name);
        match change {
            Change::Accept(pod) => _ = accepted.insert(key, &*serde_json::to_vec(&**pod)?)?,
            Change::Intend(intent) => _ = intents.insert(key, &*serde_json::to_vec(intent)?)?,
            Change::Withdraw => _ = intents.remove(key)?,
            Change::Place(place) => _ = placed.insert(key, &*serde_json::to_vec(place)?)?,
            Change::Forget => _ = placed.remove(key)?,
            Change::Nothing => {}
        }
        if matches!(change, Change::Place(_) | Change::Forget) {
            accepted.remove(key)?;
            intents.remove(key)?;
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

    /// These records are what users have on disk. A new format adds a test, and leaves this one alone.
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
        let [(key, accepted, intent)] = &store.unplaced().unwrap()[..] else {
            panic!("expected one pod")
        };
        let placed = store.placed(&("shop".into(), "db".into())).unwrap();
        assert_eq!(*key, ("shop".into(), "cart".into()));
        let read = [
            serde_json::to_string(accepted),
            serde_json::to_string(intent),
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
