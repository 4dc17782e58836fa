//! Answers "which nodes changed since then" in time proportional to the answer.
//!
//! Columns, cached results and unschedulable pods each remember a [`Generation`], and catch up
//! from there. A transaction's changes go to a log of their own. Once they are undone, only those
//! who looked while they were in force are told of them.

use super::facets::{Facet, Facets};
use super::moves::{Move, Moves};
use super::{NodeId, Tick};

/// A moment in the cache's history. A later one compares as greater.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Generation {
    tick: Tick,
    /// Whether a transaction's changes were in force at that moment.
    is_tentative: bool,
}

/// Whether a change is for good, or belongs to a transaction that may undo it.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Permanence {
    Lasting,
    Tentative,
}

/// When something last changed, in each of the two ways.
#[derive(Clone, Copy, Default)]
pub(super) struct LastChange {
    lasting: Tick,
    tentative: Tick,
}

#[derive(Default)]
pub(super) struct History {
    tick: Tick,
    lasting: [Log; Facet::COUNT],
    tentative: [Log; Facet::COUNT],
    lasting_moves: Moves,
    tentative_moves: Moves,
    /// The tick before the first of the tentative changes that are in force.
    tentative_since: Option<Tick>,
}

/// The changes to one facet.
#[derive(Default)]
struct Log {
    /// The last change to any node, its removal included.
    latest: Tick,
    by_node: Vec<Tick>,
    /// Oldest first. An entry is current if `by_node` agrees with it.
    entries: Vec<(Tick, NodeId)>,
}

impl History {
    pub fn now(&self) -> Generation {
        Generation {
            tick: self.tick,
            is_tentative: self.tentative_since.is_some(),
        }
    }

    /// Records that these facets of a node have changed.
    pub fn touch(&mut self, node: NodeId, facets: Facets, permanence: Permanence) {
        let tick = self.advance(permanence);
        let logs = match permanence {
            Permanence::Lasting => &mut self.lasting,
            Permanence::Tentative => &mut self.tentative,
        };
        for position in facets.positions() {
            logs[position].record(node, tick);
        }
    }

    /// Records which pod the last `touch` was for.
    pub fn note_move(&mut self, moved: Move, permanence: Permanence) {
        match permanence {
            Permanence::Lasting => self.lasting_moves.record(self.tick, moved),
            Permanence::Tentative => self.tentative_moves.record(self.tick, moved),
        }
    }

    /// Records that any selection of pods may have changed.
    pub fn forget_moves(&mut self) {
        let tick = self.advance(Permanence::Lasting);
        self.lasting_moves.forget(tick);
    }

    /// Whether a pod that `matters` may have moved after `since`.
    pub fn has_moved(&self, since: Generation, matters: impl Fn(&Move) -> bool) -> bool {
        let any_after = |moves: &Moves, tick| {
            moves
                .after(tick)
                .is_none_or(|mut moves| moves.any(&matters))
        };
        any_after(&self.lasting_moves, since.tick)
            || self
                .tentative_after(since)
                .is_some_and(|tick| any_after(&self.tentative_moves, tick))
    }

    /// When one of these facets of a node last changed for good.
    pub fn last_change_on(&self, node: NodeId, facets: Facets) -> Generation {
        let ticks = facets
            .positions()
            .map(|position| self.lasting[position].by_node[node as usize]);
        Generation {
            tick: ticks.max().unwrap_or(0),
            is_tentative: false,
        }
    }

    /// Records a change to something that is not part of a node.
    pub fn stamp(&mut self, last_change: &mut LastChange, permanence: Permanence) {
        let tick = self.advance(permanence);
        match permanence {
            Permanence::Lasting => last_change.lasting = tick,
            Permanence::Tentative => last_change.tentative = tick,
        }
    }

    fn advance(&mut self, permanence: Permanence) -> Tick {
        if permanence == Permanence::Tentative {
            self.tentative_since.get_or_insert(self.tick);
        }
        self.tick += 1;
        self.tick
    }

    pub fn set_node_count(&mut self, count: usize) {
        let tick = self.advance(Permanence::Lasting);
        for log in &mut self.lasting {
            log.latest = tick;
            log.by_node.resize(count, 0);
        }
        for log in &mut self.tentative {
            log.by_node.resize(count, 0);
        }
    }

    /// Every tentative change has been undone.
    pub fn forget_tentative(&mut self) {
        self.tentative_since = None;
    }

    /// The tentative changes to nodes that are in force become lasting ones.
    pub fn keep_tentative(&mut self) {
        let Some(start) = self.tentative_since.take() else {
            return;
        };
        let tick = self.advance(Permanence::Lasting);
        for (tentative, lasting) in self.tentative.iter().zip(&mut self.lasting) {
            tentative.visit_after(start, &mut |node| lasting.record(node, tick));
        }
        match self.tentative_moves.after(start) {
            Some(moves) => moves.for_each(|moved| self.lasting_moves.record(tick, moved.clone())),
            None => self.lasting_moves.forget(tick),
        }
    }

    /// The tick after which tentative changes matter to someone who last looked at `since`.
    fn tentative_after(&self, since: Generation) -> Option<Tick> {
        if since.is_tentative {
            Some(since.tick)
        } else {
            self.tentative_since
        }
    }

    pub fn is_after(&self, last_change: LastChange, since: Generation) -> bool {
        let tentative_after = self.tentative_after(since);
        last_change.lasting > since.tick
            || tentative_after.is_some_and(|tick| last_change.tentative > tick)
    }

    /// Whether any of these facets changed after `since`, on any node.
    pub fn has_changed(&self, facets: Facets, since: Generation) -> bool {
        facets.positions().any(|position| {
            let last_change = LastChange {
                lasting: self.lasting[position].latest,
                tentative: self.tentative[position].latest,
            };
            self.is_after(last_change, since)
        })
    }

    /// Visits the nodes on which any of these facets changed after `since`, some more than once.
    pub fn changed(&self, facets: Facets, since: Generation, mut visit: impl FnMut(NodeId)) {
        let tentative_after = self.tentative_after(since);
        for position in facets.positions() {
            self.lasting[position].visit_after(since.tick, &mut visit);
            if let Some(tick) = tentative_after {
                self.tentative[position].visit_after(tick, &mut visit);
            }
        }
    }
}

impl Log {
    fn record(&mut self, node: NodeId, tick: Tick) {
        self.latest = tick;
        self.by_node[node as usize] = tick;
        self.entries.push((tick, node));
        if self.entries.len() > 2 * self.by_node.len() + 64 {
            self.entries
                .retain(|(tick, node)| self.by_node.get(*node as usize) == Some(tick));
        }
    }

    fn visit_after(&self, after: Tick, visit: &mut impl FnMut(NodeId)) {
        for (tick, node) in self.entries.iter().rev() {
            if *tick <= after {
                break;
            }
            if self.by_node.get(*node as usize) == Some(tick) {
                visit(*node);
            }
        }
    }
}
