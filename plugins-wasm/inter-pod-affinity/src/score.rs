use std::slice;

use berth_sdk::k8s::PodAffinityTerm;
use berth_sdk::{BatchScore, Nodes, Normalize, Pod, Result, normalize, pods};
use serde::Deserialize;

use crate::{InterPodAffinity, Sums, nodes_of_matches, with_namespace};

const AFFINITY: &str = "spec.affinity.podAffinity.preferredDuringSchedulingIgnoredDuringExecution";
const ANTI_AFFINITY: &str =
    "spec.affinity.podAntiAffinity.preferredDuringSchedulingIgnoredDuringExecution";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Preferred {
    weight: i16,
    pod_affinity_term: PodAffinityTerm,
}

impl BatchScore for InterPodAffinity {
    type State = Sums;

    fn pre_score(&self, pod: &Pod) -> Result<Option<Sums>> {
        let mut own = Vec::new();
        for (path, sign) in [(AFFINITY, 1), (ANTI_AFFINITY, -1)] {
            let terms = pod.get::<Vec<Preferred>>(path)?.into_iter();
            own.extend(terms.map(|it| {
                (
                    with_namespace(it.pod_affinity_term, pod),
                    sign * i32::from(it.weight),
                )
            }));
        }
        if own.is_empty() && self.ignore_preferred_terms_of_existing_pods {
            return Ok(None);
        }
        let mut placed = pods::terms_selecting_pod();
        placed.retain(|term| !term.required || !term.anti && self.hard_pod_affinity_weight > 0);
        if own.is_empty() && placed.is_empty() {
            return Ok(None);
        }

        let all = Nodes::all();
        let mut sums = Sums::default();
        for (term, weight) in &own {
            sums.add(
                &all,
                &term.topology_key,
                &nodes_of_matches(&all, slice::from_ref(term)),
                *weight,
            );
        }
        for term in placed {
            let weight = if term.required {
                self.hard_pod_affinity_weight.into()
            } else {
                term.weight
            };
            sums.add(
                &all,
                &term.topology_key,
                &term.nodes,
                if term.anti {
                    weight.saturating_neg()
                } else {
                    weight
                },
            );
        }
        Ok((!sums.is_empty()).then_some(sums))
    }

    fn score_batch(&self, sums: &Sums, _: &Pod, nodes: &Nodes) -> Result<Vec<f64>> {
        let mut scores = vec![0.0; nodes.len()];
        for sums in sums.by_key(nodes) {
            scores
                .iter_mut()
                .zip(sums)
                .for_each(|(score, sum)| *score += f64::from(sum));
        }
        Ok(scores)
    }
}

impl Normalize for InterPodAffinity {
    fn normalize(&self, scores: &mut [f64]) {
        normalize::stretch(scores);
    }
}
