//! Builds a policy from a configuration and a set of modules, or says what is to blame.

use std::collections::HashMap;
use std::time::Duration;

use berth_cluster::Kind;
use berth_config::{
    self as config, Config, Entry, Named, PluginConfig, Point, Role, nearest, with_suggestion,
};
use berth_pipeline::{Backoff, CandidateSearch, OnFailure, PluginSpec, Policy, Profile, Sampling};
use berth_plugin::{LoadError, Module, Plugin, Settings};
use serde_json::Value;

use crate::catalog::{self, Compiler, Files};
use crate::layout::{Layout, has_point, successors, unknown};
use crate::{defaults, shadows};

const POINTS: [Point; 3] = [Point::Filter, Point::Score, Point::Reserve];

pub struct Assembled {
    pub policy: Policy,
    pub warnings: Vec<config::Error>,
}

pub struct Fault {
    /// The plugin whose module may be to blame. Otherwise it is the configuration.
    pub plugin: Option<String>,
    pub error: anyhow::Error,
}

impl From<config::Error> for Fault {
    fn from(error: config::Error) -> Self {
        Self {
            plugin: None,
            error: error.into(),
        }
    }
}

impl Fault {
    fn of<E: Into<anyhow::Error>>(plugin: &str) -> impl FnOnce(E) -> Self {
        |error| Self {
            plugin: Some(plugin.to_owned()),
            error: error.into(),
        }
    }
}

/// `is_new` is false for a configuration that has been accepted before.
pub fn assemble(
    config: &Config,
    is_new: bool,
    files: &Files,
    compiler: &mut Compiler,
) -> Result<Assembled, Fault> {
    let mut warnings = config.warnings.clone();
    let profiles = config
        .profiles
        .iter()
        .map(|it| profile(it, &config.role, is_new, files, compiler, &mut warnings));
    let profiles = profiles.collect::<Result<_, _>>()?;
    let backoff = Backoff {
        initial: config.initial_backoff,
        max: config.max_backoff,
    };
    Ok(Assembled {
        policy: Policy { profiles, backoff },
        warnings,
    })
}

fn profile(
    written: &config::Profile,
    role: &Role,
    is_new: bool,
    files: &Files,
    compiler: &mut Compiler,
    warnings: &mut Vec<config::Error>,
) -> Result<Profile, Fault> {
    let layout = Layout::new(written, files)?;
    let mut names = layout.names();
    compiler.prepare(&names, files);
    let modules = names.iter().map(|name| {
        Ok((
            *name,
            compiler.module(name, files).map_err(Fault::of(name))?,
        ))
    });
    let modules: HashMap<_, _> = modules.collect::<Result<_, Fault>>()?;
    let mut lists = POINTS.map(|point| layout.at(point, |name| has_point(&modules[name], point)));
    let [filter, score, _] = &lists;
    let runs_in =
        |plugins: &[(&str, i32)], name: &str| plugins.iter().any(|(known, _)| *known == name);

    let checkers = written
        .enabled
        .iter()
        .filter(|entry| entry.point == Some(Point::CheckConflicts));
    let checkers: Vec<_> = checkers.map(|entry| &*entry.plugin.name).collect();
    let runs =
        |name: &str| lists.iter().any(|list| runs_in(list, name)) || checkers.contains(&name);

    for Entry {
        plugin: Named { name, place },
        point,
        ..
    } in &written.enabled
    {
        let complaint = match *point {
            Some(point) if !has_point(&modules[&**name], point) => {
                return Err(Fault::of(name)(
                    place.error(format!("{name} does not export {}", point.key())),
                ));
            }
            Some(Point::PreFilter) if !runs_in(filter, name) => {
                format!("list {name} under filter too")
            }
            Some(Point::PreScore) if !runs_in(score, name) => {
                format!("list {name} under score too")
            }
            _ => continue,
        };
        // In Vela, a plugin's score and its conflict check depend on its preFilter.
        match role {
            Role::SingleCluster => return Err(Fault::of(name)(place.error(complaint))),
            _ if runs(name) => {}
            _ => warnings.push(place.error(format!("it has no effect unless you {complaint}"))),
        }
    }
    names.retain(|name| runs(name) || successors(written).any(|it| it.name == *name));
    // Otherwise settings whose module was just removed could pass for a mistyped name.
    if is_new {
        check_configured_names(written, &names, files, warnings)?;
    }
    for Entry {
        plugin: Named { name, place },
        point,
        ..
    } in &written.disabled
    {
        let (running, main) = match point {
            Some(Point::PreFilter) => (filter, "filter"),
            Some(Point::PreScore) => (score, "score"),
            _ => continue,
        };
        if running
            .iter()
            .any(|(known, _)| name == known || name == "*")
        {
            warnings.push(place.error(format!(
                "it has no effect on a plugin that stays enabled under {main}"
            )));
        }
    }

    let member = |name: &&str| {
        start(
            name,
            modules[name].clone(),
            shadows::settings_of(name, written).as_ref(),
            files,
        )
    };
    let plugins: Vec<_> = names.iter().map(member).collect::<Result<_, _>>()?;
    if matches!(role, Role::MultiCluster(_)) {
        plugins
            .iter()
            .try_for_each(|member| check_fit_for_samples(&member.plugin, written, files))?;
    }
    let slot = |name: &str| names.iter().position(|known| *known == name);
    let shadows = shadows::separate(
        written,
        &mut lists,
        |name, at| has_point(&modules[name], POINTS[at]),
        slot,
    )?;
    let ([filter, score, reserve], slot) = (lists, |name| slot(name).unwrap_or_default());
    Ok(Profile {
        scheduler_name: written.scheduler_name.as_str().into(),
        plugins,
        shadows,
        filter: filter.iter().map(|(name, _)| slot(name)).collect(),
        score: score
            .iter()
            .map(|(name, weight)| (slot(name), *weight))
            .collect(),
        check_conflicts: checkers.into_iter().map(slot).collect(),
        reserve: reserve.iter().map(|(name, _)| slot(name)).collect(),
        commit_candidates: written.commit_candidates,
        sampling: match written.sampling {
            config::Sampling::All => Sampling::All,
            config::Sampling::BasisPoints(points) => Sampling::BasisPoints(points),
            config::Sampling::Percent(percent) => Sampling::Percent(percent),
        },
        preemption: written.preemption.map(|(percent, nodes)| CandidateSearch {
            percent: percent as usize,
            nodes: nodes as usize,
        }),
    })
}

