//! A pod's status, as the REST API shows it.
//!
//! ```text
//! Cancelled <- Waiting <-> Committing -> Placed
//! ```

use berth_cluster::Name;
use jiff::Timestamp;
use serde::Serialize;

use super::store::Intent;
use crate::submission::PodKey;

/// The body of `GET /pods/NAMESPACE/NAME`.
#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    namespace: Name,
    name: Name,
    #[serde(flatten)]
    pub state: State,
    /// Why it is not placed yet.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    pub accepted_at: Timestamp,
}

/// Where a pod is.
#[derive(Clone, Serialize)]
#[serde(tag = "state", rename_all = "camelCase")]
pub enum State {
    /// In no cluster.
    Waiting,
    /// Perhaps on this node.
    Committing {
        cluster: Name,
        node: Name,
    },
    /// It was bound to this node.
    Placed {
        cluster: Name,
        node: Name,
    },
    Cancelled,
}

/// A pod is in a cluster or may be, so it is too late to cancel or replace it.
#[derive(Debug, thiserror::Error)]
#[error("{key} {verb} node {node} of cluster {cluster}")]
pub struct NotWaiting {
    key: PodKey,
    verb: &'static str,
    cluster: Name,
    node: Name,
}

impl State {
    pub fn committing(intent: &Intent) -> Self {
        Self::Committing {
            cluster: intent.cluster.clone(),
            node: intent.node.clone(),
        }
    }

    pub fn is_placed(&self) -> bool {
        matches!(self, Self::Placed { .. })
    }
}

impl Status {
    pub fn new(key: &PodKey, state: State, accepted_at: Timestamp) -> Self {
        Self {
            namespace: key.namespace.clone(),
            name: key.name.clone(),
            state,
            reason: None,
            accepted_at,
        }
    }

    pub fn require_waiting(&self) -> Result<(), NotWaiting> {
        let (verb, cluster, node) = match &self.state {
            State::Waiting | State::Cancelled => return Ok(()),
            State::Committing { cluster, node } => ("is being committed to", cluster, node),
            State::Placed { cluster, node } => ("was placed on", cluster, node),
        };
        Err(NotWaiting {
            key: PodKey::new(&self.namespace, &self.name),
            verb,
            cluster: cluster.clone(),
            node: node.clone(),
        })
    }
}
