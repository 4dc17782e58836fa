//! Berth's own format, which extends Vela's.

use serde::Deserialize;
use serde_json::{Map, Value};

use crate::model::{CANDIDATE_SEARCH, Listed, PREEMPTION, entries, expect_built_in};
use crate::settings::{self, Settings};
use crate::source::Source;
use crate::{Config, Entry, Error, Place, Point, Profile, Sampling, election};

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
    operating_mode: Option<Mode>,
    nodes_to_sample_bp: u32,
    commit_candidate_nodes: u32,
    pod_initial_backoff_seconds: u32,
    pod_max_backoff_seconds: u32,
    leader_election: election::Written,
    plugins: Option<Plugins>,
    plugins_config: Vec<Settings>,
    remote_clusters: Map<String, Value>,
    #[serde(rename = "submitPodListenOn")]
    _submit_pod_listen_on: Vec<String>,
    #[serde(rename = "parallelNodeSamplers")]
    _parallel_node_samplers: u32,
    #[serde(rename = "parallelDecisionPipelines")]
    _parallel_decision_pipelines: u32,
    #[serde(rename = "incomingPodsBufferSize")]
    _incoming_pods_buffer_size: u32,
}

#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Mode {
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
    pre_filter: Vec<Listed>,
    filter: Vec<Listed>,
    post_filter: Vec<Listed>,
    pre_score: Vec<Listed>,
    score: Vec<Listed>,
    reserve: Vec<Listed>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Base {
    Default,
}

pub(crate) fn convert(Source { value, root }: Source) -> Result<Config, Error> {
    let file: File = root.decode(&value)?;
    let mode = file.operating_mode.unwrap_or(if file.remote_clusters.is_empty() {
        Mode::SingleCluster
    } else {
        Mode::MultiCluster
    });
    if mode == Mode::MultiCluster {
        let key = if value.get("operatingMode").is_some() { "operatingMode" } else { "remoteClusters" };
        return Err(root.key(key).error("this version schedules on one cluster only"));
    }

    let mut config = Config::default();
    config.set_backoff(file.pod_initial_backoff_seconds, file.pod_max_backoff_seconds, &root)?;
    for key in MULTI_CLUSTER_KEYS.into_iter().filter(|key| value.get(key).is_some()) {
        config.warnings.push(root.key(key).error("it has no effect on one cluster"));
    }

    let mut profile = match &file.plugins {
        Some(plugins) => plugins.profile(&root.key("plugins"), &mut config.warnings)?,
        None => Profile::default(),
    };
    if !file.scheduler_name.is_empty() {
        profile.scheduler_name = file.scheduler_name;
    }
    if file.commit_candidate_nodes > 0 {
        profile.commit_candidates = file.commit_candidate_nodes as usize;
    }
    if file.nodes_to_sample_bp > 0 {
        profile.sampling = Sampling::BasisPoints(file.nodes_to_sample_bp.min(10_000));
    }
    profile.plugins =
        settings::convert_all(file.plugins_config, &root.key("pluginsConfig"), &mut config.warnings)?;
    config.election = file.leader_election.convert(&root.key("leaderElection"))?;
    Ok(Config { profiles: vec![profile], ..config })
}

impl Plugins {
    fn profile(&self, place: &Place, warnings: &mut Vec<Error>) -> Result<Profile, Error> {
        for entry in one_or_list(self.sort.as_ref(), &place.key("sort"))? {
            expect_built_in(&entry.plugin, &["PrioritySort"])?;
        }
        for entry in one_or_list(self.sample_nodes.as_ref(), &place.key("sampleNodes"))? {
            expect_built_in(&entry.plugin, &["RemoteNodesSampler"])?;
            warnings.push(entry.plugin.place.error("it has no effect on one cluster"));
        }
        for entry in entries(&self.post_filter, None, &place.key("postFilter"))? {
            expect_built_in(&entry.plugin, &[PREEMPTION])?;
        }

        let mut profile = Profile {
            extends_default: self.extends.is_some(),
            autoload: self.autoload,
            ..Profile::default()
        };
        for (point, list) in [
            (Point::PreFilter, &self.pre_filter),
            (Point::Filter, &self.filter),
            (Point::PreScore, &self.pre_score),
            (Point::Score, &self.score),
            (Point::Reserve, &self.reserve),
        ] {
            profile.enabled.extend(entries(list, Some(point), &place.key(point.key()))?);
        }
        profile.disabled = entries(&self.disabled, None, &place.key("disabled"))?;
        let inherits_preemption =
            profile.extends_default && !self.disabled.iter().any(|it| [PREEMPTION, "*"].contains(&&*it.name));
        profile.preemption =
            (inherits_preemption || !self.post_filter.is_empty()).then_some(CANDIDATE_SEARCH);
        profile.disabled.retain(|entry| entry.plugin.name != PREEMPTION);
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
