//! The [`Framework`]: one profile's running plugins, and every way in which they are called.
//!
//! `evaluate` filters and scores, and `reserve` asks about the chosen node. A framework knows
//! nothing of queues or bindings, and is handed the cluster for each call.

mod decision;
mod dependence;
mod diagnosis;
mod evaluate;
mod evidence;
mod filter;
mod notices;
mod queueing;
mod ranking;
mod reserve;
mod result_cache;
mod running_plugin;
mod score;
mod shadow_budget;
mod shadows;
mod tables;
mod victims;

pub(crate) use decision::Decision;
pub use decision::{NodeVerdict, Verdict};
pub(crate) use diagnosis::{Diagnosis, RejectedNodes, summary};
pub(crate) use evaluate::{Detail, Nodes, Request, Shortlist};
pub use evidence::{Candidate, Evidence, PolicySummary, RuledOut};
pub(crate) use queueing::{Keyed, SortKey, Sorter};
pub use reserve::{Refusal, ReserveResult};
pub(crate) use shadows::Enforced;

use std::sync::Arc;

use berth_cluster::{Declarations, Name, NodeId};
use berth_plugin::{Breakers, ExtensionPoint, Failures, Plugin};

use self::running_plugin::RunningPlugin;
use self::shadow_budget::Budget;
use crate::policy::{CandidateSearch, PluginId, PluginLists, Profile, Sampling};

/// A [`Profile`] at work. Its public fields are the profile's.
pub(crate) struct Framework {
    pub scheduler_name: Name,
    /// Shared, so that a caller can hold it while the plugins run.
    pub lists: Arc<PluginLists>,
    /// What a record of a decision says of it.
    pub summary: Arc<PolicySummary>,
    pub check_conflicts: Vec<PluginId>,
    pub commit_candidates: usize,
    pub sampling: Sampling,
    pub preemption: Option<CandidateSearch>,
    /// The PostFilter plugins that have a say in which pods are evicted.
    pub victim_choosers: Vec<PluginId>,
    plugins: Vec<RunningPlugin>,
    shadows: Vec<RunningShadow>,
    /// Where the next sample that is drawn in turn starts.
    pub next_in_turn: NodeId,
}

struct RunningShadow {
    plugin: PluginId,
    lists: PluginLists,
    /// Whether the kinds that it reads are listed. Nothing else waits for them.
    is_ready: bool,
    budget: Option<Budget>,
}

impl Framework {
    pub fn new(mut profile: Profile, result_cache: bool) -> Self {
        for (id, spec) in profile.plugins.iter_mut().enumerate() {
            let mut lists = profile
                .shadows
                .iter()
                .map(|shadow| &shadow.lists)
                .chain([&profile.lists]);
            if !lists.any(|lists| lists.at(ExtensionPoint::Filter).any(|plugin| plugin == id)) {
                spec.plugin.leave_out_of_filter();
            }
        }
        let chooses_victims = |plugin: &PluginId| {
            profile.plugins[*plugin]
                .plugin
                .module()
                .exports(ExtensionPoint::Victims)
        };
        let victim_choosers = profile
            .lists
            .at(ExtensionPoint::PostFilter)
            .filter(chooses_victims)
            .collect();
        let summary = Arc::new(PolicySummary::of(&profile));
        let plugins = profile
            .plugins
            .into_iter()
            .map(|spec| RunningPlugin::new(spec, result_cache));
        let shadows = profile.shadows.into_iter().map(|shadow| RunningShadow {
            plugin: shadow.plugin,
            lists: shadow.lists,
            is_ready: false,
            budget: shadow.percent_of_time.map(Budget::new),
        });
        Self {
            scheduler_name: profile.scheduler_name,
            lists: Arc::new(profile.lists),
            summary,
            check_conflicts: profile.check_conflicts,
            commit_candidates: profile.commit_candidates,
            sampling: profile.sampling,
            preemption: profile.preemption,
            victim_choosers,
            plugins: plugins.collect(),
            shadows: shadows.collect(),
            next_in_turn: 0,
        }
    }

    pub fn name_of(&self, plugin: PluginId) -> &Name {
        self.plugins[plugin].name()
    }

    pub fn declared(&self, plugin: PluginId) -> &Declarations {
        self.plugins[plugin].plugin.declared()
    }

    /// Whether kube-scheduler has this plugin too.
    pub fn is_standard(&self, plugin: PluginId) -> bool {
        self.plugins[plugin].is_standard
    }

    /// Every plugin, with whether it is a shadow.
    pub fn plugins(&self) -> impl Iterator<Item = (&Plugin, bool)> {
        self.plugins.iter().enumerate().map(|(id, running)| {
            let is_shadow = self.shadows.iter().any(|shadow| shadow.plugin == id);
            (&running.plugin, is_shadow)
        })
    }

    /// Takes the Score plugins out, so that each pod gets any node that it fits.
    pub fn stop_ranking(&mut self) {
        Arc::make_mut(&mut self.lists)[ExtensionPoint::Score].clear();
        self.sampling = Sampling::BasisPoints(1);
    }

    pub fn breakers(&mut self) -> impl Iterator<Item = &mut Breakers> {
        self.plugins
            .iter_mut()
            .map(|running| &mut running.plugin.breakers)
    }

    /// Drops every cached result, since the rules behind them have changed.
    pub fn forget_results(&mut self) {
        self.plugins
            .iter_mut()
            .for_each(RunningPlugin::forget_results);
    }

    /// Has the modules compiled that were deferred until the cluster had devices.
    pub fn warm_up(&mut self) {
        for running in &mut self.plugins {
            running.plugin.warm_up();
        }
    }

    /// The failed calls of each plugin that has had any since this was last asked.
    pub fn take_failures(&mut self) -> impl Iterator<Item = Failures> {
        self.plugins
            .iter_mut()
            .filter_map(|running| running.plugin.take_failures())
    }

    /// How many node results the result caches have supplied.
    pub fn cache_hits(&self) -> u64 {
        self.plugins.iter().map(|plugin| plugin.cache_hits).sum()
    }
}
