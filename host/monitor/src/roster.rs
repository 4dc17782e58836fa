//! The plugins that run, and what has gone wrong with each.

use std::collections::BTreeMap;

use berth_pipeline::{Finding, Opinion, Profiles};
use berth_plugin::Failure;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{Monitor, labels, lock};

const MAX_FINDINGS_A_SECOND: u32 = 100;

/// An item of `GET /plugins`.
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
}

#[derive(Default)]
pub(crate) struct Roster {
    running: BTreeMap<String, PluginState>,
    /// With the plugin that is to blame, if it is not the configuration.
    load_errors: Vec<(Option<String>, String)>,
    has_begun: bool,
    /// A second, and the findings logged in it.
    logged: (i64, u32),
}

impl Roster {
    pub fn note_failure(&mut self, failure: &Failure) {
        if let Some(state) = self.running.get_mut(&*failure.plugin) {
            state.failures += 1;
            state.last_failure = Some(format!("{}: {}", failure.point, failure.cause));
        }
    }
}

impl Monitor {
    pub fn follow_plugins(&self, profiles: &Profiles) {
        let mut roster = lock(&self.roster);
        let mode = |is_shadow| if is_shadow { "shadow" } else { "enforce" };
        let plugins: BTreeMap<&str, _> = profiles
            .plugins()
            .map(|(plugin, is_shadow)| {
                (
                    &**plugin.name(),
                    (plugin.module().digest(), mode(is_shadow), plugin.source()),
                )
            })
            .collect();
        let is_current = |state: &PluginState| {
            plugins
                .get(&*state.name)
                .is_some_and(|(digest, mode, source)| {
                    [&state.digest, &state.mode, &state.source].map(Option::as_deref)
                        == [digest, mode, source].map(|it| Some(*it))
                })
        };
        if roster.running.len() == plugins.len() && roster.running.values().all(is_current) {
            return;
        }
        roster.running.retain(|_, state| is_current(state));
        self.metrics.running.clear();
        let is_reload = std::mem::replace(&mut roster.has_begun, true);
        for (name, (digest, mode, source)) in plugins {
            let key = labels([("digest", digest), ("mode", mode), ("plugin", name)]);
            self.metrics.running.get_or_create(&key).set(1);
            roster.running.entry(name.into()).or_insert_with(|| {
                self.count_reload(name, "success", is_reload);
                let [digest, mode, source] =
                    [digest, mode, source].map(|text| Some(text.to_owned()));
                let since = Timestamp::from_second(Timestamp::now().as_second()).ok();
                PluginState {
                    name: name.into(),
                    digest,
                    source,
                    mode,
                    since,
                    ..PluginState::default()
                }
            });
        }
    }

    fn count_reload(&self, plugin: &str, result: &str, counts: bool) {
        let key = labels([("plugin", plugin), ("result", result)]);
        self.metrics
            .reloads
            .get_or_create(&key)
            .inc_by(counts.into());
    }

    /// Replaces the errors of the last load.
    pub fn set_load_errors(&self, errors: Vec<(Option<String>, String)>) {
        let mut roster = lock(&self.roster);
        for error @ (plugin, _) in &errors {
            plugin.iter().for_each(|plugin| {
                self.count_reload(plugin, "error", !roster.load_errors.contains(error))
            });
        }
        self.metrics.load_errors.set(errors.len() as i64);
        roster.load_errors = errors;
    }

    pub fn count_rollback(&self, plugin: &str) {
        self.metrics
            .rollbacks
            .get_or_create(&labels([("plugin", plugin)]))
            .inc();
    }

    /// The plugins, and what is wrong with the configuration file.
    pub(crate) fn plugins(&self) -> (Vec<PluginState>, Option<String>) {
        let roster = lock(&self.roster);
        let (mut plugins, mut config_error) = (roster.running.clone(), None);
        for (plugin, cause) in &roster.load_errors {
            let unloaded = |name: &String| PluginState {
                name: name.clone(),
                ..PluginState::default()
            };
            let error = match plugin {
                Some(name) => {
                    &mut plugins
                        .entry(name.clone())
                        .or_insert_with_key(unloaded)
                        .last_load_error
                }
                None => &mut config_error,
            };
            error.get_or_insert_with(|| cause.clone());
        }
        (plugins.into_values().collect(), config_error)
    }

    pub fn record_finding(
        &self,
        Finding {
            plugin,
            pod,
            enforced,
            opinion,
        }: &Finding,
    ) {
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
        let (second, logged) = (Timestamp::now().as_second(), &mut lock(&self.roster).logged);
        *logged = (
            second,
            if logged.0 == second {
                logged.1.saturating_add(1)
            } else {
                1
            },
        );
        if logged.1 <= MAX_FINDINGS_A_SECOND {
            let [enforced, shadow] =
                [enforced, node].map(|node| node.as_deref().unwrap_or("<none>"));
            let plugin = &**plugin;
            tracing::info!(plugin, %pod, enforced, shadow, reason, "a shadow plugin would have changed the decision");
        }
    }
}
