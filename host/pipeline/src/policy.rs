//! What the engine is told to run: profiles, their plugins and their settings.

use std::collections::BTreeSet;
use std::ops::{Index, IndexMut};
use std::path::PathBuf;
use std::time::Duration;

use berth_cluster::{GroupApi, Kind, KubernetesVersion, Name};
use berth_plugin::{ExtensionPoint, OnFailure, Plugin};

use crate::kinds::{KindsRead, Need};

/// Everything that a reload replaces.
pub struct Policy {
    pub profiles: Vec<Profile>,
    pub backoff: Backoff,
    pub data_sources: Vec<DataSource>,
    /// The version to decide as. None follows the API server.
    pub kubernetes: Option<KubernetesVersion>,
    /// None places the pods of a group one by one.
    pub gangs: Option<GangSettings>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GangSettings {
    /// How long a gang lacks room before freed room is held for it.
    pub hold_room_after: Duration,
}

/// Outside data, which the driver polls and gives to the engine as the objects of one kind.
#[derive(Clone, Debug, PartialEq)]
pub struct DataSource {
    pub kind: Kind,
    pub origin: Origin,
    /// It has a bearer token for the address, and is read at each poll.
    pub token_file: Option<PathBuf>,
    pub interval: Duration,
    pub timeout: Duration,
    pub max_bytes: usize,
}

/// Where outside data comes from.
#[derive(Clone, Debug, PartialEq)]
pub enum Origin {
    /// The whole address of an instant query.
    Prometheus(String),
    Json(String),
    /// A kind that the API server can list, and need not be able to watch.
    List(Kind),
}

/// A plugin's position in [`Profile::plugins`].
pub type PluginId = usize;

/// The plugins and settings for the pods of one `schedulerName`.
pub struct Profile {
    pub scheduler_name: Name,
    /// Every plugin that runs, shadows included.
    pub plugins: Vec<PluginSpec>,
    /// Where the enforced plugins run.
    pub lists: PluginLists,
    /// The Filters that an agent runs at a commit, beside the usual ones.
    pub check_conflicts: Vec<PluginId>,
    /// How many nodes one attempt offers to Reserve, best first.
    pub commit_candidates: usize,
    pub sampling: Sampling,
    /// None turns preemption off.
    pub preemption: Option<CandidateSearch>,
    pub shadows: Vec<Shadow>,
}

/// The plugins that run at each extension point, in order. Index it with the point.
#[derive(Clone, Default)]
pub struct PluginLists([Vec<Enabled>; ExtensionPoint::ALL.len()]);

/// One entry of a list of plugins.
#[derive(Clone, Copy)]
pub struct Enabled {
    pub plugin: PluginId,
    /// Only Score uses it.
    pub weight: i32,
}

/// A plugin that is only asked for its opinion, and decides nothing.
pub struct Shadow {
    pub plugin: PluginId,
    /// The profile's lists as they would be if the plugin were enforced.
    pub lists: PluginLists,
    /// The share of the engine's time that it may take. None is no limit.
    pub percent_of_time: Option<u32>,
}

/// Preemption stops at the larger of these numbers of nodes that it could make room on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CandidateSearch {
    pub percent: usize,
    pub nodes: usize,
}

/// A loaded plugin, with what its profile says about it.
pub struct PluginSpec {
    pub plugin: Plugin,
    /// None leaves it to each extension point's default.
    pub on_failure: Option<OnFailure>,
    /// Whether kube-scheduler has it too, so that a cluster autoscaler knows its rule.
    pub is_standard: bool,
}

/// How many of the feasible nodes are scored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sampling {
    All,
    /// In hundredths of a percent.
    BasisPoints(u32),
    /// kube-scheduler's `percentageOfNodesToScore`, which never means fewer than 100.
    Percent(u32),
}

/// How long a pod waits after a failed attempt. The wait doubles with each failure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Backoff {
    pub initial: Duration,
    pub max: Duration,
}

/// What stays the same for an engine's whole life.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// Breaks ties between nodes.
    pub seed: u64,
    /// Whether plugins' results are reused. Decisions are the same either way.
    pub result_cache: bool,
}

impl Policy {
    /// The kinds that any plugin reads, shadows included.
    pub fn watched_kinds(&self, server: KubernetesVersion) -> BTreeSet<Kind> {
        self.kinds().watched(self.kubernetes.unwrap_or(server))
    }

    pub fn data_source(&self, kind: &Kind) -> Option<&DataSource> {
        self.data_sources.iter().find(|source| source.kind == *kind)
    }

    pub(crate) fn kinds(&self) -> KindsRead {
        let mut kinds = KindsRead::default();
        kinds.add(Kind::namespace(), Need::ENGINE);
        if self.gangs.is_some() {
            for kind in GroupApi::all_kinds().filter_map(Kind::parse) {
                kinds.add(kind, Need::ENGINE);
            }
        }
        for profile in &self.profiles {
            for (id, spec) in profile.plugins.iter().enumerate() {
                let need = Need {
                    is_enforced: !profile.is_shadow(id),
                    is_standard: spec.is_standard,
                };
                for kind in &spec.plugin.declared().kinds {
                    kinds.add(kind.clone(), need);
                }
            }
            if profile.preemption.is_some() {
                kinds.add(Kind::disruption_budget(), Need::ENGINE);
            }
        }
        kinds
    }
}

impl Profile {
    pub fn is_shadow(&self, plugin: PluginId) -> bool {
        self.shadows.iter().any(|shadow| shadow.plugin == plugin)
    }
}

impl PluginLists {
    /// Lists that have only these Filters.
    pub fn of_filters(plugins: impl IntoIterator<Item = PluginId>) -> Self {
        let mut lists = Self::default();
        let enabled = plugins
            .into_iter()
            .map(|plugin| Enabled { plugin, weight: 1 });
        lists[ExtensionPoint::Filter].extend(enabled);
        lists
    }

    /// The plugins of one point, in order.
    pub fn at(&self, point: ExtensionPoint) -> impl Iterator<Item = PluginId> {
        self[point].iter().map(|enabled| enabled.plugin)
    }

    /// Lists that have only the `wanted` ones of these Filters.
    pub(crate) fn filters_where(&self, wanted: impl Fn(PluginId) -> bool) -> Self {
        Self::of_filters(
            self.at(ExtensionPoint::Filter)
                .filter(|plugin| wanted(*plugin)),
        )
    }

    pub(crate) fn score_weights(&self) -> Vec<i32> {
        self[ExtensionPoint::Score]
            .iter()
            .map(|enabled| enabled.weight)
            .collect()
    }
}

impl Index<ExtensionPoint> for PluginLists {
    type Output = Vec<Enabled>;

    fn index(&self, point: ExtensionPoint) -> &Vec<Enabled> {
        &self.0[point as usize]
    }
}

impl IndexMut<ExtensionPoint> for PluginLists {
    fn index_mut(&mut self, point: ExtensionPoint) -> &mut Vec<Enabled> {
        &mut self.0[point as usize]
    }
}

impl Sampling {
    /// How many nodes are scored in a cluster of this many.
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
    /// The wait after this many failures in a row.
    pub fn after(self, failures: u32) -> Duration {
        let doublings = failures.saturating_sub(1).min(31);
        self.initial.saturating_mul(1 << doublings).min(self.max)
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
