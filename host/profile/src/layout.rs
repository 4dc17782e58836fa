//! Which plugins a profile runs, at which points and in which order.

use berth_config::{Entry, Error, Named, Point, Profile, nearest};
use berth_plugin::{ExtensionPoint, Module};

use crate::assemble::Fault;
use crate::catalog::{self, Files};
use crate::defaults;

pub struct Layout<'a> {
    profile: &'a Profile,
    /// The plugins that run wherever they can, with their weights.
    inherited: Vec<(&'a str, i32)>,
}

impl<'a> Layout<'a> {
    pub fn new(profile: &'a Profile, files: &'a Files) -> Result<Self, Fault> {
        let known = catalog::names(files);
        let disabled = profile
            .disabled
            .iter()
            .filter(|entry| entry.plugin.name != "*");
        let listed = profile
            .enabled
            .iter()
            .chain(disabled)
            .map(|Entry { plugin, .. }| plugin);
        if let Some(plugin) = listed
            .chain(successors(profile))
            .find(|it| !known.contains(&&*it.name))
        {
            let is_shadow = profile
                .plugins
                .iter()
                .any(|it| it.is_shadow && it.plugin.name == plugin.name);
            return Err(Fault {
                plugin: is_shadow.then(|| plugin.name.clone()),
                error: unknown(plugin, &known).into(),
            });
        }

        let mut layout = Self {
            profile,
            inherited: Vec::new(),
        };
        let defaults = defaults::PROFILE
            .into_iter()
            .filter(|_| profile.extends_default);
        let autoloaded = files
            .keys()
            .filter(|_| profile.autoload)
            .map(|name| (&**name, 1));
        for (name, weight) in defaults.chain(autoloaded) {
            if !layout.is_disabled(name, None) && !layout.inherits(name) {
                layout.inherited.push((name, weight));
            }
        }
        for (name, weight) in layout.listed(None).collect::<Vec<_>>() {
            match layout
                .inherited
                .iter_mut()
                .find(|(known, _)| *known == name)
            {
                Some(known) => known.1 = weight,
                None => layout.inherited.push((name, weight)),
            }
        }
        Ok(layout)
    }

    /// Every plugin that may run. Whether it does depends on what its module exports.
    pub fn names(&self) -> Vec<&'a str> {
        let listed = self.profile.enabled.iter().map(|entry| &*entry.plugin.name);
        let mut names = Vec::new();
        for name in self
            .inherited
            .iter()
            .map(|(name, _)| *name)
            .chain(listed)
            .chain(successors(self.profile).map(|it| &*it.name))
        {
            if !names.contains(&name) {
                names.push(name);
            }
        }
        names
    }

    /// The plugins of one point with their weights, in kube-scheduler's order: those both listed
    /// and inherited, then those only inherited, then those only listed.
    pub fn at(&self, point: Point, has_point: impl Fn(&str) -> bool) -> Vec<(&'a str, i32)> {
        let runs_here = |name: &str| {
            self.inherits(name) && !self.is_disabled(name, Some(point)) && has_point(name)
        };
        let (mut plugins, added): (Vec<_>, Vec<_>) = self
            .listed(Some(point))
            .partition(|(name, _)| runs_here(name));
        let is_listed = |name: &str| self.listed(Some(point)).any(|(listed, _)| listed == name);
        plugins.extend(
            self.inherited
                .iter()
                .filter(|(name, _)| runs_here(name) && !is_listed(name)),
        );
        plugins.extend(added);
        plugins
    }

    fn listed(&self, point: Option<Point>) -> impl Iterator<Item = (&'a str, i32)> + use<'a> {
        let entries = self
            .profile
            .enabled
            .iter()
            .filter(move |entry| entry.point == point);
        entries.map(|entry| (&*entry.plugin.name, entry.weight))
    }

    fn inherits(&self, name: &str) -> bool {
        self.inherited.iter().any(|(known, _)| *known == name)
    }

    fn is_disabled(&self, name: &str, point: Option<Point>) -> bool {
        self.profile
            .disabled
            .iter()
            .any(|entry| entry.point == point && [name, "*"].contains(&&*entry.plugin.name))
    }
}

/// The shadows that would replace a plugin. They run where it does, and need no listing.
pub fn successors(profile: &Profile) -> impl Iterator<Item = &Named> {
    profile
        .plugins
        .iter()
        .filter(|it| it.replaces.is_some())
        .map(|it| &it.plugin)
}

pub fn has_point(module: &Module, point: Point) -> bool {
    match point {
        Point::PreFilter | Point::Filter | Point::CheckConflicts => {
            module.exports(ExtensionPoint::Filter) || module.exports(ExtensionPoint::PreFilter)
        }
        Point::PreScore | Point::Score => module.exports(ExtensionPoint::Score),
        Point::Reserve => module.exports(ExtensionPoint::Reserve),
    }
}

pub fn unknown(Named { name, place }: &Named, known: &[&str]) -> Error {
    place.error(match nearest(name, known.iter().copied()) {
        Some(nearest) => format!("unknown plugin `{name}`; did you mean `{nearest}`?"),
        None => format!(
            "unknown plugin `{name}`; it is no stock plugin, and there is no {name}.wasm in --plugin-dir"
        ),
    })
}
