//! Polls outside data on the I/O thread, and hands it to the engine as a list of objects.
//!
//! A poll that fails changes only the age of the last values, and plugins decide how old is too old.

mod formats;

use std::sync::Arc;
use std::time::SystemTime;

use anyhow::{Context, ensure};
use berth_cluster::{Kind, Object};
use berth_pipeline::{Change, DataSource, Event, Origin};
use serde_json::json;
use tokio::sync::Mutex;
use tokio::time::{Instant, MissedTickBehavior, timeout};

use self::formats::Item;
use crate::api::Api;
use crate::inbox::Inbox;
use crate::resources::Resource;

const MAX_ITEMS: usize = 200_000;

/// What one successful poll found.
pub struct Values {
    items: Vec<Item>,
    /// In Unix milliseconds.
    time: u64,
    polled: Instant,
}

/// A source's latest values. They outlast its task, which a change of settings replaces.
pub type LastValues = Arc<Mutex<Values>>;

impl Default for Values {
    fn default() -> Self {
        Self {
            items: Vec::new(),
            time: 0,
            polled: Instant::now(),
        }
    }
}

/// Runs until it is aborted.
pub async fn follow(source: DataSource, last: LastValues, api: Api, inbox: Inbox) {
    let mut values = last.lock().await;
    let name = source.kind.name();
    let age_metric = api
        .link()
        .health
        .monitor()
        .map(|monitor| monitor.metrics.data_age(name));
    let mut is_failing = false;
    let mut ticks = tokio::time::interval(source.interval);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        ticks.tick().await;
        match poll(&source, &api).await {
            Ok(new) => {
                *values = new;
                if std::mem::take(&mut is_failing) {
                    tracing::info!(source = name, "a data source can be polled again");
                }
            }
            Err(_) if is_failing => {}
            Err(error) => {
                is_failing = true;
                tracing::warn!(
                    source = name,
                    cause = format!("{error:#}"),
                    "cannot poll a data source; its last values stay, and grow older"
                );
            }
        }

        if let Some(metric) = &age_metric {
            metric.set(values.polled.elapsed().as_secs());
        }
        // Even an empty list is sent, since scheduling waits for the first.
        let objects = values
            .objects(&source.kind)
            .filter_map(|json| Object::parse(&json).ok());
        inbox
            .send(vec![Event::Object(
                source.kind.clone(),
                Change::Listed(objects.collect()),
            )])
            .await;
    }
}

/// Asks once, within the source's limits.
pub async fn poll(source: &DataSource, api: &Api) -> anyhow::Result<Values> {
    let fetched = timeout(source.timeout, fetch(source, api)).await;
    let items =
        fetched.with_context(|| format!("it took more than {} s", source.timeout.as_secs()))??;
    ensure!(
        items.len() <= MAX_ITEMS,
        "it has more than {MAX_ITEMS} values"
    );
    let time = SystemTime::UNIX_EPOCH
        .elapsed()
        .unwrap_or_default()
        .as_millis() as u64;
    Ok(Values {
        items,
        time,
        polled: Instant::now(),
    })
}

async fn fetch(source: &DataSource, api: &Api) -> anyhow::Result<Vec<Item>> {
    let token = match &source.token_file {
        Some(path) => Some(
            std::fs::read_to_string(path)
                .with_context(|| format!("cannot read {}", path.display()))?,
        ),
        None => None,
    };
    let get = |url| berth_remote::fetch(url, token.as_deref().map(str::trim), source.max_bytes);
    match &source.origin {
        Origin::Prometheus(url) => formats::of_prometheus(&get(url).await?),
        Origin::Json(url) => formats::of_json(&get(url).await?),
        Origin::List(kind) => {
            let mut listed = Vec::new();
            let mut bytes = 0;
            let keep = |json: &str| {
                bytes += json.len();
                if bytes <= source.max_bytes {
                    listed.push(formats::of_object(json));
                }
            };
            Resource::discover(api, kind)
                .await?
                .list(api, "", keep)
                .await?;
            ensure!(
                bytes <= source.max_bytes,
                "it is larger than {} MiB",
                source.max_bytes >> 20
            );
            listed.into_iter().collect()
        }
    }
}

impl Values {
    /// The JSON of each value's object.
    pub fn objects(&self, kind: &Kind) -> impl Iterator<Item = String> {
        let age_seconds = self.polled.elapsed().as_secs();
        self.items.iter().map(move |Item { metadata, value }| {
            let object = json!({
                "apiVersion": kind.api_version(),
                "kind": kind.name(),
                "metadata": metadata,
                "value": value,
                "time": self.time,
                "ageSeconds": age_seconds,
            });
            object.to_string()
        })
    }
}
