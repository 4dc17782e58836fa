//! Follows the addresses in `source:`, each on a thread of its own, so that none delays a reload.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::{Duration, Instant};
use std::{fs, thread};

use berth_plugin::{MAX_MODULE_BYTES, digest};
use berth_remote::Address;

use crate::catalog::{Wasm, read_module};
use crate::store::{file_name, write_atomically};

/// How often an address is asked whether it has changed, unless it has what its pin names.
const POLL: Duration = Duration::from_secs(10);
/// Doubles, while an address has nothing to offer or not what its pin names.
const FIRST_RETRY: Duration = Duration::from_millis(500);
const PATIENCE: Duration = Duration::from_secs(2);
const MAX_CACHED: usize = 64;

/// An address and its pin.
pub type Wanted = (Address, Option<String>);
/// None until the first answer.
type Latest = Mutex<Option<Result<Wasm, String>>>;

pub struct Downloads {
    cache: Option<PathBuf>,
    followed: HashMap<Wanted, Arc<Latest>>,
    has_news: Arc<AtomicBool>,
}

impl Downloads {
    pub fn new(cache: Option<PathBuf>) -> Self {
        Self {
            cache,
            followed: HashMap::new(),
            has_news: Arc::default(),
        }
    }

    pub fn follow_only(&mut self, wanted: &[Wanted]) {
        self.has_news.store(false, SeqCst);
        self.followed.retain(|known, _| wanted.contains(known));
        for wanted in wanted {
            self.followed.entry(wanted.clone()).or_insert_with(|| {
                let latest = Arc::<Latest>::default();
                let follower = Follower {
                    wanted: wanted.clone(),
                    cache: self.cache.clone(),
                    latest: Arc::downgrade(&latest),
                    has_news: self.has_news.clone(),
                };
                if let Err(error) = thread::Builder::new()
                    .name("download".into())
                    .spawn(|| follower.run())
                {
                    *latest.lock().unwrap_or_else(PoisonError::into_inner) =
                        Some(Err(error.to_string()));
                }
                latest
            });
        }
    }

    pub fn latest(&self, wanted: &Wanted) -> Option<Result<Wasm, String>> {
        self.followed
            .get(wanted)?
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .clone()
    }

    /// A cached copy stands in for an address that is slow.
    pub fn wait_for_first_answers(&self) {
        let started = Instant::now();
        let mut unasked = Some(&self.followed);
        while self
            .followed
            .keys()
            .any(|wanted| self.latest(wanted).is_none())
        {
            for (wanted, latest) in unasked
                .take_if(|_| started.elapsed() > PATIENCE)
                .into_iter()
                .flatten()
            {
                let mut latest = latest.lock().unwrap_or_else(PoisonError::into_inner);
                *latest = latest
                    .take()
                    .or_else(|| cached(self.cache.as_deref(), wanted).1.map(Ok));
            }
            thread::sleep(
                (started.elapsed() / 8).clamp(Duration::from_millis(1), Duration::from_millis(50)),
            );
        }
    }

    pub fn has_news(&self) -> bool {
        self.has_news.load(SeqCst)
    }
}

struct Follower {
    wanted: Wanted,
    cache: Option<PathBuf>,
    latest: Weak<Latest>,
    has_news: Arc<AtomicBool>,
}

impl Follower {
    fn run(self) {
        let (address, pin) = &self.wanted;
        let (path, mut held) = cached(self.cache.as_deref(), &self.wanted);
        let is_wanted = |wasm: &Wasm| pin.as_ref().is_none_or(|pin| *pin == wasm.digest);
        let (mut version, mut retry, mut has_warned) = (None, FIRST_RETRY, false);
        while self.latest.strong_count() > 0 {
            if let Some(pinned) = held
                .as_ref()
                .filter(|wasm| pin.is_some() && is_wanted(wasm))
            {
                return self.offer(Ok(pinned.clone()));
            }
            match berth_remote::download(address, version.as_deref(), MAX_MODULE_BYTES) {
                Ok(download) => {
                    has_warned = false;
                    if let Some(download) = download {
                        let wasm = Wasm::new(download.bytes);
                        let is_new = held.as_ref() != Some(&wasm) && is_wanted(&wasm);
                        path.iter()
                            .filter(|_| is_new)
                            .for_each(|path| keep(path, &wasm));
                        (held, version) = (Some(wasm), download.version);
                    }
                }
                Err(error) if held.is_none() => {
                    self.offer(Err(format!("it cannot be downloaded: {error:#}")))
                }
                Err(error) if !std::mem::replace(&mut has_warned, true) => {
                    tracing::warn!(%address, cause = format!("{error:#}"), "cannot download; the last copy stands");
                }
                Err(_) => {}
            }
            held.iter().for_each(|wasm| self.offer(Ok(wasm.clone())));
            thread::sleep(if held.as_ref().is_some_and(is_wanted) {
                POLL
            } else {
                retry
            });
            retry = POLL.min(retry * 2);
        }
    }

    fn offer(&self, outcome: Result<Wasm, String>) {
        let Some(latest) = self.latest.upgrade() else {
            return;
        };
        let earlier = latest
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .replace(outcome.clone());
        self.has_news.fetch_or(earlier != Some(outcome), SeqCst);
    }
}

/// Where the module is cached, and the copy there.
fn cached(cache: Option<&Path>, (address, pin): &Wanted) -> (Option<PathBuf>, Option<Wasm>) {
    // A pinned module is the same wherever it came from.
    let key = pin
        .clone()
        .unwrap_or_else(|| digest(format!("{address:?}").as_bytes()));
    let path = cache.map(|folder| folder.join(file_name(&key)));
    let copy = path.as_deref().and_then(|path| read_module(path).ok());
    (
        path,
        copy.filter(|wasm| pin.as_ref().is_none_or(|pin| *pin == wasm.digest)),
    )
}

/// Caches a module, and drops the oldest ones.
fn keep(path: &Path, wasm: &Wasm) {
    if let Err(error) = write_atomically(path, &wasm.bytes) {
        return tracing::warn!(path = %path.display(), cause = error.to_string(), "cannot cache a download");
    }
    let entries = path
        .parent()
        .and_then(|folder| fs::read_dir(folder).ok())
        .into_iter()
        .flatten()
        .flatten();
    let mut files: Vec<_> = entries
        .filter_map(|it| Some((it.metadata().ok()?.modified().ok()?, it.path())))
        .collect();
    files.sort_unstable();
    files
        .iter()
        .rev()
        .skip(MAX_CACHED)
        .for_each(|(_, path)| _ = fs::remove_file(path));
}
