//! The result cache: one plugin's raw results, by class of pod and by node.

use std::hash::BuildHasher;
use std::mem::{replace, take};

use berth_cluster::{Cluster, Facet, Generation, NodeId, ReadLog};
use berth_plugin::{PreFiltered, Rejection, Verdicts};
use foldhash::{HashMap, HashSet};

use crate::NodeSet;

/// Room for about 170 classes with both verdicts and scores, whatever the cluster's size.
const BYTES_FOR_EACH_NODE: usize = 2 << 10;
const FEWEST_BYTES: usize = 1 << 20;
const MAX_SIGHTINGS: usize = 1 << 14;

#[derive(Default)]
pub(crate) struct Memo {
    /// The class of the pod in hand. It is stored only once it recurs, so that unlike pods reuse
    /// one set of arrays and cost the cache nothing.
    pub class: Class,
    /// The raw scores that were last normalised, and the result.
    pub last_normalized: (Vec<f64>, Vec<f64>),
    key: Vec<u8>,
    recurs: bool,
    stored: HashMap<Vec<u8>, Stored>,
    stored_bytes: usize,
    /// Hashes of the keys that were seen and not stored.
    sightings: HashSet<u64>,
    selections: u64,
}

struct Stored {
    class: Class,
    bytes: usize,
    last_used: u64,
}

/// The results for pods that are alike in all that the plugin declares.
#[derive(Default)]
pub(crate) struct Class {
    pub verdicts: VerdictTable,
    pub scores: Table<bool, f64>,
}

