//! `simulate --fail-on`: the findings that end a run with the exit status 3, as a check in CI needs.

use berth_preview::{Comparison, Outcome};
use clap::ValueEnum;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Finding {
    /// A pod stays pending
    Unschedulable,
    /// In a comparison, a pod had a node before and has none after
    StoppedFitting,
    /// In a comparison, a pod changes its node
    Moved,
    /// A call of a plugin failed
    PluginFailure,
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
}

/// In a comparison, `outcome` is that of the side after the change.
pub fn check(
    findings: &[Finding],
    outcome: &Outcome,
    comparison: Option<&Comparison>,
) -> Result<(), Found> {
    let mut found = Vec::new();
    for finding in findings {
        let (count, what) = match finding {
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
