//! Reads a KubeSchedulerConfiguration.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Map, Value};

use crate::model::{
    DYNAMIC_RESOURCES, Listed, PREEMPTION, PRIORITY_SORT, PreemptionArgs, entries, expect_built_in,
};
use crate::source::Source;
use crate::{
    Config, Entry, Error, Gangs, Named, Place, PluginConfig, Point, ProfileConfig, Sampling,
    election, version,
};

const API_VERSION: &str = "kubescheduler.config.k8s.io/v1";
const KIND: &str = "KubeSchedulerConfiguration";
const COSCHEDULING: &str = "Coscheduling";
const CAPACITY_SCHEDULING: &str = "CapacityScheduling";
/// Part of the host, and always on.
const BUILT_IN: [&str; 2] = ["SchedulingGates", "DefaultBinder"];
/// The host does their work, for all profiles alike.
const FOR_POD_GROUPS: [&str; 4] = [
    COSCHEDULING,
    "GangScheduling",
    "TopologyPlacementGenerator",
    "PodGroupPodsCount",
];
/// Gone from kube-scheduler, and still disabled by many files.
const REMOVED: [&str; 5] = [
    "EBSLimits",
    "GCEPDLimits",
    "AzureDiskLimits",
    "CinderLimits",
    "SelectorSpread",
];

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
struct File {
    api_version: IgnoredAny,
    kind: IgnoredAny,
    profiles: Vec<KubeProfile>,
    percentage_of_nodes_to_score: Option<u32>,
    pod_initial_backoff_seconds: u32,
    pod_max_backoff_seconds: u32,
    extenders: Vec<IgnoredAny>,
    client_connection: Connection,
    leader_election: election::Written,
    // These two are Berth's own.
    kubernetes_version: Value,
    gangs: Option<Gangs>,
    /// It is for pod groups, as are the extension points that have "placement" in their names.
    percentage_of_placements_to_score: Option<u32>,
    // These tune only kube-scheduler's own process.
    parallelism: u32,
    enable_profiling: bool,
    enable_contention_profiling: bool,
    delay_cache_until_active: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
struct Connection {
    kubeconfig: String,
    qps: f64,
    burst: u32,
    content_type: String,
    accept_content_types: String,
}

#[derive(Default, Deserialize)]
#[serde(
    default,
    rename_all = "camelCase",
    deny_unknown_fields,
    expecting = "a profile"
)]
struct KubeProfile {
    scheduler_name: Option<String>,
    percentage_of_nodes_to_score: Option<u32>,
    percentage_of_placements_to_score: Option<u32>,
    plugins: Plugins,
    plugin_config: Vec<Arguments>,
}

#[derive(Default, Deserialize)]
#[serde(
    default,
    rename_all = "camelCase",
    deny_unknown_fields,
    expecting = "a map of extension points"
)]
struct Plugins {
    multi_point: Set,
    pre_enqueue: Set,
    queue_sort: Set,
    pre_filter: Set,
    filter: Set,
    post_filter: Set,
    pre_score: Set,
    score: Set,
    reserve: Set,
    permit: Set,
    pre_bind: Set,
    bind: Set,
    post_bind: Set,
    placement_generate: Set,
    placement_score: Set,
    placement_feasible: Set,
    pod_group_post_filter: Set,
}

#[derive(Default, Deserialize)]
#[serde(
    default,
    deny_unknown_fields,
    expecting = "a map with the lists enabled and disabled"
)]
struct Set {
    enabled: Vec<Listed>,
    disabled: Vec<Listed>,
}

#[derive(Deserialize)]
#[serde(
    deny_unknown_fields,
    expecting = "a map with a plugin's name and its args"
)]
struct Arguments {
    name: String,
    #[serde(default)]
    args: Map<String, Value>,
}

