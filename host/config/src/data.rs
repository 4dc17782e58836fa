//! `dataSources`: the outside data that the host polls for plugins.

use std::time::Duration;

use serde::Deserialize;
use url::Url;

use crate::role::{beside, or_default};
use crate::{Error, Named, Place};

const MAX_SOURCES: usize = 64;
const MAX_MIB: usize = 256;

/// One item of `dataSources`, with defaults filled in.
#[derive(Clone, Debug, PartialEq)]
pub struct DataSource {
    /// The last part of the kind that plugins read.
    pub name: Named,
    pub origin: Origin,
    pub token_file: Option<Named>,
    pub interval: Duration,
    pub timeout: Duration,
    pub max_bytes: usize,
}

/// What a source polls.
#[derive(Clone, Debug, PartialEq)]
pub enum Origin {
    /// The whole address of an instant query.
    Prometheus(Url),
    Json(Url),
    List(Named),
}

#[derive(Deserialize)]
#[serde(
    rename_all = "camelCase",
    deny_unknown_fields,
    expecting = "a map with a name, and prometheus, json or list"
)]
pub(crate) struct Written {
    name: String,
    prometheus: Option<Prometheus>,
    json: Option<Json>,
    list: Option<List>,
    #[serde(default)]
    token_file: String,
    #[serde(default)]
    interval_seconds: u32,
    #[serde(default)]
    timeout_seconds: u32,
    #[serde(default, rename = "maxMiB")]
    max_mib: u32,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a map with an address and a query")]
struct Prometheus {
    address: String,
    query: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a map with an address")]
struct Json {
    address: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a map with a kind")]
struct List {
    kind: String,
}

pub(crate) fn convert_all(list: Vec<Written>, place: &Place) -> Result<Vec<DataSource>, Error> {
    if list.len() > MAX_SOURCES {
        return Err(place.error(format!("there may be at most {MAX_SOURCES}")));
    }
    let mut sources: Vec<DataSource> = Vec::new();
    for (position, written) in list.into_iter().enumerate() {
        let source = written.convert(&place.item(position))?;
        let Named { name, place } = &source.name;
        if sources.iter().any(|earlier| earlier.name.name == *name) {
            return Err(place.error(format!("two sources are named {name}")));
        }
        sources.push(source);
    }
    Ok(sources)
}

impl Written {
    fn convert(self, place: &Place) -> Result<DataSource, Error> {
        let origin = match (self.prometheus, self.json, self.list) {
            (Some(Prometheus { address, query }), None, None) => {
                let place = place.key("prometheus");
                if query.trim().is_empty() {
                    return Err(place.key("query").error("it is empty"));
                }
                let mut url = web_address(&address, &place)?;
                url.set_path(&format!(
                    "{}/api/v1/query",
                    url.path().trim_end_matches('/')
                ));
                url.query_pairs_mut().append_pair("query", &query);
                Origin::Prometheus(url)
            }
            (None, Some(Json { address }), None) => {
                Origin::Json(web_address(&address, &place.key("json"))?)
            }
            (None, None, Some(_)) if !self.token_file.is_empty() => {
                return Err(place
                    .key("tokenFile")
                    .error("a list is made with the scheduler's own credential"));
            }
            (None, None, Some(List { kind })) => Origin::List(Named {
                name: kind,
                place: place.key("list").key("kind"),
            }),
            _ => return Err(place.error("a source has exactly one of prometheus, json and list")),
        };
        let max_mib = or_default(self.max_mib, 16);
        if max_mib > MAX_MIB {
            return Err(place
                .key("maxMiB")
                .error(format!("it is more than {MAX_MIB}")));
        }
        let seconds = |written, default| Duration::from_secs(or_default(written, default) as u64);
        Ok(DataSource {
            name: Named {
                name: self.name,
                place: place.key("name"),
            },
            origin,
            token_file: beside(place.key("tokenFile"), self.token_file),
            interval: seconds(self.interval_seconds, 30),
            timeout: seconds(self.timeout_seconds, 10),
            max_bytes: max_mib << 20,
        })
    }
}

fn web_address(text: &str, parent: &Place) -> Result<Url, Error> {
    let url = Url::parse(text)
        .ok()
        .filter(|url| ["http", "https"].contains(&url.scheme()));
    url.ok_or_else(|| {
        parent
            .key("address")
            .error("expected an http:// or https:// address")
    })
}
