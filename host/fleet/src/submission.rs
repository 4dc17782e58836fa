//! A pod that exists in no cluster yet.

use berth_cluster::{Name, Pod};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

/// The annotation by which an agent knows a pod for the one that was submitted.
const DIGEST: &str = "berth.dev/submission";

/// What an API server fills in, and may refuse to be told.
const ASSIGNED: [(&str, &str); 7] = [
    ("metadata", "uid"),
    ("metadata", "resourceVersion"),
    ("metadata", "creationTimestamp"),
    ("metadata", "deletionTimestamp"),
    ("metadata", "generation"),
    ("metadata", "managedFields"),
    ("spec", "priority"),
];

/// The namespace and the name.
pub type Key = (Name, Name);

/// Its `metadata`, `metadata.annotations` if present, and `spec` are maps, so they can be indexed.
#[derive(Clone)]
pub struct Submission(Value);

impl Submission {
    pub fn parse(json: &[u8]) -> Result<Self, String> {
        let mut pod: Value = serde_json::from_slice(json)
            .map_err(|error| format!("the pod is not JSON: {error}"))?;
        if !pod.is_object()
            || pod["kind"]
                .as_str()
                .is_some_and(|kind| !["", "Pod"].contains(&kind))
        {
            return Err("expected a Pod".into());
        }
        for section in ["metadata", "spec"] {
            match &mut pod[section] {
                Value::Object(_) => {}
                absent @ Value::Null => *absent = json!({}),
                _ => return Err(format!("{section}: expected a map")),
            }
        }
        if !matches!(
            pod["metadata"]["annotations"],
            Value::Object(_) | Value::Null
        ) {
            return Err("metadata.annotations: expected a map".into());
        }
        if is_unset(&pod["metadata"]["namespace"]) {
            pod["metadata"]["namespace"] = "default".into();
        }
        Ok(Self(pod))
    }

    pub fn has_name(&self) -> bool {
        !is_unset(&self.0["metadata"]["name"])
    }

    pub fn set_name(&mut self, name: &str) {
        self.0["metadata"]["name"] = name.into();
    }

    pub fn set_node(&mut self, node: &str) {
        self.0["spec"]["nodeName"] = node.into();
    }

    pub fn object(&self) -> &Value {
        &self.0
    }

    /// Refuses a pod that could never be bound.
    pub fn key(&self) -> Result<Key, String> {
        if !is_unset(&self.0["spec"]["nodeName"]) {
            return Err("spec.nodeName: the pod has a node already".into());
        }
        if self.0["spec"]["schedulingGates"]
            .as_array()
            .is_some_and(|gates| !gates.is_empty())
        {
            return Err(
                "spec.schedulingGates: nothing could lift them before the pod exists".into(),
            );
        }
        let segment = |key: &str| match self.0["metadata"][key].as_str().unwrap_or_default() {
            "" => Err(format!("metadata.{key}: it is required")),
            text if text.len() > 253
                || text.contains(['/', '%'])
                || [".", ".."].contains(&text) =>
            {
                Err(format!("metadata.{key}: no cluster takes such a name"))
            }
            text => Ok(Name::from(text)),
        };
        Ok((segment("namespace")?, segment("name")?))
    }

    /// The same for two submissions that differ only in layout and in the order of keys.
    pub fn digest(&self) -> String {
        let mut sorted = self.0.clone();
        sorted.sort_all_objects();
        format!("{:x}", Sha256::digest(sorted.to_string()))
    }

    pub fn annotate(&mut self, annotations: &[(String, String)]) {
        for (key, value) in annotations {
            self.0["metadata"]["annotations"][key] = value.as_str().into();
        }
    }

    /// The object to create.
    pub fn manifest(mut self, scheduler_name: &str, digest: &str) -> Self {
        self.strip();
        (self.0["apiVersion"], self.0["kind"]) = ("v1".into(), "Pod".into());
        self.0["spec"]["schedulerName"] = scheduler_name.into();
        self.0["metadata"]["annotations"][DIGEST] = digest.into();
        self
    }

    /// The pod as plugins see it: with the defaults that an API server would give it.
    pub fn into_pod(mut self, uid: Option<&str>) -> Result<Pod, String> {
        berth_manifests::apply_defaults(&mut self.0);
        if let Some(uid) = uid {
            self.0["metadata"]["uid"] = uid.into();
        }
        Pod::parse(&self.0.to_string()).map_err(|error| error.to_string())
    }

    fn strip(&mut self) {
        for (section, key) in ASSIGNED {
            self.0[section]
                .as_object_mut()
                .and_then(|section| section.remove(key));
        }
        self.0.as_object_mut().and_then(|pod| pod.remove("status"));
    }
}

pub fn key_of(pod: &Pod) -> Key {
    (pod.namespace.clone(), pod.name.clone())
}

/// The digest of the submission that a pod was created from.
pub fn digest_of(pod: &Pod) -> Option<String> {
    annotation(pod, DIGEST)
}

pub fn annotation(pod: &Pod, key: &str) -> Option<String> {
    let annotations: Value = serde_json::from_str(&pod.field("metadata.annotations")?).ok()?;
    annotations[key].as_str().map(String::from)
}

fn is_unset(value: &Value) -> bool {
    value.is_null() || value == ""
}
