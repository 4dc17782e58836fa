//! Tells people when the API server cannot be reached, and sums up the requests that fail.
//!
//! The watches of nodes and pods are the measure. They never rest, and nothing can be scheduled
//! without them.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use berth_monitor::Monitor;
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::error::Error;

/// A shorter fault, such as the restart of one API server of several, is no news.
const GRACE: Duration = Duration::from_secs(3);
const SUMMARY_INTERVAL: Duration = Duration::from_secs(30);

/// What is known of the link's state, and what has been said about it.
pub struct Health {
    server: String,
    monitor: Option<Arc<Monitor>>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The vital watches that fail, each with when it began to.
    failing: BTreeMap<String, Instant>,
    is_down: bool,
    /// By message.
    summaries: BTreeMap<String, Summary>,
}

struct Summary {
    logged: Instant,
    failures_since: u64,
}

impl Health {
    pub(super) fn new(server: String, monitor: Option<Arc<Monitor>>) -> Self {
        if let Some(monitor) = &monitor {
            monitor.expect_api_server();
        }
        Self {
            server,
            monitor,
            state: Mutex::default(),
        }
    }

    pub fn monitor(&self) -> Option<&Monitor> {
        self.monitor.as_deref()
    }

    /// The watch of nodes or of pods is open.
    pub fn note_watching(&self, kind: &str) {
        let mut state = self.state.lock();
        state.failing.remove(kind);
        if !state.failing.is_empty() {
            return;
        }
        if std::mem::take(&mut state.is_down) {
            tracing::info!(server = self.server, "the API server can be reached again");
        }
        if let Some(monitor) = &self.monitor {
            monitor.set_api_server_fault(None);
        }
    }

    /// Nodes or pods could not be listed or watched, in a try that has been failing `since`.
    pub fn note_not_watching(&self, kind: &str, since: Instant, error: &Error) {
        let mut state = self.state.lock();
        if state.failing.entry(kind.into()).or_insert(since).elapsed() < GRACE {
            return;
        }
        if !std::mem::replace(&mut state.is_down, true) {
            let cause = error.to_string();
            tracing::error!(
                server = self.server,
                kind,
                cause,
                "cannot reach the API server; trying until it answers"
            );
        }
        if let Some(monitor) = &self.monitor {
            monitor.set_api_server_fault(Some(error.to_string()));
        }
    }

    /// Reports a failed request, unless it failed only because the server cannot be reached.
    pub fn complain(&self, message: &str, error: &Error) {
        if !error.is_of_link() || self.state.lock().failing.is_empty() {
            self.summarize(message, error);
        }
    }

    /// Logs a message at most twice a minute, with how many failures it stands for.
    pub(super) fn summarize(&self, message: &str, cause: &dyn Display) {
        let mut state = self.state.lock();
        let mut failures = 1;
        if let Some(summary) = state.summaries.get_mut(message) {
            summary.failures_since += 1;
            if summary.logged.elapsed() < SUMMARY_INTERVAL {
                return;
            }
            failures = summary.failures_since;
        }
        let summary = Summary {
            logged: Instant::now(),
            failures_since: 0,
        };
        state.summaries.insert(message.into(), summary);
        tracing::warn!(failures, cause = cause.to_string(), "{message}");
    }
}
