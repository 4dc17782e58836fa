//! Changes in the cluster, as watches report them.

use std::collections::BTreeSet;
use std::sync::Arc;

use berth_cluster::{Facet, Facets, Kind, Name, Node, Object, Pod};
use foldhash::HashSet;

use super::Engine;
use crate::Change;
use crate::queue::Pending;

/// What has been listed at least once.
#[derive(Default)]
pub(super) struct Listed {
    pub nodes: bool,
    pub pods: bool,
    pub kinds: BTreeSet<Kind>,
}

impl Engine {
    pub(super) fn change_nodes(&mut self, change: Change<Node>) {
        match change {
            Change::Applied(node) => self.apply_node(node),
            Change::Deleted(node) => self.remove_node(&node.name),
            Change::Listed(nodes) => {
                let known = self.cluster.nodes().map(|node| &node.name);
                for name in missing(known, nodes.iter().map(|node| &node.name)) {
                    self.remove_node(&name);
                }
                nodes.into_iter().for_each(|node| self.apply_node(node));
                self.listed.nodes = true;
            }
        }
    }

    fn apply_node(&mut self, node: Node) {
        let changed = self.cluster.apply_node(node);
        self.changes.note(changed, changed == Facets::ALL);
    }

    fn remove_node(&mut self, name: &str) {
        if self.cluster.remove_node(name) {
            self.changes.note(Facets::ALL, true);
        }
    }

    pub(super) fn change_objects(&mut self, kind: &Kind, change: Change<Object>) {
        let is_list = matches!(change, Change::Listed(_));
        // A watch that was just stopped may still have events in flight.
        let is_wanted =
            self.listed.kinds.contains(kind) || is_list && self.watched_kinds().contains(kind);
        if !is_wanted {
            return;
        }
        let changed = match change {
            Change::Applied(object) => self.cluster.apply_object(kind, object),
            Change::Deleted(object) => self.cluster.remove_object(kind, &object),
            Change::Listed(objects) => self.cluster.replace_objects(kind, objects),
        };
        if changed {
            self.changes.note_kind(kind);
            self.review_waits(kind.as_str());
        }
        if is_list && self.listed.kinds.insert(kind.clone()) {
            self.follow_policy();
        }
    }

    pub(super) fn change_pods(&mut self, change: Change<Pod>) {
        match change {
            Change::Applied(pod) => self.apply_pod(pod),
            Change::Deleted(pod) => self.remove_pod(&pod.uid),
            Change::Listed(pods) => {
                let known = self
                    .cluster
                    .placements()
                    .map(|placement| &placement.pod.uid)
                    .chain(self.queue.uids());
                for uid in missing(
                    known,
                    pods.iter().map(|pod| &pod.uid).chain(&self.stand_ins),
                ) {
                    self.remove_pod(&uid);
                }
                pods.into_iter().for_each(|pod| self.apply_pod(pod));
                self.listed.pods = true;
            }
        }
    }

    fn apply_pod(&mut self, pod: Pod) {
        match pod.node_name.clone() {
            _ if pod.finished => self.remove_pod(&pod.uid),
            Some(node) => self.apply_bound(Arc::new(pod), node),
            // The API server refuses to bind it, so not even a binding in flight can land.
            None if pod.terminating => self.remove_pod(&pod.uid),
            None if self.reservations.contains_key(&pod.uid) => self.update_reserved(Arc::new(pod)),
            None if self.cluster.placement(&pod.uid).is_some() => {}
            None => self.apply_pending(Arc::new(pod)),
        }
    }

    fn apply_bound(&mut self, pod: Arc<Pod>, node: Name) {
        self.queue.remove(&pod.uid);
        self.drop_nomination(&pod.uid);
        let was_reserved = self.confirm_reservation(&pod.uid, &node);
        match self.cluster.confirm(pod.clone(), node.clone()) {
            None => self.changes.note(Facets::PODS, false),
            Some(old)
                if old.node == node
                    && old.pod.counts_as(&pod)
                    && (was_reserved || !old.pod.differs_from(&pod)) =>
            {
                self.changes.note(Facet::Pods.into(), false);
            }
            Some(_) => self.changes.note(Facets::PODS, true),
        }
    }

    fn apply_pending(&mut self, pod: Arc<Pod>) {
        let Some(mut pending) = self.queue.remove(&pod.uid) else {
            if let Some(node) = &pod.nominated_node {
                self.nominations.insert(pod.clone(), node.clone());
            }
            let pending = self.queue.newcomer(pod, self.now);
            return self.admit(pending, "UnschedulablePodAdd");
        };
        // A pod's status lags behind what we decided. If another scheduler or replica decides, it is all we know.
        if (!self.is_ours(&pod) || pending.attempts == 0)
            && pod.nominated_node != pending.pod.nominated_node
        {
            self.drop_nomination(&pod.uid);
            pod.nominated_node
                .iter()
                .for_each(|node| self.nominations.insert(pod.clone(), node.clone()));
        } else if let Some(node) = self.nominations.node_of(&pod.uid).cloned() {
            self.nominations.insert(pod.clone(), node);
        }
        // Its status changes with each report, which must not wake it.
        let was_updated = pending.pod.differs_from(&pod);
        pending.pod = pod;
        if was_updated {
            self.admit(pending, "UnschedulablePodUpdate")
        } else {
            self.queue.put_back(pending)
        }
    }

    /// Queues a pod for a full attempt, unless it is gated or not ours.
    pub(super) fn admit(&mut self, mut pending: Pending, event: &'static str) {
        pending.blocked = None;
        if self.is_ours(&pending.pod) && pending.pod.gates.is_empty() {
            self.queue.activate(pending, self.now, event);
        } else {
            self.queue.hold(pending);
        }
    }

    pub fn remove_pod(&mut self, uid: &str) {
        self.queue.remove(uid);
        self.drop_nomination(uid);
        self.drop_reservation(uid);
        self.doomed.remove(uid);
        self.stand_ins.remove(uid);
        let Some(placement) = self.cluster.remove_pod(uid) else {
            return;
        };
        self.changes.note(Facets::PODS, true);
        for nominee in self.nominations.on(&placement.node).to_vec() {
            self.wake(&nominee.uid);
        }
    }

    pub(super) fn drop_nomination(&mut self, uid: &str) {
        if let Some(node) = self
            .nominations
            .remove(uid)
            .and_then(|name| self.cluster.node_id(&name))
        {
            self.cluster.release_claim_on(node);
            self.changes.note(Facets::PODS, true);
        }
    }
}

/// The known names that a list lacks. They are sorted, so that hash order decides nothing.
fn missing<'a>(
    known: impl Iterator<Item = &'a Name>,
    listed: impl Iterator<Item = &'a Name>,
) -> Vec<Name> {
    let mut missing: HashSet<_> = known.collect();
    listed.for_each(|name| _ = missing.remove(name));
    let mut missing: Vec<_> = missing.into_iter().cloned().collect();
    missing.sort_unstable();
    missing
}
