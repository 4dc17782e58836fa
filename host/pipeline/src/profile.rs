//! What the engine is told to run.

use std::collections::BTreeSet;
use std::time::Duration;

use berth_cluster::{Kind, Name};
use berth_plugin::Plugin;

/// Everything that a reload replaces.
pub struct Policy {
    pub profiles: Vec<Profile>,
    pub backoff: Backoff,
}

/// The plugins and settings for the pods of one `schedulerName`.
pub struct Profile {
    pub scheduler_name: Name,
    pub plugins: Vec<PluginSpec>,
    /// Positions in `plugins`, in the order of execution. So are the next two.
    pub filter: Vec<usize>,
    /// With weights.
    pub score: Vec<(usize, i32)>,
    pub reserve: Vec<usize>,
    /// The further Filters that an agent runs at a commit.
    pub check_conflicts: Vec<usize>,
    pub commit_candidates: usize,
    pub sampling: Sampling,
    pub preemption: Option<CandidateSearch>,
    pub shadows: Vec<Shadow>,
}

/// A member that decides nothing, with the profile's lists as they would be if it did.
pub struct Shadow {
    pub slot: usize,
    pub filter: Vec<usize>,
    pub score: Vec<(usize, i32)>,
    pub reserves: bool,
    pub percent_of_time: u32,
}

/// Preemption stops at the larger of these numbers of nodes that it could make room on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CandidateSearch {
    pub percent: usize,
    pub nodes: usize,
}

pub struct PluginSpec {
    pub plugin: Plugin,
    /// None stands for `Reject` in Filter and Reserve, and `Skip` in Score.
    pub on_failure: Option<OnFailure>,
    /// Whether kube-scheduler has it too, so that a cluster autoscaler knows its rule.
    pub is_standard: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnFailure {
    /// The attempt ends, and the pod is retried.
    Reject,
    /// The attempt goes on without the plugin.
    Skip,
}

/// How many of the feasible nodes are scored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sampling {
    All,
    BasisPoints(u32),
    /// kube-scheduler's `percentageOfNodesToScore`, which never means fewer than 100.
    Percent(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Backoff {
    pub initial: Duration,
    pub max: Duration,
}

/// What stays the same for an engine's whole life.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    pub seed: u64,
    pub result_cache: bool,
    /// Takes pods of any `schedulerName`, treats bindings and writes as done, and never waits.
    pub simulation: bool,
}

impl Policy {
    /// The kinds that any plugin reads, shadows included.
    pub fn watched_kinds(&self) -> BTreeSet<Kind> {
        let plugins = self.profiles.iter().flat_map(|profile| &profile.plugins);
        let declared = plugins.flat_map(|member| member.plugin.declared().kinds.iter().cloned());
        declared.chain(self.required_kinds()).collect()
    }

    /// The kinds that must be listed before this policy can decide.
    pub(crate) fn required_kinds(&self) -> BTreeSet<Kind> {
        let plugins = self.profiles.iter().flat_map(|profile| {
            let is_enforced =
                |(slot, _): &(usize, _)| profile.shadows.iter().all(|it| it.slot != *slot);
            profile.plugins.iter().enumerate().filter(is_enforced)
        });
        let declared =
            plugins.flat_map(|(_, member)| member.plugin.declared().kinds.iter().cloned());
        let preempts = self
            .profiles
            .iter()
            .any(|profile| profile.preemption.is_some());
        declared
            .chain([Kind::namespace()])
            .chain(preempts.then(Kind::disruption_budget))
            .collect()
    }
}

impl Sampling {
    pub(crate) fn size(self, nodes: usize) -> usize {
        const FEWEST: usize = 100;
        match self {
            Self::All => nodes,
            Self::BasisPoints(points) => (nodes * points as usize).div_ceil(10_000),
            Self::Percent(percent) => FEWEST.max(nodes * percent as usize / 100),
        }
    }
}

impl Default for Backoff {
    fn default() -> Self {
        Self {
            initial: Duration::from_secs(1),
            max: Duration::from_secs(10),
        }
    }
}

impl Backoff {
    pub fn after(self, failures: u32) -> Duration {
        self.initial
            .saturating_mul(1 << failures.saturating_sub(1).min(31))
            .min(self.max)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn backoff_doubles_up_to_its_limit() {
        let seconds =
            [1, 2, 3, 4, 5, u32::MAX].map(|failures| Backoff::default().after(failures).as_secs());
        assert_eq!(seconds, [1, 2, 4, 8, 10, 10]);
    }

    #[test]
    fn a_sample_is_never_empty() {
        assert_eq!(
            [10, 5000].map(|nodes| Sampling::BasisPoints(200).size(nodes)),
            [1, 100]
        );
        assert_eq!(
            [10, 5000].map(|nodes| Sampling::Percent(10).size(nodes)),
            [100, 500]
        );
    }
}
