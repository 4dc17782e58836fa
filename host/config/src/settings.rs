//! `pluginsConfig`: each plugin's module, settings and mode.

use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;

use crate::{Error, Grants, Limits, Named, OnFailure, Place, PluginConfig};

#[derive(Deserialize)]
#[serde(
    rename_all = "camelCase",
    deny_unknown_fields,
    expecting = "a map with a plugin's name and its config"
)]
pub(crate) struct Settings {
    name: String,
    config: Option<Value>,
    #[serde(default)]
    limits: Limits,
    on_failure: Option<OnFailure>,
    mode: Option<Mode>,
    #[serde(default)]
    replaces: String,
    #[serde(default)]
    source: String,
    #[serde(default)]
    sha256: String,
    #[serde(default)]
    poll_interval_seconds: u32,
    #[serde(default)]
    access: Access,
}

#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Mode {
    Enforce,
    Shadow,
}

#[derive(Default, Deserialize)]
#[serde(
    default,
    rename_all = "camelCase",
    deny_unknown_fields,
    expecting = "a map of lists, such as read and write"
)]
struct Access {
    read: Vec<String>,
    write: Vec<String>,
    write_status: Vec<String>,
    create: Vec<String>,
    delete: Vec<String>,
}

pub(crate) fn convert_all(
    list: Vec<Settings>,
    place: &Place,
    warnings: &mut Vec<Error>,
) -> Result<Vec<PluginConfig>, Error> {
    let mut plugins: Vec<PluginConfig> = Vec::new();
    for (position, settings) in list.into_iter().enumerate() {
        let settings = settings.convert(&place.item(position))?;
        let Named { name, place } = &settings.plugin;
        match plugins.iter().find(|earlier| earlier.plugin.name == *name) {
            None => plugins.push(settings),
            Some(earlier) if earlier.is_shadow != settings.is_shadow => {
                return Err(place.error(format!(
                    "give the shadow a name of its own, and `replaces: {name}`"
                )));
            }
            Some(_) => warnings.push(place.error("only the first entry for a plugin counts")),
        }
    }
    Ok(plugins)
}

/// For an agent or a multi-cluster scheduler: takes out the entries of the stages that are
/// `built_in`, and refuses shadows.
pub(crate) fn fit_to_fleet(
    plugins: &mut Vec<PluginConfig>,
    built_in: &[&str],
) -> Result<(), Error> {
    plugins.retain(|it| !built_in.contains(&&*it.plugin.name));
    match plugins.iter().find(|it| it.is_shadow) {
        Some(shadow) => Err(shadow
            .plugin
            .place
            .error("`mode: shadow` works only on a single-cluster scheduler")),
        None => Ok(()),
    }
}

impl Settings {
    fn convert(self, place: &Place) -> Result<PluginConfig, Error> {
        let given = |key, name: String| {
            (!name.is_empty()).then(|| Named {
                name,
                place: place.key(key),
            })
        };
        let is_shadow = self.mode == Some(Mode::Shadow);
        if !is_shadow && !self.replaces.is_empty() {
            return Err(place
                .key("replaces")
                .error("it goes only with `mode: shadow`"));
        }
        if self.limits.shadow_percent > 100 {
            return Err(place
                .key("limits")
                .key("shadowPercent")
                .error("it is more than 100"));
        }
        let hex = self
            .sha256
            .trim()
            .trim_start_matches("sha256:")
            .to_ascii_lowercase();
        let is_digest = hex.len() == 64 && hex.bytes().all(|byte| byte.is_ascii_hexdigit());
        if !self.sha256.is_empty() && !is_digest {
            return Err(place
                .key("sha256")
                .error("expected the 64 digits that sha256sum prints"));
        }
        let kinds = |key, kinds: Vec<String>| {
            let named = |(position, name)| Named {
                name,
                place: place.key("access").key(key).item(position),
            };
            kinds.into_iter().enumerate().map(named).collect()
        };
        Ok(PluginConfig {
            plugin: Named {
                name: self.name,
                place: place.near("name"),
            },
            config: self.config,
            config_place: place.key("config"),
            limits: self.limits,
            on_failure: self.on_failure,
            is_shadow,
            replaces: given("replaces", self.replaces),
            source: given("source", self.source),
            pin: is_digest.then(|| format!("sha256:{hex}")),
            poll_interval: (self.poll_interval_seconds > 0)
                .then(|| Duration::from_secs(self.poll_interval_seconds.into())),
            access: Grants {
                read: kinds("read", self.access.read),
                write: kinds("write", self.access.write),
                write_status: kinds("writeStatus", self.access.write_status),
                create: kinds("create", self.access.create),
                delete: kinds("delete", self.access.delete),
            },
        })
    }
}
