//! Turns the answer of each kind of source into named values.

use std::collections::BTreeMap;

use anyhow::{Context, bail};
use berth_remote::Page;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The name of a value that has no other.
const ONLY: &str = "value";

/// One value, with what plugins find it by.
#[derive(Debug)]
pub struct Item {
    pub metadata: Metadata,
    pub value: Value,
}

#[derive(Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Metadata {
    name: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    namespace: String,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    labels: BTreeMap<String, String>,
}

impl Item {
    fn new(name: &str, value: Value) -> Self {
        let name = if name.is_empty() { ONLY } else { name }.into();
        Self {
            metadata: Metadata {
                name,
                ..Metadata::default()
            },
            value,
        }
    }
}

#[derive(Deserialize)]
#[serde(tag = "status", rename_all = "lowercase")]
enum Answer {
    Success { data: Data },
    Error { error: String },
}

#[derive(Deserialize)]
#[serde(tag = "resultType", content = "result", rename_all = "lowercase")]
enum Data {
    Vector(Vec<Series>),
    Scalar(Sample),
}

#[derive(Deserialize)]
struct Series {
    metric: BTreeMap<String, String>,
    value: Sample,
}

/// A time, and a number as text.
type Sample = (f64, String);

/// A value for each series of an instant query, with the series' labels.
pub fn of_prometheus(page: &Page) -> anyhow::Result<Vec<Item>> {
    // JSON has no NaN or infinity, so those become null.
    let number = |(_, text): Sample| text.parse::<f64>().map_or(Value::Null, Value::from);
    let item = |Series { metric, value }| {
        let pairs: Vec<_> = metric
            .iter()
            .map(|(key, value)| format!("{key}={value:?}"))
            .collect();
        let mut item = Item::new(&pairs.join(","), number(value));
        item.metadata.labels = metric;
        item
    };
    match serde_json::from_slice(&page.body) {
        Ok(Answer::Success {
            data: Data::Vector(series),
        }) => Ok(series.into_iter().map(item).collect()),
        Ok(Answer::Success {
            data: Data::Scalar(sample),
        }) => Ok(vec![Item::new(ONLY, number(sample))]),
        Ok(Answer::Error { error }) => bail!("Prometheus refused the query: {error:.500}"),
        Err(error) => {
            page.check_status()?;
            Err(error).context("the answer is not that of an instant query for numbers")
        }
    }
}

/// A value for each key of a map, or one for any other document.
pub fn of_json(page: &Page) -> anyhow::Result<Vec<Item>> {
    page.check_status()?;
    Ok(
        match serde_json::from_slice(&page.body).context("the answer is not JSON")? {
            Value::Object(map) => map
                .into_iter()
                .map(|(key, value)| Item::new(&key, value))
                .collect(),
            other => vec![Item::new(ONLY, other)],
        },
    )
}

/// A listed object keeps its name, namespace and labels, and the rest of it is the value.
pub fn of_object(json: &str) -> anyhow::Result<Item> {
    let mut object: serde_json::Map<_, _> = serde_json::from_str(json)?;
    let metadata = serde_json::from_value(object.remove("metadata").unwrap_or_default())?;
    Ok(Item {
        metadata,
        value: object.into(),
    })
}
