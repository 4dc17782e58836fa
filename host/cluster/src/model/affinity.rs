//! Inter-pod affinity terms, which the cache indexes so that a plugin can ask which placed pods
//! have a term that selects the incoming pod.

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
    /// As in Kubernetes, a term with no label selector matches no pod.
    pub fn matches<'a>(
        &self,
        pod: &Identity,
        namespace_labels: impl Fn(&Name) -> Option<&'a Labels>,
    ) -> bool {
        let Some(label_selector) = &self.label_selector else {
            return false;
        };
        label_selector.matches(&pod.labels)
            && self.covers_namespace(&pod.namespace, namespace_labels)
    }

    pub fn covers_namespace<'a>(
        &self,
        namespace: &Name,
        namespace_labels: impl Fn(&Name) -> Option<&'a Labels>,
    ) -> bool {
        if self.namespaces.contains(namespace) {
            return true;
        }
        let Some(namespace_selector) = &self.namespace_selector else {
            return false;
        };
        namespace_selector.matches(namespace_labels(namespace).unwrap_or(&Labels::default()))
    }
}

/// Whether a term is affinity or anti-affinity, and required or preferred.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TermKind {
    pub anti: bool,
    pub required: bool,
    /// 0 for a required term.
    pub weight: i32,
}

/// An inter-pod affinity term. Its namespaces are filled in, so it means the same on any pod.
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

    /// Every term of a pod in this namespace.
    pub(crate) fn decode_all(decoder: &mut Decoder, namespace: &Name) -> Box<[Arc<Self>]> {
        let affinity: Affinity = decoder.read("spec", "affinity");
        let mut terms = Vec::new();
        for (anti, rules) in [
            (false, affinity.pod_affinity),
            (true, affinity.pod_anti_affinity),
        ] {
            let rules = rules.unwrap_or_default();
            for selector in rules.required {
                let kind = TermKind {
                    anti,
                    required: true,
                    weight: 0,
                };
                terms.push(Self::new(kind, selector, namespace));
            }
            for term in rules.preferred {
                let kind = TermKind {
                    anti,
                    required: false,
                    weight: term.weight,
                };
                terms.push(Self::new(kind, term.pod_affinity_term, namespace));
            }
        }
        terms.into()
    }

    fn new(kind: TermKind, mut selector: PodSelector, own_namespace: &Name) -> Arc<Self> {
        if selector.namespaces.is_empty() && selector.namespace_selector.is_none() {
            selector.namespaces.push(own_namespace.clone());
        }
        Arc::new(Self { kind, selector })
    }
}
