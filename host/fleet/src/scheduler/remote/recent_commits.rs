//! This scheduler's latest commits to one cluster, which a sample may not have counted.
//!
//! They only save round trips that would end in a conflict. The agent checks every commit anyway.

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use berth_cluster::{Name, Node, Pod};
use parking_lot::Mutex;

use crate::wire::compact::NodeGroup;

const CAPACITY: usize = 64;
/// A commit that has been open for longer has surely reached the agent.
const MAX_TRANSIT_TIME: Duration = Duration::from_secs(1);

/// The newest comes first.
#[derive(Default)]
pub struct RecentCommits(Mutex<VecDeque<Arc<RecentCommit>>>);

/// One pod that was sent to one node.
pub struct RecentCommit {
    node: Name,
    pod: Arc<Pod>,
    started: Instant,
    ended: OnceLock<Instant>,
}

impl RecentCommit {
    /// Samples that are asked for from now on have counted it, if it succeeded.
    pub fn end(&self) {
        self.ended.get_or_init(Instant::now);
    }
}

impl RecentCommits {
    pub fn start(&self, node: &Name, pod: &Arc<Pod>) -> Arc<RecentCommit> {
        let commit = Arc::new(RecentCommit {
            node: node.clone(),
            pod: pod.clone(),
            started: Instant::now(),
            ended: OnceLock::new(),
        });
        let mut commits = self.0.lock();
        commits.truncate(CAPACITY - 1);
        commits.push_front(commit.clone());
        commit
    }

    /// Whether the commits that a sample may have missed leave no room for the pod on this node.
    pub fn have_filled(
        &self,
        name: &Name,
        group: &NodeGroup,
        sampled_at: Instant,
        pod: &Pod,
    ) -> bool {
        let commits = self.0.lock();
        let missed: Vec<_> = commits
            .iter()
            .take_while(|commit| commit.started + MAX_TRANSIT_TIME > sampled_at)
            .filter(|commit| commit.node == *name)
            .filter(|commit| commit.ended.get().is_none_or(|ended| *ended > sampled_at))
            .collect();
        if missed.is_empty() {
            return false;
        }
        let Ok(node) = Node::parse(group.node.get()) else {
            return false;
        };
        pod.requests.iter().any(|(resource, amount)| {
            let mut needed = amount.saturating_add(group.totals.requested.get(resource));
            for commit in &missed {
                needed = needed.saturating_add(commit.pod.requests.get(resource));
            }
            needed > node.allocatable.get(resource)
        })
    }
}
