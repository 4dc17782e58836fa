//! What the stock plugins are granted unasked.

use std::time::Duration;

use berth_cluster::Kind;
use berth_config::{DEFAULT_PROFILE, DYNAMIC_RESOURCES, module_name};
use berth_plugin::{Access, Limits, Settings};

const CLAIM: &str = "v1/PersistentVolumeClaim";
const VOLUME: &str = "v1/PersistentVolume";
const CLASS: &str = "storage.k8s.io/v1/StorageClass";

/// By name, so that they also hold for a file that replaces a stock module.
pub fn settings(plugin: &str) -> Settings {
    let (read, write): (&[&str], &[&str]) = match module_name(plugin) {
        DYNAMIC_RESOURCES => return for_devices(),
        "CapacityScheduling" => (&["scheduling.x-k8s.io/v1alpha1/ElasticQuota"], &[]),
        "InterPodAffinity" => (&["v1/Namespace"], &[]),
        "NodePrice" => (&["v1/ConfigMap"], &[]),
        "NodeVolumeLimits" => (
            &[
                CLAIM,
                VOLUME,
                CLASS,
                "storage.k8s.io/v1/CSIDriver",
                "storage.k8s.io/v1/CSINode",
                "storage.k8s.io/v1/VolumeAttachment",
            ],
            &[],
        ),
        "PodTopologySpread" => (
            &[
                "v1/Service",
                "v1/ReplicationController",
                "apps/v1/ReplicaSet",
                "apps/v1/StatefulSet",
            ],
            &[],
        ),
        "ServiceSpreadingPriority" => (&["v1/Service"], &[]),
        "VolumeBinding" => (
            &[
                CLASS,
                "storage.k8s.io/v1/CSIDriver",
                "storage.k8s.io/v1/CSIStorageCapacity",
            ],
            &[CLAIM, VOLUME],
        ),
        "VolumeRestrictions" => (&[CLAIM], &[]),
        "VolumeZone" => (&[CLAIM, VOLUME, CLASS], &[]),
        _ => (&[], &[]),
    };
    let mut limits = Limits::default();
    // Their work grows with the number of volumes, and not only with the number of nodes.
    if read.iter().chain(write).any(|kind| *kind == CLAIM) {
        limits.timeout = Duration::from_secs(1);
    }
    Settings {
        limits,
        access: Access {
            read: kinds(read),
            write: kinds(write),
            ..Access::default()
        },
        ..Settings::default()
    }
}

fn for_devices() -> Settings {
    Settings {
        // Its first call decodes every slice of the cluster, and it keeps them.
        limits: Limits {
            timeout: Duration::from_secs(10),
            memory_bytes: 1 << 30,
        },
        access: Access {
            read: kinds(&[
                Kind::DEVICE_CLASS,
                Kind::DEVICE_TAINT_RULE,
                Kind::RESOURCE_SLICE,
            ]),
            write: kinds(&[Kind::RESOURCE_CLAIM]),
            write_status: kinds(&[Kind::RESOURCE_CLAIM, "v1/Pod"]),
            create: kinds(&[Kind::RESOURCE_CLAIM]),
            delete: kinds(&[Kind::RESOURCE_CLAIM]),
            ..Access::default()
        },
        ..Settings::default()
    }
}

fn kinds(names: &[&str]) -> Vec<Kind> {
    names.iter().filter_map(|name| Kind::parse(name)).collect()
}

/// What the default profile's plugins watch.
pub fn default_kinds() -> impl Iterator<Item = Kind> {
    DEFAULT_PROFILE
        .iter()
        .map(|(name, _)| settings(name).access)
        .flat_map(|it| [it.read, it.write].concat())
}
