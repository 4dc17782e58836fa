//! Which plugins a profile runs, at which extension points and in which order.

use std::collections::HashMap;
use std::ops::{Index, IndexMut};

use berth_cluster::{Feature, KubernetesVersion};
use berth_config::{DEFAULT_PROFILE, Entry, Error, Named, Point, ProfileConfig, nearest};
use berth_pipeline::{Enabled, PluginId, PluginLists};
use berth_plugin::{ExtensionPoint, Module};

use crate::catalog::{self, Files};

use crate::fault::Fault;

/// The names of plugins, with their weights.
pub type List<'a> = Vec<(&'a str, i32)>;

/// A profile's list for each extension point, with the plugins still known by name.
#[derive(Clone, Default)]
pub struct Lists<'a> {
    by_point: [List<'a>; ExtensionPoint::ALL.len()],
    check_conflicts: List<'a>,
}

/// Merges what a profile lists with what it inherits, as kube-scheduler merges `multiPoint`.
pub struct Layout<'a> {
    profile: &'a ProfileConfig,
    /// The plugins that run wherever they can.
    inherited: List<'a>,
}

/// The list of plugins that a key of the configuration refers to.
pub fn list_of(key: Point) -> ExtensionPoint {
    match key {
        Point::PreFilter | Point::Filter | Point::CheckConflicts => ExtensionPoint::Filter,
        Point::PreScore | Point::Score => ExtensionPoint::Score,
        Point::Reserve => ExtensionPoint::Reserve,
        Point::QueueSort => ExtensionPoint::QueueSort,
        Point::PreEnqueue => ExtensionPoint::PreEnqueue,
        Point::PostFilter => ExtensionPoint::PostFilter,
        Point::PostBind => ExtensionPoint::PostBind,
    }
}

impl<'a> Layout<'a> {
    pub fn new(
        profile: &'a ProfileConfig,
        version: KubernetesVersion,
        files: &'a Files,
    ) -> Result<Self, Fault> {
        check_names(profile, files)?;
        let mut offered = List::new();
        if profile.extends_default {
            offered.extend_from_slice(DEFAULT_PROFILE);
            if version.has(Feature::NodeNameFirst) {
                offered.sort_by_key(|(name, _)| *name != "NodeName");
            }
        }
        if profile.autoload {
            offered.extend(files.keys().map(|name| (&**name, 1)));
        }
        let is_multi_point = |entry: &&Entry| entry.point.is_none();
        let mut inherited = List::new();
        for (name, weight) in offered {
            let name = profile.own_name(name);
            let is_disabled = names(profile.disabled.iter().filter(is_multi_point), name);
            if !is_disabled && !has(&inherited, name) {
                inherited.push((name, weight));
            }
        }
        for (name, weight) in weighted(profile.enabled.iter().filter(is_multi_point)) {
            match inherited.iter_mut().find(|(known, _)| *known == name) {
                Some((_, known_weight)) => *known_weight = weight,
                None => inherited.push((name, weight)),
            }
        }
        Ok(Self { profile, inherited })
    }

    /// Every plugin that may run. Whether it does depends on what its module exports.
    pub fn names(&self) -> Vec<&'a str> {
        let inherited = self.inherited.iter().map(|(name, _)| *name);
        let listed = self.profile.enabled.iter().map(|entry| &*entry.plugin.name);
        let successors = successors(self.profile).map(|plugin| &*plugin.name);
        let mut names = Vec::new();
        for name in inherited.chain(listed).chain(successors) {
            if !names.contains(&name) {
                names.push(name);
            }
        }
        names
    }

    /// `modules` must have each of the [`names`](Self::names).
    pub fn lists(&self, modules: &HashMap<&str, Module>) -> Lists<'a> {
        let mut lists = Lists::default();
        for point in ExtensionPoint::with_lists() {
            lists[point] = self.list(point, modules);
        }
        let enabled = self.profile.enabled.iter();
        lists.check_conflicts =
            weighted(enabled.filter(|it| it.point == Some(Point::CheckConflicts)));
        lists
    }

    /// One point's plugins in kube-scheduler's order: those both listed and inherited, then those
    /// only inherited, then those only listed.
    fn list(&self, point: ExtensionPoint, modules: &HashMap<&str, Module>) -> List<'a> {
        let is_for_point = |entry: &&Entry| {
            entry
                .point
                .is_some_and(|key| key.has_own_list() && list_of(key) == point)
        };
        let listed = weighted(self.profile.enabled.iter().filter(is_for_point));
        let mut inherited = self.inherited.clone();
        inherited.retain(|(name, _)| {
            let is_disabled = names(self.profile.disabled.iter().filter(is_for_point), name);
            !is_disabled && modules[name].can_join(point)
        });
        let (mut list, only_listed): (List, List) =
            listed.iter().partition(|(name, _)| has(&inherited, name));
        list.extend(inherited.iter().filter(|(name, _)| !has(&listed, name)));
        list.extend(only_listed);
        list
    }
}