pub(crate) fn convert(Source { value, root }: Source) -> Result<Config, Error> {
    check_type(&value, &root)?;
    let mut file: File = root.decode(&value)?;
    if !file.extenders.is_empty() {
        return Err(root
            .key("extenders")
            .error("Berth does not call extenders; write the rule as a plugin"));
    }

    let mut config = Config {
        profiles: Vec::new(),
        ..Config::default()
    };
    config.set_backoff(
        file.pod_initial_backoff_seconds,
        file.pod_max_backoff_seconds,
        &root,
    )?;
    let Connection {
        kubeconfig, qps, ..
    } = file.client_connection;
    config.kubeconfig = (!kubeconfig.is_empty()).then(|| kubeconfig.into());
    if qps > 0.0 {
        let place = root.key("clientConnection").key("qps");
        config.warnings.push(
            place.error("it has no effect; Berth limits its requests in flight, not their rate"),
        );
    }
    config.gangs = file.gangs.unwrap_or_default();
    config.kubernetes = version::convert(&file.kubernetes_version, &root)?;
    config.election = file.leader_election.convert(&root.key("leaderElection"))?;

    if value["leaderElection"].get("leaderElect").is_none() {
        let warning = "it is not set, which kube-scheduler takes as true and Berth as false; \
                       set it to true if more than one replica runs";
        config.election_warning =
            Some(root.key("leaderElection").key("leaderElect").error(warning));
    }

    if file.profiles.is_empty() {
        file.profiles.push(KubeProfile::default());
    }
    let sampling = sampling(file.percentage_of_nodes_to_score, &root)?.unwrap_or(Sampling::All);
    for (position, profile) in file.profiles.into_iter().enumerate() {
        let place = root.key("profiles").item(position);
        let profile = profile.convert(sampling, &place, &mut config.warnings)?;
        config.add_profile(profile, &place)?;
    }
    Ok(config)
}

fn check_type(value: &Value, root: &Place) -> Result<(), Error> {
    if value["kind"] == "ConfigMap" {
        return Err(unwrap_advice(value, root));
    }
    let version = value["apiVersion"].as_str().unwrap_or_default();
    if let Some(suffix) = version.strip_prefix(API_VERSION)
        && (suffix.starts_with("alpha") || suffix.starts_with("beta"))
    {
        let cause = format!(
            "Kubernetes has retired {version}; write {API_VERSION}, and check the file again"
        );
        return Err(root.key("apiVersion").error(cause));
    }
    let is_kubes = value["kind"] == KIND || version == API_VERSION;
    for (key, expected) in [("kind", KIND), ("apiVersion", API_VERSION)] {
        if value[key] == expected {
            continue;
        }
        let mut cause = format!("expected {expected}");
        if !is_kubes {
            cause += &format!("; Berth's own format has no {key}");
        }
        return Err(root.key(key).error(cause));
    }
    Ok(())
}

/// Says which key of a ConfigMap has the configuration.
fn unwrap_advice(config_map: &Value, root: &Place) -> Error {
    let entries = || config_map["data"].as_object().into_iter().flatten();
    let has_kind = |text: &Value| text.as_str().is_some_and(|text| text.contains(KIND));
    let mut keys: Vec<&str> = entries()
        .filter(|(_, text)| has_kind(text))
        .map(|(key, _)| &**key)
        .collect();
    if keys.is_empty() {
        keys.extend(entries().map(|(key, _)| &**key));
    }
    let advice = match keys[..] {
        [] => "its data is empty".into(),
        _ => format!(
            "save the text of data[\"{}\"] as a file of its own",
            keys.join("\"] or data[\"")
        ),
    };
    root.key("kind").error(format!(
        "this is a ConfigMap, and not the configuration in it; {advice}"
    ))
}

fn sampling(percentage: Option<u32>, parent: &Place) -> Result<Option<Sampling>, Error> {
    match percentage {
        None => Ok(None),
        Some(0 | 100) => Ok(Some(Sampling::All)),
        Some(percent @ ..100) => Ok(Some(Sampling::Percent(percent))),
        Some(_) => Err(parent
            .key("percentageOfNodesToScore")
            .error("it is more than 100")),
    }
}

