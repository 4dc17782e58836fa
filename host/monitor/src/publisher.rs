//! Copies an engine's counts and plugins to the monitor, often enough to be current and seldom enough to be cheap.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::{Duration, Instant};

use berth_cluster::{GroupApi, Kind, Unavailable};
use berth_pipeline::{Core, Engine};

use crate::{Monitor, lock};

/// Counting walks the pending pods, so each count is followed by a rest of this many times its length.
const REST_FACTOR: u32 = 100;

/// Copies an engine's state to the monitor, at a cost of a hundredth of its time for each part.
pub struct Publisher {
    monitor: Arc<Monitor>,
    counts: Pace,
    overview: Pace,
}

/// When one part is next due.
struct Pace {
    is_stale: bool,
    rested: Instant,
    rest: RangeInclusive<Duration>,
}

impl Pace {
    fn new(rest: RangeInclusive<Duration>) -> Self {
        Self {
            is_stale: true,
            rested: Instant::now(),
            rest,
        }
    }

    /// Returns how soon to call again, if it is left stale.
    fn run_if_due(&mut self, now: Instant, work: impl FnOnce()) -> Option<Duration> {
        if self.is_stale && now >= self.rested {
            let started = Instant::now();
            work();
            let rest = started.elapsed() * REST_FACTOR;
            self.rested = started + rest.clamp(*self.rest.start(), *self.rest.end());
            self.is_stale = false;
        }
        self.is_stale.then(|| self.rested - now)
    }
}

impl Publisher {
    pub fn new(monitor: Arc<Monitor>) -> Self {
        Self {
            monitor,
            counts: Pace::new(Duration::from_millis(5)..=Duration::from_secs(1)),
            overview: Pace::new(Duration::from_millis(500)..=Duration::from_secs(5)),
        }
    }

    pub fn note_change(&mut self) {
        self.counts.is_stale = true;
        self.overview.is_stale = true;
    }

    /// Returns how soon to call again, if a change is left unpublished.
    pub fn publish(&mut self, engine: &impl Engine, has_changed: bool) -> Option<Duration> {
        if has_changed {
            self.note_change();
        }
        let monitor = &self.monitor;
        let now = Instant::now();
        // A standby that catches up stays ready, or a rolling update would stall.
        let is_news = engine.core().is_ready() && !monitor.is_ready();
        if is_news {
            self.counts.is_stale = true;
            self.counts.rested = now;
        }
        let until_counts = self.counts.run_if_due(now, || {
            monitor.metrics.record_stats(&engine.stats());
            monitor.follow_plugins(engine.core().profiles());
        });
        let until_overview = self.overview.run_if_due(now, || {
            let is_shown = lock(&monitor.overview).is_some();
            if let Some(overview) = is_shown.then(|| engine.overview()).flatten() {
                *lock(&monitor.overview) = Some(overview.into());
            }
        });
        if is_news {
            monitor.set_ready(true);
            announce_pod_groups(engine.core());
            tracing::info!(
                nodes = engine.core().cluster().node_count(),
                "the cache is whole"
            );
        }
        until_counts.into_iter().chain(until_overview).min()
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
