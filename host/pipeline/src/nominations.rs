use std::collections::BTreeMap;
use std::sync::Arc;

use berth_cluster::{Name, Pod};
use foldhash::HashMap;

/// The pods that wait for their victims to leave a node. That room is kept for them.
#[derive(Default)]
pub(crate) struct Nominations {
    by_node: BTreeMap<Name, Vec<Arc<Pod>>>,
    by_uid: HashMap<Name, Name>,
}

impl Nominations {
    pub fn node_of(&self, uid: &str) -> Option<&Name> {
        self.by_uid.get(uid)
    }

    pub fn nodes(&self) -> impl Iterator<Item = &Name> {
        self.by_node.keys()
    }

    pub fn on(&self, node: &str) -> &[Arc<Pod>] {
        self.by_node.get(node).map_or(&[], Vec::as_slice)
    }

    pub fn insert(&mut self, pod: Arc<Pod>, node: Name) {
        self.remove(&pod.uid);
        self.by_uid.insert(pod.uid.clone(), node.clone());
        self.by_node.entry(node).or_default().push(pod);
    }

    pub fn remove(&mut self, uid: &str) -> Option<Name> {
        let node = self.by_uid.remove(uid)?;
        let pods = self.by_node.get_mut(&node)?;
        pods.retain(|pod| &*pod.uid != uid);
        if pods.is_empty() {
            self.by_node.remove(&node);
        }
        Some(node)
    }
}
