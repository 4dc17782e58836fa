//! Copies an engine's counts and plugins to the monitor, often enough to be current and seldom enough to be cheap.

use std::sync::Arc;
use std::time::{Duration, Instant};

use berth_cluster::{GroupApi, Kind, Unavailable};
use berth_pipeline::{Core, Engine};

use crate::Monitor;

/// Counting walks the pending pods, so each count is followed by a rest of this many times its length.
const REST_FACTOR: u32 = 100;
const SHORTEST_REST: Duration = Duration::from_millis(5);

/// Copies an engine's state to the monitor, at a cost of a hundredth of its time.
pub struct Publisher {
    monitor: Arc<Monitor>,
    is_stale: bool,
    rested: Instant,
}

impl Publisher {
    pub fn new(monitor: Arc<Monitor>) -> Self {
        Self {
            monitor,
            is_stale: true,
            rested: Instant::now(),
        }
    }

    pub fn note_change(&mut self) {
        self.is_stale = true;
    }

    /// Returns how soon to call again, if a change is left unpublished.
    pub fn publish(&mut self, engine: &impl Engine, has_changed: bool) -> Option<Duration> {
        self.is_stale |= has_changed;
        // A standby that catches up stays ready, or a rolling update would stall.
        let is_news = engine.core().is_ready() && !self.monitor.is_ready();
        let started = Instant::now();
        if is_news || self.is_stale && started >= self.rested {
            self.monitor.metrics.record_stats(&engine.stats());
            self.monitor.follow_plugins(engine.core().profiles());
            self.rested = started
                + (started.elapsed() * REST_FACTOR).clamp(SHORTEST_REST, Duration::from_secs(1));
            self.is_stale = false;
        }
        if is_news {
            self.monitor.set_ready(true);
            announce_pod_groups(engine.core());
            tracing::info!(
                nodes = engine.core().cluster().node_count(),
                "the cache is whole"
            );
        }
        self.is_stale.then(|| self.rested - started)
    }
}

/// Says which APIs for gangs the server has.
fn announce_pod_groups(core: &Core) {
    if !core.watched_kinds().iter().any(Kind::is_pod_group) {
        return;
    }
    let is_served =
        |kind: &&str| core.cluster().objects().unavailable(kind) != Some(Unavailable::Absent);
    match &*Vec::from_iter(GroupApi::all_kinds().filter(is_served)) {
        [] => tracing::info!(
            "the server has no PodGroup API, so there are no gangs until it gets one"
        ),
        kinds => tracing::info!(kinds = kinds.join(", "), "scheduling gangs"),
    }
}
