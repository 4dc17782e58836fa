//! Stands in for the storage drivers in a simulation.

use berth_cluster::{Kind, Object, Pod};
use berth_plugin::ObjectRef;
use serde_json::{Value, json};

use crate::cache::Cache;
use crate::devices::parse_list;
use crate::messages::Change;

const CLAIM: &str = "v1/PersistentVolumeClaim";
const SELECTED_NODE: &str = "metadata.annotations[volume.kubernetes.io/selected-node]";

/// Makes the volume that a write has asked for, if several nodes can share it.
///
/// Any other claim stays with its first node, since only its driver knows how far the volume reaches.
pub(super) fn provision_shared(cache: &mut Cache, written: &ObjectRef) -> Option<()> {
    let objects = cache.cluster.objects();
    let claim = objects.get(CLAIM, &written.namespace, &written.name);
    let claim = claim.filter(|it| *written.kind == *CLAIM && it.field(SELECTED_NODE).is_some())?;
    if !claim.field("spec.accessModes")?.contains("Many") {
        return None;
    }
    let class = objects.get(
        "storage.k8s.io/v1/StorageClass",
        "",
        &claim.field("spec.storageClassName")?,
    )?;
    let name = format!("pvc-{}-{}", claim.namespace, claim.name);
    let mut volume = json!({"metadata": {"name": name}, "status": {"phase": "Bound"}, "spec": {
        "claimRef": {"namespace": claim.namespace, "name": claim.name},
        "csi": {"driver": class.field("provisioner"), "volumeHandle": name}}});
    let topologies: Vec<Value> = parse_list(class.field("allowedTopologies").as_deref());
    if !topologies.is_empty() {
        let terms: Vec<_> = topologies.iter().map(as_selector_term).collect();
        volume["spec"]["nodeAffinity"] = json!({"required": {"nodeSelectorTerms": terms}});
    }
    let bound = json!({"metadata": {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}},
        "spec": {"volumeName": name}, "status": {"phase": "Bound"}});
    let claim = claim.patched(&bound).ok()?;
    let volume = Object::parse(&volume.to_string()).ok()?;
    cache.change_objects(
        &Kind::parse("v1/PersistentVolume")?,
        Change::Applied(volume),
    );
    cache.change_objects(&Kind::parse(CLAIM)?, Change::Applied(claim));
    Some(())
}

fn as_selector_term(topology: &Value) -> Value {
    let expressions = topology["matchLabelExpressions"]
        .as_array()
        .into_iter()
        .flatten();
    let requirement =
        |it: &Value| json!({"key": it["key"], "operator": "In", "values": it["values"]});
    json!({"matchExpressions": expressions.map(requirement).collect::<Vec<_>>()})
}

/// Deletes the VolumeAttachments of a pod that has gone, as the cluster's controller soon would.
pub(super) fn detach_volumes(cache: &mut Cache, victim: &Pod, node: &str) {
    let claims = victim.field("claims").unwrap_or_default();
    let claims: Vec<Value> = serde_json::from_str(&claims).unwrap_or_default();
    let Some(kind) = Kind::parse("storage.k8s.io/v1/VolumeAttachment") else {
        return;
    };
    for name in claims.iter().filter_map(|claim| claim["name"].as_str()) {
        let objects = cache.cluster.objects();
        let claim = objects.get(CLAIM, &victim.namespace, name);
        let Some(volume) = claim.and_then(|claim| claim.field("spec.volumeName")) else {
            continue;
        };
        let matching = vec![
            (
                "spec.source.persistentVolumeName".into(),
                volume.into_owned(),
            ),
            ("spec.nodeName".into(), node.into()),
        ];
        let found = cache
            .cluster
            .find_objects(kind.as_str(), matching, "metadata.name".into());
        let found: Vec<String> = serde_json::from_str(&found).unwrap_or_default();
        let named = |name: &String| {
            cache
                .cluster
                .objects()
                .get(kind.as_str(), "", name)
                .cloned()
        };
        let attachment = found.first().and_then(named);
        if let Some(attachment) = attachment {
            cache.change_objects(&kind, Change::Deleted(attachment));
        }
    }
}
