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
    pub nodes: BTreeSet<Name>,
    /// By UID, as are the maps below.
    pub pods: BTreeMap<Name, Pod>,
    pub reserved: BTreeMap<Name, Name>,
    /// Every node that a pending pod has been nominated to.
    pub nominated: BTreeSet<(Name, Name)>,
    pub counts: BTreeMap<&'static str, u64>,
    /// Reservations as the plugin has heard of them.
    open: BTreeSet<Name>,
    fits_since: BTreeMap<Name, Time>,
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
        let node_of = |pod: &Pod| {
            pod.node_name
                .clone()
                .or_else(|| self.reserved.get(&pod.uid).cloned())
        };
        let mut most_room = 0;
        for (name, size) in NODES
            .into_iter()
            .filter(|(name, _)| self.nodes.contains(*name))
        {
            let sum = |counts: &dyn Fn(&Pod) -> bool| {
                self.pods
                    .values()
                    .filter(|it| counts(it))
                    .map(cpu)
                    .sum::<i64>()
            };
            let used = sum(&|pod| node_of(pod).as_deref() == Some(name));
            assert_eq!(
                engine.core().cluster().requested(name, "cpu"),
                used,
                "seed {seed}: the total of {name}"
            );
            let promised = sum(&|pod| {
                node_of(pod).is_none() && self.nominated.contains(&(pod.uid.clone(), name.into()))
            });
            if !(traits.refuses && name == REFUSED) {
                most_room = most_room.max(size - used - promised);
            }
        }
        let is_poisoned =
            |pod: &Pod| traits.traps == Some(OnFailure::Reject) && !pod.labels().is_empty();
        let fitting = self
            .pods
            .values()
            .filter(|pod| node_of(pod).is_none() && cpu(pod) <= most_room && !is_poisoned(pod));
        self.fits_since = fitting
            .map(|pod| {
                (
                    pod.uid.clone(),
                    *self.fits_since.get(&pod.uid).unwrap_or(&now),
                )
            })
            .collect();
        for (uid, since) in &self.fits_since {
            assert!(
                now - *since <= LONGEST_WAIT,
                "seed {seed}: {uid} fits and is left waiting"
            );
        }
    }

    /// The engine has acted on the pod, so its wait starts again.
    pub fn note_attempt(&mut self, uid: &Name) {
        self.fits_since.remove(uid);
    }
}

pub fn cpu(pod: &Pod) -> i64 {
    pod.requests.get("cpu")
}
