//! Keeps pods off nodes that lack room, and scores nodes by how full they would be.

mod scoring;

use std::collections::BTreeMap;

use berth_sdk::{BatchFilter, Nodes, Plugin, Pod, PreFilter, Rejection, Result, Verdicts};
use serde::Deserialize;

/// In the order in which kube-scheduler reports them.
const BUILT_IN: [&str; 3] = ["cpu", "memory", "ephemeral-storage"];

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
struct NodeResourcesFit {
    ignored_resources: Vec<String>,
    ignored_resource_groups: Vec<String>,
    scoring_strategy: scoring::Strategy,
}

berth_sdk::export!(NodeResourcesFit: BatchFilter, BatchScore);

impl Plugin for NodeResourcesFit {
    const READS: &[&str] = &[
        "pod:requests",
        "pod:nonZeroRequests",
        "pod:deviceClasses",
        "node:allocatable",
        "node:requested@freed",
        "no-cycle-state",
    ];

    fn validate(&self) -> Result<()> {
        if self
            .ignored_resource_groups
            .iter()
            .any(|group| group.contains('/'))
        {
            return Err(
                "ignoredResourceGroups: a group is the part of a name before the slash".into(),
            );
        }
        self.scoring_strategy.validate()
    }
}

impl BatchFilter for NodeResourcesFit {
    type State = Vec<(String, i64)>;

    fn pre_filter(&self, pod: &Pod) -> Result<PreFilter<Self::State>> {
        let mut requests: BTreeMap<String, i64> = pod.get("requests")?;
        let mut checked: Vec<_> = BUILT_IN
            .iter()
            .filter_map(|name| requests.remove_entry(*name))
            .collect();
        checked.extend(requests.into_iter().filter(|(name, _)| !self.ignores(name)));
        Ok(PreFilter::Proceed(checked))
    }

    fn filter_batch(&self, requests: &Self::State, pod: &Pod, nodes: &Nodes) -> Result<Verdicts> {
        let mut verdicts = Verdicts::passing(nodes.len());
        let room = |resource| {
            nodes
                .allocatable(resource)
                .iter()
                .zip(nodes.requested(resource))
        };
        verdicts.reject_also(room("pods").map(|(total, used)| used >= total), || {
            Rejection::new("Too many pods")
        });
        for (resource, request) in requests {
            let reason = || format!("Insufficient {resource}");
            let too_full =
                room(resource).map(|(total, used)| (*request > total - used) & (request <= total));
            verdicts.reject_also(too_full, || Rejection::new(reason()));
            // A node that has none may offer it as devices, which DynamicResources judges.
            let is_device = resource.contains('/')
                && pod.field(&format!("deviceClasses[{resource}]")).is_some();
            let too_small = nodes
                .allocatable(resource)
                .iter()
                .map(|total| (request > total) & !(is_device & (*total == 0)));
            verdicts.reject_also(too_small, || Rejection::unresolvable(reason()));
        }
        Ok(verdicts)
    }
}

impl NodeResourcesFit {
    /// Only extended resources can be ignored.
    fn ignores(&self, resource: &str) -> bool {
        resource.split_once('/').is_some_and(|(group, _)| {
            self.ignored_resources.iter().any(|it| it == resource)
                || self.ignored_resource_groups.iter().any(|it| it == group)
        })
    }
}

#[cfg(test)]
mod tests {
    use berth_sdk::testing::{Cluster, configure, json, offering, requesting};

    use super::NodeResourcesFit;

    fn cluster() -> Cluster {
        let node = offering(json!({"cpu": 4, "memory": "4Gi", "pods": 2}));
        Cluster::new()
            .node("a", node)
            .pod_on("a", requesting(json!({"cpu": 3, "memory": "5Gi"})))
    }

    #[test]
    fn every_shortfall_is_reported_and_only_requested_resources_count() {
        for (requests, expected) in [
            (json!({"cpu": 1}), "pass"),
            (json!({"cpu": "1001m"}), "Insufficient cpu"),
            (
                json!({"a.b/gpu": 1, "cpu": 9, "memory": 1}),
                "Insufficient cpu, Insufficient memory, Insufficient a.b/gpu",
            ),
        ] {
            assert_eq!(
                cluster().filter(&NodeResourcesFit::default(), requesting(requests)),
                [expected]
            );
        }
    }

    #[test]
    fn even_a_pod_that_requests_nothing_needs_a_slot() {
        let mut full = cluster().pod_on("a", json!({}));
        assert_eq!(
            full.filter(&NodeResourcesFit::default(), json!({})),
            ["Too many pods"]
        );
    }

    #[test]
    fn ignored_resources_are_not_checked() {
        let config = json!({"ignoredResources": ["a.b/gpu"], "ignoredResourceGroups": ["c.d"]});
        let plugin: NodeResourcesFit = configure(config).unwrap();
        let pod = requesting(json!({"a.b/gpu": 1, "c.d/fpga": 1, "a.b/tpu": 1}));
        assert_eq!(cluster().filter(&plugin, pod), ["Insufficient a.b/tpu"]);
    }
}
