//! Keeps apart the plugins of different profiles that have one name.
//!
//! Modules, their versions and their metrics go by name. So where one profile has a source, a pin
//! or a shadow of its own, and another may run a plugin of that name, the first is renamed
//! to `NAME@PROFILE`.

use crate::{Config, DEFAULT_PROFILE, PluginConfig, ProfileConfig, module_name};

impl Config {
    /// The plugins that an `earlier` configuration knew by another name, each with that and its new one.
    pub fn renamed_since<'a>(&'a self, earlier: &'a Self) -> Vec<(&'a str, &'a str)> {
        let mut renamed = Vec::new();
        for profile in &self.profiles {
            let same = earlier
                .profiles
                .iter()
                .filter(|it| it.scheduler_name == profile.scheduler_name);
            for old in same.flat_map(|it| &it.plugins) {
                let new = profile.own_name(module_name(&old.plugin.name));
                if new != old.plugin.name && profile.plugins.iter().any(|it| it.plugin.name == new)
                {
                    renamed.push((&*old.plugin.name, new));
                }
            }
        }
        renamed
    }

    pub(crate) fn separate_profiles(&mut self) {
        let mut renamed = Vec::new();
        for (position, profile) in self.profiles.iter().enumerate() {
            for settings in profile.plugins.iter().filter(|it| it.has_own_version()) {
                let is_other =
                    |other: &&ProfileConfig| other.scheduler_name != profile.scheduler_name;
                if self
                    .profiles
                    .iter()
                    .filter(is_other)
                    .any(|other| other.may_run(&settings.plugin.name))
                {
                    renamed.push((position, settings.plugin.name.clone()));
                }
            }
        }
        for (position, name) in renamed {
            self.profiles[position].rename(&name);
        }
    }
}

impl PluginConfig {
    fn has_own_version(&self) -> bool {
        self.source.is_some() || self.pin.is_some() || self.is_shadow
    }
}

impl ProfileConfig {
    /// What this profile calls the plugin that others know by this name.
    pub fn own_name<'a>(&'a self, name: &'a str) -> &'a str {
        let mut configured = self.plugins.iter().map(|it| &*it.plugin.name);
        configured
            .find(|own| self.is_renamed(own) && module_name(own) == name)
            .unwrap_or(name)
    }

    /// Whether this is the name of a plugin that belongs to this profile alone.
    pub fn is_renamed(&self, plugin: &str) -> bool {
        plugin
            .split_once('@')
            .is_some_and(|(_, profile)| profile == self.scheduler_name)
    }

    fn may_run(&self, name: &str) -> bool {
        let is_inherited = self.autoload
            || (self.extends_default && DEFAULT_PROFILE.iter().any(|(known, _)| *known == name));
        is_inherited
            || self.enabled.iter().any(|it| it.plugin.name == name)
            || self.plugins.iter().any(|it| it.plugin.name == name)
    }

    fn rename(&mut self, name: &str) {
        let own = format!("{name}@{}", self.scheduler_name);
        let listed = self.enabled.iter_mut().chain(&mut self.disabled);
        let mut mentions: Vec<_> = listed.map(|entry| &mut entry.plugin).collect();
        for settings in &mut self.plugins {
            mentions.push(&mut settings.plugin);
            mentions.extend(&mut settings.replaces);
        }
        for mention in mentions.into_iter().filter(|it| it.name == name) {
            mention.name.clone_from(&own);
        }
    }
}
