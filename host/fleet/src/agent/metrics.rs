//! The agent's own metrics, which `docs/multi-cluster.md` lists.

use berth_monitor::{Labels, Monitor, labels};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;

/// Counts commits and samples, by result.
#[derive(Default)]
pub struct Metrics {
    commits: Family<Labels, Counter>,
    samples: Family<Labels, Counter>,
}

impl Metrics {
    pub fn register(Monitor { metrics, .. }: &Monitor) -> Self {
        let new = Self::default();
        metrics.register(
            "berth_agent_commits",
            "Commits, by result",
            new.commits.clone(),
        );
        metrics.register(
            "berth_agent_samples",
            "Samples, by result",
            new.samples.clone(),
        );
        new
    }

    pub fn count_commit(&self, result: &str) {
        self.commits
            .get_or_create(&labels([("result", result)]))
            .inc();
    }

    pub fn count_sample(&self, result: &str) {
        self.samples
            .get_or_create(&labels([("result", result)]))
            .inc();
    }
}
