use serde_json::{Value, json};

use super::{Generator, ZONES};
use crate::objects::{Extend, HOSTNAME, ZONE, object};

const CLAIMS: usize = 12;
const DRIVER: &str = "disk.example.com";

impl Generator {
    pub(super) fn storage(&mut self) -> Vec<Value> {
        let class = |name, provisioner, mode| {
            object(
                "storage.k8s.io/v1/StorageClass",
                name,
                json!({"provisioner": provisioner, "volumeBindingMode": mode}),
            )
        };
        let topologies = self.maybe(
            50,
            |it| json!([{"matchLabelExpressions": [{"key": ZONE, "values": ZONES[it.below(3)..]}]}]),
        );
        let mut objects = vec![
            class(
                "local",
                "kubernetes.io/no-provisioner",
                "WaitForFirstConsumer",
            ),
            class("dynamic", DRIVER, "WaitForFirstConsumer")
                .with(json!({"allowedTopologies": topologies})),
            class("instant", DRIVER, "Immediate"),
            object(
                "storage.k8s.io/v1/CSIDriver",
                DRIVER,
                json!({"spec": {"storageCapacity": self.chance(40)}}),
            ),
        ];
        for zone in ZONES {
            let capacity = json!({"metadata": {"namespace": "default"}, "storageClassName": "dynamic",
                "capacity": self.pick(&["1Gi", "6Gi", "50Gi"]), "nodeTopology": {"matchLabels": {ZONE: zone}}});
            objects.push(object(
                "storage.k8s.io/v1/CSIStorageCapacity",
                zone,
                capacity,
            ));
        }
        for node in self.node_names.clone() {
            if self.chance(70) {
                let driver = json!({"name": DRIVER, "nodeID": node, "allocatable": {"count": 1 + self.below(3)}});
                objects.push(object(
                    "storage.k8s.io/v1/CSINode",
                    &node,
                    json!({"spec": {"drivers": [driver]}}),
                ));
            }
            if self.chance(25) {
                let source =
                    json!({"persistentVolumeName": format!("bound-{}", self.below(CLAIMS))});
                let spec = json!({"attacher": DRIVER, "nodeName": node, "source": source});
                objects.push(object(
                    "storage.k8s.io/v1/VolumeAttachment",
                    &node,
                    json!({"spec": spec}),
                ));
            }
        }
        for number in 0..CLAIMS {
            let class = self.pick(&["local", "local", "dynamic"]);
            let mut free = self.volume(&format!("free-{number}"), class).with(
                json!({"status": {"phase": self.pick(&["Available", "Available", "Available", "Released"])}}),
            );
            if self.chance(10) {
                free = free
                    .spec(json!({"claimRef": {"namespace": "default", "name": format!("claim-{number}")}}));
            }
            objects.push(free);
            objects.extend(self.claim(number));
        }
        objects
    }

    fn volume(&mut self, name: &str, class: &str) -> Value {
        let (key, value) = if self.chance(50) {
            (HOSTNAME, self.node_name())
        } else {
            (ZONE, self.pick(&ZONES).into())
        };
        let affinity = json!({"required": {"nodeSelectorTerms": [{"matchExpressions": [{"key": key, "operator": "In", "values": [value]}]}]}});
        // No two sizes are equal, so that the smallest volume that fits is never a tie.
        let size = format!(
            "{}Mi",
            self.pick(&[1024, 5120, 10240]) + name.bytes().map(usize::from).sum::<usize>()
        );
        let spec = json!({"storageClassName": class, "capacity": {"storage": size}, "csi": {"driver": DRIVER, "volumeHandle": name},
            "accessModes": self.pick(&[&["ReadWriteOnce"][..], &["ReadWriteOnce", "ReadWriteMany"]])});
        object("v1/PersistentVolume", name, json!({"spec": spec}))
            .label("tier", self.pick(&["gold", "iron"]))
            .spec(json!({"nodeAffinity": self.maybe(65, |_| affinity), "volumeMode": self.maybe(8, |_| "Block".into())}))
    }

    /// With its volume, if it is bound.
    fn claim(&mut self, number: usize) -> Vec<Value> {
        let class = self.pick(&[
            "local", "local", "local", "dynamic", "dynamic", "dynamic", "instant",
        ]);
        let spec = json!({"storageClassName": class, "resources": {"requests": {"storage": format!("{}Mi", self.pick(&[1000, 5000]) + number)}},
            "accessModes": [self.pick(&["ReadWriteOnce", "ReadWriteOnce", "ReadWriteOnce", "ReadWriteMany", "ReadWriteOncePod"])]});
        let name = format!("claim-{number}");
        let claim = object(
            "v1/PersistentVolumeClaim",
            &name,
            json!({"metadata": {"namespace": "default"}, "spec": spec}),
        );
        match self.below(10) {
            0 if class == "dynamic" => {
                vec![claim.annotation("volume.kubernetes.io/selected-node", &self.node_name())]
            }
            1 => vec![claim.spec(json!({"selector": {"matchLabels": {"tier": "gold"}}}))],
            ..5 => vec![claim],
            _ => {
                let volume_name = format!("bound-{number}");
                let mut volume = self
                    .volume(&volume_name, class)
                    .with(json!({"status": {"phase": "Bound"}}));
                if self.chance(35) {
                    volume = volume.label(
                        self.pick(&[ZONE, "failure-domain.beta.kubernetes.io/zone"]),
                        self.pick(&["x", "y__z"]),
                    );
                }
                let claim = claim
                    .annotation("pv.kubernetes.io/bind-completed", "yes")
                    .spec(json!({"volumeName": volume_name}));
                let volume =
                    volume.spec(json!({"claimRef": {"namespace": "default", "name": name}}));
                if self.chance(95) {
                    vec![claim, volume]
                } else {
                    vec![claim]
                }
            }
        }
    }

    pub(super) fn volumes(&mut self) -> Value {
        let (first, count) = (self.below(CLAIMS), if self.chance(25) { 2 } else { 1 });
        let volume = |number: usize| {
            let source = match self.below(30) {
                ..4 => {
                    json!({"iscsi": {"targetPortal": "10.0.0.9", "iqn": "iqn.2026-01.com.example:disk", "lun": 0, "readOnly": self.chance(50)}})
                }
                4 => {
                    json!({"ephemeral": {"volumeClaimTemplate": {"spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}}}})
                }
                // The last number names no claim.
                _ => json!({"persistentVolumeClaim": {"claimName": format!("claim-{number}")}}),
            };
            json!({"name": format!("v{number}")}).with(source)
        };
        (first..first + count).map(volume).collect()
    }
}
