//! Makes a manifest from the fields that a unit test gives an object.

use std::collections::BTreeMap;

use berth_cluster::{Path, Pod};
use serde::Deserialize;
use serde_json::{Map, Value, json};

/// The families of columns that the host derives from a node's pods and images.
const DERIVED: [&str; 3] = ["requested", "nonZeroRequested", "imageBytes"];

/// Values by path, as a plugin would read them. The empty path is the whole manifest.
#[derive(Deserialize)]
pub(super) struct Fields(BTreeMap<String, String>);

impl Fields {
    /// The value that the test gave to exactly this field, fact or column.
    pub fn stated(&self, path: &str) -> Option<&str> {
        self.0
            .get(path)
            .map(String::as_str)
            .filter(|_| !path.is_empty())
    }

    /// The facts of a pod that the test gives, which no manifest could.
    pub fn facts(&self) -> Map<String, Value> {
        let mut facts = json!({});
        for (path, text) in &self.0 {
            let keys: Vec<&str> = Path::new(path).collect();
            let is_in_manifest = matches!(keys[..], ["requests", _]);
            if keys.first().is_some_and(|first| Pod::FACTS.contains(first)) && !is_in_manifest {
                set(
                    &mut facts,
                    &keys,
                    serde_json::from_str(text).unwrap_or_else(|_| text.as_str().into()),
                );
            }
        }
        serde_json::from_value(facts).unwrap_or_default()
    }

    pub fn manifest(&self, default_name: &str) -> String {
        let mut manifest = json!({});
        let mut requests = json!({});
        // The paths are in order, so each comes after those that contain it.
        for (path, text) in &self.0 {
            let keys: Vec<&str> = Path::new(path).collect();
            match keys[..] {
                ["requests", resource] => requests[resource] = quantity(resource, text),
                ["allocatable", resource] => set(
                    &mut manifest,
                    &["status", "allocatable", resource],
                    quantity(resource, text),
                ),
                [first, ..] if is_derived(first) => {}
                ["metadata", "name" | "namespace"] if text.is_empty() => {}
                ["metadata", "name" | "namespace"] | ["metadata", "labels" | "annotations", _] => {
                    set(&mut manifest, &keys, text.as_str().into())
                }
                _ => set(
                    &mut manifest,
                    &keys,
                    serde_json::from_str(text).unwrap_or_else(|_| text.as_str().into()),
                ),
            }
        }
        if requests != json!({}) {
            let container = json!({"name": "requests", "resources": {"requests": requests}});
            match manifest.pointer_mut("/spec/containers") {
                Some(Value::Array(containers)) => containers.push(container),
                _ => set(&mut manifest, &["spec", "containers"], json!([container])),
            }
        }
        if manifest.pointer("/metadata/name").is_none() {
            set(&mut manifest, &["metadata", "name"], default_name.into());
        }
        manifest.to_string()
    }
}

/// Whether a path that starts with this key names a fact, a column or a selection, and no field.
fn is_derived(key: &str) -> bool {
    Pod::FACTS.contains(&key)
        || DERIVED.contains(&key)
        || key.contains([':', '{'])
        || key == "lastPodAdded"
}

/// Tests give amounts as plugins read them, which for `cpu` is in millicores.
fn quantity(resource: &str, amount: &str) -> Value {
    let unit = if resource == "cpu" { "m" } else { "" };
    format!("{amount}{unit}").into()
}

fn set(mut value: &mut Value, keys: &[&str], new: Value) {
    for key in keys {
        if !value.is_object() {
            *value = json!({});
        }
        value = &mut value[*key];
    }
    *value = new;
}
