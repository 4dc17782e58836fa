//! Clusters with many volumes.

use serde_json::{Value, json};

use super::{Case, node_name, nodes, zone_name};
use crate::objects::{Extend, HOSTNAME, ZONE, object, pod};

const DRIVER: &str = "disk.example.com";
const CLASS: &str = "fast";

/// Each node has 20 cloud disks attached. It allows 25, or on every other node no more than it has.
pub const CSI: Case = Case {
    name: "csi",
    nodes: 2000,
    cluster: |count| {
        let on_node = |node| {
            let disks = (0..20).flat_map(move |slot| attached_disk(node, slot));
            disks.chain([csi_node(node, [25, 20][node % 2])])
        };
        Box::new(
            nodes(count, 32)
                .chain([cloud_class()])
                .chain((0..count).flat_map(on_node)),
        )
    },
    arrival: claiming_pod,
};

/// Each node but the first has 20 available local volumes.
pub const LOCAL: Case = Case {
    name: "local",
    nodes: 5000,
    cluster: |count| {
        let disk = |number: usize| {
            let source = json!({"local": {"path": format!("/mnt/disk-{}", number % 20)}});
            volume(
                &format!("local-{number}"),
                HOSTNAME,
                &node_name(number / 20),
                "Available",
            )
            .spec(source)
        };
        Box::new(
            nodes(count, 32)
                .chain([class("kubernetes.io/no-provisioner")])
                .chain((20..20 * count).map(disk)),
        )
    },
    arrival: claiming_pod,
};

/// The driver reports each node's free space, and no two have the same.
pub const CAPACITY: Case = Case {
    name: "capacity",
    nodes: 5000,
    cluster: |count| {
        let driver = object(
            "storage.k8s.io/v1/CSIDriver",
            DRIVER,
            json!({"spec": {"storageCapacity": true}}),
        );
        let free_space = |node| {
            let rest = json!({
                "metadata": {"namespace": "default"},
                "storageClassName": CLASS,
                "capacity": format!("{}Gi", 500 + node),
                "nodeTopology": {"matchLabels": {HOSTNAME: node_name(node)}},
            });
            object(
                "storage.k8s.io/v1/CSIStorageCapacity",
                &node_name(node),
                rest,
            )
        };
        Box::new(
            nodes(count, 32)
                .chain([cloud_class(), driver])
                .chain((0..count).map(free_space)),
        )
    },
    arrival: claiming_pod,
};

pub(super) fn claiming_pod(number: usize) -> Vec<Value> {
    let name = format!("database-{number}");
    vec![claim(&name), pod(&name, "100m").mounting(&name)]
}

pub(super) fn cloud_class() -> Value {
    class(DRIVER)
}

pub(super) fn csi_node(node: usize, limit: usize) -> Value {
    let driver =
        json!({"name": DRIVER, "nodeID": node_name(node), "allocatable": {"count": limit}});
    object(
        "storage.k8s.io/v1/CSINode",
        &node_name(node),
        json!({"spec": {"drivers": [driver]}}),
    )
}

/// A volume with its claim and its attachment, and last its pod.
pub(super) fn attached_disk(node: usize, slot: usize) -> [Value; 4] {
    let name = format!("disk-{node}-{slot}");
    let source = json!({"csi": {"driver": DRIVER, "volumeHandle": name}, "claimRef": {"namespace": "default", "name": name}});
    let attachment = json!({"attacher": DRIVER, "nodeName": node_name(node), "source": {"persistentVolumeName": name}});
    [
        volume(&name, ZONE, &zone_name(node), "Bound").spec(source),
        claim(&name)
            .spec(json!({"volumeName": name}))
            .annotation("pv.kubernetes.io/bind-completed", "yes"),
        object(
            "storage.k8s.io/v1/VolumeAttachment",
            &name,
            json!({"spec": attachment}),
        ),
        pod(&name, "100m").mounting(&name).on(&node_name(node)),
    ]
}

fn class(provisioner: &str) -> Value {
    let rest = json!({"provisioner": provisioner, "volumeBindingMode": "WaitForFirstConsumer"});
    object("storage.k8s.io/v1/StorageClass", CLASS, rest)
}

fn claim(name: &str) -> Value {
    let spec = json!({"storageClassName": CLASS, "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "10Gi"}}});
    object(
        "v1/PersistentVolumeClaim",
        name,
        json!({"metadata": {"namespace": "default"}, "spec": spec}),
    )
}

fn volume(name: &str, label: &str, value: &str, phase: &str) -> Value {
    let term = json!({"matchExpressions": [{"key": label, "operator": "In", "values": [value]}]});
    let spec = json!({
        "storageClassName": CLASS,
        "capacity": {"storage": "100Gi"},
        "accessModes": ["ReadWriteOnce"],
        "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}},
    });
    object(
        "v1/PersistentVolume",
        name,
        json!({"spec": spec, "status": {"phase": phase}}),
    )
}
