//! Pods being assumed, confirmed, updated and removed, all by UID.

use std::sync::Arc;

use super::{Cluster, Facet, Facets, NodeId};
use crate::{Name, Pod, Time};

/// Where a pod is charged.
#[derive(Clone)]
pub struct Placement {
    pub pod: Arc<Pod>,
    pub node: Name,
    /// The scheduler chose the node, and the API server has not confirmed it yet.
    pub assumed: bool,
}

impl Cluster {
    pub fn placement(&self, uid: &str) -> Option<&Placement> {
        self.pods.get(uid)
    }

    /// In no particular order.
    pub fn placements(&self) -> impl ExactSizeIterator<Item = &Placement> {
        self.pods.values()
    }

    pub fn pods_on(&self, node: NodeId) -> &[Arc<Pod>] {
        &self.nodes[node as usize].pods
    }

    pub fn lowest_priority(&self) -> Option<i32> {
        self.priorities.keys().next().copied()
    }

    /// Charges a pod to the node chosen for it, unless it is confirmed already. It never expires.
    pub fn assume(&mut self, pod: Arc<Pod>, node: Name) {
        if self
            .placement(&pod.uid)
            .is_none_or(|placement| placement.assumed)
        {
            self.place(Placement {
                pod,
                node,
                assumed: true,
            });
        }
    }

    /// Records a pod as bound, and returns the placement that this replaces.
    pub fn confirm(&mut self, pod: Arc<Pod>, node: Name) -> Option<Placement> {
        if let Some(id) = self
            .node_id(&node)
            .filter(|_| !self.pods.contains_key(&pod.uid))
        {
            self.note_creation(id, &pod);
        }
        self.place(Placement {
            pod,
            node,
            assumed: false,
        })
    }

    pub fn note_pod_added(&mut self, node: &str, time: Time) {
        let Some(id) = self.node_id(node) else { return };
        self.raise_last_pod_added(id, time.as_millis() as i64);
    }

    /// For a pod that someone else placed, its creation is the nearest thing to that time.
    pub(super) fn note_creation(&mut self, node: NodeId, pod: &Pod) {
        self.raise_last_pod_added(node, pod.created().map_or(0, |time| time.as_millisecond()));
    }

    fn raise_last_pod_added(&mut self, node: NodeId, millis: i64) {
        let last = &mut self.nodes[node as usize].last_pod_added;
        if millis > *last {
            *last = millis;
            self.history.touch(node, Facet::Requested.into());
        }
    }

    /// Undoes `assume`. A confirmed pod stays.
    pub fn forget(&mut self, uid: &str) -> Option<Placement> {
        if self.placement(uid)?.assumed {
            self.remove_pod(uid)
        } else {
            None
        }
    }

    pub fn remove_pod(&mut self, uid: &str) -> Option<Placement> {
        let placement = self.pods.remove(uid)?;
        if let Some(id) = self.node_id(&placement.node) {
            self.detach(id, uid);
        } else if let Some(pods) = self.stranded.get_mut(&placement.node) {
            pods.retain(|pod| &*pod.uid != uid);
            if pods.is_empty() {
                self.stranded.remove(&placement.node);
            }
        }
        Some(placement)
    }

    fn place(&mut self, placement: Placement) -> Option<Placement> {
        let Placement { pod, node, .. } = &placement;
        let id = self.node_id(node);
        if let (Some(id), Some(old)) = (id, self.pods.get_mut(&pod.uid))
            && old.node == *node
            && old.pod.counts_as(pod)
        {
            // Most updates are of status alone, and should leave most cached results valid.
            let stored = self.nodes[id as usize]
                .pods
                .iter_mut()
                .rfind(|stored| stored.uid == pod.uid)?;
            *stored = pod.clone();
            self.history.touch(id, Facet::Pods.into());
            return Some(std::mem::replace(old, placement));
        }
        let old = self.remove_pod(&pod.uid);
        match id {
            Some(id) => self.attach(id, pod),
            None => self
                .stranded
                .entry(node.clone())
                .or_default()
                .push(pod.clone()),
        }
        self.pods.insert(pod.uid.clone(), placement);
        old
    }

    /// Records that room kept for a nominated pod is free, which no total shows.
    pub fn release_claim_on(&mut self, node: NodeId) {
        self.history.touch(node, Facets::PODS);
    }

    /// Makes a pod count on a node, in every total and index, without recording a placement.
    ///
    /// With `detach`, it also serves "what if" questions, which must undo their changes.
    pub fn attach(&mut self, node: NodeId, pod: &Arc<Pod>) {
        self.nodes[node as usize].add(pod);
        self.pod_index.add(node, pod);
        *self.priorities.entry(pod.priority).or_default() += 1;
        self.history.touch(node, facets_of(pod));
    }

    pub fn detach(&mut self, node: NodeId, uid: &str) {
        let Some(pod) = self.nodes[node as usize].remove(uid) else {
            return;
        };
        self.pod_index.remove(node, &pod);
        match self.priorities.get_mut(&pod.priority) {
            Some(count) if *count > 1 => *count -= 1,
            _ => drop(self.priorities.remove(&pod.priority)),
        }
        self.history.touch(node, facets_of(&pod));
    }
}

impl Pod {
    /// Whether the two add the same to every total and index.
    pub fn counts_as(&self, other: &Self) -> bool {
        (self.priority, self.non_zero_placed) == (other.priority, other.non_zero_placed)
            && (&self.requests, self.limits(), &self.identity, &self.terms)
                == (
                    &other.requests,
                    other.limits(),
                    &other.identity,
                    &other.terms,
                )
    }
}

fn facets_of(pod: &Pod) -> Facets {
    let always = Facets::from(Facet::Pods) | Facet::Requested;
    if pod.terms.is_empty() {
        always
    } else {
        always | Facet::Terms
    }
}
