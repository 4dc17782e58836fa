//! Labels and label selectors, for what the host matches itself: affinity terms, counts of pods
//! and disruption budgets.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::decode::or_default;

type StringMap = BTreeMap<Box<str>, Option<Box<str>>>;

/// An object's labels, sorted by key.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(from = "StringMap")]
pub struct Labels(Box<[(Box<str>, Box<str>)]>);

impl From<StringMap> for Labels {
    fn from(map: StringMap) -> Self {
        Self(
            map.into_iter()
                .map(|(key, value)| (key, value.unwrap_or_default()))
                .collect(),
        )
    }
}

impl Labels {
    pub fn get(&self, key: &str) -> Option<&str> {
        self.iter()
            .find(|(known, _)| *known == key)
            .map(|(_, value)| value)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(key, value)| (&**key, &**value))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// A label selector. An empty one matches everything.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(from = "Written")]
pub struct Selector {
    pub(crate) requirements: Vec<Requirement>,
}

/// One of `matchExpressions`. Each of `matchLabels` becomes one too.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize)]
pub(crate) struct Requirement {
    pub key: Box<str>,
    pub operator: Operator,
    #[serde(default, deserialize_with = "or_default")]
    pub values: Vec<Box<str>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize)]
pub(crate) enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

/// A selector as it stands in JSON.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Written {
    #[serde(deserialize_with = "or_default")]
    match_labels: Labels,
    #[serde(deserialize_with = "or_default")]
    match_expressions: Vec<Requirement>,
}

impl From<Written> for Selector {
    fn from(written: Written) -> Self {
        let labels = written.match_labels.0.into_iter();
        let labels = labels.map(|(key, value)| Requirement {
            key,
            operator: Operator::In,
            values: vec![value],
        });
        Self {
            requirements: labels.chain(written.match_expressions).collect(),
        }
    }
}

impl Selector {
    /// Reads one as `kubectl -l` takes it, such as `zone in (a,b),!spot`.
    pub fn parse(text: &str) -> Option<Self> {
        let mut is_in_list = false;
        let parts = text.split(|c| {
            is_in_list = c == '(' || (is_in_list && c != ')');
            c == ',' && !is_in_list
        });
        let requirements = parts.map(Requirement::parse).collect::<Option<_>>()?;
        Some(Self { requirements })
    }

    pub fn is_empty(&self) -> bool {
        self.requirements.is_empty()
    }

    /// Each key for which it lists the values that it matches, with those values.
    pub fn listings(&self) -> impl Iterator<Item = (&str, &[Box<str>])> {
        let listings = self
            .requirements
            .iter()
            .filter(|it| it.operator == Operator::In);
        listings.map(|it| (&*it.key, &*it.values))
    }

    pub fn matches(&self, labels: &Labels) -> bool {
        self.requirements
            .iter()
            .all(|requirement| requirement.matches(labels))
    }
}

impl Requirement {
    fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        let (key, operator, values) = if let Some((key, value)) = text.split_once("!=") {
            (key, Operator::NotIn, Some(value))
        } else if let Some((key, value)) = text.split_once("==").or(text.split_once('=')) {
            (key, Operator::In, Some(value))
        } else if let Some((head, list)) = text.split_once('(') {
            let values = Some(list.strip_suffix(')')?);
            match head.trim_end().rsplit_once(' ')? {
                (key, "in") => (key, Operator::In, values),
                (key, "notin") => (key, Operator::NotIn, values),
                _ => return None,
            }
        } else if let Some(key) = text.strip_prefix('!') {
            (key, Operator::DoesNotExist, None)
        } else {
            (text, Operator::Exists, None)
        };
        let key = key.trim();
        let values = values.into_iter().flat_map(|list| list.split(','));
        let values: Vec<Box<str>> = values.map(|value| value.trim().into()).collect();
        let is_plain = |text: &str| {
            text.chars()
                .all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c))
        };
        let is_valid = !key.is_empty() && is_plain(key) && values.iter().all(|it| is_plain(it));
        is_valid.then(|| Self {
            key: key.into(),
            operator,
            values,
        })
    }

    fn matches(&self, labels: &Labels) -> bool {
        let value = labels.get(&self.key);
        let is_listed = || self.values.iter().any(|listed| Some(&**listed) == value);
        match self.operator {
            Operator::In => is_listed(),
            Operator::NotIn => !is_listed(),
            Operator::Exists => value.is_some(),
            Operator::DoesNotExist => value.is_none(),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn a_selector_is_read_as_kubectl_reads_it() {
        let labels: Labels = from_value(json!({"a.b/zone": "x", "spot": ""})).unwrap();
        let matches = |text| Selector::parse(text).map(|it| it.matches(&labels));
        for text in [
            "a.b/zone=x",
            "a.b/zone == x, spot",
            "a.b/zone in (y, x),!gpu",
            "spot=",
        ] {
            assert_eq!(matches(text), Some(true), "{text}");
        }
        for text in ["a.b/zone!=x", "a.b/zone notin (x,y)", "spot,gpu", "!spot"] {
            assert_eq!(matches(text), Some(false), "{text}");
        }
        for text in [
            "",
            "=x",
            "spot,",
            "zone in (x",
            "zone is (x)",
            "zone x",
            "a=b=c",
        ] {
            assert_eq!(matches(text), None, "{text}");
        }
    }

    #[test]
    fn each_operator_treats_an_absent_label_as_kubernetes_does() {
        let labels: Labels = from_value(json!({"app": "web"})).unwrap();
        for (key, operator, expected) in [
            ("app", "In", true),
            ("tier", "In", false),
            ("app", "NotIn", false),
            ("tier", "NotIn", true),
            ("app", "Exists", true),
            ("tier", "Exists", false),
            ("app", "DoesNotExist", false),
            ("tier", "DoesNotExist", true),
        ] {
            let written = json!({"matchExpressions": [{"key": key, "operator": operator, "values": ["web"]}]});
            assert_eq!(
                from_value::<Selector>(written).unwrap().matches(&labels),
                expected,
                "{key} {operator}"
            );
        }
    }
}
