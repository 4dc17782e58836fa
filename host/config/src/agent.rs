//! Reads an agent's file, which lists plugins for sampling and for binding apart.

use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;

use crate::berth::Base;
use crate::model::{Listed, entries, expect_built_in};
use crate::role::{addresses, or_default, parallelism};
use crate::settings::{self, Settings};
use crate::source::Source;
use crate::{Agent, Config, Error, Place, Point, ProfileConfig, Role, data, election};

/// Vela's `schedulerName` for the pods that an agent creates, so that no other scheduler takes them.
pub const AGENT_SCHEDULER_NAME: &str = "polaris-cluster-agent";
const RANDOM: &str = "RandomSamplingStrategy";
const ROUND_ROBIN: &str = "RoundRobinSamplingStrategy";

/// The keys that a scheduler's file never has.
const OWN_KEYS: [&str; 8] = [
    "listenOn",
    "nodesCacheUpdateIntervalMs",
    "nodesCacheUpdateQueueSize",
    "parallelSamplingPipelines",
    "parallelBindingPipelines",
    "cutoffBeforeCommit",
    "samplingPlugins",
    "bindingPlugins",
];
const SCHEDULER_KEYS: [&str; 5] = [
    "plugins",
    "operatingMode",
    "remoteClusters",
    "kind",
    "apiVersion",
];

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
struct File {
    listen_on: Vec<String>,
    nodes_cache_update_interval_ms: u32,
    nodes_cache_update_queue_size: u32,
    parallel_sampling_pipelines: u32,
    parallel_binding_pipelines: u32,
    cutoff_before_commit: bool,
    sampling_plugins: Option<SamplingPlugins>,
    binding_plugins: Option<BindingPlugins>,
    plugins_config: Vec<Settings>,
    data_sources: Vec<data::Written>,
    kubernetes_version: Value,
    leader_election: election::Written,
}

#[derive(Default, Deserialize)]
#[serde(
    default,
    rename_all = "camelCase",
    deny_unknown_fields,
    expecting = "a map of lists, such as filter"
)]
struct SamplingPlugins {
    extends: Option<Base>,
    autoload: bool,
    disabled: Vec<Listed>,
    sampling_strategies: Vec<Listed>,
    pre_filter: Vec<Listed>,
    filter: Vec<Listed>,
    pre_score: Vec<Listed>,
    score: Vec<Listed>,
}

#[derive(Default, Deserialize)]
#[serde(
    default,
    rename_all = "camelCase",
    deny_unknown_fields,
    expecting = "a map with checkConflicts"
)]
struct BindingPlugins {
    check_conflicts: Vec<Listed>,
    reserve: Vec<Listed>,
    post_bind: Vec<Listed>,
}

pub(crate) fn is_for_agent(file: &Value) -> bool {
    let has = |keys: &[&str]| keys.iter().any(|key| file.get(key).is_some());
    has(&OWN_KEYS) && !has(&SCHEDULER_KEYS)
}

/// What runs without a file.
pub fn default_agent() -> Result<Config, Error> {
    let mut config = File::default().convert(&Place::default(), Vec::new())?;
    config
        .profiles
        .iter_mut()
        .for_each(|profile| profile.autoload = true);
    Ok(config)
}

pub(crate) fn convert(Source { value, root }: Source) -> Result<Config, Error> {
    if let Some(key) = SCHEDULER_KEYS
        .into_iter()
        .find(|key| value.get(key).is_some())
    {
        return Err(root
            .key(key)
            .error("this is a scheduler's key; an agent lists its plugins under samplingPlugins"));
    }
    let mut warnings = Vec::new();
    root.decode_leniently::<File>(&value, &mut warnings)?
        .convert(&root, warnings)
}

impl File {
    fn convert(self, root: &Place, mut warnings: Vec<Error>) -> Result<Config, Error> {
        let lists_nothing = self.sampling_plugins.is_none() && self.binding_plugins.is_none();
        let sampling = self.sampling_plugins.unwrap_or_default();
        let binding = self.binding_plugins.unwrap_or_default();
        let in_sampling = root.key("samplingPlugins");
        let in_binding = root.key("bindingPlugins");
        let mut profile = ProfileConfig {
            scheduler_name: AGENT_SCHEDULER_NAME.into(),
            extends_default: lists_nothing || sampling.extends.is_some(),
            autoload: sampling.autoload,
            disabled: entries(&sampling.disabled, None, &in_sampling.key("disabled"))?,
            plugins: settings::convert_all(
                self.plugins_config,
                &root.key("pluginsConfig"),
                &mut warnings,
            )?,
            preemption: None,
            ..ProfileConfig::default()
        };
        settings::fit_to_fleet(&mut profile.plugins, &[RANDOM, ROUND_ROBIN])?;
        for (point, list, place) in [
            (Point::PreFilter, &sampling.pre_filter, &in_sampling),
            (Point::Filter, &sampling.filter, &in_sampling),
            (Point::PreScore, &sampling.pre_score, &in_sampling),
            (Point::Score, &sampling.score, &in_sampling),
            (Point::CheckConflicts, &binding.check_conflicts, &in_binding),
            (Point::Reserve, &binding.reserve, &in_binding),
            (Point::PostBind, &binding.post_bind, &in_binding),
        ] {
            profile
                .enabled
                .extend(entries(list, Some(point), &place.key(point.key()))?);
        }

        let in_strategies = in_sampling.key("samplingStrategies");
        let strategies = entries(&sampling.sampling_strategies, None, &in_strategies)?;
        strategies
            .iter()
            .try_for_each(|entry| expect_built_in(&entry.plugin, &[RANDOM, ROUND_ROBIN]))?;
        if strategies.is_empty() && !profile.extends_default {
            warnings.push(in_strategies.error("none is listed, so this agent serves no samples"));
        }
        let serves = |name: &str| {
            strategies.iter().any(|it| it.plugin.name == name)
                || (strategies.is_empty() && profile.extends_default)
        };
        let agent = Agent {
            listen: addresses(self.listen_on, "0.0.0.0:8081", &root.key("listenOn"))?,
            update_interval: Duration::from_millis(or_default(
                self.nodes_cache_update_interval_ms,
                200,
            ) as u64),
            update_queue: or_default(self.nodes_cache_update_queue_size, 1000),
            sampling_pipelines: parallelism(self.parallel_sampling_pipelines),
            binding_pipelines: parallelism(self.parallel_binding_pipelines),
            cuts_off: self.cutoff_before_commit,
            samples_at_random: serves(RANDOM),
            samples_in_turn: serves(ROUND_ROBIN),
        };
        let election = self.leader_election.convert(&root.key("leaderElection"))?;
        Ok(Config {
            role: Role::Agent(agent),
            profiles: vec![profile],
            election,
            kubernetes: crate::version::convert(&self.kubernetes_version, root)?,
            data_sources: data::convert_all(self.data_sources, &root.key("dataSources"))?,
            warnings,
            ..Config::default()
        })
    }
}
