//! The plugins that run, and what has gone wrong with each.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use berth_pipeline::{Finding, Opinion, Profiles};
use berth_plugin::Failure;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{Monitor, labels, lock};

const MAX_FINDINGS_A_SECOND: u32 = 100;

/// The answer to `GET /plugins`.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PluginList {
    pub plugins: Vec<PluginState>,
    /// Why the configuration file that is on offer does not run.
    pub config_error: Option<String>,
}

/// One plugin of the list.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PluginState {
    pub name: String,
    /// None for a module that has never loaded. So are the next three.
    pub digest: Option<String>,
    pub source: Option<String>,
    pub mode: Option<String>,
    pub since: Option<Timestamp>,
    /// Of this version.
    pub failures: u64,
    pub last_failure: Option<String>,
    /// Why what is on offer now does not run.
    pub last_load_error: Option<String>,
    /// The version that is to run once it has been compiled.
    pub compiling: Option<Compiling>,
    /// How often this version has been called, and how long that has taken.
    pub calls: u64,
    pub seconds: f64,
    /// For a shadow: the decisions that it has seen, and those that it would have changed.
    pub compared: u64,
    pub disagreements: u64,
    pub last_disagreement: Option<String>,
}

/// What the calls of a plugin's running version have taken.
#[derive(Default)]
pub(crate) struct Cost {
    calls: AtomicU64,
    nanoseconds: AtomicU64,
}

impl Cost {
    pub fn add(&self, took: Duration) {
        self.calls.fetch_add(1, Relaxed);
        self.nanoseconds.fetch_add(took.as_nanos() as u64, Relaxed);
    }

    fn reset(&self) {
        self.calls.store(0, Relaxed);
        self.nanoseconds.store(0, Relaxed);
    }
}

/// A module that is being compiled.
#[derive(Clone, Serialize, Deserialize)]
pub struct Compiling {
    pub digest: String,
    pub source: String,
    pub since: Timestamp,
}

/// Why a module or a configuration that is on offer does not run.
#[derive(Clone, PartialEq)]
pub struct LoadError {
    /// The plugin that is to blame. Otherwise it is the configuration.
    pub plugin: Option<String>,
    pub message: String,
}

#[derive(Default)]
pub(crate) struct PluginTable {
    running: BTreeMap<String, PluginState>,
    costs: BTreeMap<String, Arc<Cost>>,
    load_errors: Vec<LoadError>,
    compiling: BTreeMap<String, Compiling>,
    /// False until the first policy is shown, whose plugins do not count as reloaded.
    has_begun: bool,
    /// The second in which a shadow's finding was last logged, and how many were in it.
    finding_second: i64,
    findings_in_second: u32,
}

impl PluginTable {
    /// Counts a finding, and returns whether this second's log has room for it.
    fn may_log_finding(&mut self) -> bool {
        let second = Timestamp::now().as_second();
        if second != self.finding_second {
            self.finding_second = second;
            self.findings_in_second = 0;
        }
        self.findings_in_second = self.findings_in_second.saturating_add(1);
        self.findings_in_second <= MAX_FINDINGS_A_SECOND
    }

    pub fn cost_of(&mut self, plugin: &str) -> Arc<Cost> {
        self.costs.entry(plugin.into()).or_default().clone()
    }

    fn note_finding(&mut self, finding: &Finding) {
        let Some(state) = self.running.get_mut(&*finding.plugin) else {
            return;
        };
        state.compared += u64::from(finding.opinion != Opinion::Skipped);
        if let Opinion::Differs { node, reason } = &finding.opinion {
            let [enforced, own] =
                [&finding.enforced, node].map(|it| it.as_deref().unwrap_or("no node"));
            state.disagreements += 1;
            state.last_disagreement = Some(format!(
                "{}: {own} in place of {enforced} ({reason})",
                finding.pod
            ));
        }
    }

    pub fn note_failure(&mut self, failure: &Failure) {
        if let Some(state) = self.running.get_mut(&*failure.plugin) {
            state.failures += 1;
            state.last_failure = Some(format!("{}: {}", failure.point, failure.cause));
        }
    }
}

/// What tells one version of a running plugin from the next.
struct Version<'a> {
    digest: &'a str,
    mode: &'a str,
    source: &'a str,
}

impl Version<'_> {
    fn is_that_of(&self, state: &PluginState) -> bool {
        state.digest.as_deref() == Some(self.digest)
            && state.mode.as_deref() == Some(self.mode)
            && state.source.as_deref() == Some(self.source)
    }
}

