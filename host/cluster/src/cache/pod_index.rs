//! Finds the placed pods that a selector matches, and the affinity terms that select a pod.

use serde::Deserialize;

use super::tallies::{Anchor, Anchored, Tallies, Tally};
use super::{NodeId, Objects};
use crate::model::{Identity, Operator, PodSelector};
use crate::{AffinityTerm, Pod};

/// The pods that match every term.
#[derive(Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Selection {
    terms: Vec<PodSelector>,
    #[serde(default)]
    pub(super) include_terminating: bool,
}

/// Placed pods by their labels and by their affinity terms, so that no query walks all pods.
#[derive(Default)]
pub(crate) struct PodIndex {
    identities: Tallies<Identity>,
    terms: Tallies<AffinityTerm>,
}

impl PodIndex {
    pub fn add(&mut self, node: NodeId, pod: &Pod) {
        self.identities.add(&pod.identity, node);
        for term in &pod.terms {
            self.terms.add(term, node);
        }
    }

    pub fn remove(&mut self, node: NodeId, pod: &Pod) {
        self.identities.remove(&pod.identity, node);
        for term in &pod.terms {
            self.terms.remove(term, node);
        }
    }

    /// Adds each node's number of matching pods to `counts`.
    pub fn count(&self, selection: &Selection, objects: &Objects, counts: &mut [u32]) {
        for tally in self.matching(selection, objects) {
            for (node, count) in &tally.nodes {
                counts[*node as usize] += count;
            }
        }
    }

    /// The tally of each identity that the selection matches.
    pub fn matching<'a>(
        &'a self,
        selection: &'a Selection,
        objects: &'a Objects,
    ) -> impl Iterator<Item = &'a Tally<Identity>> {
        let searches = selection.terms.iter().flat_map(searches);
        let cheapest = searches.min_by_key(|anchors| self.identities.cost(anchors));
        let candidates = self
            .identities
            .find(cheapest.as_deref().unwrap_or(&[Anchor::ANY]));
        candidates.filter(|tally| selection.matches(&tally.key, objects))
    }

    /// Each term that selects the pod, with the node of each pod that carries it, in a fixed order.
    pub fn terms_selecting(
        &self,
        pod: &Pod,
        objects: &Objects,
    ) -> Vec<(&AffinityTerm, Vec<NodeId>)> {
        if self.terms.is_empty() {
            return Vec::new();
        }
        let mut found = Vec::new();
        for tally in self.terms.find(&pod.identity.anchors()) {
            let term = &*tally.key;
            if !term
                .selector
                .matches(&pod.identity, |name| objects.namespace_labels(name))
            {
                continue;
            }
            let mut nodes = Vec::new();
            for (node, count) in &tally.nodes {
                nodes.extend(std::iter::repeat_n(*node, *count as usize));
            }
            nodes.sort_unstable();
            found.push((term, nodes));
        }
        found.sort_unstable_by(|(a, on_a), (b, on_b)| {
            (a.kind, a.topology_key(), on_a).cmp(&(b.kind, b.topology_key(), on_b))
        });
        found
    }
}

impl Selection {
    /// Its only term, if that takes every pod of its namespaces.
    pub(super) fn whole_namespaces(&self) -> Option<&PodSelector> {
        match &*self.terms {
            [term] if term.label_selector.as_ref()?.is_empty() => Some(term),
            _ => None,
        }
    }

    pub(crate) fn matches(&self, pod: &Identity, objects: &Objects) -> bool {
        (self.include_terminating || !pod.terminating)
            && self
                .terms
                .iter()
                .all(|term| term.matches(pod, |name| objects.namespace_labels(name)))
    }
}

/// Ways to find a selector's pods. Each matching pod has at least one anchor of every way.
fn searches(selector: &PodSelector) -> Vec<Vec<Anchor>> {
    let Some(labels) = &selector.label_selector else {
        return vec![Vec::new()];
    };
    let by_label = labels.requirements.iter().filter_map(|requirement| {
        let key = &requirement.key;
        match requirement.operator {
            Operator::In => {
                let values = requirement.values.iter();
                Some(values.map(|value| Anchor::label(key, value)).collect())
            }
            Operator::Exists => Some(vec![Anchor::key(key)]),
            Operator::NotIn | Operator::DoesNotExist => None,
        }
    });
    let by_namespace = match selector.namespace_selector {
        Some(_) => vec![Anchor::ANY],
        None => selector
            .namespaces
            .iter()
            .map(|name| Anchor::namespace(name))
            .collect(),
    };
    by_label.chain([by_namespace]).collect()
}

impl Anchored for Identity {
    fn anchors(&self) -> Vec<Anchor> {
        let labels = self
            .labels
            .iter()
            .flat_map(|(key, value)| [Anchor::key(key), Anchor::label(key, value)]);
        labels
            .chain([Anchor::namespace(&self.namespace), Anchor::ANY])
            .collect()
    }
}

impl Anchored for AffinityTerm {
    fn anchors(&self) -> Vec<Anchor> {
        searches(&self.selector)
            .into_iter()
            .next()
            .unwrap_or_default()
    }
}
