//! A pod as a client submitted it: JSON that no API server has checked or defaulted yet.
//!
//! The scheduler stores it, and an agent turns it into the object to create.

use std::fmt;

use berth_cluster::{DecodeError, GroupApi, Name, Pod};
use serde::Deserialize;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

/// The annotation by which an agent knows a pod for the one that was submitted.
const DIGEST_ANNOTATION: &str = "berth.dev/submission";

/// What an API server fills in, and may refuse to be told.
const SERVER_FIELDS: [(&str, &str); 7] = [
    ("metadata", "uid"),
    ("metadata", "resourceVersion"),
    ("metadata", "creationTimestamp"),
    ("metadata", "deletionTimestamp"),
    ("metadata", "generation"),
    ("metadata", "managedFields"),
    ("spec", "priority"),
];

/// The fields of `spec` that refer to objects which must be written together with the pod's binding.
const OF_ONE_CLUSTER: [&str; 3] = ["resourceClaims", "schedulingGroup", "workloadRef"];

/// Identifies a pod that has no UID yet.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize)]
pub struct PodKey {
    pub namespace: Name,
    pub name: Name,
}

impl PodKey {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self {
            namespace: namespace.into(),
            name: name.into(),
        }
    }

    pub fn of(pod: &Pod) -> Self {
        Self {
            namespace: pod.namespace.clone(),
            name: pod.name.clone(),
        }
    }
}

impl fmt::Display for PodKey {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}/{}", self.namespace, self.name)
    }
}

