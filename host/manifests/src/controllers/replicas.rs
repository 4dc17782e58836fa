//! One workload's live pods, sorted as its controller looks at them, and the steps that change them.

use std::collections::{BTreeSet, HashMap};

use berth_cluster::Name;

/// What a controller does next.
pub enum Step {
    /// Without a slot, the pod goes behind all the others.
    Create(Option<usize>, Revision),
    Delete(Name),
}

/// Whether a pod has its workload's template of today.
#[derive(Clone, Copy, PartialEq)]
pub enum Revision {
    Old,
    Current,
}

#[derive(Clone, Copy)]
pub struct Replica {
    /// A StatefulSet's ordinal, a Job's index or a DaemonSet's node. For the other kinds it is a
    /// rank, of which the highest is deleted first.
    pub slot: usize,
    pub revision: Revision,
    pub is_ready: bool,
}

/// Slots, each with the UID of its pod.
pub type Group = BTreeSet<(usize, Name)>;

#[derive(Clone, Default)]
pub struct Replicas {
    by_uid: HashMap<Name, Replica>,
    /// By revision, and then by readiness.
    groups: [[Group; 2]; 2],
    /// The slots that should each have a pod. It is empty for the kinds that only count.
    wanted: BTreeSet<usize>,
    vacant: BTreeSet<usize>,
    next_rank: usize,
}

impl Replicas {
    pub fn with_slots(wanted: BTreeSet<usize>) -> Self {
        Self {
            vacant: wanted.clone(),
            wanted,
            ..Self::default()
        }
    }

    pub fn insert(&mut self, uid: Name, replica: Replica) {
        self.vacant.remove(&replica.slot);
        self.next_rank = self.next_rank.max(replica.slot.saturating_add(1));
        self.group_of(replica).insert((replica.slot, uid.clone()));
        self.by_uid.insert(uid, replica);
    }

    pub fn remove(&mut self, uid: &Name) -> Option<Replica> {
        let replica = self.by_uid.remove(uid)?;
        self.group_of(replica).remove(&(replica.slot, uid.clone()));
        let is_taken = self
            .groups
            .as_flattened()
            .iter()
            .any(|it| has_slot(it, replica.slot));
        if self.wanted.contains(&replica.slot) && !is_taken {
            self.vacant.insert(replica.slot);
        }
        Some(replica)
    }

    pub fn slot_of(&self, uid: &str) -> Option<usize> {
        Some(self.by_uid.get(uid)?.slot)
    }

    pub fn set_ready(&mut self, uid: &Name, is_ready: bool) {
        if let Some(replica) = self.remove(uid) {
            self.insert(
                uid.clone(),
                Replica {
                    is_ready,
                    ..replica
                },
            );
        }
    }

    fn group_of(&mut self, replica: Replica) -> &mut Group {
        &mut self.groups[replica.revision as usize][usize::from(replica.is_ready)]
    }

    pub fn ready(&self, revision: Revision) -> &Group {
        &self.groups[revision as usize][1]
    }

    pub fn unready(&self, revision: Revision) -> &Group {
        &self.groups[revision as usize][0]
    }

    pub fn count(&self, revision: Revision) -> usize {
        self.ready(revision).len() + self.unready(revision).len()
    }

    pub fn all_unready(&self) -> usize {
        self.unready(Revision::Old).len() + self.unready(Revision::Current).len()
    }

    pub fn uids(&self) -> impl Iterator<Item = &Name> {
        self.by_uid.keys()
    }

    pub fn wanted_slots(&self) -> &BTreeSet<usize> {
        &self.wanted
    }

    /// The wanted slots that have no pod.
    pub fn vacant(&self) -> &BTreeSet<usize> {
        &self.vacant
    }

    pub fn next_rank(&self) -> usize {
        self.next_rank
    }

    /// Deletes so many of one revision: those that are not ready first, and then the highest ranks.
    pub fn shed(&self, revision: Revision, count: usize) -> Vec<Step> {
        let unready = self.unready(revision).iter().rev();
        let pods = unready.chain(self.ready(revision).iter().rev());
        pods.take(count).map(Step::delete).collect()
    }
}

impl Step {
    pub fn delete((_, uid): &(usize, Name)) -> Self {
        Self::Delete(uid.clone())
    }

    pub fn create(revision: Revision, count: usize) -> Vec<Self> {
        (0..count).map(|_| Self::Create(None, revision)).collect()
    }
}

pub fn has_slot(group: &Group, slot: usize) -> bool {
    let mut from_there = group.range((slot, Name::default())..);
    from_there.next().is_some_and(|(found, _)| *found == slot)
}
