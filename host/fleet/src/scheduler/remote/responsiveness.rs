//! How quickly an agent has been answering requests for samples, so that attempts need not wait
//! for a slow one.

use std::time::Duration;

use parking_lot::Mutex;

use super::client::REQUEST_TIMEOUT;

/// Shared by all the attempts that ask one agent.
#[derive(Default)]
pub struct Responsiveness(Mutex<Snapshot>);

/// How an agent stands at one moment.
#[derive(Clone, Copy, Default)]
pub struct Snapshot {
    /// How long its latest answer took.
    pub latency: Duration,
    pub open_requests: usize,
    is_failing: bool,
}

impl Responsiveness {
    pub fn snapshot(&self) -> Snapshot {
        *self.0.lock()
    }

    pub fn start_request(&self) {
        self.0.lock().open_requests += 1;
    }

    /// Ends a request whose outcome says nothing about the agent.
    pub fn ignore_request(&self) {
        self.0.lock().open_requests -= 1;
    }

    /// Ends a request that got a sample. Returns whether the one before it had failed.
    pub fn record_success(&self, latency: Duration) -> bool {
        self.end_request(latency, false)
    }

    /// Ends a request that failed, as if it had timed out. Returns whether the one before it
    /// had too.
    pub fn record_failure(&self) -> bool {
        self.end_request(REQUEST_TIMEOUT, true)
    }

    /// Assumes this latency until the next request ends.
    pub fn assume_latency(&self, latency: Duration) {
        self.0.lock().latency = latency;
    }

    fn end_request(&self, latency: Duration, has_failed: bool) -> bool {
        let mut state = self.0.lock();
        state.open_requests -= 1;
        state.latency = latency;
        std::mem::replace(&mut state.is_failing, has_failed)
    }
}
