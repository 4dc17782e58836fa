use serde::Deserialize;

use super::{LabelSelector, Labels, Operator, Requirement};
use crate::{Column, Nodes, Pod, Result};

/// Matches a node if any of its terms does.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeSelector {
    pub node_selector_terms: Vec<NodeSelectorTerm>,
}

/// Matches a node if it has requirements, and the node meets them all.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeSelectorTerm {
    pub match_expressions: Vec<Requirement>,
    /// On `metadata.name`.
    pub match_fields: Vec<Requirement>,
}

/// A pod's `nodeSelector` and required node affinity together.
#[derive(Clone, Debug)]
pub struct RequiredNodeAffinity {
    pub labels: LabelSelector,
    pub selector: Option<NodeSelector>,
}

impl NodeSelector {
    /// For each node. Reads `node:metadata.labels` and `node:metadata.name`.
    pub fn select(&self, nodes: &Nodes) -> Vec<bool> {
        let mut selected = vec![false; nodes.len()];
        let mut add = |more: Vec<bool>| {
            selected
                .iter_mut()
                .zip(more)
                .for_each(|(selected, more)| *selected |= more)
        };
        // A list of allowed hosts has a term for each, and a pass over the nodes for each would be quadratic.
        let is_same_list = |a: &NodeSelectorTerm, b: &NodeSelectorTerm| matches!((a.listing(), b.listing()), (Some((a, _)), Some((b, _))) if a == b);
        for terms in self.node_selector_terms.chunk_by(is_same_list) {
            let Some((label, _)) = terms[0].listing() else {
                add(terms[0].select(nodes));
                continue;
            };
            let column = label.map_or_else(|| nodes.field("metadata.name"), |key| nodes.label(key));
            let values: Vec<&String> = terms
                .iter()
                .filter_map(|it| it.listing())
                .flat_map(|(_, values)| values)
                .collect();
            add(column.is_any_of(&values));
        }
        selected
    }
}

impl NodeSelectorTerm {
    /// If all that it does is list values: their label, or None for names, and the values.
    fn listing(&self) -> Option<(Option<&str>, &[String])> {
        let (label, only) = match (&*self.match_expressions, &*self.match_fields) {
            ([only], []) => (Some(&*only.key), only),
            ([], [only]) => (None, only),
            _ => return None,
        };
        (only.operator == Operator::In).then_some((label, &only.values))
    }

    pub fn select(&self, nodes: &Nodes) -> Vec<bool> {
        let mut selected =
            vec![!self.match_expressions.is_empty() || !self.match_fields.is_empty(); nodes.len()];
        self.match_expressions
            .iter()
            .for_each(|it| it.narrow(&mut selected, nodes.label(&it.key)));
        self.match_fields
            .iter()
            .for_each(|it| it.narrow(&mut selected, nodes.field("metadata.name")));
        selected
    }
}

impl LabelSelector {
    /// For each node, whether its labels match. Reads `node:metadata.labels`.
    pub fn select(&self, nodes: &Nodes) -> Vec<bool> {
        let mut selected = vec![true; nodes.len()];
        for (key, value) in &self.match_labels.0 {
            Requirement::equals(key, value).narrow(&mut selected, nodes.label(key));
        }
        self.match_expressions
            .iter()
            .for_each(|it| it.narrow(&mut selected, nodes.label(&it.key)));
        selected
    }
}

impl Requirement {
    fn narrow(&self, selected: &mut [bool], column: &Column) {
        let accepted: Vec<bool> = match self.operator {
            Operator::In | Operator::NotIn => column.is_any_of(&self.values),
            Operator::Exists | Operator::DoesNotExist => {
                column.ids().iter().map(|id| *id != 0).collect()
            }
            Operator::Gt | Operator::Lt => (0..selected.len())
                .map(|node| self.accepts(column.get(node)))
                .collect(),
        };
        let negated = matches!(self.operator, Operator::NotIn | Operator::DoesNotExist);
        selected
            .iter_mut()
            .zip(accepted)
            .for_each(|(selected, accepted)| *selected &= accepted != negated);
    }
}

impl RequiredNodeAffinity {
    /// None if the pod has neither. Reads `pod:spec.nodeSelector` and `pod:spec.affinity.nodeAffinity`.
    pub fn of(pod: &Pod) -> Result<Option<Self>> {
        let labels = LabelSelector::from(pod.get::<Labels>("spec.nodeSelector")?);
        let selector: Option<_> =
            pod.get("spec.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution")?;
        Ok((!labels.is_empty() || selector.is_some()).then_some(Self { labels, selector }))
    }

    pub fn select(&self, nodes: &Nodes) -> Vec<bool> {
        let mut selected = self.labels.select(nodes);
        if let Some(selector) = &self.selector {
            selected
                .iter_mut()
                .zip(selector.select(nodes))
                .for_each(|(selected, also)| *selected &= also);
        }
        selected
    }
}
