//! Follows the addresses in `source:`, each on a thread of its own, so that none delays a reload.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::{Duration, Instant};
use std::{fs, thread};

use berth_pipeline::Backoff;
use berth_plugin::{MAX_MODULE_BYTES, digest};
use berth_remote::{Address, FailedPull};

use crate::catalog::{Unavailable, Wasm, read_module};
use crate::store::{file_name, write_atomically};

/// How often an address is asked whether it has changed, unless the configuration says.
const POLL: Duration = Duration::from_secs(10);
/// The first pause after an address had nothing usable. It doubles up to the usual interval.
const FIRST_RETRY: Duration = Duration::from_millis(500);
/// How long a start waits for an address before it takes the cached copy.
const PATIENCE: Duration = Duration::from_secs(2);
/// A registry counts each pull against its quota, so one that failed is repeated ever later.
const REPULL: Backoff = Backoff {
    initial: Duration::from_secs(2),
    max: Duration::from_secs(1800),
};
const MAX_CACHED: usize = 64;

/// An address to follow.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Remote {
    pub address: Address,
    /// The digest that the module must have.
    pub pin: Option<String>,
    pub poll_interval: Option<Duration>,
}

/// What an address last gave. None until its first answer.
#[derive(Default)]
struct Latest(Mutex<Option<Result<Wasm, Unavailable>>>);

/// The addresses that are being followed, with the latest module from each.
pub struct Downloads {
    cache: Option<PathBuf>,
    followed: HashMap<Remote, Arc<Latest>>,
    has_news: Arc<AtomicBool>,
}

/// Polls one address, until [`Downloads`] drops its [`Latest`].
struct Follower {
    remote: Remote,
    cache_path: Option<PathBuf>,
    latest: Weak<Latest>,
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

    /// Starts to follow these addresses, and stops following all others.
    pub fn follow_only(&mut self, remotes: &[Remote]) {
        self.has_news.store(false, SeqCst);
        self.followed.retain(|known, _| remotes.contains(known));
        for remote in remotes {
            if !self.followed.contains_key(remote) {
                self.followed.insert(remote.clone(), self.follow(remote));
            }
        }
    }

    fn follow(&self, remote: &Remote) -> Arc<Latest> {
        let latest = Arc::<Latest>::default();
        let follower = Follower {
            remote: remote.clone(),
            cache_path: self.cache_path(remote),
            latest: Arc::downgrade(&latest),
            has_news: self.has_news.clone(),
        };
        let thread = thread::Builder::new().name("download".into());
        if let Err(error) = thread.spawn(|| follower.run()) {
            *latest.lock() = Some(Err(Unavailable::Read(error.into())));
        }
        latest
    }

    /// None until the address has answered.
    pub fn latest(&self, remote: &Remote) -> Option<Result<Wasm, Unavailable>> {
        self.followed.get(remote)?.lock().clone()
    }

    /// Blocks until every address has answered. A cached copy stands in for one that is slow.
    pub fn wait_for_first_answers(&self) {
        let started = Instant::now();
        let mut has_tried_cache = false;
        while self.followed.values().any(|latest| latest.lock().is_none()) {
            if !has_tried_cache && started.elapsed() > PATIENCE {
                has_tried_cache = true;
                self.fill_from_cache();
            }
            let pause = started.elapsed() / 8;
            thread::sleep(pause.clamp(Duration::from_millis(1), Duration::from_millis(50)));
        }
    }

    fn fill_from_cache(&self) {
        for (remote, latest) in &self.followed {
            let mut latest = latest.lock();
            if latest.is_none() {
                *latest = remote
                    .read_cached(self.cache_path(remote).as_deref())
                    .map(Ok);
            }
        }
    }

    /// Whether an address has given something new since [`follow_only`](Self::follow_only).
    pub fn has_news(&self) -> bool {
        self.has_news.load(SeqCst)
    }

    fn cache_path(&self, Remote { address, pin, .. }: &Remote) -> Option<PathBuf> {
        // A pinned module is the same wherever it came from.
        let key = match pin {
            Some(pin) => pin.clone(),
            None => digest(format!("{address:?}").as_bytes()),
        };
        Some(self.cache.as_ref()?.join(file_name(&key)))
    }
}

impl Remote {
    /// Whether the module has the pinned digest, if there is one.
    fn accepts(&self, wasm: &Wasm) -> bool {
        self.pin.as_ref().is_none_or(|pin| *pin == wasm.digest)
    }

    fn read_cached(&self, path: Option<&Path>) -> Option<Wasm> {
        read_module(path?).ok().filter(|wasm| self.accepts(wasm))
    }
}

impl Latest {
    fn lock(&self) -> MutexGuard<'_, Option<Result<Wasm, Unavailable>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Follower {
    fn run(self) {
        let Remote {
            address,
            pin,
            poll_interval,
        } = &self.remote;
        let interval = poll_interval.unwrap_or(POLL);
        let mut held = self.remote.read_cached(self.cache_path.as_deref());
        let mut version = None;
        let mut retry = FIRST_RETRY;
        let mut has_warned = false;
        let mut failed_pulls = 0;
        let mut repull_at: Option<Instant> = None;
        while self.latest.strong_count() > 0 {
            if let Some(wasm) = &held
                && (address.is_immutable() || pin.as_ref() == Some(&wasm.digest))
            {
                return self.offer(Ok(wasm.clone()));
            }
            if repull_at.take_if(|time| *time <= Instant::now()).is_some() {
                version = None;
            }
            match berth_remote::download(address, version.as_deref(), MAX_MODULE_BYTES) {
                Ok(None) => has_warned = false,
                Ok(Some(download)) => {
                    let wasm = Wasm::new(download.bytes);
                    if held.as_ref() != Some(&wasm) {
                        self.cache(&wasm);
                    }
                    held = Some(wasm);
                    version = download.version;
                    failed_pulls = 0;
                    repull_at = None;
                    has_warned = false;
                }
                Err(error) => {
                    if let Some(failed) = error.downcast_ref::<FailedPull>() {
                        version = Some(failed.version.clone());
                        failed_pulls += 1;
                        repull_at = Some(Instant::now() + REPULL.after(failed_pulls));
                    }
                    if held.is_none() {
                        self.offer(Err(Unavailable::Download(error.into())));
                    } else if !std::mem::replace(&mut has_warned, true) {
                        let cause = format!("{error:#}");
                        tracing::warn!(%address, cause, "cannot download; the last copy stands");
                    }
                }
            }
            if let Some(wasm) = &held {
                self.offer(Ok(wasm.clone()));
            }

            let is_usable = held.as_ref().is_some_and(|wasm| self.remote.accepts(wasm));
            thread::sleep(if is_usable { interval } else { retry });
            retry = interval.min(retry * 2);
        }
    }

    fn cache(&self, wasm: &Wasm) {
        if let Some(path) = &self.cache_path
            && self.remote.accepts(wasm)
        {
            keep(path, wasm);
        }
    }

    fn offer(&self, outcome: Result<Wasm, Unavailable>) {
        let Some(latest) = self.latest.upgrade() else {
            return;
        };
        let earlier = latest.lock().replace(outcome.clone());
        self.has_news.fetch_or(earlier != Some(outcome), SeqCst);
    }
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
    for (_, path) in files.iter().rev().skip(MAX_CACHED) {
        let _ = fs::remove_file(path);
    }
}
