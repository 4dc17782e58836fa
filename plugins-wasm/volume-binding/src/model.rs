//! Claims and volumes, and whether one suits the other.

use berth_sdk::Nodes;
use berth_sdk::k8s::{LabelSelector, Metadata, NodeSelector, Quantity};
use serde::Deserialize;

pub const CLAIM: &str = "v1/PersistentVolumeClaim";
pub const VOLUME: &str = "v1/PersistentVolume";
pub const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";
pub const BIND_COMPLETED: &str = "pv.kubernetes.io/bind-completed";
const DEFAULT_MODE: &str = "Filesystem";

/// A PersistentVolumeClaim or a PersistentVolume. They are so alike that one decoder serves both.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Storage {
    pub metadata: Metadata,
    pub spec: Spec,
    pub status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    storage_class_name: Option<String>,
    pub access_modes: Vec<String>,
    volume_mode: Option<String>,
    volume_attributes_class_name: Option<String>,
    // Of a claim.
    pub volume_name: String,
    pub selector: Option<LabelSelector>,
    resources: Resources,
    // Of a volume.
    claim_ref: Option<Metadata>,
    capacity: Amounts,
    node_affinity: Affinity,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Status {
    pub phase: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Resources {
    requests: Amounts,
}

#[derive(Default, Deserialize)]
struct Amounts {
    storage: Option<Quantity>,
}

#[derive(Default, Deserialize)]
struct Affinity {
    required: Option<NodeSelector>,
}

impl Storage {
    pub fn class(&self) -> Option<&str> {
        self.metadata
            .storage_class(self.spec.storage_class_name.as_deref())
    }

    /// What a claim asks for, or what a volume holds.
    pub fn bytes(&self) -> f64 {
        self.spec
            .resources
            .requests
            .storage
            .or(self.spec.capacity.storage)
            .unwrap_or_default()
            .0
    }

    /// For each node, whether it can use this volume.
    pub fn reach(&self, nodes: &Nodes) -> Vec<bool> {
        self.spec
            .node_affinity
            .required
            .as_ref()
            .map_or_else(|| vec![true; nodes.len()], |it| it.select(nodes))
    }

    pub fn is_promised_to(&self, claim: &Self) -> bool {
        let Metadata {
            namespace,
            name,
            uid,
            ..
        } = &claim.metadata;
        let names_it = |it: &Metadata| {
            (&it.namespace, &it.name) == (namespace, name) && (it.uid.is_empty() || it.uid == *uid)
        };
        self.spec.claim_ref.as_ref().is_some_and(names_it) && self.could_hold(claim)
    }

    /// Whether this claim could have a volume of this size and with these traits.
    pub fn fits_in(&self, bytes: f64, mode: Option<&str>, attributes_class: Option<&str>) -> bool {
        let own = &self.spec;
        bytes >= self.bytes()
            && mode.unwrap_or(DEFAULT_MODE) == own.volume_mode.as_deref().unwrap_or(DEFAULT_MODE)
            && attributes_class.unwrap_or_default()
                == own
                    .volume_attributes_class_name
                    .as_deref()
                    .unwrap_or_default()
    }

    fn could_hold(&self, claim: &Self) -> bool {
        let mode = self.spec.volume_mode.as_deref();
        let attributes_class = self.spec.volume_attributes_class_name.as_deref();
        self.metadata.deletion_timestamp.is_none()
            && self.class() == claim.class()
            && claim.fits_in(self.bytes(), mode, attributes_class)
    }
}
