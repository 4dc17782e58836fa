use berth_monitor::{Labels, Monitor};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};

pub struct Metrics {
    pub unplaced: Gauge,
    pub attempts: Family<Labels, Counter>,
    pub requests: Family<Labels, Counter>,
    pub overdue_commits: Family<Labels, Gauge>,
    pub placement_seconds: Histogram,
}

impl Metrics {
    pub fn register(Monitor { metrics, .. }: &Monitor) -> Self {
        let (unplaced, attempts, requests, overdue_commits) = Default::default();
        let placement_seconds = Histogram::new(exponential_buckets(0.001, 2.0, 20));
        let new = Self {
            unplaced,
            attempts,
            requests,
            overdue_commits,
            placement_seconds,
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
        let help = "Commits whose outcome is still unknown after a second, by cluster";
        metrics.register(
            "berth_fleet_overdue_commits",
            help,
            new.overdue_commits.clone(),
        );
        let help = "Time from accepting a pod to placing it";
        metrics.register(
            "berth_fleet_placement_seconds",
            help,
            new.placement_seconds.clone(),
        );
        new
    }
}
