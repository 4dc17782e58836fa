//! `simulate --fail-on`: the findings that end a run with the exit status 3, as a check in CI needs.

use clap::ValueEnum;

use super::findings::Findings;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Finding {
    /// A pod stays pending or is refused, or a workload cannot make its pods
    Unschedulable,
    /// In a comparison, a pod had a node before and has none after
    StoppedFitting,
    /// In a comparison, a pod changes its node
    Moved,
    /// A call of a plugin failed
    PluginFailure,
    /// A disruption budget would block the drain
    BlockingBudget,
    /// A drained pod has no controller to bring it back
    UnmanagedPod,
}

/// The run was complete, and found what it was told to fail on.
#[derive(Debug, thiserror::Error)]
#[error("--fail-on found {0}")]
pub struct Found(String);

impl Found {
    pub const EXIT_STATUS: u8 = 3;
}

impl Finding {
    pub fn needs_comparison(self) -> bool {
        matches!(self, Self::StoppedFitting | Self::Moved)
    }

    pub fn needs_drain(self) -> bool {
        matches!(self, Self::BlockingBudget | Self::UnmanagedPod)
    }
}

/// In a comparison, it judges the side after the change.
pub fn check(wanted: &[Finding], findings: &Findings) -> Result<(), Found> {
    let outcome = &findings.after.outcome;
    let comparison = findings.comparison.as_ref();
    let drain = findings.drain.as_ref();
    let mut found = Vec::new();
    for finding in wanted {
        let (count, what) = match finding {
            Finding::Unschedulable if outcome.stats.unschedulable == 0 => {
                (outcome.stuck.len(), "stuck workloads")
            }
            Finding::Unschedulable => (outcome.stats.unschedulable, "unschedulable pods"),
            Finding::StoppedFitting => (
                comparison.map_or(0, |it| it.stopped_fitting.len()),
                "pods that stop fitting",
            ),
            Finding::Moved => (comparison.map_or(0, |it| it.moved.len()), "pods that move"),
            Finding::PluginFailure => (
                outcome.stats.plugin_failures.total() as usize,
                "plugin failures",
            ),
            Finding::BlockingBudget => (
                drain.map_or(0, |it| it.blocking_budgets()),
                "budgets that block the drain",
            ),
            Finding::UnmanagedPod => (
                drain.map_or(0, |it| it.unmanaged.len()),
                "pods without a controller",
            ),
        };
        if count > 0 {
            found.push(format!("{what}: {count}"));
        }
    }
    if found.is_empty() {
        return Ok(());
    }
    Err(Found(found.join(", ")))
}
