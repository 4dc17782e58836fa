//! Finds the entries of a profile that cannot have the effect that their author meant.

use std::collections::HashMap;

use berth_config::{self as config, Config, Entry, Named, Point, ProfileConfig, Role, nearest};
use berth_pipeline::Profile;
use berth_plugin::{ExtensionPoint, Module, Plugin};

use crate::catalog::{self, Files};
use crate::fault::Fault;
use crate::layout::{Lists, list_of, unknown};

/// Checks one profile. What is harmless becomes a warning, and the rest an error.
pub struct Lint<'a> {
    pub written: &'a ProfileConfig,
    pub lists: &'a Lists<'a>,
    pub files: &'a Files,
    pub warnings: &'a mut Vec<config::Error>,
}

impl Lint<'_> {
    /// Each plugin must export the point that it is listed under.
    pub fn check_enabled(
        &mut self,
        role: &Role,
        modules: &HashMap<&str, Module>,
    ) -> Result<(), Fault> {
        for Entry { plugin, point, .. } in &self.written.enabled {
            let Named { name, place } = plugin;
            let Some(point) = *point else { continue };
            if !modules[&**name].can_join(list_of(point)) {
                let error = place.error(format!("{name} does not export {}", point.key()));
                return Err(Fault::of_plugin(name, error));
            }
            if !is_preparation(point) || self.lists.has(list_of(point), name) {
                continue;
            }
            let remedy = format!("list {name} under {} too", list_of(point));
            match role {
                Role::SingleCluster => return Err(Fault::of_plugin(name, place.error(remedy))),
                // In Vela's files, a plugin's score and its conflict check depend on its preFilter.
                _ if self.lists.runs(name) => {}
                _ => self
                    .warnings
                    .push(place.error(format!("it has no effect unless you {remedy}"))),
            }
        }
        Ok(())
    }

    /// Only a plugin that exists can be turned off, and not at PreFilter or PreScore alone.
    pub fn check_disabled(&mut self) {
        for Entry { plugin, point, .. } in &self.written.disabled {
            let name = &*plugin.name;
            if name != "*" && !catalog::has(name, self.files) {
                let advice = match nearest(name, catalog::names(self.files)) {
                    Some(nearest) => format!("; did you mean `{nearest}`?"),
                    None => String::new(),
                };
                let warning =
                    format!("there is no plugin `{name}`, so disabling it has no effect{advice}");
                self.warnings.push(plugin.place.error(warning));
            }
            let Some(list) = point.filter(|point| is_preparation(*point)).map(list_of) else {
                continue;
            };
            let is_meant = |(name, _): &(&str, i32)| plugin.name == *name || plugin.name == "*";
            if self.lists[list].iter().any(is_meant) {
                let warning =
                    format!("it has no effect on a plugin that stays enabled under {list}");
                self.warnings.push(plugin.place.error(warning));
            }
        }
    }

    /// Settings for a plugin that does not run are harmless, unless they were meant for one that does.
    pub fn check_configured(&mut self, running: &[&str]) -> Result<(), config::Error> {
        let configured = || self.written.plugins.iter().map(|it| &it.plugin);
        let mut unconfigured = running.to_vec();
        unconfigured.retain(|name| configured().all(|plugin| plugin.name != *name));
        for plugin in configured().filter(|plugin| !running.contains(&&*plugin.name)) {
            let exists = catalog::has(&plugin.name, self.files);
            if !exists && nearest(&plugin.name, unconfigured.iter().copied()).is_some() {
                return Err(unknown(plugin, &unconfigured));
            }
            let warning = format!("{} is not enabled, so this has no effect", plugin.name);
            self.warnings.push(plugin.place.error(warning));
        }
        Ok(())
    }

    /// Finds the functions that a plugin exports, and that nothing would call.
    pub fn check_idle_points(
        &mut self,
        role: &Role,
        preempts: bool,
        modules: &HashMap<&str, Module>,
    ) -> Result<(), Fault> {
        use ExtensionPoint::{PostBind, PostFilter, PreEnqueue, QueueSort, Victims};
        for list in [QueueSort, PreEnqueue, PostFilter, PostBind] {
            let is_run = match role {
                Role::SingleCluster => true,
                Role::Agent(_) => list == PostBind,
                Role::MultiCluster(_) => false,
            };
            for (name, _) in &self.lists[list] {
                let is_here =
                    |it: &&Entry| it.plugin.name == *name && it.point.map(list_of) == Some(list);
                let entry = self.written.enabled.iter().find(is_here);
                let place = entry.map_or(&self.written.place, |it| &it.plugin.place);
                let is_shadow = self
                    .written
                    .plugins
                    .iter()
                    .any(|it| it.is_shadow && it.plugin.name == *name);
                let cause = if !is_run {
                    format!(
                        "{} does not call {list}, which {name} exports",
                        role.describe()
                    )
                } else if is_shadow {
                    format!("a shadow is not asked at {list}, which {name} exports")
                } else if list == PostFilter && !preempts && modules[name].exports(Victims) {
                    format!(
                        "{name} chooses victims, and preemption is off; list it under postFilter"
                    )
                } else {
                    continue;
                };
                if !is_run && entry.is_some() {
                    return Err(Fault::of_plugin(name, place.error(cause)));
                }
                self.warnings.push(place.error(cause));
            }
        }
        Ok(())
    }

    /// On one cluster, only this plugin keeps a node from being overcommitted.
    pub fn check_resources(&mut self, enforced: &Lists) {
        let mut filters = enforced[ExtensionPoint::Filter].iter();
        if !filters.any(|(name, _)| config::module_name(name) == "NodeResourcesFit") {
            let profile = &self.written.scheduler_name;
            self.warnings.push(self.written.place.error(format!(
                "nothing checks resources in the profile {profile}, so nodes may be overcommitted; \
                 list NodeResourcesFit under filter, or extend the default profile"
            )));
        }
    }

    /// A multi-cluster scheduler's plugin sees only samples, which have no pods and no objects.
    pub fn check_fit_for_samples(&self, plugin: &Plugin) -> Result<(), Fault> {
        let Some(fact) = plugin.declared().beyond_samples() else {
            return Ok(());
        };
        let name = &**plugin.name();
        let cause =
            format!("{name} reads {fact}, which samples lack; enable it on the agents instead");
        let error = match self
            .written
            .enabled
            .iter()
            .find(|it| it.plugin.name == name)
        {
            Some(entry) => entry.plugin.place.error(cause).into(),
            None => anyhow::anyhow!("{}: {cause}", catalog::describe(name, self.files)),
        };
        Err(Fault::of_plugin(name, error))
    }
}

fn is_preparation(point: Point) -> bool {
    matches!(point, Point::PreFilter | Point::PreScore)
}

/// All profiles share one queue, so only one plugin can sort it.
pub fn check_one_sort(config: &Config, profiles: &[Profile]) -> Result<(), Fault> {
    let mut first = None;
    for (written, profile) in config.profiles.iter().zip(profiles) {
        for plugin in profile.lists.at(ExtensionPoint::QueueSort) {
            let name = profile.plugins[plugin].plugin.name();
            let first = *first.get_or_insert(name);
            if first != name {
                let cause = format!(
                    "both {first} and {name} would sort the queue, which all profiles share; name one of them as the sort"
                );
                return Err(Fault::of_plugin(name, written.place.error(cause)));
            }
        }
    }
    Ok(())
}