fn check_fit_for_samples(
    plugin: &Plugin,
    written: &config::Profile,
    files: &Files,
) -> Result<(), Fault> {
    let (name, Some(fact)) = (&**plugin.name(), plugin.declared().beyond_samples()) else {
        return Ok(());
    };
    let cause = format!("{name} reads {fact}, which samples lack; enable it on the agents instead");
    Err(Fault::of::<anyhow::Error>(name)(
        match written.enabled.iter().find(|it| it.plugin.name == name) {
            Some(entry) => entry.plugin.place.error(cause).into(),
            None => anyhow::anyhow!("{}: {cause}", catalog::describe(name, files)),
        },
    ))
}

/// Settings for a plugin that does not run are harmless, unless they were meant for one that does.
fn check_configured_names(
    written: &config::Profile,
    running: &[&str],
    files: &Files,
    warnings: &mut Vec<config::Error>,
) -> Result<(), config::Error> {
    let is_configured = |name: &str| written.plugins.iter().any(|it| it.plugin.name == name);
    let unconfigured: Vec<_> = running
        .iter()
        .copied()
        .filter(|name| !is_configured(name))
        .collect();
    for PluginConfig { plugin, .. } in written
        .plugins
        .iter()
        .filter(|it| !running.contains(&&*it.plugin.name))
    {
        let exists = catalog::names(files).contains(&&*plugin.name);
        if !exists && nearest(&plugin.name, unconfigured.iter().copied()).is_some() {
            return Err(unknown(plugin, &unconfigured));
        }
        warnings.push(plugin.place.error(format!(
            "{} is not enabled, so this has no effect",
            plugin.name
        )));
    }
    Ok(())
}

fn start(
    name: &str,
    module: Module,
    written: Option<&PluginConfig>,
    files: &Files,
) -> Result<PluginSpec, Fault> {
    // The next version of a stock plugin needs that plugin's grants.
    let replaced = written
        .and_then(|it| it.replaces.as_ref())
        .filter(|_| catalog::stock(name).is_none());
    let role = replaced.map_or(name, |replaced| &replaced.name);
    let mut settings = Settings {
        source: catalog::source(name, files).into(),
        ..defaults::settings(role)
    };
    if let Some(written) = written {
        apply(written, &mut settings)?;
    }
    let plugin =
        Plugin::new(name.into(), module, settings).map_err(|error| match (error, written) {
            (
                LoadError::Config(cause),
                Some(PluginConfig {
                    config,
                    config_place,
                    ..
                }),
            ) => {
                let (cause, word) = with_suggestion(&cause);
                let word = word.unwrap_or_default();
                let key = config
                    .as_ref()
                    .and_then(|config| key_holding(config, word))
                    .unwrap_or(word);
                config_place
                    .near(key)
                    .error(format!("{name} refuses it: {cause}"))
                    .into()
            }
            (LoadError::Config(cause), None) => {
                anyhow::anyhow!(
                    "{}: it needs a config in pluginsConfig: {}",
                    catalog::describe(name, files),
                    with_suggestion(&cause).0
                )
            }
            (error, _) => anyhow::Error::new(error).context(catalog::describe(name, files)),
        });
    let on_failure = written.and_then(|it| it.on_failure).map(|it| match it {
        config::OnFailure::Reject => OnFailure::Reject,
        config::OnFailure::Skip => OnFailure::Skip,
    });
    let is_standard =
        defaults::PROFILE.iter().any(|(known, _)| *known == name) && catalog::is_stock(name, files);
    Ok(PluginSpec {
        plugin: plugin.map_err(Fault::of::<anyhow::Error>(name))?,
        on_failure,
        is_standard,
    })
}

fn key_holding<'a>(value: &'a Value, text: &str) -> Option<&'a str> {
    let in_member = |(key, value): (&'a String, &'a Value)| {
        if value == text {
            Some(&**key)
        } else {
            key_holding(value, text)
        }
    };
    match value {
        Value::Array(items) => items.iter().find_map(|item| key_holding(item, text)),
        _ => value.as_object()?.iter().find_map(in_member),
    }
}

fn apply(written: &PluginConfig, settings: &mut Settings) -> Result<(), config::Error> {
    settings.config = written.config.as_ref().map(ToString::to_string);
    if written.limits.timeout_ms > 0 {
        settings.limits.timeout = Duration::from_millis(written.limits.timeout_ms.into());
    }
    if written.limits.memory_mib > 0 {
        settings.limits.memory_bytes = (written.limits.memory_mib as usize) << 20;
    }
    for (granted, kinds) in [
        (&written.access.read, &mut settings.access.read),
        (&written.access.write, &mut settings.access.write),
    ] {
        for Named { name, place } in granted {
            let complaint = || {
                place.error(format!(
                    "`{name}` is not a kind; write it like v1/ConfigMap or apps/v1/ReplicaSet"
                ))
            };
            kinds.push(Kind::parse(name).ok_or_else(complaint)?);
        }
    }
    Ok(())
}