/// Why a submitted pod cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum InvalidPod {
    #[error("the pod is not JSON: {0}")]
    NotJson(serde_json::Error),
    #[error("expected a Pod")]
    NotAPod,
    #[error("{0}: expected a map")]
    NotAMap(&'static str),
    #[error("spec.nodeName: the pod has a node already")]
    HasNode,
    #[error("spec.schedulingGates: nothing could lift them before the pod exists")]
    Gated,
    #[error(
        "spec.{0}: Berth does not support this across clusters; create the pod in one cluster instead"
    )]
    NeedsOneCluster(&'static str),
    #[error(
        "{0}: Berth does not place a gang across clusters; create its pods in one cluster instead"
    )]
    InGang(&'static str),
    #[error("metadata.{0}: it is required")]
    MissingName(&'static str),
    #[error("metadata.{0}: no cluster takes such a name")]
    InvalidName(&'static str),
    #[error("{0}")]
    Decode(DecodeError),
    #[error("{0}")]
    Encode(serde_json::Error),
}

/// A submitted pod. Its `metadata`, `metadata.annotations` if present, and `spec` are maps, so
/// indexing them cannot panic.
#[derive(Clone)]
pub struct Submission(Value);

impl Submission {
    /// Checks the outline of the pod, and defaults its namespace.
    pub fn parse(json: &[u8]) -> Result<Self, InvalidPod> {
        let mut pod: Value = serde_json::from_slice(json).map_err(InvalidPod::NotJson)?;
        if !pod.is_object() || !matches!(pod["kind"].as_str(), None | Some("" | "Pod")) {
            return Err(InvalidPod::NotAPod);
        }
        for section in ["metadata", "spec"] {
            if pod[section].is_null() {
                pod[section] = json!({});
            } else if !pod[section].is_object() {
                return Err(InvalidPod::NotAMap(section));
            }
        }
        let annotations = &pod["metadata"]["annotations"];
        if !annotations.is_object() && !annotations.is_null() {
            return Err(InvalidPod::NotAMap("metadata.annotations"));
        }
        if is_unset(&pod["metadata"]["namespace"]) {
            pod["metadata"]["namespace"] = "default".into();
        }
        Ok(Self(pod))
    }

    pub fn has_name(&self) -> bool {
        !is_unset(&self.0["metadata"]["name"])
    }

    /// Its `generateName`.
    pub fn name_prefix(&self) -> Option<&str> {
        let prefix = self.0["metadata"]["generateName"].as_str();
        prefix.filter(|prefix| !prefix.is_empty())
    }

    pub fn set_name(&mut self, name: &str) {
        self.0["metadata"]["name"] = name.into();
    }

    pub fn set_node(&mut self, node: &str) {
        self.0["spec"]["nodeName"] = node.into();
    }

    pub fn annotate(&mut self, key: &str, value: &str) {
        self.0["metadata"]["annotations"][key] = value.into();
    }

    pub fn object(&self) -> &Value {
        &self.0
    }

    pub fn to_json(&self) -> Result<Box<RawValue>, InvalidPod> {
        to_raw_value(&self.0).map_err(InvalidPod::Encode)
    }

    /// Refuses a pod that could never be bound, and returns the key of any other.
    pub fn validate(&self) -> Result<PodKey, InvalidPod> {
        let spec = &self.0["spec"];
        if !is_unset(&spec["nodeName"]) {
            return Err(InvalidPod::HasNode);
        }
        let gates = spec["schedulingGates"].as_array();
        if gates.is_some_and(|gates| !gates.is_empty()) {
            return Err(InvalidPod::Gated);
        }
        let is_set = |field: &&str| !spec[field].is_null() && spec[field] != json!([]);
        if let Some(field) = OF_ONE_CLUSTER.into_iter().find(is_set) {
            return Err(InvalidPod::NeedsOneCluster(field));
        }
        let metadata = &self.0["metadata"];
        if !is_unset(&metadata["labels"]["scheduling.x-k8s.io/pod-group"]) {
            return Err(InvalidPod::InGang(GroupApi::SchedulerPlugins.pod_field()));
        }
        if !is_unset(&metadata["annotations"]["scheduling.k8s.io/group-name"]) {
            return Err(InvalidPod::InGang(GroupApi::Volcano.pod_field()));
        }
        Ok(PodKey {
            namespace: self.path_segment("namespace")?,
            name: self.path_segment("name")?,
        })
    }

    /// A field of `metadata` that will go into the API server's URLs.
    fn path_segment(&self, field: &'static str) -> Result<Name, InvalidPod> {
        let text = self.0["metadata"][field].as_str().unwrap_or_default();
        if text.is_empty() {
            return Err(InvalidPod::MissingName(field));
        }
        if text.len() > 253 || text.contains(['/', '%']) || matches!(text, "." | "..") {
            return Err(InvalidPod::InvalidName(field));
        }
        Ok(text.into())
    }

    /// A hash that is the same for two submissions that differ only in layout and in the order
    /// of keys.
    pub fn digest(&self) -> String {
        let mut sorted = self.0.clone();
        sorted.sort_all_objects();
        format!("{:x}", Sha256::digest(sorted.to_string()))
    }

    /// The object to create.
    pub fn into_manifest(mut self, scheduler_name: &str, digest: &str) -> Self {
        self.remove_server_fields();
        self.0["apiVersion"] = "v1".into();
        self.0["kind"] = "Pod".into();
        self.0["spec"]["schedulerName"] = scheduler_name.into();
        self.annotate(DIGEST_ANNOTATION, digest);
        self
    }

    /// The pod as plugins see it: with the defaults that an API server would give it.
    pub fn into_pod(mut self, uid: Option<&str>) -> Result<Pod, InvalidPod> {
        berth_manifests::apply_defaults(&mut self.0);
        if let Some(uid) = uid {
            self.0["metadata"]["uid"] = uid.into();
        }
        Pod::parse(&self.0.to_string()).map_err(InvalidPod::Decode)
    }

    fn remove_server_fields(&mut self) {
        for (section, field) in SERVER_FIELDS {
            if let Some(section) = self.0[section].as_object_mut() {
                section.remove(field);
            }
        }
        if let Some(pod) = self.0.as_object_mut() {
            pod.remove("status");
        }
    }
}

/// The digest of the submission that a pod was created from.
pub fn digest_of(pod: &Pod) -> Option<String> {
    annotation(pod, DIGEST_ANNOTATION)
}

/// One annotation of a pod in a cluster.
pub fn annotation(pod: &Pod, key: &str) -> Option<String> {
    let annotations: Value = serde_json::from_str(&pod.field("metadata.annotations")?).ok()?;
    annotations[key].as_str().map(String::from)
}

fn is_unset(value: &Value) -> bool {
    value.is_null() || value == ""
}
