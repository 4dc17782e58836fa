use std::slice;

use berth_sdk::k8s::{Labels, PodAffinityTerm};
use berth_sdk::{BatchFilter, Nodes, Pod, PreFilter, Rejection, Result, Verdicts, objects, pods};

use crate::{InterPodAffinity, Sums, nodes_of_matches, with_namespace};

const AFFINITY: &str = "spec.affinity.podAffinity.requiredDuringSchedulingIgnoredDuringExecution";
const ANTI_AFFINITY: &str =
    "spec.affinity.podAntiAffinity.requiredDuringSchedulingIgnoredDuringExecution";

#[derive(Default)]
pub struct Domains {
    /// The keys of the pod's affinity terms.
    needed_keys: Vec<String>,
    /// Those with a pod that matches all its affinity terms.
    attracting: Sums,
    /// No such pod exists and this is one, so it may start its group anywhere.
    is_first: bool,
    avoided: Sums,
    /// Those with a pod whose anti-affinity selects this one.
    repelling: Sums,
}

impl BatchFilter for InterPodAffinity {
    type State = Domains;

    fn pre_filter(&self, pod: &Pod) -> Result<PreFilter<Domains>> {
        let terms = |path| -> Result<Vec<_>> {
            Ok(pod
                .get::<Vec<_>>(path)?
                .into_iter()
                .map(|term| with_namespace(term, pod))
                .collect())
        };
        let affinity = terms(AFFINITY)?;
        let anti_affinity = terms(ANTI_AFFINITY)?;
        let mut placed = pods::terms_selecting_pod();
        placed.retain(|term| term.anti && term.required);
        if affinity.is_empty() && anti_affinity.is_empty() && placed.is_empty() {
            return Ok(PreFilter::Skip);
        }

        let all = Nodes::all();
        let mut domains = Domains::default();
        if !affinity.is_empty() {
            let matches = nodes_of_matches(&all, &affinity);
            for term in &affinity {
                domains
                    .attracting
                    .add(&all, &term.topology_key, &matches, 1);
            }
            domains.is_first = domains.attracting.is_empty() && matches_own_terms(pod, &affinity)?;
            domains.needed_keys = affinity.into_iter().map(|term| term.topology_key).collect();
        }
        for term in &anti_affinity {
            domains.avoided.add(
                &all,
                &term.topology_key,
                &nodes_of_matches(&all, slice::from_ref(term)),
                1,
            );
        }
        placed.iter().for_each(|term| {
            domains
                .repelling
                .add(&all, &term.topology_key, &term.nodes, 1)
        });
        Ok(PreFilter::Proceed(domains))
    }

    fn filter_batch(&self, domains: &Domains, _: &Pod, nodes: &Nodes) -> Result<Verdicts> {
        let mut verdicts = Verdicts::passing(nodes.len());
        let alone = || Rejection::unresolvable("node(s) didn't match pod affinity rules");
        for key in &domains.needed_keys {
            let is_possible =
                domains.is_first || domains.attracting.0.iter().any(|(known, _)| known == key);
            verdicts.reject(
                nodes
                    .label(key)
                    .ids()
                    .iter()
                    .map(|id| *id == 0 || !is_possible),
                alone(),
            );
        }
        for sums in domains.attracting.by_key(nodes) {
            verdicts.reject(sums.map(|pods| pods == 0), alone());
        }
        for (sums, reason) in [
            (
                &domains.avoided,
                "node(s) didn't match pod anti-affinity rules",
            ),
            (
                &domains.repelling,
                "node(s) didn't satisfy existing pods anti-affinity rules",
            ),
        ] {
            sums.by_key(nodes).for_each(|sums| {
                verdicts.reject(sums.map(|pods| pods > 0), Rejection::new(reason))
            });
        }
        Ok(verdicts)
    }
}

fn matches_own_terms(pod: &Pod, terms: &[PodAffinityTerm]) -> Result<bool> {
    let labels: Labels = pod.get("metadata.labels")?;
    let mut namespace: Vec<Labels> = objects::select(
        "v1/Namespace",
        &[("metadata.name", pod.namespace())],
        "metadata.labels",
    )?;
    let namespace = namespace.pop().unwrap_or_default();
    Ok(terms.iter().all(|term| {
        term.label_selector
            .as_ref()
            .is_some_and(|it| it.matches(&labels))
            && (term.namespaces.iter().any(|it| it == pod.namespace())
                || term
                    .namespace_selector
                    .as_ref()
                    .is_some_and(|it| it.matches(&namespace)))
    }))
}
