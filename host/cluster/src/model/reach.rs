//! The nodes that an object belongs to, such as those on which a volume can be used.

use serde::Deserialize;
use serde_json::Value;

use super::Node;

const NAME: &str = "metadata.name";

/// A set of nodes: those that meet every condition of at least one term.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Reach(pub(crate) Vec<Vec<Condition>>);

/// A requirement on one field of a node.
#[derive(Debug, PartialEq, Eq, Hash, Deserialize)]
pub(crate) struct Condition {
    /// A label's key as it is written, and a path into the node once it is part of a `Reach`.
    #[serde(rename = "key")]
    pub path: String,
    operator: Operator,
    #[serde(default)]
    values: Vec<String>,
}

#[derive(Debug, PartialEq, Eq, Hash, Deserialize)]
enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
    Gt,
    Lt,
}

/// A label selector or a term of a node selector, as it stands in JSON.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
struct Term {
    match_labels: std::collections::BTreeMap<String, String>,
    match_expressions: Vec<Condition>,
    match_fields: Vec<Condition>,
}

impl Reach {
    pub fn everywhere() -> Self {
        Self(vec![Vec::new()])
    }

    /// Reads a node's name, a node selector, a label selector, or `true` for every node.
    pub fn parse(json: &str) -> Option<Self> {
        let terms = match serde_json::from_str(json).ok()? {
            Value::Bool(true) => return Some(Self::everywhere()),
            Value::String(name) if !name.is_empty() => {
                vec![vec![Condition::equals(NAME.into(), name)]]
            }
            Value::Object(mut selector) => match selector.remove("nodeSelectorTerms") {
                Some(terms) => {
                    let terms: Vec<Term> = serde_json::from_value(terms).ok()?;
                    // Unlike an empty label selector, an empty term matches no node.
                    terms
                        .into_iter()
                        .map(Term::conditions)
                        .filter(|term| !term.is_empty())
                        .collect()
                }
                None => vec![
                    serde_json::from_value::<Term>(selector.into())
                        .ok()?
                        .conditions(),
                ],
            },
            _ => return None,
        };
        Some(Self(terms))
    }

    pub fn includes(&self, node: &Node) -> bool {
        self.0
            .iter()
            .any(|term| term.iter().all(|condition| condition.holds_for(node)))
    }
}

impl Term {
    fn conditions(self) -> Vec<Condition> {
        let labels = self
            .match_labels
            .into_iter()
            .map(|(key, value)| Condition::equals(key, value));
        let mut conditions = self.match_fields;
        // The name is the only field that a node selector can match.
        for condition in &mut conditions {
            condition.path = NAME.into();
        }
        for mut condition in labels.chain(self.match_expressions) {
            condition.path = format!("metadata.labels[{}]", condition.path);
            conditions.push(condition);
        }
        conditions
    }
}

impl Condition {
    fn equals(path: String, value: String) -> Self {
        Self {
            path,
            operator: Operator::In,
            values: vec![value],
        }
    }

    /// The first condition of a term that lists the values which a node must have, with those values.
    pub fn first_listing(term: &[Self]) -> Option<(&str, &[String])> {
        let listing = term.iter().find(|it| it.operator == Operator::In)?;
        Some((&listing.path, &listing.values))
    }

    pub fn holds_for(&self, node: &Node) -> bool {
        let value = node.field(&self.path);
        let value = value.as_deref();
        let is_listed = || self.values.iter().any(|listed| Some(&**listed) == value);
        let order = || {
            Some(
                value?
                    .parse::<i64>()
                    .ok()?
                    .cmp(&self.values.first()?.parse().ok()?),
            )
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_spelling_of_a_set_of_nodes_is_understood() {
        let node = json!({"metadata": {"name": "a", "labels": {"zone": "z", "rank": "5"}}});
        let node = Node::parse(&node.to_string()).unwrap();
        let terms = |terms: Value| json!({"nodeSelectorTerms": terms});
        let rank = |operator| json!({"matchExpressions": [{"key": "rank", "operator": operator, "values": ["4"]}]});
        let named = json!({"matchFields": [{"key": NAME, "operator": "In", "values": ["a"]}]});
        for (written, expected) in [
            (json!("a"), true),
            (json!("b"), false),
            (json!(true), true),
            (json!(false), false),
            (json!({}), true),
            (json!({"matchLabels": {"zone": "z"}}), true),
            (json!({"matchLabels": {"zone": "y"}}), false),
            (json!({"zone": "z"}), false),
            (terms(json!([{}])), false),
            (terms(json!([rank("Gt")])), true),
            (terms(json!([rank("Lt")])), false),
            (terms(json!([rank("Lt"), named])), true),
        ] {
            let reach = Reach::parse(&written.to_string());
            assert_eq!(
                reach.is_some_and(|it| it.includes(&node)),
                expected,
                "{written}"
            );
        }
    }
}
