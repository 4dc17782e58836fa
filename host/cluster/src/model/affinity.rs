use std::sync::Arc;

use serde::Deserialize;

use super::decode::{Decoder, or_default};
use super::{Identity, Labels, Selector};
use crate::Name;

/// Picks pods by their labels and their namespace, in the shape of a pod affinity term.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct PodSelector {
    pub label_selector: Option<Selector>,
    #[serde(deserialize_with = "or_default")]
    pub namespaces: Vec<Name>,
    pub namespace_selector: Option<Selector>,
    #[serde(deserialize_with = "or_default")]
    topology_key: String,
}

impl PodSelector {
    pub fn matches<'a>(
        &self,
        pod: &Identity,
        namespace_labels: impl Fn(&Name) -> Option<&'a Labels>,
    ) -> bool {
        let selects_namespace = |selector: &Selector| {
            selector.matches(namespace_labels(&pod.namespace).unwrap_or(&Labels::default()))
        };
        self.label_selector
            .as_ref()
            .is_some_and(|selector| selector.matches(&pod.labels))
            && (self.namespaces.contains(&pod.namespace)
                || self
                    .namespace_selector
                    .as_ref()
                    .is_some_and(selects_namespace))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TermKind {
    pub anti: bool,
    pub required: bool,
    /// 0 for a required term.
    pub weight: i32,
}

/// An inter-pod affinity term with its namespaces filled in, so that it means the same on any pod.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct AffinityTerm {
    pub kind: TermKind,
    pub(crate) selector: PodSelector,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Affinity {
    pod_affinity: Option<Rules>,
    pod_anti_affinity: Option<Rules>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Rules {
    #[serde(
        rename = "requiredDuringSchedulingIgnoredDuringExecution",
        deserialize_with = "or_default"
    )]
    required: Vec<PodSelector>,
    #[serde(
        rename = "preferredDuringSchedulingIgnoredDuringExecution",
        deserialize_with = "or_default"
    )]
    preferred: Vec<Weighted>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Weighted {
    weight: i32,
    pod_affinity_term: PodSelector,
}

impl AffinityTerm {
    pub fn topology_key(&self) -> &str {
        &self.selector.topology_key
    }

    pub(crate) fn decode_all(decoder: &mut Decoder, namespace: &Name) -> Box<[Arc<Self>]> {
        let affinity: Affinity = decoder.read("spec", "affinity");
        let mut terms = Vec::new();
        for (anti, rules) in [
            (false, affinity.pod_affinity),
            (true, affinity.pod_anti_affinity),
        ] {
            let Rules {
                required,
                preferred,
            } = rules.unwrap_or_default();
            let required = required.into_iter().map(|selector| (true, 0, selector));
            let preferred = preferred
                .into_iter()
                .map(|term| (false, term.weight, term.pod_affinity_term));
            for (required, weight, mut selector) in required.chain(preferred) {
                if selector.namespaces.is_empty() && selector.namespace_selector.is_none() {
                    selector.namespaces.push(namespace.clone());
                }
                terms.push(Arc::new(Self {
                    kind: TermKind {
                        anti,
                        required,
                        weight,
                    },
                    selector,
                }));
            }
        }
        terms.into()
    }
}
