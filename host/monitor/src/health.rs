//! Counts the calls and failures of one version of a plugin, which decide whether it is rolled back.

use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use berth_cluster::{Name, Pod};
use berth_plugin::{ExtensionPoint, Failure, Observer};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::histogram::Histogram;

use crate::plugins::Cost;
use crate::{Monitor, labels, lock};

const FAILURES_IN_A_ROW: u32 = 3;
/// So many failures among the last 32 calls at one extension point are too many.
const FAILURES_AMONG_RECENT: u32 = 8;
/// A version is on probation until it has run this long and answered this many calls.
const PROBATION_TIME: Duration = Duration::from_secs(600);
const PROBATION_ANSWERS: u64 = 100;

/// Observes the calls of one version of a plugin.
pub struct Health {
    plugin: Name,
    monitor: Arc<Monitor>,
    started: Instant,
    answers: AtomicU64,
    /// For each extension point, a bit for each of its last calls, set if that failed.
    recent: [AtomicU32; ExtensionPoint::ALL.len()],
    timers: [OnceLock<Histogram>; ExtensionPoint::ALL.len()],
    cache_hits: Counter,
    cost: Arc<Cost>,
    trouble: Mutex<Option<Trouble>>,
    is_proof_taken: AtomicBool,
}

/// A new version keeps failing, last of all on this pod.
pub struct Trouble {
    pub pod: Arc<Pod>,
    pub failure: Failure,
}

impl Health {
    pub fn new(plugin: Name, monitor: Arc<Monitor>) -> Self {
        let key = labels([("plugin", &plugin)]);
        // An alert on an increase needs the zero before it.
        monitor.metrics.rollbacks.get_or_create_owned(&key);
        let cache_hits = monitor.metrics.cache_hits.get_or_create_owned(&key);
        let cost = lock(&monitor.plugins).cost_of(&plugin);

        Self {
            plugin,
            monitor,
            started: Instant::now(),
            answers: AtomicU64::new(0),
            recent: Default::default(),
            timers: Default::default(),
            cache_hits,
            cost,
            trouble: Mutex::new(None),
            is_proof_taken: AtomicBool::new(false),
        }
    }

    /// Whether it keeps failing, or has just passed its probation.
    pub fn has_news(&self) -> bool {
        lock(&self.trouble).is_some()
            || !self.is_on_probation() && !self.is_proof_taken.load(Relaxed)
    }

    /// True once, when its probation is over.
    pub fn take_proof(&self) -> bool {
        !self.is_on_probation() && !self.is_proof_taken.swap(true, Relaxed)
    }

    pub fn take_trouble(&self) -> Option<Trouble> {
        lock(&self.trouble).take()
    }

    fn is_on_probation(&self) -> bool {
        self.started.elapsed() < PROBATION_TIME || self.answers.load(Relaxed) < PROBATION_ANSWERS
    }

    fn timer(&self, point: ExtensionPoint, status: &str) -> Histogram {
        let call = [
            ("extension_point", point.row().label),
            ("plugin", &self.plugin),
            ("status", status),
        ];
        self.monitor
            .metrics
            .plugin_duration
            .get_or_create_owned(&labels(call))
    }
}

impl Observer for Health {
    fn called(
        &self,
        point: ExtensionPoint,
        pod: &Arc<Pod>,
        took: Duration,
        failure: Option<&Failure>,
    ) {
        if self.monitor.explaining.load(Relaxed) {
            return;
        }
        self.cost.add(took);
        let metrics = &self.monitor.metrics;
        metrics.note_call(point, took, failure.is_some());
        let recent = self.recent[point as usize].load(Relaxed) << 1 | u32::from(failure.is_some());
        self.recent[point as usize].store(recent, Relaxed);
        let Some(failure) = failure else {
            self.answers.fetch_add(1, Relaxed);
            return self.timers[point as usize]
                .get_or_init(|| self.timer(point, "Success"))
                .observe(took.as_secs_f64());
        };
        self.timer(point, "Error").observe(took.as_secs_f64());
        let key = labels([
            ("extension_point", point.row().label),
            ("plugin", &self.plugin),
        ]);
        metrics.failures.get_or_create(&key).inc();
        lock(&self.monitor.plugins).note_failure(failure);
        if keeps_failing(recent) && self.is_on_probation() {
            *lock(&self.trouble) = Some(Trouble {
                pod: pod.clone(),
                failure: failure.clone(),
            });
        }
    }

    fn spared(&self, nodes: usize) {
        self.cache_hits.inc_by(nodes as u64);
    }
}

fn keeps_failing(recent: u32) -> bool {
    recent.trailing_ones() >= FAILURES_IN_A_ROW || recent.count_ones() >= FAILURES_AMONG_RECENT
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_is_proven_once_after_enough_time_and_enough_answers() {
        let mut health = Health::new("Rule".into(), Arc::default());
        health.answers.store(PROBATION_ANSWERS, Relaxed);
        assert!(!health.has_news() && !health.take_proof());
        health.started -= PROBATION_TIME;
        assert!(health.has_news() && health.take_proof());
        assert!(!health.has_news() && !health.take_proof());
    }

    #[test]
    fn three_in_a_row_or_a_quarter_of_recent_calls_is_too_many() {
        assert!(keeps_failing(0b111) && keeps_failing(0x1111_1111));
        assert!(!keeps_failing(0b11011) && !keeps_failing(0x0111_1111));
    }
}
