//! The pods that wait for room, in groups for which one look stands for all.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use berth_cluster::{Generation, Name};
use berth_plugin::ExtensionPoint;

use crate::pod_state::{PodState, QueuedPod};
use crate::policy::PluginId;
use crate::profiles::ProfileId;

/// The highest priority sorts first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct GroupKey {
    pub priority: Reverse<i32>,
    alike: Alike,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Alike {
    /// The Filters of this profile cannot tell its pods apart.
    Class(ProfileId, u64),
    /// The pod with this `order`. It needs a whole attempt, since no Filter's rejection stands.
    Alone(u64),
}

impl GroupKey {
    pub fn is_class_of(self, profile: ProfileId) -> bool {
        matches!(self.alike, Alike::Class(own, _) if own == profile)
    }
}

#[derive(Default)]
pub(super) struct Group {
    /// When none of them was last known to fit anywhere.
    pub looked_at: Generation,
    /// The plugins that have rejected any of them.
    pub plugins: Vec<PluginId>,
    /// Each one's `order` and UID.
    members: BTreeSet<(u64, Name)>,
}

#[derive(Default)]
pub(super) struct Waiters(BTreeMap<GroupKey, Group>);

impl Waiters {
    pub fn insert(&mut self, queued: &QueuedPod) {
        let Some(key) = key_of(queued) else {
            return;
        };
        let rejection = queued.last_rejection.as_ref();
        let group = self.0.entry(key).or_default();
        group.looked_at = group
            .looked_at
            .max(rejection.map_or(queued.attempted_at, |it| it.since));
        group.members.insert((queued.order, queued.pod.uid.clone()));
        for plugin in rejection.into_iter().flat_map(|it| &it.plugins) {
            if !group.plugins.contains(plugin) {
                group.plugins.push(*plugin);
            }
        }
    }

    pub fn remove(&mut self, queued: &QueuedPod) {
        if let Some(key) = key_of(queued)
            && let Some(group) = self.0.get_mut(&key)
        {
            group
                .members
                .remove(&(queued.order, queued.pod.uid.clone()));
            if group.members.is_empty() {
                self.0.remove(&key);
            }
        }
    }

    /// The groups of a higher priority, the highest first.
    pub fn above(&self, priority: i32) -> impl Iterator<Item = (&GroupKey, &Group)> {
        self.0
            .iter()
            .take_while(move |(key, _)| key.priority < Reverse(priority))
    }

    /// How many pods have this priority or a higher one.
    pub fn count_from(&self, priority: i32) -> usize {
        let groups = self
            .0
            .iter()
            .take_while(|(key, _)| key.priority <= Reverse(priority));
        groups.map(|(_, group)| group.members.len()).sum()
    }

    pub fn note_look(&mut self, key: GroupKey, now: Generation) {
        if let Some(group) = self.0.get_mut(&key) {
            group.looked_at = now;
        }
    }
}

impl Group {
    /// The one that has waited longest comes first.
    pub fn members(&self) -> impl Iterator<Item = &(u64, Name)> {
        self.members.iter()
    }
}

fn key_of(queued: &QueuedPod) -> Option<GroupKey> {
    let alike = match &queued.last_rejection {
        Some(it) if it.can_be_rechecked() => Alike::Class(it.profile, it.class),
        Some(it) if it.point != ExtensionPoint::PreEnqueue => Alike::Alone(queued.order),
        None if queued.state == PodState::Backoff => Alike::Alone(queued.order),
        _ => return None,
    };
    Some(GroupKey {
        priority: Reverse(queued.rank()),
        alike,
    })
}
