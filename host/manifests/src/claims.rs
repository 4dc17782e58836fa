//! Makes the ResourceClaims that the cluster's controller would make from a pending pod's templates.

use berth_cluster::{Kind, Pod};
use serde_json::{Value, json};

use crate::error::Error;
use crate::inventory::{Inventory, Item};
use crate::json::{append, set};

/// Returns the pod with its new claims recorded in its status. `item` is where the pod was written.
pub fn make(pod: Pod, item: &Item, inventory: &mut Inventory) -> Result<Pod, Error> {
    if pod.node_name.is_some() || pod.field("spec.resourceClaims").is_none() {
        return Ok(pod);
    }
    let mut manifest: Value =
        serde_json::from_str(pod.json()).map_err(|error| item.error(error))?;
    let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
    let recorded = list(&manifest["status"]["resourceClaimStatuses"]);
    let owner = json!({"apiVersion": "v1", "kind": "Pod", "name": &*pod.name,
        "uid": manifest["metadata"]["uid"], "controller": true});
    for entry in list(&manifest["spec"]["resourceClaims"]) {
        let (Some(name), Some(template)) = (
            entry["name"].as_str(),
            entry["resourceClaimTemplateName"].as_str(),
        ) else {
            continue;
        };
        if recorded.iter().any(|status| status["name"] == name) {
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
        let claim = template.dependent(Kind::RESOURCE_CLAIM, &claim_name, claim);
        inventory.add(claim);
        let status = json!({"name": name, "resourceClaimName": claim_name});
        append(
            &mut manifest,
            &["status", "resourceClaimStatuses"],
            vec![status],
        );
    }
    Pod::parse(&manifest.to_string()).map_err(|error| item.error(error))
}
