//! One node with its pods and their sums, like kube-scheduler's `NodeInfo`.

use std::hash::Hash;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::sums::{Sums, saturate};
use crate::{Node, Pod, Resources};

/// A node with the pods that are on it.
pub(crate) struct NodeState {
    pub node: Node,
    pub pods: Vec<Arc<Pod>>,
    /// In Unix milliseconds.
    pub last_pod_added: i64,
    pod_count: i64,
    requested: Sums,
    limits: Sums,
    /// CPU and memory, with a default for each container that requests none.
    non_zero: [i128; 2],
}

/// What a node's pods add up to. In a sample, it stands in for them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Totals {
    pub pods: u32,
    pub requested: Resources,
    pub limits: Resources,
    /// CPU and memory.
    pub non_zero_requested: [u64; 2],
    /// In Unix milliseconds, or 0.
    pub last_pod_added: i64,
}

impl NodeState {
    pub fn new(node: Node) -> Self {
        Self {
            node,
            pods: Vec::new(),
            last_pod_added: 0,
            pod_count: 0,
            requested: Sums::default(),
            limits: Sums::default(),
            non_zero: [0; 2],
        }
    }

    pub fn add(&mut self, pod: &Arc<Pod>) {
        self.pods.push(pod.clone());
        self.charge(pod, 1);
    }

    /// Refunds the stored copy, since the caller's may be newer or older.
    pub fn remove(&mut self, uid: &str) -> Option<Arc<Pod>> {
        let position = self.position_of(uid)?;
        let pod = self.pods.swap_remove(position);
        self.charge(&pod, -1);
        Some(pod)
    }

    /// Stores a newer version of a pod, which must add the same to every sum.
    pub fn replace(&mut self, pod: &Arc<Pod>) {
        if let Some(position) = self.position_of(&pod.uid) {
            self.pods[position] = pod.clone();
        }
    }

    fn position_of(&self, uid: &str) -> Option<usize> {
        self.pods.iter().rposition(|pod| &*pod.uid == uid)
    }

    fn charge(&mut self, pod: &Pod, sign: i128) {
        self.pod_count += sign as i64;
        self.requested.add(&pod.requests, sign);
        self.limits.add(pod.limits(), sign);
        for (total, amount) in self.non_zero.iter_mut().zip(pod.non_zero_placed) {
            *total += sign * i128::from(amount);
        }
    }

    pub fn requested(&self, resource: &str) -> i64 {
        if resource == "pods" {
            self.pod_count
        } else {
            self.requested.get(resource)
        }
    }

    pub fn limits(&self, resource: &str) -> i64 {
        if resource == "pods" {
            self.pod_count
        } else {
            self.limits.get(resource)
        }
    }

    pub fn non_zero_requested(&self, resource: &str) -> i64 {
        match resource {
            "cpu" => saturate(self.non_zero[0]),
            "memory" => saturate(self.non_zero[1]),
            other => self.requested(other),
        }
    }

    /// The sums, as a key for grouping nodes.
    pub fn load(&self) -> impl Hash + Eq {
        (self.pod_count, &self.requested, &self.limits, self.non_zero)
    }

    pub fn totals(&self) -> Totals {
        Totals {
            pods: self.pod_count as u32,
            requested: self.requested.to_resources(),
            limits: self.limits.to_resources(),
            non_zero_requested: self.non_zero.map(|total| saturate(total) as u64),
            last_pod_added: self.last_pod_added,
        }
    }

    /// For a node that has no pods of its own.
    pub fn set_totals(&mut self, totals: &Totals) {
        self.requested.add(&totals.requested, 1);
        self.limits.add(&totals.limits, 1);
        self.pod_count = totals.pods.into();
        self.last_pod_added = totals.last_pod_added;
        self.non_zero = totals.non_zero_requested.map(i128::from);
    }
}
