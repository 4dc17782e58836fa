//! What a configuration file means, whichever format it is written in.

use std::path::PathBuf;
use std::time::Duration;

use berth_cluster::KubernetesVersion;
use serde::Deserialize;
use serde_json::Value;

use crate::data::DataSource;
use crate::election::Election;
use crate::gangs::Gangs;
use crate::role::Role;
use crate::source::{Error, Named, Place};

/// The name of a plugin's module, in the plugin directory or among the stock ones.
pub fn module_name(plugin: &str) -> &str {
    plugin.split_once('@').map_or(plugin, |(module, _)| module)
}

/// A whole configuration, with defaults filled in.
#[derive(Clone, Debug, PartialEq)]
pub struct Config {
    pub role: Role,
    pub profiles: Vec<ProfileConfig>,
    pub initial_backoff: Duration,
    pub max_backoff: Duration,
    pub kubeconfig: Option<PathBuf>,
    pub election: Election,
    pub data_sources: Vec<DataSource>,
    /// The version of Kubernetes to decide as. None follows the cluster's.
    pub kubernetes: Option<KubernetesVersion>,
    pub gangs: Gangs,
    /// What the file says to no effect.
    pub warnings: Vec<Error>,
    /// A warning that the file's default differs from kube-scheduler's. A flag makes it moot.
    pub election_warning: Option<Error>,
}

/// The plugins and settings for the pods of one scheduler name.
#[derive(Clone, Debug, PartialEq)]
pub struct ProfileConfig {
    pub scheduler_name: String,
    /// Where its plugins are listed.
    pub place: Place,
    /// Whether it inherits the plugins of the default profile.
    pub extends_default: bool,
    /// Whether it inherits every module in the plugin directory.
    pub autoload: bool,
    pub enabled: Vec<Entry>,
    /// Taken out of what the profile inherits. The name `*` stands for all.
    pub disabled: Vec<Entry>,
    /// As in kube-scheduler, whose old files disable plugins that are long gone.
    pub may_disable_unknown: bool,
    /// The settings of plugins, enabled or not.
    pub plugins: Vec<PluginConfig>,
    /// How many of the best nodes to try Reserve on.
    pub commit_candidates: usize,
    pub sampling: Sampling,
    /// None turns preemption off.
    pub preemption: Option<PreemptionArgs>,
}

/// The arguments of DefaultPreemption: how many candidate nodes end the search for victims.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct PreemptionArgs {
    pub min_candidate_nodes_percentage: u32,
    pub min_candidate_nodes_absolute: u32,
}

impl Default for PreemptionArgs {
    fn default() -> Self {
        Self {
            min_candidate_nodes_percentage: 10,
            min_candidate_nodes_absolute: 100,
        }
    }
}

/// A plugin in a list of enabled or disabled ones.
#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub plugin: Named,
    /// None stands for every point that the module exports.
    pub point: Option<Point>,
    pub weight: i32,
}

/// A key under which plugins are listed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Point {
    QueueSort,
    PreEnqueue,
    PreFilter,
    Filter,
    PostFilter,
    PreScore,
    Score,
    CheckConflicts,
    Reserve,
    PostBind,
}

/// How many feasible nodes are enough to choose from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sampling {
    All,
    /// Hundredths of a percent of the nodes, from `nodesToSampleBp`.
    BasisPoints(u32),
    /// kube-scheduler's `percentageOfNodesToScore`.
    Percent(u32),
}

/// One plugin's entry in `pluginsConfig`.
#[derive(Clone, Debug, PartialEq)]
pub struct PluginConfig {
    pub plugin: Named,
    /// Passed to the plugin as it is.
    pub config: Option<Value>,
    pub config_place: Place,
    pub limits: Limits,
    pub on_failure: Option<OnFailure>,
    pub access: Grants,
    pub is_shadow: bool,
    /// The enforced plugin whose next version this shadow is.
    pub replaces: Option<Named>,
    /// A path or an address.
    pub source: Option<Named>,
    /// Written `sha256:HEX`.
    pub pin: Option<String>,
    /// How often an address is asked whether it has changed. None selects the default.
    pub poll_interval: Option<Duration>,
}

impl PluginConfig {
    pub(crate) fn of(plugin: Named) -> Self {
        Self {
            config: None,
            config_place: plugin.place.clone(),
            plugin,
            limits: Limits::default(),
            on_failure: None,
            access: Grants::default(),
            is_shadow: false,
            replaces: None,
            source: None,
            pin: None,
            poll_interval: None,
        }
    }
}

