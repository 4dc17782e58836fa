//! Builds a policy from a configuration and a set of modules, or says what is to blame.

use std::collections::HashMap;

use berth_cluster::KubernetesVersion;
use berth_config::{
    self as config, Config, DYNAMIC_RESOURCES, Point, PreemptionArgs, ProfileConfig, Role,
};
use berth_pipeline::{Backoff, CandidateSearch, GangSettings, Policy, Profile, Sampling};
use berth_plugin::ExtensionPoint;

use crate::catalog::{self, Files};
use crate::compiler::Compiler;
use crate::data;
use crate::fault::Fault;
use crate::layout::{Layout, successors};
use crate::lint::{Lint, check_one_sort};
use crate::shadows;
use crate::start::start;

/// A policy, with warnings about what its configuration says to no effect.
pub struct Assembled {
    pub policy: Policy,
    pub warnings: Vec<config::Error>,
}

/// `is_new` is false for a configuration that has been accepted before.
pub fn assemble(
    config: &Config,
    is_new: bool,
    files: &Files,
    compiler: &mut Compiler,
) -> Result<Assembled, Fault> {
    let mut warnings = config.warnings.clone();
    let mut profiles = Vec::new();
    for written in &config.profiles {
        // What another profile has made its own must not be autoloaded here.
        let mut files = files.clone();
        for other in config
            .profiles
            .iter()
            .filter(|it| it.scheduler_name != written.scheduler_name)
        {
            files.retain(|name, _| !other.is_renamed(name));
        }
        profiles.push(profile(
            written,
            config,
            is_new,
            &files,
            compiler,
            &mut warnings,
        )?);
    }
    let backoff = Backoff {
        initial: config.initial_backoff,
        max: config.max_backoff,
    };
    check_one_sort(config, &profiles)?;
    let policy = Policy {
        profiles,
        backoff,
        data_sources: data::sources(config)?,
        kubernetes: config.kubernetes,
        gangs: (config.gangs.enabled && config.role == Role::SingleCluster).then(|| GangSettings {
            hold_room_after: config.gangs.hold_room_after(),
        }),
    };
    if let Some(version) = config
        .kubernetes
        .filter(|it| is_new && *it > KubernetesVersion::NEWEST)
    {
        let newest = KubernetesVersion::NEWEST;
        tracing::warn!(
            "the newest rules that Berth has are those of Kubernetes {newest}, and not of {version}"
        );
    }
    data::check_readers(config, &policy, &mut warnings)?;
    Ok(Assembled { policy, warnings })
}

fn profile(
    written: &ProfileConfig,
    config: &Config,
    is_new: bool,
    files: &Files,
    compiler: &mut Compiler,
    warnings: &mut Vec<config::Error>,
) -> Result<Profile, Fault> {
    let role = &config.role;
    let layout = Layout::new(written, config.kubernetes.unwrap_or_default(), files)?;
    let mut names = layout.names();
    compiler.prepare(&names, files);
    let mut modules = HashMap::new();
    for name in &names {
        let module = compiler.module(name, files);
        modules.insert(
            *name,
            module.map_err(|error| Fault::of_plugin(name, error))?,
        );
    }
    let mut lists = layout.lists(&modules);
    for name in names
        .iter()
        .filter(|name| config::module_name(name) == DYNAMIC_RESOURCES)
    {
        if *role != Role::SingleCluster && catalog::is_stock(name, files) {
            // Across clusters, pods with claims are refused when they are submitted.
            lists.remove(name);
        } else if modules[name].exports(ExtensionPoint::Reserve) {
            // A pod that passed its Filter would otherwise be bound without its devices.
            lists.add_beside_filter(ExtensionPoint::Reserve, name);
            if catalog::is_stock(name, files) {
                // Nothing else frees an allocation that holds its pod to the wrong node.
                lists.add_beside_filter(ExtensionPoint::PostFilter, name);
            }
        }
    }
    names.retain(|name| lists.runs(name) || successors(written).any(|it| it.name == *name));

    let mut lint = Lint {
        written,
        lists: &lists,
        files,
        warnings,
    };
    lint.check_enabled(role, &modules)?;
    // Otherwise settings whose module was just removed could pass for a mistyped name.
    if is_new {
        lint.check_configured(&names)?;
    }
    lint.check_disabled();
    let enforced = shadows::enforced(written, &lists);
    if *role == Role::SingleCluster {
        lint.check_resources(&enforced);
    }
    // In kube-scheduler, a plugin that chooses victims is enabled in the place of DefaultPreemption.
    let enables_chooser = written.enabled.iter().any(|entry| {
        let name = &*entry.plugin.name;
        matches!(entry.point, None | Some(Point::PostFilter))
            && enforced.has(ExtensionPoint::PostFilter, name)
            && modules[name].exports(ExtensionPoint::Victims)
    });
    let preemption = written
        .preemption
        .or(enables_chooser.then(PreemptionArgs::default));
    lint.check_idle_points(role, preemption.is_some(), &modules)?;

    let mut plugins = Vec::new();
    for name in &names {
        let settings = shadows::settings_of(name, written);
        plugins.push(start(
            name,
            modules[name].clone(),
            settings.as_ref(),
            files,
        )?);
    }
    if matches!(role, Role::MultiCluster(_)) {
        for spec in &plugins {
            lint.check_fit_for_samples(&spec.plugin)?;
        }
    }

    Ok(Profile {
        scheduler_name: written.scheduler_name.as_str().into(),
        plugins,
        lists: enforced.by_id(&names),
        shadows: shadows::shadows(written, &lists, &modules, &names)?,
        check_conflicts: lists.check_conflicts_by_id(&names),
        commit_candidates: written.commit_candidates,
        sampling: match written.sampling {
            config::Sampling::All => Sampling::All,
            config::Sampling::BasisPoints(points) => Sampling::BasisPoints(points),
            config::Sampling::Percent(percent) => Sampling::Percent(percent),
        },
        preemption: preemption.map(|args| CandidateSearch {
            percent: args.min_candidate_nodes_percentage as usize,
            nodes: args.min_candidate_nodes_absolute as usize,
        }),
    })
}
