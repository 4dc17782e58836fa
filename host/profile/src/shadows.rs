//! Takes the plugins with `mode: shadow` out of a profile's lists, and gives each its own.

use std::collections::HashMap;

use berth_config::{Error, Named, PluginConfig, ProfileConfig};
use berth_pipeline::Shadow;
use berth_plugin::{ExtensionPoint, Module};

use crate::layout::{Lists, id_of};

const DEFAULT_PERCENT_OF_TIME: u32 = 10;

/// A plugin's settings. Those of a shadow are filled up from the plugin that it would replace.
pub fn settings_of(name: &str, profile: &ProfileConfig) -> Option<PluginConfig> {
    let find = |name: &str| profile.plugins.iter().find(|it| it.plugin.name == name);
    let mut own = find(name)?.clone();
    let Some(base) = own
        .replaces
        .as_ref()
        .and_then(|replaced| find(&replaced.name))
    else {
        return Some(own);
    };
    if own.config.is_none() {
        own.config = base.config.clone();
        own.config_place = base.config_place.clone();
    }
    own.on_failure = own.on_failure.or(base.on_failure);
    own.access.extend(&base.access);
    if own.limits.timeout_ms == 0 {
        own.limits.timeout_ms = base.limits.timeout_ms;
    }
    if own.limits.memory_mib == 0 {
        own.limits.memory_mib = base.limits.memory_mib;
    }
    Some(own)
}

/// The lists without any shadow.
pub fn enforced<'a>(profile: &ProfileConfig, written: &Lists<'a>) -> Lists<'a> {
    without_shadows(profile, written, None)
}

/// Each shadow that runs. A plugin's id is its position in `names`.
pub fn shadows<'a>(
    profile: &'a ProfileConfig,
    written: &Lists<'a>,
    modules: &HashMap<&str, Module>,
    names: &[&str],
) -> Result<Vec<Shadow>, Error> {
    let mut shadows = Vec::new();
    for settings in profile.plugins.iter().filter(|it| it.is_shadow) {
        let own = &*settings.plugin.name;
        let Some(plugin) = id_of(own, names) else {
            continue;
        };
        let mut lists = without_shadows(profile, written, Some(own));
        if let Some(Named { name, place }) = &settings.replaces {
            if !enforced(profile, written).has_anywhere(name) {
                return Err(place.error(format!("{name} is not an enforced plugin")));
            }
            replace(&mut lists, name, own, &modules[own]);
        }
        let percent_of_time = match settings.limits.shadow_percent {
            0 => DEFAULT_PERCENT_OF_TIME,
            percent => percent,
        };
        shadows.push(Shadow {
            plugin,
            lists: lists.by_id(names),
            percent_of_time: Some(percent_of_time),
        });
    }
    Ok(shadows)
}

fn without_shadows<'a>(
    profile: &ProfileConfig,
    written: &Lists<'a>,
    except: Option<&str>,
) -> Lists<'a> {
    let is_shadow = |name: &str| {
        profile
            .plugins
            .iter()
            .any(|it| it.is_shadow && it.plugin.name == name)
    };
    let mut lists = written.clone();
    for point in ExtensionPoint::with_lists() {
        lists[point].retain(|(name, _)| Some(*name) == except || !is_shadow(name));
    }
    lists
}

/// Gives the `new` plugin the place and the weight of the `old` one, wherever its module can run.
fn replace<'a>(lists: &mut Lists<'a>, old: &str, new: &'a str, module: &Module) {
    for point in ExtensionPoint::with_lists() {
        let takes_over = lists.has(point, old) && module.can_join(point);
        let dropped = if takes_over { new } else { old };
        lists[point].retain(|(name, _)| *name != dropped);
        for (name, _) in &mut lists[point] {
            if *name == old {
                *name = new;
            }
        }
    }
}