/// What a plugin may use. Zero selects the default.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(
    default,
    deny_unknown_fields,
    expecting = "a map with timeoutMs or memoryMiB"
)]
pub struct Limits {
    #[serde(rename = "timeoutMs")]
    pub timeout_ms: u32,
    #[serde(rename = "memoryMiB")]
    pub memory_mib: u32,
    #[serde(rename = "shadowPercent")]
    pub shadow_percent: u32,
}

/// What becomes of a pod when a plugin traps or times out on it.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum OnFailure {
    Reject,
    Skip,
}

/// The kinds of object that a plugin may read and write.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Grants {
    pub read: Vec<Named>,
    pub write: Vec<Named>,
    pub write_status: Vec<Named>,
    pub create: Vec<Named>,
    pub delete: Vec<Named>,
}

pub const DYNAMIC_RESOURCES: &str = "DynamicResources";

/// kube-scheduler's plugins, in its order and with its weights. Each does nothing in a version that lacks it.
pub const DEFAULT_PROFILE: &[(&str, i32)] = &[
    ("NodeUnschedulable", 1),
    ("NodeName", 1),
    ("TaintToleration", 3),
    ("NodeAffinity", 2),
    ("NodePorts", 1),
    ("NodeResourcesFit", 1),
    ("VolumeRestrictions", 1),
    ("NodeVolumeLimits", 1),
    ("VolumeBinding", 1),
    ("VolumeZone", 1),
    ("PodTopologySpread", 2),
    ("InterPodAffinity", 2),
    (DYNAMIC_RESOURCES, 2),
    ("NodeResourcesBalancedAllocation", 1),
    ("ImageLocality", 1),
    ("NodeDeclaredFeatures", 1),
];

impl Grants {
    /// Adds all that `other` allows.
    pub fn extend(&mut self, other: &Self) {
        self.read.extend_from_slice(&other.read);
        self.write.extend_from_slice(&other.write);
        self.write_status.extend_from_slice(&other.write_status);
        self.create.extend_from_slice(&other.create);
        self.delete.extend_from_slice(&other.delete);
    }
}

pub(crate) const PRIORITY_SORT: &str = "PrioritySort";
pub(crate) const PREEMPTION: &str = "DefaultPreemption";

/// What runs without a file.
impl Default for Config {
    fn default() -> Self {
        Self {
            role: Role::SingleCluster,
            profiles: vec![ProfileConfig {
                autoload: true,
                ..ProfileConfig::default()
            }],
            initial_backoff: Duration::from_secs(1),
            max_backoff: Duration::from_secs(10),
            kubeconfig: None,
            election: Election::default(),
            data_sources: Vec::new(),
            kubernetes: None,
            gangs: Gangs::default(),
            warnings: Vec::new(),
            election_warning: None,
        }
    }
}

impl Default for ProfileConfig {
    fn default() -> Self {
        Self {
            scheduler_name: "berth".into(),
            place: Place::default(),
            extends_default: true,
            autoload: false,
            enabled: Vec::new(),
            disabled: Vec::new(),
            may_disable_unknown: false,
            plugins: Vec::new(),
            commit_candidates: 3,
            sampling: Sampling::All,
            preemption: Some(PreemptionArgs::default()),
        }
    }
}

impl Config {
    pub(crate) fn set_backoff(
        &mut self,
        initial_seconds: u32,
        max_seconds: u32,
        root: &Place,
    ) -> Result<(), Error> {
        let seconds = |seconds: u32, default| {
            if seconds == 0 {
                default
            } else {
                Duration::from_secs(seconds.into())
            }
        };
        self.initial_backoff = seconds(initial_seconds, self.initial_backoff);
        self.max_backoff = seconds(max_seconds, self.max_backoff);
        if self.initial_backoff > self.max_backoff {
            return Err(root
                .key("podInitialBackoffSeconds")
                .error("it is more than podMaxBackoffSeconds"));
        }
        Ok(())
    }

    /// `place` is that of the profile, whose name must be its own.
    pub(crate) fn add_profile(
        &mut self,
        profile: ProfileConfig,
        place: &Place,
    ) -> Result<(), Error> {
        let name = &profile.scheduler_name;
        if self.profiles.iter().any(|it| it.scheduler_name == *name) {
            return Err(place
                .key("schedulerName")
                .error(format!("two profiles are named {name}")));
        }
        self.profiles.push(profile);
        Ok(())
    }

    pub fn plugins(&self) -> impl Iterator<Item = &PluginConfig> {
        self.profiles.iter().flat_map(|profile| &profile.plugins)
    }

    pub fn plugin(&self, name: &str) -> Option<&PluginConfig> {
        self.plugins().find(|it| it.plugin.name == name)
    }

