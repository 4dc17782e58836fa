//! Questions about the pods that are placed already. Indexes answer them, so none walks all pods.

use serde::Serialize;

use crate::k8s::{LabelSelector, PodAffinityTerm};
use crate::{Pod, imports};

/// The pods that match every term. [`crate::Nodes::count_pods`] counts them.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Selection {
    terms: Vec<PodAffinityTerm>,
    include_terminating: bool,
}

impl Selection {
    /// The pods of one namespace that match a selector.
    pub fn new(namespace: &str, selector: LabelSelector) -> Self {
        let namespaces = vec![namespace.to_owned()];
        Self::of_terms(vec![PodAffinityTerm {
            label_selector: Some(selector),
            namespaces,
            ..Default::default()
        }])
    }

    /// Every pod of these namespaces. Summing their requests costs one lookup for each.
    pub fn of_namespaces(namespaces: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self::of_terms(vec![PodAffinityTerm {
            label_selector: Some(LabelSelector::default()),
            namespaces: namespaces.into_iter().map(Into::into).collect(),
            ..Default::default()
        }])
    }

    /// A term with no namespaces and no namespace selector matches nothing.
    pub fn of_terms(terms: Vec<PodAffinityTerm>) -> Self {
        Self {
            terms,
            include_terminating: false,
        }
    }

    pub fn with_terminating(self) -> Self {
        Self {
            include_terminating: true,
            ..self
        }
    }

    pub(crate) fn to_json(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }
}

/// For each resource, what the selected pods request in all. For `pods`, it is their number.
///
/// Reads `cluster:pods`.
pub fn requested(selection: &Selection, resources: &[impl AsRef<str>]) -> Vec<i64> {
    let resources: Vec<String> = resources.iter().map(|it| it.as_ref().into()).collect();
    imports::pods::requested(&selection.to_json(), &resources)
}

/// The other pods for which preemption keeps room. `status.nominatedNodeName` says where.
///
/// Reads `cluster:nominated`.
pub fn nominated() -> Vec<Pod> {
    imports::pods::nominated()
        .into_iter()
        .map(Pod::other)
        .collect()
}

/// An inter-pod affinity term of placed pods.
#[derive(Debug)]
#[non_exhaustive]
pub struct PlacedTerm {
    pub anti: bool,
    pub required: bool,
    /// 0 for a required term.
    pub weight: i32,
    pub topology_key: String,
    /// For each pod that carries the term, its node's position in [`crate::Nodes::all`].
    pub nodes: Vec<u32>,
}

/// The terms that select the pod being scheduled.
///
/// Reads `cluster:pods`, `pod:metadata.labels` and `pod:metadata.namespace`.
pub fn terms_selecting_pod() -> Vec<PlacedTerm> {
    let terms = imports::pods::terms_selecting_pod().into_iter();
    terms
        .map(|it| PlacedTerm {
            anti: it.anti,
            required: it.required,
            weight: it.weight,
            topology_key: it.topology_key,
            nodes: it.nodes,
        })
        .collect()
}
