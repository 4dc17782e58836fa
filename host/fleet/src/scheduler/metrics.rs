//! The scheduler's own metrics, which `docs/multi-cluster.md` lists.

use berth_monitor::{Labels, Monitor, labels};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};

/// Handles to the registered metrics.
pub struct Metrics {
    pub unplaced: Gauge,
    attempts: Family<Labels, Counter>,
    pub requests: Family<Labels, Counter>,
    overdue_commits: Family<Labels, Gauge>,
    pub placement_seconds: Histogram,
}

impl Metrics {
    pub fn register(Monitor { metrics, .. }: &Monitor) -> Self {
        let new = Self {
            unplaced: Gauge::default(),
            attempts: Family::default(),
            requests: Family::default(),
            overdue_commits: Family::default(),
            placement_seconds: Histogram::new(exponential_buckets(0.001, 2.0, 20)),
        };
        metrics.register(
            "berth_fleet_unplaced_pods",
            "Accepted pods that are not placed yet",
            new.unplaced.clone(),
        );
        metrics.register(
            "berth_fleet_attempts",
            "Attempts to place a pod, by result",
            new.attempts.clone(),
        );
        metrics.register(
            "berth_fleet_requests",
            "Requests to agents, by cluster, route and status",
            new.requests.clone(),
        );
        metrics.register(
            "berth_fleet_overdue_commits",
            "Commits whose outcome is still unknown after a second, by cluster",
            new.overdue_commits.clone(),
        );
        metrics.register(
            "berth_fleet_placement_seconds",
            "Time from accepting a pod to placing it",
            new.placement_seconds.clone(),
        );
        new
    }

    pub fn count_attempt(&self, result: &str) {
        self.attempts
            .get_or_create(&labels([("result", result)]))
            .inc();
    }

    pub fn overdue_commits_of(&self, cluster: &str) -> Gauge {
        let labels = labels([("cluster", cluster)]);
        self.overdue_commits.get_or_create(&labels).clone()
    }
}
