//! What PriorityClasses and RuntimeClasses give to the pods that name them.

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::Value;

use crate::error::Error;
use crate::inventory::Inventory;
use crate::json::{append, items, members, set, set_default};

const SYSTEM_CLASSES: [(&str, i32); 2] = [
    ("system-cluster-critical", 2_000_000_000),
    ("system-node-critical", 2_000_001_000),
];

/// The input's classes, by name.
#[derive(Clone, Default)]
pub struct Classes {
    priorities: HashMap<String, PriorityClass>,
    default_priority: Option<String>,
    runtimes: HashMap<String, Value>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PriorityClass {
    value: i32,
    global_default: bool,
    preemption_policy: Option<String>,
}

impl Classes {
    pub fn new(inventory: &Inventory) -> Result<Self, Error> {
        let mut classes = Self::default();
        for (name, value) in SYSTEM_CLASSES {
            let class = PriorityClass {
                value,
                ..PriorityClass::default()
            };
            classes.priorities.insert(name.to_owned(), class);
        }
        for item in inventory.all("scheduling.k8s.io/v1/PriorityClass") {
            classes.priorities.insert(item.name.clone(), item.decode()?);
        }
        let defaults = classes
            .priorities
            .iter()
            .filter(|(_, it)| it.global_default);
        let lowest = defaults.min_by_key(|(name, class)| (class.value, *name));
        classes.default_priority = lowest.map(|(name, _)| name.clone());
        for item in inventory.all("node.k8s.io/v1/RuntimeClass") {
            classes.runtimes.insert(item.name.clone(), item.value()?);
        }
        Ok(classes)
    }

    pub fn has_default(&self) -> bool {
        self.default_priority.is_some()
    }

    /// Says what the pod names and the input lacks. The input may be only part of a cluster.
    pub fn missing(&self, spec: &Value) -> Vec<String> {
        let mut missing = Vec::new();
        if let Some(name) = named(spec, "priorityClassName")
            && spec["priority"].is_null()
            && !self.priorities.contains_key(name)
        {
            missing.push(format!(
                "the input has no PriorityClass {name}, so its priority is 0; a cluster without that class refuses the pod"
            ));
        }
        if let Some(name) = named(spec, "runtimeClassName")
            && spec["overhead"].is_null()
            && !self.runtimes.contains_key(name)
        {
            missing.push(format!(
                "the input has no RuntimeClass {name}, so it gets no overhead or node selector; a cluster without that class refuses the pod"
            ));
        }
        missing
    }

    pub fn set_priority(&self, spec: &mut Value) {
        let name = named(spec, "priorityClassName").or(self.default_priority.as_deref());
        let found = name.and_then(|name| self.priorities.get_key_value(name));
        if let Some((name, class)) = found.filter(|_| spec["priority"].is_null()) {
            set(spec, &["priorityClassName"], &**name);
            set(spec, &["priority"], class.value);
            if let Some(policy) = &class.preemption_policy {
                set_default(spec, &["preemptionPolicy"], &**policy);
            }
        }
    }

    /// Returns why the pod is refused, if it is.
    pub fn apply_runtime(&self, spec: &mut Value) -> Option<String> {
        let class = self.runtimes.get(named(spec, "runtimeClassName")?)?;
        if let Some(overhead) = class["overhead"].get("podFixed") {
            set_default(spec, &["overhead"], overhead.clone());
        }
        let scheduling = &class["scheduling"];
        append(
            spec,
            &["tolerations"],
            items(&scheduling["tolerations"]).to_vec(),
        );
        for (key, value) in members(&scheduling["nodeSelector"]) {
            set_default(spec, &["nodeSelector", key], value.clone());
            if spec["nodeSelector"][key] != *value {
                return Some(format!(
                    "its nodeSelector and its RuntimeClass's differ in {key}"
                ));
            }
        }
        None
    }
}

fn named<'a>(spec: &'a Value, key: &str) -> Option<&'a str> {
    spec[key].as_str().filter(|name| !name.is_empty())
}