impl Memo {
    /// Makes `class` the one with this key. A pod that is only back for a recheck is no new sighting.
    pub fn select(&mut self, key: &[u8], nodes: usize, is_sighting: bool) {
        self.selections += 1;
        if key == self.key {
            self.recurs = true;
            return;
        }
        if self.recurs {
            self.store(FEWEST_BYTES.max(nodes * BYTES_FOR_EACH_NODE));
        }
        if let Some((key, stored)) = self.stored.remove_entry(key) {
            self.stored_bytes -= stored.bytes;
            (self.key, self.class, self.recurs) = (key, stored.class, true);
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

    fn store(&mut self, max_bytes: usize) {
        let class = take(&mut self.class);
        let bytes = size_of::<Stored>()
            + self.key.capacity()
            + class.verdicts.bytes()
            + class.scores.bytes();
        self.stored_bytes += bytes;
        self.stored.insert(
            take(&mut self.key),
            Stored {
                class,
                bytes,
                last_used: self.selections,
            },
        );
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

/// One extension point's results: what its preparation said, and a cell for each node.
pub(crate) struct Table<Prepared, Cell> {
    pub prepared: Option<Prepared>,
    pub reads: ReadLog,
    pub cells: Vec<Cell>,
    known: NodeSet,
    synced: Generation,
}

impl<Prepared, Cell> Default for Table<Prepared, Cell> {
    fn default() -> Self {
        let (reads, cells, known, synced) = Default::default();
        Self {
            prepared: None,
            reads,
            cells,
            known,
            synced,
        }
    }
}

impl<Prepared, Cell: Copy + Default> Table<Prepared, Cell> {
    pub fn clear(&mut self) {
        self.prepared = None;
        self.reads = ReadLog::default();
        self.known.clear();
    }

    /// Forgets each result that was computed from something that has changed since.
    pub fn refresh(&mut self, cluster: &Cluster) {
        let since = replace(&mut self.synced, cluster.generation());
        if self.reads.is_outdated(cluster, since) {
            self.clear();
        } else if self.prepared.is_some() && !self.known.is_empty() {
            cluster.changed_nodes(self.reads.local | Facet::Identity, since, |id| {
                if (id as usize) < self.known.len() {
                    self.known.remove(id as usize);
                }
            });
        }
    }

    pub fn unknown_among(&self, nodes: &NodeSet) -> NodeSet {
        let mut unknown = nodes.clone();
        unknown.difference_with(&self.known);
        unknown
    }

    /// Stores a result for each node of a batch, which is given both as a set and as a list.
    pub fn fill(&mut self, nodes: &NodeSet, batch: &[NodeId], results: impl Iterator<Item = Cell>) {
        self.known.union_with(nodes);
        if batch.len() == nodes.len() {
            self.cells.clear();
            self.cells.extend(results);
        } else {
            self.cells.resize(nodes.len(), Cell::default());
            batch
                .iter()
                .zip(results)
                .for_each(|(id, result)| self.cells[*id as usize] = result);
        }
    }

    fn bytes(&self) -> usize {
        self.cells.capacity() * size_of::<Cell>() + self.known.len() / 8
    }
}

#[derive(Default)]
pub(crate) struct VerdictTable {
    /// Its cells are 0 or positions in `rejections`, counted from 1.
    pub table: Table<PreFiltered, u32>,
    pub rejections: Vec<Rejection>,
    /// Among the nodes whose verdict is known.
    pub rejected: NodeSet,
}

impl VerdictTable {
    pub fn refresh(&mut self, cluster: &Cluster) {
        // Reasons that differ at each call would otherwise pile up.
        if self.rejections.len() > cluster.node_count() + 64 {
            self.table.clear();
        }
        self.table.refresh(cluster);
        if self.table.prepared.is_none() {
            self.rejections.clear();
        }
    }

    pub fn fill(
        &mut self,
        nodes: &NodeSet,
        batch: &[NodeId],
        Verdicts { codes, rejections }: Verdicts,
    ) {
        self.rejected.grow(nodes.len());
        self.rejected.difference_with(nodes);
        if rejections.is_empty() {
            return self.table.fill(nodes, batch, codes.into_iter());
        }
        let renumbered: Vec<u32> = [0]
            .into_iter()
            .chain(rejections.into_iter().map(|it| self.code_of(it)))
            .collect();
        self.table.fill(
            nodes,
            batch,
            codes.iter().map(|code| renumbered[*code as usize]),
        );
        for (id, code) in batch.iter().zip(codes) {
            if code != 0 {
                self.rejected.insert(*id as usize);
            }
        }
    }

    fn code_of(&mut self, rejection: Rejection) -> u32 {
        // Most plugins have a few reasons. For one that has many, searching costs more than it saves.
        let known = self
            .rejections
            .iter()
            .take(16)
            .position(|known| *known == rejection);
        let position = known.unwrap_or_else(|| {
            self.rejections.push(rejection);
            self.rejections.len() - 1
        });
        position as u32 + 1
    }

    fn bytes(&self) -> usize {
        let texts = |texts: &[String]| {
            texts
                .iter()
                .map(|text| size_of::<String>() + text.len())
                .sum::<usize>()
        };
        let prepared = match &self.table.prepared {
            Some(PreFiltered::Only(names)) => texts(names),
            Some(PreFiltered::Reject(rejection)) => texts(&rejection.reasons),
            _ => 0,
        };
        let rejections = self
            .rejections
            .iter()
            .map(|it| size_of::<Rejection>() + texts(&it.reasons));
        self.table.bytes() + self.rejected.len() / 8 + prepared + rejections.sum::<usize>()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn score(memo: &mut Memo, key: u32) -> bool {
        memo.select(&key.to_le_bytes(), 100, true);
        memo.class.scores.cells.resize(1000, 0.0);
        memo.class.scores.prepared.replace(true).is_some()
    }

    #[test]
    fn a_class_is_kept_once_it_recurs() {
        let mut memo = Memo::default();
        let hits = [1, 1, 2, 1, 2, 1, 2].map(|key| score(&mut memo, key));
        assert_eq!(hits, [false, true, false, true, false, true, true]);
    }

    #[test]
    fn the_least_recently_used_classes_make_room() {
        let mut memo = Memo::default();
        for key in 1..1000 {
            for key in [key, key, 0] {
                score(&mut memo, key);
            }
            assert!(memo.stored_bytes <= FEWEST_BYTES);
        }
        assert_eq!(
            [999, 0, 1].map(|key| score(&mut memo, key)),
            [true, true, false]
        );
    }
}
