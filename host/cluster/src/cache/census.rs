//! Which sorts of pods the cluster runs, for plugins that learn from the workload.
//!
//! It is counted again only once many pods have come or gone, so results that rest on it stay cached.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::columns::row_of;
use super::history::Permanence::Lasting;
use super::{Cluster, Facet};
use crate::Path;

const MAX_ROWS: usize = 256;
/// In a larger cluster, only the pods of some nodes are counted.
const MAX_PODS: usize = 10_000;
/// A count lasts until one pod in this many has changed, and at least for this many changes.
const TURNOVER: usize = 8;

#[derive(Default)]
pub(super) struct Census {
    /// Rises whenever the last count has become too old.
    pub edition: u64,
    changes: usize,
}

impl Cluster {
    /// Notes that a pod has come or gone for good.
    pub(super) fn age_census(&mut self) {
        self.census.changes += 1;
        if self.census.changes >= TURNOVER.max(self.pods.len() / TURNOVER) && !self.nodes.is_empty()
        {
            self.census.changes = 0;
            self.census.edition += 1;
            self.history.touch(0, Facet::Census.into(), Lasting);
        }
    }

    /// A JSON array of pairs: how many pods have a row of these fields, and that row.
    pub(super) fn take_census(&self, fields: &str) -> String {
        let mut counts: BTreeMap<String, usize> = BTreeMap::new();
        let nodes = self.nodes.iter().step_by(1 + self.pods.len() / MAX_PODS);
        for pod in nodes.flat_map(|node| &node.pods) {
            if let Some(row) = row_of(fields, |field| pod.raw_field(Path::new(field))) {
                *counts.entry(row).or_default() += 1;
            }
        }
        let mut rows = Vec::from_iter(counts);
        rows.sort_by_key(|(_, count)| Reverse(*count));
        let pairs = rows.iter().take(MAX_ROWS);
        let pairs: Vec<String> = pairs
            .map(|(row, count)| format!("[{count},{row}]"))
            .collect();
        format!("[{}]", pairs.join(","))
    }
}
