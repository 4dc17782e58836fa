//! What the engine has been told and has said, and what must follow from that.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use berth_cluster::{Name, Pod, Time};
use berth_pipeline::{Engine, Scheduler};
use berth_plugin::{ExtensionPoint, OnFailure};

use super::policies::{REFUSED, Traits};

/// Each node's name and millicores. One that is deleted comes back the same size.
pub const NODES: [(&str, i64); 4] = [("n0", 4000), ("n1", 2000), ("n2", 3000), ("n3", 1000)];
/// Two backoffs, since Reserve may refuse the first candidates, and a round of waking.
const LONGEST_WAIT: Duration = Duration::from_secs(21);

#[derive(Default)]
pub struct Books {
    pub seed: u64,
    /// Each node, with whether it is tainted.
    pub nodes: BTreeMap<Name, bool>,
    /// By UID, as are the maps below.
    pub pods: BTreeMap<Name, Pod>,
    pub reserved: BTreeMap<Name, Name>,
    /// The reserved pods for which no binding has been sent.
    pub unsent: BTreeSet<Name>,
    /// Every node that a pending pod has been nominated to, the latest last.
    pub nominated: BTreeMap<Name, Vec<Name>>,
    /// Every pod that the engine has asked to evict.
    pub victims: BTreeSet<Name>,
    /// Every node that a pod has been given, the latest last.
    tried: BTreeMap<Name, Vec<Name>>,
    /// The pods whose latest attempt ended in a failed write or binding.
    pub just_failed: BTreeSet<Name>,
    pub counts: BTreeMap<&'static str, u64>,
    /// Reservations as the plugin has heard of them.
    pub open: BTreeSet<Name>,
    /// Since when each pod could have been placed, or have preempted.
    stalled_since: BTreeMap<Name, Time>,
}

impl Books {
    pub fn count(&mut self, what: &'static str) {
        *self.counts.entry(what).or_default() += 1;
    }

    pub fn hear(&mut self, point: ExtensionPoint, uid: Name) {
        if point == ExtensionPoint::Reserve {
            assert!(
                self.open.insert(uid.clone()),
                "seed {}: {uid} is reserved twice",
                self.seed
            );
        } else {
            assert!(
                self.open.remove(&uid),
                "seed {}: a reservation of {uid} ended twice",
                self.seed
            );
            self.reserved.remove(&uid);
            self.unsent.remove(&uid);
            self.count("unreserves");
        }
    }

    pub fn see(&mut self, pod: &Pod) {
        if pod.node_name.is_some() && self.reserved.remove(&pod.uid).is_some() {
            assert!(
                self.open.remove(&pod.uid),
                "seed {}: {pod} was bound with no reservation",
                self.seed
            );
        }
        self.pods.insert(pod.uid.clone(), pod.clone());
    }

    pub fn check(&mut self, engine: &Scheduler, traits: Traits, now: Time) {
        let seed = self.seed;
        assert!(
            self.open.iter().eq(self.reserved.keys()),
            "seed {seed}: {:?} are open",
            self.open
        );
        assert!(
            self.open.iter().all(|uid| self.pods.contains_key(uid)),
            "seed {seed}: a reservation outlived its pod"
        );
        for (name, _) in NODES
            .into_iter()
            .filter(|(name, _)| self.nodes.contains_key(*name))
        {
            let counted = engine.core().cluster().requested(name, "cpu");
            assert_eq!(
                counted,
                self.used(name, |_| true),
                "seed {seed}: the total of {name}"
            );
        }
        for uid in &self.unsent {
            assert!(
                self.is_usable(&self.reserved[uid]) && traits.writes,
                "seed {seed}: {uid} waits for what cannot happen"
            );
        }

        let is_poisoned =
            |pod: &Pod| traits.traps == Some(OnFailure::Reject) && !pod.labels().is_empty();
        let mut stalled_since = BTreeMap::new();
        for pod in self.pods.values() {
            let is_pending = self.node_of(pod).is_none() && !pod.terminating && !is_poisoned(pod);
            if is_pending && (self.could_fit(pod, traits) || self.could_preempt(pod, traits)) {
                let since = *self.stalled_since.get(&pod.uid).unwrap_or(&now);
                assert!(
                    now - since <= LONGEST_WAIT,
                    "seed {seed}: {} could fit or preempt, and is left waiting",
                    pod.uid
                );
                stalled_since.insert(pod.uid.clone(), since);
            }
        }
        self.stalled_since = stalled_since;
    }