    /// In the first profile that configures the plugin, which is the one that `plugin` finds.
    pub fn set_plugin_config(&mut self, name: &str, config: Option<Value>) {
        let mut plugins = self
            .profiles
            .iter_mut()
            .flat_map(|profile| &mut profile.plugins);
        if let Some(plugin) = plugins.find(|it| it.plugin.name == name) {
            plugin.config = config;
        } else if let Some(profile) = self.profiles.first_mut().filter(|_| config.is_some()) {
            let plugin = Named {
                name: name.into(),
                place: Place::default(),
            };
            profile.plugins.push(PluginConfig {
                config,
                ..PluginConfig::of(plugin)
            });
        }
    }

    /// Gives a plugin the settings that it has in the same profile of `other`, if it has any there.
    pub fn copy_plugin(&mut self, name: &str, other: &Self) {
        let is_named = |settings: &PluginConfig| settings.plugin.name == name;
        for profile in &mut self.profiles {
            let same = other
                .profiles
                .iter()
                .find(|it| it.scheduler_name == profile.scheduler_name);
            let Some(settings) = same.and_then(|it| it.plugins.iter().find(|it| is_named(it)))
            else {
                continue;
            };
            match profile.plugins.iter_mut().find(|it| is_named(it)) {
                Some(own) => own.clone_from(settings),
                None => profile.plugins.push(settings.clone()),
            }
        }
    }

    /// Takes a plugin out of every profile. One that `is_inherited` has to be disabled too.
    pub fn leave_out(&mut self, name: &str, is_inherited: bool) {
        for profile in &mut self.profiles {
            profile.plugins.retain(|it| it.plugin.name != name);
            profile.enabled.retain(|it| it.plugin.name != name);
            if is_inherited && (module_name(name) == name || profile.is_renamed(name)) {
                let plugin = Named {
                    name: module_name(name).into(),
                    place: Place::default(),
                };
                profile.disabled.push(Entry {
                    plugin,
                    point: None,
                    weight: 1,
                });
            }
        }
    }

    /// Whether the two differ in something that a reload cannot change.
    pub fn needs_restart_from(&self, other: &Self) -> bool {
        (&self.role, &self.election, &self.kubeconfig)
            != (&other.role, &other.election, &other.kubeconfig)
    }

    /// Whether it has this name in a list of enabled plugins.
    pub fn enables(&self, name: &str) -> bool {
        self.profiles
            .iter()
            .flat_map(|profile| &profile.enabled)
            .any(|entry| entry.plugin.name == name)
    }
}

impl Point {
    /// False for a key whose plugins run wherever another key lists them, and for `checkConflicts`.
    pub fn has_own_list(self) -> bool {
        !matches!(
            self,
            Self::PreFilter | Self::PreScore | Self::CheckConflicts
        )
    }

    /// As the files spell it.
    pub fn key(self) -> &'static str {
        match self {
            Self::QueueSort => "queueSort",
            Self::PreEnqueue => "preEnqueue",
            Self::PreFilter => "preFilter",
            Self::Filter => "filter",
            Self::PostFilter => "postFilter",
            Self::PreScore => "preScore",
            Self::Score => "score",
            Self::CheckConflicts => "checkConflicts",
            Self::Reserve => "reserve",
            Self::PostBind => "postBind",
        }
    }
}

/// An item of a list of plugins, as both formats write it.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a map such as {name: NodeAffinity}")]
pub(crate) struct Listed {
    pub name: String,
    #[serde(default)]
    weight: i32,
}

/// Gives each item of a list its place, and refuses a name that stands twice.
pub(crate) fn entries(
    list: &[Listed],
    point: Option<Point>,
    place: &Place,
) -> Result<Vec<Entry>, Error> {
    let entry = |(position, Listed { name, weight }): (usize, &Listed)| {
        let place = place.item(position).near("name");
        if list[..position].iter().any(|earlier| earlier.name == *name) {
            return Err(place.error(format!("{name} is listed twice")));
        }
        Ok(Entry {
            plugin: Named {
                name: name.clone(),
                place,
            },
            point,
            weight: if *weight == 0 { 1 } else { *weight },
        })
    };
    list.iter().enumerate().map(entry).collect()
}

/// Checks a stage that is built in, and so has a fixed choice of names.
pub(crate) fn expect_built_in(plugin: &Named, valid: &[&str]) -> Result<(), Error> {
    let name = &*plugin.name;
    let advice = match crate::nearest(name, valid.iter().copied()) {
        _ if valid.contains(&name) => return Ok(()),
        Some(nearest) => format!("did you mean `{nearest}`?"),
        None if valid.is_empty() => "Berth has no such stage".into(),
        None => format!(
            "this stage is built in, and takes only {}",
            valid.join(" or ")
        ),
    };
    Err(plugin
        .place
        .error(format!("`{name}` cannot run here; {advice}")))
}
