//! How one version of a plugin fares.

use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use berth_cluster::{Name, Pod};
use berth_plugin::{ExtensionPoint, Failure, Observer};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::histogram::Histogram;

use crate::{Monitor, labels, lock};

const FAILURES_IN_A_ROW: u32 = 3;
/// Of a function's last 32 calls.
const FAILURES_AMONG_RECENT: u32 = 8;
/// A version is new until it has run this long and answered this many calls.
const PROBATION: (Duration, u64) = (Duration::from_secs(600), 100);

pub struct Health {
    plugin: Name,
    monitor: Arc<Monitor>,
    started: Instant,
    answers: AtomicU64,
    /// For each function, a bit for each of its last calls, set if that failed.
    recent: [AtomicU32; ExtensionPoint::ALL.len()],
    timers: [OnceLock<Histogram>; ExtensionPoint::ALL.len()],
    cache_hits: Counter,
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
        let (answers, recent, timers, trouble, is_proof_taken) = Default::default();
        Self {
            plugin,
            monitor,
            started: Instant::now(),
            answers,
            recent,
            timers,
            cache_hits,
            trouble,
            is_proof_taken,
        }
    }

    /// Whether there is trouble or a proof to take.
    pub fn has_news(&self) -> bool {
        lock(&self.trouble).is_some() || !self.is_new() && !self.is_proof_taken.load(Relaxed)
    }

    /// True once, when its probation is over.
    pub fn take_proof(&self) -> bool {
        !self.is_new() && !self.is_proof_taken.swap(true, Relaxed)
    }

    pub fn take_trouble(&self) -> Option<Trouble> {
        lock(&self.trouble).take()
    }

    fn is_new(&self) -> bool {
        self.started.elapsed() < PROBATION.0 || self.answers.load(Relaxed) < PROBATION.1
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
        lock(&self.monitor.roster).note_failure(failure);
        if keeps_failing(recent) && self.is_new() {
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
        health.answers.store(PROBATION.1, Relaxed);
        assert!(!health.has_news() && !health.take_proof());
        health.started -= PROBATION.0;
        assert!(health.has_news() && health.take_proof());
        assert!(!health.has_news() && !health.take_proof());
    }

    #[test]
    fn three_in_a_row_or_a_quarter_of_recent_calls_is_too_many() {
        assert!(keeps_failing(0b111) && keeps_failing(0x1111_1111));
        assert!(!keeps_failing(0b11011) && !keeps_failing(0x0111_1111));
    }
}
