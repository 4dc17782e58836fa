//! Puts a pod where its volumes are or can be made, and binds the claims that waited for it.

mod claims;
mod model;
mod plan;
mod pool;
mod provisioning;
mod reserve;
mod score;

use berth_sdk::k8s::Shape;
use berth_sdk::{BatchFilter, Nodes, Plugin, Pod, PreFilter, Result, Verdicts};
use serde::Deserialize;

use self::claims::Claims;
use self::plan::Plan;
use self::pool::Purpose;

#[derive(Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
struct VolumeBinding {
    bind_timeout_seconds: u32,
    /// How a volume's fullness scores. Empty stands for the default, which prefers the emptiest.
    shape: Shape,
}

berth_sdk::export!(VolumeBinding: BatchFilter, BatchScore, Reserve);

impl Default for VolumeBinding {
    fn default() -> Self {
        Self {
            bind_timeout_seconds: 600,
            shape: Shape::default(),
        }
    }
}

impl Plugin for VolumeBinding {
    const READS: &[&str] = &[
        "pod:claims",
        "pod:claimOwner",
        "node:metadata.name",
        "node:metadata.labels",
        "objects:v1/PersistentVolumeClaim",
        "objects:v1/PersistentVolume",
        "objects:storage.k8s.io/v1/StorageClass",
        "objects:storage.k8s.io/v1/CSIDriver",
        "node:objects:v1/PersistentVolume@spec.nodeAffinity.required|*",
        "node:objects:storage.k8s.io/v1/CSIStorageCapacity@nodeTopology",
        "no-cycle-state",
    ];

    fn validate(&self) -> Result<()> {
        self.shape.validate()
    }
}

impl BatchFilter for VolumeBinding {
    type State = Claims;

    fn pre_filter(&self, pod: &Pod) -> Result<PreFilter<Claims>> {
        Claims::of(pod)
    }

    fn filter_batch(&self, claims: &Claims, _: &Pod, nodes: &Nodes) -> Result<Verdicts> {
        Ok(Plan::new(claims, nodes, Purpose::Filter)?.verdicts)
    }
}

#[cfg(test)]
mod tests {
    use berth_sdk::testing::{Cluster, json, labelled};
    use serde_json::Value;

    use super::VolumeBinding;
    use crate::model::{CLAIM, SELECTED_NODE, VOLUME};
    use crate::plan::{NO_STORAGE, NO_VOLUME, OUT_OF_REACH};

    fn cluster(class: Value) -> Cluster {
        let mut whole =
            json!({"metadata": {"name": "fast"}, "volumeBindingMode": "WaitForFirstConsumer"});
        whole
            .as_object_mut()
            .unwrap()
            .extend(class.as_object().unwrap().clone());
        let nodes = Cluster::new()
            .node("a", labelled(json!({"zone": "x"})))
            .node("b", labelled(json!({"zone": "y"})));
        nodes.object("storage.k8s.io/v1/StorageClass", whole)
    }

    fn claim(name: &str, size: &str) -> Value {
        json!({"metadata": {"namespace": "default", "name": name},
            "spec": {"storageClassName": "fast", "resources": {"requests": {"storage": size}}}})
    }

    fn volume(name: &str, size: &str, zone: &str) -> Value {
        let terms =
            json!([{"matchExpressions": [{"key": "zone", "operator": "In", "values": [zone]}]}]);
        json!({"metadata": {"name": name}, "status": {"phase": "Available"}, "spec": {"storageClassName": "fast",
            "capacity": {"storage": size}, "nodeAffinity": {"required": {"nodeSelectorTerms": terms}}}})
    }

    fn verdicts(mut cluster: Cluster, claims: &[&str]) -> Vec<String> {
        let volumes: Vec<_> = claims
            .iter()
            .map(|name| json!({"persistentVolumeClaim": {"claimName": name}}))
            .collect();
        cluster.filter(
            &VolumeBinding::default(),
            json!({"spec": {"volumes": volumes}}),
        )
    }

    #[test]
    fn a_bound_claim_follows_its_volume() {
        let mut bound = claim("data", "1Gi");
        bound["spec"]["volumeName"] = "v".into();
        let with = |claim: &Value| {
            cluster(json!({}))
                .object(CLAIM, claim.clone())
                .object(VOLUME, volume("v", "1Gi", "y"))
        };
        assert_eq!(
            verdicts(with(&bound), &["data"]),
            ["pod has unbound immediate PersistentVolumeClaims"; 2]
        );
        bound["metadata"]["annotations"] = json!({"pv.kubernetes.io/bind-completed": "yes"});
        assert_eq!(verdicts(with(&bound), &["data"]), [OUT_OF_REACH, "pass"]);
    }

    #[test]
    fn two_claims_need_two_volumes_that_are_large_enough() {
        let cluster = cluster(json!({"provisioner": "kubernetes.io/no-provisioner"}))
            .object(CLAIM, claim("big", "5Gi"))
            .object(CLAIM, claim("small", "1Gi"))
            .object(VOLUME, volume("x1", "9Gi", "x"))
            .object(VOLUME, volume("x2", "2Gi", "x"))
            .object(VOLUME, volume("y1", "9Gi", "y"));
        assert_eq!(verdicts(cluster, &["big", "small"]), ["pass", NO_VOLUME]);
    }

    #[test]
    fn provisioning_follows_topology_capacity_and_the_selected_node() {
        let in_x = json!([{"matchLabelExpressions": [{"key": "zone", "values": ["x"]}]}]);
        let limited = cluster(json!({"provisioner": "disk", "allowedTopologies": in_x}));
        assert_eq!(
            verdicts(limited.object(CLAIM, claim("data", "1Gi")), &["data"]),
            ["pass", NO_VOLUME]
        );

        let open = || cluster(json!({"provisioner": "disk"}));
        let mut pinned = claim("data", "1Gi");
        pinned["metadata"]["annotations"] = json!({SELECTED_NODE: "b"});
        assert_eq!(
            verdicts(open().object(CLAIM, pinned), &["data"]),
            [NO_VOLUME, "pass"]
        );

        let capacity = json!({"metadata": {"name": "c"}, "storageClassName": "fast", "capacity": "2Gi",
            "nodeTopology": {"matchLabels": {"zone": "y"}}});
        let metered = open()
            .object(CLAIM, claim("data", "1Gi"))
            .object(
                "storage.k8s.io/v1/CSIDriver",
                json!({"metadata": {"name": "disk"}, "spec": {"storageCapacity": true}}),
            )
            .object("storage.k8s.io/v1/CSIStorageCapacity", capacity);
        assert_eq!(verdicts(metered, &["data"]), [NO_STORAGE, "pass"]);
    }
}
