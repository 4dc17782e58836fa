use std::borrow::Cow;
use std::sync::Arc;

use crate::{Node, Pod};

/// A node with the pods that are on it.
pub(crate) struct NodeState {
    pub node: Node,
    pub pods: Vec<Arc<Pod>>,
    /// Wide enough for any number of `i64` requests, so that removal undoes addition exactly.
    requested: Vec<(Cow<'static, str>, i128)>,
    non_zero: [i128; 2],
}

impl NodeState {
    pub fn new(node: Node) -> Self {
        Self { node, pods: Vec::new(), requested: Vec::new(), non_zero: [0; 2] }
    }

    pub fn add(&mut self, pod: &Arc<Pod>) {
        self.pods.push(pod.clone());
        self.charge(pod, 1);
    }

    /// Refunds the stored copy, since the caller's may be newer or older.
    pub fn remove(&mut self, uid: &str) -> Option<Arc<Pod>> {
        let pod = self.pods.swap_remove(self.pods.iter().rposition(|pod| &*pod.uid == uid)?);
        self.charge(&pod, -1);
        self.requested.retain(|(_, total)| *total != 0);
        Some(pod)
    }

    fn charge(&mut self, pod: &Pod, sign: i128) {
        for (name, amount) in pod.requests.entries() {
            let amount = sign * i128::from(*amount);
            match self.requested.iter_mut().find(|(known, _)| known == name) {
                Some((_, total)) => *total += amount,
                None => self.requested.push((name.clone(), amount)),
            }
        }
        for (total, amount) in self.non_zero.iter_mut().zip(pod.non_zero_placed) {
            *total += sign * i128::from(amount);
        }
    }

    pub fn requested(&self, resource: &str) -> i64 {
        if resource == "pods" {
            return self.pods.len() as i64;
        }
        self.requested.iter().find(|(name, _)| name == resource).map_or(0, |(_, total)| saturate(*total))
    }

    pub fn non_zero_requested(&self, resource: &str) -> i64 {
        match resource {
            "cpu" => saturate(self.non_zero[0]),
            "memory" => saturate(self.non_zero[1]),
            other => self.requested(other),
        }
    }
}

fn saturate(total: i128) -> i64 {
    i64::try_from(total).unwrap_or(i64::MAX)
}
