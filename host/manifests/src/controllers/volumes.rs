//! Binds the claims that do not wait for a pod to existing volumes, as the volume controller does.
//!
//! A claim that finds none stays unbound, since only its provisioner knows where it would put one.

use std::collections::HashSet;

use berth_cluster::{Labels, Selector};
use serde_json::{Value, json};

use crate::amounts::amount;
use crate::error::Error;
use crate::inventory::{Inventory, Item};
use crate::json::items;

const VOLUME: &str = "v1/PersistentVolume";
const BIND_COMPLETED: &str = "pv.kubernetes.io/bind-completed";

#[derive(Clone)]
pub struct Binder {
    pub default_class: Option<String>,
    /// The classes whose claims the scheduler binds.
    late_classes: HashSet<String>,
    /// Those that have had their warning.
    unserved_classes: HashSet<String>,
    /// The volumes that no claim is bound to, the smallest first. They are decoded when first needed.
    free: Option<Vec<Value>>,
}

impl Binder {
    pub fn new(inventory: &Inventory) -> Result<Self, Error> {
        let mut late_classes = HashSet::new();
        for class in inventory.all("storage.k8s.io/v1/StorageClass") {
            if class.value()?["volumeBindingMode"] == "WaitForFirstConsumer" {
                late_classes.insert(class.name.clone());
            }
        }
        Ok(Self {
            default_class: crate::objects::default_storage_class(inventory)?,
            late_classes,
            unserved_classes: HashSet::new(),
            free: None,
        })
    }

    /// The claim and its volume as they are once they are bound. Empty if nothing changes.
    pub fn bind(&mut self, item: &Item, inventory: &Inventory) -> Result<Vec<Item>, Error> {
        if item.json.contains(BIND_COMPLETED) || item.is_stored() {
            return Ok(Vec::new());
        }
        let claim = item.value()?;
        let spec = &claim["spec"];
        let class = spec["storageClassName"]
            .as_str()
            .or(self.default_class.as_deref())
            .unwrap_or_default();
        let named = spec["volumeName"].as_str().filter(|name| !name.is_empty());
        if named.is_none() && self.late_classes.contains(class) {
            return Ok(Vec::new());
        }
        let free = self.free.get_or_insert_with(|| free_volumes(inventory));
        let is_promised = |volume: &Value| {
            let to = &volume["spec"]["claimRef"];
            to["namespace"] == item.namespace && to["name"] == item.name
        };
        let may_take = |volume: &Value| {
            named.is_none_or(|name| volume["metadata"]["name"] == name)
                && volume["spec"]["storageClassName"]
                    .as_str()
                    .unwrap_or_default()
                    == class
                && suits(volume, spec)
        };
        let promised = free.iter().position(|it| is_promised(it) && may_take(it));
        let unclaimed = || {
            free.iter()
                .position(|it| it["spec"]["claimRef"].is_null() && may_take(it))
        };
        let Some(position) = promised.or_else(unclaimed) else {
            if !class.is_empty() && self.unserved_classes.insert(class.into()) {
                item.warn(format!("no volume of the class {class} suits it, and provisioners are not simulated, so it stays unbound"));
            }
            return Ok(Vec::new());
        };

        let name = &free.remove(position)["metadata"]["name"];
        let bound = json!({"phase": "Bound"});
        let annotations = json!({"annotations": {BIND_COMPLETED: "yes"}});
        let claim = item.patched(
            &json!({"metadata": annotations, "spec": {"volumeName": name}, "status": bound}),
        )?;
        let taken = json!({"spec": {"claimRef": {"namespace": item.namespace, "name": item.name}}, "status": bound});
        let volume = inventory.get(VOLUME, "", name.as_str().unwrap_or_default());
        let volume = volume.map(|volume| volume.patched(&taken)).transpose()?;
        Ok(volume.into_iter().chain([claim]).collect())
    }
}

fn free_volumes(inventory: &Inventory) -> Vec<Value> {
    let mut volumes: Vec<_> = inventory
        .all(VOLUME)
        .filter_map(|it| it.value().ok())
        .collect();
    volumes.retain(|it| it["status"]["phase"].is_null() || it["status"]["phase"] == "Available");
    volumes.sort_by_cached_key(size_of);
    volumes
}

fn size_of(volume: &Value) -> Option<i64> {
    amount("storage", &volume["spec"]["capacity"]["storage"])
}

/// `claim` is the claim's spec.
fn suits(volume: &Value, claim: &Value) -> bool {
    let spec = &volume["spec"];
    let is_selected = || {
        let selector: Selector =
            serde_json::from_value(claim["selector"].clone()).unwrap_or_default();
        let labels: Labels =
            serde_json::from_value(volume["metadata"]["labels"].clone()).unwrap_or_default();
        selector.matches(&labels)
    };
    size_of(volume) >= amount("storage", &claim["resources"]["requests"]["storage"])
        && (spec["volumeMode"] == "Block") == (claim["volumeMode"] == "Block")
        && items(&claim["accessModes"])
            .iter()
            .all(|mode| items(&spec["accessModes"]).contains(mode))
        && is_selected()
}
