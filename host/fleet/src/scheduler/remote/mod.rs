//! The scheduler's side of each cluster's agent: how to reach it, and how it has been doing.

mod batch;
mod client;
mod recent_commits;
mod responsiveness;

pub use client::{Answer, NoAnswer, truncate};

use berth_cluster::Name;
use berth_config::RemoteCluster;
use prometheus_client::metrics::gauge::Gauge;

use self::batch::Batcher;
use self::client::Client;
use self::recent_commits::RecentCommits;
use self::responsiveness::Responsiveness;
use super::metrics::Metrics;

/// With this many commits overdue, a cluster counts as stalled.
const STALLED_AT: i64 = 3;

/// One entry of `remoteClusters`.
pub struct RemoteAgent {
    pub cluster: Name,
    pub client: Client,
    pub batcher: Batcher,
    pub responsiveness: Responsiveness,
    pub recent_commits: RecentCommits,
    /// The commits whose outcome is still unknown after a second.
    pub overdue_commits: Gauge,
}

impl RemoteAgent {
    pub fn new(config: &RemoteCluster, metrics: &Metrics) -> anyhow::Result<Self> {
        Ok(Self {
            cluster: config.name.as_str().into(),
            client: Client::new(config, metrics)?,
            batcher: Batcher::default(),
            responsiveness: Responsiveness::default(),
            recent_commits: RecentCommits::default(),
            overdue_commits: metrics.overdue_commits_of(&config.name),
        })
    }

    /// Whether its commits do not end. An agent whose API server is down still samples from its
    /// cache, and would trap each pod that it gets.
    pub fn is_stalled(&self) -> bool {
        self.overdue_commits.get() >= STALLED_AT
    }
}
