//! How each event reaches the cache, the queue, the nominations and the reservations.

use std::sync::Arc;

use berth_cluster::{Facet, GroupApi, GroupKey, Kind, Name, Pod};

use super::Scheduler;
use crate::cache::{PodList, PodUpdate};
use crate::core::ObjectsChanged;
use crate::messages::{Change, Event};
use crate::pod_state::{PodState, QueuedPod};
use crate::preemption::Memory;

impl Scheduler {
    pub(super) fn take_in(&mut self, event: Event) {
        match event {
            Event::Node(change) => {
                let abandoned = self.reservations.change_nodes(&mut self.core, change);
                self.retry(abandoned);
            }
            Event::Pod(change) => self.change_pods(change),
            Event::PodPage { pods, is_first } => {
                for pod in self.core.cache.take_pod_page(pods, is_first) {
                    self.apply_pod(pod);
                }
            }
            Event::PodsListed => {
                let list = std::mem::take(&mut self.core.cache.pod_list);
                self.take_list(list);
            }
            Event::Object(kind, change) => {
                let outcome = self.core.change_objects(&kind, change);
                self.follow_objects(&kind, outcome);
            }
            Event::Unavailable(kind, why) => {
                let outcome = self.core.mark_unavailable(&kind, why);
                self.follow_objects(&kind, outcome);
            }
            Event::Written(id, outcome) => {
                let abandoned = self
                    .reservations
                    .finish_writes(&mut self.core, &id, outcome);
                self.retry(abandoned);
            }
            Event::BindingRefused(id, cause) => {
                let abandoned = self.reservations.fail_request(&mut self.core, &id, cause);
                self.retry(abandoned);
            }
            Event::PreemptionFailed(preemption, cause) => {
                self.cancel_preemption(&preemption, &cause)
            }
            Event::ServerVersion(version) => {
                self.core.profiles.set_server_version(version);
                self.follow_policy();
            }
            Event::Reloaded(policy) => {
                self.core.profiles.offer(policy);
                self.follow_policy();
            }
        }
    }

    fn follow_objects(&mut self, kind: &Kind, outcome: ObjectsChanged) {
        if let Some(api) = GroupApi::of_kind(kind.as_str()) {
            let (objects, now) = (self.core.cache.cluster.objects(), self.core.cycles.now());
            match outcome.object.clone() {
                Some((namespace, name)) => self.gangs.note_object(
                    GroupKey {
                        api,
                        namespace,
                        name,
                    },
                    objects,
                    now,
                ),
                None => self.gangs.note_all_objects(objects, now),
            }
        }
        if outcome.has_changed {
            let abandoned =
                self.reservations
                    .review_waits(&mut self.core, kind, outcome.object.as_ref());
            self.retry(abandoned);
        }
        if outcome.may_change_rules {
            self.follow_policy();
        }
    }

    fn follow_policy(&mut self) {
        if !self.core.follow_policy() {
            return;
        }
        let abandoned = self.reservations.review_policy(&mut self.core);
        self.retry(abandoned);
        // No rejection under the old rules says anything about the new ones.
        self.past_searches = Memory::default();
        self.gangs
            .note_all_objects(self.core.cache.cluster.objects(), self.core.cycles.now());
        let uids: Vec<Name> = self.queue.uids().cloned().collect();
        for uid in uids {
            self.wake(&uid);
        }
    }

    fn change_pods(&mut self, change: Change<Pod>) {
        match change {
            Change::Applied(pod) => self.apply_pod(pod),
            Change::Deleted(pod) => self.remove_pod(&pod.uid),
            Change::Listed(pods) => self.take_list(pods.into()),
        }
    }

    fn take_list(&mut self, list: PodList) {
        for uid in self.core.cache.missing_pods(self.queue.uids(), &list) {
            self.remove_pod(&uid);
        }
        for pod in list.pods {
            self.apply_pod(pod);
        }
        self.core.cache.listed.pods = true;
    }

