//! The version of Kubernetes that a snapshot records, and input that only a later one understands.

use berth_cluster::{Feature, Kind, KubernetesVersion, Pod};
use serde_json::{Value, json};

use crate::error::Error;
use crate::inventory::Inventory;

const API_VERSION: &str = "berth.dev/v1";
const KIND: &str = "KubernetesVersion";

/// Keys that mean nothing before a feature, each with the kind that has it.
const KEYS: [(&str, &str, Feature); 12] = [
    (
        "storage.k8s.io/v1/CSIDriver",
        "preventPodSchedulingIfMissing",
        Feature::VolumeLimitScaling,
    ),
    (
        Kind::DEVICE_CLASS,
        "extendedResourceName",
        Feature::DRAExtendedResource,
    ),
    (
        Kind::DEVICE_TAINT_RULE,
        "taint",
        Feature::DRADeviceTaintRules,
    ),
    (Kind::RESOURCE_SLICE, "taints", Feature::DRADeviceTaints),
    (
        Kind::RESOURCE_SLICE,
        "sharedCounters",
        Feature::DRAPartitionableDevices,
    ),
    (
        Kind::RESOURCE_SLICE,
        "consumesCounters",
        Feature::DRAPartitionableDevices,
    ),
    (
        Kind::RESOURCE_SLICE,
        "perDeviceNodeSelection",
        Feature::DRAPartitionableDevices,
    ),
    (
        Kind::RESOURCE_SLICE,
        "allowMultipleAllocations",
        Feature::DRAConsumableCapacity,
    ),
    (
        Kind::RESOURCE_SLICE,
        "bindingConditions",
        Feature::DRADeviceBindingConditions,
    ),
    (
        Kind::RESOURCE_SLICE,
        "bindsToNode",
        Feature::DRADeviceBindingConditions,
    ),
    (
        Kind::RESOURCE_CLAIM,
        "capacity",
        Feature::DRAConsumableCapacity,
    ),
    (
        Kind::RESOURCE_CLAIM,
        "distinctAttribute",
        Feature::DRAConsumableCapacity,
    ),
];

/// The item by which a snapshot records its cluster's version.
pub fn version_record(version: KubernetesVersion) -> Value {
    json!({"apiVersion": API_VERSION, "kind": KIND, "metadata": {"name": "cluster"}, "version": version.to_string()})
}

pub fn recorded(inventory: &Inventory) -> Result<Option<KubernetesVersion>, Error> {
    let Some(item) = inventory.all(&format!("{API_VERSION}/{KIND}")).last() else {
        return Ok(None);
    };
    let version = item.value()?["version"].to_string();
    version
        .trim_matches('"')
        .parse()
        .map(Some)
        .map_err(|error| item.error(error))
}

/// Warns once of each thing in the input that this version passes over.
pub fn warn_of_newer(version: KubernetesVersion, pods: &[Pod], inventory: &Inventory) {
    let complaint = |what: &str, feature: Feature| {
        let since = feature.since();
        format!(
            "{what} counts only from Kubernetes {since}, and Berth is deciding as {version}; add --kubernetes {since}"
        )
    };
    for (kind, key, feature) in KEYS
        .into_iter()
        .filter(|(_, _, feature)| !version.has(*feature))
    {
        let mut suspects = inventory.all(kind).filter(|item| item.json.contains(key));
        if let Some(item) =
            suspects.find(|item| item.value().is_ok_and(|it| is_set(&it["spec"], key)))
        {
            item.warn(complaint(key, feature));
        }
    }
    let mut reported = Vec::new();
    for pod in pods.iter().filter(|_| version < KubernetesVersion::NEWEST) {
        for (what, feature) in newer_parts(pod) {
            if !version.has(feature) && !reported.contains(&what) {
                reported.push(what);
                tracing::warn!("Pod {pod}: {}", complaint(what, feature));
            }
        }
    }
}

/// Whether the key stands anywhere in a value, as something other than false or an empty list.
fn is_set(value: &Value, key: &str) -> bool {
    match value {
        Value::Object(map) => {
            map.get(key)
                .is_some_and(|it| *it != false && *it != json!([]))
                || map
                    .iter()
                    .any(|(name, inner)| name != "parameters" && is_set(inner, key))
        }
        Value::Array(items) => items.iter().any(|item| is_set(item, key)),
        _ => false,
    }
}

fn newer_parts(pod: &Pod) -> Vec<(&'static str, Feature)> {
    let mut parts = Vec::new();
    if pod.node_name.is_some() {
        if pod.field("spec.resources").is_some() && pod.field("status.resources").is_some() {
            parts.push((
                "status.resources",
                Feature::InPlacePodLevelResourcesVerticalScaling,
            ));
        }
        return parts;
    }
    let has = |path, text: &str| pod.field(path).is_some_and(|json| json.contains(text));
    for (is_there, what, feature) in [
        (
            has("spec.tolerations", "\"Gt\"") || has("spec.tolerations", "\"Lt\""),
            "a toleration with Gt or Lt",
            Feature::TaintTolerationComparisonOperators,
        ),
        (
            has("requiredFeatures", "RestartAll"),
            "RestartAllContainers",
            Feature::NodeDeclaredFeatures,
        ),
        (
            has("requiredFeatures", "UserNamespaces"),
            "hostNetwork without hostUsers",
            Feature::NodeDeclaredFeatures,
        ),
        (
            has("requiredFeatures", "BindMount"),
            "bindMountOptions",
            Feature::VolumeBindMountOptions,
        ),
        (
            has("volumeImages", ""),
            "the image of a volume",
            Feature::ImageVolumeLocality,
        ),
        (
            has("requests", "deviceclass.resource.kubernetes.io/"),
            "a request for a device class",
            Feature::DRAExtendedResource,
        ),
    ] {
        if is_there {
            parts.push((what, feature));
        }
    }
    let unsupported = pod.unsupported_field(KubernetesVersion::NEWEST);
    parts.extend(unsupported.map(|field| (field, Feature::GenericWorkload)));
    parts
}
