//! Notices changes to the files, and reloads off the engine's thread.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, SyncSender};
use std::time::Duration;
use std::{fs, io, thread};

use berth_pipeline::Policy;
use notify::{RecursiveMode, Watcher as _};

use crate::offer::Offer;
use crate::{Loader, Rollback, Sources, catalog};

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

impl Loader {
    pub fn watch(
        mut self,
        mut deliver: impl FnMut(Policy, Vec<Rollback>) + Send + 'static,
    ) -> io::Result<Watcher> {
        let (nudge, nudges) = mpsc::sync_channel(1);
        let notifications = self.sources.subscribe(nudge.clone()).inspect_err(|error| {
            tracing::warn!("files are only polled for changes: {error}");
        });
        let follow = move || {
            // The files may have changed since they were first read.
            let mut loaded = None;
            loop {
                let mut seen = self.stamps();
                let has_verdict = self.supervision.as_ref().is_some_and(|it| it.has_news());
                if loaded.as_ref() != Some(&seen) || self.downloads.has_news() || has_verdict {
                    for _ in 0..MAX_QUIET_WAITS {
                        thread::sleep(QUIET);
                        if std::mem::replace(&mut seen, self.stamps()) == seen {
                            break;
                        }
                    }
                    loaded = Some(seen);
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

/// What changes whenever a file's contents may have, through any symlinks.
type Stamp = (PathBuf, Option<(u64, u64, i64, i64)>);

impl Sources {
    fn subscribe(&self, nudge: SyncSender<()>) -> notify::Result<notify::RecommendedWatcher> {
        let mut watcher =
            notify::recommended_watcher(move |event: notify::Result<notify::Event>| {
                if !event.is_ok_and(|event| event.kind.is_access()) {
                    let _ = nudge.try_send(());
                }
            })?;
        // A file is often replaced by a rename, which only its folder reports.
        let config_dir = self
            .config
            .as_deref()
            .and_then(Path::parent)
            .map(|dir| Path::new(".").join(dir));
        for dir in config_dir.iter().chain(&self.plugin_dir) {
            watcher.watch(dir, RecursiveMode::NonRecursive)?;
        }
        Ok(watcher)
    }
}

impl Loader {
    fn stamps(&self) -> Vec<Stamp> {
        let modules = self
            .sources
            .plugin_dir
            .iter()
            .flat_map(|dir| catalog::module_paths(dir).unwrap_or_default().into_values());
        let stamp = |path: PathBuf| {
            let stamp = fs::metadata(&path)
                .ok()
                .map(|it| (it.ino(), it.len(), it.ctime(), it.ctime_nsec()));
            (path, stamp)
        };
        let offers = self.offers();
        let named = self
            .sources
            .config
            .iter()
            .chain(offers.iter().flat_map(Offer::paths));
        named.cloned().chain(modules).map(stamp).collect()
    }
}
