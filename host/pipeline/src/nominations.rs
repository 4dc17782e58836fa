//! Room that is kept for pods whose victims are still leaving, as kube-scheduler's nominator keeps it.

use std::collections::BTreeMap;
use std::sync::Arc;

use berth_cluster::{Cluster, Name, Pod};
use foldhash::HashMap;

/// The nominated pods, by node and by UID. Each change is passed on to the cluster, for plugins.
#[derive(Default)]
pub(crate) struct Nominations {
    by_node: BTreeMap<Name, Vec<Arc<Pod>>>,
    by_uid: HashMap<Name, Name>,
}

impl Nominations {
    pub fn node_of(&self, uid: &str) -> Option<&Name> {
        self.by_uid.get(uid)
    }

    /// The nodes that have nominated pods, in order of name.
    pub fn nodes(&self) -> impl Iterator<Item = &Name> {
        self.by_node.keys()
    }

    pub fn on(&self, node: &str) -> &[Arc<Pod>] {
        self.by_node.get(node).map_or(&[], Vec::as_slice)
    }

    /// The pods on a node's list that this one must leave room for.
    pub fn rivals_of(&self, pod: &Pod, node: &str) -> Vec<Arc<Pod>> {
        let is_rival = |other: &&Arc<Pod>| other.uid != pod.uid && other.priority >= pod.priority;
        self.on(node).iter().filter(is_rival).cloned().collect()
    }

    /// Nominates a pod, or stores a newer version of one.
    pub fn insert(&mut self, cluster: &mut Cluster, pod: Arc<Pod>, node: Name) {
        self.remove(cluster, &pod.uid);
        cluster.add_nominee(pod.clone(), node.clone());
        self.by_uid.insert(pod.uid.clone(), node.clone());
        self.by_node.entry(node).or_default().push(pod);
    }

    /// Returns the node that the pod was nominated to.
    pub fn remove(&mut self, cluster: &mut Cluster, uid: &str) -> Option<Name> {
        let node = self.by_uid.remove(uid)?;
        cluster.remove_nominee(uid);
        let pods = self.by_node.get_mut(&node)?;
        pods.retain(|pod| &*pod.uid != uid);
        if pods.is_empty() {
            self.by_node.remove(&node);
        }
        Some(node)
    }
}
