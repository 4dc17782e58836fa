//! Starts one plugin: its module with the settings that the configuration gives it.

use std::time::Duration;

use berth_cluster::Kind;
use berth_config::{self as config, Named, PluginConfig, with_suggestion};
use berth_pipeline::PluginSpec;
use berth_plugin::{LoadError, Module, OnFailure, Plugin, Settings};
use serde_json::Value;

use crate::catalog::{self, Files};
use crate::defaults;
use crate::fault::Fault;

/// `written` is the plugin's entry in `pluginsConfig`, if it has one.
pub fn start(
    name: &str,
    module: Module,
    written: Option<&PluginConfig>,
    files: &Files,
) -> Result<PluginSpec, Fault> {
    // The next version of a stock plugin needs that plugin's grants.
    let replaced = written.and_then(|it| it.replaces.as_ref());
    let defaults_of = match replaced {
        Some(replaced) if catalog::stock(name).is_none() => &replaced.name,
        _ => name,
    };
    let mut settings = Settings {
        source: catalog::source(name, files).into(),
        ..defaults::settings(defaults_of)
    };
    if let Some(written) = written {
        apply(written, &mut settings)?;
    }
    let plugin = Plugin::new(name.into(), module, settings)
        .map_err(|error| Fault::of_plugin(name, locate(error, name, written, files)))?;
    let on_failure = written.and_then(|it| it.on_failure).map(|it| match it {
        config::OnFailure::Reject => OnFailure::Reject,
        config::OnFailure::Skip => OnFailure::Skip,
    });
    let is_in_default_profile = config::DEFAULT_PROFILE
        .iter()
        .any(|(known, _)| *known == config::module_name(name));
    Ok(PluginSpec {
        plugin,
        on_failure,
        is_standard: is_in_default_profile && catalog::is_stock(name, files),
    })
}

fn apply(written: &PluginConfig, settings: &mut Settings) -> Result<(), config::Error> {
    settings.config = written.config.as_ref().map(ToString::to_string);
    if written.limits.timeout_ms > 0 {
        settings.limits.timeout = Duration::from_millis(written.limits.timeout_ms.into());
    }
    if written.limits.memory_mib > 0 {
        settings.limits.memory_bytes = (written.limits.memory_mib as usize) << 20;
    }
    let access = &mut settings.access;
    for (granted, kinds) in [
        (&written.access.read, &mut access.read),
        (&written.access.write, &mut access.write),
        (&written.access.write_status, &mut access.write_status),
        (&written.access.create, &mut access.create),
        (&written.access.delete, &mut access.delete),
    ] {
        for named in granted {
            kinds.push(kind(named)?);
        }
    }
    Ok(())
}

pub fn kind(Named { name, place }: &Named) -> Result<Kind, config::Error> {
    Kind::parse(name).ok_or_else(|| {
        place.error(format!(
            "`{name}` is not a kind; write it like v1/ConfigMap or apps/v1/ReplicaSet"
        ))
    })
}

/// Adds the place to an error: a line of the configuration if that was refused, or else the module.
fn locate(
    error: LoadError,
    name: &str,
    written: Option<&PluginConfig>,
    files: &Files,
) -> anyhow::Error {
    let module = catalog::describe(name, files);
    let LoadError::Config(cause) = &error else {
        return anyhow::Error::new(error).context(module);
    };
    let (cause, word) = with_suggestion(cause);
    let Some(written) = written else {
        return anyhow::anyhow!("{module}: it needs a config in pluginsConfig: {cause}");
    };
    // The word that the plugin complains of is either a key, or the value of one.
    let word = word.unwrap_or_default();
    let key = written
        .config
        .as_ref()
        .and_then(|config| key_holding(config, word));
    let place = written.config_place.near(key.unwrap_or(word));
    place.error(format!("{name} refuses it: {cause}")).into()
}

/// The first key, at any depth, whose value is this text.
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
