//! Work done on the cache, counted in units that are the same in every run.
//!
//! The scheduler paces itself by these counts, and tests use them to catch a cost that grows with
//! the cluster.

use std::ops::Sub;
use std::time::Duration;

/// Running totals. The difference of two is the work that was done in between.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Work {
    /// Passes over the Filters, for one node or for many.
    pub passes: u64,
    /// Calls into plugins.
    pub calls: u64,
    /// The nodes that those calls were about.
    pub nodes_judged: u64,
    /// Calls from plugins into the host.
    pub reads: u64,
    /// The columns, texts and objects that those were answered with.
    pub bytes_read: u64,
    /// Pods put on a node or taken off one, on trial too.
    pub pods_moved: u64,
    /// Objects that the host went through, for an index, a search or a column.
    pub objects_visited: u64,
}

impl Work {
    /// About how long it takes, going by the stock plugins on a current processor.
    pub fn cost(self) -> Duration {
        let nanos = self.passes * 2000
            + self.calls * 1000
            + self.nodes_judged * 10
            + self.reads * 300
            + self.bytes_read / 2
            + self.pods_moved * 500
            + self.objects_visited * 1000;
        Duration::from_nanos(nanos)
    }
}

impl Sub for Work {
    type Output = Self;

    fn sub(self, earlier: Self) -> Self {
        Self {
            passes: self.passes - earlier.passes,
            calls: self.calls - earlier.calls,
            nodes_judged: self.nodes_judged - earlier.nodes_judged,
            reads: self.reads - earlier.reads,
            bytes_read: self.bytes_read - earlier.bytes_read,
            pods_moved: self.pods_moved - earlier.pods_moved,
            objects_visited: self.objects_visited - earlier.objects_visited,
        }
    }
}
