//! The pods that the Filters have rejected, in groups for which one recheck stands for all.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use berth_cluster::{Generation, Name};
use berth_plugin::ExtensionPoint;

use crate::pod_state::QueuedPod;
use crate::policy::PluginId;
use crate::profiles::ProfileId;

/// The highest priority sorts first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct GroupKey {
    pub priority: Reverse<i32>,
    pub profile: ProfileId,
    class: u64,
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
        let (Some(key), Some(rejection)) = (key_of(queued), &queued.last_rejection) else {
            return;
        };
        let group = self.0.entry(key).or_default();
        group.looked_at = group.looked_at.max(rejection.since);
        group.members.insert((queued.order, queued.pod.uid.clone()));
        for plugin in &rejection.plugins {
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

    pub fn note_look(&mut self, key: GroupKey, now: Generation) {
        if let Some(group) = self.0.get_mut(&key) {
            group.looked_at = now;
        }
    }
}

impl Group {
    /// The `order` and UID of the member that has waited longest.
    pub fn first(&self) -> Option<&(u64, Name)> {
        self.members.first()
    }
}

fn key_of(queued: &QueuedPod) -> Option<GroupKey> {
    let rejection = queued.last_rejection.as_ref()?;
    (rejection.point == ExtensionPoint::Filter).then_some(GroupKey {
        priority: Reverse(queued.pod.priority),
        profile: rejection.profile,
        class: rejection.class,
    })
}
