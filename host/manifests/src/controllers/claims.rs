//! Makes the claims that the cluster's controllers would make for a pending pod.

use berth_cluster::{Kind, Path, Pod};
use serde_json::json;

use crate::error::Error;
use crate::inventory::{Inventory, Item};
use crate::json::{items, parsed, set, text};

/// The claims of its ephemeral volumes. `item` is where the pod was written.
pub fn of_ephemeral_volumes(pod: &Pod, item: &Item) -> Vec<Item> {
    if pod.field("claimOwner").is_none() {
        return Vec::new();
    }
    let mut claims = Vec::new();
    for volume in items(&parsed(pod.raw_field(Path::new("spec.volumes")))) {
        if let Some(mut claim) = volume["ephemeral"].get("volumeClaimTemplate").cloned() {
            let owner = json!([{"uid": &*pod.uid, "controller": true}]);
            set(&mut claim, &["metadata", "ownerReferences"], owner);
            let name = format!("{}-{}", pod.name, text(&volume["name"]));
            claims.push(item.dependent("v1/PersistentVolumeClaim", &name, claim));
        }
    }
    claims
}

/// The ResourceClaims from its templates, whose names are recorded in the pod's status.
pub fn of_devices(pod: &mut Pod, item: &Item, inventory: &Inventory) -> Result<Vec<Item>, Error> {
    if pod.node_name.is_some() || pod.field("spec.resourceClaims").is_none() {
        return Ok(Vec::new());
    }
    let field = |path| parsed(pod.raw_field(Path::new(path)));
    let mut statuses = items(&field("status.resourceClaimStatuses")).to_vec();
    let owner = json!({"apiVersion": "v1", "kind": "Pod", "name": &*pod.name,
        "uid": field("metadata.uid"), "controller": true});
    let mut claims = Vec::new();
    for entry in items(&field("spec.resourceClaims")) {
        let (Some(name), Some(template)) = (
            entry["name"].as_str(),
            entry["resourceClaimTemplateName"].as_str(),
        ) else {
            continue;
        };
        if statuses.iter().any(|status| status["name"] == name) {
            continue;
        }
        let Some(template) = inventory.get(Kind::RESOURCE_CLAIM_TEMPLATE, &pod.namespace, template)
        else {
            item.warn(format!(
                "the input has no ResourceClaimTemplate {template}, so the pod gets no claim"
            ));
            continue;
        };
        let mut claim = template.value()?["spec"].clone();
        set(&mut claim, &["metadata", "ownerReferences"], json!([owner]));
        let mut claim_name = format!("{}-{name}", pod.name);
        while inventory
            .get(Kind::RESOURCE_CLAIM, &pod.namespace, &claim_name)
            .is_some()
        {
            claim_name.push('x');
        }
        claims.push(template.dependent(Kind::RESOURCE_CLAIM, &claim_name, claim));
        statuses.push(json!({"name": name, "resourceClaimName": claim_name}));
    }
    if !claims.is_empty() {
        let patch = json!({"status": {"resourceClaimStatuses": statuses}});
        *pod = pod.patched(&patch).map_err(|error| item.error(error))?;
    }
    Ok(claims)
}