impl KubeProfile {
    fn convert(
        self,
        default_sampling: Sampling,
        place: &Place,
        warnings: &mut Vec<Error>,
    ) -> Result<ProfileConfig, Error> {
        let mut profile = ProfileConfig {
            scheduler_name: self
                .scheduler_name
                .unwrap_or_else(|| "default-scheduler".into()),
            sampling: sampling(self.percentage_of_nodes_to_score, place)?
                .unwrap_or(default_sampling),
            may_disable_unknown: true,
            place: place.key("plugins"),
            ..ProfileConfig::default()
        };
        self.plugins
            .apply(&mut profile, &place.key("plugins"), warnings)?;

        for (position, Arguments { name, mut args }) in self.plugin_config.into_iter().enumerate() {
            let place = place.key("pluginConfig").item(position);
            args.retain(|key, _| !["apiVersion", "kind"].contains(&&**key));
            if name == DYNAMIC_RESOURCES && has_default_timeouts(&args) {
                // Without a configuration to check, the module is compiled only when a pod needs it.
                continue;
            } else if name == COSCHEDULING {
                warnings.push(place.key("args").error(
                    "they have no effect; a gang is placed whole, and never waits in Permit",
                ));
            } else if name == PREEMPTION {
                let search: PreemptionArgs = place.key("args").decode(&args.into())?;
                profile.preemption = profile.preemption.and(Some(search));
            } else if profile
                .plugins
                .iter()
                .any(|earlier| earlier.plugin.name == name)
            {
                return Err(place.error(format!("{name} is configured twice")));
            } else {
                profile.plugins.push(PluginConfig {
                    config: Some(args.into()),
                    config_place: place.key("args"),
                    ..PluginConfig::of(Named {
                        name,
                        place: place.near("name"),
                    })
                });
            }
        }
        Ok(profile)
    }
}

impl Plugins {
    /// Checks the stages that are built in, and puts the lists of the others into the profile.
    fn apply(
        &self,
        profile: &mut ProfileConfig,
        place: &Place,
        warnings: &mut Vec<Error>,
    ) -> Result<(), Error> {
        for (key, set, valid) in [
            ("permit", &self.permit, &FOR_POD_GROUPS[..2]),
            (
                "preBind",
                &self.pre_bind,
                &["VolumeBinding", DYNAMIC_RESOURCES],
            ),
            ("bind", &self.bind, &["DefaultBinder"]),
            (
                "placementGenerate",
                &self.placement_generate,
                &FOR_POD_GROUPS,
            ),
            (
                "placementScore",
                &self.placement_score,
                &["PodGroupPodsCount", "NodeResourcesFit"],
            ),
            (
                "placementFeasible",
                &self.placement_feasible,
                &FOR_POD_GROUPS,
            ),
            (
                "podGroupPostFilter",
                &self.pod_group_post_filter,
                &[PREEMPTION, DYNAMIC_RESOURCES],
            ),
        ] {
            let (enabled, disabled) = set.entries(None, &place.key(key))?;
            enabled
                .iter()
                .try_for_each(|entry| expect_built_in(&entry.plugin, valid))?;
            for Entry {
                plugin: Named { name, place },
                ..
            } in &disabled
            {
                if name != "*" && !valid.contains(&&**name) {
                    warnings.push(place.error(format!(
                        "`{name}` does not run here, so disabling it has no effect"
                    )));
                }
            }
        }

        let reserves_volumes = self.reserve.leaves_on(
            "VolumeBinding",
            self.multi_point.leaves_on("VolumeBinding", true),
        );
        for (key, set, name, runs) in [
            ("preEnqueue", &self.pre_enqueue, "SchedulingGates", true),
            ("preBind", &self.pre_bind, "VolumeBinding", reserves_volumes),
        ] {
            if runs && !set.leaves_on(name, true) {
                return Err(place
                    .key(key)
                    .key("disabled")
                    .error(format!("{name} cannot be disabled at this point")));
            }
        }

        for (point, set) in [
            (None, &self.multi_point),
            (Some(Point::QueueSort), &self.queue_sort),
            (Some(Point::PreEnqueue), &self.pre_enqueue),
            (Some(Point::PreFilter), &self.pre_filter),
            (Some(Point::PostFilter), &self.post_filter),
            (Some(Point::PostBind), &self.post_bind),
            (Some(Point::Filter), &self.filter),
            (Some(Point::PreScore), &self.pre_score),
            (Some(Point::Score), &self.score),
            (Some(Point::Reserve), &self.reserve),
        ] {
            let (enabled, disabled) =
                set.entries(point, &place.key(point.map_or("multiPoint", Point::key)))?;
            for Entry { plugin, .. } in disabled.iter().filter(|it| is_for_pod_groups(it)) {
                warnings.push(
                    plugin
                        .place
                        .error("it has no effect; `gangs: {enabled: false}` turns gangs off"),
                );
            }
            let enabled = enabled
                .into_iter()
                .filter(|it| !is_native(it) && !is_for_pod_groups(it));
            for entry in enabled.filter_map(at_its_point_in_berth) {
                if !profile
                    .enabled
                    .iter()
                    .any(|it| (&it.plugin.name, it.point) == (&entry.plugin.name, entry.point))
                {
                    profile.enabled.push(entry);
                }
            }
            profile.disabled.extend(disabled.into_iter().filter(|it| {
                !is_native(it) && !is_for_pod_groups(it) && !REMOVED.contains(&&*it.plugin.name)
            }));
        }

        let preempts = [&self.multi_point, &self.post_filter]
            .into_iter()
            .fold(true, |so_far, set| set.leaves_on(PREEMPTION, so_far));
        profile.preemption = profile.preemption.filter(|_| preempts);
        Ok(())
    }
}

