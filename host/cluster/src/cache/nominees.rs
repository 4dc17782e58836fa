//! The pods that are nominated to a node, as plugins read them. The engine says which they are.

use std::borrow::Cow;
use std::sync::Arc;

use super::history::Permanence::Lasting;
use super::{Cluster, Facet};
use crate::{Name, Pod};

/// A pod that a plugin reads beside the one being scheduled: a nominee, or a possible victim.
#[derive(Clone)]
pub struct OtherPod {
    pub pod: Arc<Pod>,
    pub nominated_to: Option<Name>,
}

impl OtherPod {
    pub(crate) fn field(&self, path: &str) -> Option<Cow<'_, str>> {
        match &self.nominated_to {
            // The pod's own status lags behind the decision.
            Some(node) if path == "status.nominatedNodeName" => Some(Cow::Borrowed(node)),
            _ => self.pod.field(path),
        }
    }
}

impl Cluster {
    /// Records a nomination, or a newer version of a nominated pod.
    pub fn add_nominee(&mut self, pod: Arc<Pod>, node: Name) {
        self.remove_nominee(&pod.uid);
        self.touch_nominees(&node);
        self.nominees.insert(pod.uid.clone(), (pod, node));
    }

    pub fn remove_nominee(&mut self, uid: &str) {
        if let Some((_, node)) = self.nominees.remove(uid) {
            self.touch_nominees(&node);
        }
    }

    pub fn is_nominee(&self, uid: &str) -> bool {
        self.nominees.contains_key(uid)
    }

    pub(crate) fn has_nominees(&self) -> bool {
        !self.nominees.is_empty()
    }

    /// The nominees of known nodes, in order of UID. One that a transaction has put on its node is
    /// left out, since it counts as placed.
    pub(crate) fn nominees(&self) -> impl Iterator<Item = OtherPod> {
        let waits = |(pod, node): &&(Arc<Pod>, Name)| {
            self.placement(&pod.uid).is_none() && self.node_id(node).is_some()
        };
        self.nominees
            .values()
            .filter(waits)
            .map(|(pod, node)| OtherPod {
                pod: pod.clone(),
                nominated_to: Some(node.clone()),
            })
    }

    fn touch_nominees(&mut self, node: &str) {
        if let Some(id) = self.node_id(node) {
            self.history.touch(id, Facet::Nominated.into(), Lasting);
        }
    }
}
