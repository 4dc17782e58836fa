//! `scheduler_` metrics have kube-scheduler's names, labels and buckets. The others start with `berth_`.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use berth_cluster::Name;
use berth_pipeline::{Outcome, QueueLengths, Stats};
use berth_plugin::ExtensionPoint;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::{Family, MetricConstructor};
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};

use crate::lock;

type Counters = Family<Labels, Counter>;
type Gauges = Family<Labels, Gauge>;
type Histograms = Family<Labels, Histogram, Buckets>;

/// A series' label names and values.
pub type Labels = Vec<(&'static str, String)>;

pub fn labels<const N: usize>(labels: [(&'static str, &str); N]) -> Labels {
    labels
        .into_iter()
        .map(|(key, value)| (key, value.into()))
        .collect()
}

/// The first bound, the factor and the number.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Buckets(f64, f64, u16);

impl MetricConstructor<Histogram> for Buckets {
    fn new_metric(&self) -> Histogram {
        Histogram::new(exponential_buckets(self.0, self.1, self.2))
    }
}

const FROM_A_MILLISECOND: Buckets = Buckets(0.001, 2.0, 15);

/// Declares each metric once, as `field: Type = value, name, help`.
macro_rules! metrics {
    ($($vis:vis $field:ident: $type:ty = $value:expr, $name:literal, $help:literal;)+) => {
        /// Every metric of a scheduler. Other crates may register more.
        pub struct Metrics {
            registry: Mutex<Registry>,
            /// For each extension point, the nanoseconds of its calls in this step, and whether one failed.
            step: [(AtomicU64, AtomicBool); ExtensionPoint::ALL.len()],
            /// The histograms that every step needs, by profile.
            points: Mutex<BTreeMap<(Name, usize, bool), Histogram>>,
            /// The series of `rejected` and `blocked` that were last set, to zero those that go.
            counted: Mutex<[Vec<Labels>; 2]>,
            /// It is registered only where there is an API server.
            pub(crate) api_server_reachable: Gauge,
            $($vis $field: $type,)+
        }

        impl Default for Metrics {
            fn default() -> Self {
                let metrics = Self {
                    registry: Mutex::default(),
                    step: Default::default(),
                    points: Mutex::default(),
                    counted: Mutex::default(),
                    api_server_reachable: Gauge::default(),
                    $($field: $value,)+
                };
                $(metrics.register($name, $help, metrics.$field.clone());)+
                metrics
            }
        }
    };
}

metrics! {
    attempts: Counters = Family::default(), "scheduler_schedule_attempts", "Attempts to schedule a pod";
    attempt_duration: Histograms = Family::new_with_constructor(FROM_A_MILLISECOND),
        "scheduler_scheduling_attempt_duration_seconds", "One attempt, with its binding";
    algorithm_duration: Histogram = FROM_A_MILLISECOND.new_metric(),
        "scheduler_scheduling_algorithm_duration_seconds", "One attempt, without its binding";
    point_duration: Histograms = Family::new_with_constructor(Buckets(0.0001, 2.0, 12)),
        "scheduler_framework_extension_point_duration_seconds", "All calls of one point in one attempt";
    pub(crate) plugin_duration: Histograms = Family::new_with_constructor(Buckets(0.00001, 1.5, 20)),
        "scheduler_plugin_execution_duration_seconds", "One call of a plugin, over a batch of nodes";
    pod_attempts: Histogram = Buckets(1.0, 2.0, 5).new_metric(),
        "scheduler_pod_scheduling_attempts", "The attempts that a bound pod took";
    pod_duration: Histograms = Family::new_with_constructor(Buckets(0.01, 2.0, 20)),
        "scheduler_pod_scheduling_sli_duration_seconds", "From a pod's first queueing to its binding";
    preemptions: Counter = Counter::default(), "scheduler_preemption_attempts", "Preemptions";
    victims: Histogram = Buckets(1.0, 2.0, 7).new_metric(),
        "scheduler_preemption_victims", "The victims of one preemption";
    pending: Gauges = Family::default(), "scheduler_pending_pods", "Pods in each queue";
    arrivals: Counters = Family::default(), "scheduler_queue_incoming_pods", "Pods that entered each queue";
    rejected: Gauges = Family::default(), "scheduler_unschedulable_pods", "Pending pods that a plugin rejects";
    cache_size: Gauges = Family::default(), "scheduler_cache_size", "Objects in the cache";
    leading: Gauges = Family::default(), "leader_election_master_status", "1 on the replica that leads";
    blocked: Gauges = Family::default(),
        "berth_pods_blocked_by_plugin", "Pending pods for which a cluster autoscaler sees room";
    gangs: Gauges = Family::default(), "berth_waiting_gangs", "Gangs that lack their minimum, by cause";
    pub(crate) running: Gauges = Family::default(), "berth_plugin_info", "1 for each version that runs";
    pub(crate) failures: Counters = Family::default(), "berth_plugin_failures", "Calls with no usable answer";
    pub(crate) cache_hits: Counters = Family::default(),
        "berth_plugin_cache_hits", "Node results that the result cache supplied";
    pub(crate) reloads: Counters = Family::default(), "berth_plugin_reloads", "New versions, taken or refused";
    pub(crate) rollbacks: Counters = Family::default(), "berth_plugin_rollbacks", "New versions that kept failing";
    pub(crate) load_errors: Gauge = Gauge::default(),
        "berth_load_errors", "Modules and configurations that are on offer and do not run";
    pub(crate) shadow: Counters = Family::default(), "berth_shadow_decisions", "Decisions that a shadow plugin saw";
    data_age: Gauges = Family::default(),
        "berth_data_source_age_seconds", "The age of a source's values at its last poll";
}

/// One data source's series, which ends when this is dropped.
pub struct DataAge {
    family: Gauges,
    labels: Labels,
}

impl DataAge {
    pub fn set(&self, seconds: u64) {
        self.family.get_or_create(&self.labels).set(seconds as i64);
    }
}

impl Drop for DataAge {
    fn drop(&mut self) {
        self.family.remove(&self.labels);
    }
}

impl Metrics {
    pub fn register(&self, name: &str, help: &str, metric: impl Metric) {
        self.registry().register(name, help, metric);
    }

    pub(crate) fn registry(&self) -> MutexGuard<'_, Registry> {
        lock(&self.registry)
    }

    pub(crate) fn note_call(&self, point: ExtensionPoint, took: Duration, failed: bool) {
        let (nanoseconds, has_failed) = &self.step[point as usize];
        nanoseconds.fetch_add(took.as_nanos().max(1) as u64, Relaxed);
        has_failed.fetch_or(failed, Relaxed);
    }

    pub fn data_age(&self, source: &str) -> DataAge {
        DataAge {
            family: self.data_age.clone(),
            labels: labels([("source", source)]),
        }
    }

    pub fn leading(&self, lease: &str) -> Gauge {
        self.leading.get_or_create_owned(&labels([("name", lease)]))
    }

    /// Ends a step of the engine that was no attempt.
    pub fn record_recheck(&self) {
        self.take_step().for_each(drop);
    }

    /// Ends a step of the engine. An attempt that placed its pod is counted once that is bound.
    pub fn record_decision(&self, profile: &Name, outcome: Outcome, took: Duration) {
        let mut points = lock(&self.points);
        for (point, spent, has_failed) in self.take_step() {
            let histogram = points
                .entry((profile.clone(), point as usize, has_failed))
                .or_insert_with(|| {
                    let status = if has_failed { "Error" } else { "Success" };
                    let point = labels([
                        ("extension_point", point.row().label),
                        ("profile", profile),
                        ("status", status),
                    ]);
                    self.point_duration.get_or_create_owned(&point)
                });
            histogram.observe(spent.as_secs_f64());
        }
        self.algorithm_duration.observe(took.as_secs_f64());
        match outcome {
            Outcome::Placed => {}
            Outcome::Unschedulable => self.record_attempt(profile, "unschedulable", took),
            Outcome::Failed => self.record_attempt(profile, "error", took),
        }
    }

    /// Takes the time that each extension point used in this step, and whether a call failed.
    fn take_step(&self) -> impl Iterator<Item = (ExtensionPoint, Duration, bool)> {
        let points = ExtensionPoint::ALL
            .into_iter()
            .zip(&self.step)
            .filter(|(_, (spent, _))| spent.load(Relaxed) > 0);
        points.map(|(point, (nanoseconds, has_failed))| {
            (
                point,
                Duration::from_nanos(nanoseconds.swap(0, Relaxed)),
                has_failed.swap(false, Relaxed),
            )
        })
    }

    pub fn record_attempt(&self, profile: &str, result: &str, took: Duration) {
        let key = labels([("profile", profile), ("result", result)]);
        self.attempts.get_or_create(&key).inc();
        self.attempt_duration
            .get_or_create(&key)
            .observe(took.as_secs_f64());
    }

    pub fn record_bound(&self, attempts: u32, since_queued: Duration) {
        self.pod_attempts.observe(attempts.into());
        let attempts = if attempts < 15 {
            attempts.to_string()
        } else {
            "15+".into()
        };
        self.pod_duration
            .get_or_create(&labels([("attempts", &attempts)]))
            .observe(since_queued.as_secs_f64());
    }

    pub fn record_preemption(&self, victims: usize) {
        self.preemptions.inc();
        self.victims.observe(victims as f64);
    }

    pub(crate) fn record_stats(&self, stats: &Stats) {
        let Stats {
            queues:
                QueueLengths {
                    active,
                    backoff,
                    unschedulable,
                },
            gated,
            nodes,
            pods,
            assumed,
            ..
        } = stats;
        for (queue, count) in [
            ("active", active),
            ("backoff", backoff),
            ("unschedulable", unschedulable),
            ("gated", gated),
        ] {
            self.pending
                .get_or_create(&labels([("queue", queue)]))
                .set(*count as i64);
        }
        for (kind, count) in [("nodes", nodes), ("pods", pods), ("assumed_pods", assumed)] {
            self.cache_size
                .get_or_create(&labels([("type", kind)]))
                .set(*count as i64);
        }
        for (cause, count) in &stats.waiting_gangs {
            self.gangs
                .get_or_create(&labels([("cause", cause)]))
                .set(*count as i64);
        }
        for ((queue, event), count) in &stats.arrivals.0 {
            let counter = self
                .arrivals
                .get_or_create(&labels([("event", event), ("queue", queue)]));
            counter.inc_by(count.saturating_sub(counter.get()));
        }
        let by_plugin = [
            (&self.rejected, &stats.rejected),
            (&self.blocked, &stats.blocked_by_custom),
        ];
        for ((gauges, counts), counted) in by_plugin.into_iter().zip(&mut *lock(&self.counted)) {
            let earlier = std::mem::take(counted);
            for ((plugin, profile), count) in counts {
                let key = labels([("plugin", plugin), ("profile", profile)]);
                gauges.get_or_create(&key).set(*count as i64);
                counted.push(key);
            }
            for gone in earlier.iter().filter(|it| !counted.contains(it)) {
                gauges.get_or_create(gone).set(0);
            }
        }
    }
}
