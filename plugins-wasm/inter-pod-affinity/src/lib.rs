//! Draws pods towards other pods, or keeps them apart.

mod filter;
mod score;

use berth_sdk::k8s::PodAffinityTerm;
use berth_sdk::pods::Selection;
use berth_sdk::{Nodes, Plugin, Pod, Result};
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
struct InterPodAffinity {
    /// What a placed pod's required affinity for the incoming pod adds to its domain's score.
    hard_pod_affinity_weight: u8,
    ignore_preferred_terms_of_existing_pods: bool,
}

berth_sdk::export!(InterPodAffinity: BatchFilter, BatchScore, Normalize);

impl Default for InterPodAffinity {
    fn default() -> Self {
        Self {
            hard_pod_affinity_weight: 1,
            ignore_preferred_terms_of_existing_pods: false,
        }
    }
}

impl Plugin for InterPodAffinity {
    const READS: &[&str] = &[
        "pod:metadata.namespace",
        "pod:metadata.labels",
        "pod:spec.affinity.podAffinity",
        "pod:spec.affinity.podAntiAffinity",
        "cluster:metadata.labels",
        "cluster:pods",
        "objects:v1/Namespace",
        "no-cycle-state",
    ];

    fn validate(&self) -> Result<()> {
        if self.hard_pod_affinity_weight > 100 {
            Err("hardPodAffinityWeight is at most 100".into())
        } else {
            Ok(())
        }
    }
}

/// A term that names no namespace means its owner's.
fn with_namespace(mut term: PodAffinityTerm, pod: &Pod) -> PodAffinityTerm {
    if term.namespaces.is_empty() && term.namespace_selector.is_none() {
        term.namespaces.push(pod.namespace().into());
    }
    term
}

/// The node of each pod that matches all the terms.
fn nodes_of_matches(all: &Nodes, terms: &[PodAffinityTerm]) -> Vec<u32> {
    let counts = all.count_pods(&Selection::of_terms(terms.to_vec()).with_terminating());
    let mut nodes = Vec::new();
    for (first, counts) in (0..).step_by(16).zip(counts.chunks(16)) {
        // Few nodes have a match, and a whole chunk is tested at once.
        if counts.iter().fold(0, |any, count| any | count) != 0 {
            (first..)
                .zip(counts)
                .for_each(|(node, count)| nodes.extend(std::iter::repeat_n(node, *count as usize)));
        }
    }
    nodes
}

/// A sum for each topology domain: by label key, then by the id of the label's value.
#[derive(Default)]
struct Sums(Vec<(String, Vec<i32>)>);

impl Sums {
    /// Adds to the domain of each of the nodes. A node without the label is in none.
    fn add(&mut self, all: &Nodes, key: &str, nodes: &[u32], amount: i32) {
        if nodes.is_empty() {
            return;
        }
        let column = all.label(key);
        let mut domains = nodes
            .iter()
            .map(|node| column.ids()[*node as usize] as usize)
            .filter(|id| *id != 0)
            .peekable();
        if domains.peek().is_some() {
            let position = self
                .0
                .iter()
                .position(|(known, _)| known == key)
                .unwrap_or_else(|| {
                    self.0.push((key.into(), vec![0; column.id_limit()]));
                    self.0.len() - 1
                });
            let sums = &mut self.0[position].1;
            domains.for_each(|id| sums[id] = sums[id].saturating_add(amount));
        }
    }

    fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// For each key, the sum of each node's domain.
    fn by_key<'a>(&'a self, nodes: &'a Nodes) -> impl Iterator<Item = impl Iterator<Item = i32>> {
        self.0
            .iter()
            .map(|(key, sums)| nodes.label(key).ids().iter().map(|id| sums[*id as usize]))
    }
}

#[cfg(test)]
mod tests {
    use berth_sdk::testing::{Cluster, configure, json, labelled};

    use super::InterPodAffinity;

    const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";

    macro_rules! pod {
        ($app:expr, $kind:expr, $other:expr) => {
            json!({"metadata": {"labels": {"app": $app}}, "spec": {"affinity": {$kind: {REQUIRED: [
                {"topologyKey": "zone", "labelSelector": {"matchLabels": {"app": $other}}}]}}}})
        };
    }

    fn cluster() -> Cluster {
        let zones = Cluster::new()
            .node("a", labelled(json!({"zone": "x"})))
            .node("b", labelled(json!({"zone": "y"})));
        zones.node("no-zone", json!({}))
    }

    #[test]
    fn required_terms_bind_in_both_directions() {
        let mut cluster = cluster().pod_on("a", pod!("db", "podAntiAffinity", "batch"));
        for (pod, expected) in [
            (pod!("web", "podAffinity", "db"), [true, false, false]),
            (pod!("web", "podAntiAffinity", "db"), [false, true, true]),
            (labelled(json!({"app": "batch"})), [false, true, true]),
            (pod!("web", "podAffinity", "cache"), [false; 3]),
            // The first of a group that wants to be together may go to any zone.
            (pod!("web", "podAffinity", "web"), [true, true, false]),
        ] {
            let verdicts = cluster.filter(&InterPodAffinity::default(), pod.clone());
            assert!(
                verdicts
                    .iter()
                    .map(|verdict| verdict == "pass")
                    .eq(expected),
                "{pod}: {verdicts:?}"
            );
        }
    }

    #[test]
    fn a_placed_pods_required_affinity_draws_with_the_hard_weight() {
        let mut cluster = cluster().pod_on("b", pod!("db", "podAffinity", "web"));
        let mut scores = |config| {
            cluster.score(
                &configure::<InterPodAffinity>(config).unwrap(),
                labelled(json!({"app": "web"})),
            )
        };
        assert_eq!(scores(json!({"hardPodAffinityWeight": 5})), [0.0, 5.0, 0.0]);
        assert!(scores(json!({"hardPodAffinityWeight": 0})).is_empty());
        assert!(scores(json!({"ignorePreferredTermsOfExistingPods": true})).is_empty());
    }
}