    /// The engine has acted on the pod, so its wait starts again.
    pub fn note_attempt(&mut self, uid: &Name) {
        self.stalled_since.remove(uid);
    }

    pub fn reserve(&mut self, uid: Name, node: Name) {
        if self.reserved.contains_key(&uid) {
            return;
        }
        let tried = self.tried.get(&uid).cloned().unwrap_or_default();
        if self.just_failed.remove(&uid) {
            let is_untried = |name: &str| {
                let mut earlier = tried.iter().chain(self.nominations_of(&uid));
                name != REFUSED && earlier.all(|it| &**it != name)
            };
            let needed = cpu(&self.pods[&uid]);
            if NODES
                .iter()
                .any(|(name, _)| is_untried(name) && self.room(name, |_| true) >= needed)
            {
                assert_ne!(
                    tried.last(),
                    Some(&node),
                    "seed {}: {uid} repeats its failure",
                    self.seed
                );
                self.count("retries elsewhere");
            }
        }
        self.note_attempt(&uid);
        self.tried
            .entry(uid.clone())
            .or_default()
            .push(node.clone());
        self.reserved.insert(uid, node);
    }

    pub fn is_usable(&self, node: &str) -> bool {
        self.nodes.get(node) == Some(&false)
    }

    pub fn nominations_of(&self, uid: &str) -> &[Name] {
        self.nominated.get(uid).map_or(&[], Vec::as_slice)
    }

    fn could_fit(&self, pod: &Pod, traits: Traits) -> bool {
        let mut nodes = NODES
            .iter()
            .filter(|(name, _)| !(traits.refuses && *name == REFUSED));
        nodes.any(|(name, _)| self.room(name, |other| other.uid != pod.uid) >= cpu(pod))
    }

    fn could_preempt(&self, pod: &Pod, traits: Traits) -> bool {
        // A node that only Reserve refuses counts as feasible, and so rules preemption out.
        if traits.refuses && self.is_usable(REFUSED) {
            return false;
        }
        let stays =
            |other: &Pod| other.priority >= pod.priority || !self.victims.contains(&other.uid);
        let is_being_cleared = |node: &Name| {
            self.is_usable(node) && self.used(node, stays) + cpu(pod) <= size_of_node(node)
        };
        let cannot_be_evicted =
            |other: &Pod| other.uid != pod.uid && other.priority >= pod.priority;
        !self
            .nominations_of(&pod.uid)
            .last()
            .is_some_and(is_being_cleared)
            && NODES
                .iter()
                .any(|(name, _)| self.room(name, cannot_be_evicted) >= cpu(pod))
    }

    fn node_of<'a>(&'a self, pod: &'a Pod) -> Option<&'a str> {
        pod.node_name
            .as_deref()
            .or(self.reserved.get(&pod.uid).map(|node| &**node))
    }

    /// The millicores that the pods which count take on a node.
    fn used(&self, node: &str, counts: impl Fn(&Pod) -> bool) -> i64 {
        let on_node = self
            .pods
            .values()
            .filter(|pod| self.node_of(pod) == Some(node));
        on_node.filter(|pod| counts(pod)).map(cpu).sum()
    }

    /// What is surely left on a node beside the pods that count, those that may be nominated to it included.
    fn room(&self, node: &str, counts: impl Fn(&Pod) -> bool) -> i64 {
        if !self.is_usable(node) {
            return 0;
        }
        let is_nominee = |pod: &&Pod| {
            self.node_of(pod).is_none()
                && self.nominations_of(&pod.uid).iter().any(|it| &**it == node)
        };
        let promised: i64 = self
            .pods
            .values()
            .filter(is_nominee)
            .filter(|pod| counts(pod))
            .map(cpu)
            .sum();
        size_of_node(node) - self.used(node, counts) - promised
    }
}

pub fn size_of_node(name: &str) -> i64 {
    NODES.iter().find(|(known, _)| *known == name).unwrap().1
}

pub fn cpu(pod: &Pod) -> i64 {
    pod.requests.get("cpu")
}
