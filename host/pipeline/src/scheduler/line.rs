//! Pods that are due for a look, in the order in which they get it.
//!
//! Without a QueueSort plugin, that is by priority and then by time waited. With one, the pods that
//! it cannot tell apart share a lane and a key. When a key changes, only its lane's head moves, so
//! a fair-share order costs a call for each tenant, and not one for each pod.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use berth_cluster::{Name, Pod};
use berth_plugin::Failure;
use foldhash::HashMap;

use crate::framework::{Keyed, SortKey, Sorter};

/// The highest priority sorts first, and among equals the pod that has waited longest.
pub(super) type Place = (Reverse<i32>, u64);
type Class = Arc<[u8]>;

#[derive(Default)]
pub(super) struct Line {
    /// The UIDs of the pods that are in no lane. Without a plugin, that is all of them.
    unsorted: BTreeMap<Place, Name>,
    lanes: HashMap<Class, Lane>,
    class_at: HashMap<Place, Class>,
    /// The first pod of each lane.
    heads: BTreeMap<(SortKey, Place), Name>,
    /// The lanes whose keys depend on more than their pods.
    changeable: BTreeSet<Class>,
}

struct Lane {
    keyed: Keyed,
    pods: BTreeMap<Place, Name>,
}

/// The pod that is first in a line. Heads compare as their pods' turns do.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Head<'a> {
    key: Option<&'a SortKey>,
    place: Place,
    pub uid: &'a Name,
}

impl Head<'_> {
    /// Whether only the time waited sets the two apart.
    pub fn ranks_with(&self, other: &Self) -> bool {
        self.key == other.key && self.place.0 == other.place.0
    }
}

impl Line {
    pub fn len(&self) -> usize {
        self.unsorted.len() + self.class_at.len()
    }

    pub fn insert(&mut self, place: Place, uid: Name) {
        self.unsorted.insert(place, uid);
    }

    pub fn remove(&mut self, place: Place) {
        if self.unsorted.remove(&place).is_none()
            && let Some(class) = self.class_at.remove(&place)
        {
            self.change_lane(&class, |lane| drop(lane.pods.remove(&place)));
        }
    }

    /// With a plugin, it must follow `sort`.
    pub fn head(&self) -> Option<Head<'_>> {
        if let Some(((key, place), uid)) = self.heads.first_key_value() {
            return Some(Head {
                key: Some(key),
                place: *place,
                uid,
            });
        }
        let (place, uid) = self.unsorted.first_key_value()?;
        Some(Head {
            key: None,
            place: *place,
            uid,
        })
    }

    /// Renews the stale keys, and gives each new pod its lane.
    ///
    /// Returns the pods whose attempts must end, because the plugin has failed for them.
    pub fn sort<'a>(
        &mut self,
        sorter: &mut Sorter,
        pod_of: impl Fn(&Name) -> &'a Arc<Pod>,
    ) -> Vec<(Name, Failure)> {
        let mut failed = Vec::new();
        let stale = self
            .changeable
            .iter()
            .filter(|class| sorter.is_stale(&self.lanes[*class].keyed));
        for class in stale.cloned().collect::<Vec<_>>() {
            self.change_lane(&class, |lane| {
                if let Some(uid) = lane.pods.values().next() {
                    lane.keyed = sorter.key_of(pod_of(uid));
                }
                if let Some(failure) = &lane.keyed.failure {
                    failed.extend(lane.pods.values().map(|uid| (uid.clone(), failure.clone())));
                }
            });
        }
        for (place, uid) in std::mem::take(&mut self.unsorted) {
            let pod = pod_of(&uid);
            let class = sorter.class_of(pod);
            let new_lane = || Lane {
                keyed: sorter.key_of(pod),
                pods: BTreeMap::new(),
            };
            let lane = self.lanes.entry(class.clone()).or_insert_with(new_lane);
            failed.extend(
                lane.keyed
                    .failure
                    .clone()
                    .map(|failure| (uid.clone(), failure)),
            );
            self.change_lane(&class, |lane| drop(lane.pods.insert(place, uid)));
            self.class_at.insert(place, class);
        }
        failed
    }

    /// The one way to change a lane, so that `heads` and `changeable` always follow.
    fn change_lane(&mut self, class: &Class, change: impl FnOnce(&mut Lane)) {
        let Some(lane) = self.lanes.get_mut(class) else {
            return;
        };
        if let Some(place) = lane.pods.keys().next() {
            self.heads.remove(&(lane.keyed.key.clone(), *place));
        }
        self.changeable.remove(class);
        change(lane);
        let Some((place, uid)) = lane.pods.first_key_value() else {
            self.lanes.remove(class);
            return;
        };
        self.heads
            .insert((lane.keyed.key.clone(), *place), uid.clone());
        if lane.keyed.can_go_stale() {
            self.changeable.insert(class.clone());
        }
    }
}
