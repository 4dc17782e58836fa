//! The keys of a scheduler's file that count only across clusters.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use crate::role::{beside, or_default};
use crate::{Error, Place, PluginConfig, RemoteCluster, Sampler};

pub(crate) const SAMPLER: &str = "RemoteNodesSampler";

#[derive(Default, Deserialize)]
#[serde(
    default,
    rename_all = "camelCase",
    deny_unknown_fields,
    expecting = "a map with a baseUri"
)]
pub(crate) struct Remote {
    base_uri: String,
    token_file: String,
    ca_file: String,
}

#[derive(Default, Deserialize)]
#[serde(
    default,
    rename_all = "camelCase",
    deny_unknown_fields,
    expecting = "a map of the sampler's settings"
)]
struct WrittenSampler {
    sampling_strategy: Option<String>,
    max_concurrent_requests_per_instance: Option<u32>,
    percentage_of_clusters_to_sample: Value,
}

pub(crate) fn clusters(
    written: BTreeMap<String, Remote>,
    place: &Place,
) -> Result<Vec<RemoteCluster>, Error> {
    if written.is_empty() {
        return Err(
            place.error("a multi-cluster scheduler needs at least one, each with a baseUri")
        );
    }
    let cluster = |(name, remote): (String, Remote)| {
        let place = place.key(&name);
        let uri = url::Url::parse(&remote.base_uri)
            .ok()
            .filter(|it| ["http", "https"].contains(&it.scheme()));
        let complaint = || {
            place
                .key("baseUri")
                .error("expected an address such as https://agent:8081")
        };
        Ok(RemoteCluster {
            name,
            base_uri: uri.ok_or_else(complaint)?,
            token_file: beside(place.key("tokenFile"), remote.token_file),
            ca_file: beside(place.key("caFile"), remote.ca_file),
            place,
        })
    };
    written.into_iter().map(cluster).collect()
}

pub(crate) fn sampler(
    plugins: &[PluginConfig],
    warnings: &mut Vec<Error>,
) -> Result<Sampler, Error> {
    let found = plugins.iter().find(|it| it.plugin.name == SAMPLER);
    let place = found.map(|it| it.config_place.clone()).unwrap_or_default();
    let config = found
        .and_then(|it| it.config.as_ref())
        .filter(|config| !config.is_null());
    let written: WrittenSampler = config
        .map(|config| place.decode_leniently(config, warnings))
        .transpose()?
        .unwrap_or_default();

    let strategy = written
        .sampling_strategy
        .filter(|it| !it.is_empty())
        .unwrap_or_else(|| "random".into());
    if !strategy
        .bytes()
        .all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
    {
        return Err(place
            .key("samplingStrategy")
            .error("expected a route's name: random or round-robin"));
    }
    let percent = &written.percentage_of_clusters_to_sample;
    if !percent.is_null() && percent.as_i64().is_none() {
        warnings.push(
            place
                .key("percentageOfClustersToSample")
                .error("it is no whole number, so 33 applies"),
        );
    }
    Ok(Sampler {
        strategy,
        requests_per_pod: or_default(
            written.max_concurrent_requests_per_instance.unwrap_or(0),
            50,
        ),
        percent_of_clusters: percent
            .as_i64()
            .map_or(33, |percent| percent.clamp(0, 100) as usize),
    })
}
