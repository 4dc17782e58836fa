//! Takes the plugins with `mode: shadow` out of a profile's lists.

use berth_config::{Error, Named, PluginConfig, Profile};
use berth_pipeline::Shadow;

const DEFAULT_PERCENT_OF_TIME: u32 = 10;

/// Plugins with their weights.
pub type List<'a> = Vec<(&'a str, i32)>;

/// A shadow's settings, filled up with those of the plugin that it would replace.
pub fn settings_of(name: &str, profile: &Profile) -> Option<PluginConfig> {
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
        (own.config, own.config_place) = (base.config.clone(), base.config_place.clone());
    }
    own.on_failure = own.on_failure.or(base.on_failure);
    own.access.read.extend(base.access.read.iter().cloned());
    own.access.write.extend(base.access.write.iter().cloned());
    for (limit, base) in [
        (&mut own.limits.timeout_ms, base.limits.timeout_ms),
        (&mut own.limits.memory_mib, base.limits.memory_mib),
    ] {
        *limit = if *limit == 0 { base } else { *limit };
    }
    Some(own)
}

/// `lists` are those of Filter, Score and Reserve, and `has_point` takes a position in them.
pub fn separate<'a>(
    profile: &'a Profile,
    lists: &mut [List<'a>; 3],
    has_point: impl Fn(&str, usize) -> bool,
    slot: impl Fn(&str) -> Option<usize>,
) -> Result<Vec<Shadow>, Error> {
    let shadows: Vec<_> = profile.plugins.iter().filter(|it| it.is_shadow).collect();
    let is_shadow = |name: &str| shadows.iter().any(|it| it.plugin.name == name);
    let written = lists.clone();
    lists
        .iter_mut()
        .for_each(|list| list.retain(|(name, _)| !is_shadow(name)));

    let mut separated = Vec::new();
    for PluginConfig {
        plugin: Named { name: own, .. },
        replaces,
        limits,
        ..
    } in &shadows
    {
        let Some(own_slot) = slot(own) else { continue };
        if let Some(Named { name, place }) = replaces
            && !lists.iter().flatten().any(|(enforced, _)| enforced == name)
        {
            return Err(place.error(format!("{name} is not an enforced plugin")));
        }
        let [filter, score, reserve] = std::array::from_fn(|point| {
            let replaced = replaces.as_ref().map(|it| &*it.name);
            let takes_over = written[point]
                .iter()
                .any(|(name, _)| Some(*name) == replaced)
                && has_point(own, point);
            let member = |(name, weight): &(&str, i32)| match *name {
                name if Some(name) == replaced => takes_over.then_some((own_slot, *weight)),
                name if name == own => (!takes_over).then_some((own_slot, *weight)),
                name => slot(name)
                    .filter(|_| !is_shadow(name))
                    .map(|slot| (slot, *weight)),
            };
            written[point].iter().filter_map(member).collect::<Vec<_>>()
        });
        separated.push(Shadow {
            slot: own_slot,
            filter: filter.into_iter().map(|(slot, _)| slot).collect(),
            score,
            reserves: reserve.iter().any(|(slot, _)| *slot == own_slot),
            percent_of_time: Some(limits.shadow_percent)
                .filter(|it| *it > 0)
                .unwrap_or(DEFAULT_PERCENT_OF_TIME),
        });
    }
    Ok(separated)
}
