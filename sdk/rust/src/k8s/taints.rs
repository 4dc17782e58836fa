use std::cmp::Ordering;

use serde::Deserialize;

use crate::{Result, host};

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[non_exhaustive]
pub enum Effect {
    NoSchedule,
    PreferNoSchedule,
    NoExecute,
    /// In a toleration, every effect.
    #[serde(rename = "")]
    Any,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Taint {
    pub key: String,
    #[serde(default)]
    pub value: String,
    pub effect: Effect,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Toleration {
    key: String,
    operator: String,
    value: String,
    effect: Option<Effect>,
}

impl Taint {
    /// Decodes a value of the `spec.taints` column.
    pub fn list(json: Option<&str>) -> Result<Vec<Self>> {
        Ok(json
            .map(serde_json::from_str)
            .transpose()?
            .unwrap_or_default())
    }

    /// Whether it keeps off a pod with these tolerations, as opposed to only discouraging it.
    pub fn repels(&self, tolerations: &[Toleration]) -> bool {
        self.effect != Effect::PreferNoSchedule && !self.is_tolerated(tolerations)
    }

    pub fn is_tolerated(&self, tolerations: &[Toleration]) -> bool {
        tolerations.iter().any(|it| {
            it.effect
                .is_none_or(|effect| effect == Effect::Any || effect == self.effect)
                && (it.key.is_empty() || it.key == self.key)
                && match &*it.operator {
                    "" | "Equal" => it.value == self.value,
                    "Gt" => compare(&self.value, &it.value) == Some(Ordering::Greater),
                    "Lt" => compare(&self.value, &it.value) == Some(Ordering::Less),
                    operator => operator == "Exists",
                }
        })
    }
}

/// None unless both are integers in their plainest spelling, and the version of Kubernetes compares them.
fn compare(taint: &str, toleration: &str) -> Option<Ordering> {
    let number = |text: &str| {
        text.parse::<i64>()
            .ok()
            .filter(|number| number.to_string() == text)
    };
    let order = number(taint)?.cmp(&number(toleration)?);
    host::feature("TaintTolerationComparisonOperators").then_some(order)
}
