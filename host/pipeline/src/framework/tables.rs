//! One plugin's results for one class of pods, with a cell for each node.
//!
//! A table remembers what its results were computed from. When a node changes, only that node's
//! cell is forgotten, unless the plugin read something that concerns them all.

use berth_cluster::{Cluster, Facet, Generation, NodeId, ReadLog};
use berth_plugin::{PreFiltered, Rejection, Verdicts};

use crate::node_set::NodeSet;

/// Whether PreScore wants the pod scored, and each node's raw score.
pub(super) type ScoreTable = Table<bool, f64>;

/// The results of a pair of extension points, such as PreFilter and Filter.
pub(super) struct Table<Prepared, Cell> {
    /// What the first of the pair said. None means that nothing is known.
    pub prepared: Option<Prepared>,
    pub reads: ReadLog,
    /// By node id. Only those of `known` nodes mean anything.
    pub cells: Vec<Cell>,
    known: NodeSet,
    synced: Generation,
}

impl<Prepared, Cell> Default for Table<Prepared, Cell> {
    fn default() -> Self {
        Self {
            prepared: None,
            reads: ReadLog::default(),
            cells: Vec::new(),
            known: NodeSet::default(),
            synced: Generation::default(),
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
        let since = std::mem::replace(&mut self.synced, cluster.generation());
        if self.reads.is_outdated(cluster, since) {
            self.clear();
        } else if self.prepared.is_some() && self.known.node_count() > 0 {
            let facets = self.reads.local | Facet::Identity;
            cluster.changed_nodes(facets, since, |node| self.known.remove(node));
        }
    }

    pub fn unknown_among(&self, nodes: &NodeSet) -> NodeSet {
        nodes.without(&self.known)
    }

    /// Stores a result for each node of a batch, which is given both as a set and as a list.
    pub fn fill(&mut self, nodes: &NodeSet, batch: &[NodeId], results: impl Iterator<Item = Cell>) {
        self.known.add_all(nodes);
        if batch.len() == nodes.node_count() {
            self.cells.clear();
            self.cells.extend(results);
            return;
        }
        self.cells.resize(nodes.node_count(), Cell::default());
        for (node, result) in batch.iter().zip(results) {
            self.cells[*node as usize] = result;
        }
    }

    pub fn bytes(&self) -> usize {
        self.cells.capacity() * size_of::<Cell>() + self.known.node_count() / 8
    }
}

/// What PreFilter said, and each node's verdict.
#[derive(Default)]
pub(super) struct VerdictTable {
    /// A cell is 0 for a node that passes, or a position in `rejections` counted from 1.
    pub table: Table<PreFiltered, u32>,
    /// The rejected nodes, among those whose verdict is known.
    pub rejected: NodeSet,
    rejections: Vec<Rejection>,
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

    /// Stores the verdicts on a batch, which is given both as a set and as a list.
    pub fn fill(&mut self, nodes: &NodeSet, batch: &[NodeId], verdicts: Verdicts) {
        let Verdicts { codes, rejections } = verdicts;
        self.rejected.grow(nodes.node_count());
        self.rejected.remove_all(nodes);
        if rejections.is_empty() {
            self.table.fill(nodes, batch, codes.into_iter());
            return;
        }
        // The reply numbers its own rejections, and the table has those of earlier replies too.
        let mut renumbered = vec![0];
        renumbered.extend(
            rejections
                .into_iter()
                .map(|rejection| self.code_of(rejection)),
        );
        let cells = codes.iter().map(|code| renumbered[*code as usize]);
        self.table.fill(nodes, batch, cells);
        for (node, code) in batch.iter().zip(codes) {
            if code != 0 {
                self.rejected.insert(*node);
            }
        }
    }

    fn code_of(&mut self, rejection: Rejection) -> u32 {
        // Most plugins have a few reasons. For one that has many, searching costs more than it saves.
        const SEARCHED: usize = 16;
        let known = self
            .rejections
            .iter()
            .take(SEARCHED)
            .position(|known| *known == rejection);
        let position = known.unwrap_or_else(|| {
            self.rejections.push(rejection);
            self.rejections.len() - 1
        });
        position as u32 + 1
    }

    /// Groups rejected nodes by their rejection.
    pub fn group(&self, nodes: &NodeSet) -> impl Iterator<Item = (&Rejection, Vec<NodeId>)> {
        let mut by_code = vec![Vec::new(); self.rejections.len()];
        for node in nodes.iter() {
            let code = self.table.cells[node as usize];
            by_code[code as usize - 1].push(node);
        }
        let groups = self.rejections.iter().zip(by_code);
        groups.filter(|(_, nodes)| !nodes.is_empty())
    }

    pub fn bytes(&self) -> usize {
        let prepared = match &self.table.prepared {
            Some(PreFiltered::Only(names)) => bytes_of(names),
            Some(PreFiltered::Reject(rejection)) => bytes_of(&rejection.reasons),
            _ => 0,
        };
        let rejection_bytes = |it: &Rejection| size_of::<Rejection>() + bytes_of(&it.reasons);
        let rejections: usize = self.rejections.iter().map(rejection_bytes).sum();
        self.table.bytes() + self.rejected.node_count() / 8 + prepared + rejections
    }
}

fn bytes_of(texts: &[String]) -> usize {
    texts
        .iter()
        .map(|text| size_of::<String>() + text.len())
        .sum()
}
