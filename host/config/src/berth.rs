//! Reads Berth's own format, which extends that of Vela, the multi-cluster scheduler whose files
//! and REST API Berth accepts.

use std::collections::BTreeMap;
use std::mem::take;

use serde::Deserialize;
use serde_json::Value;

use crate::model::{Listed, PREEMPTION, PRIORITY_SORT, PreemptionArgs, entries, expect_built_in};
use crate::multi_cluster::{self, Remote, SAMPLER};
use crate::role::{addresses, or_default, parallelism};
use crate::settings::{self, Settings};
use crate::source::Source;
use crate::{
    Config, Entry, Error, Gangs, MultiCluster, Named, Place, Point, ProfileConfig, Role, Sampling,
    data, election, version,
};

/// Keys that have no default for all profiles.
const PROFILE_KEYS: [&str; 3] = ["schedulerName", "plugins", "pluginsConfig"];
/// Keys that mean nothing on one cluster.
const MULTI_CLUSTER_KEYS: [&str; 5] = [
    "remoteClusters",
    "submitPodListenOn",
    "parallelNodeSamplers",
    "parallelDecisionPipelines",
    "incomingPodsBufferSize",
];

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
struct File {
    scheduler_name: String,
    #[serde(rename = "operatingMode")]
    _mode: Option<Mode>,
    nodes_to_sample_bp: u32,
    commit_candidate_nodes: u32,
    pod_initial_backoff_seconds: u32,
    pod_max_backoff_seconds: u32,
    leader_election: election::Written,
    plugins: Option<Plugins>,
    plugins_config: Vec<Settings>,
    profiles: Vec<Profile>,
    data_sources: Vec<data::Written>,
    kubernetes_version: Value,
    gangs: Option<Gangs>,
    remote_clusters: BTreeMap<String, Remote>,
    submit_pod_listen_on: Vec<String>,
    parallel_node_samplers: u32,
    parallel_decision_pipelines: u32,
    incoming_pods_buffer_size: u32,
}

