//! What a workload's pods are made from: its own template, or else one of its pods.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use berth_cluster::Pod;
use serde_json::{Value, json};

use crate::inventory::Inventory;
use crate::json::{items, parsed, set, text};

/// A pod without a name. It has the owner and the labels that its controller adds to all.
#[derive(Clone)]
pub struct Template {
    pub pod: Value,
    /// A StatefulSet's `volumeClaimTemplates`.
    pub claims: Vec<Value>,
}

impl Template {
    /// For more pods like this one. A snapshot has no templates, so that is all there is to go by.
    pub fn like(model: &Pod, inventory: &Inventory) -> Self {
        let mut pod = parsed(Some(model.json()));
        let metadata = json!({"uid": null, "resourceVersion": null, "creationTimestamp": null, "deletionTimestamp": null});
        json_patch::merge(
            &mut pod,
            &json!({"metadata": metadata, "spec": {"nodeName": null}, "status": null}),
        );
        let claim_template = |volume: &Value| {
            let name = format!("{}-{}", text(&volume["name"]), model.name);
            let claim = inventory.get("v1/PersistentVolumeClaim", &model.namespace, &name)?;
            let mut template =
                json!({"metadata": {"name": volume["name"]}, "spec": claim.value().ok()?["spec"]});
            json_patch::merge(&mut template, &json!({"spec": {"volumeName": null}}));
            (volume["persistentVolumeClaim"]["claimName"] == name).then_some(template)
        };
        Self {
            claims: items(&pod["spec"]["volumes"])
                .iter()
                .filter_map(claim_template)
                .collect(),
            pod,
        }
    }

    /// `kind` is written like `apps/v1/ReplicaSet`.
    pub fn set_owner(&mut self, kind: &str, name: &str, uid: Option<&str>) {
        let (api_version, kind) = kind.rsplit_once('/').unwrap_or_default();
        let mut owner =
            json!({"apiVersion": api_version, "kind": kind, "name": name, "controller": true});
        if let Some(uid) = uid {
            owner["uid"] = uid.into();
        }
        set(
            &mut self.pod,
            &["metadata", "ownerReferences"],
            json!([owner]),
        );
    }

    pub fn set_label(&mut self, key: &str, value: &str) {
        set(&mut self.pod, &["metadata", "labels", key], value);
    }

    /// Stands in for the hash by which a controller tells revisions apart.
    pub fn hash(&self) -> String {
        let hasher = BuildHasherDefault::<DefaultHasher>::default();
        format!("{:08x}", hasher.hash_one(self.pod.to_string()) as u32)
    }
}
