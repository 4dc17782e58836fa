//! Notices changes to the files, and reloads off the engine's thread.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, SyncSender};
use std::time::Duration;
use std::{fs, io, thread};

use berth_pipeline::Policy;
use notify::{RecursiveMode, Watcher as _};

use crate::loader::Loader;
use crate::sources::Sources;
use crate::supervision::Rollback;

/// Notifications only make it prompt. Polling sees what they miss, such as a replaced folder or a
/// symlink's distant target.
const POLL: Duration = Duration::from_millis(400);
/// A file that has not changed for this long is probably whole.
const QUIET: Duration = Duration::from_millis(40);
const MAX_QUIET_WAITS: usize = 10;

/// Reloading stops when this is dropped.
pub struct Watcher {
    _notifications: Option<notify::RecommendedWatcher>,
    _alive: SyncSender<()>,
}

/// What changes whenever a file's contents may have, through any symlinks.
#[derive(PartialEq)]
struct Stamp {
    path: PathBuf,
    /// The inode, the size, and the seconds and nanoseconds of the last change.
    metadata: Option<(u64, u64, i64, i64)>,
}

impl Loader {
    /// Reloads on a thread of its own, which calls `deliver` with each new policy.
    pub fn watch(
        mut self,
        mut deliver: impl FnMut(Policy, Vec<Rollback>) + Send + 'static,
    ) -> io::Result<Watcher> {
        let (nudge, nudges) = mpsc::sync_channel(1);
        let notifications = subscribe(&self.sources, nudge.clone()).inspect_err(|error| {
            tracing::warn!("files are only polled for changes: {error}");
        });
        let follow = move || {
            // None at first, since the files may have changed since they were read.
            let mut loaded = None;
            loop {
                let seen = stamps(&self);
                if loaded.as_ref() != Some(&seen) || self.has_news() {
                    loaded = Some(wait_until_quiet(&self, seen));
                    if let Some(policy) = self.reload() {
                        deliver(policy, self.take_rollbacks());
                    }
                }
                if nudges.recv_timeout(POLL) == Err(mpsc::RecvTimeoutError::Disconnected) {
                    return;
                }
                // A busy neighbour in the folder, such as a log, must not keep this thread spinning.
                thread::sleep(QUIET);
            }
        };
        thread::Builder::new().name("reload".into()).spawn(follow)?;
        Ok(Watcher {
            _notifications: notifications.ok(),
            _alive: nudge,
        })
    }
}

fn subscribe(
    sources: &Sources,
    nudge: SyncSender<()>,
) -> notify::Result<notify::RecommendedWatcher> {
    let mut watcher = notify::recommended_watcher(move |event: notify::Result<notify::Event>| {
        if !event.is_ok_and(|event| event.kind.is_access()) {
            let _ = nudge.try_send(());
        }
    })?;
    // A file is often replaced by a rename, which only its folder reports.
    if let Some(dir) = sources.config.as_deref().and_then(Path::parent) {
        watcher.watch(&Path::new(".").join(dir), RecursiveMode::NonRecursive)?;
    }
    if let Some(dir) = &sources.plugin_dir {
        watcher.watch(dir, RecursiveMode::NonRecursive)?;
    }
    Ok(watcher)
}

/// Gives whoever is writing the files time to finish, and returns their last stamps.
fn wait_until_quiet(loader: &Loader, mut seen: Vec<Stamp>) -> Vec<Stamp> {
    for _ in 0..MAX_QUIET_WAITS {
        thread::sleep(QUIET);
        let now = stamps(loader);
        if now == seen {
            break;
        }
        seen = now;
    }
    seen
}

fn stamps(loader: &Loader) -> Vec<Stamp> {
    let stamp = |path: PathBuf| {
        let metadata = fs::metadata(&path).ok();
        let metadata = metadata.map(|it| (it.ino(), it.len(), it.ctime(), it.ctime_nsec()));
        Stamp { path, metadata }
    };
    loader.watched_paths().into_iter().map(stamp).collect()
}
