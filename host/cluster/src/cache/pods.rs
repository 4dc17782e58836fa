//! Pods being assumed, confirmed, updated and removed, all by UID.

use std::sync::Arc;

use super::history::Permanence::{self, Lasting};
use super::moves::Move;
use super::{Cluster, Facet, Facets, NodeId};
use crate::{Name, Pod, Time};

/// A pod, and the node that its requests count on.
#[derive(Clone)]
pub struct Placement {
    pub pod: Arc<Pod>,
    pub node: Name,
    /// The scheduler chose the node, and the API server has not confirmed it yet.
    pub assumed: bool,
}

impl Cluster {
    /// Where the pod is bound or assumed.
    pub fn placement(&self, uid: &str) -> Option<&Placement> {
        self.pods.get(uid)
    }

    /// Every bound or assumed pod, in no particular order.
    pub fn placements(&self) -> impl ExactSizeIterator<Item = &Placement> {
        self.pods.values()
    }

    /// The node's bound and assumed pods, in no particular order.
    pub fn pods_on(&self, node: NodeId) -> &[Arc<Pod>] {
        &self.nodes[node as usize].pods
    }

    /// The node's pods, the least important first. In this order, a plugin that chooses victims can
    /// allow evictions until it has enough.
    pub fn eviction_order(&self, node: NodeId) -> Vec<Arc<Pod>> {
        let mut pods = self.pods_on(node).to_vec();
        pods.sort_by(|a, b| b.importance().cmp(&a.importance()));
        pods
    }

    /// The lowest priority of any pod on a known node.
    pub fn lowest_priority(&self) -> Option<i32> {
        self.priorities.keys().next().copied()
    }

    /// Counts a pod on the node chosen for it, unless it is confirmed already. It never expires.
    pub fn assume(&mut self, pod: Arc<Pod>, node: Name) {
        if self.placement(&pod.uid).is_none_or(|known| known.assumed) {
            let assumed = true;
            self.age_census();
            self.place(Placement { pod, node, assumed }, Lasting);
        }
    }

    /// Records a pod as bound, and returns the placement that this replaces.
    pub fn confirm(&mut self, pod: Arc<Pod>, node: Name) -> Option<Placement> {
        if !self.pods.contains_key(&pod.uid)
            && let Some(id) = self.node_id(&node)
        {
            self.note_creation(id, &pod);
            self.age_census();
        }
        let assumed = false;
        self.place(Placement { pod, node, assumed }, Lasting)
    }

    /// Undoes `assume`. A confirmed pod stays.
    pub fn forget(&mut self, uid: &str) -> Option<Placement> {
        if self.placement(uid)?.assumed {
            self.remove_pod(uid)
        } else {
            None
        }
    }

    /// Removes a bound or assumed pod, and returns where it was.
    pub fn remove_pod(&mut self, uid: &str) -> Option<Placement> {
        self.unplace(uid, Lasting).inspect(|_| self.age_census())
    }

    /// Records that room which was kept for a nominated pod is free, which no total shows.
    pub fn note_nomination_ended(&mut self, node: NodeId) {
        self.history
            .touch(node, Facets::PODS | Facet::Vacated, Lasting);
    }

    /// Sets the node's `lastPodAdded` column, which never goes back.
    pub fn note_pod_added(&mut self, node: &str, time: Time) {
        if let Some(id) = self.node_id(node) {
            self.raise_last_pod_added(id, time.as_millis() as i64);
        }
    }

    /// For a pod that someone else placed, its creation is the nearest thing to that time.
    pub(super) fn note_creation(&mut self, node: NodeId, pod: &Pod) {
        let millis = pod.created().map_or(0, |time| time.as_millisecond());
        self.raise_last_pod_added(node, millis);
    }

    fn raise_last_pod_added(&mut self, node: NodeId, millis: i64) {
        let last = &mut self.nodes[node as usize].last_pod_added;
        if millis > *last {
            *last = millis;
            self.history.touch(node, Facet::Requested.into(), Lasting);
        }
    }

    /// Adds or replaces a pod's placement, and returns the old one.
    pub(super) fn place(
        &mut self,
        placement: Placement,
        permanence: Permanence,
    ) -> Option<Placement> {
        let Placement { pod, node, .. } = &placement;
        let id = self.node_id(node);
        if let Some(id) = id
            && let Some(old) = self.pods.get_mut(&pod.uid)
            && old.node == *node
            && old.pod.counts_as(pod)
        {
            // Most updates are of status alone, and should leave most cached results valid.
            self.nodes[id as usize].replace(pod);
            self.history.touch(id, Facet::Pods.into(), permanence);
            return Some(std::mem::replace(old, placement));
        }
        let old = self.unplace(&pod.uid, permanence);
        match id {
            Some(id) => self.attach(id, pod, permanence),
            None => {
                let stranded = self.stranded.entry(node.clone()).or_default();
                stranded.push(pod.clone());
            }
        }
        self.pods.insert(pod.uid.clone(), placement);
        old
    }

    pub(super) fn unplace(&mut self, uid: &str, permanence: Permanence) -> Option<Placement> {
        let placement = self.pods.remove(uid)?;
        if let Some(id) = self.node_id(&placement.node) {
            self.detach(id, uid, permanence);
        } else if let Some(pods) = self.stranded.get_mut(&placement.node) {
            pods.retain(|pod| &*pod.uid != uid);
            if pods.is_empty() {
                self.stranded.remove(&placement.node);
            }
        }
        Some(placement)
    }

    /// Makes a pod count on a node, in every total and index.
    pub(super) fn attach(&mut self, node: NodeId, pod: &Arc<Pod>, permanence: Permanence) {
        self.nodes[node as usize].add(pod);
        self.pod_index.add(node, pod);
        if let Some(usage) = &mut self.usage {
            usage.charge(pod, 1);
        }
        *self.priorities.entry(pod.priority).or_default() += 1;
        self.note_move(node, pod, Facets::NONE, permanence);
    }

    /// Undoes `attach`.
    pub(super) fn detach(&mut self, node: NodeId, uid: &str, permanence: Permanence) {
        let Some(pod) = self.nodes[node as usize].remove(uid) else {
            return;
        };
        self.pod_index.remove(node, &pod);
        if let Some(usage) = &mut self.usage {
            usage.charge(&pod, -1);
        }
        match self.priorities.get_mut(&pod.priority) {
            Some(count) if *count > 1 => *count -= 1,
            _ => {
                self.priorities.remove(&pod.priority);
            }
        }
        self.note_move(node, &pod, Facet::Vacated.into(), permanence);
    }

    fn note_move(&mut self, node: NodeId, pod: &Pod, also: Facets, permanence: Permanence) {
        self.history.touch(node, facets_of(pod) | also, permanence);
        self.history.note_move(Move::of(pod), permanence);
        self.work.pods_moved += 1;
    }
}

impl Pod {
    /// Whether the two add the same to every total and index.
    pub fn counts_as(&self, other: &Self) -> bool {
        self.priority == other.priority
            && self.non_zero_placed == other.non_zero_placed
            && self.requests == other.requests
            && self.limits() == other.limits()
            && self.identity == other.identity
            && self.terms == other.terms
    }
}

/// What this pod's arrival or departure changes.
fn facets_of(pod: &Pod) -> Facets {
    let always = Facets::from(Facet::Pods) | Facet::Requested;
    if pod.terms.is_empty() {
        always
    } else {
        always | Facet::Terms
    }
}