impl<'a> Lists<'a> {
    /// Takes a plugin out of every list.
    pub fn remove(&mut self, name: &str) {
        for list in self.by_point.iter_mut().chain([&mut self.check_conflicts]) {
            list.retain(|(known, _)| *known != name);
        }
    }

    /// Adds a plugin to a point's list, if it is at Filter.
    pub fn add_beside_filter(&mut self, point: ExtensionPoint, name: &'a str) {
        if self.has(ExtensionPoint::Filter, name) && !self.has(point, name) {
            self[point].push((name, 1));
        }
    }

    pub fn has(&self, point: ExtensionPoint, name: &str) -> bool {
        has(&self[point], name)
    }

    /// Whether the plugin is in the list of any extension point.
    pub fn has_anywhere(&self, name: &str) -> bool {
        self.by_point.iter().any(|list| has(list, name))
    }

    /// Whether the plugin has anything to do, if only at an agent's commits.
    pub fn runs(&self, name: &str) -> bool {
        self.has_anywhere(name) || has(&self.check_conflicts, name)
    }

    /// The lists as the engine takes them. A plugin's id is its position in `names`.
    pub fn by_id(&self, names: &[&str]) -> PluginLists {
        let mut lists = PluginLists::default();
        for point in ExtensionPoint::with_lists() {
            for (name, weight) in &self[point] {
                let enabled = id_of(name, names).map(|plugin| Enabled {
                    plugin,
                    weight: *weight,
                });
                lists[point].extend(enabled);
            }
        }
        lists
    }

    pub fn check_conflicts_by_id(&self, names: &[&str]) -> Vec<PluginId> {
        self.check_conflicts
            .iter()
            .filter_map(|(name, _)| id_of(name, names))
            .collect()
    }
}

impl<'a> Index<ExtensionPoint> for Lists<'a> {
    type Output = List<'a>;

    fn index(&self, point: ExtensionPoint) -> &List<'a> {
        &self.by_point[point as usize]
    }
}

impl<'a> IndexMut<ExtensionPoint> for Lists<'a> {
    fn index_mut(&mut self, point: ExtensionPoint) -> &mut List<'a> {
        &mut self.by_point[point as usize]
    }
}

pub fn id_of(name: &str, names: &[&str]) -> Option<PluginId> {
    names.iter().position(|known| *known == name)
}

/// The shadows that would replace a plugin. They run where it does, and need no listing.
pub fn successors(profile: &ProfileConfig) -> impl Iterator<Item = &Named> {
    let replacing = profile.plugins.iter().filter(|it| it.replaces.is_some());
    replacing.map(|it| &it.plugin)
}

/// The error for a name that is none of the `known` ones.
pub fn unknown(Named { name, place }: &Named, known: &[&str]) -> Error {
    let advice = match nearest(name, known.iter().copied()) {
        Some(nearest) => format!("did you mean `{nearest}`?"),
        None => format!("it is no stock plugin, and there is no {name}.wasm in --plugin-dir"),
    };
    place.error(format!("unknown plugin `{name}`; {advice}"))
}

/// Every name in the profile must be that of a stock plugin or of a file.
fn check_names(profile: &ProfileConfig, files: &Files) -> Result<(), Fault> {
    let known = catalog::names(files);
    let disabled = profile
        .disabled
        .iter()
        .filter(|it| it.plugin.name != "*" && !profile.may_disable_unknown);
    let listed = profile
        .enabled
        .iter()
        .chain(disabled)
        .map(|entry| &entry.plugin);
    let mut plugins = listed.chain(successors(profile));
    let Some(plugin) = plugins.find(|it| !catalog::has(&it.name, files)) else {
        return Ok(());
    };
    // A missing shadow is left out, and does not hold back the rest of the configuration.
    let is_shadow = profile
        .plugins
        .iter()
        .any(|it| it.is_shadow && it.plugin.name == plugin.name);
    Err(Fault {
        plugin: is_shadow.then(|| plugin.name.clone()),
        error: unknown(plugin, &known).into(),
    })
}

fn has(list: &List, name: &str) -> bool {
    list.iter().any(|(known, _)| *known == name)
}

/// Whether any of the entries names the plugin, or is `*`.
fn names<'a>(mut entries: impl Iterator<Item = &'a Entry>, name: &str) -> bool {
    entries.any(|entry| entry.plugin.name == name || entry.plugin.name == "*")
}

fn weighted<'a>(entries: impl Iterator<Item = &'a Entry>) -> List<'a> {
    entries
        .map(|entry| (&*entry.plugin.name, entry.weight))
        .collect()
}
