//! `nodeSelector`, and required and preferred node affinity.

use berth_sdk::k8s::{NodeSelector, NodeSelectorTerm, Operator, RequiredNodeAffinity};
use berth_sdk::{
    BatchFilter, BatchScore, Nodes, Normalize, Plugin, Pod, PreFilter, Rejection, Result, Verdicts,
    normalize,
};
use serde::Deserialize;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
struct NodeAffinity {
    /// Applies to every pod, beside its own.
    added_affinity: Added,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Added {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    required: Option<NodeSelector>,
    #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
    preferred: Vec<Preferred>,
}

#[derive(Deserialize)]
struct Preferred {
    weight: u32,
    #[serde(default)]
    preference: NodeSelectorTerm,
}

berth_sdk::export!(NodeAffinity: BatchFilter, BatchScore, Normalize);

impl Plugin for NodeAffinity {
    const READS: &[&str] = &[
        "pod:spec.nodeSelector",
        "pod:spec.affinity.nodeAffinity",
        "node:metadata.labels",
        "node:metadata.name",
        "no-cycle-state",
    ];
}

impl BatchFilter for NodeAffinity {
    type State = Option<RequiredNodeAffinity>;

    fn pre_filter(&self, pod: &Pod) -> Result<PreFilter<Self::State>> {
        let required = RequiredNodeAffinity::of(pod)?;
        Ok(
            match required
                .as_ref()
                .and_then(|it| named_nodes(it.selector.as_ref()?))
            {
                Some(names) if names.is_empty() => {
                    PreFilter::Reject(Rejection::unresolvable("pod affinity terms conflict"))
                }
                Some(names) => PreFilter::Only(names, required),
                None if required.is_none() && self.added_affinity.required.is_none() => {
                    PreFilter::Skip
                }
                None => PreFilter::Proceed(required),
            },
        )
    }

    fn filter_batch(&self, required: &Self::State, _: &Pod, nodes: &Nodes) -> Result<Verdicts> {
        let mut verdicts = Verdicts::passing(nodes.len());
        let mut require = |selected: Vec<bool>, reason| {
            verdicts.reject(
                selected.into_iter().map(|selected| !selected),
                Rejection::unresolvable(reason),
            );
        };
        if let Some(added) = &self.added_affinity.required {
            require(
                added.select(nodes),
                "node(s) didn't match scheduler-enforced node affinity",
            );
        }
        if let Some(required) = required {
            require(
                required.select(nodes),
                "node(s) didn't match Pod's node affinity/selector",
            );
        }
        Ok(verdicts)
    }
}

/// The only nodes that can match, if every term lists nodes by name, as a DaemonSet's does.
fn named_nodes(selector: &NodeSelector) -> Option<Vec<String>> {
    let mut names = Vec::new();
    for term in &selector.node_selector_terms {
        let mut lists = term
            .match_fields
            .iter()
            .filter(|it| it.operator == Operator::In)
            .map(|it| &it.values);
        let first = lists.next()?;
        names.extend(
            first
                .iter()
                .filter(|name| lists.clone().all(|list| list.contains(name)))
                .cloned(),
        );
    }
    (!selector.node_selector_terms.is_empty()).then_some(names)
}

impl BatchScore for NodeAffinity {
    type State = Vec<Preferred>;

    fn pre_score(&self, pod: &Pod) -> Result<Option<Self::State>> {
        let own: Vec<Preferred> =
            pod.get("spec.affinity.nodeAffinity.preferredDuringSchedulingIgnoredDuringExecution")?;
        Ok((!own.is_empty() || !self.added_affinity.preferred.is_empty()).then_some(own))
    }

    fn score_batch(&self, own: &Self::State, _: &Pod, nodes: &Nodes) -> Result<Vec<f64>> {
        let mut scores = vec![0.0; nodes.len()];
        for Preferred { weight, preference } in own.iter().chain(&self.added_affinity.preferred) {
            for (score, selected) in scores.iter_mut().zip(preference.select(nodes)) {
                *score += if selected { f64::from(*weight) } else { 0.0 };
            }
        }
        Ok(scores)
    }
}

impl Normalize for NodeAffinity {
    fn normalize(&self, scores: &mut [f64]) {
        normalize::share_of_highest(scores);
    }
}

#[cfg(test)]
mod tests {
    use berth_sdk::testing::{Cluster, configure, json, labelled};

    use super::NodeAffinity;

    fn cluster() -> Cluster {
        let nodes = Cluster::new()
            .node("a", labelled(json!({"gen": "1"})))
            .node("b", labelled(json!({"gen": "3"})));
        nodes.node("c", json!({}))
    }

    #[test]
    fn terms_are_alternatives_and_their_requirements_all_hold() {
        let on_label = |operator: &str, values: &[&str]| json!({"matchExpressions": [{"key": "gen", "operator": operator, "values": values}]});
        let on_name = |name: &str| json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [name]}]});
        for (terms, expected) in [
            (json!([on_label("In", &["1", "9"])]), [true, false, false]),
            (json!([on_label("NotIn", &["1"])]), [false, true, true]),
            (json!([on_label("Exists", &[])]), [true, true, false]),
            (
                json!([on_label("Gt", &["2"]), on_label("DoesNotExist", &[])]),
                [false, true, true],
            ),
            (json!([on_label("Lt", &["x"])]), [false; 3]),
            (json!([on_name("c")]), [false, false, true]),
            (json!([on_name("gone")]), [false; 3]),
            (json!([{}]), [false; 3]),
        ] {
            let required = json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}});
            let verdicts = cluster().filter(
                &NodeAffinity::default(),
                json!({"spec": {"affinity": {"nodeAffinity": required}}}),
            );
            assert!(
                verdicts
                    .iter()
                    .map(|verdict| verdict == "pass")
                    .eq(expected),
                "{terms}: {verdicts:?}"
            );
        }
    }

    #[test]
    fn added_affinity_applies_to_a_pod_with_none() {
        let term = json!({"matchExpressions": [{"key": "gen", "operator": "In", "values": ["3"]}]});
        let plugin: NodeAffinity = configure(json!({"addedAffinity": {
            "requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]},
            "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 7, "preference": term}]}}))
        .unwrap();
        let enforced = "node(s) didn't match scheduler-enforced node affinity";
        assert_eq!(
            cluster().filter(&plugin, json!({})),
            [enforced, "pass", enforced]
        );
        assert_eq!(cluster().score(&plugin, json!({})), [0.0, 7.0, 0.0]);
    }
}
