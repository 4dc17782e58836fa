//! ElasticQuota objects, and the amounts that are compared with them.

use std::collections::BTreeMap;

use berth_sdk::k8s::Quantity;
use berth_sdk::pods::{self, Selection};
use berth_sdk::{Pod, Result, objects};
use serde::Deserialize;

const KIND: &str = "scheduling.x-k8s.io/v1alpha1/ElasticQuota";

type Limits = BTreeMap<String, Quantity>;

#[derive(Deserialize)]
pub struct Quota {
    metadata: Metadata,
    #[serde(default)]
    spec: Spec,
}

#[derive(Deserialize)]
struct Metadata {
    namespace: String,
}

#[derive(Default, Deserialize)]
struct Spec {
    min: Option<Limits>,
    max: Option<Limits>,
}

/// The resources that count for one pod. Each list of amounts has them in this order.
pub struct Resources(Vec<String>);

/// Millicores for `cpu`, and whole units otherwise.
pub type Amounts = Vec<i64>;

impl Quota {
    /// A namespace has one quota. Of several, the first by name counts.
    pub fn of(namespace: &str) -> Result<Option<Self>> {
        Ok(objects::find(KIND, &[("metadata.namespace", namespace)])?
            .into_iter()
            .next())
    }

    pub fn all() -> Result<Vec<Self>> {
        let mut quotas: Vec<Self> = objects::find(KIND, &[])?;
        quotas.dedup_by(|a, b| a.namespace() == b.namespace());
        Ok(quotas)
    }

    pub fn namespace(&self) -> &str {
        &self.metadata.namespace
    }

    /// Whatever is missing is 0.
    pub fn min(&self, resources: &Resources) -> Amounts {
        let min = self.spec.min.as_ref();
        resources.each(|name| min.and_then(|min| amount(min, name)).unwrap_or(0))
    }

    /// Within a `max`, missing CPU or memory is 0, and a missing extended resource has no limit.
    pub fn max(&self, resources: &Resources) -> Amounts {
        resources.each(|name| match &self.spec.max {
            Some(max) => amount(max, name).unwrap_or(if is_extended(name) { i64::MAX } else { 0 }),
            None => i64::MAX,
        })
    }
}

impl Resources {
    /// CPU, memory, and the extended resources that the pod requests.
    pub fn of(pod: &Pod) -> Result<Self> {
        let requests: BTreeMap<String, i64> = pod.get("requests")?;
        let extended = requests.into_keys().filter(|name| is_extended(name));
        Ok(Self(
            ["cpu".into(), "memory".into()]
                .into_iter()
                .chain(extended)
                .collect(),
        ))
    }

    pub fn each(&self, amount: impl Fn(&str) -> i64) -> Amounts {
        self.0.iter().map(|name| amount(name)).collect()
    }

    pub fn requested_by(&self, pod: &Pod) -> Amounts {
        self.each(|name| pod.request(name))
    }

    pub fn used_by(&self, selection: &Selection) -> Amounts {
        pods::requested(selection, &self.0)
    }

    /// The first resource of which there is more than the limit.
    pub fn first_over(&self, amounts: &[i64], limits: &[i64]) -> Option<&str> {
        let position = amounts
            .iter()
            .zip(limits)
            .position(|(amount, limit)| amount > limit)?;
        Some(&self.0[position])
    }
}

pub fn add(sums: &mut [i64], amounts: &[i64]) {
    for (sum, amount) in sums.iter_mut().zip(amounts) {
        *sum = sum.saturating_add(*amount);
    }
}

fn is_extended(name: &str) -> bool {
    name.contains('/') || name.starts_with("hugepages-")
}

fn amount(limits: &Limits, name: &str) -> Option<i64> {
    let Quantity(value) = limits.get(name)?;
    Some(
        (if name == "cpu" {
            value * 1000.0
        } else {
            *value
        })
        .round() as i64,
    )
}
