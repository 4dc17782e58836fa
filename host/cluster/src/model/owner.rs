//! The object that made a pod or a ReplicaSet.

use serde::Deserialize;

/// An item of `metadata.ownerReferences`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Owner {
    pub kind: String,
    pub name: String,
    pub controller: bool,
}

impl Owner {
    /// The controller, or else the first: people who write an owner by hand leave the flag out.
    pub fn chief(owners: Vec<Self>) -> Option<Self> {
        owners.into_iter().min_by_key(|owner| !owner.controller)
    }
}