impl Monitor {
    /// Shows the plugins of these profiles. One that has not changed keeps its history.
    pub fn follow_plugins(&self, profiles: &Profiles) {
        let mut versions = BTreeMap::new();
        for (plugin, is_shadow) in profiles.plugins() {
            let version = Version {
                digest: plugin.module().digest(),
                mode: if is_shadow { "shadow" } else { "enforce" },
                source: plugin.source(),
            };
            versions.insert(&**plugin.name(), version);
        }
        let is_current = |state: &PluginState| {
            versions
                .get(&*state.name)
                .is_some_and(|version| version.is_that_of(state))
        };
        let mut table = lock(&self.plugins);
        if table.running.len() == versions.len() && table.running.values().all(is_current) {
            return;
        }
        table.running.retain(|_, state| is_current(state));
        self.metrics.running.clear();
        for (
            name,
            Version {
                digest,
                mode,
                source,
            },
        ) in versions
        {
            let key = labels([("digest", digest), ("mode", mode), ("plugin", name)]);
            self.metrics.running.get_or_create(&key).set(1);
            if table.running.contains_key(name) {
                continue;
            }
            self.count_reload(name, "success", table.has_begun);
            if table.has_begun {
                table.cost_of(name).reset();
            }
            let state = PluginState {
                name: name.into(),
                digest: Some(digest.into()),
                source: Some(source.into()),
                mode: Some(mode.into()),
                since: Some(this_second()),
                ..PluginState::default()
            };
            table.running.insert(name.into(), state);
        }
        table.has_begun = true;
    }

    /// The series is made even if the reload does not count, since an alert needs its zero.
    fn count_reload(&self, plugin: &str, result: &str, counts: bool) {
        let key = labels([("plugin", plugin), ("result", result)]);
        self.metrics
            .reloads
            .get_or_create(&key)
            .inc_by(counts.into());
    }

    /// Replaces the errors of the last load.
    pub fn set_load_errors(&self, errors: Vec<LoadError>) {
        let mut table = lock(&self.plugins);
        for error in &errors {
            if let Some(plugin) = &error.plugin {
                self.count_reload(plugin, "error", !table.load_errors.contains(error));
            }
        }
        self.metrics.load_errors.set(errors.len() as i64);
        table.load_errors = errors;
    }

    /// Shows that a module is being compiled, until `end_compiling`.
    pub fn start_compiling(&self, plugin: &str, digest: &str, source: &str) {
        let compiling = Compiling {
            digest: digest.into(),
            source: source.into(),
            since: this_second(),
        };
        lock(&self.plugins)
            .compiling
            .insert(plugin.into(), compiling);
    }

    pub fn end_compiling(&self, plugin: &str) {
        lock(&self.plugins).compiling.remove(plugin);
    }

    pub fn count_rollback(&self, plugin: &str) {
        self.metrics
            .rollbacks
            .get_or_create(&labels([("plugin", plugin)]))
            .inc();
    }

    pub fn plugins(&self) -> PluginList {
        let table = lock(&self.plugins);
        let mut plugins = table.running.clone();
        for (name, state) in &mut plugins {
            if let Some(cost) = table.costs.get(name) {
                state.calls = cost.calls.load(Relaxed);
                state.seconds = Duration::from_nanos(cost.nanoseconds.load(Relaxed)).as_secs_f64();
            }
        }
        let mut config_error = None;
        let unloaded = |name: &String| PluginState {
            name: name.clone(),
            ..PluginState::default()
        };
        for (name, compiling) in &table.compiling {
            let state = plugins.entry(name.clone()).or_insert_with_key(unloaded);
            state.compiling = Some(compiling.clone());
        }
        for LoadError { plugin, message } in &table.load_errors {
            let error = match plugin {
                Some(name) => {
                    &mut plugins
                        .entry(name.clone())
                        .or_insert_with_key(unloaded)
                        .last_load_error
                }
                None => &mut config_error,
            };
            error.get_or_insert_with(|| message.clone());
        }
        PluginList {
            plugins: plugins.into_values().collect(),
            config_error,
        }
    }

    /// Counts what a shadow made of a decision, and logs it if it would have decided otherwise.
    pub fn record_finding(&self, finding: &Finding) {
        lock(&self.plugins).note_finding(finding);
        let Finding {
            plugin,
            pod,
            enforced,
            opinion,
        } = finding;
        let result = match opinion {
            Opinion::Agrees => "same",
            Opinion::Differs { node: None, .. } => "unschedulable",
            Opinion::Differs { .. } if enforced.is_none() => "scheduled",
            Opinion::Differs { .. } => "moved",
            Opinion::Fails(_) => "error",
            Opinion::Skipped => "skipped",
        };
        self.metrics
            .shadow
            .get_or_create(&labels([("plugin", plugin), ("result", result)]))
            .inc();
        let Opinion::Differs { node, reason } = opinion else {
            return;
        };
        if lock(&self.plugins).may_log_finding() {
            let enforced = enforced.as_deref().unwrap_or("<none>");
            let shadow = node.as_deref().unwrap_or("<none>");
            let plugin = &**plugin;
            tracing::info!(plugin, %pod, enforced, shadow, reason, "a shadow plugin would have changed the decision");
        }
    }
}

fn this_second() -> Timestamp {
    let now = Timestamp::now();
    Timestamp::from_second(now.as_second()).unwrap_or(now)
}