    fn apply_pod(&mut self, pod: Pod) {
        if !self.pending_victims.contains(&pod.uid) {
            self.gangs.note_pod(&pod, self.now());
        }
        match PodUpdate::of(pod) {
            PodUpdate::Gone(uid) => self.remove_pod(&uid),
            PodUpdate::Bound(pod, node) => {
                self.queue.remove(&pod.uid);
                self.drop_nomination(&pod.uid);
                let abandoned = self.reservations.confirm(&mut self.core, pod, node);
                self.retry(abandoned);
            }
            // A pod that is on a node is either reserved, or this version is out of date.
            PodUpdate::Pending(pod) if self.core.cluster().placement(&pod.uid).is_some() => {
                let abandoned = self.reservations.update_pod(&mut self.core, pod);
                self.retry(abandoned);
            }
            PodUpdate::Pending(pod) => match self.queue.remove(&pod.uid) {
                Some(queued) => self.update_pending(queued, pod),
                None => self.add_pending(pod),
            },
        }
    }

    fn add_pending(&mut self, pod: Arc<Pod>) {
        if let Some(node) = &pod.nominated_node {
            self.nominate(pod.clone(), node.clone());
        }
        let queued = self.queue.newcomer(pod, self.now());
        self.enqueue(queued, "UnschedulablePodAdd");
    }

    fn update_pending(&mut self, mut queued: QueuedPod, pod: Arc<Pod>) {
        // A pod's status lags behind what we decided. If another scheduler or replica decides, it is all we know.
        let is_decided_here = self.core.profiles.find(&pod).is_some() && queued.attempts > 0;
        let mut nominated = self.nominations.node_of(&pod.uid).cloned();
        if !is_decided_here && pod.nominated_node != queued.pod.nominated_node {
            self.drop_nomination(&pod.uid);
            nominated = pod.nominated_node.clone();
        }
        if let Some(node) = nominated {
            self.nominate(pod.clone(), node);
        }

        // Its status changes with each report, which must not wake it.
        let was_updated = queued.pod.differs_from(&pod);
        queued.pod = pod;
        if was_updated {
            self.enqueue(queued, "UnschedulablePodUpdate");
        } else {
            let state = queued.state;
            self.queue.insert(queued, state);
        }
    }

    /// Queues a pod for a full attempt, unless it is gated or another scheduler's.
    pub(super) fn enqueue(&mut self, mut queued: QueuedPod, event: &'static str) {
        queued.last_rejection = None;
        match queued.pod.group.clone() {
            Some(gang) if self.is_eligible(&queued.pod) => self.join_gang(&gang, queued),
            _ => self.activate_alone(queued, event),
        }
    }

    /// Whether it has no gates, and a profile here.
    pub(super) fn is_eligible(&self, pod: &Pod) -> bool {
        pod.gates.is_empty() && self.core.profiles.find(pod).is_some()
    }

    pub(super) fn activate_alone(&mut self, queued: QueuedPod, event: &'static str) {
        if self.is_eligible(&queued.pod) {
            self.queue.activate(queued, self.now(), event);
        } else {
            self.queue.insert(queued, PodState::Gated);
        }
    }

    pub(crate) fn remove_pod(&mut self, uid: &str) {
        self.queue.remove(uid);
        self.gangs.forget_pod(uid);
        self.drop_nomination(uid);
        self.pending_victims.remove(uid);
        let abandoned = self.reservations.remove_pod(&mut self.core, uid);
        self.retry(abandoned);
        if let Some(placement) = self.core.cache.remove_pod(uid) {
            // It may have been the last victim that they were waiting for.
            for nominee in self.nominations.on(&placement.node).to_vec() {
                self.wake(&nominee.uid);
            }
        }
    }

    /// Nominates a pod, or stores a newer version of one.
    pub(super) fn nominate(&mut self, pod: Arc<Pod>, node: Name) {
        let cache = &mut self.core.cache;
        if self.nominations.node_of(&pod.uid) != Some(&node) {
            cache.changes.note(Facet::Nominated.into());
        }
        self.nominations.insert(&mut cache.cluster, pod, node);
    }

    pub(super) fn drop_nomination(&mut self, uid: &str) {
        if let Some(node) = self.nominations.remove(&mut self.core.cache.cluster, uid) {
            self.core.cache.note_nomination_ended(&node);
        }
    }
}
