//! Which pods belong to which PodGroup, and what has become of each group.
//!
//! Nothing here is stored anywhere else: after a restart, it is all counted again from the pods.
//! `scheduler/gang` decides, and `status` says what a group's object should show.

mod gang;
mod status;

pub(crate) use gang::{Gang, Lookup, Obstacle, QUIET_START};
pub(crate) use status::status_patch;

use std::collections::BTreeSet;
use std::sync::Arc;

use berth_cluster::{GroupApi, GroupKey, Name, Objects, Pod, PodGroup, Time};
use foldhash::HashMap;

pub(crate) type Key = Arc<GroupKey>;

/// Each group that exists, or that a pod names.
#[derive(Default)]
pub(crate) struct Gangs {
    by_key: HashMap<Key, Gang>,
    /// By the UID of each pod that is in a gang's `bound` or `unbound`.
    key_of: HashMap<Name, Key>,
    /// Those that the scheduler has yet to review.
    changed: BTreeSet<Key>,
    timers: BTreeSet<(Time, Key)>,
    /// The one starving gang for which freed room is held, with its priority.
    pub holder: Option<(Key, i32)>,
}

impl Gangs {
    pub fn is_empty(&self) -> bool {
        self.by_key.is_empty()
    }

    pub fn get(&self, key: &GroupKey) -> Option<&Gang> {
        self.by_key.get(key)
    }

    pub fn get_mut(&mut self, key: &GroupKey) -> Option<&mut Gang> {
        self.by_key.get_mut(key)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Key, &Gang)> {
        self.by_key.iter()
    }

    pub fn all(&self) -> impl Iterator<Item = &Gang> {
        self.by_key.values()
    }

    /// The pod's gang, if its PodGroup exists.
    pub fn of(&self, pod: &Pod) -> Option<(&Gang, &PodGroup)> {
        let gang = self.by_key.get(pod.group.as_ref()?)?;
        Some((gang, gang.group()?))
    }

    /// What the pod's gang waits for.
    pub fn obstacle_of(&self, pod: &Pod) -> Option<Obstacle> {
        let gang = self.by_key.get(pod.group.as_ref()?)?;
        Some(gang.obstacle.as_ref()?.0)
    }

    /// Takes a new version of any pod.
    pub fn note_pod(&mut self, pod: &Pod, now: Time) {
        let is_leaving = pod.finished || pod.terminating;
        if is_leaving || self.key_of.get(&pod.uid) != pod.group.as_ref() {
            self.forget_pod(&pod.uid);
        }
        let Some(key) = &pod.group else {
            return;
        };
        if pod.has_succeeded() {
            self.touch(key)
                .succeeded
                .insert(pod.uid.clone(), (pod.started, pod.controller()));
        }
        if is_leaving {
            return;
        }
        if self.key_of.insert(pod.uid.clone(), key.clone()).is_none() {
            self.touch(key).admit(pod, now);
        }
        if pod.node_name.is_some() {
            self.note_bound(&pod.uid);
        }
    }

    pub fn note_bound(&mut self, uid: &Name) {
        if let Some(key) = self.key_of.get(uid).cloned()
            && self.by_key[&key].unbound.contains(uid)
        {
            let gang = self.touch(&key);
            gang.unbound.remove(uid);
            gang.set_aside.remove(uid);
            gang.bound.insert(uid.clone());
        }
    }

    /// A victim no longer counts towards its gang's minimum.
    pub fn note_victim(&mut self, pod: &Pod) {
        self.forget_pod(&pod.uid);
        if let Some(gang) = pod.group.as_ref().and_then(|key| self.by_key.get_mut(key)) {
            gang.was_preempted = gang.bound.is_empty();
        }
    }

    pub fn forget_pod(&mut self, uid: &str) {
        let Some(key) = self.key_of.remove(uid) else {
            return;
        };
        let gang = self.touch(&key);
        gang.unbound.remove(uid);
        gang.set_aside.remove(uid);
        gang.never_fits_since = None;
        if gang.bound.remove(uid) {
            gang.has_sought_succeeded = false;
        }
        self.remove_if_gone(&key);
    }

    /// Takes a change to one PodGroup object.
    pub fn note_object(&mut self, key: GroupKey, objects: &Objects, now: Time) {
        let key = Arc::new(key);
        let gang = self
            .by_key
            .entry(key.clone())
            .or_insert_with(|| Gang::new(now));
        gang.has_object = Lookup::object_of(&key, objects).is_some();
        self.changed.insert(key.clone());
        self.remove_if_gone(&key);
    }

    /// Takes a change that may concern every PodGroup, such as a list.
    pub fn note_all_objects(&mut self, objects: &Objects, now: Time) {
        let mut keys: Vec<GroupKey> = self.by_key.keys().map(|key| (**key).clone()).collect();
        for api in GroupApi::ALL {
            let groups = api.kinds().iter().flat_map(|kind| objects.all(kind));
            keys.extend(groups.map(|object| GroupKey {
                api,
                namespace: object.namespace.clone(),
                name: object.name.clone(),
            }));
        }
        for key in keys {
            self.note_object(key, objects, now);
        }
    }

    /// Has the gang reviewed, and attempted if it is short.
    pub fn touch(&mut self, key: &Key) -> &mut Gang {
        self.changed.insert(key.clone());
        let gang = self
            .by_key
            .entry(key.clone())
            .or_insert_with(|| Gang::new(Time::ZERO));
        gang.is_due = true;
        gang
    }

    /// Has the gang reviewed at this time, which may be now.
    pub fn review_at(&mut self, key: &Key, time: Time) {
        self.timers.insert((time, key.clone()));
    }

    pub fn next_review(&self) -> Option<Time> {
        let first_timer = self.timers.first().map(|(time, _)| *time);
        self.changed.first().map(|_| Time::ZERO).or(first_timer)
    }

    /// The gangs that are to be reviewed now.
    pub fn take_changed(&mut self, now: Time) -> BTreeSet<Key> {
        while self.timers.first().is_some_and(|(time, _)| *time <= now) {
            self.changed
                .extend(self.timers.pop_first().map(|(_, key)| key));
        }
        std::mem::take(&mut self.changed)
    }

    pub fn is_holder(&self, key: &Key) -> bool {
        self.holder
            .as_ref()
            .is_some_and(|(holder, _)| holder == key)
    }

    /// Lets the next starving gang have its turn, if room was held for this one.
    pub fn end_hold(&mut self, key: &Key) {
        if self.holder.take_if(|(holder, _)| holder == key).is_none() {
            return;
        }
        let starving = self
            .by_key
            .iter()
            .filter(|(other, gang)| *other != key && gang.starving_since.is_some());
        for other in starving.map(|(key, _)| key.clone()).collect::<Vec<_>>() {
            self.touch(&other);
        }
    }

    /// A standby reviews nothing, so this cannot wait for that.
    pub fn remove_if_gone(&mut self, key: &Key) {
        if self
            .by_key
            .get(key)
            .is_some_and(|it| !it.has_object && it.has_no_pods())
        {
            self.by_key.remove(key);
            self.changed.remove(key);
            self.end_hold(key);
        }
    }
}