/// An item of `profiles`. A file without that list has these keys at its top.
#[derive(Default, Deserialize)]
#[serde(
    default,
    rename_all = "camelCase",
    deny_unknown_fields,
    expecting = "a profile"
)]
struct Profile {
    scheduler_name: String,
    nodes_to_sample_bp: u32,
    commit_candidate_nodes: u32,
    plugins: Option<Plugins>,
    plugins_config: Vec<Settings>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum Mode {
    #[serde(rename = "")]
    Unset,
    SingleCluster,
    MultiCluster,
}

#[derive(Default, Deserialize)]
#[serde(
    default,
    rename_all = "camelCase",
    deny_unknown_fields,
    expecting = "a map of lists, such as filter and score"
)]
struct Plugins {
    extends: Option<Base>,
    autoload: bool,
    disabled: Vec<Listed>,
    sort: Option<Value>,
    sample_nodes: Option<Value>,
    pre_enqueue: Vec<Listed>,
    pre_filter: Vec<Listed>,
    filter: Vec<Listed>,
    post_filter: Vec<Listed>,
    pre_score: Vec<Listed>,
    score: Vec<Listed>,
    reserve: Vec<Listed>,
    post_bind: Vec<Listed>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Base {
    Default,
}

pub(crate) fn convert(Source { value, root }: Source) -> Result<Config, Error> {
    let is_multi_cluster = match value["operatingMode"].as_str().unwrap_or_default() {
        "" => value["remoteClusters"]
            .as_object()
            .is_some_and(|clusters| !clusters.is_empty()),
        mode => mode == "multiCluster",
    };
    let mut config = Config::default();
    let mut file: File = if is_multi_cluster {
        root.decode_leniently(&value, &mut config.warnings)?
    } else {
        root.decode(&value)?
    };
    config.set_backoff(
        file.pod_initial_backoff_seconds,
        file.pod_max_backoff_seconds,
        &root,
    )?;
    if !is_multi_cluster {
        for key in MULTI_CLUSTER_KEYS
            .into_iter()
            .filter(|key| value.get(key).is_some())
        {
            config
                .warnings
                .push(root.key(key).error("it has no effect on one cluster"));
        }
    }

    config.gangs = file.gangs.unwrap_or_default();
    config.kubernetes = version::convert(&file.kubernetes_version, &root)?;
    config.election = take(&mut file.leader_election).convert(&root.key("leaderElection"))?;
    config.data_sources =
        data::convert_all(take(&mut file.data_sources), &root.key("dataSources"))?;
    if is_multi_cluster && !config.data_sources.is_empty() {
        return Err(root
            .key("dataSources")
            .error("a multi-cluster scheduler polls nothing; give its agents the sources"));
    }
    config.profiles.clear();
    if !file.profiles.is_empty() {
        if is_multi_cluster {
            return Err(root
                .key("profiles")
                .error("a multi-cluster scheduler has only one profile"));
        }
        if let Some(key) = PROFILE_KEYS
            .into_iter()
            .find(|key| value.get(key).is_some())
        {
            return Err(root
                .key(key)
                .error("it cannot stand beside `profiles`; move it into one of them"));
        }
        for (position, written) in take(&mut file.profiles).into_iter().enumerate() {
            let place = root.key("profiles").item(position);
            let profile = written.convert(&file, &place, false, &mut config.warnings)?;
            config.add_profile(profile, &place)?;
        }
        return Ok(config);
    }

    let only = Profile {
        scheduler_name: take(&mut file.scheduler_name),
        plugins: file.plugins.take(),
        plugins_config: take(&mut file.plugins_config),
        ..Profile::default()
    };
    let mut profile = only.convert(&file, &root, is_multi_cluster, &mut config.warnings)?;
    if is_multi_cluster {
        if config.election.enabled {
            return Err(root
                .key("leaderElection")
                .error("a multi-cluster scheduler has no cluster to hold a Lease in"));
        }
        config.role =
            Role::MultiCluster(file.across_clusters(&mut profile, &root, &mut config.warnings)?);
    }
    config.profiles.push(profile);
    Ok(config)
}

impl Profile {
    /// A number that it leaves out is taken from the top of the `file`.
    fn convert(
        self,
        file: &File,
        place: &Place,
        is_multi_cluster: bool,
        warnings: &mut Vec<Error>,
    ) -> Result<ProfileConfig, Error> {
        let mut profile = match &self.plugins {
            Some(plugins) => plugins.profile(&place.key("plugins"), is_multi_cluster, warnings)?,
            None if is_multi_cluster => ProfileConfig {
                extends_default: false,
                preemption: None,
                ..ProfileConfig::default()
            },
            None => ProfileConfig::default(),
        };
        if !self.scheduler_name.is_empty() {
            profile.scheduler_name = self.scheduler_name;
        }
        let candidates = or_default(file.commit_candidate_nodes, profile.commit_candidates);
        profile.commit_candidates = or_default(self.commit_candidate_nodes, candidates);
        let points = or_default(
            file.nodes_to_sample_bp,
            if is_multi_cluster { 200 } else { 0 },
        );
        let points = or_default(self.nodes_to_sample_bp, points);
        if points > 0 {
            profile.sampling = Sampling::BasisPoints(points.min(10_000) as u32);
        }
        profile.plugins =
            settings::convert_all(self.plugins_config, &place.key("pluginsConfig"), warnings)?;
        Ok(profile)
    }
}

impl File {
    fn across_clusters(
        self,
        profile: &mut ProfileConfig,
        root: &Place,
        warnings: &mut Vec<Error>,
    ) -> Result<MultiCluster, Error> {
        let sampler = multi_cluster::sampler(&profile.plugins, warnings)?;
        settings::fit_to_fleet(&mut profile.plugins, &[SAMPLER, PRIORITY_SORT])?;
        Ok(MultiCluster {
            listen: addresses(
                self.submit_pod_listen_on,
                "0.0.0.0:8080",
                &root.key("submitPodListenOn"),
            )?,
            clusters: multi_cluster::clusters(self.remote_clusters, &root.key("remoteClusters"))?,
            samplers: parallelism(self.parallel_node_samplers),
            decision_pipelines: parallelism(self.parallel_decision_pipelines),
            buffer: or_default(self.incoming_pods_buffer_size, 1000),
            sampler,
        })
    }
}

impl Plugins {
    fn profile(
        &self,
        place: &Place,
        is_multi_cluster: bool,
        warnings: &mut Vec<Error>,
    ) -> Result<ProfileConfig, Error> {
        for entry in one_or_list(self.sample_nodes.as_ref(), &place.key("sampleNodes"))? {
            expect_built_in(&entry.plugin, &[SAMPLER])?;
            if !is_multi_cluster {
                warnings.push(entry.plugin.place.error("it has no effect on one cluster"));
            }
        }
        if is_multi_cluster && self.extends.is_some() {
            let cause =
                "the default profile needs facts that samples lack; the agents run it instead";
            return Err(place.key("extends").error(cause));
        }
        if is_multi_cluster && !self.post_filter.is_empty() {
            return Err(place
                .key("postFilter")
                .error("there is no preemption across clusters"));
        }
        let mut profile = ProfileConfig {
            extends_default: self.extends.is_some(),
            autoload: self.autoload,
            place: place.clone(),
            ..ProfileConfig::default()
        };
        for (point, list) in [
            (Point::PreEnqueue, &self.pre_enqueue),
            (Point::PreFilter, &self.pre_filter),
            (Point::PostFilter, &self.post_filter),
            (Point::PostBind, &self.post_bind),
            (Point::Filter, &self.filter),
            (Point::PreScore, &self.pre_score),
            (Point::Score, &self.score),
            (Point::Reserve, &self.reserve),
        ] {
            profile
                .enabled
                .extend(entries(list, Some(point), &place.key(point.key()))?);
        }
        profile.disabled = entries(&self.disabled, None, &place.key("disabled"))?;
        let sort = one_or_list(self.sort.as_ref(), &place.key("sort"))?;
        if let Some(first) = sort.first() {
            // A profile has one order, so the one that it names replaces any that it would inherit.
            let plugin = Named {
                name: "*".into(),
                place: first.plugin.place.clone(),
            };
            profile.disabled.push(Entry {
                plugin,
                point: Some(Point::QueueSort),
                weight: 1,
            });
        }
        let custom_sort = sort
            .into_iter()
            .filter(|it| it.plugin.name != PRIORITY_SORT);
        profile.enabled.extend(custom_sort.map(|it| Entry {
            point: Some(Point::QueueSort),
            ..it
        }));

        let is_preemption =
            |it: &Entry| it.point == Some(Point::PostFilter) && it.plugin.name == PREEMPTION;
        let lists_preemption = profile.enabled.iter().any(is_preemption);
        profile.enabled.retain(|it| !is_preemption(it));
        let inherits_preemption = profile.extends_default
            && !self
                .disabled
                .iter()
                .any(|it| [PREEMPTION, "*"].contains(&&*it.name));
        profile.preemption =
            (inherits_preemption || lists_preemption).then(PreemptionArgs::default);
        profile
            .disabled
            .retain(|entry| entry.plugin.name != PREEMPTION);
        Ok(profile)
    }
}

fn one_or_list(value: Option<&Value>, place: &Place) -> Result<Vec<Entry>, Error> {
    let list = match value {
        None => Vec::new(),
        Some(list @ Value::Array(_)) => place.decode(list)?,
        Some(one) => vec![place.decode(one)?],
    };
    entries(&list, None, place)
}
