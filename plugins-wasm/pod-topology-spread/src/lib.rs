//! Spreads a group of pods evenly over zones, nodes or any other label.

mod constraint;
mod filter;
mod group;
mod score;

use berth_sdk::{Plugin, Pod, Result};
use serde::Deserialize;

use self::constraint::{Constraint, HOSTNAME, When};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
struct PodTopologySpread {
    default_constraints: Vec<Constraint>,
    defaulting_type: Defaulting,
}

#[derive(Default, PartialEq, Deserialize)]
enum Defaulting {
    #[default]
    System,
    List,
}

/// The constraints of one kind that apply to a pod.
struct Constraints {
    list: Vec<Constraint>,
    /// The system's defaults must work in clusters without zones, so nodes need not have every key.
    needs_every_key: bool,
}

berth_sdk::export!(PodTopologySpread: BatchFilter, BatchScore, Normalize);

impl Plugin for PodTopologySpread {
    const READS: &[&str] = &[
        "pod:metadata.namespace",
        "pod:metadata.labels",
        "pod:metadata.ownerReferences",
        "pod:spec.topologySpreadConstraints",
        "pod:spec.nodeSelector",
        "pod:spec.affinity.nodeAffinity",
        "pod:spec.tolerations",
        "cluster:metadata.name",
        "cluster:metadata.labels",
        "cluster:spec.taints",
        "cluster:pods",
        "objects:v1/Service",
        "objects:v1/ReplicationController",
        "objects:apps/v1/ReplicaSet",
        "objects:apps/v1/StatefulSet",
        "feasible",
        "no-cycle-state",
    ];

    fn validate(&self) -> Result<()> {
        if self.defaulting_type == Defaulting::System && !self.default_constraints.is_empty() {
            return Err("defaultConstraints needs defaultingType: List".into());
        }
        if self
            .default_constraints
            .iter()
            .any(|it| it.max_skew == 0 || it.label_selector.is_some())
        {
            return Err(
                "a default constraint needs a maxSkew above 0, and no labelSelector".into(),
            );
        }
        Ok(())
    }
}

impl PodTopologySpread {
    fn constraints(&self, pod: &Pod, when: When) -> Result<Option<Constraints>> {
        let mut list: Vec<Constraint> = pod.get("spec.topologySpreadConstraints")?;
        let has_own = !list.is_empty();
        let by_system = !has_own && self.defaulting_type == Defaulting::System;
        if by_system {
            list = vec![
                Constraint::soft(HOSTNAME, 3),
                Constraint::soft("topology.kubernetes.io/zone", 5),
            ];
        } else if !has_own {
            list.clone_from(&self.default_constraints);
        }
        list.retain(|it| it.when_unsatisfiable == when);
        if list.is_empty() {
            return Ok(None);
        }
        if has_own {
            list.iter_mut()
                .for_each(|it| it.apply_match_label_keys(pod));
        } else {
            let Some(selector) = group::selector(pod)? else {
                return Ok(None);
            };
            list.iter_mut()
                .for_each(|it| it.label_selector = Some(selector.clone()));
        }
        Ok(Some(Constraints {
            list,
            needs_every_key: !by_system,
        }))
    }
}

#[cfg(test)]
mod tests {
    use berth_sdk::testing::{Cluster, configure, json, labelled};

    use super::PodTopologySpread;

    const SKEWED: &str = "node(s) didn't match pod topology spread constraints";

    /// Zone x has two web pods and zone y has one.
    fn cluster() -> Cluster {
        let web = || labelled(json!({"app": "web", "rev": "1"}));
        let zones = Cluster::new()
            .node("a", labelled(json!({"zone": "x"})))
            .node("b", labelled(json!({"zone": "y"})));
        zones
            .pod_on("a", web())
            .pod_on("a", web())
            .pod_on("b", web())
    }

    #[test]
    fn a_hard_constraint_bounds_the_gap_to_the_emptiest_domain() {
        for (key, value, expected) in [
            ("maxSkew", json!(1), [SKEWED, "pass"]),
            ("maxSkew", json!(2), ["pass", "pass"]),
            ("minDomains", json!(3), [SKEWED, SKEWED]),
            ("matchLabelKeys", json!(["rev"]), ["pass", "pass"]),
            ("labelSelector", json!({}), ["pass", "pass"]),
        ] {
            let mut constraint = json!({"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule",
                "labelSelector": {"matchLabels": {"app": "web"}}});
            constraint[key] = value;
            let mut pod = labelled(json!({"app": "web", "rev": "2"}));
            pod["spec"] = json!({"topologySpreadConstraints": [constraint]});
            assert_eq!(
                cluster().filter(&PodTopologySpread::default(), pod),
                expected,
                "{constraint}"
            );
        }
    }

    #[test]
    fn listed_defaults_apply_to_the_pods_of_a_service() {
        let constraint =
            json!({"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule"});
        let plugin: PodTopologySpread =
            configure(json!({"defaultingType": "List", "defaultConstraints": [constraint]}))
                .unwrap();
        let pod = || labelled(json!({"app": "web"}));
        assert_eq!(cluster().filter(&plugin, pod()), ["pass", "pass"]);
        let service = json!({"metadata": {"name": "web", "namespace": "default"}, "spec": {"selector": {"app": "web"}}});
        assert_eq!(
            cluster()
                .object("v1/Service", service)
                .filter(&plugin, pod()),
            [SKEWED, "pass"]
        );
    }
}
