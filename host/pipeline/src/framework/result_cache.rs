//! The result cache: one plugin's raw results, by class of pod.
//!
//! A class is the pods that are alike in every field that the plugin declares, such as the replicas
//! of a Deployment. Its results for each node are in the tables of `tables`.

use std::hash::BuildHasher;
use std::mem::take;

use foldhash::{HashMap, HashSet};

use super::tables::{ScoreTable, VerdictTable};

/// Room for about 170 classes with both verdicts and scores, whatever the cluster's size.
const BYTES_FOR_EACH_NODE: usize = 2 << 10;
const FEWEST_BYTES: usize = 1 << 20;
const MAX_SIGHTINGS: usize = 1 << 14;

#[derive(Default)]
pub(super) struct ResultCache {
    /// The class of the pod in hand. It is stored only once it recurs, so that unlike pods reuse
    /// one set of arrays and cost the cache nothing.
    pub class: Class,
    key: Vec<u8>,
    recurs: bool,
    stored: HashMap<Vec<u8>, Stored>,
    stored_bytes: usize,
    /// Hashes of the keys that were seen and not stored.
    sightings: HashSet<u64>,
    /// Counts the calls of `select`, to tell which class was used longest ago.
    selections: u64,
}

struct Stored {
    class: Class,
    bytes: usize,
    last_used: u64,
}

/// The results for pods that are alike in all that the plugin declares.
#[derive(Default)]
pub(super) struct Class {
    pub verdicts: VerdictTable,
    pub scores: ScoreTable,
}

impl ResultCache {
    /// Makes `class` the one with this key.
    ///
    /// `is_sighting` is false for a pod that is only back for a recheck, which does not show that
    /// its class recurs.
    pub fn select(&mut self, key: &[u8], node_count: usize, is_sighting: bool) {
        self.selections += 1;
        if key == self.key {
            self.recurs = true;
            return;
        }
        if self.recurs {
            self.store_class();
            self.shrink_to(FEWEST_BYTES.max(node_count * BYTES_FOR_EACH_NODE));
        }
        if let Some((key, stored)) = self.stored.remove_entry(key) {
            self.stored_bytes -= stored.bytes;
            self.key = key;
            self.class = stored.class;
            self.recurs = true;
            return;
        }
        if self.sightings.len() >= MAX_SIGHTINGS {
            self.sightings.clear();
        }
        self.recurs = is_sighting && !self.sightings.insert(self.stored.hasher().hash_one(key));
        key.clone_into(&mut self.key);
        self.class.verdicts.table.clear();
        self.class.scores.clear();
    }

    fn store_class(&mut self) {
        let key = take(&mut self.key);
        let class = take(&mut self.class);
        let bytes =
            size_of::<Stored>() + key.capacity() + class.verdicts.bytes() + class.scores.bytes();
        let last_used = self.selections;
        self.stored.insert(
            key,
            Stored {
                class,
                bytes,
                last_used,
            },
        );
        self.stored_bytes += bytes;
    }

    /// Drops the quarter of the classes that was used longest ago, until the rest fit.
    fn shrink_to(&mut self, max_bytes: usize) {
        while self.stored_bytes > max_bytes {
            let mut uses: Vec<_> = self
                .stored
                .values()
                .map(|stored| stored.last_used)
                .collect();
            let quarter = uses.len() / 4;
            let (_, newest_dropped, _) = uses.select_nth_unstable(quarter);
            self.stored
                .retain(|_, stored| stored.last_used > *newest_dropped);
            self.stored_bytes = self.stored.values().map(|stored| stored.bytes).sum();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn score(cache: &mut ResultCache, key: u32) -> bool {
        cache.select(&key.to_le_bytes(), 100, true);
        cache.class.scores.cells.resize(1000, 0.0);
        cache.class.scores.prepared.replace(true).is_some()
    }

    #[test]
    fn a_class_is_kept_once_it_recurs() {
        let mut cache = ResultCache::default();
        let hits = [1, 1, 2, 1, 2, 1, 2].map(|key| score(&mut cache, key));
        assert_eq!(hits, [false, true, false, true, false, true, true]);
    }

    #[test]
    fn the_least_recently_used_classes_make_room() {
        let mut cache = ResultCache::default();
        for key in 1..1000 {
            for key in [key, key, 0] {
                score(&mut cache, key);
            }
            assert!(cache.stored_bytes <= FEWEST_BYTES);
        }
        assert_eq!(
            [999, 0, 1].map(|key| score(&mut cache, key)),
            [true, true, false]
        );
    }
}
