//! The pods that default constraints spread together.

use berth_sdk::k8s::{LabelSelector, Labels, service_selector};
use berth_sdk::{Pod, Result, objects};
use serde::Deserialize;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Owner {
    api_version: String,
    kind: String,
    name: String,
    controller: bool,
}

/// What the pod's Services and its controller all select. None if it has neither.
pub fn selector(pod: &Pod) -> Result<Option<LabelSelector>> {
    let mut selector = service_selector(pod)?;
    let owners: Vec<Owner> = pod.get("metadata.ownerReferences")?;
    if let Some(owner) = owners.iter().find(|owner| owner.controller) {
        let kind = [&*owner.api_version, "/", &owner.kind].concat();
        let named = [
            ("metadata.name", &*owner.name),
            ("metadata.namespace", pod.namespace()),
        ];
        let own = match &*kind {
            "v1/ReplicationController" => {
                objects::select::<Labels>(&kind, &named, "spec.selector")?
                    .pop()
                    .map(Into::into)
            }
            "apps/v1/ReplicaSet" | "apps/v1/StatefulSet" => {
                objects::select(&kind, &named, "spec.selector")?.pop()
            }
            _ => None,
        };
        selector.narrow(own.unwrap_or_default());
    }
    Ok((!selector.is_empty()).then_some(selector))
}
