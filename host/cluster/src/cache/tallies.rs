//! Counts pods by node for each thing that they share, such as a set of labels or an affinity term.
//!
//! The replicas of a workload share one tally, so a query costs what the workloads do, not the pods.

use std::hash::{BuildHasher, Hash};
use std::sync::Arc;

use foldhash::fast::{FixedState, RandomState};
use foldhash::{HashMap, HashSet};
use indexmap::IndexMap;

use super::NodeId;

/// Preemption takes pods off a node and puts them straight back, so an empty tally stays for a while.
const MAX_EMPTIED: usize = 1024;

/// A hashed search key. A collision only adds a candidate, which the caller then checks.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Anchor(u64);

impl Anchor {
    pub const ANY: Self = Self(0);

    pub fn namespace(name: &str) -> Self {
        Self::of((1, name))
    }

    pub fn key(key: &str) -> Self {
        Self::of((2, key))
    }

    pub fn label(key: &str, value: &str) -> Self {
        Self::of((3, key, value))
    }

    pub fn of(value: impl Hash) -> Self {
        Self(FixedState::default().hash_one(value))
    }
}

/// A key that can be searched for.
pub(crate) trait Anchored: Hash + Eq {
    /// The keys under which a search finds this.
    fn anchors(&self) -> Vec<Anchor>;
}

/// How many pods on each node have one thing in common.
pub(crate) struct Tally<K> {
    pub key: Arc<K>,
    pub nodes: IndexMap<NodeId, u32, RandomState>,
}

/// A tally for each distinct key, with an inverted index over the keys.
pub(crate) struct Tallies<K> {
    slots: HashMap<Arc<K>, u32>,
    tallies: Vec<Option<Tally<K>>>,
    free: Vec<u32>,
    /// The slots whose tallies have been empty at some time since the last sweep.
    emptied: Vec<u32>,
    postings: HashMap<Anchor, HashSet<u32>>,
}

impl<K> Default for Tallies<K> {
    fn default() -> Self {
        Self {
            slots: HashMap::default(),
            tallies: Vec::new(),
            free: Vec::new(),
            emptied: Vec::new(),
            postings: HashMap::default(),
        }
    }
}

impl<K: Anchored> Tallies<K> {
    pub fn add(&mut self, key: &Arc<K>, node: NodeId) {
        let slot = *self.slots.entry(key.clone()).or_insert_with(|| {
            let slot = self.free.pop().unwrap_or_else(|| {
                self.tallies.push(None);
                self.tallies.len() as u32 - 1
            });
            for anchor in key.anchors() {
                self.postings.entry(anchor).or_default().insert(slot);
            }
            slot
        });
        let empty = || Tally {
            key: key.clone(),
            nodes: IndexMap::default(),
        };
        let tally = self.tallies[slot as usize].get_or_insert_with(empty);
        *tally.nodes.entry(node).or_default() += 1;
    }

    pub fn remove(&mut self, key: &K, node: NodeId) {
        let Some(&slot) = self.slots.get(key) else {
            return;
        };
        let Some(tally) = &mut self.tallies[slot as usize] else {
            return;
        };
        match tally.nodes.get_mut(&node) {
            Some(count) if *count > 1 => *count -= 1,
            _ => drop(tally.nodes.swap_remove(&node)),
        }
        if tally.nodes.is_empty() {
            self.emptied.push(slot);
        }
        if self.emptied.len() > MAX_EMPTIED {
            for slot in std::mem::take(&mut self.emptied) {
                self.drop_if_empty(slot);
            }
        }
    }

    fn drop_if_empty(&mut self, slot: u32) {
        let Some(Tally { key, .. }) = self.tallies[slot as usize].take_if(|it| it.nodes.is_empty())
        else {
            return;
        };
        self.slots.remove(&key);
        self.free.push(slot);
        for anchor in key.anchors() {
            if let Some(slots) = self.postings.get_mut(&anchor) {
                slots.remove(&slot);
                if slots.is_empty() {
                    self.postings.remove(&anchor);
                }
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.slots.is_empty()
    }

    /// How much work `find` would do.
    pub fn cost(&self, anchors: &[Anchor]) -> usize {
        anchors
            .iter()
            .filter_map(|anchor| self.postings.get(anchor))
            .map(HashSet::len)
            .sum()
    }

    /// The tallies filed under any of the anchors, once each.
    pub fn find(&self, anchors: &[Anchor]) -> impl Iterator<Item = &Tally<K>> + use<'_, K> {
        let mut slots: Vec<u32> = anchors
            .iter()
            .filter_map(|anchor| self.postings.get(anchor))
            .flatten()
            .copied()
            .collect();
        if anchors.len() > 1 {
            slots.sort_unstable();
            slots.dedup();
        }
        slots
            .into_iter()
            .filter_map(|slot| self.tallies[slot as usize].as_ref())
            .filter(|tally| !tally.nodes.is_empty())
    }
}