/// Whether the host itself does this plugin's work at this point.
fn is_native(entry: &Entry) -> bool {
    let name = &*entry.plugin.name;
    match entry.point {
        None => BUILT_IN.contains(&name) || [PRIORITY_SORT, PREEMPTION].contains(&name),
        Some(Point::QueueSort) => name == PRIORITY_SORT,
        Some(Point::PreEnqueue) => ["SchedulingGates", PREEMPTION].contains(&name),
        Some(Point::PostFilter) => name == PREEMPTION,
        Some(_) => false,
    }
}

/// scheduler-plugins' CapacityScheduling has a PreFilter with no Filter, and keeps its sums in Reserve.
fn at_its_point_in_berth(entry: Entry) -> Option<Entry> {
    match entry
        .point
        .filter(|_| entry.plugin.name == CAPACITY_SCHEDULING)
    {
        Some(Point::PreFilter) => Some(Entry {
            point: Some(Point::Filter),
            ..entry
        }),
        Some(Point::Reserve) => None,
        _ => Some(entry),
    }
}

fn is_for_pod_groups(entry: &Entry) -> bool {
    FOR_POD_GROUPS.contains(&&*entry.plugin.name)
}

fn has_default_timeouts(args: &Map<String, Value>) -> bool {
    let defaults = [("filterTimeout", "10s"), ("bindingTimeout", "10m0s")];
    args.iter().all(|(key, value)| {
        defaults
            .iter()
            .any(|(known, default)| key == known && value == default)
    })
}

impl Set {
    fn entries(
        &self,
        point: Option<Point>,
        place: &Place,
    ) -> Result<(Vec<Entry>, Vec<Entry>), Error> {
        let disabled = entries(&self.disabled, point, &place.key("disabled"))?;
        let is_lost = |name: &str| BUILT_IN.contains(&name) && !self.leaves_on(name, true);
        if let Some(Entry { plugin, .. }) =
            disabled.iter().find(|entry| is_lost(&entry.plugin.name))
        {
            return Err(plugin.place.error(format!(
                "{} is built in, and cannot be disabled",
                plugin.name
            )));
        }
        Ok((
            entries(&self.enabled, point, &place.key("enabled"))?,
            disabled,
        ))
    }

    /// Whether a plugin is on after this set, given whether it `was_on` before.
    fn leaves_on(&self, name: &str, was_on: bool) -> bool {
        self.enabled.iter().any(|it| it.name == name)
            || was_on
                && !self
                    .disabled
                    .iter()
                    .any(|it| it.name == name || it.name == "*")
    }
}
