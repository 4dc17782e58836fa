//! The interface that watches and metrics need, whether they serve a scheduler or an agent.

use berth_cluster::Time;

use crate::core::Core;
use crate::messages::{Command, Event};
use crate::overview::Overview;
use crate::stats::Stats;

/// Something that follows a cluster through events, and acts on it through commands.
pub trait Engine {
    /// Takes in one event. It calls no plugin, unless a reservation ends or stops waiting.
    fn apply(&mut self, event: Event, now: Time);

    /// Takes what the driver must now do.
    fn take_commands(&mut self) -> Vec<Command>;

    /// The cache and the profiles, for reading.
    fn core(&self) -> &Core;

    /// Counts for the metrics. This takes time in proportion to the pending pods.
    fn stats(&self) -> Stats;

    /// What the live page shows. None for an engine that has no queue of its own to show.
    fn overview(&self) -> Option<Overview> {
        None
    }
}
