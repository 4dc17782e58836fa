use std::fmt;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{Pod, Result, objects};

/// A small map of strings. A list takes a fraction of a tree's code, which Berth compiles at each load.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Labels(pub Vec<(String, String)>);

impl Labels {
    pub fn get(&self, key: &str) -> Option<&str> {
        self.0
            .iter()
            .find(|(known, _)| known == key)
            .map(|(_, value)| value.as_str())
    }

    pub fn includes(&self, other: &Self) -> bool {
        other
            .0
            .iter()
            .all(|(key, value)| self.get(key) == Some(value))
    }
}

impl Serialize for Labels {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(key, value)| (key, value)))
    }
}

impl<'de> Deserialize<'de> for Labels {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Labels {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a map of strings")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> std::result::Result<Self, A::Error> {
        while let Some(entry) = map.next_entry()? {
            self.0.push(entry);
        }
        Ok(self)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[non_exhaustive]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
    /// For nodes only.
    Gt,
    /// For nodes only.
    Lt,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Requirement {
    pub key: String,
    pub operator: Operator,
    #[serde(default)]
    pub values: Vec<String>,
}

impl Requirement {
    pub fn equals(key: &str, value: &str) -> Self {
        Self {
            key: key.into(),
            operator: Operator::In,
            values: vec![value.into()],
        }
    }

    pub fn accepts(&self, value: Option<&str>) -> bool {
        let is_listed = || {
            self.values
                .iter()
                .any(|listed| Some(listed.as_str()) == value)
        };
        let order = || match &*self.values {
            [bound] => Some(value?.parse::<i64>().ok()?.cmp(&bound.parse().ok()?)),
            _ => None,
        };
        match self.operator {
            Operator::In => is_listed(),
            Operator::NotIn => !is_listed(),
            Operator::Exists => value.is_some(),
            Operator::DoesNotExist => value.is_none(),
            Operator::Gt => order().is_some_and(|order| order.is_gt()),
            Operator::Lt => order().is_some_and(|order| order.is_lt()),
        }
    }
}

/// An empty selector matches everything.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct LabelSelector {
    pub match_labels: Labels,
    pub match_expressions: Vec<Requirement>,
}

impl LabelSelector {
    pub fn is_empty(&self) -> bool {
        self.match_labels.0.is_empty() && self.match_expressions.is_empty()
    }

    pub fn matches(&self, labels: &Labels) -> bool {
        labels.includes(&self.match_labels)
            && self
                .match_expressions
                .iter()
                .all(|it| it.accepts(labels.get(&it.key)))
    }

    /// Narrows it to what `other` matches too.
    pub fn narrow(&mut self, other: Self) {
        self.match_expressions.extend(
            other
                .match_labels
                .0
                .iter()
                .map(|(key, value)| Requirement::equals(key, value)),
        );
        self.match_expressions.extend(other.match_expressions);
    }
}

impl From<Labels> for LabelSelector {
    fn from(match_labels: Labels) -> Self {
        Self {
            match_labels,
            match_expressions: Vec::new(),
        }
    }
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct PodAffinityTerm {
    /// None matches no pod.
    pub label_selector: Option<LabelSelector>,
    pub namespaces: Vec<String>,
    pub namespace_selector: Option<LabelSelector>,
    pub topology_key: String,
}

/// What all the Services that select the pod have in common. It is empty if there are none.
///
/// Reads `pod:metadata.labels`, `pod:metadata.namespace` and `objects:v1/Service`.
pub fn service_selector(pod: &Pod) -> Result<LabelSelector> {
    let mut common = LabelSelector::default();
    let labels: Labels = pod.get("metadata.labels")?;
    // A namespace can have thousands of Services, and only those that name one of the labels matter.
    for (key, value) in &labels.0 {
        let path = ["spec.selector[", key, "]"].concat();
        let matching = [(&*path, &**value), ("metadata.namespace", pod.namespace())];
        for selector in objects::select::<Labels>("v1/Service", &matching, "spec.selector")? {
            let is_first_key = selector.0.first().is_some_and(|(first, _)| first == key);
            if is_first_key && labels.includes(&selector) {
                common.narrow(selector.into());
            }
        }
    }
    Ok(common)
}
