//! Matches the configuration's `dataSources` with the plugins that read them.

use berth_cluster::Kind;
use berth_config::{self as config, Config, Error, Named, nearest};
use berth_pipeline::{DataSource, Origin, Policy};

use crate::fault::Fault;
use crate::start::kind;

pub fn sources(config: &Config) -> Result<Vec<DataSource>, Error> {
    config.data_sources.iter().map(source).collect()
}

fn source(written: &config::DataSource) -> Result<DataSource, Error> {
    let Named { name, place } = &written.name;
    let own_kind = Kind::parse(&format!("{}/{name}", Kind::DATA_API_VERSION));
    let refusal = || {
        place.error(
            "it becomes a kind, so write it like CpuLoad: a capital, and then letters and digits",
        )
    };
    Ok(DataSource {
        kind: own_kind.ok_or_else(refusal)?,
        origin: match &written.origin {
            config::Origin::Prometheus(url) => Origin::Prometheus(url.to_string()),
            config::Origin::Json(url) => Origin::Json(url.to_string()),
            config::Origin::List(listed) => Origin::List(kind(listed)?),
        },
        token_file: written.token_file.as_ref().map(|file| (&file.name).into()),
        interval: written.interval,
        timeout: written.timeout,
        max_bytes: written.max_bytes,
    })
}

/// A plugin cannot read a source that does not exist, and one that nobody reads is not polled.
pub fn check_readers(
    config: &Config,
    policy: &Policy,
    warnings: &mut Vec<Error>,
) -> Result<(), Fault> {
    for spec in policy.profiles.iter().flat_map(|profile| &profile.plugins) {
        let mut kinds = spec.plugin.declared().kinds.iter();
        let Some(missing) = kinds.find(|kind| kind.is_data() && policy.data_source(kind).is_none())
        else {
            continue;
        };
        let name = spec.plugin.name();
        let known = policy.data_sources.iter().map(|source| source.kind.name());
        let advice = nearest(missing.name(), known).map(|it| format!("; did you mean `{it}`?"));
        let cause = format!(
            "{name} reads {missing}, and dataSources has no {}{}",
            missing.name(),
            advice.unwrap_or_default()
        );
        let error = match config.plugin(name) {
            Some(settings) => settings.plugin.place.error(cause).into(),
            None => anyhow::anyhow!(cause),
        };
        return Err(Fault::of_plugin(name, error));
    }
    let watched = policy.watched_kinds(Default::default());
    for (written, source) in config.data_sources.iter().zip(&policy.data_sources) {
        if !watched.contains(&source.kind) {
            warnings.push(written.name.place.error(format!(
                "no plugin reads {}, so it is not polled",
                source.kind
            )));
        }
    }
    Ok(())
}
