use serde::Deserialize;

use super::Labels;
use crate::{Pod, Rejection, Result, objects};

const BETA_CLASS: &str = "volume.beta.kubernetes.io/storage-class";

/// A PersistentVolumeClaim that a pod mounts.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[non_exhaustive]
pub struct ClaimRef {
    pub namespace: String,
    pub name: String,
    /// It comes from a template in the pod, and a controller creates it.
    pub ephemeral: bool,
}

impl ClaimRef {
    /// Reads `pod:claims`.
    pub fn all_of(pod: &Pod) -> Result<Vec<Self>> {
        pod.get("claims")
    }

    /// Decodes the claim as any type. Reads `objects:v1/PersistentVolumeClaim`.
    pub fn get<T: serde::de::DeserializeOwned>(&self) -> Result<Option<T>> {
        objects::get(Claim::KIND, &self.namespace, &self.name)
    }

    /// What kube-scheduler says when the claim does not exist.
    pub fn missing(&self) -> Rejection {
        let name = &self.name;
        Rejection::unresolvable(match self.ephemeral {
            true => format!(
                "waiting for ephemeral volume controller to create the persistentvolumeclaim \"{name}\""
            ),
            false => format!("persistentvolumeclaim \"{name}\" not found"),
        })
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Metadata {
    pub name: String,
    pub namespace: String,
    pub uid: String,
    pub labels: Labels,
    pub annotations: Labels,
    pub deletion_timestamp: Option<String>,
}

/// What every volume plugin needs of a PersistentVolumeClaim.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Claim {
    metadata: Metadata,
    spec: ClaimSpec,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ClaimSpec {
    volume_name: String,
    storage_class_name: Option<String>,
}

impl Claim {
    pub const KIND: &str = "v1/PersistentVolumeClaim";

    pub fn volume_name(&self) -> Option<&str> {
        Some(&*self.spec.volume_name).filter(|name| !name.is_empty())
    }

    pub fn class_name(&self) -> Option<&str> {
        self.metadata
            .storage_class(self.spec.storage_class_name.as_deref())
    }
}

impl Metadata {
    /// The class of a claim or a volume: an old annotation overrules the field.
    pub fn storage_class<'a>(&'a self, field: Option<&'a str>) -> Option<&'a str> {
        self.annotations
            .get(BETA_CLASS)
            .or(field)
            .filter(|name| !name.is_empty())
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct StorageClass {
    pub provisioner: String,
    volume_binding_mode: String,
}

impl StorageClass {
    pub const KIND: &str = "storage.k8s.io/v1/StorageClass";

    /// Reads `objects:storage.k8s.io/v1/StorageClass`.
    pub fn get(name: &str) -> Result<Option<Self>> {
        objects::get(Self::KIND, "", name)
    }

    /// Whether its claims get a volume only once a pod has a node.
    pub fn waits_for_consumer(&self) -> bool {
        self.volume_binding_mode == "WaitForFirstConsumer"
    }
}
